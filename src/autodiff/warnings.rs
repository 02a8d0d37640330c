//! The warnings for derivatives that are legal, but usually mistakes.

use rustc_hash::FxHashSet;

use crate::diagnostic::Warning;
use crate::graph::{Binary, NodeId, Op, Source, Unary};

pub struct Warnings<'a> {
    source: &'a Source,
    /// Those with a warning about row sums.
    lines: FxHashSet<String>,
    pub found: Vec<Warning>,
}

impl<'a> Warnings<'a> {
    pub fn new(source: &'a Source) -> Self {
        Warnings { source, lines: FxHashSet::default(), found: Vec::new() }
    }

    /// Whether the written `grad` is of a multiple of another to the same variable, and was given no head.
    pub fn repeats_with_no_head(&self, id: NodeId) -> bool {
        let source = self.source;
        let &[x, mut y, head] = &*source[id].operands else { return false };
        while let Some(unscaled) = unscaled(source, y) {
            y = unscaled;
        }
        matches!(source[y].op, Op::Grad { order: 1 })
            && source[y].operands[0] == x
            && source[head].op == Op::Constant(1.0)
    }

    pub fn of_row_sums(&mut self, id: NodeId) {
        let warning = Warning::new(
            "the elements of the variable mix, so an order above 1 gives the row sums of a Hessian, not its diagonal",
            &self.source[id].place,
            "write `hessian(y, x)` or `laplacian(y, x)`; give a second `grad` a `head` for a Hessian-vector product; with `g = grad(y, x)`, an element of the diagonal is `grad(g[i], x)[i]`",
        );
        // `partials` is many derivatives in one place.
        if self.lines.insert(self.source[id].place.to_string()) {
            self.found.push(warning);
        }
    }

    pub fn if_unused(&mut self, id: NodeId) {
        let source = self.source;
        let x = source[id].operands[0];
        if matches!(source[x].op, Op::Input(_)) {
            return;
        }
        let mut open: Vec<NodeId> = source[id].operands[1..].iter().step_by(2).copied().collect();
        let mut seen = FxHashSet::default();
        while let Some(next) = open.pop() {
            if next == x {
                return;
            }
            if next > x && seen.insert(next) {
                open.extend_from_slice(&source[next].operands);
            }
        }
        let name =
            source[x].name.as_ref().map_or("the variable".into(), |name| format!("`{name}`"));
        self.found.push(Warning::new(
            format!("this derivative is zero: the differentiated value does not use {name}"),
            &source[id].place,
            format!("compute the differentiated value from {name}, or differentiate to what {name} comes from"),
        ));
    }
}

/// The operand that a written value is a constant multiple of, as a force is of a gradient.
fn unscaled(source: &Source, id: NodeId) -> Option<NodeId> {
    let is_constant = |id: NodeId| matches!(source[id].op, Op::Constant(_));
    match (&source[id].op, &*source[id].operands) {
        (Op::Copy | Op::Unary(Unary::Negative), &[value]) => Some(value),
        (Op::Binary(Binary::Mul | Binary::Div), &[value, by]) if is_constant(by) => Some(value),
        (Op::Binary(Binary::Mul), &[by, value]) if is_constant(by) => Some(value),
        _ => None,
    }
}
