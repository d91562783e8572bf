/* A vector of doubles as wide as the target allows, and the few operations that Cython cannot express. */
#include <math.h>
#include <stdint.h>
#include <string.h>

#if !defined(__GNUC__) || defined(XIPHIAS_SCALAR)
#define LANES 1
#define KERNEL_NAME "scalar"
#elif defined(__AVX512F__)
#define LANES 8
#define KERNEL_NAME "avx512"
#define X86(operation) _mm512_##operation##_pd
#elif defined(__AVX2__)
#define LANES 4
#define KERNEL_NAME "avx2"
#define X86(operation) _mm256_##operation##_pd
#elif defined(__x86_64__)
#define LANES 2
#define KERNEL_NAME "sse2"
#define X86(operation) _mm_##operation##_pd
#elif defined(__aarch64__)
#define LANES 2
#define KERNEL_NAME "neon"
#define NEON
#else
#define LANES 1
#define KERNEL_NAME "scalar"
#endif

#if defined(X86)
#include <immintrin.h>
#elif defined(NEON)
#include <arm_neon.h>
#endif

#if LANES == 8 || defined(NEON)
#define REGISTERS 32
#else
#define REGISTERS 16
#endif

#ifdef __GNUC__
/* Block sizes are function arguments, so loops unroll only if inlining makes them constants. */
#undef CYTHON_INLINE
#define CYTHON_INLINE inline __attribute__((always_inline))
#define prefetch(address) __builtin_prefetch(address)
#else
#define prefetch(address) ((void)0)
#endif
#define PRIMITIVE static CYTHON_INLINE

#if LANES > 1
typedef double vec __attribute__((vector_size(8 * LANES), aligned(8)));
typedef uint64_t uint_vec __attribute__((vector_size(8 * LANES)));
PRIMITIVE vec splat(double x) { return x - (vec){0}; }
PRIMITIVE double get_first_lane(vec x) { return x[0]; }
PRIMITIVE vec select_if_less(vec a, vec b, vec if_true, vec if_false) {
    return (vec)(((uint_vec)(a < b) & (uint_vec)if_true) | (~(uint_vec)(a < b) & (uint_vec)if_false));
}
#else
typedef double vec;
typedef uint64_t uint_vec;
PRIMITIVE vec splat(double x) { return x; }
PRIMITIVE double get_first_lane(vec x) { return x; }
PRIMITIVE vec select_if_less(vec a, vec b, vec if_true, vec if_false) { return a < b ? if_true : if_false; }
#endif

/* a * b + c. Automatic contraction is disabled, so that all copies of a loop round identically. */
PRIMITIVE vec compute_fma(vec a, vec b, vec c) {
#if defined(X86) && LANES > 2
    return X86(fmadd)(a, b, c);
#elif defined(NEON)
    return vfmaq_f64(c, a, b);
#else
    return a * b + c;
#endif
}

/* compute_max and compute_min propagate a NaN in x. */
#if defined(X86)
PRIMITIVE vec compute_max(vec x, vec limit) { return X86(max)(limit, x); }
PRIMITIVE vec compute_min(vec x, vec limit) { return X86(min)(limit, x); }
PRIMITIVE vec compute_sqrt(vec x) { return X86(sqrt)(x); }
#elif defined(NEON)
PRIMITIVE vec compute_max(vec x, vec limit) { return vmaxq_f64(limit, x); }
PRIMITIVE vec compute_min(vec x, vec limit) { return vminq_f64(limit, x); }
PRIMITIVE vec compute_sqrt(vec x) { return vsqrtq_f64(x); }
#else
PRIMITIVE vec compute_max(vec x, vec limit) { return x < limit ? limit : x; }
PRIMITIVE vec compute_min(vec x, vec limit) { return x > limit ? limit : x; }
PRIMITIVE vec compute_sqrt(vec x) { return sqrt(x); }
#endif

/* Adding ROUNDING_BIAS rounds to an integer n, and leaves the exponent field of 2^n in the low bits. */
#define ROUNDING_BIAS (6755399441055744.0 + 1023.0)
typedef union { vec as_double; uint_vec as_integer; } vec_bits;
PRIMITIVE vec compute_power_of_two(vec rounded) { vec_bits x = {rounded}; x.as_integer <<= 52; return x.as_double; }
PRIMITIVE vec extract_exponent(vec positive) {
    vec_bits x = {positive};
    x.as_integer = x.as_integer >> 52 | 0x4338000000000000u;
    return x.as_double;
}

/* Split a and b into groups of 1, 2 or 4 lanes. EVENn interleaves their even groups, and ODDn their odd ones. */
#if defined(__clang__)
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (uint_vec){__VA_ARGS__})
#endif
#if LANES == 8
#define EVEN1(a, b) SHUFFLE(a, b, 0, 8, 2, 10, 4, 12, 6, 14)
#define ODD1(a, b) SHUFFLE(a, b, 1, 9, 3, 11, 5, 13, 7, 15)
#define EVEN2(a, b) SHUFFLE(a, b, 0, 1, 8, 9, 4, 5, 12, 13)
#define ODD2(a, b) SHUFFLE(a, b, 2, 3, 10, 11, 6, 7, 14, 15)
#define EVEN4(a, b) SHUFFLE(a, b, 0, 1, 2, 3, 8, 9, 10, 11)
#define ODD4(a, b) SHUFFLE(a, b, 4, 5, 6, 7, 12, 13, 14, 15)
#define FOR_EACH_GROUP_SIZE(stage) stage(1) stage(2) stage(4)
#define FOR_EACH_LANE(item) {item(0), item(1), item(2), item(3), item(4), item(5), item(6), item(7)}
#elif LANES == 4
#define EVEN1(a, b) SHUFFLE(a, b, 0, 4, 2, 6)
#define ODD1(a, b) SHUFFLE(a, b, 1, 5, 3, 7)
#define EVEN2(a, b) SHUFFLE(a, b, 0, 1, 4, 5)
#define ODD2(a, b) SHUFFLE(a, b, 2, 3, 6, 7)
#define FOR_EACH_GROUP_SIZE(stage) stage(1) stage(2)
#define FOR_EACH_LANE(item) {item(0), item(1), item(2), item(3)}
#elif LANES == 2
#define EVEN1(a, b) SHUFFLE(a, b, 0, 2)
#define ODD1(a, b) SHUFFLE(a, b, 1, 3)
#define FOR_EACH_GROUP_SIZE(stage) stage(1)
#define FOR_EACH_LANE(item) {item(0), item(1)}
#else
#define FOR_EACH_GROUP_SIZE(stage)
#define FOR_EACH_LANE(item) item(0)
#endif

/* Transpose LANES vectors in place. */
PRIMITIVE void transpose_block(vec *block) {
#define SWAP_GROUPS(n) \
    for (int i = 0; i < LANES; i++) \
        if (!(i & n)) { \
            vec a = block[i], b = block[i + n]; \
            block[i] = EVEN##n(a, b); \
            block[i + n] = ODD##n(a, b); \
        }
    FOR_EACH_GROUP_SIZE(SWAP_GROUPS)
}

/* Lane i is the sum of the lanes of block[i]. Overwrites the block. */
PRIMITIVE vec sum_block_lanes(vec *block) {
#define ADD_GROUPS(n) \
    for (int i = 0; i < LANES; i += 2 * n) \
        block[i] = EVEN##n(block[i], block[i + n]) + ODD##n(block[i], block[i + n]);
    FOR_EACH_GROUP_SIZE(ADD_GROUPS)
    return block[0];
}

/* The sum of the lanes, in every lane. */
PRIMITIVE vec sum_lanes(vec x) {
#if LANES == 8
    x += SHUFFLE(x, x, 4, 5, 6, 7, 0, 1, 2, 3);
    x += SHUFFLE(x, x, 2, 3, 0, 1, 6, 7, 4, 5);
    x += SHUFFLE(x, x, 1, 0, 3, 2, 5, 4, 7, 6);
#elif LANES == 4
    x += SHUFFLE(x, x, 2, 3, 0, 1);
    x += SHUFFLE(x, x, 1, 0, 3, 2);
#elif LANES == 2
    x += SHUFFLE(x, x, 1, 0);
#endif
    return x;
}

/* Lane i is rows[i][column]. */
PRIMITIVE vec gather_column(const double **rows, intptr_t column) {
#define ROW_AT(i) rows[i][column]
    vec gathered = FOR_EACH_LANE(ROW_AT);
    return gathered;
}

/* Decaying velocities become subnormal, on which x86 can be a hundred times slower. */
#if defined(X86)
PRIMITIVE unsigned flush_subnormals(void) { unsigned mode = _mm_getcsr(); _mm_setcsr(mode | 0x8040); return mode; }
PRIMITIVE void restore_subnormals(unsigned mode) { _mm_setcsr(mode); }
#define has_avx2() (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
#define has_avx512() (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq"))
#else
#define flush_subnormals() 0u
#define restore_subnormals(mode) ((void)(mode))
#define has_avx2() 0
#define has_avx512() 0
#endif
