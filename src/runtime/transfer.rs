//! Copies a tile between scratch and a buffer, in the way that suits their strides.

use super::grid::{Grid, GridMut, copy_rows};
use super::{repeat, transpose};
use crate::element::Real;

pub fn copy<T: Real>(from: Grid<T>, to: GridMut<T>) {
    if to.size().rows == 1 || to.size().columns == 1 {
        copy_rows(from, to);
    } else if from.row_stride == 0 && to.is_dense() {
        repeat::row(from, to);
    } else if from.column_stride == 0 && to.is_dense() {
        repeat::column(from, to);
    } else if from.row_stride == 1 && to.column_stride == 1 {
        transpose::copy(from, to);
    } else if from.column_stride == 1 && to.row_stride == 1 {
        transpose::copy(from.transposed(), to.transposed());
    } else {
        copy_rows(from, to);
    }
}
