//! Where the threads that help with a call come from.

use std::fmt;
use std::num::NonZero;
use std::panic::RefUnwindSafe;
use std::sync::{Arc, LazyLock};

use crate::schedule::MOST_CHUNKS;

/// The threads that help with calls, for [`Options::executor`](crate::Options::executor).
///
/// The default is the rayon pool that a call is made in, or else a pool of gradfuse's own. No executor
/// changes a bit of a result.
///
/// ```
/// use gradfuse::{Executor, Options, Program, inputs};
///
/// let fresh_threads = Executor::new(|| 3, |threads, task| {
///     std::thread::scope(|scope| {
///         (1..threads).for_each(|_| drop(scope.spawn(task)));
///         task();
///     })
/// });
/// let program = Program::parse("sum(x * x)")?.with_options(Options::default().executor(fresh_threads))?;
/// assert_eq!(program.run(inputs! { "x" => &vec![2.0; 1_000_000] })?.get::<f64>("out")?, 4e6);
/// # Ok::<(), gradfuse::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Executor(pub(super) Kind);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) enum Kind {
    #[default]
    Nearest,
    GlobalRayon,
    Team(Arc<Team>),
}

type Run = dyn Fn(usize, &(dyn Fn() + Sync)) + Send + Sync;

/// The caller's own threads.
pub(super) struct Team {
    size: Box<dyn Fn() -> usize + Send + Sync>,
    pub run: Box<Run>,
}

// A panic in its functions leaves nothing of gradfuse's half done.
impl RefUnwindSafe for Team {}

impl Executor {
    /// Rayon's global pool, unless the call is made inside another.
    pub fn global_rayon() -> Executor {
        Executor(Kind::GlobalRayon)
    }

    /// Threads of your own, such as an OpenMP team. Each call that is worth sharing asks for their number.
    ///
    /// `run` is given a number of threads and a task. It should call the task once on each of so many threads, its
    /// own among them, and return when all have. Work that it leaves undone falls to the calling thread.
    /// Only that thread notices that a call is [cancelled](crate::cancellable), and only while it runs the task.
    pub fn new(
        threads: impl Fn() -> usize + Send + Sync + 'static,
        run: impl Fn(usize, &(dyn Fn() + Sync)) + Send + Sync + 'static,
    ) -> Executor {
        Executor(Kind::Team(Arc::new(Team { size: Box::new(threads), run: Box::new(run) })))
    }

    fn size(&self) -> usize {
        static CORES: LazyLock<usize> = LazyLock::new(|| {
            let chosen = std::env::var("RAYON_NUM_THREADS").ok().and_then(|text| text.parse().ok());
            chosen.or_else(|| std::thread::available_parallelism().ok()).map_or(1, NonZero::get)
        });
        match &self.0 {
            Kind::Team(team) => (team.size)(),
            Kind::Nearest if rayon::current_thread_index().is_none() => *CORES,
            Kind::Nearest | Kind::GlobalRayon => rayon::current_num_threads(),
        }
    }
}

/// The threads that a program may use.
#[derive(Clone, Copy)]
pub struct Threading<'a> {
    pub executor: &'a Executor,
    pub wanted: Option<usize>,
}

/// The threads that share one piece of work.
#[derive(Clone, Copy)]
pub struct Crew<'a> {
    pub(super) executor: &'a Executor,
    /// The caller is one of them.
    pub size: usize,
}

impl<'a> Threading<'a> {
    /// All of them for work that `is_parallel`, and else the caller alone.
    #[inline]
    pub fn crew(self, is_parallel: bool) -> Crew<'a> {
        let Threading { executor, wanted } = self;
        let size = if is_parallel { wanted.unwrap_or_else(|| executor.size()) } else { 1 };
        Crew { executor, size: size.clamp(1, MOST_CHUNKS) }
    }
}

impl PartialEq for Team {
    fn eq(&self, other: &Team) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Team {}

impl fmt::Debug for Team {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}
