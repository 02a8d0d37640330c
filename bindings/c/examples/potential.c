/* A simulator's pair potential, given at run time: potential ['FORMULA IN r'].
 * Its force and stiffness are written straight into the simulator's own structs. */
#include <stdio.h>
#include <stdlib.h>

#include "gradfuse.h"

enum { COUNT = 5 };

typedef struct {
    double r, energy, force, stiffness;
} Pair;

static void check(GradfuseStatus status) {
    if (status != GRADFUSE_STATUS_OK) {
        fprintf(stderr, "%s\n", gradfuse_last_error());
        exit(1);
    }
}

int main(int argc, char **argv) {
    const char *formula = argc > 1 ? argv[1] : "4 * (r**-12 - r**-6)";
    char text[4096];
    int length = snprintf(text, sizeof text,
                          "energy = %s\n"
                          "force = -grad(energy, r)\n"
                          "stiffness = -grad(force, r)\n"
                          "return energy, force, stiffness",
                          formula);
    if (length < 0 || (size_t)length >= sizeof text) {
        fprintf(stderr, "the formula is too long\n");
        return 1;
    }
    GradfuseProgram *program = NULL;
    check(gradfuse_parse(text, &program));

    Pair pairs[COUNT];
    for (int i = 0; i < COUNT; i++) {
        pairs[i].r = 1.0 + 0.25 * i;
    }
    const ptrdiff_t shape[] = {COUNT}, strides[] = {sizeof(Pair) / sizeof(double)};
    const GradfuseInput inputs[] = {{"r", &pairs[0].r, GRADFUSE_F64, 1, shape, strides}};
    const GradfuseOutput outputs[] = {
        {"energy", &pairs[0].energy, GRADFUSE_F64, 1, shape, strides},
        {"force", &pairs[0].force, GRADFUSE_F64, 1, shape, strides},
        {"stiffness", &pairs[0].stiffness, GRADFUSE_F64, 1, shape, strides},
    };
    check(gradfuse_run(program, inputs, 1, outputs, 3));

    printf("%6s %12s %12s %12s\n", "r", "energy", "force", "stiffness");
    for (const Pair *pair = pairs; pair < pairs + COUNT; pair++) {
        printf("%6.2f %12.6f %12.6f %12.6f\n", pair->r, pair->energy, pair->force, pair->stiffness);
    }

    gradfuse_free(program);
    gradfuse_clear_caches();
    return 0;
}
