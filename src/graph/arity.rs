//! The operands that each written operation must have. Text and Rust give it no others, but a file may.

use super::{Arranging, Making, MatrixOp, NodeId, Op, Selector, Source, Statistic};

impl Source {
    /// Whether a node with this operation and these operands may come next.
    pub fn admits(&self, op: &Op, operands: &[NodeId]) -> bool {
        let exist = operands.iter().all(|id| id.index() < self.nodes.len());
        exist && op.takes(operands.len()) && self.belong_together(op, operands)
    }

    #[expect(clippy::wildcard_enum_match_arm, reason = "most operations take any value")]
    fn belong_together(&self, op: &Op, operands: &[NodeId]) -> bool {
        let operand = |side: usize| &self[operands[side]];
        let is_steps = |side: usize| matches!(operand(side).op, Op::Steps { .. });
        let are_values_but = |other: usize| {
            (0..operands.len()).all(|side| side == other || !operand(side).op.is_structure())
        };
        match op {
            Op::Row => {
                (operand(1).op == Op::Position || is_steps(1))
                    && operand(1).operands.contains(&operands[0])
            }
            Op::Stacked => operand(1).op == Op::Position && are_values_but(1),
            Op::Carried => is_steps(1) && are_values_but(1),
            Op::Loop => {
                let is_own = |side: usize| {
                    operand(side).op == Op::Carried && operand(side).operands[1] == operands[0]
                };
                is_steps(0) && are_values_but(0) && (1..operands.len()).step_by(2).all(is_own)
            }
            Op::Last | Op::Collected { .. } => operand(1).op == Op::Loop && are_values_but(1),
            Op::Define => {
                operand(0).op == Op::Custom
                    && operand(0).operands.len() == operands.len()
                    && are_values_but(0)
            }
            _ => are_values_but(operands.len()),
        }
    }
}

impl Op {
    fn takes(&self, count: usize) -> bool {
        let of_selectors =
            |items: &[Selector]| items.iter().map(|item| item.arity()).sum::<usize>();
        match self {
            Op::Input(_) | Op::Constant(_) => count == 0,
            Op::Copy | Op::Unary(_) | Op::Not | Op::Cast(_) | Op::StopGradient => count == 1,
            Op::Reduce { .. } | Op::Softmax { .. } | Op::LogSoftmax { .. } => count == 1,
            Op::Along { .. } | Op::Diff { .. } | Op::Measure(_) | Op::FullLike(_) => count == 1,
            Op::Reshape(_) | Op::Transpose(_) => count == 1,
            Op::Statistic { statistic: Statistic::Norm(_), .. } => count == 1,
            Op::Statistic { statistic: Statistic::Var | Statistic::Std, .. } => count == 2,
            Op::Binary(_) | Op::Compare(_) | Op::And | Op::Or | Op::Matmul => count == 2,
            Op::Searchsorted { .. } | Op::Take { .. } | Op::TakeAlongAxis { .. } => count == 2,
            Op::BroadcastLike | Op::Operator { .. } | Op::Row | Op::Stacked => count == 2,
            Op::Where | Op::Clip | Op::IndexAdd { .. } | Op::Jvp { .. } => count == 3,
            Op::Concat { .. } | Op::Stack { .. } | Op::Position | Op::Custom | Op::Define => {
                count >= 1
            }
            Op::Steps { .. } => count >= 1,
            Op::Carried | Op::Collected { .. } => count == 2,
            Op::Loop => count % 2 == 1,
            Op::Last => count == 2 || count == 3,
            Op::Grad { .. } => count >= 3 && count % 2 == 1,
            Op::Derived(function) => count == function.parameters().len(),
            Op::Subscript(items) => count == 1 + of_selectors(items),
            Op::Update(items) => count == 2 + of_selectors(items),
            Op::Make(making) => making.takes(count),
            Op::Arrange(arranging) => arranging.takes(count),
            Op::Matrix(op) => op.takes(count),
        }
    }
}

impl Making {
    fn takes(&self, count: usize) -> bool {
        match self {
            Making::Table { .. } => count == 0,
            Making::Arange | Making::Linspace { .. } | Making::Eye => count == 3,
            Making::Full => count >= 1,
            Making::Extents => true,
        }
    }
}

impl Arranging {
    fn takes(&self, count: usize) -> bool {
        use Arranging::*;
        match *self {
            Flip(_) | Squeeze(_) | ExpandDims(_) | Swapaxes(..) | Moveaxis { .. } => count == 1,
            JoinRows(_) => count == 1,
            Unpack { position, count: parts } => count == 1 && position < parts,
            Reshape | BroadcastTo | Roll(_) | Tile | Repeat(_) => count >= 1,
            Pad(_) => count >= 3,
        }
    }
}

impl MatrixOp {
    fn takes(&self, count: usize) -> bool {
        use MatrixOp::*;
        match self {
            Det | DetSign | LogAbsDet | Inv | Cholesky => count == 1,
            Diag | Diagonal(..) | Trace(..) | Tril | Triu | Outer | Cross { .. } | Dot => {
                count == 2
            }
            Solve | SolveTriangular { .. } => count == 2,
            Einsum(_) => true,
        }
    }
}
