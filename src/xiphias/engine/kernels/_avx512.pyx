"""The kernels for x86 processors with AVX-512."""

include "kernel.pxi"
