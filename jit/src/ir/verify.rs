//! The rules that a kernel must keep.

use smallvec::{SmallVec, smallvec};

use super::{Float, Instruction, Kernel, Layout, Sink, Unary, Value};
use crate::Error;

#[derive(Clone, Copy, PartialEq)]
enum Type {
    Number,
    Mask,
}

impl Type {
    fn of(instruction: Instruction) -> Type {
        if instruction.is_mask() { Type::Mask } else { Type::Number }
    }

    fn name(self) -> &'static str {
        match self {
            Type::Number => "number",
            Type::Mask => "mask",
        }
    }
}

/// The operands in order, each with the type that it must have.
fn typed_operands(instruction: Instruction) -> SmallVec<[(Value, Type); 3]> {
    use {Instruction::*, Type::*};
    match instruction {
        Read(_) | Constant(_) => smallvec![],
        Unary(_, a) => smallvec![(a, Number)],
        Binary(_, a, b) | Compare(_, a, b) => smallvec![(a, Number), (b, Number)],
        MulAdd(a, b, c) => smallvec![(a, Number), (b, Number), (c, Number)],
        And(a, b) | Or(a, b) => smallvec![(a, Mask), (b, Mask)],
        Not(a) => smallvec![(a, Mask)],
        Select(mask, a, b) => smallvec![(mask, Mask), (a, Number), (b, Number)],
    }
}

/// The operands, in order.
pub(super) fn operands(instruction: Instruction) -> impl Iterator<Item = Value> {
    typed_operands(instruction).into_iter().map(|(value, _)| value)
}

fn check(earlier: &[Instruction], value: Value, expected: Type) -> Result<(), String> {
    match earlier.get(value.index()).copied().map(Type::of) {
        None => Err(format!("uses value {}, which does not stand before it", value.0)),
        Some(found) if found != expected => {
            Err(format!("needs a {}, but value {} is a {}", expected.name(), value.0, found.name()))
        }
        Some(_) => Ok(()),
    }
}

fn uses_wholes(instruction: Instruction) -> bool {
    matches!(instruction, Instruction::Unary(Unary::ToWhole | Unary::FromWhole, _))
        || matches!(instruction, Instruction::Binary(function, ..) if function.is_whole())
}

impl Kernel {
    /// Checks that operands come first, that reads exist, that masks and numbers are not mixed, and
    /// that wholes and bf16 fit their lanes.
    pub fn verify(&self) -> Result<(), Error> {
        let has_brains = self.reads.contains(&Layout::Brain)
            || self.writes.iter().any(|write| write.sink == Sink::Brain);
        if has_brains && self.float == Float::F64 {
            return Err(Error::Malformed("an f64 kernel has an operand of bf16".into()));
        }
        for (position, &instruction) in self.body.iter().enumerate() {
            let blame = |fault| Error::Malformed(format!("instruction {position} {fault}"));
            if let Instruction::Read(read) = instruction
                && read as usize >= self.reads.len()
            {
                return Err(blame(format!("uses read {read} of {}", self.reads.len())));
            }
            if self.float == Float::F32 && uses_wholes(instruction) {
                return Err(blame("uses wholes in an f32 kernel".into()));
            }
            for (value, expected) in typed_operands(instruction) {
                check(&self.body[..position], value, expected).map_err(blame)?;
            }
        }
        for (position, write) in self.writes.iter().enumerate() {
            check(&self.body, write.value, Type::Number)
                .map_err(|fault| Error::Malformed(format!("write {position} {fault}")))?;
            if let Sink::Hold(read) = write.sink
                && self.reads.get(read as usize) != Some(&Layout::Held)
            {
                return Err(Error::Malformed(format!("write {position} goes to no held read")));
            }
        }
        Ok(())
    }
}
