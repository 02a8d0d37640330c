//! A small lazy framework with gradfuse as its back end. It records operations by name, and computes nothing
//! until a trainer takes a step.
//!
//! `cargo run --release --example framework`

use gradfuse::ndarray::{Array2, ArrayD};
use gradfuse::{ElementType, Graph, Handle, Input, Output, Prepared, Program, Result};

/// What the framework's users hold. It borrows nothing, so a layer can store it.
#[derive(Clone, Copy)]
struct Tensor(Handle);

#[derive(Default)]
struct Session {
    graph: Graph,
    nodes: usize,
    /// The names of the data that each step is given.
    placeholders: Vec<String>,
    parameters: Vec<(String, ArrayD<f32>)>,
}

impl Session {
    /// The shape is only an example: a step may have another batch size.
    fn placeholder(&mut self, name: &str, shape: &[usize]) -> Tensor {
        self.placeholders.push(name.to_owned());
        Tensor(self.graph.declare(name, ElementType::F32, shape).handle())
    }

    fn parameter(&mut self, initial: ArrayD<f32>) -> Tensor {
        let name = format!("parameter{}", self.parameters.len());
        let tensor = Tensor(self.graph.declare(&name, ElementType::F32, initial.shape()).handle());
        self.parameters.push((name, initial));
        tensor
    }

    /// The whole translator. Shapes are checked at once, and an error names the framework's own node.
    fn apply(&mut self, operation: &str, operands: &[Tensor]) -> Result<Tensor> {
        self.nodes += 1;
        let (graph, node) = (&self.graph, format!("node {} ({operation})", self.nodes));
        let operands = operands.iter().map(|operand| graph.value(operand.0));
        let result = graph.with_place(&node, None, || graph.call(operation, operands));
        result.known_shape()?;
        Ok(Tensor(result.handle()))
    }

    fn shape(&self, tensor: Tensor) -> Result<Vec<usize>> {
        self.graph.value(tensor.0).known_shape()
    }
}

struct Dense {
    weight: Tensor,
    bias: Tensor,
}

impl Dense {
    fn new(session: &mut Session, from: usize, to: usize) -> Dense {
        let mut random = fastrand::Rng::with_seed(session.parameters.len() as u64);
        let draw = || (2.0 * random.f32() - 1.0) / (from as f32).sqrt();
        let weight = session.parameter(ArrayD::from_shape_simple_fn(vec![from, to], draw));
        Dense { weight, bias: session.parameter(ArrayD::zeros(vec![to])) }
    }

    fn forward(&self, session: &mut Session, x: Tensor) -> Result<Tensor> {
        let product = session.apply("matmul", &[x, self.weight])?;
        session.apply("add", &[product, self.bias])
    }
}

/// Gradient descent with momentum.
struct Trainer {
    /// From the data, the parameters and their velocities to the loss and the next of both.
    program: Program,
    step: Prepared,
    /// The parameters, and then their velocities.
    state: Vec<ArrayD<f32>>,
}

impl Trainer {
    fn new(session: &Session, loss: Tensor) -> Result<Trainer> {
        let rule = Program::parse("v = 0.9 * v + g; w = w - 0.03 * v; return w, v")?;
        let (graph, loss) = (&session.graph, session.graph.value(loss.0));
        let (mut parameters, mut velocities) = (Vec::new(), Vec::new());
        for (name, _) in &session.parameters {
            let velocity = format!("{name}_velocity");
            let (w, v) = (graph.input(name), graph.input(&velocity));
            let next = graph.inline(&rule, [("w", w), ("v", v), ("g", loss.grad(w))])?;
            parameters.push((name.clone(), next[0].1));
            velocities.push((velocity, next[1].1));
        }
        let updates = [parameters, velocities].concat();
        let inputs = session.placeholders.iter().chain(updates.iter().map(|(name, _)| name));
        let outputs = [("loss".to_owned(), loss)].into_iter().chain(updates.clone());
        let program = graph.program(outputs)?.taking(inputs)?;

        let initial = session.parameters.iter().map(|(_, array)| array);
        let state = initial.clone().cloned().chain(initial.map(|it| ArrayD::zeros(it.shape())));
        Ok(Trainer { step: program.prepare(), program, state: state.collect() })
    }

    /// Updates the state in place, and gives the loss before that.
    fn step(&mut self, data: &[Input]) -> Result<f32> {
        let held = self.program.outputs()[1..].iter().map(|name| Input::from_output(name));
        let inputs = Vec::from_iter(data.iter().cloned().chain(held));
        let mut loss = 0.0;
        let mut outputs = vec![Output::from(&mut loss)];
        outputs.extend(self.state.iter_mut().map(Output::from));
        self.step.run_by_position(&inputs, &mut outputs)?;
        drop(outputs);
        Ok(loss)
    }
}

fn main() -> Result<()> {
    let mut session = Session::default();
    let (x, y) = (session.placeholder("x", &[32, 2]), session.placeholder("y", &[32, 1]));
    let (first, second) = (Dense::new(&mut session, 2, 24), Dense::new(&mut session, 24, 1));
    let hidden = first.forward(&mut session, x)?;
    let hidden = session.apply("tanh", &[hidden])?;
    let predicted = second.forward(&mut session, hidden)?;
    let miss = session.apply("subtract", &[predicted, y])?;
    let squares = session.apply("square", &[miss])?;
    let loss = session.apply("mean", &[squares])?;
    println!("the hidden layer has the shape {:?}", session.shape(hidden)?);

    let Err(mistake) = second.forward(&mut session, x) else { panic!("the shapes do not fit") };
    println!("a layer on the wrong tensor gives\n{mistake}");
    assert_eq!(mistake.place(), Some("node 9 (matmul)"));

    let mut trainer = Trainer::new(&session, loss)?;
    let mut random = fastrand::Rng::with_seed(0);
    let mut losses = Vec::new();
    for _ in 0..3000 {
        let x =
            Array2::from_shape_simple_fn((random.usize(20..120), 2), || 2.0 * random.f32() - 1.0);
        let y = Array2::from_shape_fn((x.nrows(), 1), |(row, _)| x[[row, 0]] * x[[row, 1]]);
        losses.push(trainer.step(&[(&x).into(), (&y).into()])?);
    }
    let (last, cache) = (losses[losses.len() - 1], trainer.program.plan_cache());
    println!("the loss falls from {:.4} to {last:.4} in {} steps", losses[0], losses.len());
    println!("their batch sizes took {} plans, in {} KB", cache.misses, cache.bytes >> 10);
    assert!(last < losses[0] / 50.0);
    assert_eq!(cache.misses, 100);
    Ok(())
}

#[test]
fn a_network_trains_in_place_on_batches_of_every_size() -> Result<()> {
    main()
}
