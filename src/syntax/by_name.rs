//! One call of a function or an operator, whose name and arguments are known only at run time.
//!
//! It takes the way of a call in text. Its name and its keywords, which that would read from the text, are written out for it.

use super::builtin::Builtin;
use super::code::{Callee, Infix};
use super::item::{Item, Meaning, Writer};
use super::number::Number;
use super::{File, Span, arguments, methods};
use crate::diagnostic::{Place, Result, Text};
use crate::float_mode::StandardFloatMode;
use crate::graph::{Draft, NodeId, Op};

/// An argument of such a call, whose values are `V`.
#[derive(Clone, Debug)]
pub enum Literal<V> {
    Value(V),
    Number(Number),
    Text(String),
    None,
    Ellipsis,
    Slice(Box<[Literal<V>; 3]>),
    List(Vec<Literal<V>>),
    /// What no text could say, and why.
    Faulty(&'static str),
}

#[derive(Clone)]
enum Operation {
    Function(Builtin),
    Infix(Infix),
    /// It takes one array, and nothing else.
    Plain(Op),
    Read,
    Update,
}

/// What text writes with signs, under the names that NumPy and Python give it.
const OPERATORS: &[(&str, Operation)] = &[
    ("add", Operation::Infix(Infix::Add)),
    ("subtract", Operation::Infix(Infix::Sub)),
    ("multiply", Operation::Infix(Infix::Mul)),
    ("divide", Operation::Infix(Infix::Div)),
    ("less", Operation::Infix(Infix::Less)),
    ("less_equal", Operation::Infix(Infix::LessEqual)),
    ("greater", Operation::Infix(Infix::Greater)),
    ("greater_equal", Operation::Infix(Infix::GreaterEqual)),
    ("equal", Operation::Infix(Infix::Equal)),
    ("not_equal", Operation::Infix(Infix::NotEqual)),
    ("logical_and", Operation::Infix(Infix::And)),
    ("logical_or", Operation::Infix(Infix::Or)),
    ("logical_not", Operation::Plain(Op::Not)),
    ("getitem", Operation::Read),
    ("setitem", Operation::Update),
];

/// Adds the call to `draft`. Each argument has a keyword or none, and `node` finds the node of a value.
pub fn call<V>(
    draft: &mut Draft,
    name: &str,
    given: &[(Option<&str>, &Literal<V>)],
    node: &dyn Fn(&V) -> NodeId,
    place: &Place,
) -> Result<NodeId> {
    let _mode = StandardFloatMode::enter();
    let mut words = String::new();
    let mut add_word = |word: &str| {
        words.push_str(word);
        Span { start: words.len() - word.len(), end: words.len() }
    };
    let span = add_word(name);
    let keywords = Vec::from_iter(given.iter().map(|(keyword, _)| keyword.map(&mut add_word)));
    let text = Text::new("", &words);
    let mut writer = Writer::new(File { text: &text, place: Some(place) }, draft);
    let items = given.iter().map(|(_, literal)| writer.item(literal, node));
    let items = items.collect::<Result<Vec<_>>>()?;
    let meaning = match operation(writer.file, span)? {
        Operation::Function(builtin) => writer.call_function(builtin, items, keywords, span)?,
        _ if keywords.iter().any(Option::is_some) => {
            return Err(writer.file.error(span, format!("`{name}` takes no keywords")));
        }
        operator => Meaning::Node(writer.call_operator(operator, &items, span)?),
    };
    writer.array(&Item::new(meaning, span))
}

fn operation(file: File<'_>, span: Span) -> Result<Operation> {
    let name = file.text(span);
    let operator = OPERATORS.iter().find(|(known, _)| *known == name).map(|(_, it)| it.clone());
    let function =
        || Builtin::named(name).or_else(|| methods::method(name)).map(Operation::Function);
    let attribute = || methods::attribute(name).map(Operation::Plain);
    operator.or_else(function).or_else(attribute).ok_or_else(|| {
        let names = Builtin::names().chain(OPERATORS.iter().map(|&(name, _)| name));
        file.error(span, format!("there is no function `{name}`")).suggest(name, names)
    })
}

impl<V> Literal<V> {
    fn parts(&self) -> &[Literal<V>] {
        match self {
            Literal::Slice(parts) => &parts[..],
            Literal::List(parts) => parts,
            _ => &[],
        }
    }

    /// Calls `visit` with each value in it.
    pub fn for_each_value(&self, visit: &mut impl FnMut(&V)) {
        match self {
            Literal::Value(value) => visit(value),
            _ => self.parts().iter().for_each(|part| part.for_each_value(visit)),
        }
    }
}

impl Writer<'_> {
    fn item<V>(&self, literal: &Literal<V>, node: &dyn Fn(&V) -> NodeId) -> Result<Item> {
        let span = Span::default();
        let item = |part| self.item(part, node);
        let meaning = match literal {
            Literal::Value(value) => Meaning::Node(node(value)),
            Literal::Number(number) => Meaning::Number(*number),
            Literal::Text(text) => Meaning::Text(text.as_str().into()),
            Literal::Faulty(cause) => return Err(self.file.error(span, *cause)),
            Literal::None => Meaning::None,
            Literal::Ellipsis => Meaning::Ellipsis,
            Literal::Slice(parts) => {
                Meaning::Slice([item(&parts[0])?, item(&parts[1])?, item(&parts[2])?].into())
            }
            Literal::List(parts) => {
                self.new_list(parts.iter().map(item).collect::<Result<_>>()?, false, span)?
            }
        };
        Ok(Item::new(meaning, span))
    }

    fn call_function(
        &mut self,
        builtin: Builtin,
        mut items: Vec<Item>,
        mut keywords: Vec<Option<Span>>,
        span: Span,
    ) -> Result<Meaning> {
        let callee = Callee::Builtin(builtin);
        let positional = keywords.iter().take_while(|keyword| keyword.is_none()).count();
        if let Some(first) = methods::gathered_from(callee).filter(|&first| first < positional) {
            let gathered = self.new_list(items.drain(first..positional).collect(), true, span)?;
            items.insert(first, Item::new(gathered, span));
            keywords.drain(first + 1..positional);
        }
        let mut given = vec![None; builtin.signature().0.len()];
        let positions = arguments::positions(self.file, &[], callee, span, &keywords)?;
        for (position, item) in positions.into_iter().zip(items) {
            given[usize::from(position)] = Some(item);
        }
        self.call(builtin, &given, span)
    }

    fn call_operator(&mut self, operator: Operation, items: &[Item], span: Span) -> Result<NodeId> {
        let expected = match (operator, items) {
            (Operation::Infix(infix), [a, b]) => {
                let (a, b) = if infix.swaps() { (b, a) } else { (a, b) };
                let operands = [self.array(a)?, self.array(b)?];
                return self.push(infix.op(), &operands, span);
            }
            (Operation::Plain(op), [x]) => return self.apply(op, [x], span),
            (Operation::Read, [x, subscripts @ ..]) => {
                let part = self.subscript(x, subscripts, span)?;
                return self.array(&part);
            }
            (Operation::Update, [x, subscripts @ .., values]) => {
                return self.update(x, subscripts, values, span);
            }
            (Operation::Infix(_) | Operation::Function(_), _) => "2 arguments",
            (Operation::Plain(_), _) => "1 argument",
            (Operation::Read, _) => "at least 1 argument",
            (Operation::Update, _) => "at least 2 arguments",
        };
        Err(self.file.error(
            span,
            format!("`{}` takes {expected}, not {}", self.file.text(span), items.len()),
        ))
    }
}
