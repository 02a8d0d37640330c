//! Gathers a program's inputs from typed values and files, and settles their dtype.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use gradfuse::{ElementType, ErrorKind, Input, Program};

use crate::arguments::Job;
use crate::array::{Array, Form};
use crate::console::{Failure, Result, excerpt, note};
use crate::npz::Archive;
use crate::value::{self, Content, Extent, Value};
use crate::{npy, npz};

const DUMP_LENGTH: usize = 1024;
const BENCH_LENGTH: usize = 1 << 20;

/// What a command needs of its inputs.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    /// The user's own numbers.
    Data,
    /// Shapes alone.
    Shapes,
    /// Any numbers, with this for `n` if the user chose.
    Samples(Option<usize>),
}

enum Data {
    Array(Array),
    Absent(Form),
}

impl Data {
    fn form(&self) -> &Form {
        match self {
            Data::Array(array) => array.form(),
            Data::Absent(form) => form,
        }
    }
}

#[derive(Default)]
pub struct Inputs {
    arrays: Vec<(String, Data)>,
    /// The names of those that were not given.
    made_up: Vec<String>,
}

impl Inputs {
    /// Names that are unknown, repeated or still missing are left for the program to refuse.
    pub fn gather(job: &Job, program: &Program, need: Need) -> Result<Inputs> {
        let cast = program.options().dtype.map(ElementType::from);
        let mut inputs = Inputs::default();
        let mut typed = Vec::new();
        for (name, text) in job.assignments() {
            match parse_unless_file(name, text)? {
                Some(value) => typed.push((name, value)),
                None => inputs.push(name, read_file(Path::new(text), name, cast)?),
            }
        }
        let mut missing: Vec<&str> = program.inputs().iter().map(String::as_str).collect();
        missing.retain(|name| job.assignments().all(|(given, _)| given != *name));
        if let Some(path) = &job.archive {
            inputs.read_archive(path, &missing, cast)?;
        } else if need != Need::Data {
            let length = inputs.shared_length(&typed, need);
            let vector = || Value { shape: vec![length], content: value::FILLER };
            inputs.made_up = missing.iter().map(|&name| name.to_owned()).collect();
            typed.extend(missing.into_iter().map(|name| (name, vector())));
        }
        let floats = cast.unwrap_or_else(|| inputs.widest_float(&typed));
        let size = swept_size(&typed, need)?;
        for (name, value) in typed {
            let mut form = value.form(floats, size);
            form.kind = cast.filter(|_| form.kind.is_float()).unwrap_or(form.kind);
            inputs.arrays.push((name.to_owned(), realise(name, &value.content, form, need)?));
        }
        Ok(inputs)
    }

    /// Plans the call, and prints the program's warnings.
    pub fn warn(&self, program: &Program) -> Result<()> {
        let description = program.describe(self.views()).map_err(|error| self.explain(error))?;
        description.warnings.iter().for_each(note);
        Ok(())
    }

    /// The failure of a call, which says if an input that was made up may be to blame.
    pub fn explain(&self, error: gradfuse::Error) -> Failure {
        if self.made_up.is_empty() || error.kind() == ErrorKind::Limit {
            return error.into();
        }
        Failure::from(error).help(format!(
            "vectors of floats stand in for the inputs that were not given ({}); give others as \
             'w=f64[3, 4]' or 'i=randint(0, 10, [1000])'",
            excerpt(&self.made_up.join(", "))
        ))
    }

    pub fn views(&self) -> Vec<(&str, Input<'_>)> {
        let views = self.arrays.iter().map(|(name, data)| match data {
            Data::Array(array) => (name.as_str(), array.view()),
            Data::Absent(form) => (name.as_str(), form.placeholder()),
        });
        views.collect()
    }

    pub fn forms(&self) -> impl Iterator<Item = (&str, &Form)> {
        self.arrays.iter().map(|(name, data)| (name.as_str(), data.form()))
    }

    fn push(&mut self, name: &str, array: Array) {
        self.arrays.push((name.to_owned(), Data::Array(array)));
    }

    fn read_archive(
        &mut self,
        path: &Path,
        wanted: &[&str],
        cast: Option<ElementType>,
    ) -> Result<()> {
        let Opened::Archive(mut archive) = open(path)? else {
            return Err(Failure::usage(format!("{} is one array without a name", path.display()))
                .help("give it as NAME=FILE.npy; --inputs takes a .npz archive"));
        };
        for &name in wanted {
            let Some(array) = archive.read(name, cast).map_err(|error| unreadable(path, error))?
            else {
                let path = path.display();
                let names = excerpt(&archive.names().join(", "));
                return Err(Failure::usage(format!(
                    "the input `{name}` is not in {path}, which has: {names}"
                ))
                .help(format!("give it as {name}=VALUE")));
            };
            self.push(name, array);
        }
        Ok(())
    }

    /// The length of a vector that was not given: the last extent of an array that was, so that
    /// the two broadcast.
    fn shared_length(&self, typed: &[(&str, Value)], need: Need) -> Extent {
        let mut given = (typed.iter().filter_map(|(_, value)| value.shape.last().copied())).chain(
            self.forms().filter_map(|(_, form)| form.shape.last().map(|&n| Extent::Fixed(n))),
        );
        let only_use_of_size = matches!(need, Need::Samples(Some(_))) && !names_size(typed);
        let length = given.find(|&extent| extent != Extent::Fixed(1));
        length.filter(|_| !only_use_of_size).unwrap_or(Extent::Swept)
    }

    /// The widest kind among files and shapes. Typed numbers take it, and so never decide it.
    fn widest_float(&self, typed: &[(&str, Value)]) -> ElementType {
        let declared = typed.iter().filter_map(|(_, value)| match value.content {
            Content::Placeholder(kind) => Some(kind),
            _ => None,
        });
        let kinds = self.forms().map(|(_, form)| form.kind).chain(declared);
        match kinds.filter(|kind| kind.is_float()).max_by_key(|kind| kind.bytes()) {
            Some(ElementType::F64) | None => ElementType::F64,
            Some(_) => ElementType::F32,
        }
    }
}

fn names_size(typed: &[(&str, Value)]) -> bool {
    typed.iter().any(|(_, value)| value.shape.contains(&Extent::Swept))
}

/// What `n` stands for.
fn swept_size(typed: &[(&str, Value)], need: Need) -> Result<usize> {
    match need {
        Need::Data if names_size(typed) => {
            Err(Failure::usage("only dump and bench take `n` in a shape").help("give a number"))
        }
        Need::Samples(Some(_)) if !names_size(typed) => {
            Err(Failure::usage("--sizes has nothing to change: no input's shape names `n`")
                .help("for example, 'x=f32[n,64]' or 'x=uniform(1, 3, [n])'"))
        }
        Need::Samples(size) => Ok(size.unwrap_or(BENCH_LENGTH)),
        Need::Data | Need::Shapes => Ok(DUMP_LENGTH),
    }
}

fn realise(name: &str, content: &Content, form: Form, need: Need) -> Result<Data> {
    match (need, content) {
        (Need::Shapes, _) => Ok(Data::Absent(form)),
        (Need::Data, Content::Placeholder(_)) => {
            Err(Failure::usage(format!("input `{name}` is a shape without numbers"))
                .help(format!("for random ones, write '{name}=uniform(0, 1, {:?})'", form.shape)))
        }
        _ => (content.generate(name, form).map(Data::Array))
            .map_err(|error| Failure::fault(format!("input `{name}`: {error}"))),
    }
}

/// The typed value, or `None` where `text` is better read as a path.
fn parse_unless_file(name: &str, text: &str) -> Result<Option<Value>> {
    let path = Path::new(text);
    let extension = path.extension().and_then(|extension| extension.to_str());
    let is_word = |word: &str| word.len() > 1 && word.chars().all(char::is_alphabetic);
    match Value::parse(text) {
        Ok(value) => Ok(Some(value)),
        Err(_) if extension.is_some_and(is_word) || path.exists() => Ok(None),
        Err(cause) => Err(Failure::usage(format!("in {name}={}: {cause}", excerpt(text))).help(
            "a value is 2, 1,2,3, [[1, 2], [3, 4]], a .npy file, linspace(0, 1, 100) or \
             uniform(1, 3, [1000, 64])",
        )),
    }
}

enum Opened {
    /// An array's stream from its start, and at most how long it is.
    Array(Box<dyn Read>, u64),
    Archive(Archive),
}

/// Tells the formats apart by content, as NumPy does.
fn open(path: &Path) -> Result<Opened> {
    let sniff = || {
        let file = File::open(path)?;
        let mut start = Vec::new();
        (&file).take(npy::MAGIC.len() as u64).read_to_end(&mut start)?;
        if start.starts_with(npz::MAGIC) {
            return Archive::open(file).map(|archive| Some(Opened::Archive(archive)));
        }
        if start.is_empty() {
            return Err(io::Error::other("it is empty"));
        }
        let metadata = file.metadata()?;
        let size = if metadata.is_file() { metadata.len() } else { u64::MAX };
        let is_array = npy::MAGIC.starts_with(&start);
        Ok(is_array.then(|| Opened::Array(Box::new(io::Cursor::new(start).chain(file)), size)))
    };
    sniff().map_err(|error| unreadable(path, error))?.ok_or_else(|| {
        Failure::fault(format!("{} is not a .npy or .npz file", path.display())).help(
            "convert a table with NumPy: \
             np.save('x.npy', np.loadtxt('x.csv', delimiter=',')); \
             add skiprows=1 only if its first line is a header",
        )
    })
}

/// The array in a `.npy` file; or in an archive, the one called `name` or the only one.
fn read_file(path: &Path, name: &str, cast: Option<ElementType>) -> Result<Array> {
    let array = match open(path)? {
        Opened::Array(reader, size) => npy::read(reader, size, cast),
        Opened::Archive(mut archive) => {
            let names = archive.names();
            let name = if let [only] = names.as_slice() { only } else { name };
            archive.read(name, cast).transpose().unwrap_or_else(|| {
                let names = excerpt(&names.join(", "));
                Err(io::Error::other(format!("`{name}` is not among its arrays: {names}")))
            })
        }
    };
    array.map_err(|error| unreadable(path, error))
}

fn unreadable(path: &Path, error: io::Error) -> Failure {
    Failure::fault(format!("cannot read {}: {error}", path.display()))
}
