"""The kernels for any processor of this architecture: SSE2, NEON or plain doubles."""

include "kernel.pxi"


def list_wider_kernels():
    """Return the names of the wider builds that this processor supports, fastest first."""
    return ["avx512"] * has_avx512() + ["avx2"] * has_avx2()
