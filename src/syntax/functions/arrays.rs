//! The functions of whole arrays, with the names and parameters that NumPy and SciPy give them.

use super::super::item::{Item, Meaning};
use super::{Call, Function, function};
use crate::diagnostic::Result;
use crate::graph::{Along, Arranging, Making, MatrixOp, Measure, Op, Padding, Statistic};

#[rustfmt::skip]
pub const FUNCTIONS: &[Function] = &[
    function("array", &["object", "dtype"], 1, |call| call.apply(Op::Copy, 1)),
    function("astype", &["x", "dtype"], 2, astype),
    function("zeros", &["shape", "dtype"], 1, |call| full(call, 0.0)),
    function("ones", &["shape", "dtype"], 1, |call| full(call, 1.0)),
    function("full", &["shape", "fill_value", "dtype"], 2, |call| full(call, f64::NAN)),
    function("eye", &["N", "M", "k", "dtype"], 1, eye),
    function("arange", &["start", "stop", "step", "dtype"], 1, arange),
    function("linspace", &["start", "stop", "num", "endpoint", "dtype"], 2, linspace),
    function("len", &["object"], 1, len),

    function("var", &["x", "axis", "ddof", "keepdims"], 1, |call| spread(call, Statistic::Var)),
    function("std", &["x", "axis", "ddof", "keepdims"], 1, |call| spread(call, Statistic::Std)),
    function("norm", &["x", "ord", "axis", "keepdims"], 1, norm),
    function("log_softmax", &["x", "axis"], 1, |call| call.apply(Op::LogSoftmax { axis: call.whole_or("axis", -1)? }, 1)),

    function("cumsum", &["x", "axis"], 1, |call| along(call, Along::Cumsum, None)),
    function("cumprod", &["x", "axis"], 1, |call| along(call, Along::Cumprod, None)),
    function("logcumsumexp", &["x", "axis"], 1, |call| along(call, Along::Logcumsumexp, None)),
    function("sort", &["x", "axis", "kind", "stable"], 1, |call| along(call, Along::Sort, Some(-1))),
    function("argsort", &["x", "axis", "kind", "stable"], 1, |call| along(call, Along::Argsort, Some(-1))),
    function("diff", &["x", "n", "axis"], 1, diff),
    function("searchsorted", &["a", "v", "side"], 2, searchsorted),
    function("take_along_axis", &["x", "index", "axis"], 2, |call| call.apply(Op::TakeAlongAxis { axis: call.whole_or("axis", -1)? }, 2)),

    function("flip", &["x", "axis"], 1, |call| arrange(call, Arranging::Flip(call.optional_axes()?))),
    function("roll", &["x", "shift", "axis"], 2, |call| by_numbers(call, Arranging::Roll(call.optional_axes()?), "shift")),
    function("pad", &["x", "pad_width", "mode", "constant_values"], 2, pad),
    function("tile", &["x", "reps"], 2, |call| by_numbers(call, Arranging::Tile, "reps")),
    function("repeat", &["x", "repeats", "axis"], 2, |call| by_numbers(call, Arranging::Repeat(call.whole("axis")?), "repeats")),
    function("squeeze", &["x", "axis"], 1, |call| arrange(call, Arranging::Squeeze(call.optional_axes()?))),
    function("expand_dims", &["x", "axis"], 2, |call| arrange(call, Arranging::ExpandDims(call.axes("axis")?))),
    function("swapaxes", &["x", "axis1", "axis2"], 3, |call| arrange(call, Arranging::Swapaxes(call.whole_or("axis1", 0)?, call.whole_or("axis2", 1)?))),
    function("moveaxis", &["x", "source", "destination"], 3, |call| arrange(call, Arranging::Moveaxis { from: call.axes("source")?, to: call.axes("destination")? })),
    function("broadcast_to", &["x", "shape"], 2, |call| by_numbers(call, Arranging::BroadcastTo, "shape")),

    function("diag", &["x", "k"], 1, |call| with_offset(call, MatrixOp::Diag, "k")),
    function("diagonal", &["x", "offset", "axis1", "axis2"], 1, |call| between_axes(call, MatrixOp::Diagonal)),
    function("trace", &["x", "offset", "axis1", "axis2"], 1, |call| between_axes(call, MatrixOp::Trace)),
    function("tril", &["x", "k"], 1, |call| with_offset(call, MatrixOp::Tril, "k")),
    function("triu", &["x", "k"], 1, |call| with_offset(call, MatrixOp::Triu, "k")),
    function("outer", &["a", "b"], 2, |call| call.apply(Op::Matrix(MatrixOp::Outer), 2)),
    function("cross", &["a", "b", "axis"], 2, |call| call.apply(Op::Matrix(MatrixOp::Cross { axis: call.whole_or("axis", -1)? }), 2)),
    function("dot", &["a", "b"], 2, |call| call.apply(Op::Matrix(MatrixOp::Dot), 2)),
    function("einsum", &["subscripts", "operands", "optimize"], 2, einsum),

    function("det", &["a"], 1, |call| call.apply(Op::Matrix(MatrixOp::Det), 1)),
    function("slogdet", &["a"], 1, slogdet),
    function("inv", &["a"], 1, |call| call.apply(Op::Matrix(MatrixOp::Inv), 1)),
    function("solve", &["a", "b"], 2, |call| call.apply(Op::Matrix(MatrixOp::Solve), 2)),
    function("solve_triangular", &["a", "b", "trans", "lower", "unit_diagonal"], 2, solve_triangular),
    function("cholesky", &["a", "lower"], 1, cholesky),
];

/// The methods that are no functions, or that mean something else than their namesakes.
pub const METHODS: &[Function] = &[
    function("copy", &["x"], 1, |call| call.apply(Op::Copy, 1)),
    function("ravel", &["x"], 1, |call| call.apply(Op::Reshape(vec![-1]), 1)),
    function("flatten", &["x"], 1, |call| call.apply(Op::Reshape(vec![-1]), 1)),
    function("take", &["x", "index", "axis"], 2, take),
];

fn astype(call: &mut Call) -> Result<Meaning> {
    let x = call.array("x")?;
    let copy = call.push(Op::Copy, &[x])?;
    call.cast(copy, call.required("dtype"))
}

fn full(call: &mut Call, default: f64) -> Result<Meaning> {
    let value = call.array_or("fill_value", default)?;
    let operands = call.with_numbers(value, "shape")?;
    call.give(Op::Make(Making::Full), &operands)
}

fn eye(call: &mut Call) -> Result<Meaning> {
    let rows = call.array("N")?;
    let columns = if call.optional("M").is_some() { call.array("M")? } else { rows };
    let offset = call.array_or("k", 0.0)?;
    call.give(Op::Make(Making::Eye), &[rows, columns, offset])
}

fn arange(call: &mut Call) -> Result<Meaning> {
    let [start, stop] = match call.optional("stop") {
        Some(_) => [call.array("start")?, call.array("stop")?],
        None => [call.constant(0.0)?, call.array("start")?],
    };
    let step = call.array_or("step", 1.0)?;
    call.give(Op::Make(Making::Arange), &[start, stop, step])
}

fn linspace(call: &mut Call) -> Result<Meaning> {
    let operands = [call.array("start")?, call.array("stop")?, call.array_or("num", 50.0)?];
    call.give(Op::Make(Making::Linspace { has_endpoint: call.truth("endpoint", true)? }), &operands)
}

fn len(call: &mut Call) -> Result<Meaning> {
    match &call.required("object").meaning {
        Meaning::List(list) => Ok(Meaning::number(list.items.len() as f64)),
        _ => call.apply(Op::Measure(Measure::Len), 1),
    }
}

fn statistic(call: &Call, statistic: Statistic) -> Result<Op> {
    Ok(Op::Statistic {
        statistic,
        axes: call.optional_axes()?,
        keepdims: call.truth("keepdims", false)?,
    })
}

fn spread(call: &mut Call, kind: Statistic) -> Result<Meaning> {
    let operands = [call.array("x")?, call.array_or("ddof", 0.0)?];
    call.give(statistic(call, kind)?, &operands)
}

fn norm(call: &mut Call) -> Result<Meaning> {
    let order = match call.optional("ord") {
        Some(item) if !matches!(item.meaning, Meaning::Text(_)) => {
            let not_fixed =
                || call.fault(item, "`ord` must be a number that is fixed in the text".to_owned());
            Some(call.writer.constant(item).ok_or_else(not_fixed)?)
        }
        Some(_) => call.choice("ord", &[("fro", None)])?,
        None => None,
    };
    call.apply(statistic(call, Statistic::Norm(order))?, 1)
}

/// Every sort is stable, so its `kind` does not matter.
fn along(call: &mut Call, function: Along, default: Option<isize>) -> Result<Meaning> {
    call.choice("kind", &["stable", "quicksort", "mergesort", "heapsort"].map(|kind| (kind, ())))?;
    let axis = if call.argument("axis").is_some() { call.whole("axis")? } else { default };
    call.apply(Op::Along { function, axis }, 1)
}

fn diff(call: &mut Call) -> Result<Meaning> {
    let order = call.order_or("n", 1)?;
    call.apply(Op::Diff { order, axis: call.whole_or("axis", -1)? }, 1)
}

fn searchsorted(call: &mut Call) -> Result<Meaning> {
    let is_right = call.choice("side", &[("left", false), ("right", true)])?;
    call.apply(Op::Searchsorted { is_right }, 2)
}

fn arrange(call: &mut Call, arranging: Arranging) -> Result<Meaning> {
    call.apply(Op::Arrange(arranging), 1)
}

/// Arranges `x` by the numbers of a parameter.
fn by_numbers(call: &mut Call, arranging: Arranging, parameter: &str) -> Result<Meaning> {
    let x = call.array("x")?;
    let operands = call.with_numbers(x, parameter)?;
    call.give(Op::Arrange(arranging), &operands)
}

fn pad(call: &mut Call) -> Result<Meaning> {
    use Padding::*;
    let modes = [
        ("constant", Constant),
        ("edge", Edge),
        ("wrap", Wrap),
        ("reflect", Reflect),
        ("symmetric", Symmetric),
    ];
    let padding = call.choice("mode", &modes)?;
    let zero = Item::new(Meaning::number(0.0), call.span);
    let mut items = vec![call.required("x")];
    items.extend(before_and_after(call, call.optional("constant_values").unwrap_or(&zero))?);
    let widths = call.required("pad_width");
    if widths.parts().iter().any(|part| matches!(part.meaning, Meaning::List(_))) {
        for pair in widths.parts() {
            items.extend(before_and_after(call, pair)?);
        }
    } else {
        items.extend(before_and_after(call, widths)?);
    }
    let operands =
        items.into_iter().map(|item| call.writer.array(item)).collect::<Result<Vec<_>>>()?;
    call.give(Op::Arrange(Arranging::Pad(padding)), &operands)
}

fn before_and_after<'i>(call: &Call, item: &'i Item) -> Result<[&'i Item; 2]> {
    match item.parts() {
        [both] => Ok([both, both]),
        [before, after] => Ok([before, after]),
        _ => Err(call.writer.mismatch(item, "a number, or a pair `(before, after)`")),
    }
}

fn with_offset(call: &mut Call, op: MatrixOp, parameter: &str) -> Result<Meaning> {
    let operands = [call.array("x")?, call.array_or(parameter, 0.0)?];
    call.give(Op::Matrix(op), &operands)
}

fn between_axes(call: &mut Call, op: fn(isize, isize) -> MatrixOp) -> Result<Meaning> {
    with_offset(call, op(call.whole_or("axis1", 0)?, call.whole_or("axis2", 1)?), "offset")
}

/// The order is always chosen, so `optimize` does not matter.
fn einsum(call: &mut Call) -> Result<Meaning> {
    let item = call.required("subscripts");
    let Meaning::Text(subscripts) = &item.meaning else {
        return Err(call.writer.mismatch(item, "subscripts in quotes, such as \"ij,jk->ik\""));
    };
    let parts = call.required("operands").parts();
    let operands = parts.iter().map(|part| call.writer.array(part)).collect::<Result<Vec<_>>>()?;
    call.give(Op::Matrix(MatrixOp::Einsum((**subscripts).into())), &operands)
}

/// Without an axis, it picks from all the elements in a row.
fn take(call: &mut Call) -> Result<Meaning> {
    let (mut x, index, axis) = (call.array("x")?, call.array("index")?, call.whole("axis")?);
    if axis.is_none() {
        x = call.push(Op::Reshape(vec![-1]), &[x])?;
    }
    call.give(Op::Take { axis: axis.unwrap_or(0) }, &[x, index])
}

fn cholesky(call: &mut Call) -> Result<Meaning> {
    let factor = Op::Matrix(MatrixOp::Cholesky);
    if call.truth("lower", true)? {
        return call.apply(factor, 1);
    }
    let (a, transpose) = (call.array("a")?, Op::Arrange(Arranging::Swapaxes(-2, -1)));
    let steps = [transpose.clone(), factor, transpose];
    steps.into_iter().try_fold(a, |x, op| call.push(op, &[x])).map(Meaning::Node)
}

fn slogdet(call: &mut Call) -> Result<Meaning> {
    let a = call.array("a")?;
    let parts = [
        call.give(Op::Matrix(MatrixOp::DetSign), &[a])?,
        call.give(Op::Matrix(MatrixOp::LogAbsDet), &[a])?,
    ];
    call.writer.new_list(parts.map(|part| Item::new(part, call.span)).into(), true, call.span)
}

fn solve_triangular(call: &mut Call) -> Result<Meaning> {
    let is_transposed = match call.argument("trans").map(|item| &item.meaning) {
        Some(Meaning::Text(_)) => {
            call.choice("trans", &[("N", false), ("T", true), ("C", true)])?
        }
        _ => call.whole_or("trans", 0)? != 0,
    };
    let (is_lower, has_unit_diagonal) =
        (call.truth("lower", false)?, call.truth("unit_diagonal", false)?);
    call.apply(
        Op::Matrix(MatrixOp::SolveTriangular { is_lower, is_transposed, has_unit_diagonal }),
        2,
    )
}
