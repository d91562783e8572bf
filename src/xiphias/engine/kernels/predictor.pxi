# Prediction, reading X in place with any strides.

cdef enum:
    MAX_SMALL_BATCH_COST = 1 << 25  # multiply-adds: about a millisecond, too little to parallelise
    MIN_LONG_ROW_INPUTS = 64

cdef object empty = np.empty
cdef object ndarray = np.ndarray


cdef Py_ssize_t select_prediction_width(const NetworkSpec* net) noexcept nogil:
    """Return the widest tile, of at least one block, that fits in L1 cache with the next tile's rows."""
    cdef Py_ssize_t width = MAX_TILE_WIDTH
    while width > BLOCK_WIDTH and (net.input_count + net.neuron_count) * width * sizeof(vec) > 20000:
        width //= 2
    return width


cdef void compute_row_preactivations(
    const NetworkSpec* net, const Layer* layer, const double* parameters, const double* inputs, double* z,
    Py_ssize_t stride,
) noexcept nogil:
    """Compute one row's pre-activations, vectorised over its inputs."""
    cdef Py_ssize_t j
    for j in range(layer.neuron_count):
        z[j * stride] = compute_dot(parameters + layer.weight_offset + j * layer.input_count, inputs, layer.input_count)
        if net.bias:
            z[j * stride] += parameters[layer.bias_offset + j]


cdef void compute_first_preactivations(
    const NetworkSpec* net, const double* parameters, const MatrixView* X, const TileIndices* indices, vec* buffer,
    vec* z,
) noexcept nogil:
    """Use dot products for long rows with few neurons or one row, where a transpose would not be amortised."""
    cdef Py_ssize_t r, lane_count = indices.width * LANES
    cdef bint has_long_rows = X.column_stride == 1 and net.input_count >= MIN_LONG_ROW_INPUTS
    if has_long_rows and (net.layers.neuron_count <= 4 or indices.row_count == 1):
        memset(z, 0, net.layers.neuron_count * lane_count * sizeof(double))
        for r in range(indices.row_count):
            scale_row(X, indices.rows[r], <double*>buffer)
            compute_row_preactivations(net, net.layers, parameters, <double*>buffer, <double*>z + r, lane_count)
        return
    load_columns(X, indices, buffer)
    compute_preactivations(net, net.layers, parameters, buffer, z, indices.width)


cdef vec* run_single_row_forward_pass(const NetworkSpec* net, const double* parameters, vec* values) noexcept nogil:
    """Specialise `run_forward_pass` for a tile of one row."""
    cdef const Layer* layer
    cdef vec* inputs
    cdef Py_ssize_t k, i
    for k in range(1, net.depth):
        layer, inputs = &net.layers[k], values
        values += layer.input_count
        if layer.input_count < MIN_LONG_ROW_INPUTS:
            apply_activation(net.activation, inputs, layer.input_count)
            compute_preactivations(net, layer, parameters, inputs, values, 1)
            continue
        for i in range(layer.input_count):
            (<double*>inputs)[i] = get_first_lane(inputs[i])
        apply_activation(net.activation, inputs, count_vectors(layer.input_count))
        memset(values, 0, layer.neuron_count * sizeof(vec))
        compute_row_preactivations(net, layer, parameters, <double*>inputs, <double*>values, LANES)
    return values


cdef bint predict_tile(
    const NetworkSpec* net, const double* parameters, const MatrixView* X, const MatrixView* offset,
    const TileIndices* indices, vec* buffer, double* out,
) noexcept nogil:
    cdef vec nan_mask[MAX_TILE_WIDTH]
    cdef vec nan_check = splat(0)
    cdef Py_ssize_t o, t, r, width = indices.width, output_count = net.output_count
    cdef vec* z = buffer + net.input_count * width
    compute_first_preactivations(net, parameters, X, indices, buffer, z)
    for t in range(width):
        nan_mask[t] = z[t] * 0.0  # NaN if an input of the row is not finite, which saturation would hide
    if indices.row_count == 1:
        z = run_single_row_forward_pass(net, parameters, z)
    else:
        z = run_forward_pass(net, parameters, z, width)
    if offset.data != NULL:
        load_columns(offset, indices, buffer)
        for o in range(output_count):
            for t in range(width):
                z[o * width + t] += buffer[t]
    if net.output == SOFTMAX:
        for t in range(width):
            shift_logits(z + t, output_count, width)
            apply_softmax(z + t, output_count, width)
    else:
        apply_activation(net.output, z, output_count * width)
    for o in range(output_count):
        for t in range(width):
            z[t] = compute_fma(z[t], splat(net.target_scale[o]), nan_mask[t] + net.target_scaling.mean[o])
            nan_check += z[t] * 0.0
        z += width
    z -= output_count * width
    if output_count == 1:
        copy_values(out, <double*>z, indices.row_count)
    else:
        for r in range(indices.row_count):
            for o in range(output_count):
                out[r * output_count + o] = (<double*>(z + o * width))[r]
    return get_first_lane(sum_lanes(nan_check)) == 0


@cython.final
cdef class Predictor:
    cdef NetworkLayout layout
    cdef const double[::1] parameter_view  # holds the buffer, so that `parameters` stays valid
    cdef const double* parameters

    def __cinit__(self, architecture, parameters, scaling):
        self.layout, self.parameter_view = NetworkLayout(architecture, scaling), parameters
        self.parameters = get_checked_pointer(self.parameter_view, self.layout.net.parameter_count)

    cdef int predict_rows(
        self, const MatrixView* X, const MatrixView* offset, Py_ssize_t row_count, double* out
    ) except -1 nogil:
        cdef const NetworkSpec* net = &self.layout.net
        cdef Py_ssize_t first = 0, width = min(select_prediction_width(net), count_vectors(row_count))
        cdef TileIndices indices
        cdef bint is_finite = True
        cdef void* buffer = malloc((net.input_count + net.neuron_count) * width * sizeof(vec) + CACHE_LINE)
        if buffer == NULL:
            raise MemoryError()
        while first < row_count:
            select_tile_rows(&indices, NULL, first, min(row_count - first, width * LANES))
            is_finite &= predict_tile(
                net, self.parameters, X, offset, &indices, align_pointer(buffer), out + first * net.output_count
            )
            first += indices.row_count
        free(buffer)
        return is_finite

    cdef bint wrap_buffer(self, const Py_buffer* view, MatrixView* X) noexcept:
        """Point X at `view`, and return whether it is aligned float64 of shape (row_count, input_count)."""
        cdef const NetworkSpec* net = &self.layout.net
        if view.ndim != 2 or view.shape[1] != net.input_count or strcmp(view.format, b"d"):
            return False
        X[0] = MatrixView(
            <double*>view.buf, net.input_count, view.strides[0] // 8, view.strides[1] // 8, net.input_scaling
        )
        return (<size_t>view.buf | view.strides[0] | view.strides[1]) % 8 == 0

    def predict_into(self, X, offset, double[:, ::1] out not None):
        cdef Py_buffer view
        cdef MatrixView inputs, offsets = create_column_view(NULL, &ONE)
        cdef bint is_finite
        if offset is not None:
            offsets.data = get_checked_pointer(offset, out.shape[0])
        PyObject_GetBuffer(X, &view, PyBUF_RECORDS_RO)
        try:
            out_shape = (out.shape[0], out.shape[1])
            if not self.wrap_buffer(&view, &inputs) or out_shape != (len(X), self.layout.net.output_count):
                raise ValueError("X and out must be float64, of shapes (rows, input_count) and (rows, output_count).")
            with nogil:
                is_finite = self.predict_rows(&inputs, &offsets, out.shape[0], &out[0, 0])
        finally:
            PyBuffer_Release(&view)
        return is_finite

    def predict_small_batch(self, X):
        # Use the buffer protocol directly: creating two memoryviews takes longer than predicting a row.
        cdef const NetworkSpec* net = &self.layout.net
        cdef Py_buffer view, result
        cdef MatrixView inputs, offsets = create_column_view(NULL, &ONE)
        cdef bint is_finite
        if type(X) is not ndarray:
            return None
        try:
            PyObject_GetBuffer(X, &view, PyBUF_RECORDS_RO)
        except ValueError:  # datetime64 arrays do not export a buffer
            return None
        try:
            if not self.wrap_buffer(&view, &inputs) or not 0 < view.shape[0] * net.row_cost <= MAX_SMALL_BATCH_COST:
                return None
            out = empty(view.shape[0]) if net.output_count == 1 else empty((view.shape[0], net.output_count))
            PyObject_GetBuffer(out, &result, PyBUF_WRITABLE)
            PyBuffer_Release(&result)  # `out` has no other reference, so the pointer stays valid
            with nogil:
                is_finite = self.predict_rows(&inputs, &offsets, view.shape[0], <double*>result.buf)
            return out if is_finite else None
        finally:
            PyBuffer_Release(&view)


create_predictor = Predictor
