//! Adds up the time that threads spend on one part of a call, for a profile.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

/// It has a cache line to itself, so that threads on different steps do not wait for each other.
#[derive(Default)]
#[repr(align(64))]
pub struct Clock {
    nanoseconds: AtomicU64,
}

/// The clocks of a schedule.
pub struct Clocks {
    /// For each group, one for each of its steps.
    pub steps: Vec<Vec<Clock>>,
    /// Copying inputs and indices, and combining the partial results of chunks.
    pub rest: Clock,
}

impl Clock {
    pub fn total(&self) -> Duration {
        Duration::from_nanos(self.nanoseconds.load(Ordering::Relaxed))
    }
}

/// Adds the time until it is dropped to a clock.
pub struct Lap<'a> {
    clock: &'a Clock,
    start: Instant,
}

impl<'a> Lap<'a> {
    #[cold]
    pub fn new(clock: &'a Clock) -> Self {
        Lap { clock, start: Instant::now() }
    }
}

impl Drop for Lap<'_> {
    fn drop(&mut self) {
        let elapsed = self.start.elapsed().as_nanos() as u64;
        self.clock.nanoseconds.fetch_add(elapsed, Ordering::Relaxed);
    }
}
