//! The opcode of each vector instruction, at each width and in each type.

use iced_x86::Code::{self, *};
use iced_x86::Register;

use crate::ir::Float;

/// The instruction set, and the type in the lanes.
#[derive(Clone, Copy)]
pub struct VectorType {
    pub avx512: bool,
    pub float: Float,
}

impl VectorType {
    /// The size of a vector.
    pub fn bytes(self) -> usize {
        if self.avx512 { 64 } else { 32 }
    }

    /// The number of vector registers.
    pub fn vectors(self) -> u8 {
        if self.avx512 { 32 } else { 16 }
    }

    pub fn vector(self, number: u8) -> Register {
        (if self.avx512 { Register::ZMM0 } else { Register::YMM0 }) + u32::from(number)
    }

    /// The first 128 bits of a vector register.
    pub fn first_block(self, register: Register) -> Register {
        Register::XMM0 + (register as u32 - self.vector(0) as u32)
    }

    /// `INVALID` where the instruction set lacks it.
    pub fn code(self, family: Family) -> Code {
        let Family([avx2_single, avx2_double, avx512_single, avx512_double]) = family;
        match (self.avx512, self.float) {
            (false, Float::F32) => avx2_single,
            (false, Float::F64) => avx2_double,
            (true, Float::F32) => avx512_single,
            (true, Float::F64) => avx512_double,
        }
    }
}

/// One instruction for AVX2 in f32 and f64, then for AVX-512 in f32 and f64.
#[derive(Clone, Copy)]
pub struct Family([Code; 4]);

const fn untyped(avx2: Code, avx512: Code) -> Family {
    Family([avx2, avx2, avx512, avx512])
}

const fn avx512(single: Code, double: Code) -> Family {
    Family([INVALID, INVALID, single, double])
}

pub const ADD: Family = Family([
    VEX_Vaddps_ymm_ymm_ymmm256,
    VEX_Vaddpd_ymm_ymm_ymmm256,
    EVEX_Vaddps_zmm_k1z_zmm_zmmm512b32_er,
    EVEX_Vaddpd_zmm_k1z_zmm_zmmm512b64_er,
]);
pub const SUB: Family = Family([
    VEX_Vsubps_ymm_ymm_ymmm256,
    VEX_Vsubpd_ymm_ymm_ymmm256,
    EVEX_Vsubps_zmm_k1z_zmm_zmmm512b32_er,
    EVEX_Vsubpd_zmm_k1z_zmm_zmmm512b64_er,
]);
pub const MUL: Family = Family([
    VEX_Vmulps_ymm_ymm_ymmm256,
    VEX_Vmulpd_ymm_ymm_ymmm256,
    EVEX_Vmulps_zmm_k1z_zmm_zmmm512b32_er,
    EVEX_Vmulpd_zmm_k1z_zmm_zmmm512b64_er,
]);
pub const DIV: Family = Family([
    VEX_Vdivps_ymm_ymm_ymmm256,
    VEX_Vdivpd_ymm_ymm_ymmm256,
    EVEX_Vdivps_zmm_k1z_zmm_zmmm512b32_er,
    EVEX_Vdivpd_zmm_k1z_zmm_zmmm512b64_er,
]);
pub const SQRT: Family = Family([
    VEX_Vsqrtps_ymm_ymmm256,
    VEX_Vsqrtpd_ymm_ymmm256,
    EVEX_Vsqrtps_zmm_k1z_zmmm512b32_er,
    EVEX_Vsqrtpd_zmm_k1z_zmmm512b64_er,
]);
pub const MIN: Family = Family([
    VEX_Vminps_ymm_ymm_ymmm256,
    VEX_Vminpd_ymm_ymm_ymmm256,
    EVEX_Vminps_zmm_k1z_zmm_zmmm512b32_sae,
    EVEX_Vminpd_zmm_k1z_zmm_zmmm512b64_sae,
]);
pub const MAX: Family = Family([
    VEX_Vmaxps_ymm_ymm_ymmm256,
    VEX_Vmaxpd_ymm_ymm_ymmm256,
    EVEX_Vmaxps_zmm_k1z_zmm_zmmm512b32_sae,
    EVEX_Vmaxpd_zmm_k1z_zmm_zmmm512b64_sae,
]);
pub const AND: Family = Family([
    VEX_Vandps_ymm_ymm_ymmm256,
    VEX_Vandpd_ymm_ymm_ymmm256,
    EVEX_Vandps_zmm_k1z_zmm_zmmm512b32,
    EVEX_Vandpd_zmm_k1z_zmm_zmmm512b64,
]);
pub const AND_NOT: Family = Family([
    VEX_Vandnps_ymm_ymm_ymmm256,
    VEX_Vandnpd_ymm_ymm_ymmm256,
    EVEX_Vandnps_zmm_k1z_zmm_zmmm512b32,
    EVEX_Vandnpd_zmm_k1z_zmm_zmmm512b64,
]);
pub const OR: Family = Family([
    VEX_Vorps_ymm_ymm_ymmm256,
    VEX_Vorpd_ymm_ymm_ymmm256,
    EVEX_Vorps_zmm_k1z_zmm_zmmm512b32,
    EVEX_Vorpd_zmm_k1z_zmm_zmmm512b64,
]);
pub const XOR: Family = Family([
    VEX_Vxorps_ymm_ymm_ymmm256,
    VEX_Vxorpd_ymm_ymm_ymmm256,
    EVEX_Vxorps_zmm_k1z_zmm_zmmm512b32,
    EVEX_Vxorpd_zmm_k1z_zmm_zmmm512b64,
]);
pub const INTEGER_ADD: Family = Family([
    VEX_Vpaddd_ymm_ymm_ymmm256,
    VEX_Vpaddq_ymm_ymm_ymmm256,
    EVEX_Vpaddd_zmm_k1z_zmm_zmmm512b32,
    EVEX_Vpaddq_zmm_k1z_zmm_zmmm512b64,
]);
pub const INTEGER_SUB: Family = Family([
    VEX_Vpsubd_ymm_ymm_ymmm256,
    VEX_Vpsubq_ymm_ymm_ymmm256,
    EVEX_Vpsubd_zmm_k1z_zmm_zmmm512b32,
    EVEX_Vpsubq_zmm_k1z_zmm_zmmm512b64,
]);
pub const SHIFT_LEFT: Family = Family([
    VEX_Vpslld_ymm_ymm_imm8,
    VEX_Vpsllq_ymm_ymm_imm8,
    EVEX_Vpslld_zmm_k1z_zmmm512b32_imm8,
    EVEX_Vpsllq_zmm_k1z_zmmm512b64_imm8,
]);
pub const SHIFT_RIGHT: Family = Family([
    VEX_Vpsrld_ymm_ymm_imm8,
    VEX_Vpsrlq_ymm_ymm_imm8,
    EVEX_Vpsrld_zmm_k1z_zmmm512b32_imm8,
    EVEX_Vpsrlq_zmm_k1z_zmmm512b64_imm8,
]);
pub const COMPARE: Family = Family([
    VEX_Vcmpps_ymm_ymm_ymmm256_imm8,
    VEX_Vcmppd_ymm_ymm_ymmm256_imm8,
    EVEX_Vcmpps_kr_k1_zmm_zmmm512b32_imm8_sae,
    EVEX_Vcmppd_kr_k1_zmm_zmmm512b64_imm8_sae,
]);
pub const ROUND: Family = Family([
    VEX_Vroundps_ymm_ymmm256_imm8,
    VEX_Vroundpd_ymm_ymmm256_imm8,
    EVEX_Vrndscaleps_zmm_k1z_zmmm512b32_imm8_sae,
    EVEX_Vrndscalepd_zmm_k1z_zmmm512b64_imm8_sae,
]);
pub const BLEND: Family = Family([
    VEX_Vblendvps_ymm_ymm_ymmm256_ymm,
    VEX_Vblendvpd_ymm_ymm_ymmm256_ymm,
    EVEX_Vblendmps_zmm_k1z_zmm_zmmm512b32,
    EVEX_Vblendmpd_zmm_k1z_zmm_zmmm512b64,
]);
pub const BROADCAST: Family = Family([
    VEX_Vbroadcastss_ymm_m32,
    VEX_Vbroadcastsd_ymm_m64,
    EVEX_Vbroadcastss_zmm_k1z_xmmm32,
    EVEX_Vbroadcastsd_zmm_k1z_xmmm64,
]);
pub const LOAD_PART: Family = Family([
    VEX_Vmaskmovps_ymm_ymm_m256,
    VEX_Vmaskmovpd_ymm_ymm_m256,
    EVEX_Vmovups_zmm_k1z_zmmm512,
    EVEX_Vmovupd_zmm_k1z_zmmm512,
]);
pub const STORE_PART: Family = Family([
    VEX_Vmaskmovps_m256_ymm_ymm,
    VEX_Vmaskmovpd_m256_ymm_ymm,
    EVEX_Vmovups_zmmm512_k1z_zmm,
    EVEX_Vmovupd_zmmm512_k1z_zmm,
]);
pub const STORE_FIRST: Family = Family([
    VEX_Vmovss_m32_xmm,
    VEX_Vmovsd_m64_xmm,
    EVEX_Vmovss_m32_k1_xmm,
    EVEX_Vmovsd_m64_k1_xmm,
]);

pub const COPY: Family = untyped(VEX_Vmovaps_ymm_ymmm256, EVEX_Vmovaps_zmm_k1z_zmmm512);
pub const LOAD: Family = untyped(VEX_Vmovups_ymm_ymmm256, EVEX_Vmovups_zmm_k1z_zmmm512);
pub const STORE: Family = untyped(VEX_Vmovups_ymmm256_ymm, EVEX_Vmovups_zmmm512_k1z_zmm);
pub const STREAM: Family = untyped(VEX_Vmovntps_m256_ymm, EVEX_Vmovntps_m512_zmm);
/// In AVX-512 these two move the lower half of each lane. In AVX2 the halves lie side by side: a load
/// puts them in both blocks of 128 bits, and a store takes them from the first.
pub const LOAD_HALVES: Family =
    untyped(VEX_Vbroadcasti128_ymm_m128, EVEX_Vpmovzxwd_zmm_k1z_ymmm256);
pub const STORE_HALVES: Family = untyped(VEX_Vmovups_xmmm128_xmm, EVEX_Vpmovdw_ymmm256_k1z_zmm);
pub const SHUFFLE_BYTES: Family = untyped(VEX_Vpshufb_ymm_ymm_ymmm256, INVALID);
pub const PERMUTE_PAIRS: Family = untyped(VEX_Vpermq_ymm_ymmm256_imm8, INVALID);
pub const PERMUTE_WORDS: Family =
    untyped(VEX_Vpermilps_ymm_ymmm256_imm8, EVEX_Vpermilps_zmm_k1z_zmmm512b32_imm8);
pub const PERMUTE_BLOCKS: Family =
    untyped(VEX_Vperm2f128_ymm_ymm_ymmm256_imm8, EVEX_Vshuff32x4_zmm_k1z_zmm_zmmm512b32_imm8);

/// The bits of a mask, into a general register.
pub const MASK_BITS: Family =
    Family([VEX_Vmovmskps_r32_ymm, VEX_Vmovmskpd_r32_ymm, VEX_Kmovw_r32_kr, VEX_Kmovw_r32_kr]);
pub const MASK_TEST: Family = untyped(VEX_Vtestps_ymm_ymmm256, VEX_Kortestw_kr_kr);
pub const MASK_AND: Family = untyped(VEX_Vandps_ymm_ymm_ymmm256, VEX_Kandw_kr_kr_kr);
pub const MASK_AND_NOT: Family = untyped(VEX_Vandnps_ymm_ymm_ymmm256, VEX_Kandnw_kr_kr_kr);
pub const MASK_OR: Family = untyped(VEX_Vorps_ymm_ymm_ymmm256, VEX_Korw_kr_kr_kr);
pub const MASK_NOT: Family = untyped(INVALID, VEX_Knotw_kr_kr);

pub const SCALE: Family =
    avx512(EVEX_Vscalefps_zmm_k1z_zmm_zmmm512b32_er, EVEX_Vscalefpd_zmm_k1z_zmm_zmmm512b64_er);
pub const EXPONENT: Family =
    avx512(EVEX_Vgetexpps_zmm_k1z_zmmm512b32_sae, EVEX_Vgetexppd_zmm_k1z_zmmm512b64_sae);
pub const MANTISSA: Family = avx512(
    EVEX_Vgetmantps_zmm_k1z_zmmm512b32_imm8_sae,
    EVEX_Vgetmantpd_zmm_k1z_zmmm512b64_imm8_sae,
);
pub const LOGIC: Family = avx512(
    EVEX_Vpternlogd_zmm_k1z_zmm_zmmm512b32_imm8,
    EVEX_Vpternlogq_zmm_k1z_zmm_zmmm512b64_imm8,
);

/// By whether the product is negated, whether the addend is, and the order 132, 213 or 231.
pub const FUSED: [[[Family; 3]; 2]; 2] = [
    [
        [
            Family([
                VEX_Vfmadd132ps_ymm_ymm_ymmm256,
                VEX_Vfmadd132pd_ymm_ymm_ymmm256,
                EVEX_Vfmadd132ps_zmm_k1z_zmm_zmmm512b32_er,
                EVEX_Vfmadd132pd_zmm_k1z_zmm_zmmm512b64_er,
            ]),
            Family([
                VEX_Vfmadd213ps_ymm_ymm_ymmm256,
                VEX_Vfmadd213pd_ymm_ymm_ymmm256,
                EVEX_Vfmadd213ps_zmm_k1z_zmm_zmmm512b32_er,
                EVEX_Vfmadd213pd_zmm_k1z_zmm_zmmm512b64_er,
            ]),
            Family([
                VEX_Vfmadd231ps_ymm_ymm_ymmm256,
                VEX_Vfmadd231pd_ymm_ymm_ymmm256,
                EVEX_Vfmadd231ps_zmm_k1z_zmm_zmmm512b32_er,
                EVEX_Vfmadd231pd_zmm_k1z_zmm_zmmm512b64_er,
            ]),
        ],
        [
            Family([
                VEX_Vfmsub132ps_ymm_ymm_ymmm256,
                VEX_Vfmsub132pd_ymm_ymm_ymmm256,
                EVEX_Vfmsub132ps_zmm_k1z_zmm_zmmm512b32_er,
                EVEX_Vfmsub132pd_zmm_k1z_zmm_zmmm512b64_er,
            ]),
            Family([
                VEX_Vfmsub213ps_ymm_ymm_ymmm256,
                VEX_Vfmsub213pd_ymm_ymm_ymmm256,
                EVEX_Vfmsub213ps_zmm_k1z_zmm_zmmm512b32_er,
                EVEX_Vfmsub213pd_zmm_k1z_zmm_zmmm512b64_er,
            ]),
            Family([
                VEX_Vfmsub231ps_ymm_ymm_ymmm256,
                VEX_Vfmsub231pd_ymm_ymm_ymmm256,
                EVEX_Vfmsub231ps_zmm_k1z_zmm_zmmm512b32_er,
                EVEX_Vfmsub231pd_zmm_k1z_zmm_zmmm512b64_er,
            ]),
        ],
    ],
    [
        [
            Family([
                VEX_Vfnmadd132ps_ymm_ymm_ymmm256,
                VEX_Vfnmadd132pd_ymm_ymm_ymmm256,
                EVEX_Vfnmadd132ps_zmm_k1z_zmm_zmmm512b32_er,
                EVEX_Vfnmadd132pd_zmm_k1z_zmm_zmmm512b64_er,
            ]),
            Family([
                VEX_Vfnmadd213ps_ymm_ymm_ymmm256,
                VEX_Vfnmadd213pd_ymm_ymm_ymmm256,
                EVEX_Vfnmadd213ps_zmm_k1z_zmm_zmmm512b32_er,
                EVEX_Vfnmadd213pd_zmm_k1z_zmm_zmmm512b64_er,
            ]),
            Family([
                VEX_Vfnmadd231ps_ymm_ymm_ymmm256,
                VEX_Vfnmadd231pd_ymm_ymm_ymmm256,
                EVEX_Vfnmadd231ps_zmm_k1z_zmm_zmmm512b32_er,
                EVEX_Vfnmadd231pd_zmm_k1z_zmm_zmmm512b64_er,
            ]),
        ],
        [
            Family([
                VEX_Vfnmsub132ps_ymm_ymm_ymmm256,
                VEX_Vfnmsub132pd_ymm_ymm_ymmm256,
                EVEX_Vfnmsub132ps_zmm_k1z_zmm_zmmm512b32_er,
                EVEX_Vfnmsub132pd_zmm_k1z_zmm_zmmm512b64_er,
            ]),
            Family([
                VEX_Vfnmsub213ps_ymm_ymm_ymmm256,
                VEX_Vfnmsub213pd_ymm_ymm_ymmm256,
                EVEX_Vfnmsub213ps_zmm_k1z_zmm_zmmm512b32_er,
                EVEX_Vfnmsub213pd_zmm_k1z_zmm_zmmm512b64_er,
            ]),
            Family([
                VEX_Vfnmsub231ps_ymm_ymm_ymmm256,
                VEX_Vfnmsub231pd_ymm_ymm_ymmm256,
                EVEX_Vfnmsub231ps_zmm_k1z_zmm_zmmm512b32_er,
                EVEX_Vfnmsub231pd_zmm_k1z_zmm_zmmm512b64_er,
            ]),
        ],
    ],
];
