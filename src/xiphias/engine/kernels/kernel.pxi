# The compiled backend. Every build includes this file; builds differ only in their compiler flags.
#
# Notation
#   vec      LANES doubles in one SIMD register
#   tile     a (feature_count, width) array of vecs, with one data row per lane
#   z        a pre-activation; in the output layer, a logit
#   delta    the gradient of the loss with respect to z
#   indices  k layer, j neuron, i input, o output, r row, t and v vector
#
# Callers pass constant block sizes and enum values to inline functions, so that the C compiler specialises each loop.

cimport cython
from cpython.buffer cimport PyBUF_RECORDS_RO, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.exc cimport PyErr_CheckSignals
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, NAN, fabs, fmax, fmin, fmod, isfinite, sqrt
from libc.stdint cimport uint64_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy, memset, strcmp

import numpy as np

from xiphias import optimizers
from xiphias.engine import protocol
from xiphias.engine.protocol import History
from xiphias.parallel import create_thread_pool, run_parallel_loop

cdef double MAX_LOSS = protocol.MAX_LOSS
cdef double MAX_LOG_RATE = protocol.MAX_LOG_RATE
cdef double SPARSITY_FLOOR = protocol.SPARSITY_FLOOR

cdef enum:
    LBFGS_PAIRS = 10  # optimizers.LBFGS_PAIRS, as an array size

include "simd.pxi"
include "activations.pxi"
include "losses.pxi"
include "network.pxi"
include "data.pxi"
include "product.pxi"
include "gradient.pxi"
include "tiles.pxi"
include "predictor.pxi"
include "optimizer.pxi"
include "objective.pxi"
include "minibatch.pxi"
include "fullbatch.pxi"
include "neurons.pxi"
include "online.pxi"
include "pack.pxi"
include "training.pxi"

KERNEL = KERNEL_NAME.decode()
