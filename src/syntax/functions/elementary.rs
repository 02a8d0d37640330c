//! The functions that select, reduce, reshape and join. None takes a list for the array that it works on, since
//! Python's `sum([a, b])` and NumPy's mean different things.

use super::super::item::Meaning;
use super::{Call, Function, function};
use crate::diagnostic::Result;
use crate::graph::{Arranging, Op, Reduction, Unary};

#[rustfmt::skip]
pub const FUNCTIONS: &[Function] = &[
    function("polygamma", &["n", "x"], 2, polygamma),
    function("clip", &["x", "lo", "hi"], 1, clip),
    function("where", &["mask", "a", "b"], 3, |call| call.of_all_values(Op::Where)),
    function("softmax", &["x", "axis"], 1, |call| call.of_values(Op::Softmax { axis: call.whole_or("axis", -1)? }, &["x"])),
    function("stop_gradient", &["x"], 1, |call| call.of_all_values(Op::StopGradient)),
    function("matmul", &["a", "b"], 2, |call| call.of_all_values(Op::Matmul)),

    function("reshape", &["x", "shape"], 2, reshape),
    function("transpose", &["x", "axes"], 1, transpose),
    function("broadcast_like", &["x", "like"], 2, |call| call.of_all_values(Op::BroadcastLike)),
    function("zeros_like", &["x"], 1, |call| call.of_all_values(Op::FullLike(0.0))),
    function("ones_like", &["x"], 1, |call| call.of_all_values(Op::FullLike(1.0))),
    function("concat", &["arrays", "axis"], 1, |call| join(call, Op::Concat { axis: call.whole_or("axis", 0)? })),
    function("stack", &["arrays", "axis"], 1, |call| join(call, Op::Stack { axis: call.whole_or("axis", 0)? })),
    function("take", &["x", "index", "axis"], 2, take),
    function("index_add", &["x", "index", "values", "axis"], 3, index_add),
];

pub fn reduce(call: &mut Call, reduction: Reduction) -> Result<Meaning> {
    let axes = call.optional_axes().map_err(|error| reduction.with_pairwise_help(error))?;
    call.of_values(Op::Reduce { reduction, axes, keepdims: call.truth("keepdims", false)? }, &["x"])
}

fn polygamma(call: &mut Call) -> Result<Meaning> {
    let order = call.order(call.required("n"), "the order of `polygamma`")?;
    call.of_values(Op::Unary(Unary::Polygamma(order.try_into().unwrap_or(u32::MAX))), &["x"])
}

fn clip(call: &mut Call) -> Result<Meaning> {
    if call.optional("lo").or(call.optional("hi")).is_none() {
        return Err(call.writer.file.error(call.span, "`clip` needs a bound: `lo`, `hi` or both"));
    }
    let mut operands = vec![call.value("x")?];
    for (bound, none) in [("lo", f64::NEG_INFINITY), ("hi", f64::INFINITY)] {
        let is_given = call.optional(bound).is_some();
        operands.push(if is_given { call.value(bound)? } else { call.constant(none)? });
    }
    call.give(Op::Clip, &operands)
}

fn reshape(call: &mut Call) -> Result<Meaning> {
    let shape = call.required("shape");
    if shape.parts().iter().all(|part| call.writer.constant(part).is_some()) {
        return call
            .of_values(Op::Reshape(call.writer.wholes(shape, "an extent of `shape`")?), &["x"]);
    }
    let x = call.value("x")?;
    let operands = call.with_numbers(x, "shape")?;
    call.give(Op::Arrange(Arranging::Reshape), &operands)
}

fn transpose(call: &mut Call) -> Result<Meaning> {
    let axes = call.optional("axes").map(|axes| call.writer.wholes(axes, "each of `axes`"));
    call.of_values(Op::Transpose(axes.transpose()?), &["x"])
}

fn join(call: &mut Call, op: Op) -> Result<Meaning> {
    let arrays = call.required("arrays");
    if let Meaning::Series(_) = arrays.meaning {
        let rows = call.array("arrays")?;
        return call.writer.join_rows(&op, rows, call.span).map(Meaning::Node);
    }
    let parts = call.writer.list(arrays)?;
    call.give(op, &parts)
}

fn take(call: &mut Call) -> Result<Meaning> {
    let op = Op::Take { axis: call.whole_or("axis", 0)? };
    let operands = [call.value("x")?, call.array("index")?];
    call.give(op, &operands)
}

fn index_add(call: &mut Call) -> Result<Meaning> {
    let op = Op::IndexAdd { axis: call.whole_or("axis", 0)? };
    let operands = [call.value("x")?, call.array("index")?, call.value("values")?];
    call.give(op, &operands)
}
