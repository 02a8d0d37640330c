//! The way from machine code to scalar maths, for the lanes of an [`Op::Rescue`].
//!
//! Code holds no address. It fills in a [`Mending`] on its stack and calls through the table that
//! is its last argument: a function that serves mendings, and after it each rescuer.

use crate::ir::Float;
use crate::lanes::{Op, Rescuer};
use crate::nest::{Nest, Statement};

/// One vector to mend. Code may leave the bytes past its own width unwritten.
#[repr(C)]
pub struct Mending {
    /// The usual results going in, and the mended ones coming out.
    pub values: [u8; 64],
    pub arguments: [u8; 64],
    pub function: fn(f64, f64, u32) -> f64,
    /// A bit for each lane to mend.
    pub lanes: u32,
    pub parameter: u32,
}

/// The rescuers of one kernel, each once.
pub struct Rescuers(Vec<Rescuer>);

impl Rescuers {
    pub fn of(nest: &Nest) -> Rescuers {
        let mut rescuers = Vec::new();
        for statement in nest.row_start.iter().chain(&nest.column_loops[0].statements) {
            if let Statement::Compute(Op::Rescue { rescuer, .. }) = statement
                && !rescuers.contains(rescuer)
            {
                rescuers.push(*rescuer);
            }
        }
        Rescuers(rescuers)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Where in the table this rescuer stands, in bytes.
    pub fn offset(&self, rescuer: Rescuer) -> i32 {
        let before = self.0.iter().take_while(|&&other| other != rescuer).count();
        ((1 + before) * size_of::<usize>()) as i32
    }

    pub fn table(&self, server: usize) -> Box<[usize]> {
        let functions = self.0.iter().map(|rescuer| rescuer.function as usize);
        std::iter::once(server).chain(functions).collect()
    }
}

/// The address of the function that serves mendings in this type.
pub fn server(float: Float) -> usize {
    match float {
        Float::F32 => serve_single as *const () as usize,
        Float::F64 => serve_double as *const () as usize,
    }
}

/// Defines a function in the calling convention of generated code.
macro_rules! server {
    ($name:ident, $float:ty) => {
        server!(#[cfg(target_arch = "x86_64")] "sysv64" $name, $float);
        server!(#[cfg(not(target_arch = "x86_64"))] "C" $name, $float);
    };
    (#[$condition:meta] $convention:literal $name:ident, $float:ty) => {
        #[$condition]
        unsafe extern $convention fn $name(mending: *mut Mending) {
            // SAFETY: the caller has written the scalar fields, and both vectors in each lane that
            // `lanes` names. Nothing else is read.
            unsafe {
                let values = (&raw mut (*mending).values).cast::<$float>();
                let arguments = (&raw const (*mending).arguments).cast::<$float>();
                let lanes = (*mending).lanes;
                for lane in (0..64 / size_of::<$float>()).filter(|lane| lanes >> lane & 1 == 1) {
                    let argument = f64::from(arguments.add(lane).read());
                    let usual = f64::from(values.add(lane).read());
                    let result = ((*mending).function)(argument, usual, (*mending).parameter);
                    values.add(lane).write(result as $float);
                }
            }
        }
    };
}

server!(serve_single, f32);
server!(serve_double, f64);
