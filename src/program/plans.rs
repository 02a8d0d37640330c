//! The instances of a program, in a cache that is bounded by their memory.
//!
//! A full cache drops them at random. Dropping the oldest would lose each just before its turn, once a
//! cycle of shapes is a little too long.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::instance::{Instance, Typed, Types};
use super::layouts::Call;
use super::{Program, footprint};
use crate::autodiff::Care;
use crate::diagnostic::Result;
use crate::dump::dump_if_asked;

/// What the cache of a program's plans holds and has done, from [`Program::plan_cache`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PlanCache {
    /// The plans that it holds.
    pub plans: usize,
    /// An estimate of their memory, machine code aside.
    pub bytes: usize,
    /// How often it had the plan that was asked for. A prepared call asks only when its shapes change.
    pub hits: u64,
    /// How often it had not.
    pub misses: u64,
    /// The plans that it has dropped to stay within [`Options::max_plan_bytes`](crate::Options#structfield.max_plan_bytes).
    pub evictions: u64,
}

pub struct Plans {
    most_bytes: usize,
    held: RwLock<Held>,
    hits: AtomicU64,
    misses: AtomicU64,
}

struct Held {
    entries: Vec<Entry>,
    /// The position among the entries for the hash of each key. One that collides takes the other's place.
    by_key: FxHashMap<u64, usize>,
    /// For the hash of some types, that of the latest key with those.
    by_types: FxHashMap<u64, u64>,
    bytes: usize,
    evictions: u64,
    random: fastrand::Rng,
}

struct Entry {
    hash: u64,
    bytes: usize,
    instance: Arc<Instance>,
}

impl Plans {
    pub fn new(most_bytes: usize) -> Plans {
        let held = Held {
            entries: Vec::new(),
            by_key: FxHashMap::default(),
            by_types: FxHashMap::default(),
            bytes: 0,
            evictions: 0,
            random: fastrand::Rng::with_seed(0),
        };
        Plans { most_bytes, held: RwLock::new(held), hits: 0.into(), misses: 0.into() }
    }

    #[inline]
    fn read(&self) -> RwLockReadGuard<'_, Held> {
        self.held.read().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    pub fn get(&self, program: &Program, call: Call) -> Result<Arc<Instance>> {
        let known = self.read().fitting(call).cloned();
        let Some(known) = known else { return self.add(program, call) };
        self.hits.fetch_add(1, Ordering::Relaxed);
        Ok(known)
    }

    /// Builds outside the lock, so that warm calls do not wait.
    #[cold]
    fn add(&self, program: &Program, call: Call) -> Result<Arc<Instance>> {
        self.misses.fetch_add(1, Ordering::Relaxed);
        let instance = Arc::new(Instance::new(program, call, Care::Fast)?);
        dump_if_asked(instance.subject(program));
        self.keep(call, &instance);
        Ok(instance)
    }

    /// The differentiated graph of an earlier call with these types.
    pub fn typed(&self, types: &Types) -> Option<Arc<Typed>> {
        let held = self.read();
        let typed = &held.find(*held.by_types.get(&FxBuildHasher.hash_one(types))?)?.typed;
        (typed.types == *types).then(|| typed.clone())
    }

    /// Keeps the instance of a call, even one that is too large for the limit by itself.
    pub fn keep(&self, call: Call, instance: &Arc<Instance>) {
        let bytes = instance.with_careful().map(footprint::bytes).sum();
        let entry = Entry { hash: call.hash(), bytes, instance: instance.clone() };
        let mut held = self.held.write().unwrap_or_else(PoisonError::into_inner);
        let same = held.by_key.get(&entry.hash).copied();
        let mut dropped = Vec::from_iter(same.map(|position| held.remove(position)));
        while !held.entries.is_empty() && held.bytes.saturating_add(bytes) > self.most_bytes {
            let count = held.entries.len();
            let position = held.random.usize(..count);
            dropped.push(held.remove(position));
            held.evictions += 1;
        }
        held.insert(entry);
        // They are freed outside the lock.
        drop((held, dropped));
    }

    pub fn counters(&self) -> PlanCache {
        let held = self.read();
        PlanCache {
            plans: held.entries.len(),
            bytes: held.bytes,
            hits: self.hits.load(Ordering::Relaxed),
            misses: self.misses.load(Ordering::Relaxed),
            evictions: held.evictions,
        }
    }
}

impl Held {
    /// The newest is tried first, which spares a program with one shape the hash.
    #[inline]
    fn fitting(&self, call: Call) -> Option<&Arc<Instance>> {
        let fits = |known: &&Arc<Instance>| call.fits(&known.key);
        Some(&self.entries.last()?.instance)
            .filter(fits)
            .or_else(|| self.find(call.hash()).filter(fits))
    }

    #[inline]
    fn find(&self, hash: u64) -> Option<&Arc<Instance>> {
        Some(&self.entries[*self.by_key.get(&hash)?].instance)
    }

    fn insert(&mut self, entry: Entry) {
        self.bytes += entry.bytes;
        self.by_key.insert(entry.hash, self.entries.len());
        self.by_types.insert(entry.hash_of_types(), entry.hash);
        self.entries.push(entry);
    }

    fn remove(&mut self, position: usize) -> Entry {
        let entry = self.entries.swap_remove(position);
        self.bytes -= entry.bytes;
        self.by_key.remove(&entry.hash);
        if self.by_types.get(&entry.hash_of_types()) == Some(&entry.hash) {
            self.by_types.remove(&entry.hash_of_types());
        }
        if let Some(moved) = self.entries.get(position) {
            self.by_key.insert(moved.hash, position);
        }
        entry
    }
}

impl Entry {
    fn hash_of_types(&self) -> u64 {
        FxBuildHasher.hash_one(&self.instance.typed.types)
    }
}
