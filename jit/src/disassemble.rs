//! Machine code as text.

use std::ops::Range;

/// The instructions and the constants around them, each line led by its offset.
pub fn listing(bytes: &[u8], instructions: Range<usize>) -> String {
    let code = if cfg!(target_arch = "x86_64") { x86 } else { words };
    words(bytes, 0..instructions.start)
        + &code(bytes, instructions.clone())
        + &words(bytes, instructions.end..bytes.len())
}

fn x86(bytes: &[u8], range: Range<usize>) -> String {
    use iced_x86::{Decoder, DecoderOptions, Formatter, IntelFormatter};

    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_show_branch_size(false);
    options.set_space_after_operand_separator(true);

    let mut text = String::new();
    let start = range.start as u64;
    for instruction in Decoder::with_ip(64, &bytes[range], start, DecoderOptions::NONE) {
        text += &format!("{:6x}:  ", instruction.ip());
        formatter.format(&instruction, &mut text);
        text.push('\n');
    }
    text
}

fn words(bytes: &[u8], range: Range<usize>) -> String {
    const LINE: usize = 32;
    let mut text = String::new();
    for (offset, line) in range.clone().step_by(LINE).zip(bytes[range].chunks(LINE)) {
        text += &format!("{offset:6x}:  .word");
        for word in line.chunks(4) {
            text.push(' ');
            text.extend(word.iter().rev().map(|byte| format!("{byte:02x}")));
        }
        text.push('\n');
    }
    text
}
