//! What the command says: results, warnings, and failures with their exit status.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use gradfuse::ErrorKind;

pub type Result<T> = std::result::Result<T, Failure>;

const FAULT: u8 = 1;
const USAGE: u8 = 2;

/// Why the command stops.
#[derive(Debug)]
pub struct Failure {
    status: u8,
    text: String,
}

impl Failure {
    /// A fault in the program or the data.
    pub fn fault(message: impl Display) -> Failure {
        Failure { status: FAULT, text: format!("error: {message}") }
    }

    /// A wrong command line.
    pub fn usage(message: impl Display) -> Failure {
        Failure { status: USAGE, ..Failure::fault(message) }
    }

    pub fn help(mut self, help: impl Display) -> Failure {
        self.text = format!("{}\nhelp: {help}", self.text.trim_end());
        self
    }

    pub fn report(self) -> ExitCode {
        note(self.text);
        ExitCode::from(self.status)
    }
}

impl From<gradfuse::Error> for Failure {
    fn from(error: gradfuse::Error) -> Failure {
        let status = if error.kind() == ErrorKind::Argument { USAGE } else { FAULT };
        Failure { status, text: error.to_string() }
    }
}

/// Prints lines of results. A reader that has left is no error, and changes no exit status.
pub fn print(text: impl Display) -> Result<()> {
    let mut out = io::stdout().lock();
    match writeln!(out, "{}", text.to_string().trim_end()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::fault(format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Prints lines to standard error, where a failure to print has nowhere to be told.
pub fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", text.to_string().trim_end());
}

/// The start of a user's text, short enough for one line of a message.
pub fn excerpt(text: &str) -> String {
    const LONGEST: usize = 60;
    let printable = |c: char| if c.is_control() { ' ' } else { c };
    let mut start: String = text.chars().take(LONGEST).map(printable).collect();
    if text.chars().nth(LONGEST).is_some() {
        start.push_str("...");
    }
    start
}
