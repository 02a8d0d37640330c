//! Computes only one triangle of a Hessian, where that saves work.

use super::super::tape::Calculus::{Gate, Plus, Times};
use super::super::tape::Tape;
use super::pattern::Pattern;
use super::sheaf::first_directions;
use crate::costs::derivatives::{LEAST_STRIP, STRIPS, STRIPS_SHARE};
use crate::costs::unrolling::{LEAST_BATCH, MOST_PARTS, SMALL_EXTENTS};
use crate::flat::{AxisUse, Id, Move, Node, Op, Operands};
use crate::graph::Comparison;
use crate::shape::{self, Pick, Shape};

/// How many operations a strip is followed through, in search of a matmul to narrow.
const DEPTH: usize = 6;

/// A value that is symmetric between its last axes and as many before them.
pub struct Symmetric<'a> {
    pub value: Id,
    /// The shape of either lot of axes.
    pub space: &'a [usize],
    /// The leading axes that hold independent problems.
    pub batch: usize,
    /// The first node that was made for it.
    pub first: Id,
}

impl Symmetric<'_> {
    /// The same value from its upper triangle, unless that is no cheaper.
    pub fn halved(&self, tape: &mut Tape) -> Option<Id> {
        if self.is_unrolled(tape) {
            return Some(self.mirrored(tape, self.value));
        }
        let upper = self.in_strips(tape)?;
        let halved = self.mirrored(tape, upper);
        let [work, whole] = [halved, self.value].map(|id| tape.work_since(self.first, id));
        (work < STRIPS_SHARE * whole).then_some(halved)
    }

    /// Whether each element will be a value of its own, so that one which is not used is not computed.
    fn is_unrolled(&self, tape: &Tape) -> bool {
        let parts: usize = tape[self.value].shape[self.batch..].iter().product();
        self.space.iter().max().is_some_and(|most| (2..=SMALL_EXTENTS[0]).contains(most))
            && parts <= MOST_PARTS
            && tape[self.value].size() / parts >= LEAST_BATCH
    }

    /// The first of the axes of its rows.
    fn rows(&self, tape: &Tape) -> usize {
        tape[self.value].shape.len() - 2 * self.space.len()
    }

    /// A few strips of rows, each with zeros in the columns before its first row.
    fn in_strips(&self, tape: &mut Tape) -> Option<Id> {
        let axis = shape::long_axes(self.space).next()?;
        let extent = self.space[axis];
        let height = extent.div_ceil(STRIPS);
        if height * self.space[axis + 1..].iter().product::<usize>() < LEAST_STRIP {
            return None;
        }
        let rows = self.rows(tape) + axis;
        let columns = rows + self.space.len();
        let strip = |start: usize| {
            let strip = part(tape, self.value, rows, [start, height.min(extent - start)], DEPTH);
            let upper = part(tape, strip, columns, [start, extent - start], DEPTH);
            let mut before = tape.shape(upper);
            before[columns] = start;
            let zeros = tape.full(0.0, &before);
            tape.concat(&[zeros, upper], columns)
        };
        let strips = Operands::from_iter((0..extent).step_by(height).map(strip));
        Some(tape.concat(&strips, rows))
    }

    /// The upper triangle of `upper` on both sides.
    fn mirrored(&self, tape: &mut Tape, upper: Id) -> Id {
        let space = self.space;
        let mut axes: Shape = (0..tape[upper].shape.len()).collect();
        axes[self.rows(tape)..].rotate_left(space.len());
        let lower = tape.transpose(upper, &axes);
        let pattern = Pattern::identity(0, space, 0);
        let column = first_directions(tape, &pattern, space, space.iter().product());
        let row = tape.reshape(column, &[space, &vec![1; space.len()]].concat());
        let is_upper = tape.compare(Comparison::LessEqual, row, column);
        let is_lower = tape.not(is_upper);
        // Unlike a selection, gates keep the other triangle from being watched, and so from being computed.
        let (upper, lower) = (tape.gate(is_upper, upper), tape.gate(is_lower, lower));
        tape.sum(upper, lower)
    }
}

/// So many positions of `x` from a start along `axis`, computed from parts of what lies up to `depth` beneath.
fn part(tape: &mut Tape, x: Id, axis: usize, [start, length]: [usize; 2], depth: usize) -> Id {
    let Node { op, mut operands, mut shape, .. } = tape[x].clone();
    let becomes_axis = |usage: AxisUse| {
        usage == AxisUse::Kept(axis) || usage == AxisUse::Picked(Pick::whole(axis))
    };
    let sources = Vec::from_iter(operands.iter().enumerate().filter_map(|(side, &operand)| {
        let mut axes = shape::long_axes(&tape[operand].shape);
        let found = axes.find(|&from| becomes_axis(tape[x].axis_use(&tape.nodes, side, from)))?;
        Some((side, found))
    }));
    let is_followed =
        matches!(op, Op::Move(Move::View(_)) | Op::Matmul | Op::Calculus(Times | Plus | Gate));
    if depth == 0 || !is_followed || sources.is_empty() {
        return tape.part(x, axis, start, length);
    }
    let depth = if op == Op::Matmul { 0 } else { depth - 1 };
    for (side, from) in sources {
        operands[side] = part(tape, operands[side], from, [start, length], depth);
    }
    shape[axis] = length;
    let narrowed = tape.apply(op, &operands, &shape);
    tape.broadcast(narrowed, &shape)
}
