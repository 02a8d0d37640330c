//! `einsum`, as diagonals, sums and products of two arrays at a time.

use rustc_hash::FxHashMap;

use super::Primitives;
use super::checks::{checked, shape_error};
use super::matmul::matmul;
use super::matrices::diagonal_between;
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::flat::Id;
use crate::graph::{Binary, Fold};
use crate::limits;
use crate::shape::Shape;

/// The name of an axis. Those that `...` stands for are counted from its end.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Label {
    Unnamed(std::cmp::Reverse<usize>),
    Letter(char),
}

/// An array with a different label on each axis.
#[derive(Clone)]
struct Term {
    value: Id,
    labels: Vec<Label>,
}

struct Contraction<'a> {
    graph: &'a mut Primitives,
    extents: FxHashMap<Label, usize>,
    output: Vec<Label>,
    terms: Vec<Term>,
}

pub fn einsum(graph: &mut Primitives, subscripts: &str, operands: &[Id]) -> Result<Id> {
    let subscripts: String = subscripts.split_whitespace().collect();
    let (inputs, output) =
        subscripts.split_once("->").map_or((&*subscripts, None), |(a, b)| (a, Some(b)));
    let inputs: Vec<&str> = inputs.split(',').collect();
    if inputs.len() != operands.len() {
        return Err(malformed(format!(
            "`einsum` has subscripts for {} arrays, but is given {}",
            inputs.len(),
            operands.len()
        )));
    }
    if operands.len() > limits::EINSUM_OPERANDS {
        let message = format!("`einsum` is past the limit of {} arrays", limits::EINSUM_OPERANDS);
        return Err(Error::new(ErrorKind::Limit, message));
    }
    let labelled =
        inputs.iter().zip(operands).map(|(text, &x)| input_labels(text, &graph[x].shape));
    let labelled: Vec<Vec<Label>> = labelled.collect::<Result<_>>()?;
    let output = output_labels(output, &labelled.concat())?;
    let mut contraction =
        Contraction { graph, extents: FxHashMap::default(), output, terms: Vec::new() };
    for (labels, &value) in labelled.into_iter().zip(operands) {
        contraction.add(Term { value, labels })?;
    }
    contraction.finish()
}

fn malformed(message: String) -> Error {
    Error::new(ErrorKind::Program, message)
}

/// The labels of one array, in which any `...` stands for so many axes.
fn labels(text: &str, unnamed: usize) -> Result<Vec<Label>> {
    let (before, unnamed, after) =
        text.split_once("...").map_or((text, 0, ""), |(a, b)| (a, unnamed, b));
    if let Some(stray) = before.chars().chain(after.chars()).find(|it| !it.is_ascii_alphabetic()) {
        return Err(malformed(format!("the subscripts of `einsum` cannot hold {stray:?} there")));
    }
    let middle = (0..unnamed).rev().map(|number| Label::Unnamed(std::cmp::Reverse(number)));
    Ok(before
        .chars()
        .map(Label::Letter)
        .chain(middle)
        .chain(after.chars().map(Label::Letter))
        .collect())
}

fn input_labels(text: &str, shape: &[usize]) -> Result<Vec<Label>> {
    let found = labels(text, shape.len().saturating_sub(labels(text, 0)?.len()))?;
    if found.len() != shape.len() {
        return Err(shape_error(format!("the subscripts `{text}` do not fit shape {shape:?}")));
    }
    Ok(found)
}

/// With no `text`, they are the unnamed axes and then the letters that stand once among `all`, in order.
fn output_labels(text: Option<&str>, all: &[Label]) -> Result<Vec<Label>> {
    let count =
        |among: &[Label], label: Label| among.iter().filter(|&&other| other == label).count();
    let mut implied = all.to_vec();
    implied.retain(|&label| matches!(label, Label::Unnamed(_)) || count(all, label) == 1);
    implied.sort_unstable();
    implied.dedup();
    let Some(text) = text else { return Ok(implied) };
    let unnamed = implied.partition_point(|label| matches!(label, Label::Unnamed(_)));
    let found = labels(text, unnamed)?;
    if unnamed > 0 && !text.contains("...") {
        return Err(malformed(format!(
            "the result `{text}` of `einsum` needs `...`, as its arrays have"
        )));
    }
    if found.iter().any(|&label| !all.contains(&label) || count(&found, label) > 1) {
        return Err(malformed(format!(
            "each letter of the result `{text}` must stand once, and in an array too"
        )));
    }
    Ok(found)
}

impl Contraction<'_> {
    /// Takes a term whose labels may repeat, and drops its axes of extent 1, which broadcast.
    fn add(&mut self, mut term: Term) -> Result<()> {
        let shape = self.graph.shape(term.value);
        for (axis, (&label, &extent)) in term.labels.iter().zip(&shape).enumerate() {
            let known = self.extents.entry(label).or_insert(extent);
            let is_repeated = term.labels[..axis]
                .iter()
                .zip(&shape)
                .any(|(&it, &other)| it == label && other != extent);
            if is_repeated || (extent != *known && extent != 1 && *known != 1) {
                let message = format!(
                    "axis {axis} of shape {shape:?} does not fit the others with its subscript, of extent {known}"
                );
                return Err(shape_error(message));
            }
            *known = if extent == 1 { *known } else { extent };
        }
        let long = term.labels.iter().zip(&shape).filter(|&(_, &extent)| extent != 1);
        term.labels = long.map(|(&label, _)| label).collect();
        term.value = self.graph.reshape(term.value, &self.shape_of(&term.labels));
        while let Some([first, second]) = repeated(&term.labels) {
            term.value =
                diagonal_between(self.graph, term.value, 0, [first as isize, second as isize])?;
            let label = term.labels.remove(second);
            term.labels.remove(first);
            term.labels.push(label);
        }
        self.terms.push(term);
        Ok(())
    }

    fn shape_of(&self, labels: &[Label]) -> Shape {
        labels.iter().map(|label| self.extents[label]).collect()
    }

    fn size_of(&self, labels: &[Label]) -> f64 {
        labels.iter().map(|label| self.extents[label] as f64).product()
    }

    /// Whether the result, or a term that is not among the `taken`, has a label.
    fn is_needed(&self, label: Label, taken: &[usize]) -> bool {
        let mut others =
            self.terms.iter().enumerate().filter(|(position, _)| !taken.contains(position));
        self.output.contains(&label) || others.any(|(_, term)| term.labels.contains(&label))
    }

    fn finish(mut self) -> Result<Id> {
        for position in 0..self.terms.len() {
            self.sum_own_axes(position);
        }
        while let Some([first, second]) = self.cheapest_pair() {
            let (b, a) = (self.terms.remove(second), self.terms.remove(first));
            let product = self.multiply(&a, &b)?;
            self.terms.push(product);
        }
        let (term, output) = (self.terms.remove(0), self.output.clone());
        let ordered = self.ordered(&term, &output);
        Ok(self.graph.reshape(ordered, &checked(self.shape_of(&output))?))
    }

    fn sum_own_axes(&mut self, position: usize) {
        let Term { value, mut labels } = self.terms[position].clone();
        let extent = |&label: &Label| {
            if self.is_needed(label, &[position]) { self.extents[&label] } else { 1 }
        };
        let kept: Shape = labels.iter().map(extent).collect();
        labels.retain(|&label| self.is_needed(label, &[position]));
        let sum = self.graph.reduce(Fold::Sum, value, &kept);
        self.terms[position] =
            Term { value: self.graph.reshape(sum, &self.shape_of(&labels)), labels };
    }

    /// The two terms whose product frees the most memory, and among those takes the least work.
    fn cheapest_pair(&self) -> Option<[usize; 2]> {
        let cost = |pair: [usize; 2]| {
            let [a, b] = pair.map(|position| &self.terms[position].labels);
            let mut all: Vec<Label> =
                a.iter().chain(b.iter().filter(|label| !a.contains(label))).copied().collect();
            let (is_outer, work) = (all.len() == a.len() + b.len(), self.size_of(&all));
            all.retain(|&label| self.is_needed(label, &pair));
            (is_outer, self.size_of(&all) - self.size_of(a) - self.size_of(b), work)
        };
        let pairs =
            (0..self.terms.len()).flat_map(|second| (0..second).map(move |first| [first, second]));
        let costs = pairs.map(|pair| (cost(pair), pair));
        costs.reduce(|best, next| if next.0 < best.0 { next } else { best }).map(|(_, pair)| pair)
    }

    /// The value of a term with its axes in the order of `labels`, and extent 1 for those that it lacks.
    fn ordered(&mut self, term: &Term, labels: &[Label]) -> Id {
        let axis = |label: &Label| term.labels.iter().position(|own| own == label);
        let turned =
            self.graph.transpose(term.value, &Vec::from_iter(labels.iter().filter_map(axis)));
        let shape: Shape =
            labels.iter().map(|label| axis(label).map_or(1, |_| self.extents[label])).collect();
        self.graph.reshape(turned, &shape)
    }

    /// The product of two terms that have been taken out, summed along the axes that nothing else has.
    fn multiply(&mut self, a: &Term, b: &Term) -> Result<Term> {
        let (shared, rows): (Vec<Label>, Vec<Label>) =
            a.labels.iter().partition(|label| b.labels.contains(label));
        let columns: Vec<Label> =
            b.labels.iter().copied().filter(|label| !shared.contains(label)).collect();
        let (batch, depth): (Vec<Label>, Vec<Label>) =
            shared.iter().partition(|&&label| self.is_needed(label, &[]));
        if depth.is_empty() || rows.is_empty() || columns.is_empty() {
            let (larger, smaller) =
                if self.size_of(&a.labels) < self.size_of(&b.labels) { (b, a) } else { (a, b) };
            return self.multiply_in_place(larger, smaller);
        }
        let labels = [&batch[..], &rows, &columns].concat();
        let to = checked(self.shape_of(&labels))?;
        let [left, right] = [(a, [&rows, &depth]), (b, [&depth, &columns])].map(|(term, sides)| {
            let ordered = self.ordered(term, &[&batch[..], sides[0], sides[1]].concat());
            let mut shape = self.shape_of(&batch);
            shape.extend(sides.map(|side| self.shape_of(side).iter().product()));
            self.graph.reshape(ordered, &shape)
        });
        let product = matmul(self.graph, left, right)?;
        Ok(Term { value: self.graph.reshape(product, &to), labels })
    }

    /// The same where no matrices meet. It keeps the order of the larger's axes, and so needs no copy.
    fn multiply_in_place(&mut self, larger: &Term, smaller: &Term) -> Result<Term> {
        let mut labels = larger.labels.clone();
        labels.extend(smaller.labels.iter().filter(|label| !larger.labels.contains(label)));
        checked(self.shape_of(&labels))?;
        let [a, b] = [larger, smaller].map(|term| self.ordered(term, &labels));
        let value = self.graph.binary(Binary::Mul, a, b);
        self.terms.push(Term { value, labels });
        self.sum_own_axes(self.terms.len() - 1);
        Ok(self.terms.remove(self.terms.len() - 1))
    }
}

/// Two axes with one label.
fn repeated(labels: &[Label]) -> Option<[usize; 2]> {
    (0..labels.len()).find_map(|second| {
        Some([labels[..second].iter().position(|&it| it == labels[second])?, second])
    })
}
