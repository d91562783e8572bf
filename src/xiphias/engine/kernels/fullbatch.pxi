# Full-batch optimisers: Rprop, SCG and L-BFGS. They depend only on a parameter vector and an Objective.

cdef class FullBatchKernel(OptimizerKernel):
    cdef Objective objective
    cdef double* gradient  # at the parameters
    cdef double* trial
    cdef double* trial_gradient
    cdef double trial_loss

    def __cinit__(self, rows, options, parameters, state, poller, threads):
        self.objective = Objective(rows, options.penalty, poller, threads, True, True)
        self.gradient = self.get_state_vector(0)
        self.trial = self.allocate_scratch()
        self.trial_gradient = self.allocate_scratch()

    cdef int run_epoch(self) except -1 nogil:
        if not self.scalars[CONVERGED]:
            if self.scalars[EPOCHS] == 0:
                self.evaluate_step(0, self.gradient)
                self.accept_step()
            self.scalars[CONVERGED] = not self.run_iteration()
            self.poller.add_work(200 * self.padded_size)
        return 0

    cdef int run_iteration(self) except -1 nogil:
        """Run one iteration, and return False if no step can lower the loss further."""
        return False

    cdef int evaluate_step(self, double step, const double* direction) except -1 nogil:
        compute_axpy(self.trial, self.parameters, step, direction, self.padded_size)
        self.trial_loss = self.objective.evaluate(self.trial, self.trial_gradient)
        return 0

    cdef void accept_step(self) noexcept nogil:
        copy_values(self.parameters, self.trial, self.padded_size)
        copy_values(self.gradient, self.trial_gradient, self.padded_size)
        self.scalars[LOSS], self.scalars[RMS] = self.trial_loss, self.objective.rms

    cdef inline bint exceeds_tolerance(self, double decrease) noexcept nogil:
        return decrease > DBL_EPSILON * fabs(self.scalars[LOSS])

    cdef close(self):
        self.objective.close()
        OptimizerKernel.close(self)


@cython.final
cdef class RpropKernel(FullBatchKernel):
    cdef double* step_vector

    def __cinit__(self, rows, options, parameters, state, poller, threads):
        self.step_vector = self.allocate_scratch()

    cdef int run_iteration(self) except -1 nogil:
        if compute_dot(self.gradient, self.gradient, self.padded_size) == 0:
            return False
        self.adapt_step_sizes()
        self.evaluate_step(-1, self.step_vector)
        self.accept_step()
        return True

    cdef void adapt_step_sizes(self) noexcept nogil:
        cdef const vec* gradient = <vec*>self.gradient
        cdef vec* previous_signs = <vec*>self.get_state_vector(1)
        cdef vec* step_sizes = <vec*>self.get_state_vector(2)
        cdef vec zero = splat(0), sign, agreement, growth
        cdef Py_ssize_t i
        for i in range(self.padded_size // LANES):
            if self.scalars[EPOCHS] == 0:
                step_sizes[i] = splat(0.1)
            sign = select_if_less(gradient[i], zero, splat(-1), select_if_less(zero, gradient[i], splat(1), zero))
            agreement = sign * previous_signs[i]
            growth = select_if_less(agreement, zero, splat(0.5), select_if_less(zero, agreement, splat(1.2), splat(1)))
            step_sizes[i] = clip_values(step_sizes[i] * growth, 1e-6, 50.0)
            previous_signs[i] = select_if_less(agreement, zero, zero, sign)
            (<vec*>self.step_vector)[i] = previous_signs[i] * step_sizes[i]


cdef struct ScgState:
    double damping, applied_damping, curvature  # Møller's λ, λ̄ and δ; λ̄ > 0 only after a rejected step
    double is_conjugate  # 0 restarts from steepest descent


@cython.final
cdef class ScgKernel(FullBatchKernel):
    cdef int run_iteration(self) except -1 nogil:
        cdef ScgState* state = <ScgState*>(self.scalars + SPECIFIC)
        cdef double* direction = self.get_state_vector(1)
        cdef Py_ssize_t size = self.padded_size
        if self.scalars[EPOCHS] == 0:
            state.damping = 1e-6
        if not state.is_conjugate:
            scale_values(direction, -1, self.gradient, size)
        cdef double squared_norm = compute_dot(direction, direction, size)
        cdef double probe_step = 1e-4 / sqrt(squared_norm)
        cdef double new_damping
        if not state.applied_damping:
            self.evaluate_step(probe_step, direction)
            compute_axpy(self.trial_gradient, self.trial_gradient, -1, self.gradient, size)
            state.curvature = compute_dot(direction, self.trial_gradient, size) / probe_step
        state.curvature += (state.damping - state.applied_damping) * squared_norm
        if state.curvature <= 0:
            new_damping = 2 * (state.damping - state.curvature / squared_norm)
            state.curvature = state.damping * squared_norm - state.curvature
            state.damping = new_damping
        cdef double descent = -compute_dot(direction, self.gradient, size)
        cdef double predicted_decrease = descent * descent / (2 * state.curvature)
        cdef bint was_conjugate = state.is_conjugate != 0
        if not self.exceeds_tolerance(predicted_decrease):
            state.applied_damping = state.curvature = state.is_conjugate = 0
            return was_conjugate
        self.evaluate_step(descent / state.curvature, direction)
        # The lower bound handles a non-finite loss, and stops one outlying trial from inflating the damping.
        cdef double gain_ratio = fmax((self.scalars[LOSS] - self.trial_loss) / predicted_decrease, -1e4), beta_numerator
        state.applied_damping = 0 if gain_ratio >= 0 else state.damping
        if gain_ratio >= 0:
            state.is_conjugate = fmod(self.scalars[EPOCHS] + 1, self.net.parameter_count) != 0
            beta_numerator = compute_dot(self.trial_gradient, self.trial_gradient, size)
            beta_numerator -= compute_dot(self.trial_gradient, self.gradient, size)
            scale_values(direction, beta_numerator / descent, direction, size)
            compute_axpy(direction, direction, -1, self.trial_gradient, size)
            self.accept_step()
        if gain_ratio >= 0.75:
            state.damping = fmax(state.damping / 4, 1e-15)
        elif gain_ratio < 0.25:
            state.damping += state.curvature * (1 - gain_ratio) / squared_norm
        return True


cdef struct LbfgsState:
    double pair_count  # correction pairs (step, gradient change) stored so far
    double scale  # of the initial inverse Hessian, from the newest pair
    double rho[LBFGS_PAIRS]  # 1 / (step · gradient change)


@cython.final
cdef class LbfgsKernel(FullBatchKernel):
    cdef double* direction

    def __cinit__(self, rows, options, parameters, state, poller, threads):
        self.direction = self.allocate_scratch()

    cdef int run_iteration(self) except -1 nogil:
        cdef LbfgsState* state = <LbfgsState*>(self.scalars + SPECIFIC)
        cdef size_t pair_count = <size_t>state.pair_count, pair = pair_count % LBFGS_PAIRS
        self.compute_direction(state)
        if not self.run_line_search():
            state.pair_count = 0
            return pair_count > 0
        # Reuse the direction and gradient buffers for the new pair until it passes the curvature condition.
        cdef double* step_vector = self.direction
        cdef double* gradient_change = self.gradient
        compute_axpy(step_vector, self.trial, -1, self.parameters, self.padded_size)
        compute_axpy(gradient_change, self.trial_gradient, -1, self.gradient, self.padded_size)
        cdef double curvature = compute_dot(step_vector, gradient_change, self.padded_size)
        cdef double squared_norm = compute_dot(gradient_change, gradient_change, self.padded_size)
        if curvature > DBL_EPSILON * squared_norm > 0:
            copy_values(self.get_state_vector(1 + 2 * pair), step_vector, self.padded_size)
            copy_values(self.get_state_vector(2 + 2 * pair), gradient_change, self.padded_size)
            state.pair_count, state.scale, state.rho[pair] = pair_count + 1, curvature / squared_norm, 1 / curvature
        self.accept_step()
        return True

    cdef void compute_direction(self, const LbfgsState* state) noexcept nogil:
        cdef double alphas[LBFGS_PAIRS]
        cdef double* direction = self.direction
        cdef size_t age, pair
        cdef size_t pair_count = <size_t>state.pair_count
        cdef size_t active_pair_count = min(pair_count, <size_t>LBFGS_PAIRS)
        cdef Py_ssize_t size = self.padded_size
        cdef double beta
        scale_values(direction, -1, self.gradient, size)
        for age in range(active_pair_count):
            pair = (pair_count - 1 - age) % LBFGS_PAIRS
            alphas[pair] = state.rho[pair] * compute_dot(self.get_state_vector(1 + 2 * pair), direction, size)
            compute_axpy(direction, direction, -alphas[pair], self.get_state_vector(2 + 2 * pair), size)
        scale_values(
            direction, state.scale if pair_count else 1 / sqrt(compute_dot(direction, direction, size)), direction, size
        )
        for age in range(active_pair_count):
            pair = (pair_count - active_pair_count + age) % LBFGS_PAIRS
            beta = state.rho[pair] * compute_dot(self.get_state_vector(2 + 2 * pair), direction, size)
            compute_axpy(direction, direction, alphas[pair] - beta, self.get_state_vector(1 + 2 * pair), size)

    cdef int run_line_search(self) except -1 nogil:
        """Find a trial point that meets the Wolfe conditions or, after 20 attempts, the Armijo condition alone."""
        cdef double loss = self.scalars[LOSS]
        cdef double initial_slope = compute_dot(self.gradient, self.direction, self.padded_size)
        cdef double step = 1, low = 0, low_loss = loss, low_slope = initial_slope, high = INFINITY
        cdef double width, interpolated_fraction, trial_slope
        cdef int attempt
        for attempt in range(50):
            if not self.exceeds_tolerance(-step * initial_slope):
                break
            self.evaluate_step(step, self.direction)
            trial_slope = compute_dot(self.trial_gradient, self.direction, self.padded_size)
            if not self.trial_loss < loss + 1e-4 * step * initial_slope:
                high, width = step, step - low
                interpolated_fraction = -low_slope * width / (2 * (self.trial_loss - low_loss - low_slope * width))
                step = low + width * fmin(fmax(interpolated_fraction, 0.1), 0.5)
            elif trial_slope < 0.9 * initial_slope and attempt < 20:
                low, low_loss, low_slope = step, self.trial_loss, trial_slope
                step = fmin(4 * step, (step + high) / 2)
            else:
                return True
        return False


OPTIMIZER_KERNELS[optimizers.Rprop] = RpropKernel
OPTIMIZER_KERNELS[optimizers.SCG] = ScgKernel
OPTIMIZER_KERNELS[optimizers.LBFGS] = LbfgsKernel
