//! Statements with loops. Each can also be written over a list in the text, which writes the loop out.

use super::{Generator, Step, TENSOR, size};

pub const LOOPS: &[Step] =
    &[Generator::loop_over, Generator::loop_over, Generator::binary, Generator::view];

/// What a body is mostly made of. These keep the lanes apart.
const PLAIN: &[Step] = &[Generator::unary, Generator::binary, Generator::binary, Generator::branch];

/// Each statement of a body may be another loop, up to this depth.
const DEEPEST: usize = 2;

impl Generator {
    /// The text with every loop written out.
    pub fn written_out(&self, text: &str) -> String {
        self.headers
            .iter()
            .fold(text.to_owned(), |text, (header, listed)| text.replace(header, listed))
    }

    /// The first line of a loop whose variable is `name`, the same over a list, and the shape of the variable.
    fn header(&mut self, name: &str) -> (String, String, Vec<usize>) {
        let short =
            |k: &usize| self.values[*k].shape.first().is_some_and(|rows| (1..=5).contains(rows));
        let array = self.rng.choice(Vec::from_iter((0..self.input_count).filter(short)));
        let (iterable, items, shape): (_, Vec<String>, _) = match array.filter(|_| self.rng.bool())
        {
            Some(k) => {
                let (array, shape) = (&self.values[k].name, &self.values[k].shape);
                (
                    array.clone(),
                    (0..shape[0]).map(|at| format!("{array}[{at}]")).collect(),
                    shape[1..].into(),
                )
            }
            None => {
                let count = self.rng.usize(1..=4);
                (
                    format!("range({count})"),
                    (0..count).map(|at| at.to_string()).collect(),
                    Vec::new(),
                )
            }
        };
        (
            format!("for {name} in {iterable}:"),
            format!("for {name} in [{}]:", items.join(", ")),
            shape,
        )
    }

    /// A loop that carries the last value. It gives that, or what it has collected or added up.
    fn loop_over(&mut self) {
        self.add("sin($)", self.shape(), &[]);
        let (carry, shape, id) = (self.last, self.shape(), self.lines.len());
        let name = self.values[carry].name.clone();
        let (header, listed, row) = self.header(&format!("row{id}"));
        let count = listed.matches(',').count() + 1;
        self.lines.extend([format!("path{id} = []; total{id} = 0"), header.clone()]);
        self.headers.push((header, listed));

        let start = self.lines.len();
        self.body(&format!("row{id}"), &row);
        let (inner, inner_shape) = (self.values[self.last].name.clone(), self.shape());
        let next = match inner_shape == shape {
            true => format!("sin({inner}) + {name} / 2"),
            false => format!("tanh({name} + sum({inner}) / {})", size(&inner_shape).max(1)),
        };
        let term = format!("sum(sin({inner})) / {}", size(&inner_shape).max(1));
        self.lines.push(format!("path{id}.append({inner}); total{id} = total{id} + {term}"));
        self.lines.push(format!("{name} = {next}"));
        self.lines[start..].iter_mut().for_each(|line| line.insert_str(0, "    "));

        // The name now means the carry's last value, to which nothing is differentiated.
        let inside = self.values.split_off(carry + 1);
        let seen = inside
            .iter()
            .flat_map(|value| value.upstream.range(..carry))
            .copied()
            .collect::<Vec<_>>();
        self.values[carry].upstream.extend(seen);
        self.last = carry;
        let rows = [&[count], &inner_shape[..]].concat();
        let (form, shape) = self.pick([
            ("cos($)".to_owned(), shape.clone()),
            (format!("$ * cos(total{id})"), shape),
            (format!("stack(path{id})"), rows),
            (format!("sin(sum(stack(path{id}), axis=0))"), inner_shape),
        ]);
        self.add(&form, shape, &[]);
        self.values[self.last].upstream.remove(&carry);
    }

    fn body(&mut self, row: &str, row_shape: &[usize]) {
        let term = match super::broadcast(&self.shape(), row_shape) == Some(self.shape()) {
            true => format!("cos({row})"),
            false => format!("sum(sin({row})) / 4"),
        };
        self.add(&format!("$ + {term}"), self.shape(), &[]);
        self.depth += 1;
        for _ in 0..self.rng.usize(1..=3) {
            match self.rng.u8(..8) {
                0 if self.depth < DEEPEST => self.loop_over(),
                1 => self.add("grad(sum(sin($ * cos($))), $)", self.shape(), &[]),
                2..5 => self.pick(TENSOR.iter().copied())(self),
                _ => self.pick(PLAIN.iter().copied())(self),
            }
        }
        self.depth -= 1;
    }
}
