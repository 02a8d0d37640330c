/* The C interface, as a C caller meets it. */
#include <math.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gradfuse.h"

static void expect(int holds, const char *claim, int line) {
    if (!holds) {
        fprintf(stderr, "line %d: %s\nlast error: %s\n", line, claim, gradfuse_last_error());
        exit(1);
    }
}

#define EXPECT(claim) expect(claim, #claim, __LINE__)
#define SUCCEEDS(call) EXPECT((call) == GRADFUSE_STATUS_OK)
#define FAILS(call, status, words) \
    EXPECT((call) == GRADFUSE_STATUS_##status && strstr(gradfuse_last_error(), words))
#define AXES(...) ((const ptrdiff_t[]){__VA_ARGS__})

static int is_close(double got, double want) {
    return fabs(got - want) <= 1e-13 * fabs(want);
}

static GradfuseProgram *parse(const char *text) {
    GradfuseProgram *program = NULL;
    SUCCEEDS(gradfuse_parse(text, &program));
    return program;
}

static void names_and_shapes_are_known_without_data(void) {
    GradfuseProgram *program = parse("y = sum(σ * x, axis=0); total = sum(y); return y, total");
    const char *const *names;
    size_t count;
    SUCCEEDS(gradfuse_inputs(program, &names, &count));
    EXPECT(count == 2 && !strcmp(names[0], "σ") && !strcmp(names[1], "x"));
    SUCCEEDS(gradfuse_outputs(program, &names, &count));
    EXPECT(count == 2 && !strcmp(names[0], "y") && !strcmp(names[1], "total"));

    const GradfuseInput inputs[] = {
        {"x", NULL, GRADFUSE_F32, 3, AXES(4, 5, 6), NULL},
        {"σ", NULL, GRADFUSE_F64, 0, NULL, NULL},
    };
    GradfuseShape y;
    SUCCEEDS(gradfuse_output_shape(program, inputs, 2, "y", &y));
    EXPECT(y.dtype == GRADFUSE_F32 && y.rank == 2 && y.shape[0] == 5 && y.shape[1] == 6);
    SUCCEEDS(gradfuse_set_dtype(program, GRADFUSE_F64));
    SUCCEEDS(gradfuse_output_shape(program, inputs, 2, names[1], &y));
    EXPECT(y.dtype == GRADFUSE_F64 && y.rank == 0);
    FAILS(gradfuse_output_shape(program, inputs, 2, "z", &y), ARGUMENT, "no output");
    FAILS(gradfuse_output_shape(program, inputs, 1, "y", &y), ARGUMENT, "`σ` is missing");
    gradfuse_free(program);
}

static void strided_arrays_are_read_and_written_in_place(void) {
    GradfuseProgram *program = parse("grad(sin(x) * w, x, order=2)");
    const double x[2][3] = {{0.1, 0.2, 0.3}, {0.4, 0.5, 0.6}}, w = 3;
    double out[3][4] = {{0}};
    const GradfuseInput inputs[] = {
        {"x", &x[0][2], GRADFUSE_F64, 2, AXES(2, 3), AXES(3, -1)},
        {"w", &w, GRADFUSE_F64, 2, AXES(1, 3), AXES(PTRDIFF_MIN, 0)},
    };
    const GradfuseOutput output = {"out", out, GRADFUSE_F64, 2, AXES(2, 3), AXES(2, 4)};
    SUCCEEDS(gradfuse_run(program, inputs, 2, &output, 1));
    for (int i = 0; i < 2; i++) {
        for (int j = 0; j < 3; j++) {
            EXPECT(is_close(out[j][2 * i], -w * sin(x[i][2 - j])) && out[j][2 * i + 1] == 0);
        }
    }
    gradfuse_free(program);
}

static void integers_index_and_bytes_mask(void) {
    GradfuseProgram *program = parse("take(x, index) * keep * scale");
    const float x[] = {10, 20, 30};
    int32_t index[] = {2, 0, -2};
    const uint8_t keep[] = {1, 0, 1};
    const int64_t scale = 2;
    float out[3];
    const GradfuseInput inputs[] = {
        {"x", x, GRADFUSE_F32, 1, AXES(3), NULL},
        {"index", index, GRADFUSE_I32, 1, AXES(3), NULL},
        {"keep", keep, GRADFUSE_U8, 1, AXES(3), NULL},
        {"scale", &scale, GRADFUSE_I64, 0, NULL, NULL},
    };
    const GradfuseOutput output = {"out", out, GRADFUSE_F32, 1, AXES(3), NULL};
    SUCCEEDS(gradfuse_run(program, inputs, 4, &output, 1));
    EXPECT(out[0] == 60 && out[1] == 0 && out[2] == 40);
    index[1] = 3;
    FAILS(gradfuse_run(program, inputs, 4, &output, 1), INDEX, "index");
    gradfuse_free(program);
}

static void outputs_have_the_types_that_the_program_gives(void) {
    GradfuseProgram *program =
        parse("x[drop] = 0; at = argmax(x); y = astype(2 * x, bfloat16); return at, y");
    /* 1, 4 and 2 in half precision. */
    const uint16_t x[] = {0x3c00, 0x4400, 0x4000};
    const uint8_t drop[] = {0, 1, 0};
    const GradfuseInput inputs[] = {
        {"x", x, GRADFUSE_F16, 1, AXES(3), NULL},
        {"drop", drop, GRADFUSE_BOOL, 1, AXES(3), NULL},
    };
    GradfuseShape shape;
    SUCCEEDS(gradfuse_output_shape(program, inputs, 2, "y", &shape));
    EXPECT(shape.dtype == GRADFUSE_BF16);
    int64_t at;
    uint16_t y[3];
    const GradfuseOutput outputs[] = {
        {"at", &at, GRADFUSE_I64, 0, NULL, NULL},
        {"y", y, GRADFUSE_BF16, 1, AXES(3), NULL},
    };
    SUCCEEDS(gradfuse_run(program, inputs, 2, outputs, 2));
    EXPECT(at == 2 && y[0] == 0x4000 && y[1] == 0 && y[2] == 0x4080);
    gradfuse_free(program);
}

static void an_empty_array_needs_no_data(void) {
    GradfuseProgram *program = parse("sum(x)");
    double out = 1;
    const GradfuseInput x = {"x", NULL, GRADFUSE_F64, 2, AXES(0, 5), AXES(1, PTRDIFF_MAX)};
    const GradfuseOutput output = {"out", &out, GRADFUSE_F64, 0, NULL, NULL};
    SUCCEEDS(gradfuse_run(program, &x, 1, &output, 1));
    EXPECT(out == 0);
    gradfuse_free(program);
}

static void stages_are_dumped(void) {
    GradfuseProgram *program = parse("slope = grad(sin(angle), angle)");
    const GradfuseInput angle = {"angle", NULL, GRADFUSE_F64, 1, AXES(100), NULL};
    char *text = NULL;
    SUCCEEDS(gradfuse_dump(program, &angle, 1, "grad", "text", &text));
    EXPECT(strstr(text, "cos") && strstr(text, "angle"));
    gradfuse_free_text(text);
    SUCCEEDS(gradfuse_dump(program, &angle, 1, "graph", "dot", &text));
    EXPECT(strstr(text, "digraph") != NULL);
    gradfuse_free_text(text);
    FAILS(gradfuse_dump(program, &angle, 1, "llvm", "text", &text), ARGUMENT, "llvm");
    FAILS(gradfuse_dump(program, &angle, 1, "ir", "pdf", &text), ARGUMENT, "pdf");
    FAILS(gradfuse_dump(program, &angle, 1, NULL, "text", &text), ARGUMENT, "`stage` is null");
    FAILS(gradfuse_dump(program, &angle, 1, "ir", "text", NULL), ARGUMENT, "`text` is null");
    gradfuse_free(program);
}

static void bad_text_and_handles_are_refused(void) {
    GradfuseProgram *program = NULL;
    const char *const *names;
    size_t count;
    GradfuseShape shape;
    FAILS(gradfuse_parse("y = x\nz = sigmod(y)", &program), PROGRAM, ":2:5");
    FAILS(gradfuse_parse("x + \xff", &program), ARGUMENT, "UTF-8");
    FAILS(gradfuse_parse(NULL, &program), ARGUMENT, "`text` is null");
    FAILS(gradfuse_parse("x", NULL), ARGUMENT, "`program` is null");
    EXPECT(program == NULL);
    FAILS(gradfuse_inputs(NULL, &names, &count), ARGUMENT, "`program` is null");
    FAILS(gradfuse_run(NULL, NULL, 0, NULL, 0), ARGUMENT, "`program` is null");
    FAILS(gradfuse_output_shape(NULL, NULL, 0, "out", &shape), ARGUMENT, "`program` is null");
    FAILS(gradfuse_set_threads(NULL, 1), ARGUMENT, "`program` is null");
    gradfuse_free(NULL);
    gradfuse_free_text(NULL);

    program = parse("x");
    FAILS(gradfuse_outputs(program, NULL, &count), ARGUMENT, "`names` is null");
    FAILS(gradfuse_outputs(program, &names, NULL), ARGUMENT, "`count` is null");
    FAILS(gradfuse_set_threads(program, -1), ARGUMENT, "-1 threads");
    FAILS(gradfuse_set_dtype(program, GRADFUSE_I32), ARGUMENT, "dtype");
    SUCCEEDS(gradfuse_set_threads(program, GRADFUSE_AUTO));
    SUCCEEDS(gradfuse_set_dtype(program, GRADFUSE_AUTO));
    gradfuse_free(program);
}

/* Changes a sound call in one way, and expects it to be refused. */
#define REFUSED(change, status, words)                                  \
    do {                                                                \
        GradfuseInput in = sound_input;                                 \
        GradfuseOutput out = sound_output;                              \
        change;                                                         \
        FAILS(gradfuse_run(program, &in, 1, &out, 1), status, words);   \
    } while (0)

static void bad_arrays_are_refused_before_anything_is_written(void) {
    GradfuseProgram *program = parse("2 * x");
    double x[5] = {1, 2, 3, 4, 5}, y[5] = {0};
    const GradfuseInput sound_input = {"x", x, GRADFUSE_F64, 2, AXES(2, 2), NULL};
    const GradfuseOutput sound_output = {"out", y, GRADFUSE_F64, 2, AXES(2, 2), NULL};
    REFUSED(in.name = NULL, ARGUMENT, "name of an input is null");
    REFUSED(in.name = "\xc3", ARGUMENT, "UTF-8");
    REFUSED(in.name = "z", ARGUMENT, "no input `z`");
    REFUSED(in.data = NULL, ARGUMENT, "data of the input `x` is null");
    REFUSED(in.shape = NULL, ARGUMENT, "shape of the input `x` is null");
    REFUSED(in.dtype = 0, ARGUMENT, "dtype");
    REFUSED(in.rank = 1, SHAPE, "shape");
    REFUSED(in.rank = SIZE_MAX, LIMIT, "rank");
    REFUSED(in.shape = AXES(2, -2), ARGUMENT, "negative");
    REFUSED(in.shape = AXES(PTRDIFF_MAX, 2), LIMIT, "too large");
    REFUSED(in.shape = AXES(0, PTRDIFF_MAX), LIMIT, "too large");
    REFUSED(in.strides = AXES(PTRDIFF_MAX, 1), ARGUMENT, "outside memory");
    REFUSED(in.strides = AXES(1, PTRDIFF_MIN), ARGUMENT, "outside memory");
    REFUSED(out.name = NULL, ARGUMENT, "name of an output is null");
    REFUSED(out.data = NULL, ARGUMENT, "data of the output `out` is null");
    REFUSED(out.data = (char *)y + 1, ARGUMENT, "not aligned");
    REFUSED(out.data = x + 1, ARGUMENT, "overlaps the input `x`");
    REFUSED(out.strides = AXES(1, 1), ARGUMENT, "overlaps itself");
    REFUSED(out.strides = AXES(PTRDIFF_MAX, 1), ARGUMENT, "outside memory");
    REFUSED(out.rank = 1, SHAPE, "shape");
    REFUSED(out.dtype = GRADFUSE_F32, ARGUMENT, "f32");
    REFUSED(out.dtype = GRADFUSE_I64, ARGUMENT, "i64");
    REFUSED(out.dtype = 99, ARGUMENT, "dtype");
    FAILS(gradfuse_run(program, NULL, 1, &sound_output, 1), ARGUMENT, "`inputs` is null");
    FAILS(gradfuse_run(program, &sound_input, 1, NULL, 1), ARGUMENT, "`outputs` is null");
    FAILS(gradfuse_run(program, &sound_input, 1, NULL, 0), ARGUMENT, "`out` is missing");
    FAILS(gradfuse_run(program, &sound_input, SIZE_MAX, &sound_output, 1), ARGUMENT, "are given");
    for (int i = 0; i < 5; i++) {
        EXPECT(x[i] == i + 1 && y[i] == 0);
    }
    SUCCEEDS(gradfuse_run(program, &sound_input, 1, &sound_output, 1));
    EXPECT(y[3] == 8 && y[4] == 0);
    gradfuse_free(program);
}

static void *call_many_times(void *program) {
    EXPECT(!*gradfuse_last_error());
    for (int i = 1; i <= 100; i++) {
        double x = i, out;
        const GradfuseInput input = {"x", &x, GRADFUSE_F64, 0, NULL, NULL};
        const GradfuseOutput output = {"out", &out, GRADFUSE_F64, 0, NULL, NULL};
        SUCCEEDS(gradfuse_run(program, &input, 1, &output, 1));
        EXPECT(is_close(out, 1 / x));
    }
    FAILS(gradfuse_run(program, NULL, 0, NULL, 0), ARGUMENT, "missing");
    return NULL;
}

static void threads_share_a_program_and_keep_their_own_errors(void) {
    GradfuseProgram *program = parse("grad(log(x), x)");
    FAILS(gradfuse_set_threads(program, -7), ARGUMENT, "-7");
    SUCCEEDS(gradfuse_set_threads(program, 1));
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) {
        EXPECT(!pthread_create(&threads[i], NULL, call_many_times, program));
    }
    for (int i = 0; i < 3; i++) {
        EXPECT(!pthread_join(threads[i], NULL));
    }
    EXPECT(strstr(gradfuse_last_error(), "-7") != NULL);
    gradfuse_free(program);
}

static void a_vjp_is_a_program_that_has_one_too(void) {
    GradfuseProgram *program = parse("y = a * x**3"), *first = NULL, *second = NULL;
    const char *y[] = {"y"}, *x[] = {"x"}, *slope[] = {"grad_x"}, *none[] = {NULL};
    FAILS(gradfuse_vjp(program, x, 1, x, 1, &first), ARGUMENT, "no output `x`");
    FAILS(gradfuse_vjp(program, y, 1, none, 1, &first), ARGUMENT, "null");
    FAILS(gradfuse_vjp(program, y, 1, x, 0, &first), ARGUMENT, "at least one");
    FAILS(gradfuse_vjp(program, y, 1, x, 1, NULL), ARGUMENT, "`vjp`");
    SUCCEEDS(gradfuse_vjp(program, y, 1, x, 1, &first));
    gradfuse_free(program);
    SUCCEEDS(gradfuse_vjp(first, slope, 1, x, 1, &second));
    gradfuse_free(first);

    const double numbers[] = {2, 3, 5, 7};
    double curvature;
    const GradfuseInput inputs[] = {
        {"a", &numbers[0], GRADFUSE_F64, 0, NULL, NULL},
        {"x", &numbers[1], GRADFUSE_F64, 0, NULL, NULL},
        {"head_y", &numbers[2], GRADFUSE_F64, 0, NULL, NULL},
        {"head_grad_x", &numbers[3], GRADFUSE_F64, 0, NULL, NULL},
    };
    const GradfuseOutput output = {"grad_x", &curvature, GRADFUSE_F64, 0, NULL, NULL};
    SUCCEEDS(gradfuse_run(second, inputs, 4, &output, 1));
    EXPECT(curvature == 2 * 6 * 3 * 5 * 7);
    gradfuse_free(second);
}

static void arrays_are_replaced_and_added_to(void) {
    GradfuseProgram *program = parse("next = w[::-1] * 2; total = sum(w); return next, total");
    float w[4] = {1, 2, 3, 4}, total = 100;
    GradfuseInput input = {"w", w, GRADFUSE_F32, 1, AXES(3), NULL};
    const GradfuseOutput outputs[] = {
        {"total", &total, GRADFUSE_F32, 0, NULL, NULL},
        {"next", w, GRADFUSE_F32, 1, AXES(3), AXES(1)},
    };
    const int adds[] = {1, 0};
    FAILS(gradfuse_run(program, &input, 1, outputs, 2), ARGUMENT, "overlaps");
    SUCCEEDS(gradfuse_run_in_place(program, &input, 1, outputs, 2, adds));
    EXPECT(w[0] == 6 && w[1] == 4 && w[2] == 2 && w[3] == 4 && total == 106);
    SUCCEEDS(gradfuse_run_in_place(program, &input, 1, outputs, 2, NULL));
    EXPECT(w[0] == 4 && w[1] == 8 && w[2] == 12 && total == 12);
    input.data = w + 1;
    FAILS(gradfuse_run_in_place(program, &input, 1, outputs, 2, NULL), ARGUMENT, "overlaps");
    gradfuse_free(program);
}

static void warnings_are_listed(void) {
    const char *texts[] = {"u = sin(p); x = p[0]; grad(u, x)", "grad(sin(p), p)"};
    const GradfuseInput input = {"p", NULL, GRADFUSE_F64, 1, AXES(3), NULL};
    for (int i = 0; i < 2; i++) {
        GradfuseProgram *program = parse(texts[i]);
        char *text = NULL;
        SUCCEEDS(gradfuse_warnings(program, &input, 1, &text));
        EXPECT(i == 0 ? strstr(text, "this derivative is zero") != NULL : !*text);
        gradfuse_free_text(text);
        gradfuse_free(program);
    }
}

int main(void) {
    names_and_shapes_are_known_without_data();
    strided_arrays_are_read_and_written_in_place();
    integers_index_and_bytes_mask();
    outputs_have_the_types_that_the_program_gives();
    an_empty_array_needs_no_data();
    stages_are_dumped();
    a_vjp_is_a_program_that_has_one_too();
    arrays_are_replaced_and_added_to();
    warnings_are_listed();
    bad_text_and_handles_are_refused();
    bad_arrays_are_refused_before_anything_is_written();
    threads_share_a_program_and_keep_their_own_errors();
    gradfuse_clear_caches();
    puts("the C interface passes");
    return 0;
}
