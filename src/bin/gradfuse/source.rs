//! The program: text from a file, standard input or `-e`, or else a saved graph.

use std::fs::File;
use std::io::{self, Read};

use gradfuse::{Options, Program};

use crate::arguments::Job;
use crate::console::{Failure, Result, excerpt};

/// Far above any program within the limits, so that a data file in its place is refused unread.
const MOST_BYTES: u64 = 256 << 20;

pub struct Source {
    pub name: String,
    content: Vec<u8>,
}

impl Source {
    pub fn read(job: &Job) -> Result<Source> {
        let files: Vec<&str> = job.files().collect();
        match (&job.text, files.as_slice()) {
            (Some(text), []) => Ok(Source { name: "-e".into(), content: text.clone().into() }),
            (None, ["-"]) => Source::from_reader("stdin", Ok(io::stdin())),
            (None, [path]) => Source::from_reader(path, File::open(path)),
            (None, []) => Err(Failure::usage("no program was given")
                .help("name its file, or give its text as in -e 'grad(x**3, x)'")),
            (Some(_), [stray, ..]) | (None, [_, stray, ..]) => Err(Failure::usage(format!(
                "`{}` is not NAME=VALUE, and there is a program already",
                excerpt(stray)
            ))
            .help("write x=data.npy or --inputs data.npz; quote spaces, as in 'x=1, 2, 3'")),
        }
    }

    fn from_reader(name: &str, reader: io::Result<impl Read>) -> Result<Source> {
        let mut content = Vec::new();
        match reader.and_then(|reader| reader.take(MOST_BYTES + 1).read_to_end(&mut content)) {
            Ok(length) if length as u64 > MOST_BYTES => Err(Failure::fault(format!(
                "{name} is too long for a program: the limit is {} MiB",
                MOST_BYTES >> 20
            ))),
            Ok(_) => Ok(Source { name: name.into(), content }),
            Err(error) if name.contains(['(', '*', '+']) => {
                Err(Failure::usage(format!("cannot read {}: {error}", excerpt(name)))
                    .help("put -e before the text of a program"))
            }
            Err(error) => Err(Failure::fault(format!("cannot read {name}: {error}"))),
        }
    }

    pub fn program(&self, options: &Options) -> Result<Program> {
        let program = Program::parse_file(&self.name, &self.content)?;
        let mut options = options.clone();
        options.dtype = options.dtype.or(program.options().dtype);
        Ok(program.with_options(options)?)
    }

    /// The same text with `order` in place of the `k` of each `order=k`.
    pub fn at_order(&self, order: u16) -> Result<Source> {
        let text = str::from_utf8(&self.content).unwrap_or_default();
        let mut pieces = text.split("order");
        let mut content = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let rest = piece.trim_start().strip_prefix('=').map(str::trim_start);
            let rest = rest.and_then(|rest| rest.strip_prefix('k'));
            content += &match rest {
                Some(rest) if rest.trim_start().starts_with([',', ')']) => {
                    format!("order={order}{rest}")
                }
                _ => format!("order{piece}"),
            };
        }
        if content == text {
            return Err(Failure::usage("--orders needs UTF-8 text that says `order=k`")
                .help("for example, -e 'grad(tanh(x), x, order=k)' --orders 1,2,4,8"));
        }
        Ok(Source { name: self.name.clone(), content: content.into() })
    }
}
