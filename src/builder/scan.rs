//! Loops.

use super::{Graph, Value};
use crate::graph::Op;

impl Graph {
    /// A loop, which takes the `carries` through one `step` for each row of the `arrays`.
    ///
    /// `step` is given the carries and a row of each array. It returns the next carries, and any values to
    /// collect. The result is the last carries, and the collected values along a new first axis. Each of
    /// these is a Rust array or a `Vec` of values.
    ///
    /// The arrays have one extent along their first axis, which may be 0. For a number of steps, run along
    /// [`arange`](Graph::arange). A carry may grow by broadcasting, but cannot change its shape in another way.
    /// `step` is called once, and may use every operation, derivatives and `scan` included.
    ///
    /// ```
    /// use gradfuse::{Graph, inputs};
    ///
    /// let graph = Graph::new();
    /// let (rate, data) = (graph.input("rate"), graph.input("data"));
    /// let ([last], [levels]) = graph.scan([graph.constant(0.0)], [data], |[level], [observed]| {
    ///     let next = level + rate * (observed - level);
    ///     ([next], [next])
    /// });
    /// let program = graph.program([("levels", levels), ("slope", last.grad(rate))])?;
    ///
    /// let outputs = program.run(inputs! { "rate" => 0.5, "data" => &[8.0, 8.0, 8.0] })?;
    /// assert_eq!(outputs.get::<&[f64]>("levels")?, [4.0, 6.0, 7.0]);
    /// assert_eq!(outputs.get::<f64>("slope")?, 6.0);
    /// # Ok::<(), gradfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn scan<'g, Carries, Arrays, Collected>(
        &'g self,
        mut carries: Carries,
        mut arrays: Arrays,
        step: impl FnOnce(Carries, Arrays) -> (Carries, Collected),
    ) -> (Carries, Collected)
    where
        Carries: AsMut<[Value<'g>]>,
        Arrays: AsMut<[Value<'g>]>,
        Collected: AsMut<[Value<'g>]>,
    {
        // These are loops because a closure would lose the caller's location. The copies make each carry
        // a variable of its own, whatever it equals.
        let steps = self.apply(Op::Steps { is_strict: true }, arrays.as_mut());
        for array in arrays.as_mut() {
            *array = self.apply(Op::Row, &[*array, steps]);
        }
        let mut held = Vec::new();
        for carry in carries.as_mut() {
            let first = self.apply(Op::Copy, &[*carry]);
            *carry = self.apply(Op::Carried, &[first, steps]);
            held.push((first, *carry));
        }
        let (mut carries, mut collected) = step(carries, arrays);
        let mut operands = vec![steps];
        for (next, &(_, carried)) in carries.as_mut().iter_mut().zip(&held) {
            *next = self.apply(Op::Copy, &[*next]);
            operands.extend([carried, *next]);
        }
        let of = match (held.len(), carries.as_mut().len()) {
            (given, returned) if given == returned => self.apply(Op::Loop, &operands),
            (given, returned) => {
                let message =
                    format!("a step of `scan` is given {given} carries, but returns {returned}");
                Value::new(self, Err(self.misuse(&message, &self.place())))
            }
        };
        for (position, last) in carries.as_mut().iter_mut().enumerate() {
            let first = held.get(position).map_or(of, |&(first, _)| first);
            *last = self.apply(Op::Last, &[*last, of, first]);
        }
        for rows in collected.as_mut() {
            *rows = self.apply(Op::Collected { is_joined: false }, &[*rows, of]);
        }
        if let Ok(steps) = steps.node {
            self.end_rows(steps);
        }
        (carries, collected)
    }
}
