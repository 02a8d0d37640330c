//! The plain interpreter: one whole array for each node, from scalar maths.
//!
//! It is the oracle for the kernels, so it shares no code with them. It holds every number as an
//! `f64`, and stands in for `f32` by rounding each node's result.

mod arrays;
mod jitter;

use ndarray::{ArrayD, ArrayViewD};

use crate::diagnostic::Result;
use crate::flat::{Flat, Id, Op, index, scalar};
use crate::graph::Source;
use arrays::{elements, map1, map2, map3};
pub use jitter::Random;

/// The program's outputs, in standard layout. Integer inputs come as `f64` too.
pub fn run(
    flat: &Flat,
    source: &Source,
    dtype_is_f32: bool,
    inputs: &[ArrayViewD<f64>],
) -> Result<Vec<ArrayD<f64>>> {
    outputs(Trace::new(flat, source, dtype_is_f32, inputs))
}

/// As [`run`], but with seeded errors of the size that another correct engine could make.
pub fn run_jittered(
    flat: &Flat,
    source: &Source,
    dtype_is_f32: bool,
    inputs: &[ArrayViewD<f64>],
    seed: u64,
) -> Result<Vec<ArrayD<f64>>> {
    let jitter = Some(Random::new(seed));
    outputs(Trace { jitter, ..Trace::new(flat, source, dtype_is_f32, inputs) })
}

/// Runs a new trace to its end, freeing each value after its last use.
fn outputs(mut trace: Trace) -> Result<Vec<ArrayD<f64>>> {
    let flat = trace.flat;
    let mut uses = vec![0usize; flat.nodes.len()];
    for id in flat.nodes.iter().flat_map(|node| &node.operands).chain(&flat.outputs) {
        uses[id.index()] += 1;
    }
    let mut release = |trace: &mut Trace, id: Id| {
        uses[id.index()] -= 1;
        if uses[id.index()] == 0 { trace.values[id.index()].take() } else { None }
    };
    for id in flat.ids() {
        trace.step(id)?;
        for &operand in &flat[id].operands {
            release(&mut trace, operand);
        }
    }
    let output = |&id: &Id| match release(&mut trace, id) {
        Some(value) => Ok(value),
        None => arrays::reshape(&trace.value(id).view(), &flat[id].shape),
    };
    flat.outputs.iter().map(output).collect()
}

/// As [`run`], but keeps the value of every node.
pub fn trace<'a>(
    flat: &'a Flat,
    source: &'a Source,
    dtype_is_f32: bool,
    inputs: &'a [ArrayViewD<f64>],
) -> Result<Trace<'a>> {
    let mut trace = Trace::new(flat, source, dtype_is_f32, inputs);
    flat.ids().try_for_each(|id| trace.step(id))?;
    Ok(trace)
}

/// The values of a program's nodes.
pub struct Trace<'a> {
    flat: &'a Flat,
    source: &'a Source,
    is_f32: bool,
    inputs: Vec<ArrayViewD<'a, f64>>,
    values: Vec<Option<ArrayD<f64>>>,
    jitter: Option<Random>,
}

impl<'a> Trace<'a> {
    fn new(
        flat: &'a Flat,
        source: &'a Source,
        is_f32: bool,
        inputs: &'a [ArrayViewD<f64>],
    ) -> Self {
        let inputs = inputs.iter().map(|input| input.view()).collect();
        Trace { flat, source, is_f32, inputs, values: Vec::new(), jitter: None }
    }

    pub fn value(&self, id: Id) -> &ArrayD<f64> {
        self.values[id.index()].as_ref().expect("a value is kept until its last use")
    }

    /// The places along its axis that a `Take` or `Scatter` uses, in row-major order.
    pub fn indices(&self, user: Id, extent: usize) -> Result<Vec<usize>> {
        let index = self.unrounded(self.flat[user].operands[1])?;
        let mut places = arrays::reserve(index.shape())?;
        for (offset, &value) in elements(&index).iter().enumerate() {
            let place = if value < 0.0 { value + extent as f64 } else { value };
            if !(0.0..extent as f64).contains(&place) {
                let position = index::unravel(offset, index.shape());
                let value = value as i64;
                return Err(index::out_of_range(self.flat, self.source, user, &position, value));
            }
            places.push(place as usize);
        }
        Ok(places)
    }

    /// An index array, made again from its input because `f32` cannot hold every index.
    fn unrounded(&self, id: Id) -> Result<ArrayD<f64>> {
        let beneath = |&id: &Id| {
            matches!(self.flat[id].op, Op::View(_) | Op::Reshape).then(|| self.flat[id].operands[0])
        };
        let mut chain: Vec<Id> = std::iter::successors(Some(id), beneath).collect();
        let leaf = self.evaluate(chain.pop().unwrap_or(id), &[])?;
        chain.into_iter().rev().try_fold(leaf, |value, id| self.evaluate(id, &[&value]))
    }

    fn step(&mut self, id: Id) -> Result<()> {
        let node = &self.flat[id];
        let mut jitter = self.jitter.take();
        let operands: Vec<_> = node.operands.iter().map(|&operand| self.value(operand)).collect();
        let value = match &mut jitter {
            Some(random) => self.evaluate_jittered(id, &operands, random),
            None => self.evaluate(id, &operands),
        };
        self.jitter = jitter;
        let mut value = value.map_err(|error| error.at(&self.source[node.origin.node].place))?;
        if self.is_f32 {
            value.mapv_inplace(|x| f64::from(x as f32));
        }
        self.values.push(Some(value));
        Ok(())
    }

    fn evaluate(&self, id: Id, x: &[&ArrayD<f64>]) -> Result<ArrayD<f64>> {
        let shape = &self.flat[id].shape[..];
        let number = |holds: bool| f64::from(u8::from(holds));
        match self.flat[id].op {
            Op::Input(input) => arrays::reshape(&self.inputs[input], shape),
            Op::Constant(value) | Op::Parameter(value) => arrays::full(shape, value.get()),
            Op::Unary(function) => map1(shape, x, |a| scalar::unary(function, a)),
            Op::Polygamma(order) => map1(shape, x, |a| scalar::polygamma(order, a)),
            Op::Binary(function) => map2(shape, x, |a, b| scalar::binary(function, a, b)),
            // Going through f64 would round twice.
            Op::MulAdd if self.is_f32 => {
                map3(shape, x, |a, b, c| f64::from((a as f32).mul_add(b as f32, c as f32)))
            }
            Op::MulAdd => map3(shape, x, f64::mul_add),
            Op::Compare(test) => map2(shape, x, |a, b| number(scalar::compare(test, a, b))),
            Op::And => map2(shape, x, |a, b| number(a != 0.0 && b != 0.0)),
            Op::Or => map2(shape, x, |a, b| number(a != 0.0 || b != 0.0)),
            Op::Not => map1(shape, x, |a| number(a == 0.0)),
            Op::Select => map3(shape, x, |mask, a, b| if mask != 0.0 { a } else { b }),
            Op::Reduce(fold) => arrays::reduce(fold, x[0], shape),
            Op::View(ref picks) => arrays::view(picks, x[0], shape),
            Op::Embed(ref picks) => arrays::embed(picks, x[0], shape),
            Op::Reshape => arrays::reshape(&x[0].view(), shape),
            Op::Concat { axis } => arrays::concat(axis, x, shape),
            Op::Matmul => arrays::matmul(x[0], x[1], shape),
            Op::Take { axis } => {
                arrays::take(axis, x[0], &self.indices(id, x[0].shape()[axis])?, shape)
            }
            Op::Scatter { axis } => {
                arrays::scatter(axis, x[0], &self.indices(id, shape[axis])?, shape)
            }
            Op::Calculus(never) => match never {},
        }
    }
}
