# Register-blocked matrix multiplication (GEMM) for the forward pass, the backward pass and wide layers' gradients.

cdef enum:
    BLOCK_WIDTH = 4  # vectors
    BLOCK_ROWS = 3 * (REGISTERS >> 4)  # with the operands, a block fills the vector registers

cdef enum Epilogue:
    OVERWRITE
    ACCUMULATE
    MULTIPLY_BY_DERIVATIVE  # of the activation, whose outputs are in c

cdef struct GemmArguments:
    # c[j][t] = bias[j] + sum over i of a[j][i] * b[i][t], where a holds doubles, and b and c hold vectors
    Py_ssize_t row_count, inner_count, width
    const double* a
    Py_ssize_t a_row_stride, a_column_stride
    const vec* b
    vec* c
    const double* bias  # or NULL for zeros
    Epilogue epilogue
    ActivationKind activation


cdef inline void store_block(
    int row_count, int vector_count, Epilogue epilogue, const vec* sums, vec* c, Py_ssize_t width
) noexcept nogil:
    cdef int j, t
    for j in range(row_count):
        for t in range(vector_count):
            if epilogue == OVERWRITE:
                c[j * width + t] = sums[j * BLOCK_WIDTH + t]
            else:
                c[j * width + t] += sums[j * BLOCK_WIDTH + t]


cdef inline void multiply_block(
    int row_count, int vector_count, const GemmArguments* gemm, Py_ssize_t row, Py_ssize_t column
) noexcept nogil:
    cdef vec sums[BLOCK_ROWS * BLOCK_WIDTH]
    cdef vec a_values[BLOCK_ROWS]
    cdef const double* a = gemm.a + row * gemm.a_row_stride
    cdef const vec* b = gemm.b + column
    cdef vec* c = gemm.c + row * gemm.width + column
    cdef int j, t
    for j in range(row_count):
        a_values[j] = splat(0 if gemm.bias == NULL else gemm.bias[row + j])
        for t in range(vector_count):
            sums[j * BLOCK_WIDTH + t] = a_values[j]
    for _ in range(gemm.inner_count):
        for j in range(row_count):
            a_values[j] = splat(a[j * gemm.a_row_stride])
        for t in range(vector_count):
            for j in range(row_count):
                sums[j * BLOCK_WIDTH + t] = compute_fma(a_values[j], b[t], sums[j * BLOCK_WIDTH + t])
        a += gemm.a_column_stride
        b += gemm.width
    if gemm.epilogue == ACCUMULATE:
        store_block(row_count, vector_count, ACCUMULATE, sums, c, gemm.width)
    elif gemm.epilogue == OVERWRITE or gemm.activation == LINEAR:
        store_block(row_count, vector_count, OVERWRITE, sums, c, gemm.width)
    else:
        backpropagate_block(gemm.activation, row_count, vector_count, sums, BLOCK_WIDTH, c, gemm.width)


cdef inline void multiply_panel(int vector_count, const GemmArguments* gemm, Py_ssize_t column) noexcept nogil:
    cdef Py_ssize_t row = 0
    while gemm.row_count - row >= BLOCK_ROWS:
        multiply_block(BLOCK_ROWS, vector_count, gemm, row, column)
        row += BLOCK_ROWS
    if BLOCK_ROWS > 4 and gemm.row_count - row >= 3:
        multiply_block(3, vector_count, gemm, row, column)
        row += 3
    if gemm.row_count - row == 2:
        multiply_block(2, vector_count, gemm, row, column)
    elif gemm.row_count - row == 1:
        multiply_block(1, vector_count, gemm, row, column)


cdef void compute_gemm(GemmArguments gemm) noexcept nogil:
    cdef Py_ssize_t column = 0
    while gemm.width - column >= BLOCK_WIDTH:
        multiply_panel(BLOCK_WIDTH, &gemm, column)
        column += BLOCK_WIDTH
    if gemm.width - column == 3:
        multiply_panel(3, &gemm, column)
    elif gemm.width - column == 2:
        multiply_panel(2, &gemm, column)
    elif gemm.width - column == 1:
        multiply_panel(1, &gemm, column)
