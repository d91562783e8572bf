# A layer's weight gradient, accumulated over tiles of rows.
#
# A narrow layer keeps one vector of partial sums per weight, and reduces the lanes once at the end. A wide layer
# transposes its inputs panel by panel, so that the inputs fill the lanes and the accumulator is smaller.

cdef enum:
    OUTER_BLOCK_NEURONS = 2 + (REGISTERS >> 4)
    OUTER_BLOCK_INPUTS = 4
    PANEL_WIDTH = BLOCK_WIDTH * LANES  # inputs

cdef struct GradientAccumulator:
    bint is_wide
    vec* weights  # narrow: (neuron_count, input_count); wide: consecutive panels, each (neuron_count, vector_count)
    vec* biases


cdef GradientAccumulator create_gradient_accumulator(
    Arena arena, const Layer* layer, Py_ssize_t width, Py_ssize_t tile_count
) except *:
    """Select the layout with fewer estimated cycles per tile, given `tile_count` tiles per gradient."""
    cdef double weight_count = layer.neuron_count * layer.input_count
    cdef double padded_input_count = count_vectors(layer.input_count) * LANES
    cdef double byte_count = weight_count * sizeof(vec)
    # Depends on the cache level that holds the accumulator.
    cdef double memory_cycles = 0.3 if byte_count < 1 << 15 else 0.7 if byte_count < 1 << 18 else 3.0
    cdef double narrow_cycles = weight_count * (width * 0.5 + memory_cycles + 1.0 / tile_count)
    cdef double wide_cycles = padded_input_count * width * (layer.neuron_count * 0.5 + 2.5)
    if wide_cycles < narrow_cycles and layer.neuron_count > 1:
        return GradientAccumulator(
            True, arena.allocate_vectors(layer.neuron_count * count_vectors(layer.input_count)),
            arena.allocate_vectors(layer.neuron_count + LANES),
        )
    return GradientAccumulator(
        False, arena.allocate_vectors(layer.neuron_count * layer.input_count + LANES),
        arena.allocate_vectors(layer.neuron_count + LANES),
    )


cdef inline void accumulate_outer_block(
    int neuron_count, int input_count, const vec* delta, const vec* inputs, Py_ssize_t width, vec* out,
    Py_ssize_t out_stride, bint overwrite,
) noexcept nogil:
    cdef vec sums[OUTER_BLOCK_NEURONS][OUTER_BLOCK_INPUTS]
    cdef int j, i
    cdef Py_ssize_t t
    for j in range(neuron_count):
        for i in range(input_count):
            sums[j][i] = splat(0)
    if not overwrite:
        for j in range(neuron_count):
            for i in range(input_count):
                sums[j][i] = out[j * out_stride + i]
    for t in range(width):
        for i in range(input_count):
            for j in range(neuron_count):
                sums[j][i] = compute_fma(delta[j * width + t], inputs[i * width + t], sums[j][i])
    for j in range(neuron_count):
        for i in range(input_count):
            out[j * out_stride + i] = sums[j][i]


cdef inline void accumulate_outer_rows(
    int neuron_count, const vec* delta, const vec* inputs, Py_ssize_t width, vec* out, Py_ssize_t input_count,
    bint overwrite,
) noexcept nogil:
    cdef Py_ssize_t i = 0
    while input_count - i >= OUTER_BLOCK_INPUTS:
        accumulate_outer_block(
            neuron_count, OUTER_BLOCK_INPUTS, delta, inputs + i * width, width, out + i, input_count, overwrite
        )
        i += OUTER_BLOCK_INPUTS
    if input_count - i == 3:
        accumulate_outer_block(neuron_count, 3, delta, inputs + i * width, width, out + i, input_count, overwrite)
    elif input_count - i == 2:
        accumulate_outer_block(neuron_count, 2, delta, inputs + i * width, width, out + i, input_count, overwrite)
    elif input_count - i == 1:
        accumulate_outer_block(neuron_count, 1, delta, inputs + i * width, width, out + i, input_count, overwrite)


cdef void accumulate_narrow_gradient(
    const Layer* layer, vec* out, const vec* delta, const vec* inputs, Py_ssize_t width, bint overwrite
) noexcept nogil:
    cdef Py_ssize_t j = 0, input_count = layer.input_count, neuron_count = layer.neuron_count
    while neuron_count - j >= OUTER_BLOCK_NEURONS:
        accumulate_outer_rows(
            OUTER_BLOCK_NEURONS, delta + j * width, inputs, width, out + j * input_count, input_count, overwrite
        )
        j += OUTER_BLOCK_NEURONS
    if neuron_count - j == 3:
        accumulate_outer_rows(3, delta + j * width, inputs, width, out + j * input_count, input_count, overwrite)
    elif neuron_count - j == 2:
        accumulate_outer_rows(2, delta + j * width, inputs, width, out + j * input_count, input_count, overwrite)
    elif neuron_count - j == 1:
        accumulate_outer_rows(1, delta + j * width, inputs, width, out + j * input_count, input_count, overwrite)


cdef void accumulate_wide_gradient(
    const Layer* layer, vec* out, const vec* delta, const vec* inputs, Py_ssize_t width, Py_ssize_t row_count,
    bint overwrite,
) noexcept nogil:
    """Reads up to LANES - 1 rows past the end of `inputs`, into lanes that `reduce_gradient` discards."""
    cdef vec panel_buffer[(MAX_TILE_ROWS + 2) * BLOCK_WIDTH]  # includes padding for alignment
    cdef vec* panel = align_pointer(panel_buffer)
    cdef vec block[LANES]
    cdef Py_ssize_t first = 0, vector_count, v, t, lane
    while first < layer.input_count:
        vector_count = min(count_vectors(layer.input_count - first), BLOCK_WIDTH)
        for v in range(vector_count):
            for t in range(width):
                for lane in range(LANES):
                    block[lane] = inputs[(first + v * LANES + lane) * width + t]
                transpose_block(block)
                for lane in range(LANES):
                    panel[(t * LANES + lane) * vector_count + v] = block[lane]
        compute_gemm(
            GemmArguments(
                layer.neuron_count, row_count, vector_count, <const double*>delta, width * LANES, 1, panel, out, NULL,
                OVERWRITE if overwrite else ACCUMULATE, LINEAR,
            )
        )
        out += layer.neuron_count * vector_count
        first += PANEL_WIDTH


cdef void accumulate_bias_gradient(
    Py_ssize_t neuron_count, vec* out, const vec* delta, Py_ssize_t width, bint overwrite
) noexcept nogil:
    cdef vec bias
    cdef Py_ssize_t j, t, unrolled_width = width // 4 * 4
    for j in range(neuron_count):
        bias = splat(0) if overwrite else out[j]
        for t in range(0, unrolled_width, 4):
            bias += (delta[t] + delta[t + 1]) + (delta[t + 2] + delta[t + 3])
        for t in range(unrolled_width, width):
            bias += delta[t]
        out[j] = bias
        delta += width


cdef inline void accumulate_weight_gradient(
    const Layer* layer, const GradientAccumulator* accumulator, const vec* delta, const vec* inputs,
    Py_ssize_t row_count, bint overwrite,
) noexcept nogil:
    """Add a tile's weight gradient to `accumulator`, or replace its contents if `overwrite`."""
    cdef Py_ssize_t width = count_vectors(row_count)
    if accumulator.is_wide:
        accumulate_wide_gradient(layer, accumulator.weights, delta, inputs, width, row_count, overwrite)
    else:
        accumulate_narrow_gradient(layer, accumulator.weights, delta, inputs, width, overwrite)


cdef inline void reduce_lanes(const vec* sums, Py_ssize_t count, double factor, double* out) noexcept nogil:
    cdef vec block[LANES]
    cdef Py_ssize_t v, lane
    for v in range(count_vectors(count)):
        for lane in range(LANES):
            block[lane] = sums[v * LANES + lane]
        (<vec*>out)[v] = sum_block_lanes(block) * factor


cdef void reduce_gradient(
    const NetworkSpec* net, const GradientAccumulator* accumulators, double factor, double* gradient
) noexcept nogil:
    """Write the scaled sums in parameter order. Stores are whole vectors, so `gradient` needs one of padding."""
    cdef const Layer* layer
    cdef const vec* panel
    cdef vec* row
    cdef Py_ssize_t k, j, v, first, vector_count, count
    for k in range(net.depth):
        layer = &net.layers[k]
        if accumulators[k].is_wide:
            vector_count = count_vectors(layer.input_count)
            for j in range(layer.neuron_count):
                row = <vec*>(gradient + layer.weight_offset + j * layer.input_count)
                first = 0
                while first < vector_count:
                    count = min(vector_count - first, BLOCK_WIDTH)
                    panel = accumulators[k].weights + first * layer.neuron_count + j * count
                    for v in range(count):
                        row[first + v] = panel[v] * factor
                    first += count
        else:
            reduce_lanes(
                accumulators[k].weights, layer.bias_offset - layer.weight_offset, factor, gradient + layer.weight_offset
            )
        if net.bias:
            reduce_lanes(accumulators[k].biases, layer.neuron_count, factor, gradient + layer.bias_offset)
    (<vec*>(gradient + net.parameter_count))[0] = splat(0)
