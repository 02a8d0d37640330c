//! A compiled kernel: the owner of its machine code, and the way to call it.

use std::ops::Range;

use crate::Error;
use crate::pages::{Image, Pages};

/// Where one read or write of a kernel lies.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Operand {
    /// The first element of the first row.
    pub pointer: *mut u8,
    /// The bytes from one row to the next.
    pub row_stride: isize,
}

impl Operand {
    /// Where the pointer and the row stride of this operand lie in a table, in bytes.
    pub(crate) fn offsets(operand: u32) -> (i32, i32) {
        let start = operand as usize * size_of::<Operand>();
        let at = |field| (start + field) as i32;
        (at(std::mem::offset_of!(Operand, pointer)), at(std::mem::offset_of!(Operand, row_stride)))
    }
}

/// Takes the operands, the rows, the columns, and the table of [`crate::rescue`]. Windows uses this
/// convention too, which spares saving ten vector registers in the code.
#[cfg(target_arch = "x86_64")]
type Entry = unsafe extern "sysv64" fn(*mut Operand, usize, usize, *const usize);
#[cfg(not(target_arch = "x86_64"))]
type Entry = unsafe extern "C" fn(*mut Operand, usize, usize, *const usize);

/// The machine code of one kernel. Its memory is freed when it is dropped.
pub struct Code {
    entry: Entry,
    rescue: Box<[usize]>,
    pages: Pages,
    instructions: Range<usize>,
    /// Where the addresses of library functions stand.
    addresses: Vec<usize>,
}

impl Code {
    pub(crate) fn new(image: Image, rescue: Box<[usize]>) -> Result<Code, Error> {
        let pages = Pages::new(&image)?;
        let start = pages.bytes()[image.instructions.start..].as_ptr();
        // SAFETY: both back ends start their instructions with a function of this signature.
        let entry = unsafe { std::mem::transmute::<*const u8, Entry>(start) };
        let addresses = image.relocations.iter().map(|place| place.offset as usize).collect();
        Ok(Code { entry, rescue, pages, instructions: image.instructions, addresses })
    }

    /// Runs the kernel over a tile. The pointers in the table may be overwritten.
    ///
    /// # Safety
    ///
    /// `rows` and `columns` are at least 1. `operands` is a writable table of the kernel's reads and
    /// then its writes. In each of the rows, an operand is valid for `columns` elements, or for one
    /// if it is `Uniform`, `First` or `FoldRow`. A kernel that holds vectors has exactly one vector of
    /// columns. No write overlaps memory that another thread is using, or another operand, unless its sink is
    /// `Replace` or `Hold` and that is a read of the same elements. Only `Stream` needs alignment: its rows start at multiples of 64 bytes.
    #[inline]
    pub unsafe fn call(&self, operands: *mut Operand, rows: usize, columns: usize) {
        debug_assert!(rows >= 1 && columns >= 1);
        // SAFETY: `self` keeps the code alive, and the caller vouches for all that it touches.
        unsafe { (self.entry)(operands, rows, columns, self.rescue.as_ptr()) }
    }

    /// The bytes of code, its constants included.
    pub fn size(&self) -> usize {
        self.pages.bytes().len()
    }

    /// The bytes that run, as text that does not depend on where they were loaded.
    pub fn disassemble(&self) -> String {
        let mut bytes = self.pages.bytes().to_vec();
        for &address in &self.addresses {
            bytes.iter_mut().skip(address).take(size_of::<usize>()).for_each(|byte| *byte = 0);
        }
        crate::disassemble::listing(&bytes, self.instructions.clone())
    }
}

impl std::fmt::Debug for Code {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut fields = formatter.debug_struct("Code");
        fields.field("size", &self.size()).finish_non_exhaustive()
    }
}
