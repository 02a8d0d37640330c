//! The tools that look inside a program: dumps, `explain_nan` and `check`.

mod check;
mod dump;
mod explain;
#[cfg(feature = "cli")]
mod guide;
mod profile;

use gradfuse::Program;

fn parse(text: &str) -> Program {
    Program::parse_file("p.gf", text.as_bytes()).unwrap()
}

fn assert_mentions(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no `{part}` in\n{text}"));
}
