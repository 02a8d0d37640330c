//! Writes each batch as a step: its domain, its reads and where its results go.

use smallvec::SmallVec;

use super::order::{Batch, Job, Store};
use super::placement::Placement;
use super::position::Position;
use super::sweep::OpenSweep;
use super::writer::StepWriter;
use super::{Access, Destination, Plan, Standing, Step, Work};
use crate::diagnostic::Result;
use crate::flat::{AxisUse, Flat, Folding, Id};
use crate::graph::Fold;
use crate::shape::{self, Pick, Picks};

/// The `standings` are those of the steps in an earlier attempt, if there was one.
pub fn write(
    flat: &Flat,
    placement: &Placement,
    batches: &[Batch],
    standings: Option<&[Standing]>,
) -> Result<Plan> {
    let mut writer = StepWriter::new(flat, placement, standings);
    for batch in batches {
        let step = match batch.stores[0].job {
            Job::Matmul => writer.matmul(batch.stores[0]),
            Job::Compute | Job::Duplicate | Job::Fold(_) => writer.sweep(batch)?,
        };
        writer.plan.steps.push(step);
    }
    Ok(writer.plan)
}

impl StepWriter<'_> {
    fn matmul(&mut self, store: Store) -> Step {
        let node = &self.flat[store.node];
        let rank = node.shape.len();
        let mut domain = self.flat[node.operands[0]].shape.clone();
        domain.insert(rank - 1, node.shape[rank - 1]);
        let read = |(side, &operand): (usize, &Id)| {
            let mut picks = shape::aligned(&domain[..rank], rank);
            picks[rank - 1 - side % 2] = Pick::whole(rank);
            self.access(operand, &Position { picks, windows: SmallVec::new() })
        };
        let reads = node.operands.iter().enumerate().map(read).collect();
        let access = Access::plain(store.buffer, shape::aligned(&node.shape, rank));
        let writes = vec![Destination { access, fold: Some(Fold::Sum) }];
        Step { domain, reads, writes, work: Work::Matmul }
    }

    fn sweep(&mut self, batch: &Batch) -> Result<Step> {
        let originals = batch.stores.iter().filter(|store| store.job != Job::Duplicate);
        let unwritten = originals.map(|store| store.node).collect();
        self.sweep = OpenSweep::new(batch.domain.clone(), unwritten);
        let mut writes = Vec::new();
        for &store in &batch.stores {
            writes.push(self.destination(store));
            let value = self.evaluate(store.swept(self.flat))?;
            let number = self.sweep.number(value);
            self.sweep.expression.results.push(number);
        }
        let OpenSweep { domain, reads, expression, .. } = std::mem::take(&mut self.sweep);
        Ok(Step { domain, reads, writes, work: Work::Sweep(expression) })
    }

    /// Where each position of the swept value goes.
    fn destination(&mut self, store: Store) -> Destination {
        let Store { node, buffer, job } = store;
        let position = Position::identity(&self.flat[store.swept(self.flat)].shape);
        match job {
            Job::Fold(Folding::Reduce(fold)) => {
                let access = Access::plain(buffer, self.kept_picks(node, &position));
                Destination { access, fold: Some(fold) }
            }
            Job::Fold(Folding::Scatter { axis }) => {
                let extent = self.flat[node].shape[axis];
                let (table, index) = self.indexing(node, axis, extent, &position);
                let access = Access { index: Some(index), ..Access::plain(buffer, table.picks) };
                Destination { access, fold: Some(Fold::Sum) }
            }
            Job::Compute | Job::Duplicate | Job::Matmul => {
                Destination { access: Access::plain(buffer, position.picks), fold: None }
            }
        }
    }

    /// The element of the reduction `id` that this position in its operand goes to.
    ///
    /// Later passes may cut an axis that the result does not follow, and take its pieces in any order.
    fn kept_picks(&self, id: Id, position: &Position) -> Picks {
        let node = &self.flat[id];
        let mut picks = vec![Pick::fixed(0); node.shape.len()];
        for (axis, &pick) in position.picks.iter().enumerate() {
            match node.axis_use(&self.flat.nodes, 0, axis) {
                AxisUse::Kept(kept) => picks[kept] = pick,
                AxisUse::Folded => {}
                AxisUse::Picked(_)
                | AxisUse::Placed { .. }
                | AxisUse::Regrouped
                | AxisUse::Indexed => {
                    unreachable!("a reduction keeps or folds each axis")
                }
            }
        }
        picks
    }
}
