//! The way from a kernel to its machine code.

use crate::cranelift::Placement;
use crate::ir::Kernel;
use crate::lanes::Body;
use crate::limits::FRAME_LIMIT;
use crate::{Code, Error, Registers, Width, cranelift, isa, math};

/// Compiles a kernel to a loop nest on vectors of this width.
///
/// A kernel with thousands of values live at once gets narrower vectors, to keep its frame small.
pub fn compile(kernel: &Kernel, mut width: Width) -> Result<Code, Error> {
    kernel.verify()?;
    loop {
        let body = math::expand(kernel, width);
        width = match (compile_body(&body, width, Registers::ALL), width) {
            (result, _) if kernel.holds_vectors() => return result,
            (Err(Error::Frame(_)), Width::Bits512) => Width::Bits256,
            (Err(Error::Frame(_)), Width::Bits256) => Width::Bits128,
            (result, _) => return result,
        };
    }
}

impl Kernel {
    /// Whether its frame is within the limit at this width, even if all its values are live at once.
    pub fn surely_fits(&self, width: Width) -> bool {
        // The other half is for the temporaries of functions.
        self.body.len() * width.bytes() <= FRAME_LIMIT / 2
    }
}

/// The kernel in Cranelift's IR: what [`compile`] runs at [`Width::Bits128`].
pub fn clif(kernel: &Kernel) -> Result<String, Error> {
    kernel.verify()?;
    cranelift::text(&math::expand(kernel, Width::Bits128))
}

/// Compiles primitive operations, which must keep the rules of [`Body`].
#[doc(hidden)]
pub fn compile_body(body: &Body, width: Width, registers: Registers) -> Result<Code, Error> {
    let placement =
        if registers == Registers::ALL { Placement::Allocator } else { Placement::Stack };
    match width {
        Width::Bits128 => cranelift::compile(body, isa::host()?, placement),
        #[cfg(all(feature = "wide", target_arch = "x86_64"))]
        _ if width.is_available() => crate::wide::compile(body, width, registers),
        Width::Bits256 | Width::Bits512 => Err(Error::Unavailable(width)),
    }
}
