# The base class of the optimiser kernels, their registry, and interrupt polling.

cdef enum:  # as in protocol.StateIndex
    EPOCHS
    LOSS
    RMS
    CONVERGED
    SPECIFIC

cdef dict OPTIMIZER_KERNELS = {}  # optimiser class -> kernel class; filled by minibatch.pxi and fullbatch.pxi

cdef enum:
    WORK_BETWEEN_POLLS = 1 << 29  # multiply-adds: a few hundredths of a second


@cython.final
cdef class InterruptPoller:
    """Acquires the GIL every WORK_BETWEEN_POLLS multiply-adds, to check for signals and call `poll`."""

    cdef object poll
    cdef Py_ssize_t work, epoch_count
    cdef volatile bint stopped  # cancellation flag for worker threads

    def __cinit__(self, poll):
        self.poll = poll

    cdef inline int add_work(self, Py_ssize_t work) except -1 nogil:
        self.work += work
        if self.work > WORK_BETWEEN_POLLS:
            self.poll_interrupts()
        return 0

    cdef int poll_interrupts(self) except -1 with gil:
        self.work = 0
        PyErr_CheckSignals()
        if self.poll is not None:
            self.poll(self.epoch_count)
        return 0


cdef class OptimizerKernel:
    """Holds working copies of the parameters and the optimiser state, padded to whole vectors."""

    cdef RowSource rows
    cdef InterruptPoller poller
    cdef Arena arena
    cdef const NetworkSpec* net
    cdef Py_ssize_t padded_size  # the parameter count, rounded up to a multiple of LANES
    cdef double* parameters
    cdef double* scalars
    cdef double* state_vectors
    cdef double[:, ::1] stored_vectors

    def __cinit__(self, RowSource rows not None, options, parameters, state, InterruptPoller poller not None, threads):
        cdef Py_ssize_t k, parameter_count = rows.layout.net.parameter_count
        self.rows, self.net, self.poller, self.arena = rows, &rows.layout.net, poller, Arena()
        self.padded_size = count_vectors(parameter_count) * LANES
        self.parameters = copy_to_arena(self.arena, parameters, parameter_count)
        self.scalars = get_writable_pointer(state.scalars, SPECIFIC + 2 + LBFGS_PAIRS)
        self.stored_vectors = state.vectors
        if state.vectors.shape != (options.optimizer.state_vector_count, parameter_count):
            raise ValueError("state.vectors must have shape (state_vector_count, parameter_count).")
        for k in range(SPECIFIC + 2 + LBFGS_PAIRS):
            if not isfinite(self.scalars[k]):
                state.reset_state()
        self.state_vectors = <double*>self.arena.allocate_bytes(
            self.stored_vectors.shape[0] * self.padded_size * sizeof(double)
        )
        for k in range(self.stored_vectors.shape[0] if self.scalars[EPOCHS] else 0):
            copy_values(self.get_state_vector(k), &self.stored_vectors[k, 0], parameter_count)

    cdef inline double* get_state_vector(self, Py_ssize_t index) noexcept nogil:
        return self.state_vectors + index * self.padded_size

    cdef double* allocate_scratch(self) except NULL:
        return <double*>self.arena.allocate_vectors(self.padded_size // LANES + 1)

    cdef int run_epoch(self) except -1 nogil:
        """Update the parameters, and set scalars[LOSS] and scalars[RMS]."""
        return 0

    cdef void record_metrics(self, LossSums sums, Regularizer regularizer) noexcept nogil:
        """Set scalars[LOSS] and scalars[RMS] from sums accumulated during an epoch."""
        self.scalars[LOSS] = sums.loss / self.rows.row_count + regularizer.compute_penalty(self.parameters)
        self.scalars[RMS] = sqrt(sums.squared_error / self.rows.row_count / self.net.output_count)

    cdef close(self):
        """Copy the state vectors back to the caller's OptimizerState."""
        cdef Py_ssize_t k
        for k in range(self.stored_vectors.shape[0]):
            copy_values(&self.stored_vectors[k, 0], self.get_state_vector(k), self.net.parameter_count)
