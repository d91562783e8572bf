# A network's architecture and scaling, as C structs.

cdef struct Layer:
    Py_ssize_t input_count, neuron_count
    Py_ssize_t weight_offset, bias_offset  # in the parameter vector
    Py_ssize_t neuron_offset  # neurons in all earlier layers

cdef struct ColumnScaling:  # the network's input is (value - mean) * factor
    const double* mean
    const double* factor

cdef struct NetworkSpec:
    Layer* layers
    Py_ssize_t depth, input_count, output_count, neuron_count, parameter_count
    Py_ssize_t row_cost  # approximate multiply-adds in one row's forward pass
    ActivationKind activation, output
    LossKind loss
    bint bias
    ColumnScaling input_scaling, target_scaling
    const double* target_scale
    double loss_parameter


cdef const double* get_checked_pointer(const double[::1] array, Py_ssize_t count) except NULL:
    if array is None or array.shape[0] != count:
        raise ValueError(f"Expected a vector of {count} float64 values.")
    return &array[0]


cdef double* get_writable_pointer(double[::1] array, Py_ssize_t count) except NULL:
    return <double*>get_checked_pointer(array, count)


cdef double* copy_to_arena(Arena arena, array, Py_ssize_t count) except NULL:
    cdef double* values = <double*>arena.allocate_vectors(count_vectors(count))
    copy_values(values, get_checked_pointer(array, count), count)
    return values


cdef ColumnScaling create_column_scaling(Arena arena, mean, std, Py_ssize_t count) except *:
    cdef double* factor = copy_to_arena(arena, std, count)
    cdef Py_ssize_t i
    for i in range(count):
        factor[i] = 1 / factor[i]
    return ColumnScaling(copy_to_arena(arena, mean, count), factor)


@cython.final
cdef class NetworkLayout:
    cdef NetworkSpec net
    cdef Arena arena

    def __cinit__(self, architecture, scaling):
        cdef NetworkSpec* net = &self.net
        cdef Layer* layer
        cdef Py_ssize_t k
        cdef tuple sizes = architecture.sizes
        self.arena = Arena()
        net.depth, net.input_count, net.output_count = len(sizes) - 1, sizes[0], sizes[len(sizes) - 1]
        net.activation, net.output = ACTIVATION_KINDS[architecture.activation], ACTIVATION_KINDS[architecture.output]
        net.loss, net.loss_parameter = LOSS_KINDS[architecture.loss], architecture.loss_parameter or 0.0
        net.bias = architecture.bias
        net.layers = <Layer*>self.arena.allocate_bytes(net.depth * sizeof(Layer))
        for k in range(net.depth):
            layer = &net.layers[k]
            layer.input_count, layer.neuron_count, layer.neuron_offset = sizes[k], sizes[k + 1], net.neuron_count
            layer.weight_offset = net.parameter_count
            layer.bias_offset = layer.weight_offset + layer.input_count * layer.neuron_count
            net.parameter_count = layer.bias_offset + net.bias * layer.neuron_count
            net.neuron_count += layer.neuron_count
        net.row_cost = net.parameter_count + 20 * net.neuron_count + 4 * net.input_count
        net.input_scaling = create_column_scaling(self.arena, scaling.input_mean, scaling.input_scale, net.input_count)
        net.target_scaling = create_column_scaling(
            self.arena, scaling.target_mean, scaling.target_scale, net.output_count
        )
        net.target_scale = copy_to_arena(self.arena, scaling.target_scale, net.output_count)
