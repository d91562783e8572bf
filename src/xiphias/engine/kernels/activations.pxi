# Activations and their derivatives, vectorised and at full float64 accuracy.

cdef enum ActivationKind:
    SIGMOID
    TANH
    LINEAR
    SOFTMAX
    EXP
    RELU

cdef dict ACTIVATION_KINDS = {  # the keys of architecture.ACTIVATIONS and architecture.OUTPUTS
    "sigmoid": SIGMOID,
    "tanh": TANH,
    "linear": LINEAR,
    "softmax": SOFTMAX,
    "exp": EXP,
    "relu": RELU,
}

# Sigmoid, tanh and exp are evaluated in three stages, with the exponential in the rational form
#     power * (even + r * odd) / (even - r * odd)
# so that the exponential and the activation share one division.

cdef enum:
    PIPELINE_DEPTH = REGISTERS >> 2  # vectors interleaved in each stage, to hide its latency

cdef struct ExpTerms:
    vec power, r, even, odd


cdef inline vec clip_values(vec x, double low, double high) noexcept nogil:
    return compute_min(compute_max(x, splat(low)), splat(high))


cdef inline double get_exponent_factor(ActivationKind kind) noexcept nogil:
    """Return the factor for which the activation is a function of exp(factor * z)."""
    return -1.0 if kind == SIGMOID else 2.0 if kind == TANH else 1.0


cdef inline void reduce_range(ActivationKind kind, vec z, ExpTerms* terms) noexcept nogil:
    """Write exp(factor * z) as power * exp(factor * r), with the power of two that minimises |r|."""
    cdef double factor = get_exponent_factor(kind), limit = 690.0 / fabs(factor)
    z = clip_values(z, -limit, MAX_LOG_RATE if kind == EXP else limit)
    cdef vec rounded = compute_fma(z, splat(factor * 1.4426950408889634), splat(ROUNDING_BIAS))
    cdef vec n = rounded - ROUNDING_BIAS
    terms.power = compute_power_of_two(rounded)
    if kind == TANH:  # tanh saturates before n is large enough for the low bits of ln 2 to matter
        terms.r = compute_fma(n, splat(-0.6931471805599453 / factor), z)
    else:
        terms.r = compute_fma(
            n, splat(-1.9082149292705877e-10 / factor), compute_fma(n, splat(-0.6931471803691238 / factor), z)
        )


cdef inline void compute_exp_polynomials(ActivationKind kind, ExpTerms* terms) noexcept nogil:
    """Evaluate a ratio of quadratics in h * h, where h = factor * r / 2, that approximates h coth(h) to 6e-18.

    It interpolates at zero and at four Chebyshev nodes up to h = ln(2) / 4.
    """
    cdef double half = get_exponent_factor(kind) / 2, k = half * half
    cdef vec s = terms.r * terms.r
    terms.even = compute_fma(
        compute_fma(splat(15.006666192413327 / half), s, splat(420.30009102030436 / k / half)),
        s,
        splat(945.7002311209993 / k / k / half),
    )
    terms.odd = compute_fma(s + 105.06668064664343 / k, s, splat(945.7002311209993 / k / k))


cdef inline vec combine_exp_terms(ActivationKind kind, const ExpTerms* terms) noexcept nogil:
    cdef vec numerator, denominator, odd
    if kind == TANH:  # this grouping avoids cancellation near zero, and never rounds beyond 1
        odd = terms.r * terms.odd
        numerator = terms.even + odd
        denominator = compute_fma(terms.power + 1.0, numerator, -(odd + odd))
        return compute_fma(terms.power - 1.0, numerator, odd + odd) / denominator
    numerator, denominator = compute_fma(terms.r, terms.odd, terms.even), compute_fma(-terms.r, terms.odd, terms.even)
    if kind == SIGMOID:
        return denominator / compute_fma(terms.power, numerator, denominator)
    return terms.power * numerator / denominator


cdef inline vec evaluate_exp_activation(ActivationKind kind, vec z) noexcept nogil:
    cdef ExpTerms terms
    reduce_range(kind, z, &terms)
    compute_exp_polynomials(kind, &terms)
    return combine_exp_terms(kind, &terms)


cdef inline vec compute_log1p(vec x) noexcept nogil:
    """Return log(1 + x) for x >= 0, from 1 + x = 2^n (1 + s) / (1 - s), |s| < 0.172, and the series of 2 atanh(s)."""
    cdef vec rounded = extract_exponent(compute_fma(x, splat(1.4142135623730951), splat(1.4142135623730951)))
    cdef vec power = compute_power_of_two(rounded)
    cdef vec s = (x + (1.0 - power)) / (x + (1.0 + power))
    cdef vec s_squared = s * s, series = splat(2.0 / 19)
    cdef int k
    for k in range(17, 0, -2):
        series = compute_fma(series, s_squared, splat(2.0 / k))
    return compute_fma(rounded - ROUNDING_BIAS, splat(0.6931471805599453), s * series)


cdef inline vec evaluate_activation(ActivationKind kind, vec z) noexcept nogil:
    if kind == SIGMOID:
        return evaluate_exp_activation(SIGMOID, z)
    if kind == TANH:
        return evaluate_exp_activation(TANH, z)
    if kind == RELU:
        return compute_max(z, splat(0))
    if kind == EXP:
        return evaluate_exp_activation(EXP, z)
    return z


cdef inline vec compute_derivative(ActivationKind kind, vec value) noexcept nogil:
    """Return the activation's derivative, given its output `value`."""
    if kind == SIGMOID:
        return compute_fma(-value, value, value)
    if kind == TANH:
        return compute_fma(-value, value, splat(1))
    if kind == RELU:
        return select_if_less(splat(0), value, splat(1), splat(0))
    if kind == EXP:
        return value
    return splat(1)


cdef inline void apply_exp_activation(ActivationKind kind, vec* values, Py_ssize_t count) noexcept nogil:
    cdef ExpTerms terms[PIPELINE_DEPTH]
    cdef Py_ssize_t t
    while count >= PIPELINE_DEPTH:
        for t in range(PIPELINE_DEPTH):
            reduce_range(kind, values[t], &terms[t])
        for t in range(PIPELINE_DEPTH):
            compute_exp_polynomials(kind, &terms[t])
        for t in range(PIPELINE_DEPTH):
            values[t] = combine_exp_terms(kind, &terms[t])
        values += PIPELINE_DEPTH
        count -= PIPELINE_DEPTH
    for t in range(count):
        values[t] = evaluate_exp_activation(kind, values[t])


cdef void apply_activation(ActivationKind kind, vec* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    if kind == SIGMOID:
        apply_exp_activation(SIGMOID, values, count)
    elif kind == TANH:
        apply_exp_activation(TANH, values, count)
    elif kind == EXP:
        apply_exp_activation(EXP, values, count)
    elif kind == RELU:
        for i in range(count):
            values[i] = evaluate_activation(RELU, values[i])
    elif kind != LINEAR:
        for i in range(count):
            values[i] = evaluate_activation(kind, values[i])


cdef inline void multiply_by_derivative(
    ActivationKind kind, int row_count, int vector_count, const vec* sums, int sums_stride, vec* values,
    Py_ssize_t stride,
) noexcept nogil:
    cdef int j, t
    for j in range(row_count):
        for t in range(vector_count):
            values[j * stride + t] = sums[j * sums_stride + t] * compute_derivative(kind, values[j * stride + t])


cdef inline void backpropagate_block(
    ActivationKind kind, int row_count, int vector_count, const vec* sums, int sums_stride, vec* values,
    Py_ssize_t stride,
) noexcept nogil:
    """Replace a block of hidden activations by `sums` times their derivatives.

    Every hidden activation except LINEAR needs a branch: a generic one would be inlined into each GEMM block size.
    """
    if kind == SIGMOID:
        multiply_by_derivative(SIGMOID, row_count, vector_count, sums, sums_stride, values, stride)
    elif kind == TANH:
        multiply_by_derivative(TANH, row_count, vector_count, sums, sums_stride, values, stride)
    else:
        multiply_by_derivative(RELU, row_count, vector_count, sums, sums_stride, values, stride)


cdef inline double get_padding_bias(ActivationKind kind) noexcept nogil:
    """Return a pre-activation at which the activation is zero, for lanes that hold no neuron."""
    return -1000 if kind == SIGMOID else 0


cdef inline void shift_logits(vec* z, Py_ssize_t output_count, Py_ssize_t stride) noexcept nogil:
    cdef vec max_logit = z[0]
    cdef Py_ssize_t o
    for o in range(1, output_count):
        max_logit = compute_max(z[o * stride], max_logit)
    for o in range(output_count):
        z[o * stride] -= max_logit


cdef inline vec apply_softmax(vec* z, Py_ssize_t output_count, Py_ssize_t stride) noexcept nogil:
    """Replace shifted logits by probabilities, and return the sum of their exponentials."""
    cdef vec exp_sum = splat(0), reciprocal
    cdef Py_ssize_t o
    for o in range(output_count):
        z[o * stride] = evaluate_exp_activation(EXP, z[o * stride])
        exp_sum += z[o * stride]
    reciprocal = splat(1) / exp_sum
    for o in range(output_count):
        z[o * stride] *= reciprocal
    return exp_sum
