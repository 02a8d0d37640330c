//! Programs that are saved and loaded, inlined, or taken the vjp of.

use gradfuse::{DType, ErrorKind, Graph, Input, Options, Program, inputs};
use ndarray::{ArrayView2, array};

use crate::arrays::{on_data, programs};
use crate::common::*;
use crate::generator::{Generator, seeds, small_extents};

const VERSIONS: [&[u8]; 2] =
    [include_bytes!("../released/version-1.gfg"), include_bytes!("../released/version-2.gfg")];
const LOOPED: &str = "s = x; path = [x]
for t, r in enumerate(x.ravel()[:3]):
    for _ in range(2): s = sin(s * r + t); path.append(s)
    s = s - grad(s * s, s) / 4
return stack(path), grad(sum(s), x)";

fn bits(program: &Program, inputs: &[(&str, Input)]) -> Vec<Vec<u64>> {
    let results = results(program, &program.run(inputs).unwrap());
    results.values().map(|array| array.iter().map(|x| x.to_bits()).collect()).collect()
}

fn reloaded(program: &Program) -> Program {
    let loaded = Program::load("saved", &program.save()).unwrap();
    assert_eq!((loaded.inputs(), loaded.outputs()), (program.inputs(), program.outputs()));
    assert_eq!(loaded.save(), program.save());
    loaded
}

/// Gives `content` the checksum of what it now holds.
fn sealed(mut content: Vec<u8>) -> Vec<u8> {
    content.truncate(content.len() - 4);
    content.extend(crc32fast::hash(&content).to_le_bytes());
    content
}

/// One with a `vmap`, a function of its own, a call by name, numbers of every kind and a named place.
fn built_in_rust() -> Program {
    let graph = Graph::new();
    let x = graph.input("x");
    let soft = graph.custom([x], x.softplus(), |_| [x.sigmoid()]);
    let [rows] = graph.vmap([soft], |[row]| [row.square().sum(..).hessian(row, 0).matmul(row)]);
    let table = graph.array([-0.0, f64::NAN, f64::INFINITY, 1e-310, 0.1], [5]);
    let total =
        graph.with_place("node 7", None, || graph.call("add", [rows, graph.input("b")]).sum(..));
    graph.program([("slope", total.grad(x)), ("table", table)]).unwrap()
}

#[test]
fn a_program_from_text_loads_to_the_same_bits() {
    let generated =
        seeds(12).map(|seed| Generator::tensor(seed, small_extents(seed), &[3, 2]).case());
    each(
        programs().map(|(text, _)| on_data(text)).chain(generated).chain([on_data(LOOPED)]),
        |case| {
            let inputs = case.inputs(DType::F64);
            assert_eq!(
                bits(&reloaded(&case.program), &inputs),
                bits(&case.program, &inputs),
                "{}",
                case.text
            );
        },
    );
}

#[test]
fn a_program_from_rust_loads_with_its_dtype_and_its_places() {
    let program = built_in_rust();
    let x = array![[0.5, -1.0], [2.0, 0.25]];
    for program in
        [program.with_options(Options::default().dtype(DType::F32)).unwrap(), program.clone()]
    {
        let inputs = inputs! { "x" => &x, "b" => 1 };
        assert_eq!(bits(&reloaded(&program), &inputs), bits(&program, &inputs));
    }
    let text = Program::parse("u = sin(x); v = x[0]\ngrad(u, v) + b").unwrap();
    for (program, x) in [(&program, Input::from(&x)), (&program, 1.into()), (&text, (&x).into())] {
        let inputs = inputs! { "x" => x, "b" => &[1.0, 2.0, 3.0] };
        let [before, after] =
            [program.clone(), reloaded(program)].map(|it| it.run(&inputs).unwrap_err().to_string());
        assert_eq!(before, after);
    }
    let warned = Program::parse("x = x * 2; y = x * x; grad(y, x)").unwrap();
    let warnings = |program: &Program| {
        format!("{:?}", program.describe(inputs! { "x" => 1 }).unwrap().warnings)
    };
    assert!(warnings(&warned).contains("warning"));
    assert_eq!(warnings(&reloaded(&warned)), warnings(&warned));
}

/// Each has every operation that its version added. Its output `expected` holds what `found` was when it was saved.
#[test]
fn a_file_of_each_version_opens_whole() {
    for (content, least) in VERSIONS.into_iter().zip([200, 10]) {
        let outputs =
            Program::load("saved", content).unwrap().run(inputs! { "one" => 1.0 }).unwrap();
        let [found, expected] =
            ["found", "expected"].map(|name| outputs.get::<&[f64]>(name).unwrap());
        assert!(found.len() > least);
        for (position, (found, expected)) in found.iter().zip(expected).enumerate() {
            assert!(
                (found - expected).abs() <= 1e-11 * (1.0 + expected.abs()),
                "{position}: {found}, not {expected}"
            );
        }
    }
}

#[test]
fn a_damaged_file_is_refused_by_name() {
    let content = built_in_rust().save();
    let refusal = |content: &[u8]| {
        let error = Program::load("model.gfg", content).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Program);
        error.message().to_owned()
    };
    for position in 1..content.len() {
        assert!(refusal(&content[..position]).starts_with("model.gfg is damaged"));
        let mut flipped = content.clone();
        flipped[position] ^= 1 << (position % 8);
        let cause = if position < 8 { "is not a saved program" } else { "is damaged" };
        assert!(
            refusal(&flipped).starts_with(&format!("model.gfg {cause}")),
            "{}",
            refusal(&flipped)
        );
    }
    assert_eq!(refusal(b"y = x * x"), "model.gfg is not a saved program");
    assert_eq!(refusal(b""), "model.gfg is not a saved program");
    let mut later = content;
    later[8] = 3;
    assert_eq!(
        refusal(&sealed(later)),
        "model.gfg is of format version 3, but this release reads only up to 2"
    );
}

#[test]
fn a_changed_file_with_a_true_checksum_is_refused_or_runs() {
    let texts = programs().map(|(text, _)| on_data(text));
    let mut built = on_data("x").input("b", 1.0);
    built.program = built_in_rust();
    let looped = std::iter::repeat_n(on_data(LOOPED), 30);
    let cases = Vec::from_iter(texts.chain(std::iter::repeat_n(built, 100)).chain(looped));
    each(seeds(cases.len() as u64), |seed| {
        let (case, mut random) =
            (&cases[seed as usize % cases.len()], fastrand::Rng::with_seed(seed));
        let content = case.program.save();
        // Small numbers are operands, axes, orders and lengths.
        let numbers = Vec::from_iter((12..content.len() - 4).filter(|&at| content[at] < 0x28));
        for _ in 0..40 {
            let mut changed = content.clone();
            changed[*random.choice(&numbers).unwrap()] =
                random.choice([0, 1, 2, 3, 4, 5, 7, 9, 0x20, 0x22]).unwrap();
            let ran = Program::load("changed", &sealed(changed))
                .and_then(|it| it.run(case.inputs(DType::F64)));
            assert!(
                ran.as_ref().err().is_none_or(|error| error.kind() != ErrorKind::Internal),
                "{ran:?}"
            );
        }
    });
}

#[test]
fn a_vjp_gives_the_gradients_of_the_same_program_inlined() {
    each(seeds(24), |seed| {
        let generator = Generator::tensor(seed, small_extents(seed), &[3]);
        let mut case = generator.case();
        let floats = Vec::from_iter(generator.floats().into_iter().map(|(name, _)| name));
        let variables = Vec::from_iter(
            case.program.inputs().iter().filter(|it| floats.contains(&it.as_str())).cloned(),
        );
        let vjp = case.program.vjp(case.program.outputs(), &variables).unwrap();

        let graph = Graph::new();
        let outputs = graph.inline(&case.program, []).unwrap();
        let weighted =
            outputs.iter().map(|(name, y)| (*y * graph.input(&format!("head_{name}"))).sum(..));
        let total = weighted.reduce(|a, b| a + b).unwrap();
        let gradients =
            variables.iter().map(|name| (format!("grad_{name}"), total.grad(graph.input(name))));
        let mut random = fastrand::Rng::with_seed(seed);
        for ((name, _), shape) in outputs.iter().zip(generator.output_shapes()) {
            case = case.input(&format!("head_{name}"), uniform(&mut random, &shape, -1.0, 1.0));
        }
        case.program = graph.program(gradients).unwrap();
        let mut expected = case.as_reference(DType::F64);
        expected.program = vjp;
        expected.holds_on(&Options::default(), DType::F64);
    });
}

#[test]
fn vjps_nest_whatever_the_inputs_are_called() {
    let mut program = Program::parse("y = head_y * x**4").unwrap();
    for _ in 0..3 {
        program = program.vjp(&program.outputs()[..1], ["x"]).unwrap();
    }
    assert_eq!(program.inputs(), ["head_y", "x", "head_y_", "head_grad_x", "head_grad_x_"]);
    let third = program.run_by_position(&[2, 3, 5, 7, 11].map(Input::from)).unwrap();
    assert_eq!(third.get::<f64>("grad_x").unwrap(), f64::from(2 * 24 * 3 * 5 * 7 * 11));

    let refusal = |outputs: &[&str], inputs: &[&str]| {
        program.vjp(outputs, inputs).unwrap_err().message().to_owned()
    };
    assert_eq!(refusal(&["y"], &["x"]), "the program has no output `y`");
    assert_eq!(refusal(&["grad_x"], &["x", "x"]), "the input `x` is given twice");
    assert!(refusal(&[], &["x"]).contains("at least one"));
    let error =
        program.run_by_position(&[2.into(), 3.into(), 5.into(), (&[7.0, 7.0]).into(), 11.into()]);
    assert!(error.unwrap_err().message().starts_with("the head `head_grad_x` has shape [2]"));
}

#[test]
fn a_derivative_in_an_inlined_program_sees_its_inputs_apart() {
    let partial = Program::parse("grad(a * a * b, a)").unwrap();
    let graph = Graph::new();
    let x = graph.input("x");
    let with_b = |b| graph.inline(&partial, [("a", x), ("b", b)]).unwrap()[0].1;
    let [same, derived] = [with_b(x), with_b(x * x)];
    let unbound = graph.inline(&partial, [("b", graph.input("a"))]).unwrap()[0].1;
    let all = graph.stack([same, derived, unbound, same.grad(x), derived.grad(x)], 0);
    let outputs = graph
        .program([("all", all)])
        .unwrap()
        .run(inputs! { "x" => &[3.0], "a" => &[5.0] })
        .unwrap();
    assert_eq!(
        outputs.get::<ArrayView2<f64>>("all").unwrap().t(),
        array![[18.0, 54.0, 50.0, 12.0, 54.0]]
    );
    assert_eq!(
        graph.inline(&partial, [("c", x)]).unwrap_err().message(),
        "the program has no input `c`"
    );
}
