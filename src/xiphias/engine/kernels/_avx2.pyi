from xiphias.engine.kernels._baseline import (
    KERNEL,
    compute_moments,
    create_predictor,
    evaluate,
    get_pack_size,
    train,
    train_pack,
)

__all__ = ["KERNEL", "compute_moments", "create_predictor", "evaluate", "get_pack_size", "train", "train_pack"]
