//! Runs one block of a matmul, on the calling thread.

use super::layout::{Path, Task};
use crate::array::Real;
use crate::flat::{Shape, index};

pub struct Matmul {
    /// The leading axes, then `m`, `n` and `k`.
    pub extents: Shape,
    /// The left operand, the right one, and the product.
    pub paths: Vec<Path>,
    /// The axis that blocks are cut along.
    pub split: usize,
}

impl Matmul {
    /// # Safety
    /// The task's frame has the layouts that the paths were made for, and its rows are this thread's alone.
    #[inline(never)]
    pub unsafe fn run<T: Real>(&self, task: &Task<T>) {
        let mut extents = Shape::from_slice(&self.extents);
        extents[self.split] = task.rows.len();
        let (batch, [m, n, k]) =
            (&extents[..extents.len() - 3], [3, 2, 1].map(|back| extents.len() - back));
        let adds = self.split == k && task.rows.start != task.chunk_rows.start;
        for matrix in 0..batch.iter().product() {
            let position = index::unravel(matrix, batch);
            let [a, b, c] = [0, 1, 2].map(|operand| {
                let path = &self.paths[operand];
                let along_batch: isize = position
                    .iter()
                    .zip(&path.strides)
                    .map(|(&at, stride)| at as isize * stride)
                    .sum();
                let offset =
                    path.offset + along_batch + task.rows.start as isize * path.strides[self.split];
                (task.resolve(&path.address).wrapping_offset(offset), &*path.strides)
            });
            let one = T::narrow(1.0);
            // SAFETY: as the caller promises; the product overlaps neither operand.
            unsafe {
                gemm::gemm(
                    extents[m],
                    extents[n],
                    extents[k],
                    c.0,
                    c.1[n],
                    c.1[m],
                    adds,
                    a.0,
                    a.1[k],
                    a.1[m],
                    b.0,
                    b.1[n],
                    b.1[k],
                    one,
                    one,
                    false,
                    false,
                    false,
                    gemm::Parallelism::None,
                );
            }
        }
    }
}
