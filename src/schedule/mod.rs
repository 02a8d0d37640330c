//! From a plan to all that a call needs: where each buffer lies, how rows are cut among threads, and
//! each sweep's loops, tiles and kernels.
//!
//! The result is plain data, with offsets where the runtime has pointers. The runtime follows them
//! unchecked, so `verify` checks them in debug builds.

#![forbid(unsafe_code)]

mod arrays;
mod bundles;
mod chunks;
mod cutting;
mod kernels;
mod listing;
mod locals;
mod loops;
mod memory;
mod path;
mod replacing;
mod scheduler;
pub mod stages;
mod sweep;
mod tiler;
mod verify;

use gradfuse_jit::Width;

use crate::diagnostic::Result;
use crate::flat::{Flat, Routine};
use crate::fusion::{BufferId, Plan};
use crate::graph::{Fold, NodeId};
use crate::shape::Shape;
pub use arrays::{Conversion, IndexCopy, InputLayout, Layouts, OutputLayout, copy_chunks};
pub use bundles::Bundle;
pub use chunks::{Cuts, MOST_CHUNKS, Vectors, instructions};
pub use kernels::{BoundKernel, SweepOperand};
pub use listing::ListedTile;
pub use memory::{ALIGNMENT, Address, Base};
pub use path::Path;
pub use replacing::written_too_early;
pub use sweep::{DirectOperand, MOST_COLUMNS, Route, Staging, TileRead, TileWrite, TiledSweep};

pub fn schedule(flat: &Flat, plan: &Plan, layouts: &Layouts, width: Width) -> Result<Schedule> {
    let mut scheduler = scheduler::Scheduler::new(flat, plan, layouts, width);
    let conversions = scheduler.place_arrays();
    let indices = scheduler.place_indices()?;
    scheduler.choose_bypasses();
    let groups = scheduler.groups()?;
    let workspace = scheduler.workspace.bytes();
    let scratch = memory::Workspace::pitch(scheduler.scratch);
    Ok(Schedule { width, indices, conversions, groups, workspace, scratch })
}

/// What a call does, in the order of these fields.
pub struct Schedule {
    pub width: Width,
    /// One for each of the plan's index arrays that is an input.
    pub indices: Vec<IndexCopy>,
    pub conversions: Vec<Conversion>,
    /// One for each of the plan's groups.
    pub groups: Vec<ScheduledGroup>,
    /// The bytes that threads share.
    pub workspace: usize,
    /// The bytes that each thread has to itself.
    pub scratch: usize,
}

pub struct ScheduledGroup {
    /// Its offsets in scratch count their elements.
    pub vectors: Vectors,
    pub cuts: Cuts,
    /// One for each step of the group.
    pub steps: Vec<ScheduledStep>,
    pub shared: Vec<SharedResult>,
}

pub enum ScheduledStep {
    Sweep(TiledSweep),
    Matmul(Matmul),
    Routine(RoutineCall),
}

/// A routine, which takes a grid of each operand at a time.
pub struct RoutineCall {
    pub routine: Routine,
    /// The domain of its step.
    pub extents: Shape,
    /// How many of those axes the grids do not span.
    pub outer_axes: usize,
    /// The reads, and then the write.
    pub operands: Vec<GridPath>,
    /// The axis that blocks are cut along.
    pub row_axis: usize,
    /// The written operation, for an error to point at.
    pub written: Option<NodeId>,
}

pub struct GridPath {
    pub path: Path,
    /// The axes of the domain that are its rows and its columns: its core, after the last of the batch.
    pub axes: [usize; 2],
}

pub struct Matmul {
    /// The leading axes, then `m`, `n` and `k`.
    pub extents: Shape,
    /// The left and the right factor of each product that it adds up.
    pub terms: Vec<[Path; 2]>,
    pub product: Path,
    /// The axis that blocks are cut along.
    pub row_axis: usize,
}

/// A dense result that every chunk adds to.
pub struct SharedResult {
    pub buffer: BufferId,
    pub address: Address,
    pub size: usize,
    pub fold: Fold,
}

impl Schedule {
    /// Every kernel, in the order that they run.
    pub fn kernels(&self) -> impl Iterator<Item = &BoundKernel> {
        self.groups.iter().flat_map(|group| &group.steps).flat_map(ScheduledStep::kernels)
    }

    /// Whether any of it is worth sharing among threads.
    pub fn is_parallel(&self) -> bool {
        self.groups.iter().any(|group| group.cuts.chunks() > 1)
            || self.indices.iter().any(|copy| copy_chunks(copy.size) > 1)
            || self.conversions.iter().any(|copy| copy_chunks(copy.walk.size()) > 1)
    }
}

impl ScheduledStep {
    pub fn kernels(&self) -> &[BoundKernel] {
        match self {
            ScheduledStep::Sweep(sweep) => &sweep.kernels,
            ScheduledStep::Matmul(_) | ScheduledStep::Routine(_) => &[],
        }
    }
}
