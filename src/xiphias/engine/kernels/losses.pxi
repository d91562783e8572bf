# Losses and their gradients, from logits and targets. A lane holds either a row or a network.

cdef enum LossKind:
    SQUARED
    CROSS_ENTROPY
    POISSON
    NEGATIVE_BINOMIAL
    TWEEDIE
    GAMMA

cdef dict LOSS_KINDS = {  # the keys of losses.LOSSES
    "squared": SQUARED,
    "cross_entropy": CROSS_ENTROPY,
    "poisson": POISSON,
    "negative_binomial": NEGATIVE_BINOMIAL,
    "tweedie": TWEEDIE,
    "gamma": GAMMA,
}

cdef struct LossTerms:
    vec error  # output - target
    vec loss
    vec delta  # factor * d(loss) / d(logit)

cdef struct LossAccumulator:  # weighted sums per lane
    vec loss
    vec squared_error  # in the target's units


cdef inline LossTerms compute_loss_gradient(
    ActivationKind output, LossKind kind, double parameter, vec z, vec y, vec factor
) noexcept nogil:
    """Return the loss terms of one logit, for any output except softmax.

    `parameter` is Architecture.loss_parameter. `delta` starts as the gradient of a loss with its canonical link.
    """
    cdef LossTerms terms
    cdef vec out = evaluate_activation(output, z), ratio, mean_over_variance
    terms.error = out - y
    terms.delta = factor * terms.error
    if kind == SQUARED:
        terms.loss = 0.5 * terms.error * terms.error
        if output != LINEAR:
            terms.delta *= compute_derivative(output, out)
    elif kind == CROSS_ENTROPY:
        terms.loss = compute_fma(-y, z, compute_max(z, splat(0)))
        terms.loss += compute_log1p(evaluate_exp_activation(EXP, compute_min(z, -z)))
    elif kind == POISSON:
        terms.loss = out - y * compute_min(z, splat(MAX_LOG_RATE))
    elif kind == NEGATIVE_BINOMIAL:
        ratio = out * (1.0 / parameter)
        terms.delta /= ratio + 1.0
        terms.loss = (y + parameter) * compute_log1p(ratio) - y * compute_min(z, splat(MAX_LOG_RATE))
    else:  # TWEEDIE, and GAMMA, which is its limit at power 2
        z = clip_values(z, -MAX_LOG_RATE, MAX_LOG_RATE)
        mean_over_variance = evaluate_exp_activation(EXP, z * (-1.0 if kind == GAMMA else 1.0 - parameter))
        terms.delta *= mean_over_variance
        if kind == GAMMA:
            terms.loss = compute_fma(y, mean_over_variance, z)
        else:
            terms.loss = mean_over_variance * (out * (1.0 / (2.0 - parameter)) + y * (1.0 / (parameter - 1.0)))
    return terms


cdef inline void accumulate_loss(
    LossAccumulator* accumulator, vec weight, vec loss, vec error, double target_scale
) noexcept nogil:
    accumulator.loss = compute_fma(weight, loss, accumulator.loss)
    accumulator.squared_error = compute_fma(
        weight * (error * target_scale), error * target_scale, accumulator.squared_error
    )


cdef void compute_softmax_loss(
    const NetworkSpec* net, vec* z, const vec* y, Py_ssize_t stride, vec weight, LossAccumulator* accumulator
) noexcept nogil:
    """Replace one column of logits by the weighted gradient of the loss."""
    cdef vec loss = splat(0), squared_error = splat(0), error_dot_output = splat(0), target_sum = splat(0)
    cdef vec error, exp_sum
    cdef Py_ssize_t o
    shift_logits(z, net.output_count, stride)
    for o in range(net.output_count):
        loss = compute_fma(-y[o * stride], z[o * stride], loss)
        target_sum += y[o * stride]
    exp_sum = apply_softmax(z, net.output_count, stride)
    for o in range(net.output_count):
        error = z[o * stride] - y[o * stride]
        squared_error = compute_fma(error, error, squared_error)
        error_dot_output = compute_fma(error, z[o * stride], error_dot_output)
    if net.loss == SQUARED:
        loss = 0.5 * squared_error
        for o in range(net.output_count):
            z[o * stride] *= weight * (z[o * stride] - y[o * stride] - error_dot_output)
    else:  # CROSS_ENTROPY
        loss = compute_fma(target_sum, compute_log1p(exp_sum - 1.0), loss)
        for o in range(net.output_count):
            z[o * stride] = weight * (z[o * stride] - y[o * stride])
    accumulator.loss = compute_fma(weight, loss, accumulator.loss)
    accumulator.squared_error = compute_fma(weight, squared_error, accumulator.squared_error)


cdef inline void compute_elementwise_loss(
    ActivationKind output, LossKind kind, const NetworkSpec* net, vec* z, const vec* y, Py_ssize_t width,
    LossAccumulator* accumulators,
) noexcept nogil:
    cdef const vec* weight = y + net.output_count * width
    cdef const vec* offset = weight + width
    cdef LossTerms terms
    cdef Py_ssize_t o, t
    for o in range(net.output_count):
        for t in range(width):
            if output == EXP:
                z[o * width + t] += offset[t]
            terms = compute_loss_gradient(
                output, kind, net.loss_parameter, z[o * width + t], y[o * width + t], weight[t]
            )
            z[o * width + t] = terms.delta
            accumulate_loss(&accumulators[t], weight[t], terms.loss, terms.error, net.target_scale[o])


cdef void compute_tile_loss(
    const NetworkSpec* net, vec* z, const vec* y, Py_ssize_t width, LossAccumulator* accumulators
) noexcept nogil:
    """Replace the logits `z`, (output_count, width), by weighted gradients.

    `y` is (output_count + 2, width): the targets, the sample weights and the offsets.
    """
    cdef Py_ssize_t t
    if net.output == SOFTMAX:
        for t in range(width):
            compute_softmax_loss(net, z + t, y + t, width, y[net.output_count * width + t], &accumulators[t])
    elif net.output == SIGMOID and net.loss == SQUARED:
        compute_elementwise_loss(SIGMOID, SQUARED, net, z, y, width, accumulators)
    elif net.output == SIGMOID and net.loss == CROSS_ENTROPY:
        compute_elementwise_loss(SIGMOID, CROSS_ENTROPY, net, z, y, width, accumulators)
    elif net.loss == POISSON:
        compute_elementwise_loss(EXP, POISSON, net, z, y, width, accumulators)
    elif net.output == EXP:
        compute_elementwise_loss(EXP, net.loss, net, z, y, width, accumulators)
    elif net.loss == SQUARED:
        compute_elementwise_loss(net.output, SQUARED, net, z, y, width, accumulators)
    else:  # the branches above only specialise this call
        compute_elementwise_loss(net.output, net.loss, net, z, y, width, accumulators)
