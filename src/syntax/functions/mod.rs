//! The functions that have parameters of their own: for each, those and the nodes that it makes.

mod arrays;
mod call;
mod derivatives;
mod elementary;

use super::item::Meaning;
use crate::diagnostic::Result;
pub use arrays::METHODS;
pub use call::Call;
pub use elementary::reduce;

pub struct Function {
    pub name: &'static str,
    pub parameters: &'static [&'static str],
    /// How many of the parameters must be given.
    pub required: usize,
    pub write: Write,
}

type Write = fn(&mut Call<'_, '_>) -> Result<Meaning>;

const fn function(
    name: &'static str,
    parameters: &'static [&'static str],
    required: usize,
    write: Write,
) -> Function {
    Function { name, parameters, required, write }
}

pub fn all() -> impl Iterator<Item = &'static Function> {
    [elementary::FUNCTIONS, derivatives::FUNCTIONS, arrays::FUNCTIONS].into_iter().flatten()
}

impl Function {
    /// Whether it takes a derivative, whose variables are its second argument.
    pub fn is_derivative(&self) -> bool {
        derivatives::FUNCTIONS.iter().any(|it| it.name == self.name)
    }
}
