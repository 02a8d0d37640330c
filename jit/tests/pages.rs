//! The life of executable memory. It is alone here, since it watches the whole process.
#![cfg(target_os = "linux")]

use gradfuse_jit::ir::{Float, Instruction, Kernel, Layout, Sink, Value, Write};
use gradfuse_jit::{Code, Error, Width, compile};

/// The bytes of anonymous executable memory. None of them may be writable.
fn executable_bytes() -> usize {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let mut total = 0;
    for line in maps.lines() {
        let fields: Vec<&str> = line.split_whitespace().collect();
        assert!(!fields[1].contains("wx"), "writable and executable: {line}");
        if fields[1].contains('x') && fields.len() == 5 {
            let (start, end) = fields[0].split_once('-').unwrap();
            let address = |text| usize::from_str_radix(text, 16).unwrap();
            total += address(end) - address(start);
        }
    }
    total
}

/// Runs `work` while the process may map no more memory, unless the system ignores that limit.
fn without_address_space<T>(work: impl FnOnce() -> T) -> Option<T> {
    use libc::{MAP_ANONYMOUS, MAP_FAILED, MAP_PRIVATE, PROT_NONE, RLIMIT_AS};
    let mut usual = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the pointers are to live values, and the probe maps fresh memory or nothing.
    unsafe {
        assert_eq!(libc::getrlimit(RLIMIT_AS, &mut usual), 0);
        assert_eq!(libc::setrlimit(RLIMIT_AS, &libc::rlimit { rlim_cur: 0, ..usual }), 0);
        let flags = MAP_PRIVATE | MAP_ANONYMOUS;
        let probe = libc::mmap(std::ptr::null_mut(), 1, PROT_NONE, flags, -1, 0);
        let result = (probe == MAP_FAILED).then(work);
        assert_eq!(libc::setrlimit(RLIMIT_AS, &usual), 0);
        result
    }
}

#[test]
fn code_is_never_writable_is_freed_when_dropped_and_may_fail_to_allocate() {
    fn shareable<T: Send + Sync>(value: T) -> T {
        value
    }
    let kernel = Kernel {
        float: Float::F64,
        reads: vec![Layout::Contiguous],
        body: vec![Instruction::Read(0)],
        writes: vec![Write { value: Value(0), sink: Sink::Store }],
    };
    let before = executable_bytes();
    for width in [Width::Bits128, Width::best()] {
        let codes: Vec<Code> = (0..50).map(|_| compile(&kernel, width).unwrap()).collect();
        assert!(executable_bytes() >= before + 50 * codes[0].size());
        drop(shareable(codes));
        assert_eq!(executable_bytes(), before);

        // The heap still has the room that the compilations above used.
        if let Some(result) = without_address_space(|| compile(&kernel, width)) {
            assert!(matches!(result, Err(Error::Memory(_))), "{result:?}");
        }
    }
}
