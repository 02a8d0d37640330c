//! The functions that text can call: their names, their parameters and the nodes that they make.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::Span;
use super::arrays::{self, ArrayFunction, Call};
use super::item::{Item, Meaning, Writer};
use crate::diagnostic::Result;
use crate::graph::{Arranging, Binary, Derived, NodeId, Op, Operator, Reduction, Unary};

#[derive(Clone, Copy)]
pub enum Builtin {
    Unary(Unary),
    Derived(Derived),
    Binary(Binary),
    Reduce(Reduction),
    Polygamma,
    Clip,
    Where,
    Softmax,
    Reshape,
    Transpose,
    BroadcastLike,
    ZerosLike,
    OnesLike,
    Concat,
    Stack,
    Matmul,
    Take,
    IndexAdd,
    Grad,
    Jvp,
    Partials,
    Operator(Operator),
    StopGradient,
    Array(&'static ArrayFunction),
}

/// The functions that the tables of `graph` do not name, or that take further arguments in text.
const OTHERS: &[(&str, Builtin)] = &[
    ("digamma", Builtin::Unary(Unary::Polygamma(0))),
    ("polygamma", Builtin::Polygamma),
    ("clip", Builtin::Clip),
    ("where", Builtin::Where),
    ("softmax", Builtin::Softmax),
    ("reshape", Builtin::Reshape),
    ("transpose", Builtin::Transpose),
    ("broadcast_like", Builtin::BroadcastLike),
    ("zeros_like", Builtin::ZerosLike),
    ("ones_like", Builtin::OnesLike),
    ("concat", Builtin::Concat),
    ("stack", Builtin::Stack),
    ("matmul", Builtin::Matmul),
    ("take", Builtin::Take),
    ("index_add", Builtin::IndexAdd),
    ("grad", Builtin::Grad),
    ("jvp", Builtin::Jvp),
    ("partials", Builtin::Partials),
    ("jacobian", Builtin::Operator(Operator::Jacobian)),
    ("hessian", Builtin::Operator(Operator::Hessian)),
    ("laplacian", Builtin::Operator(Operator::Laplacian)),
    ("stop_gradient", Builtin::StopGradient),
];

/// Other libraries' names for the same functions.
const SYNONYMS: &[(&str, &str)] = &[
    ("ln", "log"),
    ("asin", "arcsin"),
    ("acos", "arccos"),
    ("atan", "arctan"),
    ("atan2", "arctan2"),
    ("asinh", "arcsinh"),
    ("acosh", "arccosh"),
    ("atanh", "arctanh"),
    ("power", "pow"),
    ("mod", "remainder"),
    ("fabs", "abs"),
    ("absolute", "abs"),
    ("gammaln", "lgamma"),
    ("expit", "sigmoid"),
    ("clamp", "clip"),
    ("amax", "max"),
    ("amin", "min"),
    ("cat", "concat"),
    ("concatenate", "concat"),
    ("empty", "zeros"),
    ("empty_like", "zeros_like"),
];

static BY_NAME: LazyLock<FxHashMap<&str, Builtin>> = LazyLock::new(|| {
    let is_operator = |f| matches!(f, Binary::Add | Binary::Sub | Binary::Mul | Binary::Div);
    let unary = Unary::ALL.iter().filter(|f| !f.is_internal());
    let binary = Binary::ALL.iter().filter(|&&f| !is_operator(f) && !f.is_internal());
    let mut table = FxHashMap::default();
    table.extend(unary.map(|&f| (f.name(), Builtin::Unary(f))));
    table.extend(binary.map(|&f| (f.name(), Builtin::Binary(f))));
    table.extend(Derived::ALL.iter().map(|&f| (f.name(), Builtin::Derived(f))));
    table.extend(Reduction::ALL.iter().map(|&f| (f.name(), Builtin::Reduce(f))));
    table.extend(OTHERS.iter().copied());
    table
        .extend(arrays::FUNCTIONS.iter().map(|function| (function.name, Builtin::Array(function))));
    for (synonym, name) in SYNONYMS {
        table.insert(synonym, table[name]);
    }
    table
});

/// Our name for a keyword that may be NumPy's or PyTorch's.
pub fn keyword(word: &str) -> &str {
    match word {
        "dim" | "dims" => "axis",
        "correction" => "ddof",
        "keepdim" => "keepdims",
        "min" | "a_min" => "lo",
        "max" | "a_max" => "hi",
        "indices" => "index",
        _ => word,
    }
}

impl Builtin {
    pub fn named(name: &str) -> Option<Builtin> {
        BY_NAME.get(name).copied()
    }

    pub fn names<'a>() -> impl Iterator<Item = &'a str> {
        BY_NAME.keys().copied()
    }

    /// The parameters, and how many of them must be given.
    pub fn signature(self) -> (&'static [&'static str], usize) {
        use Builtin as B;
        match self {
            B::Unary(_) => (&["x"], 1),
            B::Derived(function) => (function.parameters(), function.parameters().len()),
            B::ZerosLike | B::OnesLike | B::StopGradient => (&["x"], 1),
            B::Binary(Binary::Arctan2) => (&["y", "x"], 2),
            B::Binary(Binary::Maximum | Binary::Minimum) | B::Matmul => (&["a", "b"], 2),
            B::Binary(_) => (&["x", "y"], 2),
            B::Reduce(_) => (&["x", "axis", "keepdims"], 1),
            B::Polygamma => (&["n", "x"], 2),
            B::Clip => (&["x", "lo", "hi"], 1),
            B::Where => (&["mask", "a", "b"], 3),
            B::Softmax => (&["x", "axis"], 1),
            B::Reshape => (&["x", "shape"], 2),
            B::Transpose => (&["x", "axes"], 1),
            B::BroadcastLike => (&["x", "like"], 2),
            B::Concat | B::Stack => (&["arrays", "axis"], 1),
            B::Take => (&["x", "index", "axis"], 2),
            B::IndexAdd => (&["x", "index", "values", "axis"], 3),
            B::Grad => (&["y", "x", "head", "order"], 2),
            B::Jvp => (&["y", "x", "v", "order"], 3),
            B::Partials => (&["y", "variables", "order"], 3),
            B::Operator(_) => (&["y", "x", "batch"], 2),
            B::Array(function) => (function.parameters, function.required),
        }
    }
}

/// The arguments of a call, in the order of the parameters.
struct Arguments<'a> {
    items: &'a [Option<Item>],
}

impl Arguments<'_> {
    fn get(&self, position: usize) -> Option<&Item> {
        self.items[position].as_ref()
    }

    /// For a parameter whose default is `None`.
    fn given(&self, position: usize) -> Option<&Item> {
        self.get(position)?.given()
    }
}

impl std::ops::Index<usize> for Arguments<'_> {
    type Output = Item;

    fn index(&self, position: usize) -> &Item {
        self.get(position).expect("the parser checks for required arguments")
    }
}

impl Writer<'_> {
    pub fn call(
        &mut self,
        builtin: Builtin,
        given: &[Option<Item>],
        span: Span,
    ) -> Result<Meaning> {
        match builtin {
            Builtin::Array(function) => {
                (function.write)(&mut Call::new(self, function, given, span))
            }
            _ => self.call_plain(builtin, given, span).map(Meaning::Node),
        }
    }

    fn call_plain(
        &mut self,
        builtin: Builtin,
        given: &[Option<Item>],
        span: Span,
    ) -> Result<NodeId> {
        let args = Arguments { items: given };
        let axis = |position, default| {
            args.get(position).map_or(Ok(default), |item| self.whole(item, "`axis`"))
        };
        let order = |position| args.get(position).map_or(Ok(1), |item| self.order(item, "`order`"));
        // The operation, and which arguments are its operands.
        let (op, operands): (Op, &[usize]) = match builtin {
            Builtin::Unary(function) => (Op::Unary(function), &[0]),
            Builtin::Derived(function) => (Op::Derived(function), &[0, 1][..given.len()]),
            Builtin::Binary(function) => (Op::Binary(function), &[0, 1]),
            Builtin::Reduce(reduction) => (self.reduction(reduction, &args)?, &[0]),
            Builtin::Polygamma => {
                let order = self.order(&args[0], "the order of `polygamma`")?;
                (Op::Unary(Unary::Polygamma(order.try_into().unwrap_or(u32::MAX))), &[1])
            }
            Builtin::Where => (Op::Where, &[0, 1, 2]),
            Builtin::Softmax => (Op::Softmax { axis: axis(1, -1)? }, &[0]),
            Builtin::Reshape
                if args[1].parts().iter().any(|part| self.constant(part).is_none()) =>
            {
                return self.apply(
                    Op::Arrange(Arranging::Reshape),
                    [&args[0]].into_iter().chain(args[1].parts()),
                    span,
                );
            }
            Builtin::Reshape => (Op::Reshape(self.wholes(&args[1], "an extent of `shape`")?), &[0]),
            Builtin::Transpose => {
                let axes = args.given(1).map(|axes| self.wholes(axes, "each of `axes`"));
                (Op::Transpose(axes.transpose()?), &[0])
            }
            Builtin::BroadcastLike => (Op::BroadcastLike, &[0, 1]),
            Builtin::ZerosLike => (Op::FullLike(0.0), &[0]),
            Builtin::OnesLike => (Op::FullLike(1.0), &[0]),
            Builtin::Matmul => (Op::Matmul, &[0, 1]),
            Builtin::Take => {
                let op = Op::Take { axis: axis(2, 0)? };
                let operands = [self.node(&args[0])?, self.array(&args[1])?];
                return self.push(op, &operands, span);
            }
            Builtin::IndexAdd => {
                let op = Op::IndexAdd { axis: axis(3, 0)? };
                let operands = [self.node(&args[0])?, self.array(&args[1])?, self.node(&args[2])?];
                return self.push(op, &operands, span);
            }
            Builtin::Jvp => (Op::Jvp { order: order(3)? }, &[1, 0, 2]),
            Builtin::Operator(_) if matches!(args[1].meaning, Meaning::List(_)) => {
                return Err(self.file.error(args[1].span, "the variable must be one array").help(
                    "make the array the input and unpack it, as in `a, b = x`; or use `partials(y, [a, b], order)`",
                ));
            }
            Builtin::Operator(operator) => {
                let batch = args.get(2).map_or(Ok(0), |item| self.order(item, "`batch`"))?;
                (Op::Operator { operator, batch }, &[1, 0])
            }
            Builtin::StopGradient => (Op::StopGradient, &[0]),
            Builtin::Concat => return self.join(Op::Concat { axis: axis(1, 0)? }, &args[0], span),
            Builtin::Stack => return self.join(Op::Stack { axis: axis(1, 0)? }, &args[0], span),
            Builtin::Array(_) => unreachable!("it writes its own nodes"),
            Builtin::Clip => return self.clip(&args, span),
            Builtin::Grad => return self.grad(&args, order(3)?, span),
            Builtin::Partials => {
                let order = order(2)?;
                let y = self.node(&args[0])?;
                let variables = self.list(&args[1])?;
                return self.draft.partials(y, &variables, order, &self.file.place(span));
            }
        };
        self.apply(op, operands.iter().map(|&position| &args[position]), span)
    }

    pub fn order(&self, item: &Item, what: &str) -> Result<usize> {
        let order = self.whole(item, what)?;
        let negative =
            |_| self.file.error(item.span, format!("{what} cannot be negative: {order}"));
        order.try_into().map_err(negative)
    }

    fn reduction(&self, reduction: Reduction, args: &Arguments<'_>) -> Result<Op> {
        let axes = args.given(1).map(|axes| self.wholes(axes, "`axis`")).transpose();
        let axes = axes.map_err(|error| reduction.with_pairwise_help(error))?;
        let keepdims = args.get(2).map_or(Ok(false), |item| self.truth(item, "keepdims"))?;
        Ok(Op::Reduce { reduction, axes, keepdims })
    }

    pub fn truth(&self, item: &Item, parameter: &str) -> Result<bool> {
        match self.constant(item) {
            Some(0.0) => Ok(false),
            Some(1.0) => Ok(true),
            _ => {
                Err(self.file.error(item.span, format!("`{parameter}` must be `True` or `False`")))
            }
        }
    }

    fn join(&mut self, op: Op, arrays: &Item, span: Span) -> Result<NodeId> {
        if let Meaning::Series(_) = arrays.meaning {
            let rows = self.array(arrays)?;
            return self.join_rows(&op, rows, span);
        }
        let parts = self.list(arrays)?;
        self.push(op, &parts, span)
    }

    fn clip(&mut self, args: &Arguments<'_>, span: Span) -> Result<NodeId> {
        if args.given(1).or(args.given(2)).is_none() {
            return Err(self.file.error(span, "`clip` needs a bound: `lo`, `hi` or both"));
        }
        let [low, high] = [f64::NEG_INFINITY, f64::INFINITY]
            .map(|unbounded| Item::new(Meaning::number(unbounded), span));
        let operands = [&args[0], args.given(1).unwrap_or(&low), args.given(2).unwrap_or(&high)];
        self.apply(Op::Clip, operands, span)
    }

    fn grad(&mut self, args: &Arguments<'_>, order: usize, span: Span) -> Result<NodeId> {
        let y = self.node(&args[0])?;
        let x = self.node(&args[1])?;
        let head = match args.given(2) {
            Some(head) => self.node(head)?,
            None => self.draft.ones(&self.file.place(span))?,
        };
        self.push(Op::Grad { order }, &[x, y, head], span)
    }
}
