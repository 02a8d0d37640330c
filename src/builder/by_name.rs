//! Operations whose names are known only at run time.

use super::{Graph, Value};
use crate::element::ElementType;
use crate::graph::{NodeId, Subscript};
use crate::syntax::{self, Literal, Number};

/// An argument of [`Graph::call`]: anything that a call in program text can be given.
///
/// It is made with `into` from a [`Value`], a number, a `bool`, a string, an [`ElementType`], a
/// [`Subscript`], or an `Option`, an array or a `Vec` of those. [`arguments!`](crate::arguments) makes several.
#[derive(Clone, Debug)]
pub struct Argument<'g> {
    keyword: Option<String>,
    literal: Literal<Value<'g>>,
}

impl<'g> Argument<'g> {
    /// `keyword=argument` in text.
    pub fn keyword(keyword: &str, argument: impl Into<Argument<'g>>) -> Self {
        Argument { keyword: Some(keyword.to_owned()), ..argument.into() }
    }

    fn new(literal: Literal<Value<'g>>) -> Self {
        Argument { keyword: None, literal }
    }
}

impl Graph {
    /// Calls the function, method or attribute that has this `name` in program text, with the same parameters.
    ///
    /// The operators go by NumPy's names: `add`, `subtract`, `multiply`, `divide`, `negative`, `less`,
    /// `less_equal`, `greater`, `greater_equal`, `equal`, `not_equal`, `logical_and`, `logical_or` and
    /// `logical_not`. `getitem` takes an array and its subscripts, and `setitem` the new values after those.
    /// The two results of `slogdet` are stacked. An unknown name or a wrong argument gives a faulty value.
    ///
    /// ```
    /// use gradfuse::{Argument, Graph, arguments, inputs};
    ///
    /// let graph = Graph::new();
    /// let twice = graph.call("multiply", arguments![graph.input("x"), 2]);
    /// let total = graph.call("sum", arguments![twice, Argument::keyword("axis", -1)]);
    ///
    /// let outputs = graph.program([("total", total)])?.run(inputs! { "x" => &[1.0, 2.0] })?;
    /// assert_eq!(outputs.get::<f64>("total")?, 6.0);
    /// # Ok::<(), gradfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn call<'g>(
        &'g self,
        name: &str,
        arguments: impl IntoIterator<Item = impl Into<Argument<'g>>>,
    ) -> Value<'g> {
        let arguments = Vec::from_iter(arguments.into_iter().map(Into::into));
        let given = Vec::from_iter(arguments.iter().map(|it| (it.keyword.as_deref(), &it.literal)));
        let mut values = Vec::new();
        given
            .iter()
            .for_each(|(_, literal)| literal.for_each_value(&mut |&value| values.push(value)));
        self.build(&values, |draft, _, place| {
            // No value is faulty by now.
            syntax::call(draft, name, &given, &|value| value.node.unwrap_or(NodeId(0)), place)
        })
    }
}

/// An array of [`Argument`]s for [`Graph::call`], which has an example.
#[macro_export]
macro_rules! arguments {
    ($($argument:expr),+ $(,)?) => { [$($crate::Argument::from($argument)),+] };
}

macro_rules! from {
    ($($name:ident: $kind:ty => $literal:expr),* $(,)?) => {$(
        impl<'g> From<$kind> for Argument<'g> {
            fn from($name: $kind) -> Self {
                Argument::new($literal)
            }
        }
    )*};
}

from! {
    value: Value<'g> => Literal::Value(value),
    number: f64 => Literal::Number(Number::Plain(number)),
    number: f32 => Literal::Number(Number::Plain(number.into())),
    element: ElementType => Literal::Text(syntax::dtype_name(element)),
    whole: i32 => Literal::Number(Number::whole(whole.into())),
    whole: i64 => Literal::Number(Number::whole(whole.into())),
    whole: isize => Literal::Number(Number::whole(whole as i128)),
    count: usize => Literal::Number(Number::whole(count as i128)),
    truth: bool => Literal::Number(Number::Truth(truth)),
    text: &str => Literal::Text(text.to_owned()),
    subscript: Subscript => match subscript {
        Subscript::Element(position) => Argument::from(position).literal,
        Subscript::Slice { start, stop, step } => {
            Literal::Slice(Box::new([start, stop, Some(step)].map(|part| Argument::from(part).literal)))
        }
        Subscript::NewAxis => Literal::None,
        Subscript::Ellipsis => Literal::Ellipsis,
    },
}

impl<'g, T: Into<Argument<'g>>> From<Option<T>> for Argument<'g> {
    fn from(given: Option<T>) -> Self {
        given.map_or(Argument::new(Literal::None), Into::into)
    }
}

impl<'g, T: Into<Argument<'g>>> From<Vec<T>> for Argument<'g> {
    fn from(items: Vec<T>) -> Self {
        let part = |item: T| match item.into() {
            Argument { keyword: None, literal } => literal,
            Argument { keyword: Some(_), .. } => {
                Literal::Faulty("an item of a list takes no keyword")
            }
        };
        Argument::new(Literal::List(items.into_iter().map(part).collect()))
    }
}

impl<'g, T: Into<Argument<'g>>, const N: usize> From<[T; N]> for Argument<'g> {
    fn from(items: [T; N]) -> Self {
        Vec::from(items).into()
    }
}
