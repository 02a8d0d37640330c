//! A file that is replaced whole or not at all.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::arguments::Job;
use crate::console::{Failure, Result};

pub struct Destination<'a> {
    path: &'a Path,
    /// Where `path` leads, so that a symbolic link stays one.
    target: PathBuf,
}

impl<'a> Destination<'a> {
    /// Refuses now, before any work, what could not or should not be written later.
    pub fn new(path: &'a Path, extensions: &[&str], job: &Job) -> Result<Destination<'a>> {
        let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let destination = Destination { path, target };
        if !extensions.iter().any(|extension| destination.has_extension(extension)) {
            let path = path.display();
            let endings = extensions.join(" or .");
            return Err(Failure::usage(format!("{path} should end in .{endings}")));
        }
        let words = job.files().chain(job.assignments().map(|(_, value)| value));
        let mut read = words.map(Path::new).chain(job.archive.as_deref());
        if read.any(|file| fs::canonicalize(file).is_ok_and(|file| file == destination.target)) {
            let path = path.display();
            return Err(Failure::usage(format!("{path} is an input, and would be overwritten")));
        }
        match fs::metadata(&destination.target) {
            Ok(old) if !old.is_file() => Err(destination.failure("it is not a regular file")),
            Ok(old) if old.permissions().readonly() => Err(destination.failure("it is read-only")),
            Err(_) if !destination.folder().is_dir() => {
                Err(destination.failure("its folder does not exist"))
            }
            _ => Ok(destination),
        }
    }

    pub fn has_extension(&self, extension: &str) -> bool {
        self.path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
    }

    /// Has `fill` write a temporary file, which then takes the place of any earlier one.
    pub fn write(&self, fill: impl FnOnce(&mut File) -> io::Result<()>) -> Result<()> {
        self.replace(fill).map_err(|error| self.failure(error))
    }

    fn replace(&self, fill: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
        // Opened as any new file is, so the umask decides who may read it.
        let create = |path: &Path| File::create_new(path);
        let mut file =
            tempfile::Builder::new().prefix(".gradfuse").make_in(self.folder(), create)?;
        if let Ok(old) = fs::metadata(&self.target) {
            file.as_file().set_permissions(old.permissions())?;
        }
        fill(file.as_file_mut())?;
        file.persist(&self.target)?;
        Ok(())
    }

    fn folder(&self) -> &Path {
        let parent = self.target.parent().filter(|parent| !parent.as_os_str().is_empty());
        parent.unwrap_or(Path::new("."))
    }

    fn failure(&self, cause: impl std::fmt::Display) -> Failure {
        Failure::fault(format!("cannot write {}: {cause}", self.path.display()))
    }
}
