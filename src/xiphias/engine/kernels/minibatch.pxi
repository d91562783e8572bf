# Mini-batch optimisers: Backprop and Adam.

cdef enum:
    MAX_CACHED_DATA_BYTES = 1 << 19  # smaller data stay in cache without prefetching
    MAX_TILE_VALUES = 1 << 14


cdef Py_ssize_t select_tile_row_count(RowSource rows) noexcept:
    """Return the rows per tile: fewer if the tile, rather than the weights, would dominate the cache."""
    cdef Py_ssize_t row_count = MAX_TILE_ROWS, max_values = max(MAX_TILE_VALUES, rows.layout.net.parameter_count)
    while row_count > BLOCK_WIDTH * LANES and row_count * rows.tile_height > max_values:
        row_count //= 2
    return row_count


cdef class MiniBatchKernel(OptimizerKernel):
    cdef Regularizer regularizer
    cdef Workspace workspace
    cdef Py_ssize_t batch_size, tile_row_count
    cdef Py_ssize_t* permutation
    cdef double* gradient
    cdef double rate

    def __cinit__(self, RowSource rows, options, parameters, state, poller, threads):
        self.regularizer = Regularizer(rows.layout, options.penalty)
        self.rate, self.batch_size = options.optimizer.rate, min(options.optimizer.batch_size, <object>rows.row_count)
        self.tile_row_count = min(select_tile_row_count(rows), self.batch_size)
        self.workspace = create_workspace(
            self.arena, rows, count_vectors(self.tile_row_count), (self.batch_size - 1) // self.tile_row_count + 1
        )
        self.permutation = rows.allocate_permutation(self.arena, options.optimizer)
        self.gradient = self.allocate_scratch()

    cdef int run_epoch(self) except -1 nogil:
        cdef const Py_ssize_t* order = self.rows.get_epoch_order(self.permutation, <uint64_t>self.scalars[EPOCHS])
        cdef Py_ssize_t r, start, end, position = 0, row_count = self.rows.row_count
        cdef size_t data_bytes = row_count * self.rows.tile_height * sizeof(double)
        cdef bint needs_prefetch = order != NULL and data_bytes > MAX_CACHED_DATA_BYTES
        cdef TileIndices indices
        while position < row_count:
            start, end = position, min(position + self.batch_size, row_count)
            while position < end:
                select_tile_rows(&indices, order, position, min(self.tile_row_count, end - position))
                self.rows.load_tile(&indices, self.workspace.tile)
                if needs_prefetch:
                    for r in range(position + indices.row_count, min(position + 2 * indices.row_count, row_count)):
                        self.rows.prefetch_row(order[r])
                evaluate_tile(
                    self.net, self.parameters, self.workspace.tile, indices.row_count, &self.workspace,
                    position == start,
                )
                position += indices.row_count
                self.poller.add_work(3 * (indices.row_count + 2 * LANES) * self.net.row_cost)
            reduce_gradient(self.net, self.workspace.gradients, 1.0 / (end - start), self.gradient)
            self.regularizer.add_gradient(self.parameters, self.gradient)
            self.apply_update()
        self.record_metrics(flush_accumulators(self.workspace.losses), self.regularizer)
        return 0

    cdef void apply_update(self) noexcept nogil:
        """Update the parameters and the state from `gradient`. Subclasses override this."""


@cython.final
cdef class BackpropKernel(MiniBatchKernel):
    cdef double momentum

    def __cinit__(self, rows, options, parameters, state, poller, threads):
        self.momentum = options.optimizer.momentum

    cdef void apply_update(self) noexcept nogil:
        cdef vec* parameters = <vec*>self.parameters
        cdef vec* velocity = <vec*>self.get_state_vector(0)
        cdef const vec* gradient = <vec*>self.gradient
        cdef vec momentum = splat(self.momentum), negative_rate = splat(-self.rate)
        cdef Py_ssize_t i
        for i in range(self.padded_size // LANES):
            velocity[i] = compute_fma(momentum, velocity[i], negative_rate * gradient[i])
            parameters[i] += velocity[i]


@cython.final
cdef class AdamKernel(MiniBatchKernel):
    cdef void apply_update(self) noexcept nogil:
        cdef vec* parameters = <vec*>self.parameters
        cdef vec* first_moments = <vec*>self.get_state_vector(0)
        cdef vec* second_moments = <vec*>self.get_state_vector(1)
        cdef const vec* gradient = <vec*>self.gradient
        cdef double* corrections = self.scalars + SPECIFIC  # bias corrections: the moving averages of a constant 1
        corrections[0] = 0.9 * corrections[0] + 0.1
        corrections[1] = 0.999 * corrections[1] + 0.001
        cdef double sqrt_correction = sqrt(corrections[1])
        cdef vec negative_rate = splat(-self.rate * sqrt_correction / corrections[0])
        cdef vec epsilon = splat(1e-8 * sqrt_correction)
        cdef vec g, first_moment, second_moment
        cdef Py_ssize_t i
        for i in range(self.padded_size // LANES):
            g = gradient[i]
            first_moment = compute_fma(splat(0.9), first_moments[i], 0.1 * g)
            second_moment = compute_fma(splat(0.999), second_moments[i], 0.001 * g * g)
            first_moments[i] = first_moment
            second_moments[i] = second_moment
            parameters[i] = compute_fma(
                negative_rate, first_moment / (compute_sqrt(second_moment) + epsilon), parameters[i]
            )


OPTIMIZER_KERNELS[optimizers.Backprop] = BackpropKernel
OPTIMIZER_KERNELS[optimizers.Adam] = AdamKernel
