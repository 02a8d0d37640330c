//! The steps of random programs that use the array language.

use ndarray::ArrayD;

use super::{Generator, Step, size};

pub const ARRAYS: &[Step] = &[
    Generator::along,
    Generator::along,
    Generator::statistic,
    Generator::repeat,
    Generator::computed_index,
    Generator::computed_index,
    Generator::matrices,
    Generator::matrices,
    Generator::binary,
    Generator::view,
    Generator::matmul,
    Generator::output,
];

impl Generator {
    /// Adds a form in which `~` is an axis, `^` the subscripts before it, and `?` its extent.
    fn add_along(&mut self, form: &str, axis: usize, extents: &[usize]) {
        let shape = self.shape();
        let form = form
            .replace('?', "$.shape[~]")
            .replace('~', &axis.to_string())
            .replace('^', &":, ".repeat(axis));
        self.add(&form, [&shape[..axis], extents, &shape[axis + 1..]].concat(), &[]);
    }

    fn along(&mut self) {
        let axis = self.axis();
        let form = self.pick([
            "cumsum($, axis=~) / sqrt(1 + ?)",
            "cumprod(1 + sin($) / (1 + ?), axis=~)",
            "logcumsumexp($, axis=~)",
            "log_softmax($, axis=~)",
            "flip($, ~) * cos(roll($, 2, ~))",
            "moveaxis(moveaxis($, ~, -1) * cos(arange(?)) + linspace(0, 1, ?), -1, ~)",
            "astype(exp(sin(astype($, float64))), float64) * $",
            "astype(cumsum(astype($, float64), axis=~) / (1 + ?), float64) + $",
        ]);
        self.add_along(form, axis, &[self.shape()[axis]]);
    }

    fn statistic(&mut self) {
        let axis = self.axis();
        let form = self.pick([
            "prod(1 + sin($) / (1 + ?), axis=~)",
            "var($, axis=~)",
            "norm(2 + sin($), axis=~) / sqrt(?)",
        ]);
        if size(&self.shape()) > 0 {
            self.add_along(form, axis, &[]);
        }
    }

    fn repeat(&mut self) {
        let axis = self.axis();
        let (extent, rank) = (self.shape()[axis], self.shape().len());
        let widths = String::from_iter(
            (0..rank).map(|other| if other == axis { "(2, 1), " } else { "(0, 0), " }),
        );
        let modes = if size(&self.shape()) > 0 {
            &["constant", "edge", "wrap", "reflect"][..]
        } else {
            &["constant"]
        };
        let padded = format!("pad($, ({widths}), '{}')", self.pick(modes));
        let (form, extent) = self.pick([
            (padded.as_str(), extent + 3),
            ("repeat($, 2, axis=~)", 2 * extent),
            ("diff(sin($), axis=~)", extent.saturating_sub(1)),
        ]);
        self.add_along(form, axis, &[extent]);
    }

    /// The indices follow from an input of integers, so that rounding cannot move one.
    fn computed_index(&mut self) {
        let axis = self.axis();
        let extent = self.shape()[axis];
        if extent == 0 {
            return;
        }
        let name = format!("i{}", self.indices.len());
        let index = ArrayD::from_shape_simple_fn(vec![extent], || self.rng.i64(-1 << 60..1 << 60));
        let form = self.pick([
            "$[^(3 * & + 1) % ?]",
            "$[^argsort(&)]",
            "$[^searchsorted(sort(&), & - 1)] * cos($[^argmax(&), None])",
            "$[^cumsum(& // 1024) % ? - ?]",
            "index_add($, astype(&, uint8) % ?, sin($), axis=~)",
            "t = $; t[^& % ?] = sin($); t",
            "t = cos($); t[^& % ?] += $; t[^::2] *= 2; t",
        ]);
        let (before, value) = form.rsplit_once("; ").unwrap_or(("", form));
        let filled =
            before.replace('&', &name).replace('?', "$.shape[~]").replace('~', &axis.to_string());
        let filled =
            filled.replace('^', &":, ".repeat(axis)).replace('$', &self.values[self.last].name);
        self.lines.push(filled);
        self.add_along(&value.replace('&', &name), axis, &[extent]);
        self.indices.push((name, index));
    }

    fn matrices(&mut self) {
        let shape = self.shape();
        let [ref batch @ .., rows, columns] = shape[..] else { return };
        if !(1..=40).contains(&columns) || rows == 0 {
            return;
        }
        let square = format!("(eye({columns}) + sin($).mT @ sin($) / {})", rows * columns);
        let matrices = |rows, columns| [batch, &[rows, columns]].concat();
        let (form, shape) = self.pick([
            (format!("solve({square}[..., ::-1], $.mT)"), matrices(columns, rows)),
            (format!("solve_triangular(cholesky({square}), $.mT, lower=True).mT"), shape.clone()),
            (format!("$ @ inv({square})"), shape.clone()),
            (format!("$ * det({square})[..., None, None]"), shape.clone()),
            (format!("$ + slogdet({square})[1][..., None, None]"), shape.clone()),
            ("tril($) + triu(cos($), 1)".to_owned(), shape.clone()),
            ("diagonal($, 0, -2, -1)".to_owned(), [batch, &[rows.min(columns)]].concat()),
            (
                format!("einsum('...ij,...ik,...k->...jk', $, cos($), $[..., 0, :]) / {rows}"),
                matrices(columns, columns),
            ),
        ]);
        self.add(&form, shape, &[]);
    }
}
