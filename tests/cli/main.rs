//! The `gradfuse` command, driven as a user drives it.
#![cfg(feature = "cli")]

mod bench;
mod files;
mod inspect;
mod usage;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

/// An empty folder to run the command in.
struct Folder(TempDir);

impl Folder {
    fn new() -> Folder {
        Folder(TempDir::new().unwrap())
    }

    fn with(self, name: &str, content: impl AsRef<[u8]>) -> Folder {
        fs::write(self.path(name), content).unwrap();
        self
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_gradfuse"));
        command.args(arguments).current_dir(self.0.path());
        command
    }

    /// Standard output and standard error of a call that exits with `status`.
    #[track_caller]
    fn call(&self, status: i32, arguments: &[&str]) -> (String, String) {
        let output = self.command(arguments).output().unwrap();
        let [out, error] = [output.stdout, output.stderr].map(|s| String::from_utf8(s).unwrap());
        assert_eq!(output.status.code(), Some(status), "{arguments:?}\n{out}{error}");
        (out.trim_end().to_owned(), error)
    }

    #[track_caller]
    fn prints(&self, arguments: &[&str]) -> String {
        self.call(0, arguments).0
    }

    #[track_caller]
    fn refuses(&self, status: i32, arguments: &[&str], cause: &str) {
        let (out, error) = self.call(status, arguments);
        assert!(out.is_empty() && error.contains(cause), "{arguments:?}\n{out}{error}");
    }
}

/// What `gradfuse run -e` prints for these arguments.
#[track_caller]
fn run(arguments: &[&str]) -> String {
    Folder::new().prints(&[&["run", "-e"], arguments].concat())
}
