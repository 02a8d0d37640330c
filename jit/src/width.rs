//! The vector widths, and which of them this CPU has.

/// The size of the vectors that a kernel works on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Width {
    /// Cranelift's vectors, on every CPU.
    Bits128,
    /// AVX2 with FMA.
    Bits256,
    /// AVX-512 F and DQ.
    Bits512,
}

impl Width {
    /// The widest that is available.
    pub fn best() -> Width {
        let mut wide = [Width::Bits512, Width::Bits256].into_iter();
        wide.find(|width| width.is_available()).unwrap_or(Width::Bits128)
    }

    /// Whether this build can generate such code and this CPU can run it.
    pub fn is_available(self) -> bool {
        #[cfg(all(feature = "wide", target_arch = "x86_64"))]
        {
            use std::arch::is_x86_feature_detected as has;
            let avx2 = || has!("avx2") && has!("fma");
            match self {
                Width::Bits128 => true,
                Width::Bits256 => avx2(),
                Width::Bits512 => avx2() && has!("avx512f") && has!("avx512dq"),
            }
        }
        #[cfg(not(all(feature = "wide", target_arch = "x86_64")))]
        {
            self == Width::Bits128
        }
    }

    /// The size of one vector.
    pub fn bytes(self) -> usize {
        match self {
            Width::Bits128 => 16,
            Width::Bits256 => 32,
            Width::Bits512 => 64,
        }
    }
}
