//! A graph under construction, from text or from Rust, kept within the limits as it grows.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Making, Node, NodeId, Op, Selector, Source, Subscript, Unary};
use crate::diagnostic::{Error, ErrorKind, Place, Result, Warning};
use crate::element::ElementType::{I8, I16, U16, U32, U64};
use crate::limits;

/// A [`Source`] that has no outputs yet.
#[derive(Debug, Default)]
pub struct Draft {
    source: Source,
    inputs: FxHashMap<Arc<str>, NodeId>,
    /// The head of every gradient that was given none.
    ones: Option<NodeId>,
    /// The number of nodes, where one with many operands or numbers counts as several.
    size: usize,
}

/// The refusal of a graph with too many nodes, for which `cause` is to blame.
pub fn too_large(cause: &str) -> Error {
    let message = format!("{cause} takes the graph past the size limit of {} nodes", limits::NODES);
    Error::new(ErrorKind::Limit, message)
}

impl Draft {
    pub fn push(&mut self, op: Op, operands: &[NodeId], place: &Place) -> Result<NodeId> {
        check(&op, operands).map_err(|error| error.at(place))?;
        let numbers = if let Op::Make(making) = &op { making.numbers_held() } else { 0 };
        let size = self.size + 1 + (operands.len() + numbers) / 8;
        if size > limits::NODES {
            return Err(too_large("this operation").at(place));
        }
        self.size = size;
        let (op, operands) =
            if op.order() == Some(0) { (Op::Copy, &operands[1..2]) } else { (op, operands) };
        let id = NodeId(self.source.nodes.len() as u32);
        let node = Node { op, operands: operands.into(), name: None, place: place.clone() };
        self.source.nodes.push(node);
        Ok(id)
    }

    /// The input of this name, made at its first use.
    pub fn input(&mut self, name: &str, place: &Place) -> Result<NodeId> {
        if let Some(&id) = self.inputs.get(name) {
            return Ok(id);
        }
        let id = self.push(Op::Input(self.source.inputs.len()), &[], place)?;
        let shared = Arc::<str>::from(name);
        self.name(id, shared.clone());
        self.inputs.insert(shared, id);
        self.source.inputs.push(name.to_owned());
        Ok(id)
    }

    /// A new input of this `name`, with as many `_` after it as it takes to differ from the others.
    pub fn fresh_input(&mut self, mut name: String, place: &Place) -> Result<NodeId> {
        while self.has_input(&name) {
            name.push('_');
        }
        self.input(&name, place)
    }

    pub fn has_input(&self, name: &str) -> bool {
        self.inputs.contains_key(name)
    }

    pub fn warn(&mut self, warnings: impl IntoIterator<Item = Warning>) {
        self.source.warnings.extend(warnings);
    }

    pub fn name(&mut self, id: NodeId, name: Arc<str>) {
        self.source.nodes[id.index()].name = Some(name);
    }

    /// The head of a gradient that was given none. It is one node, so that reverse passes can be shared.
    pub fn ones(&mut self, place: &Place) -> Result<NodeId> {
        match self.ones {
            Some(id) => Ok(id),
            None => self.push(Op::Constant(1.0), &[], place).map(|id| *self.ones.insert(id)),
        }
    }

    /// Stacks every distinct partial of this order, in dictionary order.
    pub fn partials(
        &mut self,
        y: NodeId,
        variables: &[NodeId],
        order: usize,
        place: &Place,
    ) -> Result<NodeId> {
        check_order("the order", order).map_err(|error| error.at(place))?;
        if variables.is_empty() {
            let message = "`partials` needs at least one variable";
            return Err(Error::new(ErrorKind::Program, message).at(place));
        }
        // There are (variables + order choose order) partials up to this order.
        let count: f64 = (1..=order).map(|k| (variables.len() + k) as f64 / k as f64).product();
        if count > (limits::NODES - self.size) as f64 {
            let cause = format!("`partials` of order {order} in {} variables", variables.len());
            return Err(too_large(&cause).at(place));
        }
        let ones = self.ones(place)?;
        // Each partial of the order reached, and the first variable that may follow it.
        let mut level = vec![(y, 0)];
        for _ in 0..order {
            for (prefix, first) in std::mem::take(&mut level) {
                for (position, &x) in variables.iter().enumerate().skip(first) {
                    let partial = self.push(Op::Grad { order: 1 }, &[x, prefix, ones], place)?;
                    level.push((partial, position));
                }
            }
        }
        let parts: Vec<_> = level.into_iter().map(|(partial, _)| partial).collect();
        self.push(Op::Stack { axis: 0 }, &parts, place)
    }

    /// The whole graph, with these outputs.
    pub fn finish(self, outputs: Vec<(String, NodeId)>) -> Source {
        Source { outputs, ..self.source }
    }

    /// Refuses outputs that could not be told apart by name.
    pub fn check_outputs<'a>(outputs: impl IntoIterator<Item = (&'a str, Place)>) -> Result<()> {
        let mut seen = FxHashSet::default();
        match outputs.into_iter().find(|&(name, _)| !seen.insert(name)) {
            Some((name, place)) => {
                let message = format!("two outputs are named `{name}`");
                Err(Error::new(ErrorKind::Program, message).at(&place))
            }
            None => Ok(()),
        }
    }
}

impl std::ops::Deref for Draft {
    type Target = Source;

    fn deref(&self) -> &Source {
        &self.source
    }
}

/// Finds what is wrong with a node whatever the shapes turn out to be.
#[expect(clippy::wildcard_enum_match_arm, reason = "lowering checks the rest, with shapes")]
fn check(op: &Op, operands: &[NodeId]) -> Result<()> {
    let malformed = |message: &str| Err(Error::new(ErrorKind::Program, message));
    let stands_still =
        |item: &Selector| matches!(item, Selector::Constant(Subscript::Slice { step: 0, .. }));
    match op {
        Op::Grad { .. } if operands.len() == 1 => {
            malformed("a gradient needs at least one value to differentiate")
        }
        Op::Grad { order } | Op::Jvp { order } => check_order("the order", *order),
        Op::Cast(I8 | I16 | U16 | U32 | U64) => {
            malformed("an integer that is cast to must be `U8`, `I32` or `I64`")
        }
        Op::Make(Making::Table { numbers, shape })
            if shape.iter().try_fold(1, |size: usize, &extent| size.checked_mul(extent))
                != Some(numbers.len()) =>
        {
            malformed(&format!("{} numbers do not fill the shape {shape:?}", numbers.len()))
        }
        Op::Diff { order, .. } => check_order("the order of `diff`", *order),
        Op::Unary(Unary::Polygamma(order)) => {
            check_order("the order of `polygamma`", *order as usize)
        }
        Op::Reshape(axes) | Op::Transpose(Some(axes)) | Op::Reduce { axes: Some(axes), .. }
            if axes.len() > limits::RANK =>
        {
            let message =
                format!("{} axes are past the rank limit of {}", axes.len(), limits::RANK);
            Err(Error::new(ErrorKind::Limit, message))
        }
        Op::Subscript(items) | Op::Update(items) if items.iter().any(stands_still) => {
            malformed("the step of a slice cannot be 0")
        }
        Op::Concat { .. } if operands.is_empty() => malformed("`concat` needs at least one array"),
        Op::Stack { .. } if operands.is_empty() => malformed("`stack` needs at least one array"),
        Op::Position if operands.is_empty() => malformed("`vmap` needs at least one array"),
        Op::Steps { .. } if operands.is_empty() => malformed("a loop needs at least one array"),
        _ => Ok(()),
    }
}

fn check_order(what: &str, order: usize) -> Result<()> {
    if order > limits::ORDER {
        let message = format!("{what} is past the limit of {}", limits::ORDER);
        return Err(Error::new(ErrorKind::Limit, message));
    }
    Ok(())
}
