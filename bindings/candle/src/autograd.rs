//! Puts a call into candle's graph, where an operation has one output and at most three inputs.
//!
//! The inputs that need a gradient are joined into one vector. A `Call` leads from that to a second vector, from
//! which a `Part` leads to each output. Only the gradients of the two vectors mean anything: the outputs have
//! been computed by then. The second starts with a flag for each output, so that one with no head is left out of
//! the vjp, where a head of zeros could add a NaN.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use candle_core::{CpuStorage, CustomOp1, DType, Device, Error, Layout, Result, Shape, Tensor};

use crate::Operation;

struct Call {
    operation: Operation,
    inputs: Vec<Tensor>,
    /// The positions of the inputs that need a gradient.
    tracked: Vec<usize>,
    /// The shape of each output, and where its head lies in the second vector.
    heads: Vec<(Shape, Range<usize>)>,
    length: usize,
}

struct Part {
    /// The output, until candle has asked for it.
    computed: Mutex<Option<(CpuStorage, Shape)>>,
    position: usize,
    head: Range<usize>,
}

/// The tensors of the `outputs` that `operation` has computed from these `inputs`.
pub fn record(
    operation: &Operation,
    inputs: &[&Tensor],
    outputs: Vec<(CpuStorage, Shape)>,
) -> Result<Vec<Tensor>> {
    let is_tracked =
        |&position: &usize| inputs[position].track_op() && inputs[position].dtype().is_float();
    let tracked = Vec::from_iter((0..inputs.len()).filter(is_tracked));
    let has_double = inputs.iter().any(|input| input.dtype() == DType::F64);
    let dtype = if has_double { DType::F64 } else { DType::F32 };
    let joined = joined(tracked.iter().map(|&position| inputs[position]), dtype)?;

    let mut length = outputs.len();
    let place = |(_, shape): &(CpuStorage, Shape)| {
        length += shape.elem_count();
        (shape.clone(), length - shape.elem_count()..length)
    };
    let heads = Vec::from_iter(outputs.iter().map(place));
    let inputs = inputs.iter().map(|&input| input.clone()).collect();
    let call = Call { operation: operation.clone(), inputs, tracked, heads: heads.clone(), length };
    let all = joined.apply_op1(call)?;
    let part = |(position, (output, (_, head)))| {
        all.apply_op1(Part { computed: Mutex::new(Some(output)), position, head })
    };
    outputs.into_iter().zip(heads).enumerate().map(part).collect()
}

/// The elements of all `tensors` in one vector.
fn joined<'a>(tensors: impl IntoIterator<Item = &'a Tensor>, dtype: DType) -> Result<Tensor> {
    let vectors = tensors.into_iter().map(|tensor| tensor.flatten_all()?.to_dtype(dtype));
    match &*vectors.collect::<Result<Vec<_>>>()? {
        [] => Tensor::zeros(0, dtype, &Device::Cpu),
        vectors => Tensor::cat(vectors, 0),
    }
}

impl CustomOp1 for Call {
    fn name(&self) -> &'static str {
        "gradfuse"
    }

    fn cpu_fwd(&self, joined: &CpuStorage, _: &Layout) -> Result<(CpuStorage, Shape)> {
        let zeros = match joined {
            CpuStorage::F64(_) => CpuStorage::F64(vec![0.0; self.length]),
            _ => CpuStorage::F32(vec![0.0; self.length]),
        };
        Ok((zeros, self.length.into()))
    }

    fn bwd(&self, joined_inputs: &Tensor, _: &Tensor, all: &Tensor) -> Result<Option<Tensor>> {
        let flags =
            all.detach().narrow(0, 0, self.heads.len())?.to_dtype(DType::F64)?.to_vec1::<f64>()?;
        let used = Vec::from_iter((0..flags.len()).filter(|&output| flags[output] != 0.0));
        let head = |&output: &usize| {
            let (shape, range) = &self.heads[output];
            all.narrow(0, range.start, range.len())?.reshape(shape)
        };
        let heads = used.iter().map(head).collect::<Result<Vec<_>>>()?;
        let inputs = Vec::from_iter(self.inputs.iter().chain(&heads));
        let gradients = self.operation.backward(&used, &self.tracked)?.apply(&inputs)?;
        joined(&gradients, joined_inputs.dtype()).map(Some)
    }
}

impl CustomOp1 for Part {
    fn name(&self) -> &'static str {
        "gradfuse output"
    }

    fn cpu_fwd(&self, _: &CpuStorage, _: &Layout) -> Result<(CpuStorage, Shape)> {
        let computed = self.computed.lock().unwrap_or_else(PoisonError::into_inner).take();
        computed.ok_or_else(|| Error::msg("an output of gradfuse was asked for twice"))
    }

    fn bwd(&self, all: &Tensor, _: &Tensor, head: &Tensor) -> Result<Option<Tensor>> {
        let zeros = |length: usize| Tensor::zeros(length, all.dtype(), &Device::Cpu);
        let flag = Tensor::ones(1, all.dtype(), &Device::Cpu)?;
        let [before, between, after] =
            [self.position, self.head.start - self.position - 1, all.elem_count() - self.head.end]
                .map(zeros);
        joined([&before?, &flag, &between?, head, &after?], all.dtype()).map(Some)
    }
}
