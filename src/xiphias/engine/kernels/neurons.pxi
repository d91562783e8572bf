# Layer kernels for online training of one network, vectorised over neurons.
#
# A hidden layer is stored in panels of up to four vectors of neurons, with one row per input and a final row of
# biases. The output layer is transposed: one row per neuron, with its inputs in the lanes. Each data row depends on
# the previous update, so these kernels are bound by latency.
#
# The update rule is shared with pack.pxi. It is deferred: a row's update is applied during the next row's forward
# pass, so that each weight is read and written once per row. An extra forward pass ends the epoch.

cdef struct UpdateCoefficients:  # the momentum and weight decay terms
    vec momentum
    vec decay_factor  # -rate * decay


cdef inline vec update_weight(
    bint uses_velocity, UpdateCoefficients coefficients, vec* weight, Py_ssize_t velocity_offset, vec delta,
    vec input_value, bint exclude_gradient,
) noexcept nogil:
    """Update a weight. `delta` includes -rate. With zero coefficients, `uses_velocity` does not change the result.

    Return the new weight or, if `exclude_gradient`, the new weight without the term delta * input_value, which
    removes the caller's data dependency on `delta`.
    """
    cdef vec value = weight[0], velocity
    if uses_velocity:
        velocity = compute_fma(coefficients.momentum, weight[velocity_offset], coefficients.decay_factor * value)
        weight[velocity_offset] = compute_fma(delta, input_value, velocity)
        value += velocity
    cdef vec updated = compute_fma(delta, input_value, value)
    weight[0] = updated
    return value if exclude_gradient else updated


cdef inline UpdateCoefficients remove_decay(UpdateCoefficients coefficients) noexcept nogil:
    coefficients.decay_factor = splat(0)
    return coefficients


cdef bint uses_online_kernel(options) except -1:
    """The sparsity penalty couples an input's weights, so it requires the mini-batch kernels."""
    optimizer = options.optimizer
    return isinstance(optimizer, optimizers.Backprop) and optimizer.batch_size == 1 and not options.penalty.sparsity


cdef struct OnlineLayer:
    Py_ssize_t input_count, neuron_count
    Py_ssize_t padded_input_count  # zero-padded to a multiple of LANES and of 4
    Py_ssize_t vector_count  # of neurons in a hidden layer, of inputs in the output layer
    vec* weights
    Py_ssize_t velocity_offset
    vec* deltas  # hidden layer: one lane per neuron; output layer: one vector per neuron
    vec* previous_inputs  # of the data row whose update is pending
    vec* current_inputs
    UpdateCoefficients coefficients


cdef inline void update_and_forward_panel(
    bint uses_velocity, bint is_first_layer, int vector_count, const NetworkSpec* net, const OnlineLayer* layer,
    Py_ssize_t first, vec input_dot,
) noexcept nogil:
    """Apply the pending update to one panel, and compute its activations.

    The first layer's inputs are available before its deltas. It therefore multiplies by the old weights, and adds
    delta * input_dot, where `input_dot` is the dot product of the previous and current inputs.
    """
    cdef vec* weights = layer.weights + first * (layer.padded_input_count + 1)
    cdef const double* previous_inputs = <const double*>layer.previous_inputs
    cdef const double* current_inputs = <const double*>layer.current_inputs
    cdef vec sums[4][4]
    cdef vec deltas[4]
    cdef vec weight, z
    cdef UpdateCoefficients coefficients = layer.coefficients
    cdef Py_ssize_t i = 0, input_count = layer.input_count, velocity_offset = layer.velocity_offset
    cdef int chain, v, chain_count = 4 if vector_count == 1 else 2
    for v in range(vector_count):
        deltas[v] = layer.deltas[first + v]
        for chain in range(chain_count):
            sums[chain][v] = splat(0)
        sums[chain_count - 1][v] = update_weight(
            uses_velocity, remove_decay(coefficients), weights + layer.padded_input_count * vector_count + v,
            velocity_offset, deltas[v], splat(net.bias), is_first_layer,
        )
    while i < input_count:
        for chain in range(chain_count):
            for v in range(vector_count):
                weight = update_weight(
                    uses_velocity, coefficients, weights + v, velocity_offset, deltas[v], splat(previous_inputs[i]),
                    is_first_layer,
                )
                sums[chain][v] = compute_fma(weight, splat(current_inputs[i]), sums[chain][v])
            weights += vector_count
            i += 1
    for v in range(vector_count):
        z = sums[0][v] + sums[1][v]
        if chain_count == 4:
            z += sums[2][v] + sums[3][v]
        layer[1].current_inputs[first + v] = evaluate_activation(
            net.activation, compute_fma(deltas[v], input_dot, z) if is_first_layer else z
        )


cdef inline void update_and_forward_hidden(
    bint uses_velocity, bint is_first_layer, const NetworkSpec* net, const OnlineLayer* layer
) noexcept nogil:
    cdef vec input_dot = splat(net.bias * (1.0 / LANES))
    cdef Py_ssize_t v, first = 0
    if is_first_layer:
        for v in range(count_vectors(layer.input_count)):
            input_dot = compute_fma(layer.previous_inputs[v], layer.current_inputs[v], input_dot)
        input_dot = sum_lanes(input_dot)
    while layer.vector_count - first >= 4:
        update_and_forward_panel(uses_velocity, is_first_layer, 4, net, layer, first, input_dot)
        first += 4
    if layer.vector_count - first == 1:
        update_and_forward_panel(uses_velocity, is_first_layer, 1, net, layer, first, input_dot)
    elif layer.vector_count - first == 2:
        update_and_forward_panel(uses_velocity, is_first_layer, 2, net, layer, first, input_dot)
    elif layer.vector_count - first == 3:
        update_and_forward_panel(uses_velocity, is_first_layer, 3, net, layer, first, input_dot)


cdef inline vec update_and_forward_output(
    bint uses_velocity, const NetworkSpec* net, const OnlineLayer* layer, Py_ssize_t neuron
) noexcept nogil:
    """Apply one output's pending update, and return its logit in every lane."""
    cdef vec* weights = layer.weights + neuron * (layer.vector_count + 1)
    cdef vec weight, delta = layer.deltas[neuron]
    cdef vec z = (1.0 / LANES) * update_weight(
        uses_velocity, remove_decay(layer.coefficients), weights + layer.vector_count, layer.velocity_offset, delta,
        splat(net.bias), False,
    )
    cdef Py_ssize_t v
    for v in range(layer.vector_count):
        weight = update_weight(
            uses_velocity, layer.coefficients, weights + v, layer.velocity_offset, delta, layer.previous_inputs[v],
            False,
        )
        z = compute_fma(weight, layer.current_inputs[v], z)
    return sum_lanes(z)


cdef inline void backpropagate_output_layer(const NetworkSpec* net, const OnlineLayer* layer) noexcept nogil:
    cdef vec delta, derivative
    cdef Py_ssize_t v, o
    for v in range(layer.vector_count):
        derivative = compute_derivative(net.activation, layer.current_inputs[v])
        delta = layer.weights[v] * derivative * layer.deltas[0]
        for o in range(1, net.output_count):
            delta = compute_fma(layer.weights[o * (layer.vector_count + 1) + v] * derivative, layer.deltas[o], delta)
        (layer - 1).deltas[v] = delta


cdef inline void backpropagate_hidden_layer(const NetworkSpec* net, const OnlineLayer* layer) noexcept nogil:
    cdef vec block[LANES]
    cdef const vec* weights
    cdef Py_ssize_t group, first, vector_count, v, lane
    for group in range((layer - 1).vector_count):
        for lane in range(LANES):
            block[lane] = splat(0)
        first = 0
        while first < layer.vector_count:
            vector_count = min(layer.vector_count - first, 4)
            weights = layer.weights + first * (layer.padded_input_count + 1) + group * LANES * vector_count
            for v in range(vector_count):
                for lane in range(LANES):
                    block[lane] = compute_fma(weights[lane * vector_count + v], layer.deltas[first + v], block[lane])
            first += vector_count
        (layer - 1).deltas[group] = (
            sum_block_lanes(block) * compute_derivative(net.activation, layer.current_inputs[group])
        )
