//! Runs one block of a matmul, on the calling thread.

use std::cell::Cell;
use std::hint::black_box;

use smallvec::SmallVec;

use super::frame::Block;
use super::grid::{Grid, GridMut, Lattice, Size, Stack};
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
/// Small matrices of a batch are taken together, up to this many multiply-adds.
const STACK_WORK: usize = 1 << 18;
/// More than the buffer, as large as the second-level cache, that `gemm` keeps for each thread.
const THREAD_BYTES: usize = 4 << 20;
/// `gemm` rounds the sides that it packs up to its tiles, by less than this in all.
const PADDING: usize = 128;
/// Allocations below this size are left to fail as any small one does.
const SMALL_BYTES: usize = 256 << 10;

/// It holds the nine products of a small convolution without allocating.
type Terms<T> = SmallVec<[Term<T>; 9]>;

/// Positions, or extents, along the three axes of a product.
#[derive(Clone, Copy)]
struct Sides {
    rows: usize,
    columns: usize,
    depth: usize,
}

/// The part of some matrices of a block's batch that is multiplied at once.
struct Panel<'a, T> {
    matmul: &'a Matmul,
    block: &'a Block<'a, T>,
    /// The first matrix's position along the leading axes, counted from the block's first row.
    matrix: &'a [usize],
    /// How many follow each other along the last of those axes.
    height: usize,
    start: Sides,
    size: Sides,
}

#[inline(never)]
pub fn run<T: Real>(matmul: &Matmul, block: &Block<T>) {
    let mut extents = Shape::from_slice(&matmul.extents);
    extents[matmul.row_axis] = block.rows.len();
    let Some((batch, &[rows, columns, depth])) = extents.split_last_chunk() else { return };
    let whole = Sides { rows, columns, depth };
    // Either the right factor or the result stays in cache while the rest passes by.
    let suits_unpacked = columns * depth.min(rows) <= MOST_UNPACKED;
    let vectors = unpacked::vectors(block.frame.width()).filter(|_| suits_unpacked);
    let depth = if vectors.is_some() { UNPACKED_DEPTH } else { PANEL };
    let most = Sides { rows: PANEL, columns: PANEL, depth };
    let mut terms = Terms::new();
    for (matrix, height) in stacks(batch, STACK_WORK / whole.work()) {
        for start in whole.panel_starts(most) {
            let size = whole.panel_from(start, most);
            let product =
                Panel { matmul, block, matrix: &matrix, height, start, size }.product(&mut terms);
            match vectors.filter(|_| product.has_whole_rows()) {
                Some(vectors) => product.run(vectors),
                None if has_room::<T>(size) => {
                    (0..height).for_each(|level| by_gemm(product, level))
                }
                None => {
                    let message = "cannot allocate the working memory of a matmul";
                    return block.frame.halt.fail(Error::new(ErrorKind::Memory, message));
                }
            }
            if block.must_stop_after(height * size.work() * terms.len()) {
                return;
            }
        }
    }
}

/// Cuts the last axis of a batch into stacks of up to `tallest` matrices, and gives the position and the
/// height of each.
fn stacks(batch: &[usize], tallest: usize) -> impl Iterator<Item = (Shape, usize)> {
    let count: usize = batch.iter().product();
    let length = batch.last().copied().unwrap_or(1);
    let stack_from = move |first: usize| {
        (first < count).then(|| (first, (length - first % length).min(tallest.max(1))))
    };
    std::iter::successors(stack_from(0), move |(first, height)| stack_from(first + height))
        .map(|(first, height)| (index::unravel(first, batch), height))
}

impl<T: Real> Panel<'_, T> {
    /// Its factors, which are put in `terms`, and its part of the result.
    #[inline]
    fn product<'t>(&self, terms: &'t mut Terms<T>) -> Product<'t, T> {
        let Sides { rows, columns, depth } = self.size;
        let [m, n, k] = [0, 1, 2].map(|side| self.matrix.len() + side);
        terms.clear();
        // SAFETY: the paths lie inside their buffers over the whole extents. The block has its part of
        // the product to itself, and that overlaps no factor.
        let result = unsafe {
            let factor = |path: &Path, axes: [usize; 2], size: Size| {
                Stack::new(Grid::new(self.lattice(path, axes), size), self.step(path), self.height)
            };
            for [left, right] in &self.matmul.terms {
                terms.push([
                    factor(left, [m, k], Size { rows, columns: depth }),
                    factor(right, [k, n], Size { rows: depth, columns }),
                ]);
            }
            let path = &self.matmul.product;
            let first = GridMut::new(self.lattice(path, [m, n]), Size { rows, columns });
            Stack::new(first, self.step(path), self.height)
        };
        Product { terms, result, adds: self.follows_another() }
    }

    /// Where it lies along a path, with these two axes of the domain as rows and columns.
    #[inline]
    fn lattice(&self, path: &Path, [rows, columns]: [usize; 2]) -> Lattice<T> {
        let start = [self.start.rows, self.start.columns, self.start.depth];
        let start = self.block.locate(path, self.matmul.row_axis, self.matrix.iter().chain(&start));
        Lattice { start, row_stride: path.strides[rows], column_stride: path.strides[columns] }
    }

    /// How far a path moves from one matrix to the next.
    #[inline]
    fn step(&self, path: &Path) -> isize {
        path.strides[..self.matrix.len()].last().copied().unwrap_or(0)
    }

    /// Whether an earlier panel, matrix or block of the chunk has written the same part of the result.
    fn follows_another(&self) -> bool {
        let is_summed = |axis: usize| self.matmul.product.strides[axis] == 0;
        let is_later_block = self.block.rows.start != self.block.chunk_rows.start;
        self.start.depth > 0
            || self.matrix.iter().enumerate().any(|(axis, &at)| at > 0 && is_summed(axis))
            || (is_later_block && is_summed(self.matmul.row_axis))
    }
}

fn by_gemm<T: Real>(product @ Product { terms, result, .. }: Product<T>, level: usize) {
    let one = T::narrow(1.0);
    let conjugate = false;
    for (count, [left, right]) in terms.iter().enumerate() {
        // SAFETY: the three stacks have this level, and the sizes of one product.
        unsafe {
            gemm::gemm(
                result.size().rows,
                result.size().columns,
                left.size().columns,
                result.start.offset(result.distance(level)),
                result.column_stride,
                result.row_stride,
                product.adds_at(level) || count > 0,
                left.start.offset(left.distance(level)),
                left.column_stride,
                left.row_stride,
                right.start.offset(right.distance(level)),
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
    /// The multiply-adds of a product with these extents.
    fn work(self) -> usize {
        (self.rows * self.columns).saturating_mul(self.depth)
    }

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
