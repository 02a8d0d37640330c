//! Shares the chunks of a call between the calling thread and the workers of an executor.
//!
//! The caller starts at once, and waits only for chunks that a worker has begun. So a rayon pool that is
//! asleep, or busy with other calls, delays nothing.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::executor::{Crew, Kind, Team};
use super::halt::{CALLER, Halt};
use crate::cancel;
use crate::diagnostic::Result;
use crate::float_mode::StandardFloatMode;
use crate::schedule::{MOST_CHUNKS, copy_chunks};

/// How long the caller polls for a worker's last chunk before it sleeps between looks.
const POLLING: Duration = Duration::from_millis(2);
/// The most helpers that one thread may have asked for and no worker has started. In a pool that is busy
/// with long tasks they would otherwise pile up, each with the memory of a call that has long ended.
const MOST_QUEUED: usize = 4 * MOST_CHUNKS;

/// Takes the number of a chunk and that of the thread, which is below the count of threads.
type ChunkWork<'a> = dyn Fn(usize, usize) + Sync + 'a;

/// Calls `work` once for each of the `chunks`, of which there are at most 65,535. Once the call is to
/// `halt`, the rest are passed over.
#[inline]
pub fn for_each(chunks: usize, crew: Crew, halt: &Halt, work: &ChunkWork) {
    let work = |chunk: usize, thread: usize| {
        if !halt.is_due() {
            work(chunk, thread);
        }
    };
    match crew.size.min(chunks) {
        0 | 1 => (0..chunks).for_each(|chunk| work(chunk, CALLER)),
        size => share(chunks, Crew { size, ..crew }, halt, &work),
    }
}

/// Calls `work` with the positions of each chunk of a copy of `size` elements.
pub fn for_each_copy_chunk(
    size: usize,
    crew: Crew,
    halt: &Halt,
    work: &(dyn Fn(Range<usize>) + Sync),
) -> Result<()> {
    let chunks = copy_chunks(size);
    for_each(chunks, crew, halt, &|chunk, thread| {
        let length = size.div_ceil(chunks);
        work(chunk * length..size.min((chunk + 1) * length));
        halt.is_due_after(thread, length);
    });
    halt.outcome()
}

fn share(chunks: usize, crew: Crew, halt: &Halt, work: &ChunkWork) {
    // Asking whether to stop runs the user's code, which may panic while workers still use `work`. So a
    // panic halts the call, and goes on once they are done.
    let panic = Mutex::new(None);
    let holding_panic = |action: &dyn Fn()| {
        if let Err(cause) = catch_unwind(AssertUnwindSafe(action)) {
            halt.fail(cancel::error());
            panic.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(cause);
        }
    };
    let work: &ChunkWork = &|chunk, thread| holding_panic(&|| work(chunk, thread));
    // SAFETY: the job calls `work` only for a chunk that it has claimed, and this function does not
    // return, or unwind, before every chunk is done.
    let work =
        unsafe { std::mem::transmute::<*const ChunkWork<'_>, *const ChunkWork<'static>>(work) };
    let unclaimed = AtomicU32::new((chunks as u32) << 16);
    let unfinished = AtomicU32::new(chunks as u32);
    let job = Arc::new(SharedCall { work, unclaimed, unfinished });
    let lead = || {
        job.take_part(CALLER);
        job.wait(|| holding_panic(&|| _ = halt.is_due_after(CALLER, usize::MAX)));
    };
    match &crew.executor.0 {
        Kind::Team(team) => run_on_team(team, crew.size, &job, &lead),
        kind @ (Kind::Nearest | Kind::GlobalRayon) => ask_for_helpers(&job, crew.size, kind),
    }
    lead();
    if let Some(cause) = panic.into_inner().unwrap_or_else(PoisonError::into_inner) {
        std::panic::resume_unwind(cause);
    }
}

/// Numbers the threads as they come, so that none shares scratch, however often the team calls its task.
fn run_on_team(team: &Team, threads: usize, job: &SharedCall, lead: &(dyn Fn() + Sync)) {
    let caller = std::thread::current().id();
    let (has_led, next) = (AtomicBool::new(false), AtomicUsize::new(CALLER + 1));
    (team.run)(threads, &|| {
        if std::thread::current().id() == caller && !has_led.swap(true, Ordering::Relaxed) {
            return lead();
        }
        let thread = next.fetch_add(1, Ordering::Relaxed);
        if thread < threads {
            job.take_part(thread);
        }
    });
}

fn ask_for_helpers(job: &Arc<SharedCall>, threads: usize, kind: &Kind) {
    thread_local! {
        static QUEUED: Arc<AtomicUsize> = Arc::default();
    }
    // A thread that is ending works alone.
    let Ok(queued) = QUEUED.try_with(Arc::clone) else { return };
    let room = MOST_QUEUED.saturating_sub(queued.load(Ordering::Relaxed));
    let helpers = (1..threads).take(room).map(|thread| {
        let job = job.clone();
        let queued = queued.clone();
        queued.fetch_add(1, Ordering::Relaxed);
        move || {
            queued.fetch_sub(1, Ordering::Relaxed);
            job.take_part(thread);
        }
    });
    if *kind == Kind::GlobalRayon || rayon::current_thread_index().is_some() {
        helpers.for_each(rayon::spawn);
    } else if let Some(pool) = own_pool(threads - 1) {
        helpers.for_each(|helper| pool.spawn(helper));
    }
}

struct SharedCall {
    work: *const ChunkWork<'static>,
    /// The first unclaimed chunk in the low half, and the one after the last in the high half.
    unclaimed: AtomicU32,
    unfinished: AtomicU32,
}

// SAFETY: a job only calls `work`, which is `Sync`, and never drops it.
unsafe impl Send for SharedCall {}
// SAFETY: threads share `work`, which is `Sync`, and change only atomics.
unsafe impl Sync for SharedCall {}

impl SharedCall {
    /// The caller works from the front and the others from the back, so that in repeated calls a chunk
    /// tends to stay with the core that has it in cache.
    fn claim(&self, thread: usize) -> Option<usize> {
        let from_front = thread == CALLER;
        let shrink = |ends: u32| {
            (ends & 0xffff < ends >> 16)
                .then(|| if from_front { ends + 1 } else { ends - (1 << 16) })
        };
        let ends =
            self.unclaimed.fetch_update(Ordering::Relaxed, Ordering::Relaxed, shrink).ok()?;
        Some(if from_front { ends & 0xffff } else { (ends >> 16) - 1 } as usize)
    }

    fn take_part(&self, thread: usize) {
        let _mode = StandardFloatMode::enter();
        while let Some(chunk) = self.claim(thread) {
            // SAFETY: `share` is waiting for this chunk, so `work` is alive.
            unsafe { (*self.work)(chunk, thread) };
            self.unfinished.fetch_sub(1, Ordering::Release);
        }
    }

    /// Waits for the chunks that workers have begun, and calls `meanwhile` if that takes long.
    fn wait(&self, mut meanwhile: impl FnMut()) {
        let is_done = || self.unfinished.load(Ordering::Acquire) == 0;
        for _ in 0..256 {
            if is_done() {
                return;
            }
            std::hint::spin_loop();
        }
        let start = Instant::now();
        while !is_done() {
            if start.elapsed() < POLLING {
                std::thread::yield_now()
            } else {
                meanwhile();
                std::thread::sleep(POLLING / 16)
            }
        }
    }
}

/// A pool with at least this many workers, or `None` if the system has no threads to give.
///
/// It is not rayon's global pool, whose workers are gone for good in a forked child.
fn own_pool(workers: usize) -> Option<Arc<ThreadPool>> {
    static POOL: RwLock<Option<(u32, Arc<ThreadPool>)>> = RwLock::new(None);
    let process = std::process::id();
    if let Some((owner, pool)) = &*POOL.read().unwrap_or_else(PoisonError::into_inner)
        && *owner == process
        && pool.current_num_threads() >= workers
    {
        return Some(pool.clone());
    }
    let builder = ThreadPoolBuilder::new()
        .num_threads(workers)
        .thread_name(|index| format!("gradfuse-{index}"));
    let pool = Arc::new(builder.build().ok()?);
    let replaced =
        POOL.write().unwrap_or_else(PoisonError::into_inner).replace((process, pool.clone()));
    if replaced.as_ref().is_some_and(|(owner, _)| *owner != process) {
        // Dropping the parent's pool would take locks that its vanished workers may hold.
        std::mem::forget(replaced);
    }
    Some(pool)
}
