//! Runs one block of a matmul, on the calling thread.

use super::frame::Block;
use super::grid::Lattice;
use crate::element::Real;
use crate::flat::index;
use crate::schedule::{Matmul, Path};
use crate::shape::Shape;

#[inline(never)]
pub fn run<T: Real>(matmul: &Matmul, block: &Block<T>) {
    let mut extents = Shape::from_slice(&matmul.extents);
    extents[matmul.row_axis] = block.rows.len();
    let batch = &extents[..extents.len() - 3];
    let [m, n, k] = [batch.len(), batch.len() + 1, batch.len() + 2];
    let adds_to_earlier_block = matmul.row_axis == k && block.rows.start != block.chunk_rows.start;
    for matrix in 0..batch.iter().product() {
        let position = index::unravel(matrix, batch);
        let lattice = |Path { address, offset, strides, .. }: &Path,
                       rows: usize,
                       columns: usize| {
            let along_batch: isize =
                position.iter().zip(strides).map(|(&at, stride)| at as isize * stride).sum();
            let along_rows = block.rows.start as isize * strides[matmul.row_axis];
            let start = block.resolve(address).wrapping_offset(offset + along_batch + along_rows);
            Lattice { start, row_stride: strides[rows], column_stride: strides[columns] }
        };
        let left = lattice(&matmul.left, m, k);
        let right = lattice(&matmul.right, k, n);
        let product = lattice(&matmul.product, m, n);
        let one = T::narrow(1.0);
        let conjugate = false;
        // SAFETY: the three paths lie inside their buffers over these extents. The block has its part of
        // the product to itself, and that overlaps neither operand.
        unsafe {
            gemm::gemm(
                extents[m],
                extents[n],
                extents[k],
                product.start,
                product.column_stride,
                product.row_stride,
                adds_to_earlier_block,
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
