//! Parsed text: postfix code for a stack machine, with every name resolved.

use std::rc::Rc;
use std::sync::Arc;

use smallvec::SmallVec;

use super::Span;
use super::builtin::Builtin;
use super::loops::Header;
use super::number::Number;
use crate::diagnostic::Warning;
use crate::graph::{Binary, Comparison, Derived, Op};

/// An operator between two values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Infix {
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
    Equal,
    NotEqual,
    Or,
    And,
    Add,
    Sub,
    Mul,
    Div,
    FloorDivide,
    Remainder,
    Matmul,
    Pow,
}

/// How tightly an operator binds, loosest first, as in Python.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Precedence {
    Comparison,
    Or,
    And,
    Sum,
    Product,
    Prefix,
    Power,
}

impl Infix {
    pub fn precedence(self) -> Precedence {
        use Infix::*;
        match self {
            Less | LessEqual | Greater | GreaterEqual | Equal | NotEqual => Precedence::Comparison,
            Or => Precedence::Or,
            And => Precedence::And,
            Add | Sub => Precedence::Sum,
            Mul | Div | FloorDivide | Remainder | Matmul => Precedence::Product,
            Pow => Precedence::Power,
        }
    }

    pub fn compares(self) -> bool {
        self.precedence() == Precedence::Comparison
    }

    /// Whether [`Infix::op`] takes the right operand first.
    pub fn swaps(self) -> bool {
        matches!(self, Infix::Greater | Infix::GreaterEqual)
    }

    pub fn op(self) -> Op {
        match self {
            Infix::Less | Infix::Greater => Op::Compare(Comparison::Less),
            Infix::LessEqual | Infix::GreaterEqual => Op::Compare(Comparison::LessEqual),
            Infix::Equal => Op::Compare(Comparison::Equal),
            Infix::NotEqual => Op::Compare(Comparison::NotEqual),
            Infix::Or => Op::Or,
            Infix::And => Op::And,
            Infix::Add => Op::Binary(Binary::Add),
            Infix::Sub => Op::Binary(Binary::Sub),
            Infix::Mul => Op::Binary(Binary::Mul),
            Infix::Div => Op::Binary(Binary::Div),
            Infix::FloorDivide => Op::Derived(Derived::FloorDivide),
            Infix::Remainder => Op::Derived(Derived::Remainder),
            Infix::Matmul => Op::Matmul,
            Infix::Pow => Op::Binary(Binary::Pow),
        }
    }
}

/// Where a name's value is kept. Each assignment fills a new slot, so a function that refers to
/// one keeps seeing the value that stood above its definition.
#[derive(Clone, Copy)]
pub enum Variable {
    Global(usize),
    /// Counted from the first parameter of the running function.
    Local(usize),
}

/// A position in [`Script::functions`].
#[derive(Clone, Copy)]
pub struct FunctionId(pub usize);

#[derive(Clone, Copy)]
pub enum Callee {
    Builtin(Builtin),
    Defined(FunctionId),
}

pub enum Action {
    Number(Number),
    None,
    Ellipsis,
    /// A string, or the name of a dtype.
    Text(Rc<str>),
    /// A function as a value.
    Function(Callee),
    /// The input that the instruction's text names.
    Input,
    Load(Variable),
    /// Moves a value to the next slot, as a new value of this name.
    Assign(Arc<str>),
    /// Moves a value to the next slot as it is, such as a parameter's default.
    Keep,
    Discard,
    Negate,
    Invert,
    /// An attribute, such as `.T`.
    Attribute(Op),
    Infix(Infix),
    /// Takes a start, a stop and a step.
    Slice,
    /// Takes an array and this many subscripts.
    Subscript(usize),
    /// Takes the same and a value, which goes in their place, or is first combined with what is there.
    Update(usize, Option<Infix>),
    List(usize),
    Tuple(usize),
    /// Replaces a list of this length with its items, the first on top.
    Unpack(usize),
    /// Takes one argument for each of these positions among the callee's parameters.
    Call(Callee, Positions),
    /// Takes the arguments of a function that is known only once the variable has its value.
    CallVariable(Box<VariableCall>),
    /// Takes a list and one more item for it.
    Append,
    /// `reversed`, of a list or an array.
    Reverse,
    /// Takes what a loop runs over, and gives the items of one step.
    BeginLoop(Rc<Header>),
    /// Takes the value that the instruction's name has outside the loop this far from the innermost.
    Carry(usize),
    /// Takes the value of each name that the loop assigns.
    EndLoop,
}

pub type Positions = SmallVec<[u8; 8]>;

pub struct VariableCall {
    pub variable: Variable,
    /// The function of the same name, which is meant unless the variable holds one.
    pub namesake: Option<Callee>,
    pub name: Span,
    /// The keyword of each argument, if it has one.
    pub keywords: Vec<Option<Span>>,
}

pub struct Command {
    pub action: Action,
    /// The whole expression that it completes.
    pub span: Span,
}

/// Instructions that leave one value on the stack.
#[derive(Default)]
pub struct Sequence {
    pub instructions: Vec<Command>,
    /// How many instructions run, those of the functions that it calls included.
    pub instruction_count: usize,
}

pub struct Definition<'t> {
    pub name: &'t str,
    /// Where in the text it begins.
    pub start: usize,
    pub parameters: Vec<&'t str>,
    /// The positions of the parameters that it calls.
    pub called: Vec<usize>,
    /// For the last parameters.
    pub defaults: Vec<Variable>,
    pub body: Sequence,
}

pub struct Script<'t> {
    pub functions: Vec<Definition<'t>>,
    pub main: Sequence,
    /// Whether the program ends in an expression with neither a name nor `return`.
    pub bare: bool,
    pub warnings: Vec<Warning>,
}
