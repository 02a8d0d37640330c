//! NumPy's `.npz` format: a zip archive of `.npy` files.

use std::fs::File;
use std::io::{self, BufReader, Seek, SeekFrom, Write};

use gradfuse::ElementType;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::array::{Array, Form};
use crate::npy;

pub const MAGIC: &[u8] = b"PK";
/// Deflate spends at least two bits on 258 bytes.
const GREATEST_COMPRESSION: u64 = 1032;

/// An archive whose members are parsed only when asked for.
pub struct Archive {
    zip: ZipArchive<BufReader<File>>,
    size: u64,
}

impl Archive {
    pub fn open(file: File) -> io::Result<Archive> {
        let size = file.metadata()?.len();
        let zip = ZipArchive::new(BufReader::new(file))
            .map_err(|error| io::Error::other(format!("it is damaged or cut short ({error})")))?;
        Ok(Archive { zip, size })
    }

    pub fn names(&self) -> Vec<String> {
        let files = self.zip.file_names().flatten();
        files.filter_map(|file| file.strip_suffix(".npy").map(str::to_owned)).collect()
    }

    /// The array called `name`, if there is one. Floats are cast to `floats`, if given.
    pub fn read(&mut self, name: &str, floats: Option<ElementType>) -> io::Result<Option<Array>> {
        let Some(index) = self.zip.index_for_name(&format!("{name}.npy")) else { return Ok(None) };
        let array = self.read_member(index, floats);
        array.map(Some).map_err(|error| io::Error::other(format!("array `{name}`: {error}")))
    }

    fn read_member(&mut self, index: usize, floats: Option<ElementType>) -> io::Result<Array> {
        let mut member = self.zip.by_index(index)?;
        let stored = member.compression() == CompressionMethod::Stored;
        let expansion = if stored { 1 } else { GREATEST_COMPRESSION };
        // The directory may lie as well as the header.
        let possible = member.compressed_size().min(self.size).saturating_mul(expansion);
        let available = member.size().min(possible);
        let array = npy::read(&mut member, available, floats)?;
        // The checksum is compared on reaching the end.
        io::copy(&mut member, &mut io::sink())?;
        Ok(array)
    }
}

/// Writes named arrays, uncompressed.
pub fn write(writer: impl Write + Seek, arrays: &[(&str, Form, &[u8])]) -> io::Result<()> {
    let mut file = FirstFailure { writer, position: 0, end: 0, outcome: Ok(()) };
    let mut zip = ZipWriter::new(&mut file);
    for (name, form, bytes) in arrays {
        // Zip64 is a must from 4 GiB, header included. Python's zipfile starts at 2 GiB too.
        let options = SimpleFileOptions::default()
            .compression_method(CompressionMethod::Stored)
            .large_file(bytes.len() > i32::MAX as usize);
        zip.start_file(format!("{name}.npy"), options)?;
        npy::write(&mut zip, form, bytes)?;
    }
    zip.finish()?.flush()?;
    file.outcome
}

/// A new file that keeps its first failure for later, and only pretends to be written from there on.
/// A `ZipWriter` that meets one tries again as it is dropped, and prints what went wrong in its own words.
struct FirstFailure<W> {
    writer: W,
    position: u64,
    end: u64,
    outcome: io::Result<()>,
}

impl<W> FirstFailure<W> {
    fn attempt(&mut self, action: impl FnOnce(&mut W) -> io::Result<()>) {
        if self.outcome.is_ok() {
            self.outcome = action(&mut self.writer);
        }
    }
}

impl<W: Write> Write for FirstFailure<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.attempt(|writer| writer.write_all(bytes));
        self.position += bytes.len() as u64;
        self.end = self.end.max(self.position);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.attempt(Write::flush);
        Ok(())
    }
}

impl<W: Seek> Seek for FirstFailure<W> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = match to {
            SeekFrom::Start(position) => position,
            SeekFrom::Current(offset) => self.position.saturating_add_signed(offset),
            SeekFrom::End(offset) => self.end.saturating_add_signed(offset),
        };
        self.attempt(|writer| writer.seek(to).map(drop));
        Ok(self.position)
    }
}
