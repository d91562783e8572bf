# Online backpropagation of one network, using the layer kernels of neurons.pxi.

@cython.final
cdef class OnlineKernel(OptimizerKernel):
    cdef Regularizer regularizer
    cdef OnlineLayer* layers
    cdef vec* weights  # all layers' weights, followed by their velocities
    cdef Py_ssize_t velocity_offset
    cdef vec* next_inputs
    cdef vec* targets
    cdef Py_ssize_t* permutation
    cdef Py_ssize_t* packed_indices  # of each parameter in `weights`, counted in doubles
    cdef double rate
    cdef bint uses_velocity

    def __cinit__(self, RowSource rows, options, parameters, state, poller, threads):
        cdef const NetworkSpec* net = self.net
        cdef OnlineLayer* layer
        cdef Py_ssize_t k
        self.regularizer = Regularizer(rows.layout, options.penalty)
        self.rate, self.uses_velocity = options.optimizer.rate, options.optimizer.momentum or self.regularizer.has_decay
        self.permutation = rows.allocate_permutation(self.arena, options.optimizer)
        self.layers = <OnlineLayer*>self.arena.allocate_bytes(net.depth * sizeof(OnlineLayer))
        cdef list layer_offsets = []
        for k in range(net.depth):
            layer = &self.layers[k]
            layer.input_count, layer.neuron_count = net.layers[k].input_count, net.layers[k].neuron_count
            layer.padded_input_count = count_vectors((layer.input_count + 3) // 4 * 4) * LANES
            layer.coefficients.momentum = splat(options.optimizer.momentum)
            layer.coefficients.decay_factor = splat(-self.rate * self.regularizer.decay[k])
            layer.previous_inputs = self.arena.allocate_vectors(layer.padded_input_count // LANES)
            layer.current_inputs = self.arena.allocate_vectors(layer.padded_input_count // LANES)
            layer_offsets.append(self.velocity_offset)
            if k < net.depth - 1:
                layer.vector_count = count_vectors(layer.neuron_count)
                layer.deltas = self.arena.allocate_vectors(layer.vector_count)
                self.velocity_offset += layer.vector_count * (layer.padded_input_count + 1)
            else:
                layer.vector_count = count_vectors(layer.input_count)
                layer.deltas = self.arena.allocate_vectors(layer.neuron_count)
                self.velocity_offset += layer.neuron_count * (layer.vector_count + 1)
        self.weights = self.arena.allocate_vectors(2 * self.velocity_offset)
        self.targets = self.arena.allocate_vectors(net.output_count)
        self.next_inputs = self.arena.allocate_vectors(self.layers.padded_input_count // LANES)
        self.packed_indices = <Py_ssize_t*>self.arena.allocate_bytes(net.parameter_count * sizeof(Py_ssize_t))
        for k in range(net.depth):
            self.layers[k].weights = self.weights + <Py_ssize_t>layer_offsets[k]
            self.layers[k].velocity_offset = self.velocity_offset
            self.pack_layer(k, layer_offsets[k] * LANES)

    cdef void pack_layer(self, Py_ssize_t k, Py_ssize_t start) noexcept:
        """Copy layer k's parameters and velocities into the packed layout, and record their indices."""
        cdef const OnlineLayer* layer = &self.layers[k]
        cdef const Layer* flat_layer = &self.net.layers[k]
        cdef bint is_hidden = k < self.net.depth - 1
        cdef Py_ssize_t j, i, packed_index, stride, bias_index, first
        for j in range(layer.vector_count * LANES if is_hidden else layer.neuron_count):
            if is_hidden:
                first = j // (4 * LANES) * 4
                stride = min(layer.vector_count - first, 4) * LANES
                packed_index = start + first * (layer.padded_input_count + 1) * LANES + j % (4 * LANES)
                bias_index = packed_index + layer.padded_input_count * stride
            else:
                stride, packed_index = 1, start + j * (layer.vector_count + 1) * LANES
                bias_index = packed_index + layer.vector_count * LANES
            if j >= layer.neuron_count:
                (<double*>self.weights)[bias_index] = get_padding_bias(self.net.activation)
                continue
            for i in range(layer.input_count):
                self.pack_parameter(flat_layer.weight_offset + j * layer.input_count + i, packed_index + i * stride)
            for i in range(self.net.bias * (1 if is_hidden else LANES)):
                self.pack_parameter(flat_layer.bias_offset + j, bias_index + i)

    cdef inline void pack_parameter(self, Py_ssize_t parameter_index, Py_ssize_t packed_index) noexcept:
        self.packed_indices[parameter_index] = packed_index
        (<double*>self.weights)[packed_index] = self.parameters[parameter_index]
        (<double*>(self.weights + self.velocity_offset))[packed_index] = self.state_vectors[parameter_index]

    cdef int run_epoch(self) except -1 nogil:
        cdef const Py_ssize_t* order = self.rows.get_epoch_order(self.permutation, <uint64_t>self.scalars[EPOCHS])
        cdef Py_ssize_t k, end
        cdef Py_ssize_t position = 1, row_count = self.rows.row_count, row_cost = 8 * self.net.parameter_count + 2000
        cdef LossAccumulator accumulator = LossAccumulator(splat(0), splat(0))
        for k in range(self.net.depth):
            memset(
                self.layers[k].deltas, 0,
                (self.layers[k].vector_count if k < self.net.depth - 1 else self.net.output_count) * sizeof(vec),
            )
        scale_row(&self.rows.X, get_row_index(order, 0), <double*>self.layers.current_inputs)
        self.train_rows(False, order, 0, 1, &accumulator)  # no update is pending, so skip momentum and decay
        while position <= row_count:
            end = min(position + WORK_BETWEEN_POLLS // 4 // row_cost + 1, row_count + 1)
            self.train_rows(self.uses_velocity, order, position, end, &accumulator)
            self.poller.add_work((end - position) * row_cost)
            position = end
        for k in range(self.net.parameter_count):
            self.parameters[k] = (<double*>self.weights)[self.packed_indices[k]]
            self.state_vectors[k] = (<double*>(self.weights + self.velocity_offset))[self.packed_indices[k]]
        self.record_metrics(
            LossSums(get_first_lane(accumulator.loss), get_first_lane(accumulator.squared_error)), self.regularizer
        )
        return 0

    cdef void train_rows(
        self, bint uses_velocity, const Py_ssize_t* order, Py_ssize_t start, Py_ssize_t end,
        LossAccumulator* accumulator,
    ) noexcept nogil:
        if uses_velocity:
            self.dispatch_by_size(True, order, start, end, accumulator)
        else:
            self.dispatch_by_size(False, order, start, end, accumulator)

    cdef inline void dispatch_by_size(
        self, bint uses_velocity, const Py_ssize_t* order, Py_ssize_t start, Py_ssize_t end,
        LossAccumulator* accumulator,
    ) noexcept nogil:
        cdef bint is_shallow = self.net.depth == 2 and self.net.output_count == 1
        if is_shallow and self.layers.vector_count == 1:
            self.run_in_registers(uses_velocity, 1, order, start, end, accumulator)
        elif is_shallow and self.layers.vector_count == 2:
            self.run_in_registers(uses_velocity, 2, order, start, end, accumulator)
        else:
            self.run_row_loop(uses_velocity, self.net[0], self.layers, order, start, end, accumulator)

    cdef inline void run_in_registers(
        self, bint uses_velocity, int vector_count, const Py_ssize_t* order, Py_ssize_t start, Py_ssize_t end,
        LossAccumulator* accumulator,
    ) noexcept nogil:
        """Run the row loop on local copies of a small hidden layer's values, so that they stay in registers."""
        cdef NetworkSpec net = self.net[0]
        cdef OnlineLayer layers[2]
        cdef vec hidden_deltas[2]
        cdef vec previous_inputs[2]
        cdef vec current_inputs[2]
        cdef vec delta = self.layers[1].deltas[0]
        cdef int v
        layers[0], layers[1] = self.layers[0], self.layers[1]
        for v in range(vector_count):
            hidden_deltas[v], previous_inputs[v] = layers[0].deltas[v], layers[1].previous_inputs[v]
        net.depth, net.output_count, layers[0].vector_count, layers[1].vector_count = 2, 1, vector_count, vector_count
        layers[0].deltas = hidden_deltas
        layers[1].deltas = &delta
        layers[1].previous_inputs = previous_inputs
        layers[1].current_inputs = current_inputs
        self.run_row_loop(uses_velocity, net, layers, order, start, end, accumulator)
        self.layers[0].previous_inputs = layers[0].previous_inputs
        self.layers[0].current_inputs = layers[0].current_inputs
        self.layers[1].deltas[0] = delta
        for v in range(vector_count):
            self.layers[0].deltas[v], self.layers[1].previous_inputs[v] = hidden_deltas[v], previous_inputs[v]

    cdef inline void run_row_loop(
        self, bint uses_velocity, NetworkSpec net, OnlineLayer* layers, const Py_ssize_t* order, Py_ssize_t start,
        Py_ssize_t end, LossAccumulator* accumulator,
    ) noexcept nogil:
        """Train on order[start:end]. Position row_count repeats the last row with weight 0, to apply its update."""
        cdef const OnlineLayer* output_layer = layers + net.depth - 1
        cdef bint is_softmax = net.output_count > 1 and net.output == SOFTMAX
        cdef vec z, weight
        cdef LossTerms terms
        cdef Py_ssize_t position, row, k, o, v, last_position = self.rows.row_count - 1
        for position in range(start, end):
            row = get_row_index(order, min(position, last_position))
            weight = splat(self.rows.get_weight(row) if position <= last_position else 0)
            scale_row(&self.rows.X, get_row_index(order, min(position + 1, last_position)), <double*>self.next_inputs)
            self.rows.prefetch_row(get_row_index(order, min(position + 8, last_position)))
            if net.depth > 1:
                update_and_forward_hidden(uses_velocity, True, &net, layers)
            for k in range(1, net.depth - 1):
                update_and_forward_hidden(uses_velocity, False, &net, layers + k)
            for o in range(net.output_count):
                z = update_and_forward_output(uses_velocity, &net, output_layer, o)
                if is_softmax:
                    output_layer.deltas[o] = z
                    self.targets[o] = self.rows.get_target(row, o)
                    continue
                if net.output == EXP:
                    z += self.rows.get_offset(row)
                terms = compute_loss_gradient(
                    net.output, net.loss, net.loss_parameter, z, self.rows.get_target(row, o), weight * -self.rate
                )
                output_layer.deltas[o] = terms.delta
                accumulate_loss(accumulator, weight, terms.loss, terms.error, net.target_scale[o])
            if is_softmax:
                compute_softmax_loss(self.net, output_layer.deltas, self.targets, 1, weight, accumulator)
                for o in range(net.output_count):
                    output_layer.deltas[o] *= -self.rate
            if net.depth > 1:
                backpropagate_output_layer(&net, output_layer)
                for v in range(output_layer.vector_count):
                    output_layer.previous_inputs[v] = output_layer.current_inputs[v]
            for k in range(net.depth - 2, 0, -1):
                backpropagate_hidden_layer(&net, layers + k)
                layers[k].previous_inputs, layers[k].current_inputs = (
                    layers[k].current_inputs, layers[k].previous_inputs
                )
            layers.previous_inputs, layers.current_inputs, self.next_inputs = (
                layers.current_inputs, self.next_inputs, layers.previous_inputs
            )
