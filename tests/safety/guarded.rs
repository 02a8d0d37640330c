//! Arrays in memory of their own, where each page that holds no element is inaccessible.

use gradfuse::{Element, Input, Output};
use region::{Allocation, Protection, page};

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
    mapping: Allocation,
    first: *mut T,
    shape: Vec<usize>,
    strides: Vec<isize>,
    /// The byte offset of each element, in row-major order.
    offsets: Vec<usize>,
    /// The accessible runs of pages.
    open: Vec<std::ops::Range<usize>>,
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
                    let page = page::size() / bytes;
                    stride = stride.next_multiple_of(page) + page;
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
        let page = page::size();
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

        let mut mapping = region::alloc(length, Protection::NONE).unwrap();
        let shape = shape.to_vec();
        let first = mapping.as_mut_ptr::<u8>().wrapping_add(place(0)).cast();
        let mut array = Guarded { mapping, first, shape, strides, offsets, open: vec![] };
        array.open_used_pages();
        array
    }

    fn open_used_pages(&mut self) {
        let page = page::size();
        let mut start = 0;
        let mut is_used = vec![false; self.mapping.len() / page];
        for offset in &self.offsets {
            is_used[offset >> page.ilog2()] = true;
            is_used[(offset + size_of::<T>() - 1) >> page.ilog2()] = true;
        }
        for run in is_used.chunk_by(|a, b| a == b) {
            self.open.extend(run[0].then_some(start..start + run.len() * page));
            start += run.len() * page;
        }
        self.protect(Protection::READ_WRITE);
        self.words().for_each(|word| *word = FILLER);
    }

    fn address(&self, offset: usize) -> *mut u8 {
        self.mapping.as_ptr::<u8>().cast_mut().wrapping_add(offset)
    }

    fn protect(&mut self, protection: Protection) {
        for run in &self.open {
            // SAFETY: the run lies in a mapping that `self` owns.
            unsafe { region::protect(self.address(run.start), run.len(), protection) }.unwrap();
        }
    }

    fn words(&mut self) -> impl Iterator<Item = &mut [u8; 8]> {
        // SAFETY: the runs are accessible, disjoint, and borrowed with `self`.
        self.open.iter().flat_map(|run| unsafe {
            std::slice::from_raw_parts_mut(self.address(run.start).cast(), run.len() / 8)
        })
    }

    /// Stores the elements, in row-major order.
    pub fn starting_as(self, elements: impl IntoIterator<Item = T>) -> Self {
        for (&offset, element) in self.offsets.iter().zip(elements) {
            // SAFETY: the element's pages are writable.
            unsafe { self.address(offset).cast::<T>().write_unaligned(element) };
        }
        self
    }

    /// Stores the elements, and makes them read-only.
    pub fn holding(self, elements: impl IntoIterator<Item = T>) -> Self {
        let mut array = self.starting_as(elements);
        array.protect(Protection::READ);
        array
    }

    pub fn input(&self) -> Input<'_> {
        // SAFETY: each element is readable while `self` is borrowed.
        unsafe { Input::from_raw_parts(self.first, &self.shape, &self.strides) }
    }

    pub fn output(&mut self) -> Output<'_> {
        // SAFETY: each element is writable while `self` is borrowed.
        unsafe { Output::from_raw_parts(self.first, &self.shape, &self.strides) }
    }

    /// The elements in row-major order, or `None` if anything else was written.
    pub fn into_elements(mut self) -> Option<Vec<T>> {
        // SAFETY: each element is aligned and writable, and any bytes are a float of any size.
        let take = |&offset: &usize| unsafe {
            let filler = FILLER.as_ptr().cast::<T>().read_unaligned();
            self.address(offset).cast::<T>().replace(filler)
        };
        let elements = self.offsets.iter().map(take).collect();
        self.words().all(|word| *word == FILLER).then_some(elements)
    }
}

/// Has `description` printed if this thread faults, which would otherwise end the tests in silence.
#[cfg(unix)]
pub fn on_fault_print(description: &str) {
    use std::cell::RefCell;
    use std::sync::Once;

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

/// Without signals, only the system reports a fault.
#[cfg(not(unix))]
pub fn on_fault_print(_: &str) {}

#[test]
fn a_write_into_a_gap_is_noticed() {
    let array = Guarded::<f32>::new(&[3], (Layout::Stepped, Edge::End(0)));
    // SAFETY: the gap after the first element shares its page.
    unsafe { array.first.add(1).write(0.0) };
    assert_eq!(array.into_elements(), None);
}
