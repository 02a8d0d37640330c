//! Writes each batch as a step: its domain, its reads and where its results go.

use std::ops::Range;

use smallvec::SmallVec;

use super::order::{Batch, Job, Store};
use super::placement::Placement;
use super::position::Position;
use super::sweep::OpenSweep;
use super::writer::StepWriter;
use super::{Access, Destination, Plan, Standing, Step, Work};
use crate::diagnostic::Result;
use crate::flat::{AxisUse, Flat, Folding, Id, Routine};
use crate::graph::Fold;
use crate::shape::{self, Pick, Picks, Shape};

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
            Job::Routine(routine) => writer.routine(routine, batch.stores[0]),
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
        Step { float: node.dtype.float, domain, reads, writes, work: Work::Matmul }
    }

    fn routine(&mut self, routine: Routine, store: Store) -> Step {
        let node = &self.flat[store.node];
        let core = routine.core(node.shape.len());
        let batch_axes: Shape =
            shape::long_axes(&node.shape).filter(|axis| !core.contains(axis)).collect();
        let mut domain = Shape::from_elem(1, 2usize.saturating_sub(batch_axes.len()));
        domain.extend(batch_axes.iter().map(|&axis| node.shape[axis]));
        let batch = domain.len();
        let mut cores = Vec::new();
        let mut picks_of = |shape: &[usize], core: Range<usize>| -> Picks {
            let first = domain.len();
            domain.extend_from_slice(&shape[core.clone()]);
            cores.push(first..domain.len());
            let pick = |axis: usize| match batch_axes.iter().rev().position(|&known| known == axis)
            {
                _ if core.contains(&axis) => Pick::whole(first + axis - core.start),
                Some(from_end) => Pick::whole(batch - 1 - from_end),
                None => Pick::fixed(0),
            };
            (0..shape.len()).map(pick).collect()
        };
        let read = |(side, &operand): (usize, &Id)| {
            if let Routine::Chain { extent, .. } = routine {
                return Access::plain(
                    self.listed_places(store.node, extent),
                    picks_of(&[self.flat[operand].size()], 0..1),
                );
            }
            let shape = &self.flat[operand].shape;
            let picks = picks_of(shape, routine.operand_core(side, shape.len()));
            self.access(operand, &Position { picks, windows: SmallVec::new() })
        };
        let reads = node.operands.iter().enumerate().map(read).collect();
        let access = Access::plain(store.buffer, picks_of(&node.shape, core));
        let writes = vec![Destination { access, fold: None }];
        let size =
            node.operands.iter().map(|&id| self.flat[id].size()).fold(node.size(), usize::max);
        let work = Work::Routine { routine, batch, cores, size };
        Step { float: node.dtype.float, domain, reads, writes, work }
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
        let float = batch.stores[0].float;
        Ok(Step { float, domain, reads, writes, work: Work::Sweep(expression) })
    }

    /// Where each position of the swept value goes.
    fn destination(&mut self, store: Store) -> Destination {
        let Store { node, buffer, job, .. } = store;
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
            Job::Compute | Job::Duplicate | Job::Matmul | Job::Routine(_) => {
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
                | AxisUse::Ordered
                | AxisUse::Indexed => {
                    unreachable!("a reduction keeps or folds each axis")
                }
            }
        }
        picks
    }
}
