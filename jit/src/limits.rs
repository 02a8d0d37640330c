//! What generated code may use of the stack and of the registers.

/// The largest stack frame of any kernel: half the stack of a small thread.
pub(crate) const FRAME_LIMIT: usize = 128 << 10;

/// How many registers the wide back end may use. Tests lower these to force spills.
/// With any but all of them, Cranelift keeps every vector on the stack.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Registers {
    pub vectors: u8,
    pub masks: u8,
    pub pointers: u8,
}

impl Registers {
    /// As many as the CPU has.
    pub const ALL: Registers = Registers { vectors: u8::MAX, masks: u8::MAX, pointers: u8::MAX };
    /// The fewest with which every instruction can be encoded.
    pub const FEWEST: Registers = Registers { vectors: 4, masks: 2, pointers: 0 };
}
