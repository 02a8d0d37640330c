//! Runs one block of a sweep: walks its tiles, and calls its kernels on each.

use std::ops::Range;
use std::sync::Arc;

use gradfuse_jit::{Code, Operand};
use smallvec::SmallVec;

use super::frame::Block;
use super::grid::Size;
use super::scatter;
use super::tile::{Tile, operand, zeros};
use crate::element::Real;
use crate::schedule::{DirectOperand, ListedTile, TiledSweep};

/// `code` has an entry for each of the sweep's kernels, in order.
#[inline]
pub fn run<T: Real>(sweep: &TiledSweep, code: &[Arc<Code>], block: &Block<T>) {
    let Some(mut direct) = sweep.direct.as_deref() else { return run_tiles(sweep, code, block) };
    let resolve = |&DirectOperand { ref address, offset, step, row_stride }| {
        let start =
            block.resolve::<T>(address).wrapping_offset(offset + block.rows.start as isize * step);
        operand(start, row_stride)
    };
    let rows = sweep.positions(0, &block.rows).len();
    let columns = sweep.positions(1, &block.rows).len();
    for (kernel, code) in sweep.kernels.iter().zip(code) {
        let (own, rest) = direct.split_at(kernel.reads.len() + kernel.writes.len());
        direct = rest;
        call(sweep, block, code, own.iter().map(resolve), Size { rows, columns });
        if block.must_stop_after(rows * columns) {
            return;
        }
    }
}

#[inline(never)]
fn run_tiles<T: Real>(sweep: &TiledSweep, code: &[Arc<Code>], block: &Block<T>) {
    let axis = sweep.split.axis;
    if let Some(tiles) = &sweep.listed
        && sweep.positions(axis, &block.rows).len() == sweep.axes[axis].extent
    {
        return run_listed(sweep, tiles, code, block);
    }
    let mut ranges: SmallVec<[Range<usize>; 6]> = SmallVec::new();
    (0..sweep.axes.len()).for_each(|axis| ranges.push(sweep.first_tile(axis, &block.rows)));
    let mut repeats_along = None;
    scatter::begin(sweep, block);
    while !block.frame.halt.is_due() {
        let tile = Tile { sweep, block, ranges: &ranges, repeats_along };
        run_tile(&tile, code);
        let Size { rows, columns } = tile.kernel_size();
        block.must_stop_after(rows * columns * sweep.kernels.len());
        let Some(axis) = sweep.next_tile(&mut ranges, &block.rows) else {
            return scatter::end(sweep, block);
        };
        repeats_along = sweep.repeated.filter(|&repeated| repeated == axis);
    }
}

/// The block has all the rows of the sweep.
fn run_listed<T: Real>(
    sweep: &TiledSweep,
    tiles: &[ListedTile],
    code: &[Arc<Code>],
    block: &Block<T>,
) {
    let paths = sweep.slots().filter_map(|slot| sweep.path(slot));
    let mut origins = SmallVec::<[(*mut T, isize); 64]>::new();
    for path in paths {
        origins.push((block.resolve(&path.address), path.strides[sweep.axes.len() - 2]));
    }
    for &ListedTile { rows, columns, ref offsets } in tiles {
        let of_slot = |slot| {
            let position = sweep.position(slot);
            let (origin, row_stride) = origins[position];
            offsets[position].map_or(operand(zeros::<T>(), 0), |offset| {
                operand(origin.wrapping_offset(offset), row_stride)
            })
        };
        for (kernel, code) in sweep.kernels.iter().zip(code) {
            call(sweep, block, code, kernel.slots().map(of_slot), Size { rows, columns });
        }
        if block.must_stop_after(rows * columns * sweep.kernels.len()) {
            return;
        }
    }
}

#[inline]
fn run_tile<T: Real>(tile: &Tile<T>, code: &[Arc<Code>]) {
    tile.sweep.read_bundles.iter().for_each(|bundle| tile.copy_bundle(bundle));
    if let [kernel] = &*tile.sweep.kernels {
        let operands = kernel.slots().map(|slot| tile.prepare(slot));
        call(tile.sweep, tile.block, &code[0], operands, tile.kernel_size());
    } else {
        run_kernels(tile, code);
    }
    tile.sweep.writes.iter().for_each(|write| tile.finish(write));
    tile.sweep.write_bundles.iter().for_each(|bundle| tile.copy_bundle(bundle));
}

/// Prepares each slot once, however many of the kernels use it.
#[inline(never)]
fn run_kernels<T: Real>(tile: &Tile<T>, code: &[Arc<Code>]) {
    let Tile { sweep, block, .. } = *tile;
    let table = block.scratch.wrapping_add(sweep.sweep_table).cast::<Operand>();
    // SAFETY: the sweep's table is aligned, has room for each of its slots, and is filled before it is
    // read.
    unsafe {
        for slot in sweep.slots() {
            table.add(sweep.position(slot)).write(tile.prepare(slot));
        }
        for (kernel, code) in sweep.kernels.iter().zip(code) {
            let operands = kernel.slots().map(|slot| table.add(sweep.position(slot)).read());
            call(sweep, block, code, operands, tile.kernel_size());
        }
    }
}

/// Calls one of the sweep's kernels, with the operands of its slots in a tile of this size.
#[inline(always)]
fn call<T>(
    sweep: &TiledSweep,
    block: &Block<T>,
    code: &Code,
    operands: impl Iterator<Item = Operand>,
    size: Size,
) {
    let table = block.scratch.wrapping_add(sweep.kernel_table).cast::<Operand>();
    // SAFETY: the table has room for the operands of any of the sweep's kernels. The schedule gives each
    // operand the rows that its kernel assumes, and the block has the written ones to itself.
    unsafe {
        operands.enumerate().for_each(|(position, operand)| table.add(position).write(operand));
        code.call(table, size.rows, size.columns);
    }
}
