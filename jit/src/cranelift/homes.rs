//! Where vectors wait between the statements that use them.

use cranelift_codegen::ir::{InstBuilder, StackSlot, StackSlotData, StackSlotKind, Value};
use cranelift_frontend::Variable;

use super::translation::{MEMORY, Translation};

/// Who places the vectors of a kernel.
#[derive(Clone, Copy, PartialEq)]
pub enum Placement {
    /// Cranelift's register allocator. It tries only a few of its spill slots before it adds one, so where
    /// long-lived values fill those, the frame grows with the length of the kernel. That is soon so on a CPU
    /// without FMA, where each multiply-add is a call that spills every register.
    Allocator,
    /// We do, and all on the stack. The code is slower, but its frame holds only what is live at once.
    Stack,
}

/// A place for one vector.
#[derive(Clone, Copy)]
pub enum Home {
    Variable(Variable),
    Stack(StackSlot),
}

impl Translation<'_> {
    /// A home that holds no live value.
    pub fn home(&mut self) -> Home {
        let numbers = self.types.numbers;
        self.free_homes.pop().unwrap_or_else(|| match self.placement {
            Placement::Allocator => Home::Variable(self.builder.declare_var(numbers)),
            Placement::Stack => {
                let bytes = numbers.bytes();
                let slot =
                    StackSlotData::new(StackSlotKind::ExplicitSlot, bytes, bytes.ilog2() as u8);
                Home::Stack(self.builder.create_sized_stack_slot(slot))
            }
        })
    }

    pub fn get(&mut self, home: Home) -> Value {
        match home {
            Home::Variable(variable) => self.builder.use_var(variable),
            Home::Stack(slot) => {
                let address = self.builder.ins().stack_addr(self.isa.pointer_type(), slot, 0);
                self.builder.ins().load(self.types.numbers, MEMORY, address, 0)
            }
        }
    }

    pub fn set(&mut self, home: Home, value: Value) {
        match home {
            Home::Variable(variable) => self.builder.def_var(variable, value),
            Home::Stack(slot) => {
                let address = self.builder.ins().stack_addr(self.isa.pointer_type(), slot, 0);
                self.builder.ins().store(MEMORY, value, address, 0);
            }
        }
    }
}
