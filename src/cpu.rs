//! What this CPU can run, besides the kernels, which `jit/` decides about.

/// Whether the `gemm` crate runs here. It takes FMA to imply AVX2, and panics on CPUs where it does not.
pub fn runs_gemm() -> bool {
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    {
        use std::arch::is_x86_feature_detected as has;
        let has_rest = has!("avx2") && has!("fma") && has!("ssse3") && has!("sse4.2");
        has_rest || !(has!("fma") || has!("avx512f"))
    }
    #[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
    true
}
