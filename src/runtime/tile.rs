//! One tile of a sweep: brings its reads to the kernels, and takes their results to the buffers.

use std::ops::Range;

use gradfuse_jit::Operand;
use half::bf16;

use super::convert::{self, Position};
use super::frame::Block;
use super::grid::{Grid, GridMut, Lattice, Size, fill};
use super::indexed::{Indices, Lookup};
use super::totals::{Totals, combine};
use super::transfer;
use crate::element::{Real, with_element};
use crate::graph::Fold;
use crate::schedule::{
    Address, Base, Bundle, MOST_COLUMNS, Path, Route, Staging, SweepOperand, TileRead, TileWrite,
    TiledSweep,
};

/// What a read sees outside its windows. It is never written to.
pub fn zeros<T: Real>() -> *mut T {
    static ZEROS: [f64; MOST_COLUMNS] = [0.0; MOST_COLUMNS];
    ZEROS.as_ptr().cast_mut().cast()
}

pub struct Tile<'a, T> {
    pub sweep: &'a TiledSweep,
    pub block: &'a Block<'a, T>,
    /// The positions that it covers along each axis. They lie in the block, and cross no border.
    pub ranges: &'a [Range<usize>],
    /// The sweep's repeated axis, if the tile before differed from this one only along that.
    pub repeats_along: Option<usize>,
}

/// The elements of a path that lie in a tile.
struct Span<T> {
    /// Indices aside.
    elements: Lattice<T>,
    indices: Option<Lattice<u32>>,
    rows: Spacing,
    columns: Spacing,
}

/// The positions along one side of a tile that have an element: `first`, `first + period`, and so on.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Spacing {
    first: usize,
    period: usize,
}

const EVERY: Spacing = Spacing { first: 0, period: 1 };
const ONE: Size = Size { rows: 1, columns: 1 };

#[inline]
pub fn operand<T>(start: *mut T, row_stride: isize) -> Operand {
    Operand { pointer: start.cast(), row_stride: row_stride.wrapping_mul(size_of::<T>() as isize) }
}

impl<T: Real> Tile<'_, T> {
    #[inline]
    fn size(&self) -> Size {
        let last = self.ranges.len() - 1;
        Size { rows: self.ranges[last - 1].len(), columns: self.ranges[last].len() }
    }

    /// The rows and columns that a kernel sees.
    #[inline]
    pub fn kernel_size(&self) -> Size {
        if self.sweep.is_joined { self.size().joined() } else { self.size() }
    }

    /// Does what a slot needs before the kernels, and gives their operand for it.
    #[inline(always)]
    pub fn prepare(&self, slot: SweepOperand) -> Operand {
        let lattice = match slot {
            SweepOperand::Read(read) => match &self.sweep.reads[read] {
                TileRead { path, staging: None } if path.is_plain() => return self.in_place(path),
                &TileRead { staging: Some(staging), .. } if staging.is_bundled => {
                    **self.staged(staging)
                }
                read => self.fetch(read),
            },
            SweepOperand::Write(write) => {
                let TileWrite { path, route } = &self.sweep.writes[write];
                let Some(staging) = route.staging() else { return self.in_place(path) };
                self.prepare_write(route, staging)
            }
            SweepOperand::Carrier(carrier) => **self.staged(self.sweep.carriers[carrier]),
        };
        operand(lattice.start, lattice.row_stride)
    }

    /// The operand of a plain path that is not staged. It is foreign only if it is bf16.
    #[inline(always)]
    fn in_place(&self, path: &Path) -> Operand {
        if path.is_foreign {
            let lattice = self.lattice::<bf16>(path, &path.address);
            return operand(lattice.start, lattice.row_stride);
        }
        let lattice = self.lattice::<T>(path, &path.address);
        operand(lattice.start, lattice.row_stride)
    }

    #[inline(always)]
    fn prepare_write(&self, route: &Route, staging: Staging) -> Lattice<T> {
        let staged = self.staged(staging);
        if let Route::Merge { fold, .. } = route
            && staging.pitch == 0
        {
            // The kernel folds every row into this one.
            fill(staged, T::narrow(fold.identity()));
        }
        **staged
    }

    /// Takes a result from scratch to its buffer, if the kernels left it there.
    #[inline]
    pub fn finish(&self, TileWrite { path, route }: &TileWrite) {
        match *route {
            Route::Direct | Route::Spread(Staging { is_bundled: true, .. }) => {}
            Route::Spread(staging) => self.spread(path, staging),
            Route::Merge { staging, fold, errors } => self.merge(path, staging, fold, errors),
            Route::Scatter { staging, errors } => self.scatter(path, staging, &errors),
        }
    }

    /// Brings a bundle of reads to scratch, or takes one of writes from there.
    #[inline(never)]
    pub fn copy_bundle(&self, &Bundle { ref slots, spacing }: &Bundle) {
        let Some((path, staging)) = self.sweep.path(slots[0]).zip(self.sweep.staging(slots[0]))
        else {
            return;
        };
        let firsts =
            [(self.lattice(path, &path.address), 1), (**self.staged(staging), spacing as isize)];
        let Size { rows, columns } = self.size();
        for row in 0..rows {
            let [points, coordinates] = firsts.map(|(first, row_stride)| {
                let lattice = Lattice { start: first.at(row, 0), row_stride, ..first };
                // SAFETY: each row of this grid is one member's row of the tile. The grid of a read's
                // buffer is only read.
                unsafe { GridMut::new(lattice, Size { rows: slots.len(), columns }) }
            });
            match slots[0] {
                SweepOperand::Read(_) => transfer::copy(*points, coordinates),
                SweepOperand::Write(_) | SweepOperand::Carrier(_) => {
                    transfer::copy(*coordinates, points)
                }
            }
        }
    }

    /// The part of a staging tile that this tile uses.
    #[inline]
    fn staged(&self, staging: Staging) -> GridMut<T> {
        let Size { rows, columns } = self.size();
        let rows = if staging.pitch == 0 { 1 } else { rows };
        let columns = if staging.is_wide { columns } else { 1 };
        let start = self.block.scratch.wrapping_add(staging.offset);
        let lattice = Lattice { start, row_stride: staging.pitch as isize, column_stride: 1 };
        // SAFETY: the schedule has room in scratch for a staging of the sweep's largest tile.
        unsafe { GridMut::new(lattice, Size { rows, columns }) }
    }

    /// Where the tile lies along a path with no windows, indices aside, in the buffer at `address`.
    #[inline]
    fn lattice<E>(&self, path: &Path, address: &Address) -> Lattice<E> {
        self.lattice_from(
            self.block.resolve::<E>(address).wrapping_offset(path.offset),
            &path.strides,
        )
    }

    /// Where the tile lies in an array that has the domain's first position at `origin`.
    #[inline]
    fn lattice_from<E>(&self, origin: *mut E, strides: &[isize]) -> Lattice<E> {
        let distances =
            strides.iter().zip(self.ranges).map(|(stride, range)| stride * range.start as isize);
        let last = self.ranges.len() - 1;
        Lattice {
            start: origin.wrapping_offset(distances.sum()),
            row_stride: strides[last - 1],
            column_stride: strides[last],
        }
    }

    /// The elements of a path in this tile, or `None` where the tile is outside a window.
    ///
    /// The gradient of `x[1::3]` has a window of the positions 1, 4, 7, … and a path whose stride counts
    /// those. In a tile of the columns 5 to 12, the first of them is 7, which is number 2. So the span
    /// starts at element 2 of the buffer, and fills every third column from column 7 − 5 = 2 on.
    fn span<E>(&self, path: &Path) -> Option<Span<E>> {
        let mut span = Span {
            elements: self.lattice(path, &path.address),
            indices: path.index.as_ref().map(|index| {
                let array = self.block.frame.workspace::<u32>(index.array);
                self.lattice_from(array.wrapping_offset(index.offset), &index.strides)
            }),
            rows: EVERY,
            columns: EVERY,
        };
        for window in &path.windows {
            let range = &self.ranges[window.axis];
            let ahead = range.start.checked_sub(window.first)?;
            let number = if window.period == 1 { ahead } else { ahead.div_ceil(window.period) };
            let position = window.first + number * window.period;
            if number >= window.count || position >= range.end {
                return None;
            }
            // The lattices have moved by `range.start` strides along this axis, and should by `number`.
            let back = -((range.start - number) as isize);
            span.elements.advance(back * path.strides[window.axis]);
            if let (Some(indices), Some(index)) = (&mut span.indices, &path.index) {
                indices.advance(back * index.strides[window.axis]);
            }
            let spacing = Spacing { first: position - range.start, period: window.period };
            match self.ranges.len() - window.axis {
                1 => span.columns = spacing,
                2 => span.rows = spacing,
                _ => {}
            }
        }
        Some(span)
    }

    /// The indices of the first `size` elements of a span, if its path has any.
    fn indices<E>(&self, path: &Path, span: &Span<E>, size: Size) -> Option<Indices> {
        // SAFETY: an index path lies inside its array, which was filled before any group began.
        let grid = unsafe { Grid::new(span.indices?, size) };
        Some(Indices { grid, step: path.index.as_ref()?.step })
    }

    /// Where the kernels find a read that is staged, or has windows or indices.
    #[inline(never)]
    fn fetch(&self, read: &TileRead) -> Lattice<T> {
        let Address { base, element, .. } = read.path.address;
        // SAFETY: each closure gets the elements of the read's own buffer, in their type.
        unsafe {
            if !read.path.is_foreign {
                self.fetch_by(read, |elements, indices, tile| match indices {
                    Some(indices) => Lookup::new(elements, indices, tile).gather(),
                    None => transfer::copy(Grid::new(elements, tile.size()), tile),
                })
            } else if base == Base::Positions {
                self.fetch_by(read, |elements, indices, tile| {
                    convert::load::<Position, T>(elements, indices, tile)
                })
            } else {
                with_element!(element, S => self.fetch_by(read, |elements, indices, tile| convert::load::<S, T>(elements, indices, tile)))
            }
        }
    }

    /// `bring` fills a tile of scratch from as many elements, each moved by any index.
    ///
    /// A tile that meets a window ends inside it, so there is an element for each position that `bring`
    /// gets. The path lies inside its buffer for any index that passed its check.
    #[inline]
    fn fetch_by<E: Copy>(
        &self,
        TileRead { path, staging }: &TileRead,
        bring: impl FnOnce(Lattice<E>, Option<Indices>, GridMut<T>),
    ) -> Lattice<T> {
        let Some(mut span) = self.span::<E>(path) else {
            return Lattice { start: zeros(), row_stride: 0, column_stride: 1 };
        };
        let Some(staging) = *staging else {
            // An index that is not gathered is one for the whole tile.
            if let Some(indices) = self.indices(path, &span, ONE) {
                span.elements.advance(indices.grid.get(0, 0) as isize * indices.step);
            }
            // Nor is it foreign.
            return span.elements.cast();
        };
        let staged = self.staged(staging);
        if self.repeats_along.is_some_and(|axis| path.repeats(axis)) {
            return **staged;
        }
        let mut inside = staged;
        if [span.rows, span.columns] != [EVERY; 2] {
            fill(staged, T::narrow(0.0));
            let rows = staged.every_row(span.rows.first, span.rows.period);
            inside =
                rows.transposed().every_row(span.columns.first, span.columns.period).transposed();
        }
        bring(span.elements, self.indices(path, &span, inside.size()), inside);
        **staged
    }

    /// The first `size` elements of the tile along the path of a write, in its buffer or its errors.
    #[inline]
    fn written<E: Copy>(&self, path: &Path, address: &Address, size: Size) -> GridMut<E> {
        // SAFETY: a write has no windows, so its path has an element for each position of the tile, and
        // the block has those to itself. Its errors are laid out as it is.
        unsafe { GridMut::new(self.lattice(path, address), self.size()) }.part(0, 0, size)
    }

    #[inline(never)]
    fn spread(&self, path: &Path, staging: Staging) {
        let (tile, address) = (*self.staged(staging), &path.address);
        if path.is_foreign {
            with_element!(address.element, S => convert::store::<T, S>(tile, self.written(path, address, self.size())));
        } else {
            transfer::copy(tile, self.written(path, address, self.size()));
        }
    }

    #[inline(never)]
    fn scatter(&self, path: &Path, staging: Staging, errors: &Address) {
        let Some(span) = self.span(path) else { return };
        let Some(indices) = self.indices(path, &span, self.size()) else { return };
        let errors = self.lattice(path, errors).start;
        // SAFETY: the path lies inside its buffer for any index that passed its check, and the block has
        // its rows of that buffer and of its errors, or a whole copy, to itself.
        unsafe { Lookup::new(span.elements, indices, self.staged(staging)).into_scatter(errors) }
            .add();
    }

    #[inline(never)]
    fn merge(&self, path: &Path, staging: Staging, fold: Fold, errors: Option<Address>) {
        let mut terms = self.staged(staging);
        if !staging.is_wide && path.strides[self.ranges.len() - 2] == 0 {
            // The kernel has folded each row, and all rows go to one element.
            let later = (1..terms.size().rows).map(|row| terms.get(row, 0));
            let total = later.fold(terms.get(0, 0), |total, term| combine(fold, total, term));
            terms = terms.part(0, 0, ONE);
            fill(terms, total);
        }
        // One result for each row is taken as a single row, so that the loop along it is a long one.
        let oriented = |grid: GridMut<T>| if staging.is_wide { grid } else { grid.transposed() };
        let totals_at = |address: &Address| oriented(self.written(path, address, terms.size()));
        let totals =
            Totals { values: totals_at(&path.address), errors: errors.as_ref().map(totals_at) };
        let folded = (0..self.ranges.len()).filter(|&axis| path.strides[axis] == 0);
        let in_chunk = |axis: usize| self.sweep.tour(axis, &self.block.chunk_rows);
        if folded.clone().all(|axis| self.ranges[axis].start == in_chunk(axis).0) {
            totals.begin(*oriented(terms));
        } else {
            totals.merge(fold, *oriented(terms));
        }
        if folded.clone().all(|axis| self.ranges[axis].end == in_chunk(axis).1) {
            totals.end();
        }
    }
}
