//! The functions that take derivatives.

use super::super::item::Meaning;
use super::{Call, Function, function};
use crate::diagnostic::Result;
use crate::graph::{Op, Operator};

#[rustfmt::skip]
pub const FUNCTIONS: &[Function] = &[
    function("grad", &["y", "x", "head", "order"], 2, grad),
    function("jvp", &["y", "x", "v", "order"], 3, |call| call.of_values(Op::Jvp { order: call.order_or("order", 1)? }, &["x", "y", "v"])),
    function("partials", &["y", "variables", "order"], 3, partials),
    function("jacobian", &["y", "x", "batch"], 2, |call| operator(call, Operator::Jacobian)),
    function("hessian", &["y", "x", "batch"], 2, |call| operator(call, Operator::Hessian)),
    function("laplacian", &["y", "x", "batch"], 2, |call| operator(call, Operator::Laplacian)),
];

fn grad(call: &mut Call) -> Result<Meaning> {
    let order = call.order_or("order", 1)?;
    let [y, x] = [call.value("y")?, call.value("x")?];
    let head = match call.optional("head") {
        Some(_) => call.value("head")?,
        None => call.writer.draft.ones(&call.writer.file.place(call.span))?,
    };
    call.give(Op::Grad { order }, &[x, y, head])
}

fn partials(call: &mut Call) -> Result<Meaning> {
    let order = call.order_or("order", 1)?;
    let y = call.value("y")?;
    let variables = call.writer.list(call.required("variables"))?;
    let place = call.writer.file.place(call.span);
    call.writer.draft.partials(y, &variables, order, &place).map(Meaning::Node)
}

fn operator(call: &mut Call, operator: Operator) -> Result<Meaning> {
    let x = call.required("x");
    if let Meaning::List(_) = x.meaning {
        return Err(call.fault(x, "the variable must be one array".to_owned()).help(
            "make the array the input and unpack it, as in `a, b = x`; or use `partials(y, [a, b], order)`",
        ));
    }
    call.of_values(Op::Operator { operator, batch: call.order_or("batch", 0)? }, &["x", "y"])
}
