//! What the text says of a value besides its numbers: the type that it was cast to, and whether it is a mask.
//!
//! Lowered nodes cannot tell, since a comparison of constants is a constant like any other.

use rustc_hash::FxHashMap;

use super::InputType;
use crate::element::ElementType;
use crate::graph::{Along, Arranging, Binary, Derived, Making, Node, NodeId, Op, Padding};
use crate::graph::{MatrixOp, Reduction, Source, Unary};

type Kind = Option<ElementType>;

/// The kind of a node, given those of the earlier ones.
type Rule<'a> = &'a dyn Fn(&Node, &[Kind]) -> Kind;

/// For each written node.
pub struct Kinds {
    /// The kind that it has in every step of its loops.
    pub always: Vec<Kind>,
    /// The one that it has in some step.
    sometimes: Vec<Kind>,
}

impl Kinds {
    /// The type of each value, where that is not the dtype of its arithmetic.
    pub fn asked(source: &Source) -> Kinds {
        Kinds::by(source, &asked_type)
    }

    /// `Bool` for each mask.
    pub fn masks(source: &Source, inputs: &[InputType]) -> Kinds {
        Kinds::by(source, &|node, earlier| mask_type(node, earlier, inputs))
    }

    fn by(source: &Source, rule: Rule) -> Kinds {
        let always = settled(source, rule, |held, next| held.filter(|_| held == next));
        Kinds { always, sometimes: settled(source, rule, Option::or) }
    }

    /// The kind that `id` has in some steps, but not in all.
    pub fn changing(&self, id: NodeId) -> Kind {
        self.sometimes[id.index()].filter(|_| self.always[id.index()].is_none())
    }
}

/// The kind of each node. That of a carry is `joined` with that of its next value, until none changes.
fn settled(source: &Source, rule: Rule, joined: fn(Kind, Kind) -> Kind) -> Vec<Kind> {
    let mut carries: FxHashMap<NodeId, Kind> = FxHashMap::default();
    loop {
        let known = carries.len();
        let mut kinds: Vec<Kind> = Vec::with_capacity(source.nodes.len());
        for (id, node) in source.ids().zip(&source.nodes) {
            kinds.push(carries.get(&id).copied().unwrap_or_else(|| rule(node, &kinds)));
            let pairs = node.carries();
            for &[carried, next] in pairs {
                let held = kinds[carried.index()];
                let both = joined(held, kinds[next.index()]);
                carries.extend((both != held).then_some((carried, both)));
            }
        }
        if carries.len() == known {
            return kinds;
        }
    }
}

/// The kind that all the `operands` have.
fn common(operands: &[NodeId], earlier: &[Kind]) -> Kind {
    operands.iter().map(|id| earlier[id.index()]).reduce(|a, b| a.filter(|_| a == b))?
}

/// The operands whose elements `node` only moves or replaces.
#[expect(clippy::wildcard_enum_match_arm, reason = "all else computes new elements")]
fn moved(node: &Node) -> &[NodeId] {
    match node.op {
        Op::Copy
        | Op::StopGradient
        | Op::Row
        | Op::Stacked
        | Op::Carried
        | Op::Last
        | Op::Collected { .. }
        | Op::Reshape(_)
        | Op::Transpose(_)
        | Op::Subscript(_)
        | Op::Update(_)
        | Op::BroadcastLike
        | Op::Arrange(_)
        | Op::Take { .. }
        | Op::TakeAlongAxis { .. }
        | Op::Along { function: Along::Sort, .. } => &node.operands[..1],
        Op::Concat { .. } | Op::Stack { .. } => &node.operands,
        _ => &[],
    }
}

#[expect(clippy::wildcard_enum_match_arm, reason = "all else has the type of what it moves")]
fn asked_type(node: &Node, earlier: &[Kind]) -> Kind {
    match node.op {
        Op::Cast(element) => Some(element),
        Op::Reduce { reduction: Reduction::Argmax | Reduction::Argmin, .. }
        | Op::Along { function: Along::Argsort, .. }
        | Op::Searchsorted { .. } => Some(ElementType::I64),
        // Padding may be any number.
        Op::Arrange(Arranging::Pad(Padding::Constant)) => None,
        _ => common(moved(node), earlier),
    }
}

#[expect(clippy::wildcard_enum_match_arm, reason = "all else is a mask if what it moves is")]
fn mask_type(node: &Node, earlier: &[Kind], inputs: &[InputType]) -> Kind {
    let if_boolean = |element| (element == ElementType::Bool).then_some(element);
    match node.op {
        Op::Input(position) => if_boolean(inputs[position].element),
        Op::Cast(element) => if_boolean(element),
        Op::Compare(_) | Op::And | Op::Or | Op::Not => Some(ElementType::Bool),
        Op::Derived(Derived::IsNan | Derived::IsFinite)
        | Op::Reduce { reduction: Reduction::Any | Reduction::All, .. } => Some(ElementType::Bool),
        Op::Binary(Binary::Mul | Binary::Maximum | Binary::Minimum)
        | Op::Unary(Unary::Abs)
        | Op::Matrix(MatrixOp::Outer) => common(&node.operands, earlier),
        Op::Where => common(&node.operands[1..], earlier),
        Op::FullLike(_)
        | Op::Make(Making::Full)
        | Op::Diff { .. }
        | Op::Matrix(MatrixOp::Diag | MatrixOp::Diagonal(..) | MatrixOp::Tril | MatrixOp::Triu)
        | Op::Reduce { reduction: Reduction::Max | Reduction::Min, .. } => {
            common(&node.operands[..1], earlier)
        }
        _ => common(moved(node), earlier),
    }
}
