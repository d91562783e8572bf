# Declarations of the primitives in simd.h, an arena allocator, and level 1 BLAS routines.

cdef extern from "simd.h" nogil:
    ctypedef double vec  # a vector type in C; Cython emits + - * / unchanged
    enum: LANES
    enum: REGISTERS
    const char* KERNEL_NAME
    const double ROUNDING_BIAS
    vec splat(double)
    double get_first_lane(vec)
    vec compute_fma(vec, vec, vec)
    vec select_if_less(vec, vec, vec, vec)
    vec compute_max(vec, vec)
    vec compute_min(vec, vec)
    vec compute_sqrt(vec)
    vec compute_power_of_two(vec)
    vec extract_exponent(vec)
    void transpose_block(vec*)
    vec sum_block_lanes(vec*)
    vec sum_lanes(vec)
    vec gather_column(const double**, Py_ssize_t)
    void prefetch(const void*)
    unsigned flush_subnormals()
    void restore_subnormals(unsigned)
    bint has_avx2()
    bint has_avx512()

cdef enum:
    CACHE_LINE = 64


cdef inline Py_ssize_t count_vectors(Py_ssize_t count) noexcept nogil:
    return <size_t>(count + LANES - 1) // LANES


cdef inline vec* align_pointer(void* address) noexcept nogil:
    return <vec*>((<size_t>address + CACHE_LINE - 1) & ~<size_t>(CACHE_LINE - 1))


@cython.final
cdef class Arena:
    """Allocates zeroed, cache-line-aligned blocks, and frees them all when it is deallocated."""

    cdef void** last_block  # linked list: each block starts with the address of the previous one

    cdef void* allocate_bytes(self, size_t size) except NULL:
        cdef void** block = <void**>calloc(size + CACHE_LINE, 1)
        if block == NULL:
            raise MemoryError(f"Cannot allocate {size >> 20} MiB of working memory.")
        block[0] = self.last_block
        self.last_block = block
        return align_pointer(block + 1)

    cdef vec* allocate_vectors(self, Py_ssize_t count) except NULL:
        return <vec*>self.allocate_bytes(count * sizeof(vec))

    def __dealloc__(self):
        cdef void** block
        while self.last_block != NULL:
            block = self.last_block
            self.last_block = <void**>block[0]
            free(block)


cdef double compute_dot(const double* a, const double* b, Py_ssize_t count) noexcept nogil:
    cdef vec sums[4]
    cdef double remainder = 0
    cdef Py_ssize_t i, t, vector_count = count // LANES
    for t in range(4):
        sums[t] = splat(0)
    for i in range(0, vector_count - 3, 4):
        for t in range(4):
            sums[t] = compute_fma((<const vec*>a)[i + t], (<const vec*>b)[i + t], sums[t])
    for i in range(vector_count - vector_count % 4, vector_count):
        sums[0] = compute_fma((<const vec*>a)[i], (<const vec*>b)[i], sums[0])
    for i in range(vector_count * LANES, count):
        remainder += a[i] * b[i]
    return get_first_lane(sum_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]))) + remainder


cdef void compute_axpy(double* out, const double* a, double factor, const double* b, Py_ssize_t count) noexcept nogil:
    """Set out = a + factor * b."""
    cdef Py_ssize_t i
    for i in range(count // LANES):
        (<vec*>out)[i] = compute_fma(splat(factor), (<const vec*>b)[i], (<const vec*>a)[i])
    for i in range(count - count % LANES, count):
        out[i] = a[i] + factor * b[i]


cdef inline void copy_values(double* out, const double* a, Py_ssize_t count) noexcept nogil:
    memcpy(out, a, count * sizeof(double))


cdef void scale_values(double* out, double factor, const double* a, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        out[i] = factor * a[i]


cdef bint is_norm_bounded(const double* values, Py_ssize_t count) noexcept nogil:
    return compute_dot(values, values, count) < MAX_LOSS * MAX_LOSS
