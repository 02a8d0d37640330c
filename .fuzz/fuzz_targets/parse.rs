//! Any bytes give a program, or a short and printable error that blames the text.
#![no_main]

use gradfuse::{ErrorKind, Input, Program};
use gradfuse_fuzz::exercise;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    match Program::parse_file("p.gf", bytes) {
        Ok(program) => {
            assert!(!program.outputs().is_empty());
            let matrix = ndarray::Array2::from_shape_fn((3, 3), |(i, j)| (i * j % 3) as i32);
            let inputs = program.inputs().iter().map(|name| (name.as_str(), Input::from(&matrix)));
            exercise(&program, &Vec::from_iter(inputs));
        }
        Err(error) => {
            let text = error.to_string();
            assert!(matches!(error.kind(), ErrorKind::Program | ErrorKind::Limit), "{text}");
            assert!(text.contains("p.gf") && text.chars().count() < 2000, "{text}");
            assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
        }
    }
});
