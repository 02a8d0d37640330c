//! The `gradfuse` command: runs, dumps, times and checks a program.
#![allow(dead_code)]

mod arguments;
mod array;
mod bench;
mod console;
mod destination;
mod inputs;
mod npy;
mod npz;
mod plot;
mod print;
mod run;
mod source;
mod value;

use std::process::ExitCode;

use clap::Parser;

use arguments::{Arguments, Command};
use console::Failure;

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let options = arguments.settings.options();
    let outcome = match &arguments.command {
        Command::Run(arguments) => run::run(arguments, &options),
        Command::Bench(arguments) => bench::bench(arguments, &options),
    };
    outcome.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}
