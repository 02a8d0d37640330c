//! The plan as data: buffers, the steps that fill them, and the groups of those.

use std::ops::Range;

use gradfuse_jit::ir;
use smallvec::SmallVec;

use super::Window;
use crate::element::{DType, ElementType};
use crate::flat::{Id, Reading, Routine};
use crate::graph::Fold;
use crate::shape::{Picks, Shape, Strides};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StorageId(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BufferId(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StepId(pub usize);

/// A piece of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    Input(Reading),
    Output(usize),
    /// [`Plan::constants`], which each step has in its own dtype.
    Constants,
    /// It takes no memory: each of these many elements is its own offset.
    Positions(usize),
    /// This many elements, which live for part of a call.
    Temporary(usize),
}

/// Why a value is in memory, which is why fusion stopped there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// It is an input or a constant.
    Given,
    Output,
    /// It is a reduction or a scatter, and is complete only after its sweep.
    Reduced,
    /// A matmul reads or writes it.
    Matmul,
    /// A routine reads or writes it.
    Routine,
    /// A kernel of another dtype reads it.
    Converted,
    /// `take` picks from it.
    Indexed,
    /// It is reshaped in a way that strides cannot express.
    Reshaped,
    /// Its parts are too many or too costly to compute in place.
    Joined,
    /// It is smaller than the sweep that uses it.
    Hoisted,
    /// It is costly, and is read at several positions.
    Shifted,
    /// It is costly, and a later kernel needs it too.
    Reused,
    /// The engine does not fuse.
    Unfused,
}

/// An array in some storage. Reshapes and the parts of a `concat` share theirs.
#[derive(Clone, Debug)]
pub struct Buffer {
    pub storage: StorageId,
    pub element: ElementType,
    pub shape: Shape,
    /// In elements, as the strides are.
    pub offset: isize,
    pub strides: Strides,
    /// The value that it holds; `None` for the 1 that marks the inside of a window.
    pub node: Option<Id>,
    pub reason: Reason,
}

/// Where each position of a step's domain lies in a buffer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    pub buffer: BufferId,
    /// One for each axis of the buffer. The axis after the domain's last is the value of `index`.
    pub picks: Picks,
    /// A read is 0 outside these. Along a window's axis, picks count the positions inside it.
    pub windows: SmallVec<[Window; 1]>,
    pub index: Option<Indexing>,
}

/// Where each position of a step's domain lies in an array of indices.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Indexing {
    /// A position in [`Plan::indices`].
    pub array: usize,
    pub picks: Picks,
}

/// An array of indices, which is checked and made row-major before the group of any step that uses it.
#[derive(Clone, Debug)]
pub struct IndexArray {
    /// A node that uses it.
    pub user: Id,
    pub node: Id,
    /// The extent of the axis that it indexes.
    pub extent: usize,
    /// The places that it names.
    pub buffer: BufferId,
    /// It is an input, and is copied there before any step runs.
    pub is_given: bool,
}

#[derive(Clone, Debug)]
pub struct Destination {
    pub access: Access,
    /// How the positions that share an element combine, if any do.
    pub fold: Option<Fold>,
}

/// What a sweep computes at each position.
#[derive(Clone, Debug, Default)]
pub struct Expression {
    /// `Read(n)` is the step's n-th read.
    pub instructions: Vec<ir::Instruction>,
    /// The node that each instruction was written for.
    pub nodes: Vec<Id>,
    /// The value for each of the step's writes.
    pub results: Vec<ir::Value>,
}

#[derive(Clone, Debug)]
pub enum Work {
    Sweep(Expression),
    /// The domain is the leading axes, then `m`, `n` and `k`. Each two reads are a product, and the one
    /// write is the sum of those.
    Matmul,
    /// The domain is the `batch`, of two or more axes, and then the `cores` of the reads and of the one
    /// write, which share no axis. `size` is that of the largest of those.
    Routine {
        routine: Routine,
        batch: usize,
        cores: Vec<Range<usize>>,
        size: usize,
    },
}

/// One pass over an index space.
#[derive(Clone, Debug)]
pub struct Step {
    /// What it computes in. A sweep converts the buffers that hold anything else.
    pub float: DType,
    pub domain: Shape,
    pub reads: Vec<Access>,
    pub writes: Vec<Destination>,
    pub work: Work,
}

/// A buffer, and the axis of it along which a group's rows lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rows {
    pub buffer: BufferId,
    pub axis: usize,
}

/// Steps of one dtype that a thread takes one block of rows through, before it starts on the next block.
#[derive(Clone, Debug, Default)]
pub struct Group {
    pub steps: Vec<StepId>,
    /// The row axis of each step's domain. A step on its own has none, and may be split along any axis.
    pub row_axes: Vec<usize>,
    /// The buffers that nothing outside the group uses, sorted. One block of each exists.
    pub locals: Vec<Rows>,
    /// Where the row axis is an inner one in memory, the rows that make a block's runs long enough.
    pub least_rows: usize,
    /// The row axis is innermost in one of the group's large arrays.
    pub has_rows_inside: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub storages: Vec<Storage>,
    pub buffers: Vec<Buffer>,
    /// Numbers that kernels read from memory, so that their code does not depend on them.
    pub constants: Vec<f64>,
    pub indices: Vec<IndexArray>,
    pub steps: Vec<Step>,
    /// In the order that they run, which is not always that of `steps`.
    pub groups: Vec<Group>,
}

impl Step {
    /// The positions that it visits. For a routine, those of its largest operand.
    pub fn size(&self) -> usize {
        if let Work::Routine { size, .. } = self.work { size } else { self.domain.iter().product() }
    }

    /// The axes that its positions may be cut along.
    pub fn independent_axes(&self) -> Range<usize> {
        match self.work {
            // Neither needs its positions in any order.
            Work::Sweep(_) | Work::Matmul => 0..self.domain.len(),
            Work::Routine { batch, .. } => 0..batch,
        }
    }

    /// The reads, then the writes.
    pub fn accesses(&self) -> impl Iterator<Item = &Access> {
        self.reads.iter().chain(self.writes.iter().map(|write| &write.access))
    }
}

impl Access {
    pub(super) fn plain(buffer: BufferId, picks: Picks) -> Access {
        Access { buffer, picks, windows: SmallVec::new(), index: None }
    }

    /// Whether the position in the buffer moves with this axis of the domain, indices aside.
    pub fn follows(&self, axis: usize) -> bool {
        self.picks.iter().any(|pick| pick.axis == Some(axis))
    }
}

impl Group {
    /// The row axis of `buffer`, if it is local to the group.
    pub fn local_axis(&self, buffer: BufferId) -> Option<usize> {
        let found = self.locals.binary_search_by_key(&buffer, |local| local.buffer).ok()?;
        Some(self.locals[found].axis)
    }
}

impl Buffer {
    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }
}

impl Plan {
    /// If these rows cut a temporary into equal runs, and each stays inside its own: the length of a run.
    pub fn row_length(&self, Rows { buffer, axis }: Rows) -> Option<usize> {
        let Buffer { storage, shape, strides, .. } = &self[buffer];
        let length = usize::try_from(strides[axis]).ok()?;
        let is_cut =
            self.storages[storage.0] == Storage::Temporary(length.checked_mul(shape[axis])?);
        is_cut.then_some(length)
    }

    /// The memory that `step` moves for each element of a buffer.
    pub fn element_bytes(&self, id: BufferId, step: &Step) -> usize {
        match self.storages[self[id].storage.0] {
            Storage::Positions(_) => 0,
            Storage::Constants => step.float.bytes(),
            Storage::Input(_) | Storage::Output(_) | Storage::Temporary(_) => {
                self[id].element.bytes()
            }
        }
    }

    /// The indices that the accesses of a step go by.
    pub fn index_buffers(&self, step: &Step) -> impl Iterator<Item = BufferId> {
        step.accesses().filter_map(|access| Some(self.indices[access.index.as_ref()?.array].buffer))
    }

    /// Whether any step reads each storage.
    pub fn storages_read(&self) -> Vec<bool> {
        let mut is_read = vec![false; self.storages.len()];
        for read in self.steps.iter().flat_map(|step| &step.reads) {
            is_read[self[read.buffer].storage.0] = true;
        }
        is_read
    }
}

impl std::ops::Index<BufferId> for Plan {
    type Output = Buffer;

    fn index(&self, id: BufferId) -> &Buffer {
        &self.buffers[id.0]
    }
}

impl std::ops::Index<StepId> for Plan {
    type Output = Step;

    fn index(&self, id: StepId) -> &Step {
        &self.steps[id.0]
    }
}
