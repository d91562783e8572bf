# Online backpropagation of a pack of networks on the same rows, vectorised over networks.
#
# No operation crosses lanes, and each lane runs the same operations for any pack size. A network's result is
# therefore bitwise independent of the others, even if they diverge.

cdef enum:
    MAX_PACKED_PARAMETERS = 1200  # above this, the single-network kernel is as fast
    MAX_PACK_BYTES = 28000  # of weights: the available part of the L1 cache
    MAX_PACK_WIDTH = 4  # vectors of networks

cdef struct PackLayer:  # one layer of one vector of networks
    Py_ssize_t input_count, neuron_count, stride, input_stride, velocity_offset
    vec* weights
    vec* biases  # or NULL
    const vec* deltas
    const vec* previous_inputs
    const vec* current_inputs
    vec* out
    UpdateCoefficients coefficients


cdef inline void update_and_forward_neurons(
    bint uses_velocity, int neuron_count, const PackLayer* layer, Py_ssize_t first
) noexcept nogil:
    cdef vec* weights = layer.weights + first * layer.input_count
    cdef vec sums[4]
    cdef vec deltas[4]
    cdef vec previous_input, current_input
    cdef UpdateCoefficients coefficients = remove_decay(layer.coefficients)
    cdef Py_ssize_t i
    cdef int j
    for j in range(neuron_count):
        deltas[j] = layer.deltas[(first + j) * layer.stride]
        sums[j] = splat(0)
        if layer.biases != NULL:
            sums[j] = update_weight(
                uses_velocity, coefficients, layer.biases + first + j, layer.velocity_offset, deltas[j], splat(1), False
            )
    for i in range(layer.input_count):
        previous_input = layer.previous_inputs[i * layer.input_stride]
        current_input = layer.current_inputs[i * layer.input_stride]
        for j in range(neuron_count):
            sums[j] = compute_fma(
                update_weight(
                    uses_velocity, layer.coefficients, weights + j * layer.input_count + i, layer.velocity_offset,
                    deltas[j], previous_input, False,
                ),
                current_input, sums[j],
            )
    for j in range(neuron_count):
        layer.out[(first + j) * layer.stride] = sums[j]


cdef inline void update_and_forward_layer(bint uses_velocity, const PackLayer* layer) noexcept nogil:
    cdef Py_ssize_t first = 0
    while layer.neuron_count - first >= 4:
        update_and_forward_neurons(uses_velocity, 4, layer, first)
        first += 4
    if layer.neuron_count - first == 3:
        update_and_forward_neurons(uses_velocity, 3, layer, first)
    elif layer.neuron_count - first == 2:
        update_and_forward_neurons(uses_velocity, 2, layer, first)
    elif layer.neuron_count - first == 1:
        update_and_forward_neurons(uses_velocity, 1, layer, first)


cdef inline void backpropagate_deltas(
    int block_size, ActivationKind activation, const Layer* layer, const vec* weights, const vec* deltas,
    const vec* inputs, vec* out, Py_ssize_t stride,
) noexcept nogil:
    cdef vec sums[4]
    cdef Py_ssize_t j
    cdef int i
    for i in range(block_size):
        sums[i] = weights[i] * deltas[0]
    for j in range(1, layer.neuron_count):
        for i in range(block_size):
            sums[i] = compute_fma(weights[j * layer.input_count + i], deltas[j * stride], sums[i])
    for i in range(block_size):
        out[i * stride] = sums[i] * compute_derivative(activation, inputs[i * stride])


@cython.final
cdef class Pack:
    cdef RowSource rows
    cdef Arena arena
    cdef const NetworkSpec* net
    cdef Py_ssize_t width
    cdef vec* weights  # (width, parameter_count), followed by the velocities
    cdef vec* negative_rate  # (width,)
    cdef UpdateCoefficients* coefficients  # (width, depth)
    cdef vec* values[2]  # of the previous and current rows: the inputs, then (neuron_count, width)
    cdef vec* deltas  # (neuron_count, width)
    cdef vec* targets  # laid out as `y` of compute_tile_loss
    cdef double* scaled_row
    cdef LossAccumulator* accumulators
    cdef bint uses_velocity

    def __cinit__(self, RowSource rows not None, run_options):
        cdef const NetworkSpec* net = &rows.layout.net
        cdef Py_ssize_t run, k, width = count_vectors(len(run_options))
        cdef UpdateCoefficients* coefficients
        self.rows, self.net, self.width, self.arena = rows, net, width, Arena()
        self.weights = self.arena.allocate_vectors(2 * width * net.parameter_count)
        self.negative_rate = self.arena.allocate_vectors(width)
        self.coefficients = <UpdateCoefficients*>self.arena.allocate_bytes(
            width * net.depth * sizeof(UpdateCoefficients)
        )
        for k in range(2):
            self.values[k] = self.arena.allocate_vectors(net.input_count + net.neuron_count * width)
        self.deltas = self.arena.allocate_vectors(net.neuron_count * width)
        self.targets = self.arena.allocate_vectors((net.output_count + 2) * width)
        self.scaled_row = <double*>self.arena.allocate_vectors(count_vectors(net.input_count))
        self.accumulators = <LossAccumulator*>self.arena.allocate_bytes(width * sizeof(LossAccumulator))
        for run, options in enumerate(run_options):
            (<double*>self.negative_rate)[run] = -options.optimizer.rate
            self.uses_velocity |= bool(options.optimizer.momentum or any(options.penalty.decay))
            for k in range(net.depth):
                coefficients = &self.coefficients[run // LANES * net.depth + k]
                (<double*>&coefficients.momentum)[run % LANES] = options.optimizer.momentum
                (<double*>&coefficients.decay_factor)[run % LANES] = -options.optimizer.rate * options.penalty.decay[k]

    cdef inline double* get_parameter_pointer(self, Py_ssize_t run, Py_ssize_t parameter) noexcept nogil:
        return <double*>(self.weights + run // LANES * self.net.parameter_count + parameter) + run % LANES

    cdef int run_epoch(self, const Py_ssize_t* order, InterruptPoller poller) except -1 nogil:
        cdef Py_ssize_t position, row = 0, row_count = self.rows.row_count
        memset(self.deltas, 0, self.net.neuron_count * self.width * sizeof(vec))
        memset(self.accumulators, 0, self.width * sizeof(LossAccumulator))
        for position in range(row_count):
            row = get_row_index(order, position)
            self.rows.prefetch_row(get_row_index(order, min(position + 2, row_count - 1)))
            self.update_and_forward(row, self.uses_velocity and position > 0)
            self.backpropagate_row(row)
            poller.add_work(4 * self.width * LANES * self.net.row_cost)
        self.update_and_forward(row, self.uses_velocity)
        return 0

    cdef void update_and_forward(self, Py_ssize_t row, bint uses_velocity) noexcept nogil:
        cdef const NetworkSpec* net = self.net
        cdef const Layer* flat_layer
        cdef PackLayer layer
        cdef Py_ssize_t i, k, t, input_offset, width = self.width
        cdef vec* previous_values = self.values[1]
        cdef vec* current_values = self.values[0]
        self.values[0], self.values[1] = previous_values, current_values
        scale_row(&self.rows.X, row, self.scaled_row)
        for i in range(net.input_count):
            current_values[i] = splat(self.scaled_row[i])
        layer.stride, layer.velocity_offset = width, width * net.parameter_count
        for k in range(net.depth):
            flat_layer = &net.layers[k]
            layer.input_count = flat_layer.input_count
            layer.neuron_count = flat_layer.neuron_count
            layer.input_stride = width if k else 1
            for t in range(width):
                input_offset = net.input_count + net.layers[k - 1].neuron_offset * width + t if k else 0
                layer.previous_inputs = previous_values + input_offset
                layer.current_inputs = current_values + input_offset
                layer.weights = self.weights + t * net.parameter_count + flat_layer.weight_offset
                layer.biases = self.weights + t * net.parameter_count + flat_layer.bias_offset if net.bias else NULL
                layer.deltas = self.deltas + flat_layer.neuron_offset * width + t
                layer.out = current_values + net.input_count + flat_layer.neuron_offset * width + t
                layer.coefficients = self.coefficients[t * net.depth + k]
                if uses_velocity:
                    update_and_forward_layer(True, &layer)
                else:
                    update_and_forward_layer(False, &layer)
            if k < net.depth - 1:
                apply_activation(
                    net.activation, current_values + net.input_count + flat_layer.neuron_offset * width,
                    flat_layer.neuron_count * width,
                )

    cdef void backpropagate_row(self, Py_ssize_t row) noexcept nogil:
        cdef const NetworkSpec* net = self.net
        cdef const Layer* layer = &net.layers[net.depth - 1]
        cdef Py_ssize_t i, k, o, t, index, width = self.width
        cdef vec* values = self.values[1] + net.input_count
        cdef const vec* weights
        cdef const vec* deltas
        cdef ActivationKind activation = net.activation
        for t in range(width):
            for o in range(net.output_count):
                self.targets[o * width + t] = self.rows.get_target(row, o)
            self.targets[net.output_count * width + t] = splat(self.rows.get_weight(row))
            self.targets[(net.output_count + 1) * width + t] = splat(self.rows.get_offset(row))
        compute_tile_loss(net, values + layer.neuron_offset * width, self.targets, width, self.accumulators)
        for o in range(layer.neuron_offset, net.neuron_count):
            for t in range(width):
                self.deltas[o * width + t] = values[o * width + t] * self.negative_rate[t]
        for k in range(net.depth - 1, 0, -1):
            layer = &net.layers[k]
            for t in range(width):
                weights = self.weights + t * net.parameter_count + layer.weight_offset
                deltas = self.deltas + layer.neuron_offset * width + t
                i = 0
                while i < layer.input_count:
                    index = (layer.neuron_offset - layer.input_count + i) * width + t
                    if layer.input_count - i >= 4:
                        backpropagate_deltas(
                            4, activation, layer, weights + i, deltas, values + index, self.deltas + index, width
                        )
                        i += 4
                    else:
                        backpropagate_deltas(
                            1, activation, layer, weights + i, deltas, values + index, self.deltas + index, width
                        )
                        i += 1


def get_pack_size(architecture, options):
    cdef Py_ssize_t parameter_count = architecture.parameter_count
    if not uses_online_kernel(options) or options.patience is not None or parameter_count > MAX_PACKED_PARAMETERS:
        return 0
    return LANES * min(max(MAX_PACK_BYTES // (parameter_count * 8 * LANES), 1), MAX_PACK_WIDTH)


def train_pack(
    architecture, double[:, ::1] parameters not None, scaling, data, run_options, poll=None,
    double[:, ::1] velocities=None, Py_ssize_t first_epoch=0,
):
    cdef RowSource rows = RowSource(NetworkLayout(architecture, scaling), data)
    cdef Py_ssize_t run, p, run_count = len(run_options), parameter_count = rows.layout.net.parameter_count
    if run_count == 0 or (parameters.shape[0], parameters.shape[1]) != (run_count, parameter_count):
        raise ValueError(f"Expected parameters of shape ({run_count}, {parameter_count}).")
    if velocities is not None and (velocities.shape[0], velocities.shape[1]) != (run_count, parameter_count):
        raise ValueError(f"Expected velocities of shape ({run_count}, {parameter_count}).")
    schedules = {(options.epochs, options.optimizer.shuffle) for options in run_options}
    if len(schedules) > 1 or not all(uses_online_kernel(options) for options in run_options):
        raise ValueError("run_options must all be online Backprop, and may differ only in rate, momentum and decay.")
    cdef Pack pack = Pack(rows, run_options)
    cdef InterruptPoller poller = InterruptPoller(poll)
    cdef Py_ssize_t* permutation = rows.allocate_permutation(pack.arena, run_options[0].optimizer)
    cdef bint* diverged = <bint*>pack.arena.allocate_bytes(run_count * sizeof(bint))
    cdef Py_ssize_t epochs = run_options[0].epochs, active_run_count = run_count
    cdef Py_ssize_t velocity_offset = pack.width * parameter_count * LANES
    for run in range(run_count):
        for p in range(parameter_count):
            pack.get_parameter_pointer(run, p)[0] = parameters[run, p]
            if velocities is not None:
                pack.get_parameter_pointer(run, p)[velocity_offset] = velocities[run, p]
    cdef double loss_sum
    cdef unsigned mode = flush_subnormals()
    try:
        with nogil:
            while poller.epoch_count < epochs and active_run_count:
                pack.run_epoch(rows.get_epoch_order(permutation, first_epoch + poller.epoch_count), poller)
                poller.epoch_count += 1
                for run in range(run_count):
                    loss_sum = (<double*>&pack.accumulators[run // LANES].loss)[run % LANES]
                    if not fabs(loss_sum) < MAX_LOSS * rows.row_count:
                        active_run_count -= not diverged[run]
                        diverged[run] = True
    finally:
        restore_subnormals(mode)
    cdef double* trained = <double*>pack.arena.allocate_bytes(parameter_count * sizeof(double))
    for run in range(run_count):
        for p in range(parameter_count):
            trained[p] = pack.get_parameter_pointer(run, p)[0]
            if velocities is not None:
                velocities[run, p] = pack.get_parameter_pointer(run, p)[velocity_offset]
        diverged[run] |= not is_norm_bounded(trained, parameter_count)
        if not diverged[run]:
            copy_values(&parameters[run, 0], trained, parameter_count)
    return [bool(diverged[run]) for run in range(run_count)]
