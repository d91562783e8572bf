# Access to the caller's arrays: tile loading, row order and column moments. Values are scaled as they are loaded, so
# no scaled copy is made.

cdef enum:
    MAX_TILE_WIDTH = 16  # vectors of rows in a tile
    MAX_TILE_ROWS = MAX_TILE_WIDTH * LANES

cdef struct MatrixView:
    const double* data  # NULL if the optional column is absent
    Py_ssize_t column_count, row_stride, column_stride
    ColumnScaling scaling

cdef struct TileIndices:  # the rows of one tile; padding lanes repeat the last row
    Py_ssize_t rows[MAX_TILE_ROWS]
    Py_ssize_t row_count, width
    bint is_contiguous

cdef double ZERO = 0, ONE = 1


cdef inline MatrixView create_column_view(const double* data, const double* factor) noexcept nogil:
    return MatrixView(data, 1, 1, 1, ColumnScaling(&ZERO, factor))


cdef inline void select_tile_rows(
    TileIndices* indices, const Py_ssize_t* order, Py_ssize_t first, Py_ssize_t row_count
) noexcept nogil:
    """Select order[first:first + row_count]. A NULL `order` is the identity permutation."""
    cdef Py_ssize_t r
    indices.row_count, indices.width, indices.is_contiguous = row_count, count_vectors(row_count), order == NULL
    if order == NULL:
        for r in range(row_count):
            indices.rows[r] = first + r
    else:
        for r in range(row_count):
            indices.rows[r] = order[first + r]
    for r in range(row_count, indices.width * LANES):
        indices.rows[r] = indices.rows[row_count - 1]


cdef inline vec scale_column(vec x, ColumnScaling scaling, Py_ssize_t column) noexcept nogil:
    return (x - scaling.mean[column]) * scaling.factor[column]


cdef inline void load_transposed_block(
    const double** rows, Py_ssize_t first_column, const vec* scaling, vec* out, Py_ssize_t width
) noexcept nogil:
    cdef vec block[LANES]
    cdef Py_ssize_t lane
    for lane in range(LANES):
        block[lane] = ((<const vec*>(rows[lane] + first_column))[0] - scaling[0]) * scaling[1]
    transpose_block(block)
    for lane in range(LANES):
        out[lane * width] = block[lane]


cdef void load_columns(const MatrixView* source, const TileIndices* indices, vec* tile) noexcept nogil:
    """Load and scale a (column_count, width) tile, one row per lane.

    For contiguous rows, prefetch one cache line of the next tile per vector loaded, since a burst would stall.
    """
    cdef MatrixView matrix = source[0]
    cdef const double* rows[MAX_TILE_ROWS]
    cdef vec scaling[2]
    cdef Py_ssize_t t, i, r, first_column, loaded_count = 0, width = indices.width
    cdef const double* first_row = matrix.data + indices.rows[0] * matrix.row_stride
    cdef const double* next_tile = first_row + indices.row_count * matrix.row_stride
    if matrix.row_stride == 1 and indices.is_contiguous and indices.row_count == width * LANES:
        for t in range(width):
            for i in range(matrix.column_count):
                tile[i * width + t] = scale_column(
                    (<const vec*>(first_row + i * matrix.column_stride))[t], matrix.scaling, i
                )
                prefetch(next_tile + i * matrix.column_stride + t * LANES)
        return
    for r in range(width * LANES):
        rows[r] = matrix.data + indices.rows[r] * matrix.row_stride
    if matrix.column_stride == 1 and matrix.column_count >= LANES:
        while matrix.column_count - loaded_count > LANES // 4:
            first_column = min(loaded_count, matrix.column_count - LANES)  # the last block overlaps the previous one
            scaling[0] = (<const vec*>(matrix.scaling.mean + first_column))[0]
            scaling[1] = (<const vec*>(matrix.scaling.factor + first_column))[0]
            for t in range(width):
                load_transposed_block(rows + t * LANES, first_column, scaling, tile + first_column * width + t, width)
                if indices.is_contiguous:
                    for r in range(LANES):
                        prefetch(next_tile + (first_column * width + t * LANES + r) * LANES)
            loaded_count = first_column + LANES
    for i in range(loaded_count, matrix.column_count):
        scaling[0], scaling[1] = splat(matrix.scaling.mean[i]), splat(matrix.scaling.factor[i])
        for t in range(width):
            tile[i * width + t] = (gather_column(rows + t * LANES, i * matrix.column_stride) - scaling[0]) * scaling[1]
            if indices.is_contiguous:
                prefetch(next_tile + (i * width + t) * LANES)


cdef inline void scale_row(const MatrixView* matrix, Py_ssize_t row, double* out) noexcept nogil:
    """Scale one row of a matrix whose column stride is 1."""
    cdef Py_ssize_t i, start, column_count = matrix.column_count
    cdef const double* x = matrix.data + row * matrix.row_stride
    cdef ColumnScaling scaling = matrix.scaling
    if column_count < LANES:
        for i in range(column_count % LANES):
            out[i] = (x[i] - scaling.mean[i]) * scaling.factor[i]
        return
    for i in range(count_vectors(column_count)):
        start = min(i * LANES, column_count - LANES)  # the last vector overlaps the previous one
        (<vec*>(out + start))[0] = (
            ((<const vec*>(x + start))[0] - (<const vec*>(scaling.mean + start))[0])
            * (<const vec*>(scaling.factor + start))[0]
        )


cdef inline void load_optional_column(
    const MatrixView* source, const TileIndices* indices, vec* out, double default_value
) noexcept nogil:
    cdef Py_ssize_t t
    if source.data != NULL:
        load_columns(source, indices, out)
    else:
        for t in range(indices.width):
            out[t] = splat(default_value)


cdef const Py_ssize_t* validate_row_indices(const Py_ssize_t[::1] rows, Py_ssize_t row_count) except? NULL:
    cdef Py_ssize_t r
    if rows is None:
        return NULL
    for r in range(rows.shape[0]):
        if not 0 <= rows[r] < row_count:
            raise IndexError(f"rows[{r}] is {rows[r]}, outside the range 0 to {row_count - 1}.")
    return &rows[0]


cdef MatrixView create_matrix_view(
    const double[:, ::1] array, Py_ssize_t row_count, Py_ssize_t column_count, ColumnScaling scaling
) except *:
    if array is None or array.shape[0] != row_count or array.shape[1] != column_count:
        raise ValueError(f"Expected an array of shape ({row_count}, {column_count}).")
    return MatrixView(&array[0, 0], column_count, column_count, 1, scaling)


@cython.final
cdef class RowSource:
    """A TrainingArrays whose shapes are validated against a NetworkLayout."""

    cdef object data
    cdef NetworkLayout layout
    cdef MatrixView X, y, weight, offset
    cdef const Py_ssize_t* row_indices  # NULL selects all rows
    cdef Py_ssize_t row_count
    cdef Py_ssize_t tile_height  # inputs, targets, sample weight and offset
    cdef double weight_factor  # normalises the mean sample weight to 1

    def __cinit__(self, NetworkLayout layout not None, data):
        cdef Py_ssize_t r, stored_row_count = len(data.X)
        cdef double weight_sum = 0
        self.data, self.layout, self.tile_height = data, layout, layout.net.input_count + layout.net.output_count + 2
        self.row_count = stored_row_count if data.row_indices is None else len(data.row_indices)
        if not 0 < self.row_count < 2 ** 31:
            raise ValueError(f"The row count must be from 1 to 2**31 - 1, not {self.row_count}.")
        self.row_indices = validate_row_indices(data.row_indices, stored_row_count)
        self.X = create_matrix_view(data.X, stored_row_count, layout.net.input_count, layout.net.input_scaling)
        self.y = create_matrix_view(data.y, stored_row_count, layout.net.output_count, layout.net.target_scaling)
        if data.offset is not None:
            self.offset = create_column_view(get_checked_pointer(data.offset, stored_row_count), &ONE)
        if data.weight is not None:
            self.weight = create_column_view(get_checked_pointer(data.weight, stored_row_count), &self.weight_factor)
            for r in range(self.row_count):
                weight_sum += self.weight.data[get_row_index(self.row_indices, r)]
            self.weight_factor = self.row_count / weight_sum

    cdef void load_tile(self, const TileIndices* indices, vec* tile) noexcept nogil:
        cdef vec* weight = tile + (self.tile_height - 2) * indices.width
        cdef Py_ssize_t r
        load_columns(&self.X, indices, tile)
        load_columns(&self.y, indices, tile + self.X.column_count * indices.width)
        load_optional_column(&self.weight, indices, weight, 1)
        load_optional_column(&self.offset, indices, weight + indices.width, 0)
        for r in range(indices.row_count, indices.width * LANES):
            (<double*>weight)[r] = 0

    cdef inline vec get_target(self, Py_ssize_t row, Py_ssize_t output) noexcept nogil:
        return scale_column(splat(self.y.data[row * self.y.column_count + output]), self.y.scaling, output)

    cdef inline double get_weight(self, Py_ssize_t row) noexcept nogil:
        return self.weight.data[row] * self.weight_factor if self.weight.data != NULL else 1

    cdef inline double get_offset(self, Py_ssize_t row) noexcept nogil:
        return self.offset.data[row] if self.offset.data != NULL else 0

    cdef inline void prefetch_row(self, Py_ssize_t row) noexcept nogil:
        """Prefetch a row, because the hardware prefetcher cannot predict a shuffled order."""
        prefetch(self.X.data + row * self.X.column_count)
        prefetch(self.X.data + (row + 1) * self.X.column_count - 1)
        prefetch(self.y.data + row * self.y.column_count)

    cdef const Py_ssize_t* get_epoch_order(self, Py_ssize_t* permutation, uint64_t epoch) noexcept nogil:
        """Return the epoch's row indices: shuffled into `permutation`, or `row_indices` if that is NULL."""
        cdef uint64_t bits
        cdef Py_ssize_t position, swap_index
        if permutation == NULL:
            return self.row_indices
        # Fisher-Yates shuffle, with SplitMix64 evaluated at the counter (epoch, position).
        for position in range(self.row_count):
            bits = ((epoch << 32) + position + 1) * 0x9E3779B97F4A7C15ULL
            bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ULL
            bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL
            permutation[position] = ((bits >> 32) * <uint64_t>(position + 1)) >> 32
        for position in range(self.row_count):
            swap_index = permutation[position]
            permutation[position] = permutation[swap_index]
            permutation[swap_index] = get_row_index(self.row_indices, position)
        return permutation

    cdef Py_ssize_t* allocate_permutation(self, Arena arena, optimizer) except? NULL:
        return <Py_ssize_t*>arena.allocate_bytes(self.row_count * sizeof(Py_ssize_t)) if optimizer.shuffle else NULL


cdef inline Py_ssize_t get_row_index(const Py_ssize_t* order, Py_ssize_t position) noexcept nogil:
    return position if order == NULL else order[position]


def compute_moments(const double[:, ::1] values not None, weight, rows):
    cdef Py_ssize_t column_count = values.shape[1], row_count = values.shape[0] if rows is None else len(rows)
    cdef const Py_ssize_t* row_indices = validate_row_indices(rows, values.shape[0])
    cdef const double* weights = NULL
    if weight is not None:
        weights = get_checked_pointer(weight, values.shape[0])
    moments = np.zeros((4, column_count))
    cdef double[:, ::1] view = moments
    cdef double* mean = &view[0, 0]
    cdef double* std = &view[1, 0]
    cdef double* sums = &view[2, 0]
    cdef double* squares = &view[3, 0]
    cdef const double* x
    cdef double row_weight, weight_sum
    cdef Py_ssize_t i, r
    with nogil:
        # The second pass is centred on the first pass's mean, which removes cancellation error from both moments.
        for _ in range(2):
            weight_sum = 0
            for r in range(row_count):
                x = &values[get_row_index(row_indices, r), 0]
                row_weight = 1 if weights == NULL else weights[get_row_index(row_indices, r)]
                weight_sum += row_weight
                for i in range(column_count):
                    sums[i] += row_weight * (x[i] - mean[i])
                    squares[i] += row_weight * (x[i] - mean[i]) * (x[i] - mean[i])
            for i in range(column_count):
                mean[i] += sums[i] / weight_sum
                std[i] = sqrt(fabs(squares[i] / weight_sum - (sums[i] / weight_sum) * (sums[i] / weight_sum)))
                sums[i] = squares[i] = 0
    return moments[0], moments[1]
