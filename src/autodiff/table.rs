//! A number for some of the nodes of a tape.
//!
//! Passes visit nodes that lie near each other, and a tape can outgrow every cache. A hash table would
//! scatter them, and a plain vector would make each small pass as costly as the tape is long.

use rustc_hash::FxHashMap;

use crate::flat::Id;

const PAGE: usize = 128;
const ABSENT: u32 = u32::MAX;

#[derive(Default)]
pub struct Table {
    pages: FxHashMap<usize, Box<[u32; PAGE]>>,
}

impl Table {
    /// The entries that it has room for once it has any.
    pub const LEAST_ENTRIES: usize = PAGE;

    pub fn get(&self, id: Id) -> Option<u32> {
        let number = self.pages.get(&(id.index() / PAGE))?[id.index() % PAGE];
        (number != ABSENT).then_some(number)
    }

    pub fn contains(&self, id: Id) -> bool {
        self.get(id).is_some()
    }

    pub fn set(&mut self, id: Id, number: u32) {
        let page = self.pages.entry(id.index() / PAGE).or_insert_with(|| Box::new([ABSENT; PAGE]));
        page[id.index() % PAGE] = number;
    }
}
