//! Warns of text that is legal, but that means something else in Python or is usually a slip.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::code::{Definition, FunctionId};
use super::{File, Span};
use crate::diagnostic::Warning;
use crate::graph::{Draft, NodeId, Op};

/// Follows the names of a program while it is evaluated.
pub struct Mistakes<'t> {
    file: File<'t>,
    /// The slot that each name was last assigned to, outside any function.
    latest_slots: FxHashMap<Arc<str>, usize>,
    /// What functions have read since the outermost loop began, by where that stands.
    reads: BTreeMap<usize, (Span, Option<usize>)>,
    /// For each function, where the next one of the same name begins.
    redefined_at: Vec<Option<usize>>,
    /// For each node so far asked about, whether a derivative goes into it.
    follows_derivative: Vec<bool>,
    /// The starts of the spans that have a warning, since a function's body is evaluated at each call.
    warned: FxHashSet<usize>,
    pub warnings: Vec<Warning>,
}

impl<'t> Mistakes<'t> {
    pub fn new(file: File<'t>, functions: &[Definition<'_>]) -> Self {
        let mut later = FxHashMap::default();
        let next =
            |function: &Definition<'_>| later.insert(function.name.to_owned(), function.start);
        let mut redefined_at: Vec<_> = functions.iter().rev().map(next).collect();
        redefined_at.reverse();
        Mistakes {
            file,
            latest_slots: FxHashMap::default(),
            reads: BTreeMap::new(),
            redefined_at,
            follows_derivative: Vec::new(),
            warned: FxHashSet::default(),
            warnings: Vec::new(),
        }
    }

    fn warn(&mut self, span: Span, message: String, help: String) {
        if self.warned.insert(span.start) {
            self.warnings.push(Warning::new(message, &self.file.place(span), help));
        }
    }

    pub fn assigned_outside(&mut self, name: &Arc<str>, slot: usize) {
        self.latest_slots.insert(name.clone(), slot);
    }

    /// A function reads the name at `span`, from this `slot` outside it or else as an input.
    pub fn read_inside(&mut self, span: Span, slot: Option<usize>) {
        self.reads.insert(span.start, (span, slot));
        let name = self.file.text(span);
        if self.latest_slots.get(name).is_some_and(|&latest| Some(latest) != slot) {
            let meaning = if slot.is_some() { "the earlier value" } else { "an input" };
            self.warn(
                span,
                format!("`{name}` is assigned between this `def` and its call; unlike in Python, this reads {meaning}"),
                format!("make `{name}` a parameter, or move the `def` below the assignment"),
            );
        }
    }

    pub fn began_outermost_loop(&mut self) {
        self.reads.clear();
    }

    /// The next step makes the same calls, after all that this one has assigned.
    pub fn ended_step(&mut self) {
        self.reads.clone().into_values().for_each(|(span, slot)| self.read_inside(span, slot));
    }

    /// A function calls another at `span`, in the course of the program's own call at `outermost`.
    pub fn called_inside(&mut self, span: Span, callee: FunctionId, name: &str, outermost: Span) {
        if self.redefined_at[callee.0].is_some_and(|start| start < outermost.start) {
            self.warn(
                span,
                format!("`{name}` is defined again between this `def` and its call; unlike in Python, this calls the earlier one"),
                format!("move this `def` below the new `{name}`, or give that another name"),
            );
        }
    }

    /// Outside any function, a derivative is taken to the `variable` at `span`.
    pub fn differentiated_to(&mut self, draft: &Draft, variable: NodeId, span: Span) {
        let name = self.file.text(span);
        let is_replaced = draft.has_input(name)
            && !matches!(draft[variable].op, Op::Input(_) | Op::Carried | Op::Row);
        // After a step such as `x = x - f / grad(f, x)`, the new `x` is the one that is meant.
        if is_replaced && !self.follows_derivative(draft, variable) {
            self.warn(
                span,
                format!("this derivative is to the last value assigned to `{name}`, not to the input `{name}`"),
                format!("give the assigned value another name, as in `{name}1 = ...`, and differentiate to the one that you mean"),
            );
        }
    }

    fn follows_derivative(&mut self, draft: &Draft, id: NodeId) -> bool {
        for node in draft.nodes.iter().skip(self.follows_derivative.len()) {
            let inherits = node.operands.iter().any(|id| self.follows_derivative[id.index()]);
            self.follows_derivative.push(inherits || node.op.is_derivative());
        }
        self.follows_derivative[id.index()]
    }
}

/// The warning for `max(a, b)` or `min(a, b)` at `span`, with no keyword. `b` is then the axis.
pub fn axis_by_position(file: File<'_>, function: &str, span: Span) -> Option<Warning> {
    let pairwise = match function {
        "max" => "maximum",
        "min" => "minimum",
        _ => return None,
    };
    Some(Warning::new(
        format!("the second argument of `{function}` is an axis, not a value to compare with"),
        &file.place(span),
        format!("write `{pairwise}(a, b)` to compare, or `axis=` if the axis is meant"),
    ))
}

/// The warning for `torch.max(x, dim)` or `torch.min(x, dim)` at `span`.
pub fn torch_extreme(file: File<'_>, function: &str, span: Span) -> Option<Warning> {
    matches!(function, "max" | "min").then(|| {
        Warning::new(
            format!("here `torch.{function}` gives the values alone, not a pair of values and positions"),
            &file.place(span),
            format!("write `a{function}(x, dim)` for the values, and `arg{function}(x, dim)` for the positions"),
        )
    })
}

/// The warning for a change to the name at `span`, which in Python would also change its `origin`.
pub fn changed_copy(file: File<'_>, span: Span, origin: &str) -> Warning {
    Warning::new(
        format!("unlike in Python, this changes only `{}`, and not {origin}", file.text(span)),
        &file.place(span),
        "use the changed value itself: return it, or collect it with `append`",
    )
}
