// Prints what all cores can do together, with no code of gradfuse's: the bytes a second that they read from
// memory or move through it, and the operations a second on floats in registers. Each is the best of two loops.

#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#ifdef __AVX512F__
#define VECTOR_BYTES 64
#elif defined __AVX__
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif

typedef float Vector __attribute__((vector_size(VECTOR_BYTES)));

// Enough chains to hide the latency of each, and few enough to stay in the registers.
enum { CHAINS = VECTOR_BYTES == 64 ? 24 : 12, STEPS = 10000000, ROUNDS = 20 };
enum { HUGE_PAGE = 2 << 20, ARRAY_BYTES = 256 << 20, LENGTH = ARRAY_BYTES / VECTOR_BYTES };

// The compiler must neither know the numbers nor drop the results.
_Thread_local volatile Vector unknown;

// A sum in place reads two arrays and writes one, with no line fetched only to be overwritten.
static double moved_per_second(Vector *a, const Vector *b) {
    double start = omp_get_wtime();
#pragma omp parallel for
    for (int at = 0; at < LENGTH; at++) a[at] += b[at];
    return 3.0 * ARRAY_BYTES / (omp_get_wtime() - start);
}

static double read_per_second(const Vector *a, const Vector *b) {
    double start = omp_get_wtime();
#pragma omp parallel
    {
        Vector total = unknown;
#pragma omp for
        for (int at = 0; at < LENGTH; at++) total += a[at] + b[at];
        unknown = total;
    }
    return 2.0 * ARRAY_BYTES / (omp_get_wtime() - start);
}

// The first chains are of multiply-adds, and the rest of sums, for which some CPUs have units of their own.
#define OPERATIONS_PER_SECOND(name, multiplying)                                                     \
    static double name(void) {                                                                       \
        double start = omp_get_wtime();                                                              \
        _Pragma("omp parallel") {                                                                    \
            Vector half = unknown + 0.5f, chains[CHAINS];                                            \
            for (int at = 0; at < CHAINS; at++) chains[at] = unknown;                                \
            for (int step = 0; step < STEPS; step++)                                                 \
                _Pragma("GCC unroll 24") for (int at = 0; at < CHAINS; at++)                         \
                    chains[at] = at < multiplying ? chains[at] * half + half : chains[at] + half;    \
            for (int at = 0; at < CHAINS; at++) unknown = chains[at];                                \
        }                                                                                            \
        double lanes = sizeof(Vector) / sizeof(float);                                               \
        return lanes * CHAINS * STEPS * omp_get_max_threads() / (omp_get_wtime() - start);           \
    }

OPERATIONS_PER_SECOND(multiply_adds_per_second, CHAINS)
OPERATIONS_PER_SECOND(mixed_per_second, CHAINS / 2)

static double larger(double a, double b) { return a > b ? a : b; }

int main(void) {
    Vector *a = aligned_alloc(HUGE_PAGE, 2 * ARRAY_BYTES);
    if (!a) return 1;
    madvise(a, 2 * ARRAY_BYTES, MADV_HUGEPAGE);
    for (int at = 0; at < 2 * LENGTH; at++) a[at] = unknown + 1.0f;
    double bytes = 0, operations = 0;
    for (int round = 0; round < ROUNDS; round++) {
        bytes = larger(bytes, larger(moved_per_second(a, a + LENGTH), read_per_second(a, a + LENGTH)));
        operations = larger(operations, larger(multiply_adds_per_second(), mixed_per_second()));
    }
    printf("%g %g\n", bytes, operations);
    free(a);
}
