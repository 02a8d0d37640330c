//! Runs one block of a matmul, on the calling thread.

use std::cell::Cell;
use std::hint::black_box;

use smallvec::SmallVec;

use super::frame::Block;
use super::grid::{Grid, GridMut, Lattice, Size};
use super::unpacked::{self, Product, Term};
use crate::costs::products::{MOST_UNPACKED, UNPACKED_DEPTH};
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
    let vectors = unpacked::vectors(block.frame.width()).filter(|_| matmul.suits_unpacked(whole));
    let most_depth = if vectors.is_some() { UNPACKED_DEPTH } else { PANEL };
    let most = Sides { rows: PANEL, columns: PANEL, depth: most_depth };
    let is_summed = |axis: usize| matmul.product.strides[axis] == 0;
    let follows_earlier_block =
        is_summed(matmul.row_axis) && block.rows.start != block.chunk_rows.start;
    let mut terms = SmallVec::<[Term<T>; 9]>::new();
    for matrix in 0..batch.iter().product() {
        let position = index::unravel(matrix, batch);
        let follows_earlier_matrix = (0..m).any(|axis| is_summed(axis) && position[axis] > 0);
        for start in whole.panel_starts(most) {
            let panel = whole.panel_from(start, most);
            let starts = [start.rows, start.columns, start.depth];
            let sides = [panel.rows, panel.columns, panel.depth];
            let grid = |path: &Path, rows: usize, columns: usize| {
                let Path { address, offset, strides, .. } = path;
                let at = position.iter().chain(&starts);
                let along: isize = at.zip(strides).map(|(&at, stride)| at as isize * stride).sum();
                let along_rows = block.rows.start as isize * strides[matmul.row_axis];
                let start = block.resolve(address).wrapping_offset(offset + along + along_rows);
                let lattice =
                    Lattice { start, row_stride: strides[rows], column_stride: strides[columns] };
                (lattice, Size { rows: sides[rows - m], columns: sides[columns - m] })
            };
            terms.clear();
            // SAFETY: the paths lie inside their buffers over the whole extents. The block has its part of
            // the product to itself, and that overlaps no factor.
            let result = unsafe {
                for [left, right] in &matmul.terms {
                    let factors = [grid(left, m, k), grid(right, k, n)];
                    terms.push(factors.map(|(lattice, size)| Grid::new(lattice, size)));
                }
                let (lattice, size) = grid(&matmul.product, m, n);
                GridMut::new(lattice, size)
            };
            let adds = follows_earlier_block || follows_earlier_matrix || start.depth > 0;
            let product = Product { terms: &terms, result, adds };
            match vectors.filter(|_| product.has_whole_rows()) {
                Some(vectors) => product.run(vectors),
                None if has_room::<T>(panel) => by_gemm(product),
                None => {
                    let message = "cannot allocate the working memory of a matmul";
                    return block.frame.halt.fail(Error::new(ErrorKind::Memory, message));
                }
            }
            if block.must_stop_after(sides.iter().product::<usize>() * terms.len()) {
                return;
            }
        }
    }
}

impl Matmul {
    /// Whether one of the two factors stays in cache while the other passes by.
    fn suits_unpacked(&self, whole: Sides) -> bool {
        whole.columns * whole.depth <= MOST_UNPACKED || whole.rows * whole.columns <= MOST_UNPACKED
    }
}

fn by_gemm<T: Real>(Product { terms, result, adds }: Product<T>) {
    let one = T::narrow(1.0);
    let conjugate = false;
    for (count, [left, right]) in terms.iter().enumerate() {
        // SAFETY: the three grids have the sizes of one product.
        unsafe {
            gemm::gemm(
                result.size().rows,
                result.size().columns,
                left.size().columns,
                result.start,
                result.column_stride,
                result.row_stride,
                adds || count > 0,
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
    }
}

impl Sides {
    /// Where each panel starts. The panels that add to one part of the product follow each other.
    fn panel_starts(self, most: Sides) -> impl Iterator<Item = Sides> {
        let first = Sides { rows: 0, columns: 0, depth: 0 };
        std::iter::successors(Some(first), move |&last| {
            if last.depth + most.depth < self.depth {
                Some(Sides { depth: last.depth + most.depth, ..last })
            } else if last.columns + most.columns < self.columns {
                Some(Sides { columns: last.columns + most.columns, depth: 0, ..last })
            } else if last.rows + most.rows < self.rows {
                Some(Sides { rows: last.rows + most.rows, ..first })
            } else {
                None
            }
        })
    }

    /// The extents of the panel at `start`.
    fn panel_from(self, start: Sides, most: Sides) -> Sides {
        Sides {
            rows: most.rows.min(self.rows - start.rows),
            columns: most.columns.min(self.columns - start.columns),
            depth: most.depth.min(self.depth - start.depth),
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
