// Prints what all cores can do together, with no code of gradfuse's: the bytes a second of a sum of two arrays
// in memory, and the multiply-adds a second on floats in registers.

#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef __AVX512F__
#define VECTOR_BYTES 64
#elif defined __AVX__
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif

typedef float Vector __attribute__((vector_size(VECTOR_BYTES)));

// Enough chains to hide the latency of each, and few enough to stay in 16 registers.
enum { CHAINS = 12, STEPS = 20000000, LENGTH = 64 << 20, ROUNDS = 10 };

// The compiler must neither know the numbers nor drop the results.
_Thread_local volatile Vector unknown;

static double bytes_per_second(const float *a, const float *b, float *sum) {
    double start = omp_get_wtime();
#pragma omp parallel for
    for (int at = 0; at < LENGTH; at++) sum[at] = a[at] + b[at];
    return 3.0 * sizeof(float) * LENGTH / (omp_get_wtime() - start);
}

static double multiply_adds_per_second(void) {
    double start = omp_get_wtime();
#pragma omp parallel
    {
        Vector half = unknown + 0.5f, chains[CHAINS];
        for (int chain = 0; chain < CHAINS; chain++) chains[chain] = unknown;
        for (int step = 0; step < STEPS; step++)
            for (int chain = 0; chain < CHAINS; chain++) chains[chain] = chains[chain] * half + half;
        for (int chain = 0; chain < CHAINS; chain++) unknown = chains[chain];
    }
    double lanes = sizeof(Vector) / sizeof(float);
    return lanes * CHAINS * STEPS * omp_get_max_threads() / (omp_get_wtime() - start);
}

int main(void) {
    float *arrays = malloc(3 * sizeof(float) * LENGTH);
    if (!arrays) return 1;
    for (int at = 0; at < 3 * LENGTH; at++) arrays[at] = at;
    double bytes = 0, multiply_adds = 0;
    for (int round = 0; round < ROUNDS; round++) {
        double moved = bytes_per_second(arrays, arrays + LENGTH, arrays + 2 * LENGTH);
        double computed = multiply_adds_per_second();
        if (moved > bytes) bytes = moved;
        if (computed > multiply_adds) multiply_adds = computed;
    }
    printf("%g %g\n", bytes, multiply_adds);
    free(arrays);
}
