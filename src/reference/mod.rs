//! The plain interpreter: one whole array for each node, from scalar maths.
//!
//! It is the oracle for the kernels, so it shares no code with them. Only large solves, in a build
//! without `faer` or on a CPU without `gemm`, run its loops in every engine. It holds every number as an
//! `f64`, and stands in for `f32` by rounding each node's result.

mod arrays;
mod jitter;
mod loops;
pub mod matrices;
mod routines;

use std::borrow::Cow;

use ndarray::ArrayD;
use rustc_hash::FxHashMap;

use crate::array::Input;
use crate::cancel;
use crate::diagnostic::Result;
use crate::element::{DType, with_element};
use crate::flat::indexed::out_of_range;
use crate::flat::{
    Flat, Folding, Id, Kind, Leaf, Map, Move, Op, Reading, Role, Routine, index, scalar,
};
use crate::graph::Source;
use crate::stored::{Stored, lane_of, whole_in};
pub use arrays::full;
use arrays::{elements, map1, map2, map3};
pub use jitter::{Jitter, Random};

/// An input of the interpreter.
#[derive(Clone)]
pub struct Given {
    pub numbers: ArrayD<f64>,
    /// The same, with all their digits, if they are integers.
    pub wholes: Option<ArrayD<i64>>,
}

impl Given {
    pub fn new(input: &Input) -> Result<Given> {
        let wholes = input.is_integer().then(|| input.converted()).transpose()?;
        Ok(Given { numbers: input.to_f64()?, wholes })
    }
}

/// The program's outputs as numbers, in standard layout.
pub fn run(flat: &Flat, source: &Source, inputs: &[Given]) -> Result<Vec<ArrayD<f64>>> {
    run_jittered(flat, source, inputs, None)
}

/// As [`run`], but with the errors of any `jitter`.
pub fn run_jittered(
    flat: &Flat,
    source: &Source,
    inputs: &[Given],
    jitter: Option<Jitter>,
) -> Result<Vec<ArrayD<f64>>> {
    let lanes = Trace { jitter, ..Trace::new(flat, source, inputs) }.outputs()?;
    let as_stored = |(position, lanes): (usize, ArrayD<f64>)| with_element!(flat.output_element(position), S => lanes.mapv_into(|lane| S::from_lane(lane).to_number()));
    Ok(lanes.into_iter().enumerate().map(as_stored).collect())
}

/// As [`run`], but gives what a kernel would have before it stores each element.
pub fn run_to_lanes(flat: &Flat, source: &Source, inputs: &[Given]) -> Result<Vec<ArrayD<f64>>> {
    Trace::new(flat, source, inputs).outputs()
}

/// As [`run`], but keeps the value of every node.
pub fn trace<'a>(flat: &'a Flat, source: &'a Source, inputs: &'a [Given]) -> Result<Trace<'a>> {
    let mut trace = Trace::new(flat, source, inputs);
    flat.ids().try_for_each(|id| trace.compute(id))?;
    Ok(trace)
}

/// The values of a program's nodes.
pub struct Trace<'a> {
    flat: &'a Flat,
    source: &'a Source,
    inputs: &'a [Given],
    values: Vec<Option<ArrayD<f64>>>,
    jitter: Option<Jitter>,
    /// The results of a loop whose nodes are still to come.
    results: FxHashMap<Id, ArrayD<f64>>,
}

impl<'a> Trace<'a> {
    fn new(flat: &'a Flat, source: &'a Source, inputs: &'a [Given]) -> Self {
        Trace {
            flat,
            source,
            inputs,
            values: Vec::new(),
            jitter: None,
            results: FxHashMap::default(),
        }
    }

    /// Runs a new trace to its end, freeing each value after its last use.
    fn outputs(&mut self) -> Result<Vec<ArrayD<f64>>> {
        let flat = self.flat;
        let mut uses = vec![0usize; flat.nodes.len()];
        for id in flat.nodes.iter().flat_map(|node| &node.operands).chain(&flat.outputs) {
            uses[id.index()] += 1;
        }
        let mut release = |trace: &mut Trace, id: Id| {
            uses[id.index()] -= 1;
            if uses[id.index()] == 0 { trace.values[id.index()].take() } else { None }
        };
        for id in flat.ids() {
            self.compute(id)?;
            for &operand in &flat[id].operands {
                release(self, operand);
            }
        }
        let output = |&id: &Id| match release(self, id) {
            Some(value) => Ok(value),
            None => arrays::reshape(&self.value(id).view(), &flat[id].shape),
        };
        flat.outputs.iter().map(output).collect()
    }

    /// For a node of whole numbers, these are the lanes that carry them.
    pub fn value(&self, id: Id) -> &ArrayD<f64> {
        self.values[id.index()].as_ref().expect("a value is kept until its last use")
    }

    /// The places along its axis that a `Take`, a `Scatter` or a `Chain` uses, in row-major order.
    pub fn indices(&self, user: Id, extent: usize) -> Result<Vec<usize>> {
        let index = self.value(self.flat[user].index_operand());
        let is_whole = self.flat[self.flat[user].index_operand()].dtype.is_whole();
        let mut places = arrays::reserve(index.shape())?;
        for (offset, &lane) in elements(index).iter().enumerate() {
            let value = if is_whole { whole_in(lane) } else { lane as i64 };
            places.push(routines::place(value, extent).ok_or_else(|| {
                let position = index::unravel(offset, index.shape());
                out_of_range(self.flat, self.source, user, &position, value)
            })?);
        }
        Ok(places)
    }

    /// The value of `id` as arithmetic in `float` takes it.
    fn numbers(&self, id: Id, float: DType) -> Result<Cow<'_, ArrayD<f64>>> {
        let value = self.value(id);
        if (float, self.flat[id].dtype.kind) != (DType::F32, Kind::Exact) {
            return Ok(Cow::Borrowed(value));
        }
        Ok(Cow::Owned(arrays::reshape(&value.view(), value.shape())?.mapv_into(round_to_f32)))
    }

    fn input(&self, reading: Reading, shape: &[usize]) -> Result<ArrayD<f64>> {
        let Given { numbers, wholes } = &self.inputs[reading.input];
        let mut lanes = arrays::reshape(&numbers.view(), shape)?;
        if let Some(wholes) = wholes.as_ref().filter(|_| reading.is_wide) {
            lanes.iter_mut().zip(wholes).for_each(|(lane, &whole)| *lane = lane_of(whole));
        }
        Ok(lanes)
    }

    fn compute(&mut self, id: Id) -> Result<()> {
        let node = &self.flat[id];
        cancel::after_nodes(node.size())?;
        if node.as_result().is_some() {
            return self.compute_result(id);
        }
        let mut jitter = self.jitter.take();
        let value = self.operands(id).and_then(|operands| {
            let operands: Vec<&ArrayD<f64>> = operands.iter().map(Cow::as_ref).collect();
            match &mut jitter {
                Some(jitter) => self.evaluate_jittered(id, &operands, jitter),
                None => self.evaluate(id, &operands),
            }
        });
        self.jitter = jitter;
        let mut value = value.map_err(|error| error.at(&self.source[node.origin.node].place))?;
        if (node.dtype.float, node.dtype.kind) == (DType::F32, Kind::Float) {
            value.mapv_inplace(round_to_f32);
        }
        self.values.push(Some(value));
        Ok(())
    }

    fn operands(&self, id: Id) -> Result<Vec<Cow<'_, ArrayD<f64>>>> {
        let node = &self.flat[id];
        let operand = |(side, &operand): (usize, &Id)| match node.op.role(side) {
            Role::Number if !node.op.keeps_dtype() => self.numbers(operand, node.dtype.float),
            Role::Number | Role::Mask | Role::Index => Ok(Cow::Borrowed(self.value(operand))),
        };
        node.operands.iter().enumerate().map(operand).collect()
    }

    fn evaluate(&self, id: Id, x: &[&ArrayD<f64>]) -> Result<ArrayD<f64>> {
        let shape = &self.flat[id].shape[..];
        match self.flat[id].op {
            Op::Leaf(Leaf::Input(reading)) => self.input(reading, shape),
            Op::Leaf(Leaf::Table(ref numbers)) => arrays::from_fn(shape, |at| numbers[at].get()),
            Op::Leaf(Leaf::Positions) => arrays::from_fn(shape, |at| at as f64),
            Op::Leaf(Leaf::Constant(value) | Leaf::Parameter(value)) => {
                arrays::full(shape, value.get())
            }
            Op::Map(map) => map_in(self.flat[id].dtype.float, map, x, shape),
            Op::Move(Move::View(ref picks)) => arrays::view(picks, x[0], shape),
            Op::Move(Move::Embed(ref picks)) => arrays::embed(picks, x[0], shape),
            Op::Move(Move::Reshape) => arrays::reshape(&x[0].view(), shape),
            Op::Move(Move::Concat { axis }) => arrays::concat(axis, x, shape),
            Op::Move(Move::Take { axis }) => {
                arrays::take(axis, x[0], &self.indices(id, x[0].shape()[axis])?, shape)
            }
            Op::Fold(Folding::Reduce(fold)) => arrays::reduce(fold, x[0], shape),
            Op::Fold(Folding::Scatter { axis }) => {
                arrays::scatter(axis, x[0], &self.indices(id, shape[axis])?, shape)
            }
            Op::Matmul => arrays::matmul(x[0], x[1], shape),
            Op::Routine(Routine::Chain { extent, .. }) => {
                routines::chain(&self.indices(id, extent)?, extent)
            }
            Op::Routine(routine) => {
                let mut operands = self.flat[id].operands.iter();
                let is_whole = operands.any(|&operand| self.flat[operand].dtype.is_whole());
                routines::run(routine, x, is_whole, shape)
            }
            Op::Loop(_) => unreachable!("a loop gives all its results at once"),
            Op::Calculus(never) => match never {},
        }
    }
}

fn map_in(float: DType, map: Map, x: &[&ArrayD<f64>], shape: &[usize]) -> Result<ArrayD<f64>> {
    let number = |holds: bool| f64::from(u8::from(holds));
    match map {
        Map::Unary(function) => map1(shape, x, |a| scalar::unary(function, a)),
        Map::Binary(function) => map2(shape, x, |a, b| scalar::binary(function, a, b)),
        // Going through f64 would round twice.
        Map::MulAdd if float == DType::F32 => {
            map3(shape, x, |a, b, c| f64::from((a as f32).mul_add(b as f32, c as f32)))
        }
        Map::MulAdd => map3(shape, x, f64::mul_add),
        Map::Compare(test) => map2(shape, x, |a, b| number(scalar::compare(test, a, b))),
        Map::And => map2(shape, x, |a, b| number(a != 0.0 && b != 0.0)),
        Map::Or => map2(shape, x, |a, b| number(a != 0.0 || b != 0.0)),
        Map::Not => map1(shape, x, |a| number(a == 0.0)),
        Map::Select => map3(shape, x, |mask, a, b| if mask != 0.0 { a } else { b }),
    }
}

fn round_to_f32(x: f64) -> f64 {
    f64::from(x as f32)
}
