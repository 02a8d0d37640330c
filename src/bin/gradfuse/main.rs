//! The `gradfuse` command: runs, dumps, times and checks a program.

mod arguments;
mod array;
mod bench;
mod console;
mod destination;
mod digits;
mod inputs;
mod npy;
mod npz;
mod plot;
mod point;
mod print;
mod run;
mod source;
mod value;

use std::process::ExitCode;

use clap::Parser;
use gradfuse::{Options, Stage};

use arguments::{Arguments, Command, DumpArguments, Job};
use console::{Failure, Result};
use inputs::{Inputs, Need};
use source::Source;

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let options = arguments.settings.options();
    let outcome = match &arguments.command {
        Command::Run(arguments) => run::run(arguments, &options),
        Command::Dump(arguments) => dump(arguments, &options),
        Command::Bench(arguments) => bench::bench(arguments, &options),
        Command::Check(job) => check(job, &options),
    };
    outcome.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

fn dump(arguments: &DumpArguments, options: &Options) -> Result<()> {
    let program = Source::read(&arguments.job)?.program(options)?;
    let inputs = Inputs::gather(&arguments.job, &program, Need::Shapes)?;
    let stage = arguments.stage.into();
    let planned = inputs.warn(&program);
    // A graph can be dumped as written although its shapes do not fit.
    if stage != Stage::Graph {
        planned?;
    }
    console::print(program.dump(stage, arguments.format.into(), inputs.views())?)
}

fn check(job: &Job, options: &Options) -> Result<()> {
    let program = Source::read(job)?.program(options)?;
    let inputs = Inputs::gather(job, &program, Need::Data)?;
    inputs.warn(&program)?;
    let check = program.check(inputs.views())?;
    console::print(&check)?;
    if check.passed() { Ok(()) } else { Err(Failure::fault("the check failed")) }
}
