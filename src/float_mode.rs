//! Runs calls in IEEE's default mode, whatever mode the embedding program has set.
//!
//! Otherwise flush-to-zero on the calling thread would make a result depend on which thread had a chunk.

/// While it lives, this thread rounds to nearest, keeps subnormals and masks exceptions.
pub struct StandardFloatMode {
    /// The caller's mode, if it is another.
    restore: Option<control::Word>,
}

impl StandardFloatMode {
    #[inline]
    pub fn enter() -> StandardFloatMode {
        let mode = control::read();
        let restore = (mode & control::MODE_BITS != control::STANDARD).then_some(mode);
        if restore.is_some() {
            control::write(mode & !control::MODE_BITS | control::STANDARD);
        }
        StandardFloatMode { restore }
    }
}

impl Drop for StandardFloatMode {
    #[inline]
    fn drop(&mut self) {
        if let Some(mode) = self.restore {
            control::write(mode);
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod control {
    use std::arch::asm;

    pub type Word = u32;
    pub const MODE_BITS: Word = 0xffc0;
    pub const STANDARD: Word = 0x1f80;

    #[inline]
    pub fn read() -> Word {
        let mut word: Word = 0;
        // SAFETY: it stores four bytes to `word`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut word, options(nostack, preserves_flags)) };
        word
    }

    pub fn write(word: Word) {
        // SAFETY: the mode is either the one that Rust assumes, or the one that the caller came with.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const word, options(nostack)) };
    }
}

#[cfg(target_arch = "aarch64")]
mod control {
    use std::arch::asm;

    pub type Word = u64;
    /// Default NaN, flush-to-zero, rounding, and the trap enables.
    pub const MODE_BITS: Word = 0x03c0_9f00;
    pub const STANDARD: Word = 0;

    #[inline]
    pub fn read() -> Word {
        let word: Word;
        // SAFETY: it only reads a register.
        unsafe { asm!("mrs {}, fpcr", out(reg) word, options(nostack, preserves_flags)) };
        word
    }

    pub fn write(word: Word) {
        // SAFETY: the mode is either the one that Rust assumes, or the one that the caller came with.
        unsafe { asm!("msr fpcr, {}", in(reg) word, options(nostack)) };
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod control {
    pub type Word = u32;
    pub const MODE_BITS: Word = 0;
    pub const STANDARD: Word = 0;

    pub fn read() -> Word {
        STANDARD
    }

    pub fn write(_: Word) {}
}
