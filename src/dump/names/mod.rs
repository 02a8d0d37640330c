//! How values and operations are written for people: in the user's own names wherever there are any.

mod parts;

use std::fmt::Write;

use rustc_hash::FxHashMap;

use crate::diagnostic::{Place, printable};
use crate::element::DType;
use crate::flat::loops::{Looping, Run};
use crate::flat::{Factors, Flat, Folding, Id, Leaf, Map, Move, Node, Op, Reading, Routine, Type};
use crate::graph::{NodeId, Source, Unary};
use crate::shape::Pick;

/// Hands out labels that differ, although a program may assign one name many times.
#[derive(Default)]
pub struct Labeller {
    uses: FxHashMap<String, usize>,
    temporaries: usize,
}

impl Labeller {
    /// `name`, then `name.2` and so on; or the next of `%0`, `%1`, … for a value with no name.
    pub fn label(&mut self, name: Option<&str>) -> String {
        let Some(name) = name.map(plain) else {
            self.temporaries += 1;
            return format!("%{}", self.temporaries - 1);
        };
        let count = self.uses.entry(name.clone()).or_default();
        *count += 1;
        if *count == 1 { name } else { format!("{name}.{count}") }
    }
}

/// The user's text as one short line that is safe to print.
pub fn plain(text: &str) -> String {
    printable(text, 60)
}

/// The shortest text that reads back as this number.
pub fn number(value: f64, dtype: DType) -> String {
    let text = match dtype {
        DType::F32 => format!("{:?}", value as f32),
        DType::F64 => format!("{value:?}"),
    };
    text.strip_suffix(".0").unwrap_or(&text).to_lowercase()
}

/// `name[1, 2]`, or just the name of a value without axes.
pub fn element(name: &str, position: &[usize]) -> String {
    if position.is_empty() { name.to_owned() } else { format!("{name}{position:?}") }
}

/// `3 kernels`, `1 kernel`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A function of one number with its operand, such as `neg x` or `polygamma 2, x`.
pub fn unary(function: Unary, operand: &str) -> String {
    if let Some(order) = function.order() {
        return format!("{} {order}, {operand}", function.name());
    }
    let name = if function == Unary::Negative { "neg" } else { function.name() };
    format!("{name} {operand}")
}

/// A constant array by its first numbers: `table 1, 2.5, ...`.
pub fn table(mut numbers: impl Iterator<Item = f64>) -> String {
    const SHOWN: usize = 6;
    let mut words: Vec<_> = numbers.by_ref().take(SHOWN).map(|it| number(it, DType::F64)).collect();
    words.extend(numbers.next().map(|_| "...".to_owned()));
    format!("table {}", words.join(", "))
}

/// `, word` where it holds.
pub fn flag(holds: bool, word: &str) -> String {
    if holds { format!(", {word}") } else { String::new() }
}

fn settings(routine: Routine) -> String {
    match routine {
        Routine::Cumsum { axis, is_reversed } => {
            format!(", axis={axis}{}", flag(is_reversed, "reversed"))
        }
        Routine::Argsort { axis } => format!(", axis={axis}"),
        Routine::Search { is_right } => flag(is_right, "right"),
        Routine::Check { extent, .. } | Routine::Chain { extent, .. } => {
            format!(", extent={extent}")
        }
        Routine::Solve { factors, is_transposed } => {
            flag(factors == Factors::Lower, "lower") + &flag(is_transposed, "transposed")
        }
        Routine::SumChains | Routine::Lu | Routine::Cholesky => String::new(),
    }
}

/// `line 3` of program text, or the file and line of a call in Rust.
pub fn line(place: &Place) -> String {
    match place {
        Place::Text(text, bytes) => format!("line {}", text.line(bytes.start)),
        Place::Rust(_) | Place::Named(_) => plain(&place.to_string()),
    }
}

/// A derivative by its name, or else its kind, with its line: `` `gx` on line 2 ``.
pub fn derivative(source: &Source, id: NodeId) -> String {
    let node = &source[id];
    let what = match &node.name {
        Some(name) => format!("`{}`", plain(name)),
        None => format!("the {}", node.op.name()),
    };
    format!("{what} {}", plain(&node.place.in_words()))
}

/// A flat graph with a label for each node. It indexes to the label.
pub struct Names<'a> {
    pub flat: &'a Flat,
    pub source: &'a Source,
    pub dtype: DType,
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    /// What each output is for, where it is not one of the program's.
    pub purposes: Vec<Option<&'static str>>,
    /// If the graph is the body of a loop: which one, and what each input stands for.
    pub title: String,
    pub meanings: Vec<String>,
    pub runs: Vec<Run>,
    /// What the numbers of its loops start with.
    loop_prefix: String,
    labels: Vec<String>,
    temporaries: usize,
}

impl<'a> Names<'a> {
    pub fn new(flat: &'a Flat, source: &'a Source, dtype: DType) -> Names<'a> {
        let mut labeller = Labeller::default();
        let inputs = source.inputs.iter().map(|name| labeller.label(Some(name))).collect();
        let outputs = source.outputs.iter().map(|(name, _)| plain(name));
        let outputs = outputs.chain(["alarm".to_owned()]).collect();
        Names::labelled(flat, (source, dtype), [inputs, outputs], labeller, &flat.named)
    }

    fn labelled(
        flat: &'a Flat,
        (source, dtype): (&'a Source, DType),
        [inputs, outputs]: [Vec<String>; 2],
        mut labeller: Labeller,
        named: &[(Id, NodeId)],
    ) -> Names<'a> {
        let is_read =
            |reading: Reading| flat.nodes.iter().any(|it| it.op.reading() == Some(reading));
        // A constant is rounded by each of its readers.
        let has_doubles = flat.nodes.iter().any(|node| node.dtype == Type::DOUBLE);
        let widest = if has_doubles { DType::F64 } else { dtype };
        let given = |node: &Node| match node.op.reading() {
            Some(Reading { input, is_wide }) => {
                let is_twin = is_wide && is_read(Reading { input, is_wide: false });
                Some(inputs[input].clone() + if is_twin { ".wide" } else { "" })
            }
            None => node.op.filling().map(|value| number(value, widest)),
        };
        let mut labels = Vec::from_iter(flat.nodes.iter().map(given));
        // Outputs choose first, so that they keep their bare names.
        let of_outputs = flat.outputs.iter().zip(&outputs).map(|(&id, name)| (id, Some(&**name)));
        let named = named.iter().map(|&(id, value)| (id, source[value].name.as_deref()));
        for (id, name) in of_outputs.chain(named).chain(flat.ids().map(|id| (id, None))) {
            labels[id.index()].get_or_insert_with(|| labeller.label(name));
        }
        let (labels, temporaries) = (labels.into_iter().flatten().collect(), labeller.temporaries);
        let (purposes, title, meanings, loop_prefix) = <_>::default();
        Names {
            flat,
            source,
            dtype,
            inputs,
            outputs,
            purposes,
            title,
            meanings,
            runs: flat.runs(),
            loop_prefix,
            labels,
            temporaries,
        }
    }

    /// The position of the run that `result` is of.
    pub fn run_of(&self, result: Id) -> Option<usize> {
        self.runs.iter().position(|run| run.results.iter().any(|&(_, id)| id == result))
    }

    fn loop_number(&self, result: Id) -> String {
        format!("{}{}", self.loop_prefix, self.run_of(result).unwrap_or(0))
    }

    /// The operation of a node with its operands, such as `mul gx, gx`.
    pub fn expression(&self, id: Id) -> String {
        let node = &self.flat[id];
        let operands: Vec<_> = node.operands.iter().map(|&operand| &self[operand]).collect();
        let operands = operands.join(", ");
        match node.op {
            Op::Leaf(Leaf::Input(reading)) => {
                self.meanings.get(reading.input).map_or("input", |it| it).to_owned()
            }
            Op::Leaf(Leaf::Constant(_)) | Op::Leaf(Leaf::Parameter(_)) => self[id].to_owned(),
            Op::Leaf(Leaf::Table(ref numbers)) => table(numbers.iter().map(|it| it.get())),
            Op::Leaf(Leaf::Positions) => "positions".to_owned(),
            Op::Routine(routine) => format!("{} {operands}{}", routine.name(), settings(routine)),
            Op::Map(Map::Unary(function)) => unary(function, &operands),
            Op::Map(Map::Binary(function)) => format!("{} {operands}", function.name()),
            Op::Map(Map::MulAdd) => format!("mul_add {operands}"),
            Op::Map(Map::Compare(comparison)) => format!("{} {operands}", comparison.name()),
            Op::Map(Map::And) => format!("and {operands}"),
            Op::Map(Map::Or) => format!("or {operands}"),
            Op::Map(Map::Not) => format!("not {operands}"),
            Op::Map(Map::Select) => format!("select {operands}"),
            Op::Fold(Folding::Reduce(fold)) => {
                let from = &self.flat[node.operands[0]].shape;
                let axes = (0..from.len()).filter(|&axis| from[axis] != node.shape[axis]);
                format!("{} {operands}, axes={:?}", fold.name(), Vec::from_iter(axes))
            }
            Op::Move(Move::View(ref picks)) => format!("view {operands}{}", subscript(picks)),
            Op::Move(Move::Embed(ref picks)) => format!("embed {operands} at {}", subscript(picks)),
            Op::Move(Move::Reshape) => format!("reshape {operands}"),
            Op::Move(Move::Concat { axis }) => format!("concat {operands}, axis={axis}"),
            Op::Matmul => format!("matmul {operands}"),
            Op::Move(Move::Take { axis }) => format!("take {operands}, axis={axis}"),
            Op::Fold(Folding::Scatter { axis }) => format!("scatter {operands}, axis={axis}"),
            Op::Loop(Looping::Result(_, result)) => {
                format!("result {result} of loop {}", self.loop_number(id))
            }
            Op::Loop(Looping::Slot(_)) => unreachable!("every loop has been closed"),
            Op::Calculus(never) => match never {},
        }
    }

    /// The line that a node came from, and the derivative that it is part of.
    pub fn origin(&self, id: Id) -> String {
        let origin = self.flat[id].origin;
        let place = line(&self.source[origin.node].place);
        match origin.derivative {
            Some(taken) => format!("{place}, for {}", derivative(self.source, taken)),
            None => place,
        }
    }
}

impl std::ops::Index<Id> for Names<'_> {
    type Output = str;

    fn index(&self, id: Id) -> &str {
        &self.labels[id.index()]
    }
}

/// Picks as `[j, 1 + 2i, 0]`, where `i`, `j`, … run along the axes of the view.
fn subscript(picks: &[Pick]) -> String {
    subscript_with(picks, axis_name)
}

pub fn axis_name(axis: usize) -> String {
    ["i", "j", "k", "l"].get(axis).map_or_else(|| format!("i{axis}"), |&name| name.to_owned())
}

/// Picks in brackets, with these names for the axes. No picks need no brackets.
pub fn subscript_with(picks: &[Pick], name: impl Fn(usize) -> String) -> String {
    if picks.is_empty() {
        return String::new();
    }
    let item = |&Pick { axis, start, step }: &Pick| {
        let Some(axis) = axis else { return start.to_string() };
        let mut text = match (start, step < 0) {
            (0, false) => String::new(),
            (_, false) => format!("{start} + "),
            (_, true) => format!("{start} - "),
        };
        if step.unsigned_abs() != 1 {
            let _ = write!(text, "{}", step.unsigned_abs());
        }
        text + &name(axis)
    };
    format!("[{}]", picks.iter().map(item).collect::<Vec<_>>().join(", "))
}
