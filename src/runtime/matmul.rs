//! Runs one block of a matmul, on the calling thread.

use std::cell::Cell;
use std::hint::black_box;

use super::frame::Block;
use super::grid::Lattice;
use crate::diagnostic::{Error, ErrorKind};
use crate::element::Real;
use crate::flat::index;
use crate::schedule::{Matmul, Path};
use crate::shape::Shape;

/// The longest side of one call of `gemm`. That bounds the memory that it takes, and the time until a
/// cancelled call can stop.
const PANEL: usize = 1024;
/// More than the buffer, as large as the second-level cache, that `gemm` keeps for each thread.
const THREAD_BYTES: usize = 4 << 20;
/// `gemm` rounds the sides that it packs up to its tiles, by less than this in all.
const PADDING: usize = 128;
/// Allocations below this size are left to fail as any small one does.
const SMALL_BYTES: usize = 256 << 10;

/// Positions, or extents, along the three axes of a product.
#[derive(Clone, Copy)]
struct Sides {
    rows: usize,
    columns: usize,
    depth: usize,
}

#[inline(never)]
pub fn run<T: Real>(matmul: &Matmul, block: &Block<T>) {
    let mut extents = Shape::from_slice(&matmul.extents);
    extents[matmul.row_axis] = block.rows.len();
    let batch = &extents[..extents.len() - 3];
    let [m, n, k] = [batch.len(), batch.len() + 1, batch.len() + 2];
    let whole = Sides { rows: extents[m], columns: extents[n], depth: extents[k] };
    if !has_room::<T>(whole.panel_from(Sides { rows: 0, columns: 0, depth: 0 })) {
        let message = "cannot allocate the working memory of a matmul";
        return block.frame.halt.fail(Error::new(ErrorKind::Memory, message));
    }
    let adds_to_earlier_block = matmul.row_axis == k && block.rows.start != block.chunk_rows.start;
    for matrix in 0..batch.iter().product() {
        let position = index::unravel(matrix, batch);
        for start in whole.panel_starts() {
            let lattice = |path: &Path, rows: usize, columns: usize| {
                let Path { address, offset, strides, .. } = path;
                let at = position.iter().copied().chain([start.rows, start.columns, start.depth]);
                let along: isize = at.zip(strides).map(|(at, stride)| at as isize * stride).sum();
                let along_rows = block.rows.start as isize * strides[matmul.row_axis];
                let start = block.resolve(address).wrapping_offset(offset + along + along_rows);
                Lattice { start, row_stride: strides[rows], column_stride: strides[columns] }
            };
            let left = lattice(&matmul.left, m, k);
            let right = lattice(&matmul.right, k, n);
            let product = lattice(&matmul.product, m, n);
            let panel = whole.panel_from(start);
            let one = T::narrow(1.0);
            let conjugate = false;
            // SAFETY: the three paths lie inside their buffers over the whole extents. The block has its
            // part of the product to itself, and that overlaps neither operand.
            unsafe {
                gemm::gemm(
                    panel.rows,
                    panel.columns,
                    panel.depth,
                    product.start,
                    product.column_stride,
                    product.row_stride,
                    adds_to_earlier_block || start.depth > 0,
                    left.start,
                    left.column_stride,
                    left.row_stride,
                    right.start,
                    right.column_stride,
                    right.row_stride,
                    one,
                    one,
                    conjugate,
                    conjugate,
                    conjugate,
                    gemm::Parallelism::None,
                );
            }
            if block.must_stop_after(panel.rows * panel.columns * panel.depth) {
                return;
            }
        }
    }
}

impl Sides {
    /// Where each panel starts. The panels that add to one part of the product follow each other.
    fn panel_starts(self) -> impl Iterator<Item = Sides> {
        let first = Sides { rows: 0, columns: 0, depth: 0 };
        std::iter::successors(Some(first), move |&last| {
            if last.depth + PANEL < self.depth {
                Some(Sides { depth: last.depth + PANEL, ..last })
            } else if last.columns + PANEL < self.columns {
                Some(Sides { columns: last.columns + PANEL, depth: 0, ..last })
            } else if last.rows + PANEL < self.rows {
                Some(Sides { rows: last.rows + PANEL, ..first })
            } else {
                None
            }
        })
    }

    /// The extents of the panel at `start`.
    fn panel_from(self, start: Sides) -> Sides {
        Sides {
            rows: PANEL.min(self.rows - start.rows),
            columns: PANEL.min(self.columns - start.columns),
            depth: PANEL.min(self.depth - start.depth),
        }
    }
}

/// Whether the memory that `gemm` may take for this panel can be had. It would abort the process if not,
/// and cannot be handed a buffer, so this allocates as much and frees it again.
fn has_room<T>(panel: Sides) -> bool {
    thread_local! {
        static HAS_MULTIPLIED: Cell<bool> = const { Cell::new(false) };
    }
    let packed = panel.depth * (panel.rows + panel.columns + PADDING) * size_of::<T>();
    let bytes = if HAS_MULTIPLIED.get() { packed } else { packed + THREAD_BYTES };
    if bytes >= SMALL_BYTES {
        let mut trial = Vec::<u8>::new();
        if trial.try_reserve_exact(bytes).is_err() {
            return false;
        }
        black_box(trial);
    }
    HAS_MULTIPLIED.set(true);
    true
}
