//! The text and drawings of each stage, and the guide that quotes them.

use gradfuse::{Engine, ErrorKind, Format, Input, Options, Program, Simd, Stage};
use insta::assert_snapshot;

use crate::{assert_mentions, parse};

type Shapes<'a> = &'a [(&'a str, &'a [usize])];

/// At 128 bits, so that the text is the same on every machine. An input named `index` is of integers.
fn dump(text: &str, stage: Stage, format: Format, shapes: Shapes) -> String {
    let program = parse(text).with_options(Options::default().simd(Simd::Bits128)).unwrap();
    let input = |&(name, shape)| match name {
        "index" => (name, Input::placeholder::<i64>(shape)),
        _ => (name, Input::placeholder::<f32>(shape)),
    };
    program.dump(stage, format, Vec::from_iter(shapes.iter().map(input))).unwrap()
}

const LAYER: &str = "\
h = tanh(x @ w)
centred = h - mean(h, axis=1, keepdims=True)
loss = sum(centred**2)
dw = grad(loss, w)
return loss, dw";
const LAYER_SHAPES: Shapes = &[("x", &[4096, 16]), ("w", &[16, 32])];

#[test]
fn the_written_graph_shows_every_kind_of_operation_and_needs_no_shapes() {
    let text = "\
def bump(t): return exp(-t * t)
x = x[1:, None, ..., ::-2, 0]; two = 2
y = where((x > 0) & ~isnan(x), bump(x), clip(bump(two * x), 0, 0.5))
y = concat([softmax(y), ones_like(y), transpose(reshape(y, (2, -1)), (1, 0))], axis=1)
z = index_add(y, i, take(polygamma(2, y), i)) @ stop_gradient(broadcast_like(1, y))
g = grad(logsumexp(z, axis=(0, 1), keepdims=True), x, head=h, order=2)
v = jvp(stack([g, z]), y, h)
return g, v";
    assert_snapshot!(dump(text, Stage::Graph, Format::Text, &[]));
}

#[test]
fn the_differentiated_graph_gives_shapes_lines_and_the_users_names() {
    assert_snapshot!(dump(LAYER, Stage::Grad, Format::Text, LAYER_SHAPES));
}

#[test]
fn the_ir_says_what_runs_block_by_block_and_why_each_value_is_stored() {
    assert_snapshot!(dump(LAYER, Stage::Ir, Format::Text, LAYER_SHAPES));
}

#[test]
fn the_ir_shows_where_slices_and_indices_read() {
    let text = "d = u[1:] - u[:-1]\nforce = grad(sum(d * d), u)\npicked = take(u, index) > 0\nreturn force, picked";
    assert_snapshot!(dump(text, Stage::Ir, Format::Text, &[("u", &[100]), ("index", &[7])]));
}

const LOOPS: &str = "\
level = start; path = []
for r in data:
    level = level + rate * (r - level)
    path.append(level)
h = stack(path)
for _ in range(30):
    h = cumsum(h) / 100
return h, grad(level, rate)";
const LOOPS_SHAPES: Shapes = &[("data", &[100]), ("start", &[]), ("rate", &[])];

#[test]
fn every_stage_shows_a_loop_once() {
    let stage = |stage| dump(LOOPS, stage, Format::Text, LOOPS_SHAPES);
    assert_snapshot!([Stage::Graph, Stage::Grad, Stage::Ir].map(stage).join("\n"));
    for code in [Stage::Clif, Stage::Asm].map(stage) {
        assert_mentions(&code, &["2 loops", "reads level", "writes next.level"]);
    }
}

#[test]
fn a_drawing_has_a_frame_for_each_kernel() {
    assert_snapshot!(dump(LAYER, Stage::Ir, Format::Dot, LAYER_SHAPES));
}

#[test]
fn every_edge_of_a_drawing_joins_nodes_that_are_drawn() {
    let texts = [
        "a = x; b = 2; c = reshape(sin(x), (2, -1)); d = concat([x, cos(x)]); return x, a, b, c, d",
        "y = exp(sin(x)); a = y / sum(y); b = y; return a, b, y",
        "grad(sum(x[::2] * x[1::2])**2, x, order=2)",
        "y = x\nfor r in x:\n  for t in range(20): y = sin(y * r)\n  y = cumsum(y)\ngrad(y, x)",
    ];
    for (text, stage) in texts
        .iter()
        .flat_map(|text| [Stage::Graph, Stage::Grad, Stage::Ir].map(|stage| (text, stage)))
    {
        let dot = dump(text, stage, Format::Dot, &[("x", &[10])]);
        let ends = Vec::from_iter(dot.lines().filter_map(|line| line.trim().split_once(" -> ")));
        assert!(!ends.is_empty(), "{dot}");
        for end in ends.into_iter().flat_map(|(from, to)| [from, to]) {
            assert_eq!(dot.matches(&format!(" {end} [label=")).count(), 1, "{end} in\n{dot}");
        }
    }
}

#[test]
fn a_long_expression_is_listed_as_the_kernels_that_it_is_split_into() {
    let text = format!("y = x\n{}", "y = sin(y) * x + 1\n".repeat(600));
    let ir = dump(&text, Stage::Ir, Format::Text, &[("x", &[64])]);
    assert_mentions(&ir, &["kernels 0 to", "kernel 1, on each tile in turn", "carried0"]);
}

#[test]
fn code_is_headed_by_the_users_names_and_says_when_a_wide_loop_replaces_it() {
    let inputs = [("x", Input::placeholder::<f64>(&[100]))];
    for simd in
        [Simd::Bits128, Simd::Bits256, Simd::Bits512].into_iter().filter(|simd| simd.is_available())
    {
        let program = parse("y = sqrt(x)").with_options(Options::default().simd(simd)).unwrap();
        let [clif, asm] = [Stage::Clif, Stage::Asm]
            .map(|stage| program.dump(stage, Format::Text, &inputs).unwrap());
        assert_mentions(&clif, &["kernel 0: reads x; writes y", "f64x2", "sqrt"]);
        assert_eq!(clif.contains("--simd 128"), simd != Simd::Bits128);
        assert_mentions(&asm, &["kernel 0: reads x; writes y"]);
        if cfg!(target_arch = "x86_64") {
            let register = if simd == Simd::Bits128 {
                "xmm"
            } else if simd == Simd::Bits256 {
                "ymm"
            } else {
                "zmm"
            };
            assert_mentions(&asm, &[&format!("sqrtpd {register}")]);
        }
    }
}

#[test]
fn a_stage_that_does_not_exist_in_this_form_is_refused() {
    let inputs = [("x", Input::from(1.0))];
    let program = parse("x * x");
    let interpreted = program.with_options(Options::default().engine(Engine::Reference)).unwrap();
    assert_eq!(
        program.dump(Stage::Asm, Format::Dot, &inputs).unwrap_err().kind(),
        ErrorKind::Argument
    );
    assert_eq!(
        interpreted.dump(Stage::Ir, Format::Text, &inputs).unwrap_err().kind(),
        ErrorKind::Argument
    );
    assert_mentions(
        &"llvm".parse::<Stage>().unwrap_err().to_string(),
        &["graph, grad, ir, clif, asm"],
    );
    assert_eq!("dot".parse::<Format>().unwrap(), Format::Dot);
}

#[test]
fn the_environment_asks_an_embedding_program_for_one_dump_of_each_new_plan() {
    const NAME: &str =
        "dump::the_environment_asks_an_embedding_program_for_one_dump_of_each_new_plan";
    const STAGES: &str = "ir, clif,nonsense";
    if std::env::var("GRADFUSE_DUMP").is_ok_and(|stages| stages == STAGES) {
        let program = Program::parse("y = x * x").unwrap();
        for length in [3, 3, 5] {
            program.run(gradfuse::inputs! { "x" => &vec![1.0; length] }).unwrap();
        }
        return;
    }
    let mut child = std::process::Command::new(std::env::current_exe().unwrap());
    let output = child.args([NAME, "--exact"]).env("GRADFUSE_DUMP", STAGES).output().unwrap();
    let printed = String::from_utf8(output.stderr).unwrap();
    let counts = ["y = mul x, x", "clif: f64", "no stage `nonsense`"]
        .map(|part| printed.matches(part).count());
    assert!(output.status.success() && counts == [2, 2, 1], "{printed}");
}

#[test]
fn only_an_array_too_large_for_the_cache_is_streamed() {
    let streamed = |rows: usize| {
        let shapes: Shapes = &[("x", &[rows, 1024]), ("w", &[1024]), ("b", &[rows, 1])];
        let ir = dump("y = x * w + b", Stage::Ir, Format::Text, shapes);
        let lines = ir.lines().filter(|line| line.ends_with("streamed from memory"));
        Vec::from_iter(lines.map(|line| line.trim().to_owned()))
    };
    assert_eq!(streamed(64), [""; 0]);
    assert_eq!(streamed(4096), ["reads  x[i, j]: streamed from memory"]);
}
