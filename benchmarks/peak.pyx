# cython: language_level=3
"""Peak FMA throughput: enough independent dependency chains to saturate the execution units."""

cdef extern from "simd.h":
    ctypedef double vec
    enum: LANES
    vec splat(double)
    vec compute_fma(vec, vec, vec)
    double get_first_lane(vec)


def multiply_adds(long iteration_count, double factor):
    """Return the multiply-add count, and their result to prevent dead-code elimination."""
    cdef vec chains[12]
    cdef vec operand = splat(factor)
    cdef int k
    for k in range(12):
        chains[k] = splat(k * factor)
    for _ in range(iteration_count):
        for k in range(12):
            chains[k] = compute_fma(chains[k], operand, operand)
    for k in range(1, 12):
        chains[0] += chains[k]
    return iteration_count * 12 * LANES, get_first_lane(chains[0])
