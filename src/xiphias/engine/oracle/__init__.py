"""The NumPy backend: the pure-Python fallback, and the reference that every kernel build is tested against."""

from xiphias.engine.oracle.backend import (
    KERNEL,
    compute_moments,
    create_predictor,
    evaluate,
    get_pack_size,
    train,
    train_pack,
)

__all__ = ["KERNEL", "compute_moments", "create_predictor", "evaluate", "get_pack_size", "train", "train_pack"]
