//! The bounded cache of machine code, by kernel and width. Code in use outlives its entry.

use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use gradfuse_jit::ir::Kernel;
use gradfuse_jit::{Code, Width};
use rustc_hash::FxHashMap;

use crate::diagnostic::{Error, ErrorKind, Result};

const MOST_KERNELS: usize = 1024;
const MOST_BYTES: usize = 32 << 20;

#[derive(Default)]
struct Cache {
    /// Each with the time of its last use.
    entries: FxHashMap<(Kernel, Width), (Arc<Code>, u64)>,
    bytes: usize,
    clock: u64,
}

fn lock() -> MutexGuard<'static, Cache> {
    static CACHE: LazyLock<Mutex<Cache>> = LazyLock::new(Mutex::default);
    CACHE.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn code(kernel: &Kernel, width: Width) -> Result<Arc<Code>> {
    let key = (kernel.clone(), width);
    if let Some(code) = lock().find(&key) {
        return Ok(code);
    }
    // Compiled outside the lock, so that no other thread waits for it.
    let code = Arc::new(gradfuse_jit::compile(kernel, width).map_err(failure)?);
    lock().insert(key, &code);
    Ok(code)
}

fn failure(error: gradfuse_jit::Error) -> Error {
    if matches!(error, gradfuse_jit::Error::Host(_)) {
        let help = "the reference engine needs no machine code, but is slow";
        return Error::new(ErrorKind::Unsupported, error.to_string()).help(help);
    }
    let is_memory = matches!(error, gradfuse_jit::Error::Memory(_));
    Error::new(if is_memory { ErrorKind::Memory } else { ErrorKind::Internal }, error.to_string())
}

pub fn clear() {
    *lock() = Cache::default();
}

impl Cache {
    fn find(&mut self, key: &(Kernel, Width)) -> Option<Arc<Code>> {
        self.clock += 1;
        let (code, used) = self.entries.get_mut(key)?;
        *used = self.clock;
        Some(code.clone())
    }

    fn insert(&mut self, key: (Kernel, Width), code: &Arc<Code>) {
        if self.entries.len() >= MOST_KERNELS || self.bytes > MOST_BYTES {
            self.evict_older_half();
        }
        self.bytes += code.size();
        // Two threads may have compiled the same kernel at once.
        let replaced = self.entries.insert(key, (code.clone(), self.clock));
        self.bytes -= replaced.map_or(0, |(code, _)| code.size());
    }

    fn evict_older_half(&mut self) {
        let mut times: Vec<u64> = self.entries.values().map(|&(_, used)| used).collect();
        times.sort_unstable();
        let median = times.get(times.len() / 2).copied().unwrap_or(0);
        self.entries.retain(|_, &mut (_, used)| used > median);
        self.bytes = self.entries.values().map(|(code, _)| code.size()).sum();
    }
}
