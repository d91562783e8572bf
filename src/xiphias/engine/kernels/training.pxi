# The epoch loop: history, early stopping and divergence detection.

cdef enum StopReason:  # in the order of STOP_REASONS
    STOP_EPOCHS
    STOP_CONVERGED
    STOP_PATIENCE
    STOP_DIVERGED

cdef tuple STOP_REASONS = ("epochs", "converged", "patience", "diverged")


@cython.final
cdef class TrainingLoop:
    cdef OptimizerKernel kernel
    cdef Objective validation_objective  # or None
    cdef InterruptPoller poller
    cdef double* output_parameters  # the caller's array: the last valid parameters, or with early stopping the best
    cdef Py_ssize_t patience, epochs_since_best
    cdef double best_loss

    cdef int run_epochs(self, double[:, ::1] history) except -1 nogil:
        """Run one epoch per row of `history`, or until a stopping criterion is met. Return a StopReason."""
        cdef double* scalars = self.kernel.scalars
        cdef const double* parameters = self.kernel.parameters
        cdef Py_ssize_t epoch, parameter_count = self.kernel.net.parameter_count
        cdef double validation_loss = NAN
        for epoch in range(history.shape[0]):
            self.kernel.run_epoch()
            scalars[EPOCHS] += 1
            if not (fabs(scalars[LOSS]) < MAX_LOSS and is_norm_bounded(parameters, parameter_count)):
                return STOP_DIVERGED
            if self.validation_objective is not None:
                validation_loss = self.validation_objective.evaluate(parameters, NULL)
            history[epoch, 0], history[epoch, 1], history[epoch, 2] = scalars[RMS], scalars[LOSS], validation_loss
            self.poller.epoch_count += 1
            self.poller.add_work(4000)
            self.epochs_since_best += 1
            if not self.patience or validation_loss < self.best_loss:
                copy_values(self.output_parameters, parameters, parameter_count)
                self.best_loss, self.epochs_since_best = validation_loss, 0
            elif self.epochs_since_best == self.patience:
                return STOP_PATIENCE
            if scalars[CONVERGED]:
                return STOP_CONVERGED
        return STOP_EPOCHS


def train(
    architecture, parameters, scaling, data, options, state, validation=None, poll=None, threads=1, early_stopping=None
):
    cdef NetworkLayout layout = NetworkLayout(architecture, scaling)
    cdef InterruptPoller poller = InterruptPoller(poll)
    cdef TrainingLoop loop = TrainingLoop()
    cdef double[:, ::1] history_view
    cdef int stop_reason = STOP_EPOCHS
    kernel_class = OnlineKernel if uses_online_kernel(options) else OPTIMIZER_KERNELS[type(options.optimizer)]
    loop.output_parameters = get_writable_pointer(parameters, layout.net.parameter_count)
    loop.poller, loop.patience, loop.best_loss = poller, options.patience or 0, INFINITY
    cdef double* latest_parameters = NULL
    if early_stopping is not None:
        parameters = early_stopping.latest_parameters
        latest_parameters = get_writable_pointer(parameters, layout.net.parameter_count)
        loop.best_loss, loop.epochs_since_best = early_stopping.scalars[0], int(early_stopping.scalars[1])
    loop.kernel = kernel_class(RowSource(layout, data), options, parameters, state, poller, threads)
    if validation is not None:
        loop.validation_objective = Objective(RowSource(layout, validation), None, poller, threads, False, True)
    history_chunks = [np.empty((0, 3))]  # allocated in chunks, since early stopping allows any `epochs`
    cdef unsigned mode = flush_subnormals()
    try:
        while stop_reason == STOP_EPOCHS and poller.epoch_count < options.epochs:
            history_view = history = np.empty((min(options.epochs - poller.epoch_count, 1 << 14), 3))
            history_chunks.append(history)
            with nogil:
                stop_reason = loop.run_epochs(history_view)
    finally:
        restore_subnormals(mode)
        loop.kernel.close()
        if validation is not None:
            loop.validation_objective.close()
    if early_stopping is not None:
        copy_values(latest_parameters, loop.kernel.parameters, layout.net.parameter_count)
        early_stopping.scalars[:] = loop.best_loss, loop.epochs_since_best
    if (loop.epochs_since_best and early_stopping is None) or stop_reason == STOP_DIVERGED:
        state.reset_state()
    rms, loss, validation_loss = np.concatenate(history_chunks)[:poller.epoch_count].T.copy()
    return History(rms, loss, None if validation is None else validation_loss, STOP_REASONS[stop_reason])
