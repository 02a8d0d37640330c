//! Multiplies matrices where they lie, a tile of registers at a time.
//!
//! The matrices of a block are in cache already, and most are so narrow that packing them, as `gemm`
//! does, would cost as much as the product.

use std::array;

use gradfuse_jit::Width;
use pulp::{Arch, MemMask, Simd, WithSimd};

use super::grid::{Grid, GridMut, Stack};
use crate::element::{ElementType, Real};

/// The two factors of one product. The left may lie in any way.
pub type Term<T> = [Stack<Grid<T>>; 2];

/// A sum of products of one size, and where it goes, for each level of a stack.
#[derive(Clone, Copy)]
pub struct Product<'a, T> {
    pub terms: &'a [Term<T>],
    pub result: Stack<GridMut<T>>,
    /// The first level is added to what is there.
    pub adds: bool,
}

/// The vectors to multiply with, unless the CPU has none that are worth it. They are the widest, unless
/// the call has asked for AVX2.
pub fn vectors(width: Width) -> Option<Arch> {
    #[cfg(target_arch = "x86_64")]
    if width == Width::Bits256 {
        return pulp::x86::V3::try_new().map(Arch::V3);
    }
    let _ = width;
    Some(Arch::new()).filter(|arch| !matches!(arch, Arch::Scalar))
}

impl<T: Real> Product<'_, T> {
    /// Whether the rows of the result and of each right factor lie in one piece.
    pub fn has_whole_rows(&self) -> bool {
        self.result.column_stride == 1
            && self.terms.iter().all(|[_, right]| right.column_stride == 1)
    }

    /// Whether the product at `level` is added to what is in its place.
    #[inline(always)]
    pub fn adds_at(&self, level: usize) -> bool {
        self.adds || (level > 0 && self.result.distance(level) == 0)
    }

    pub fn run(self, arch: Arch) {
        let size = self.result.size();
        let fits = |[left, right]: &Term<T>| {
            (left.size().rows, left.size().columns, right.size().columns)
                == (size.rows, right.size().rows, size.columns)
                && [left.height(), right.height()] == [self.result.height(); 2]
        };
        assert!(self.has_whole_rows() && self.terms.iter().all(fits));
        arch.dispatch(self);
    }
}

impl<T: Real> WithSimd for Product<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        for level in 0..self.result.height() {
            Level { product: self, level }.multiply(simd);
        }
    }
}

/// One product of a stack.
#[derive(Clone, Copy)]
struct Level<'a, T> {
    product: Product<'a, T>,
    level: usize,
}

impl<T: Real> Level<'_, T> {
    #[inline(always)]
    fn multiply<S: Simd>(self, simd: S) {
        let mut column = 0;
        if S::REGISTER_COUNT >= 32 {
            column = self.panels::<S, 6, 4>(simd, column);
            column = self.panels::<S, 8, 2>(simd, column);
        } else {
            column = self.panels::<S, 6, 2>(simd, column);
        }
        column = self.panels::<S, 8, 1>(simd, column);
        if let left @ 1.. = self.product.result.size().columns - column {
            let words = left * size_of::<T>() / size_of::<f32>();
            let mask = MemMask::new(simd.mask_between_m32s(0, words as u32).mask());
            self.panel::<S, 8, 1>(simd, column, Some(mask));
        }
    }

    /// Covers the columns from `column` on with panels of `VECTORS`, and gives the first that is left.
    #[inline(always)]
    fn panels<S: Simd, const ROWS: usize, const VECTORS: usize>(
        self,
        simd: S,
        mut column: usize,
    ) -> usize {
        let width = VECTORS * Vector::<S, T>::LANES;
        while column + width <= self.product.result.size().columns {
            self.panel::<S, ROWS, VECTORS>(simd, column, None);
            column += width;
        }
        column
    }

    /// A panel of the right factors stays in the first-level cache while the left ones pass by.
    #[inline(always)]
    fn panel<S: Simd, const ROWS: usize, const VECTORS: usize>(
        self,
        simd: S,
        column: usize,
        mask: Mask<S>,
    ) {
        let mut row = 0;
        while row < self.product.result.size().rows {
            row += match self.product.result.size().rows - row {
                // Two tiles of four are better than one of six and one of two.
                left if left >= ROWS && (left, ROWS) != (8, 6) => {
                    self.tile::<S, ROWS, VECTORS>(simd, row, column, mask)
                }
                4.. => self.tile::<S, 4, VECTORS>(simd, row, column, mask),
                2.. => self.tile::<S, 2, VECTORS>(simd, row, column, mask),
                _ => self.tile::<S, 1, VECTORS>(simd, row, column, mask),
            };
        }
    }

    /// Computes the tile that starts at this row and column, and gives its height.
    #[inline(always)]
    fn tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
        self,
        simd: S,
        row: usize,
        column: usize,
        mask: Mask<S>,
    ) -> usize {
        let lanes = Vector::<S, T>::LANES;
        let Level { product: product @ Product { terms, result, .. }, level } = self;
        let place = |down: usize, across: usize| {
            result.at(row + down, column + across * lanes).wrapping_offset(result.distance(level))
        };
        let mut sums = [[Vector::<S, T>::splat(simd, T::narrow(0.0)); VECTORS]; ROWS];
        // SAFETY: `run` has checked that the sizes fit and that rows are contiguous. The callers keep
        // the tile inside the result, but for the lanes that `mask` leaves out.
        unsafe {
            let load = {
                #[inline(always)]
                |start: *const T| match mask {
                    Some(mask) => Vector::of(simd.mask_load_ptr_f32s(mask, start.cast())),
                    None => Vector::of(start.cast::<S::f32s>().read_unaligned()),
                }
            };
            for [left, right] in terms {
                let mut lefts: [*const T; ROWS] = array::from_fn(|down| {
                    left.at(row + down, 0).wrapping_offset(left.distance(level)).cast_const()
                });
                let mut rights =
                    right.at(0, column).wrapping_offset(right.distance(level)).cast_const();
                for _ in 0..right.size().rows {
                    let mut factors = sums[0];
                    for (across, factor) in factors.iter_mut().enumerate() {
                        *factor = load(rights.wrapping_add(across * lanes));
                    }
                    for (sums, number) in sums.iter_mut().zip(&mut lefts) {
                        let repeated = Vector::splat(simd, **number);
                        for (sum, &factor) in sums.iter_mut().zip(&factors) {
                            *sum = repeated.mul_add(simd, factor, *sum);
                        }
                        *number = number.wrapping_offset(left.column_stride);
                    }
                    rights = rights.wrapping_offset(right.row_stride);
                }
            }
            for (down, sums) in sums.into_iter().enumerate() {
                for (across, mut sum) in sums.into_iter().enumerate() {
                    if product.adds_at(level) {
                        sum = sum.add(simd, load(place(down, across)));
                    }
                    match mask {
                        Some(mask) => {
                            simd.mask_store_ptr_f32s(mask, place(down, across).cast(), sum.0)
                        }
                        None => place(down, across).cast::<S::f32s>().write_unaligned(sum.0),
                    }
                }
            }
        }
        ROWS
    }
}

/// The 32-bit words of a vector that lie inside a row, unless all do.
type Mask<S> = Option<MemMask<<S as Simd>::m32s>>;

/// The bits of a vector of `T`. `pulp` names each operation by its type, and this chooses among those.
#[derive(Clone, Copy)]
struct Vector<S: Simd, T>(S::f32s, std::marker::PhantomData<T>);

impl<S: Simd, T: Real> Vector<S, T> {
    const LANES: usize = size_of::<S::f32s>() / size_of::<T>();
    const IS_SINGLE: bool = matches!(T::TYPE, ElementType::F32);

    #[inline(always)]
    fn of<V: bytemuck::Pod>(bits: V) -> Self {
        Vector(bytemuck::cast(bits), std::marker::PhantomData)
    }

    #[inline(always)]
    fn doubles(self) -> S::f64s {
        bytemuck::cast(self.0)
    }

    #[inline(always)]
    fn splat(simd: S, number: T) -> Self {
        match Self::IS_SINGLE {
            true => Self::of(simd.splat_f32s(number.widen() as f32)),
            false => Self::of(simd.splat_f64s(number.widen())),
        }
    }

    #[inline(always)]
    fn add(self, simd: S, other: Self) -> Self {
        match Self::IS_SINGLE {
            true => Self::of(simd.add_f32s(self.0, other.0)),
            false => Self::of(simd.add_f64s(self.doubles(), other.doubles())),
        }
    }

    #[inline(always)]
    fn mul_add(self, simd: S, factor: Self, sum: Self) -> Self {
        match Self::IS_SINGLE {
            true => Self::of(simd.mul_add_e_f32s(self.0, factor.0, sum.0)),
            false => Self::of(simd.mul_add_e_f64s(self.doubles(), factor.doubles(), sum.doubles())),
        }
    }
}
