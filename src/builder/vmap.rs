//! A function of one row, applied to every row.

use super::{Graph, Value};
use crate::graph::{NodeId, Op};

impl Graph {
    /// Applies `function` to each row of `arrays`, and stacks its results along a new first axis.
    ///
    /// The arrays and the results are each a Rust array or a `Vec` of values. The first axes of the arrays
    /// have one extent. `function` is called once, with values that stand for any row. It may use every
    /// operation, derivatives and `vmap` included, and what it captures is the same for all rows.
    ///
    /// ```
    /// use gradfuse::{Graph, inputs};
    /// use ndarray::array;
    ///
    /// let graph = Graph::new();
    /// let [w, features, targets] = ["w", "features", "targets"].map(|name| graph.input(name));
    /// // The gradient of each example's own loss.
    /// let [each] = graph.vmap([features, targets], |[x, y]| [(x.dot(w) - y).square().grad(w)]);
    /// let program = graph.program([("each", each)])?;
    ///
    /// let features = array![[1.0, 0.0], [1.0, 2.0]];
    /// let outputs =
    ///     program.run(inputs! { "w" => &[1.0, 1.0], "features" => &features, "targets" => &[0.0, 1.0] })?;
    /// assert_eq!(outputs.get::<&[f64]>("each")?, [2.0, 0.0, 4.0, 8.0]);
    /// # Ok::<(), gradfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn vmap<'g, Arrays, Results>(
        &'g self,
        mut arrays: Arrays,
        function: impl FnOnce(Arrays) -> Results,
    ) -> Results
    where
        Arrays: AsMut<[Value<'g>]>,
        Results: AsMut<[Value<'g>]>,
    {
        // These are loops because a closure would lose the caller's location.
        let position = self.apply(Op::Position, arrays.as_mut());
        for array in arrays.as_mut() {
            *array = self.apply(Op::Row, &[*array, position]);
        }
        let mut results = function(arrays);
        for result in results.as_mut() {
            *result = self.apply(Op::Stacked, &[*result, position]);
        }
        if let Ok(position) = position.node {
            self.end_rows(position);
        }
        results
    }

    /// Notes all the values that differ from one `position` to the next.
    #[expect(clippy::wildcard_enum_match_arm, reason = "no other operation ends a position")]
    pub(super) fn end_rows(&self, position: NodeId) {
        let draft = self.draft.borrow();
        let mut differs = vec![true];
        for node in &draft.nodes[position.index() + 1..] {
            let later =
                node.operands.iter().filter_map(|id| id.index().checked_sub(position.index()));
            let is_result = match node.op {
                Op::Stacked => node.operands[1] == position,
                Op::Last | Op::Collected { .. } => draft[node.operands[1]].operands[0] == position,
                _ => false,
            };
            differs.push(!is_result && later.into_iter().any(|offset| differs[offset]));
        }
        let ids = (position.0..).map(NodeId).zip(differs);
        self.rows.borrow_mut().extend(ids.filter_map(|(id, differs)| differs.then_some(id)));
    }
}
