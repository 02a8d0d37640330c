//! The way from a kernel to its machine code.

use crate::ir::Kernel;
use crate::lanes::Body;
use crate::{Code, Error, Width, cranelift, math};

/// The largest stack frame of any kernel: half the stack of a small thread.
pub(crate) const FRAME_LIMIT: usize = 128 << 10;

/// Compiles a kernel to a loop nest on vectors of this width.
///
/// A kernel with thousands of values live at once gets narrower vectors, to keep its frame small.
pub fn compile(kernel: &Kernel, mut width: Width) -> Result<Code, Error> {
    kernel.verify()?;
    loop {
        let body = math::expand(kernel, width == Width::Bits512);
        width = match (compile_body(&body, width, Registers::ALL), width) {
            (Err(Error::Frame(_)), Width::Bits512) => Width::Bits256,
            (Err(Error::Frame(_)), Width::Bits256) => Width::Bits128,
            (result, _) => return result,
        };
    }
}

/// The kernel in Cranelift's IR: what [`compile`] runs at [`Width::Bits128`].
pub fn clif(kernel: &Kernel) -> Result<String, Error> {
    kernel.verify()?;
    cranelift::text(&math::expand(kernel, false))
}

/// How many registers the wide back end may use. Tests lower these to force spills.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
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

/// Compiles primitive operations, which must keep the rules of [`Body`].
#[doc(hidden)]
#[cfg_attr(not(all(feature = "wide", target_arch = "x86_64")), expect(unused_variables))]
pub fn compile_body(body: &Body, width: Width, registers: Registers) -> Result<Code, Error> {
    match width {
        Width::Bits128 => cranelift::compile(body, cranelift::host()?),
        #[cfg(all(feature = "wide", target_arch = "x86_64"))]
        _ if width.is_available() => crate::wide::compile(body, width, registers),
        Width::Bits256 | Width::Bits512 => Err(Error::Unavailable(width)),
    }
}
