# The penalised loss and its gradient over all rows.
#
# The rows are split into chunks by problem size alone, and the chunks' sums are reduced in order, so the result is
# bitwise identical for any thread count.

cdef enum:
    MIN_CHUNK_COST = 1 << 22  # forward multiply-adds: a few tenths of a millisecond with the backward pass
    MIN_CHUNK_ROWS = 256
    MAX_CHUNKS = 64
    MAX_GRADIENT_BUFFER_SIZE = 1 << 24
    MAX_TILE_CACHE_BYTES = 1 << 24  # up to this size, loaded tiles are reused between evaluations


@cython.final
cdef class Regularizer:
    """Weight decay, and the group sparsity penalty on inputs."""

    cdef NetworkLayout layout
    cdef Arena arena
    cdef double* decay  # one per layer
    cdef double sparsity
    cdef bint has_decay
    cdef double* input_norms  # scratch, one per input

    def __cinit__(self, NetworkLayout layout not None, penalty):
        cdef Py_ssize_t k
        self.layout, self.arena = layout, Arena()
        self.decay = <double*>self.arena.allocate_bytes(layout.net.depth * sizeof(double))
        self.input_norms = <double*>self.arena.allocate_bytes(layout.net.input_count * sizeof(double))
        if penalty is not None:
            self.sparsity, self.has_decay = penalty.sparsity, any(penalty.decay)
            for k in range(layout.net.depth):
                self.decay[k] = penalty.decay[k]

    cdef double compute_penalty(self, const double* parameters) noexcept nogil:
        cdef const NetworkSpec* net = &self.layout.net
        cdef const double* weights
        cdef double penalty = 0
        cdef Py_ssize_t k, i
        for k in range(net.depth):
            if self.decay[k]:
                weights = parameters + net.layers[k].weight_offset
                penalty += self.decay[k] / 2 * compute_dot(
                    weights, weights, net.layers[k].bias_offset - net.layers[k].weight_offset
                )
        if self.sparsity:
            self.compute_input_norms(parameters)
            for i in range(net.input_count):
                penalty += self.sparsity * self.input_norms[i]
        return penalty

    cdef void add_gradient(self, const double* parameters, double* gradient) noexcept nogil:
        cdef const NetworkSpec* net = &self.layout.net
        cdef Py_ssize_t k, i, j, start
        for k in range(net.depth):
            if self.decay[k]:
                start = net.layers[k].weight_offset
                compute_axpy(
                    gradient + start, gradient + start, self.decay[k], parameters + start,
                    net.layers[k].bias_offset - start,
                )
        if self.sparsity:
            self.compute_input_norms(parameters)
            for i in range(net.input_count):
                self.input_norms[i] = self.sparsity / self.input_norms[i]
            for j in range(net.layers[0].neuron_count):
                for i in range(net.input_count):
                    gradient[j * net.input_count + i] += self.input_norms[i] * parameters[j * net.input_count + i]

    cdef void compute_input_norms(self, const double* weights) noexcept nogil:
        """Set `input_norms` to the smoothed L2 norm of each input's outgoing weights."""
        cdef Py_ssize_t i, j, input_count = self.layout.net.input_count
        for i in range(input_count):
            self.input_norms[i] = SPARSITY_FLOOR
        for j in range(self.layout.net.layers[0].neuron_count):
            for i in range(input_count):
                self.input_norms[i] += weights[j * input_count + i] * weights[j * input_count + i]
        for i in range(input_count):
            self.input_norms[i] = sqrt(self.input_norms[i])


@cython.final
cdef class Objective:
    cdef RowSource rows
    cdef Regularizer regularizer
    cdef InterruptPoller poller
    cdef Arena arena
    cdef object pool
    cdef const NetworkSpec* net
    cdef Py_ssize_t width, tile_count, chunk_count, thread_count, stride
    cdef Workspace* workspaces  # one per thread
    cdef LossSums* chunk_sums  # one per chunk
    cdef double* gradients  # one per chunk, `stride` apart; NULL unless `needs_gradient`
    cdef vec* tile_cache
    cdef bint is_cached
    cdef const double* parameters
    cdef double rms  # of the last evaluation

    def __cinit__(
        self, RowSource rows not None, penalty, InterruptPoller poller not None, int thread_count, bint needs_gradient,
        bint cache_tiles,
    ):
        cdef const NetworkSpec* net = &rows.layout.net
        cdef Py_ssize_t thread
        cdef Py_ssize_t max_chunks = min(
            rows.row_count * net.row_cost // MIN_CHUNK_COST, rows.row_count // MIN_CHUNK_ROWS
        )
        self.rows, self.net, self.poller, self.arena = rows, net, poller, Arena()
        self.regularizer = Regularizer(rows.layout, penalty)
        self.width = min(MAX_TILE_WIDTH, count_vectors(rows.row_count))
        self.tile_count = (rows.row_count - 1) // (self.width * LANES) + 1
        self.chunk_count = 1
        while 2 * self.chunk_count <= min(max_chunks, MAX_CHUNKS, MAX_GRADIENT_BUFFER_SIZE // net.parameter_count):
            self.chunk_count *= 2
        self.thread_count = max(min(thread_count, self.chunk_count), 1)
        self.workspaces = <Workspace*>self.arena.allocate_bytes(self.thread_count * sizeof(Workspace))
        for thread in range(self.thread_count):
            self.workspaces[thread] = create_workspace(
                self.arena, rows, self.width, needs_gradient * self.tile_count // self.chunk_count
            )
        self.chunk_sums = <LossSums*>self.arena.allocate_bytes(self.chunk_count * sizeof(LossSums))
        self.stride = (count_vectors(net.parameter_count) + 1) * LANES
        if needs_gradient:
            self.gradients = <double*>self.arena.allocate_bytes(self.chunk_count * self.stride * sizeof(double))
        if cache_tiles and rows.row_count * rows.tile_height * sizeof(double) <= MAX_TILE_CACHE_BYTES:
            self.tile_cache = self.arena.allocate_vectors((self.tile_count * rows.tile_height + LANES) * self.width)
        if self.thread_count > 1:
            self.pool = create_thread_pool(self.thread_count)

    cdef close(self):
        if self.pool is not None:
            self.poller.stopped = True
            self.pool.shutdown()

    cdef double evaluate(self, const double* parameters, double* gradient) except? -1 nogil:
        """Return the penalised mean loss. `gradient` must be NULL if and only if `needs_gradient` was false."""
        cdef Py_ssize_t chunk, count = self.net.parameter_count
        cdef double loss = 0, squared_error = 0
        self.parameters = parameters
        if self.thread_count > 1:
            with gil:
                run_parallel_loop(self.evaluate_chunk_in_thread, self.chunk_count, self.thread_count, self.pool)
        else:
            for chunk in range(self.chunk_count):
                self.evaluate_chunk(chunk, 0)
        self.is_cached = self.tile_cache != NULL
        for chunk in range(self.chunk_count):
            loss += self.chunk_sums[chunk].loss
            squared_error += self.chunk_sums[chunk].squared_error
        if gradient != NULL:
            copy_values(gradient, self.gradients, count)
            for chunk in range(1, self.chunk_count):
                compute_axpy(gradient, gradient, 1, self.gradients + chunk * self.stride, count)
            self.regularizer.add_gradient(parameters, gradient)
        self.rms = sqrt(squared_error / self.rows.row_count / self.net.output_count)
        return loss / self.rows.row_count + self.regularizer.compute_penalty(parameters)

    def evaluate_chunk_in_thread(self, Py_ssize_t chunk, Py_ssize_t thread):
        cdef unsigned mode = flush_subnormals()  # the floating-point mode is per thread
        try:
            with nogil:
                self.evaluate_chunk(chunk, thread)
        finally:
            restore_subnormals(mode)

    cdef int evaluate_chunk(self, Py_ssize_t chunk, Py_ssize_t thread) except -1 nogil:
        cdef const Workspace* workspace = &self.workspaces[thread]
        cdef Py_ssize_t index, row_count
        cdef Py_ssize_t tile_row_count = self.width * LANES, first_tile = self.tile_count * chunk // self.chunk_count
        cdef vec* tile = workspace.tile
        cdef TileIndices indices
        for index in range(first_tile, self.tile_count * (chunk + 1) // self.chunk_count):
            row_count = min(tile_row_count, self.rows.row_count - index * tile_row_count)
            if thread == 0:
                self.poller.add_work(3 * row_count * self.net.row_cost)
            elif self.poller.stopped:
                return 0
            if self.tile_cache != NULL:
                tile = self.tile_cache + index * self.rows.tile_height * self.width
            if not self.is_cached:
                select_tile_rows(&indices, self.rows.row_indices, index * tile_row_count, row_count)
                self.rows.load_tile(&indices, tile)
            evaluate_tile(self.net, self.parameters, tile, row_count, workspace, index == first_tile)
        self.chunk_sums[chunk] = flush_accumulators(workspace.losses)
        if self.gradients != NULL:
            reduce_gradient(
                self.net, workspace.gradients, 1.0 / self.rows.row_count, self.gradients + chunk * self.stride
            )
        return 0


def evaluate(architecture, parameters, scaling, data, penalty=None, gradient=None, threads=1, poll=None):
    cdef NetworkLayout layout = NetworkLayout(architecture, scaling)
    cdef const double* parameter_data = get_checked_pointer(parameters, layout.net.parameter_count)
    cdef double* gradient_data = NULL
    cdef double loss
    if gradient is not None:
        gradient_data = get_writable_pointer(gradient, layout.net.parameter_count)
    cdef Objective objective = Objective(
        RowSource(layout, data), penalty, InterruptPoller(poll), threads, gradient_data != NULL, False
    )
    cdef unsigned mode = flush_subnormals()
    try:
        with nogil:
            loss = objective.evaluate(parameter_data, gradient_data)
    finally:
        restore_subnormals(mode)
        objective.close()
    return loss, objective.rms
