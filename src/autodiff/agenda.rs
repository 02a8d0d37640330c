//! The nodes that a walk down a tape has yet to visit.
//!
//! Taking the latest first visits each node once, after all its users, and reads the tape in the order
//! of memory. Once a tape outgrows the caches, that is quicker than a search in depth.

use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use crate::flat::Id;

type Page = u128;

#[derive(Default)]
pub struct Agenda {
    /// A bit for each node. No page is empty.
    pages: FxHashMap<u32, Page>,
    numbers: BinaryHeap<u32>,
}

impl Agenda {
    pub fn add(&mut self, id: Id) {
        let number = id.0 / Page::BITS;
        let page = self.pages.entry(number).or_insert_with(|| {
            self.numbers.push(number);
            0
        });
        *page |= 1 << (id.0 % Page::BITS);
    }

    pub fn take_latest(&mut self) -> Option<Id> {
        let number = *self.numbers.peek()?;
        let page = self.pages.get_mut(&number)?;
        let bit = page.ilog2();
        *page ^= 1 << bit;
        if *page == 0 {
            self.pages.remove(&number);
            self.numbers.pop();
        }
        Some(Id(number * Page::BITS + bit))
    }
}
