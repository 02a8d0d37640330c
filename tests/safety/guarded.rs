//! Arrays in memory of their own, where each page that holds no element is inaccessible.

use std::cell::RefCell;
use std::sync::Once;

use gradfuse::{Element, Input, Output};
use libc::{MAP_ANONYMOUS, MAP_PRIVATE, PROT_NONE, PROT_READ, PROT_WRITE};

/// Fills what is not an element. As a float it is NaN, and as an index far out of range.
const FILLER: [u8; 8] = [0xfb, 0x7f, 0xfb, 0x7f, 0xfb, 0x7f, 0xfb, 0x7f];

#[derive(Clone, Copy, Debug)]
pub enum Layout {
    RowMajor,
    ColumnMajor,
    /// Every stride is negative.
    Reversed,
    /// A gap after each element.
    Stepped,
    /// A gap of one element after each row.
    Padded,
    /// An inaccessible page after each row, if there are few enough rows to map that.
    Fenced,
}

#[derive(Clone, Copy, Debug)]
pub enum Edge {
    /// The lowest element lies this many bytes after an inaccessible page.
    Start(usize),
    /// The highest element ends this many bytes before one.
    End(usize),
}

pub struct Guarded<T> {
    mapping: *mut u8,
    length: usize,
    first: *mut T,
    shape: Vec<usize>,
    strides: Vec<isize>,
    /// The byte offset of each element, in row-major order.
    offsets: Vec<usize>,
    /// The accessible runs of pages.
    open: Vec<std::ops::Range<usize>>,
}

fn page() -> usize {
    // SAFETY: it only reads a setting.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

impl Layout {
    fn strides(self, shape: &[usize], bytes: usize) -> Vec<isize> {
        let mut axes: Vec<usize> = (0..shape.len()).rev().collect();
        if let Layout::ColumnMajor = self {
            axes.reverse();
        }
        let mut strides = vec![0; shape.len()];
        let mut stride = if let Layout::Stepped = self { 2 } else { 1 };
        for (depth, axis) in axes.into_iter().enumerate() {
            strides[axis] = stride as isize * if let Layout::Reversed = self { -1 } else { 1 };
            stride *= shape[axis].max(1);
            match (self, depth) {
                (Layout::Padded, 0) => stride += 1,
                (Layout::Fenced, 0) if shape[..axis].iter().product::<usize>() <= 80 => {
                    stride = stride.next_multiple_of(page() / bytes) + page() / bytes;
                }
                _ => {}
            }
        }
        strides
    }
}

impl<T: Element + Copy> Guarded<T> {
    /// An array that holds only filler.
    pub fn new(shape: &[usize], (layout, edge): (Layout, Edge)) -> Self {
        let page = page();
        let bytes = size_of::<T>();
        let strides = layout.strides(shape, bytes);
        let mut offsets = vec![0];
        for (&extent, &stride) in shape.iter().zip(&strides) {
            let along = |start| (0..extent as isize).map(move |i| start + i * stride);
            offsets = offsets.into_iter().flat_map(along).collect();
        }
        let lowest = offsets.iter().copied().min().unwrap_or(0);
        let span =
            offsets.iter().max().map_or(0, |highest| (highest - lowest + 1) as usize * bytes);
        let (Edge::Start(margin) | Edge::End(margin)) = edge;
        let length = (span + margin).next_multiple_of(page) + 2 * page;
        let start = match edge {
            Edge::Start(_) => page + margin,
            Edge::End(_) => length - page - margin - span,
        };
        let place = |offset: isize| start + (offset - lowest) as usize * bytes;
        let offsets: Vec<usize> = offsets.into_iter().map(place).collect();

        let anywhere = std::ptr::null_mut();
        let flags = MAP_PRIVATE | MAP_ANONYMOUS;
        // SAFETY: it maps fresh memory.
        let mapping = unsafe { libc::mmap(anywhere, length, PROT_NONE, flags, -1, 0) };
        assert_ne!(mapping, libc::MAP_FAILED);
        let mapping = mapping.cast::<u8>();
        let shape = shape.to_vec();
        let first = mapping.wrapping_add(place(0)).cast();
        let mut array = Guarded { mapping, length, first, shape, strides, offsets, open: vec![] };
        array.open_used_pages();
        array
    }

    fn open_used_pages(&mut self) {
        let page = page();
        let mut start = 0;
        let mut is_used = vec![false; self.length / page];
        for offset in &self.offsets {
            is_used[offset >> page.ilog2()] = true;
            is_used[(offset + size_of::<T>() - 1) >> page.ilog2()] = true;
        }
        for run in is_used.chunk_by(|a, b| a == b) {
            self.open.extend(run[0].then_some(start..start + run.len() * page));
            start += run.len() * page;
        }
        self.protect(PROT_READ | PROT_WRITE);
        self.words().for_each(|word| *word = FILLER);
    }

    fn protect(&mut self, protection: libc::c_int) {
        for run in &self.open {
            // SAFETY: the run lies in a mapping that `self` owns.
            let status = unsafe {
                libc::mprotect(self.mapping.add(run.start).cast(), run.len(), protection)
            };
            assert_eq!(status, 0);
        }
    }

    fn words(&mut self) -> impl Iterator<Item = &mut [u8; 8]> {
        // SAFETY: the runs are accessible, disjoint, and borrowed with `self`.
        self.open.iter().flat_map(|run| unsafe {
            std::slice::from_raw_parts_mut(self.mapping.add(run.start).cast(), run.len() / 8)
        })
    }

    /// Stores the elements, in row-major order, and makes them read-only.
    pub fn holding(mut self, elements: impl IntoIterator<Item = T>) -> Self {
        for (&offset, element) in self.offsets.iter().zip(elements) {
            // SAFETY: the element's pages are writable.
            unsafe { self.mapping.add(offset).cast::<T>().write_unaligned(element) };
        }
        self.protect(PROT_READ);
        self
    }

    pub fn input(&self) -> Input<'_> {
        // SAFETY: each element is readable while `self` is borrowed.
        unsafe { Input::from_raw_parts(self.first, &self.shape, &self.strides) }
    }
}

impl<T: Element + Copy> Guarded<T> {
    pub fn output(&mut self) -> Output<'_> {
        // SAFETY: each element is writable while `self` is borrowed.
        unsafe { Output::from_raw_parts(self.first, &self.shape, &self.strides) }
    }

    /// The elements in row-major order, or `None` if anything else was written.
    pub fn into_elements(mut self) -> Option<Vec<T>> {
        // SAFETY: each element is aligned and writable, and any bytes are a float of any size.
        let take = |&offset: &usize| unsafe {
            let filler = FILLER.as_ptr().cast::<T>().read_unaligned();
            self.mapping.add(offset).cast::<T>().replace(filler)
        };
        let elements = self.offsets.iter().map(take).collect();
        self.words().all(|word| *word == FILLER).then_some(elements)
    }
}

impl<T> Drop for Guarded<T> {
    fn drop(&mut self) {
        // SAFETY: `self` owns the mapping, and nothing borrows it any more.
        unsafe { libc::munmap(self.mapping.cast(), self.length) };
    }
}

/// Has `description` printed if this thread faults, which would otherwise end the tests in silence.
pub fn on_fault_print(description: &str) {
    thread_local!(static DESCRIPTION: RefCell<String> = const { RefCell::new(String::new()) });
    extern "C" fn report(signal: libc::c_int) {
        // SAFETY: both calls are safe in a handler. The access is retried, and then ends the process.
        DESCRIPTION.with_borrow(|text| unsafe {
            libc::write(libc::STDERR_FILENO, text.as_ptr().cast(), text.len());
            libc::signal(signal, libc::SIG_DFL);
        });
    }
    static INSTALL: Once = Once::new();
    // SAFETY: `report` has a handler's signature.
    INSTALL.call_once(|| unsafe {
        libc::signal(libc::SIGSEGV, report as extern "C" fn(_) as libc::sighandler_t);
    });
    DESCRIPTION.set(format!("\na stray access in {description}\n"));
}

#[test]
fn a_write_into_a_gap_is_noticed() {
    let array = Guarded::<f32>::new(&[3], (Layout::Stepped, Edge::End(0)));
    // SAFETY: the gap after the first element shares its page.
    unsafe { array.first.add(1).write(0.0) };
    assert_eq!(array.into_elements(), None);
}
