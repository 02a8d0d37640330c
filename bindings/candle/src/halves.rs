//! Outputs in half precision, which candle expects of an operation on such tensors.

use candle_core::DType;
use gradfuse::{ElementType, Engine, Graph, Input, Options, Program, Result};

/// The type of half precision that all the floats have, if there is one.
pub fn common(dtypes: &[DType]) -> Option<ElementType> {
    let mut floats = dtypes.iter().filter(|dtype| dtype.is_float());
    let first = floats.next()?;
    let half = match first {
        DType::BF16 => ElementType::BF16,
        DType::F16 => ElementType::F16,
        _ => return None,
    };
    floats.all(|dtype| dtype == first).then_some(half)
}

/// The program with each output that has the dtype of the call rounded to `half`.
pub fn narrowed(program: &Program, inputs: &[Input], half: ElementType) -> Result<Program> {
    let named =
        Vec::from_iter(program.inputs().iter().map(String::as_str).zip(inputs.iter().cloned()));
    let types_in = |dtype| {
        let options = Options::default().engine(Engine::Reference).dtype(dtype);
        program
            .with_options(options)?
            .describe(&named)
            .map(|described| described.output_element_types)
    };
    let (singles, doubles) = (types_in(gradfuse::DType::F32)?, types_in(gradfuse::DType::F64)?);
    let graph = Graph::new();
    let mut outputs = graph.inline(program, [])?;
    for (position, (_, value)) in outputs.iter_mut().enumerate() {
        if singles[position] != doubles[position] {
            *value = value.astype(half);
        }
    }
    graph.program(outputs)?.taking(program.inputs())?.with_options(program.options().clone())
}
