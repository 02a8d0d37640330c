//! The printer of the expression IR.

use std::collections::HashSet;

use super::verify::operands;
use super::{Float, Instruction, Kernel, Sink, Unary, Value};

impl Kernel {
    /// One indented line for each instruction and write, such as `  %0 = mul gx, gx`.
    ///
    /// `reads` and `writes` name the operands, and `names` may name any other value.
    pub fn listing(
        &self,
        reads: &[String],
        writes: &[String],
        names: &dyn Fn(Value) -> Option<String>,
    ) -> String {
        let named = |given: &[String], kind: &str, index: usize| {
            given.get(index).cloned().unwrap_or_else(|| format!("{kind}{index}"))
        };
        let write_name = |index| named(writes, "write", index);
        let label = |labels: &[String], value: Value| named(labels, "?", value.index());

        // A stored value goes by the name of its first store, which then needs no line.
        let mut stored_by = vec![None; self.body.len()];
        for (index, write) in self.writes.iter().enumerate().rev() {
            let position = write.value.index();
            if !matches!(write.sink, Sink::Accumulate(_) | Sink::FoldRow(_))
                && self.body.get(position).is_some_and(|&it| operands(it).next().is_some())
            {
                stored_by[position] = Some(index);
            }
        }

        let mut taken: HashSet<String> = reads.iter().chain(writes).cloned().collect();
        let mut temporaries = 0..;
        let mut labels = Vec::with_capacity(self.body.len());
        let mut text = String::new();
        for (position, &instruction) in self.body.iter().enumerate() {
            let name = if let Instruction::Read(read) = instruction {
                named(reads, "read", read as usize)
            } else if let Instruction::Constant(bits) = instruction {
                number(self.float, f64::from_bits(bits))
            } else {
                let name = stored_by[position]
                    .map(write_name)
                    .or_else(|| names(Value(position as u32)).filter(|it| taken.insert(it.clone())))
                    .unwrap_or_else(|| format!("%{}", temporaries.next().unwrap_or(0)));
                let list: Vec<_> = operands(instruction).map(|it| label(&labels, it)).collect();
                text += &format!("  {name} = {} {}\n", mnemonic(instruction), list.join(", "));
                name
            };
            labels.push(name);
        }

        for (index, write) in self.writes.iter().enumerate() {
            if stored_by.get(write.value.index()) == Some(&Some(index)) {
                continue;
            }
            let name = write_name(index);
            let value = label(&labels, write.value);
            text += &match write.sink {
                Sink::Store
                | Sink::Stream
                | Sink::Replace
                | Sink::Brain
                | Sink::First
                | Sink::Hold(_) => {
                    format!("  {name} = {value}\n")
                }
                Sink::Accumulate(fold) => format!("  {name} = {} {name}, {value}\n", fold.name()),
                Sink::FoldRow(fold) => {
                    format!("  {name} = {} {value} along the row\n", fold.name())
                }
            };
        }
        text
    }
}

/// The shortest text that reads back as the constant which the kernel uses.
fn number(float: Float, value: f64) -> String {
    let text = match float {
        Float::F32 => format!("{:?}", value as f32),
        Float::F64 => format!("{value:?}"),
    };
    text.strip_suffix(".0").unwrap_or(&text).to_lowercase()
}

fn mnemonic(instruction: Instruction) -> String {
    match instruction {
        Instruction::Read(_) => "read".into(),
        Instruction::Constant(_) => "constant".into(),
        Instruction::Unary(Unary::Negative, _) => "neg".into(),
        Instruction::Unary(function, _) => match function.order() {
            Some(order) => format!("{}({order})", function.name()),
            None => function.name().into(),
        },
        Instruction::Binary(function, ..) => function.name().into(),
        Instruction::MulAdd(..) => "mul_add".into(),
        Instruction::Compare(comparison, ..) => comparison.name().into(),
        Instruction::And(..) => "and".into(),
        Instruction::Or(..) => "or".into(),
        Instruction::Not(_) => "not".into(),
        Instruction::Select(..) => "select".into(),
    }
}
