//! Runs one block of a routine: finds the grids of its operands at each position of the batch.

use super::chains;
use super::frame::Block;
use super::grid::{Grid, GridMut, Lattice, Size};
use super::lines::{self, Keys};
use super::matrices::Matrices;
use crate::diagnostic::Result;
use crate::element::{ElementType, Real};
use crate::flat::Routine;
use crate::flat::index;
use crate::flat::indexed::IndexedAxis;
use crate::schedule::{GridPath, RoutineCall};
use crate::shape::Shape;

/// The operands of a routine at one position along its outer axes.
struct Operands<'a, T> {
    call: &'a RoutineCall,
    block: &'a Block<'a, T>,
    /// Those of the block.
    extents: &'a [usize],
    position: Shape,
}

#[inline(never)]
pub fn run<T: Real>(call: &RoutineCall, block: &Block<T>) {
    let mut extents = call.extents.clone();
    extents[call.row_axis] = block.rows.len();
    let outer = &extents[..call.outer_axes];
    let mut matrices = Matrices::default();
    for number in 0..outer.iter().product() {
        let operands =
            Operands { call, block, extents: &extents, position: index::unravel(number, outer) };
        if let Err(error) = operands.run(&mut matrices) {
            let place = call.written.map(|written| &block.frame.source[written].place);
            return block
                .frame
                .halt
                .fail(place.into_iter().fold(error, |error, place| error.at(place)));
        }
        let Size { rows, columns } = operands.size(call.operands.len() - 1);
        if block.must_stop_after(rows * columns) {
            return;
        }
    }
}

impl<T: Real> Operands<'_, T> {
    fn run(&self, matrices: &mut Matrices) -> Result<()> {
        let is_whole =
            self.call.operands.iter().any(|it| it.path.address.element == ElementType::I64);
        let keys = |side| Keys { grid: self.read::<T>(side), is_whole };
        match self.call.routine {
            Routine::Cumsum { is_reversed: false, .. } => {
                lines::cumsum::<T>(self.read(0), self.result())
            }
            Routine::Cumsum { is_reversed: true, .. } => {
                lines::cumsum::<T>(self.read(0).mirrored(), self.result().mirrored())
            }
            Routine::Argsort { .. } => lines::argsort(keys(0), self.result())?,
            Routine::Search { is_right } => {
                lines::search(keys(0), keys(1), is_right, self.result())
            }
            Routine::Check { axis, extent, .. } => {
                lines::check(keys(0), IndexedAxis { axis, extent }, self.result())?
            }
            Routine::Chain { extent, .. } => chains::link(self.read(0), extent, self.result()),
            Routine::SumChains => {
                chains::sum::<T>([self.read(0), self.read(1)], self.read(2), self.result())
            }
            Routine::Lu => matrices.lu::<T>(self.read(0), self.result())?,
            Routine::Cholesky => matrices.cholesky::<T>(self.read(0), self.result())?,
            Routine::Solve { factors, is_transposed } => matrices.solve::<T>(
                factors,
                is_transposed,
                [self.read(0), self.read(1)],
                self.result(),
            )?,
        }
        Ok(())
    }

    fn size(&self, side: usize) -> Size {
        let [rows, columns] = self.call.operands[side].axes.map(|axis| self.extents[axis]);
        Size { rows, columns }
    }

    fn lattice<E>(&self, side: usize) -> Lattice<E> {
        let GridPath { path, axes } = &self.call.operands[side];
        assert_eq!(size_of::<E>(), path.address.element.bytes());
        let start = self.block.locate(path, self.call.row_axis, self.position.iter());
        let [row_stride, column_stride] = axes.map(|axis| path.strides[axis]);
        Lattice { start, row_stride, column_stride }
    }

    fn read<E: Copy>(&self, side: usize) -> Grid<E> {
        // SAFETY: the path lies inside its buffer over the whole extents, and any bits are a number.
        unsafe { Grid::new(self.lattice(side), self.size(side)) }
    }

    fn result<E: Copy>(&self) -> GridMut<E> {
        let side = self.call.operands.len() - 1;
        // SAFETY: as for `read`. The block has its part of the result to itself.
        unsafe { GridMut::new(self.lattice(side), self.size(side)) }
    }
}
