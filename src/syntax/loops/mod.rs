//! `for`, and the lists that grow in one.

mod parse;
mod run;
mod series;

use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Span;
use super::code::Variable;
pub use parse::Enclosing;
pub use run::Running;
pub use series::Series;

/// What the first line of a loop says, and what its body has turned out to assign.
pub struct Header {
    iterable: Iterable,
    assigned: Vec<Assigned>,
    positions: Positions,
    /// How many instructions one step runs.
    instruction_count: usize,
}

/// Where each name is among those that a loop assigns.
type Positions = FxHashMap<Rc<str>, usize>;

enum Iterable {
    /// A list or an array, which is on the stack.
    Given,
    Zip(Vec<Iterable>),
    Enumerate(Box<Iterable>),
}

/// A name that is given a value inside a loop.
struct Assigned {
    name: Rc<str>,
    /// What dumps call it.
    label: Arc<str>,
    span: Span,
    /// Where the value is that it had before the loop, if it had one.
    earlier: Option<Variable>,
    /// How many of the loops around this one may be carrying that value.
    carriers: usize,
    is_appended_to: bool,
}

impl Iterable {
    fn has_counter(&self) -> bool {
        match self {
            Iterable::Given => false,
            Iterable::Zip(parts) => parts.iter().any(Iterable::has_counter),
            Iterable::Enumerate(_) => true,
        }
    }

    /// How many lists or arrays it has.
    fn count(&self) -> usize {
        match self {
            Iterable::Given => 1,
            Iterable::Zip(parts) => parts.iter().map(Iterable::count).sum(),
            Iterable::Enumerate(part) => part.count(),
        }
    }
}
