# Forward and backward passes vectorised over rows. A tile completes both passes while it is in cache.

cdef struct Workspace:  # one per thread
    vec* tile
    vec* values  # each neuron's activation, overwritten by its delta in the backward pass
    GradientAccumulator* gradients  # one per layer
    LossAccumulator* losses  # one per vector of the tile width


cdef Workspace create_workspace(Arena arena, RowSource rows, Py_ssize_t width, Py_ssize_t tile_count) except *:
    """`tile_count` is the number of tiles per gradient, or 0 if no gradient is computed."""
    cdef const NetworkSpec* net = &rows.layout.net
    cdef Workspace workspace
    cdef Py_ssize_t k
    workspace.tile = arena.allocate_vectors((rows.tile_height + LANES) * width)
    workspace.values = arena.allocate_vectors((net.neuron_count + LANES) * width)
    workspace.losses = <LossAccumulator*>arena.allocate_bytes(MAX_TILE_WIDTH * sizeof(LossAccumulator))
    workspace.gradients = NULL
    if tile_count:
        workspace.gradients = <GradientAccumulator*>arena.allocate_bytes(net.depth * sizeof(GradientAccumulator))
        for k in range(net.depth):
            workspace.gradients[k] = create_gradient_accumulator(arena, &net.layers[k], width, tile_count)
    return workspace


cdef inline void compute_preactivations(
    const NetworkSpec* net, const Layer* layer, const double* parameters, const vec* inputs, vec* z, Py_ssize_t width
) noexcept nogil:
    cdef const double* weights = parameters + layer.weight_offset
    cdef const double* biases = parameters + layer.bias_offset if net.bias else NULL
    compute_gemm(
        GemmArguments(
            layer.neuron_count, layer.input_count, width, weights, layer.input_count, 1, inputs, z, biases, OVERWRITE,
            LINEAR,
        )
    )


cdef inline vec* run_forward_pass(
    const NetworkSpec* net, const double* parameters, vec* values, Py_ssize_t width
) noexcept nogil:
    """Propagate the first layer's pre-activations in `values`, and return the logits."""
    cdef vec* inputs
    cdef Py_ssize_t k
    for k in range(1, net.depth):
        inputs = values
        values += net.layers[k].input_count * width
        apply_activation(net.activation, inputs, net.layers[k].input_count * width)
        compute_preactivations(net, &net.layers[k], parameters, inputs, values, width)
    return values


cdef inline void backpropagate_single_neuron(
    ActivationKind activation, Py_ssize_t input_count, const double* weights, const GradientAccumulator* accumulator,
    const vec* delta, vec* inputs, Py_ssize_t width, bint overwrite,
) noexcept nogil:
    """Fuse the three passes of `backpropagate_layer`, since one neuron has too little arithmetic to amortise them."""
    cdef vec* weight_sums = accumulator.weights
    cdef vec* bias_sums = (accumulator - 1).biases
    cdef vec weight, weight_sum, bias_sum
    cdef Py_ssize_t i, t
    for i in range(input_count):
        weight, weight_sum, bias_sum = splat(weights[i]), splat(0), splat(0)
        for t in range(width):
            weight_sum = compute_fma(delta[t], inputs[t], weight_sum)
            inputs[t] = weight * delta[t] * compute_derivative(activation, inputs[t])
            bias_sum += inputs[t]
        if not overwrite:
            weight_sum += weight_sums[i]
            bias_sum += bias_sums[i]
        weight_sums[i], bias_sums[i] = weight_sum, bias_sum
        inputs += width


cdef inline void backpropagate_layer(
    ActivationKind activation, const Layer* layer, const double* weights, const GradientAccumulator* accumulator,
    const vec* delta, vec* inputs, Py_ssize_t row_count, bint overwrite,
) noexcept nogil:
    """Accumulate the weight gradient, replace `inputs` by their deltas, and accumulate their bias gradient."""
    cdef Py_ssize_t input_count = layer.input_count, width = count_vectors(row_count)
    if layer.neuron_count > 1 or activation not in (SIGMOID, TANH, RELU):
        accumulate_weight_gradient(layer, accumulator, delta, inputs, row_count, overwrite)
        compute_gemm(
            GemmArguments(
                input_count, layer.neuron_count, width, weights, 1, input_count, delta, inputs, NULL,
                MULTIPLY_BY_DERIVATIVE, activation,
            )
        )
        accumulate_bias_gradient(input_count, (accumulator - 1).biases, inputs, width, overwrite)
    elif activation == SIGMOID:
        backpropagate_single_neuron(SIGMOID, input_count, weights, accumulator, delta, inputs, width, overwrite)
    elif activation == TANH:
        backpropagate_single_neuron(TANH, input_count, weights, accumulator, delta, inputs, width, overwrite)
    else:
        backpropagate_single_neuron(RELU, input_count, weights, accumulator, delta, inputs, width, overwrite)


cdef void evaluate_tile(
    const NetworkSpec* net, const double* parameters, const vec* tile, Py_ssize_t row_count, const Workspace* workspace,
    bint overwrite,
) noexcept nogil:
    """Accumulate a tile's loss and, if the workspace has gradient accumulators, its gradient."""
    cdef Py_ssize_t k, width = count_vectors(row_count)
    cdef const Layer* layer
    cdef vec* inputs
    compute_preactivations(net, net.layers, parameters, tile, workspace.values, width)
    cdef vec* delta = run_forward_pass(net, parameters, workspace.values, width)
    compute_tile_loss(net, delta, tile + net.input_count * width, width, workspace.losses)
    if workspace.gradients == NULL:
        return
    accumulate_bias_gradient(net.output_count, workspace.gradients[net.depth - 1].biases, delta, width, overwrite)
    for k in range(net.depth - 1, 0, -1):
        layer = &net.layers[k]
        inputs = delta - layer.input_count * width
        backpropagate_layer(
            net.activation, layer, parameters + layer.weight_offset, &workspace.gradients[k], delta, inputs, row_count,
            overwrite,
        )
        delta = inputs
    accumulate_weight_gradient(net.layers, workspace.gradients, delta, tile, row_count, overwrite)


cdef struct LossSums:
    double loss, squared_error


cdef LossSums flush_accumulators(LossAccumulator* accumulators) noexcept nogil:
    """Return the accumulators' totals, and reset them to zero."""
    cdef vec loss = splat(0), squared_error = splat(0)
    cdef Py_ssize_t t
    for t in range(MAX_TILE_WIDTH):
        loss += accumulators[t].loss
        squared_error += accumulators[t].squared_error
    memset(accumulators, 0, MAX_TILE_WIDTH * sizeof(LossAccumulator))
    return LossSums(get_first_lane(sum_lanes(loss)), get_first_lane(sum_lanes(squared_error)))
