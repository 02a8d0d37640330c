//! The elements of a tile in memory.
//!
//! Grids are read and written through raw pointers only, so two may overlap, and one may be
//! uninitialised until it is written.

use std::ops::Deref;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size {
    pub rows: usize,
    pub columns: usize,
}

/// Where rows and columns would lie. It has no size, and promises nothing.
#[derive(Clone, Copy)]
pub struct Lattice<T> {
    pub start: *mut T,
    pub row_stride: isize,
    pub column_stride: isize,
}

/// Elements that may be read.
#[derive(Clone, Copy)]
pub struct Grid<T> {
    lattice: Lattice<T>,
    size: Size,
}

/// Elements that may also be written.
#[derive(Clone, Copy)]
pub struct GridMut<T>(Grid<T>);

/// Grids of one size and layout, each a step after the one before. It derefs to the first.
#[derive(Clone, Copy)]
pub struct Stack<G> {
    first: G,
    step: isize,
    height: usize,
}

impl Size {
    #[inline]
    pub fn transposed(self) -> Size {
        Size { rows: self.columns, columns: self.rows }
    }

    /// All the elements as one row.
    #[inline]
    pub fn joined(self) -> Size {
        Size { rows: 1, columns: self.rows * self.columns }
    }
}

impl<T> Lattice<T> {
    #[inline]
    pub fn at(&self, row: usize, column: usize) -> *mut T {
        self.start.wrapping_offset(self.offset(row, column))
    }

    #[inline]
    pub fn offset(&self, row: usize, column: usize) -> isize {
        row as isize * self.row_stride + column as isize * self.column_stride
    }

    /// The same places, for a type of the same size.
    #[inline]
    pub fn cast<E>(self) -> Lattice<E> {
        Lattice {
            start: self.start.cast(),
            row_stride: self.row_stride,
            column_stride: self.column_stride,
        }
    }

    #[inline]
    pub fn advance(&mut self, elements: isize) {
        self.start = self.start.wrapping_offset(elements);
    }

    #[inline]
    pub fn transposed(self) -> Self {
        Lattice {
            start: self.start,
            row_stride: self.column_stride,
            column_stride: self.row_stride,
        }
    }
}

impl<T: Copy> Grid<T> {
    /// # Safety
    /// For as long as the grid is used, each of its elements is aligned, valid, and written by no other
    /// thread. Each is initialised before it is read.
    #[inline]
    pub unsafe fn new(lattice: Lattice<T>, size: Size) -> Self {
        Grid { lattice, size }
    }

    #[inline]
    pub fn size(&self) -> Size {
        self.size
    }

    #[inline]
    pub fn get(&self, row: usize, column: usize) -> T {
        assert!(row < self.size.rows && column < self.size.columns);
        // SAFETY: the position has just been checked against the size.
        unsafe { *self.at(row, column) }
    }

    /// The elements of one column, from the top.
    #[inline(always)]
    pub fn column(self, column: usize) -> impl Iterator<Item = T> {
        (0..self.size.rows).map(move |row| self.get(row, column))
    }

    #[inline]
    pub fn transposed(self) -> Self {
        Grid { lattice: self.lattice.transposed(), size: self.size.transposed() }
    }

    /// The elements from this row and column on, up to `size`.
    #[inline]
    pub fn part(self, row: usize, column: usize, size: Size) -> Self {
        assert!(row + size.rows <= self.size.rows && column + size.columns <= self.size.columns);
        Grid { lattice: Lattice { start: self.at(row, column), ..self.lattice }, size }
    }

    /// Each row from its end to its start.
    #[inline]
    pub fn mirrored(self) -> Self {
        let start = self.at(0, self.size.columns.saturating_sub(1));
        Grid {
            lattice: Lattice { start, column_stride: -self.column_stride, ..self.lattice },
            ..self
        }
    }

    /// Whether its rows lie end to end.
    #[inline]
    pub fn is_dense(&self) -> bool {
        self.column_stride == 1 && self.row_stride == self.size.columns as isize
    }
}

impl<T: Copy> GridMut<T> {
    /// # Safety
    /// As for [`Grid::new`]. The elements are also writable, and no other thread reads them.
    #[inline]
    pub unsafe fn new(lattice: Lattice<T>, size: Size) -> Self {
        GridMut(Grid { lattice, size })
    }

    #[inline]
    pub fn transposed(self) -> Self {
        GridMut(self.0.transposed())
    }

    #[inline]
    pub fn part(self, row: usize, column: usize, size: Size) -> Self {
        GridMut(self.0.part(row, column, size))
    }

    #[inline]
    pub fn set(&self, row: usize, column: usize, value: T) {
        assert!(row < self.size.rows && column < self.size.columns);
        // SAFETY: the position has just been checked against the size.
        unsafe { self.at(row, column).write(value) }
    }

    /// A dense grid as one row.
    #[inline]
    pub fn joined(self) -> Self {
        assert!(self.is_dense());
        GridMut(Grid { size: self.size.joined(), ..self.0 })
    }

    /// Each row from its end to its start.
    #[inline]
    pub fn mirrored(self) -> Self {
        GridMut(self.0.mirrored())
    }

    /// Every `period`th row, from the row `first` on.
    #[inline]
    pub fn every_row(self, first: usize, period: usize) -> Self {
        let rows = self.size.rows.saturating_sub(first).div_ceil(period);
        let row_stride = self.row_stride * period as isize;
        let lattice = Lattice { start: self.at(first, 0), row_stride, ..self.lattice };
        GridMut(Grid { lattice, size: Size { rows, ..self.size } })
    }
}

impl<G> Stack<G> {
    /// # Safety
    /// Each of the grids keeps the promises that were made for the first.
    #[inline]
    pub unsafe fn new(first: G, step: isize, height: usize) -> Self {
        Stack { first, step, height }
    }

    #[inline]
    pub fn height(&self) -> usize {
        self.height
    }

    /// How far the elements of the grid at `level` lie from those of the first.
    #[inline]
    pub fn distance(&self, level: usize) -> isize {
        level as isize * self.step
    }
}

impl<G> Deref for Stack<G> {
    type Target = G;

    #[inline]
    fn deref(&self) -> &G {
        &self.first
    }
}

impl<T> Deref for Grid<T> {
    type Target = Lattice<T>;

    #[inline]
    fn deref(&self) -> &Lattice<T> {
        &self.lattice
    }
}

impl<T> Deref for GridMut<T> {
    type Target = Grid<T>;

    #[inline]
    fn deref(&self) -> &Grid<T> {
        &self.0
    }
}

/// Copies one row at a time.
#[inline(always)]
pub fn copy_rows<T: Copy>(from: Grid<T>, to: GridMut<T>) {
    assert_eq!(from.size, to.size);
    let Size { rows, columns } = to.size;
    for row in 0..rows {
        let source = from.at(row, 0);
        let target = to.at(row, 0);
        // SAFETY: both grids have this size, and each arm visits the columns of this one row.
        unsafe {
            match (from.column_stride, to.column_stride) {
                (1, 1) => target.copy_from(source, columns),
                (stride, 1) => (0..columns)
                    .for_each(|at| *target.add(at) = *source.offset(at as isize * stride)),
                (1, stride) => (0..columns)
                    .for_each(|at| *target.offset(at as isize * stride) = *source.add(at)),
                _ => (0..columns).for_each(|at| *to.at(row, at) = *from.at(row, at)),
            }
        }
    }
}

#[inline]
pub fn fill<T: Copy>(grid: GridMut<T>, mut value: T) {
    let everywhere = Lattice { start: &raw mut value, row_stride: 0, column_stride: 0 };
    copy_rows(Grid { lattice: everywhere, size: grid.size }, grid);
}
