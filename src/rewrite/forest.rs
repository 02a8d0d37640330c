//! Sets of the axes of a graph's nodes, which can be joined.

use crate::flat::Id;

/// A disjoint-set forest with a member for each axis of each node. A set has the greatest value that any of
/// its members was given.
#[derive(Default)]
pub struct Forest<T> {
    /// The member for each node's first axis.
    firsts: Vec<usize>,
    parents: Vec<usize>,
    /// That of a root counts for its set.
    values: Vec<T>,
}

impl<T: Copy + Default + Ord> Forest<T> {
    /// Adds the axes of the next node.
    pub fn add(&mut self, rank: usize) {
        let first = self.parents.len();
        self.firsts.push(first);
        self.parents.extend(first..first + rank);
        self.values.resize(first + rank, T::default());
    }

    pub fn root(&mut self, id: Id, axis: usize) -> usize {
        let mut member = self.firsts[id.index()] + axis;
        while self.parents[member] != member {
            self.parents[member] = self.parents[self.parents[member]];
            member = self.parents[member];
        }
        member
    }

    pub fn unite(&mut self, a: (Id, usize), b: (Id, usize)) {
        let [a, b] = [a, b].map(|(id, axis)| self.root(id, axis));
        let (older, newer) = (a.min(b), a.max(b));
        self.parents[newer] = older;
        self.values[older] = self.values[a].max(self.values[b]);
    }

    pub fn raise(&mut self, id: Id, axis: usize, value: T) {
        let root = self.root(id, axis);
        self.values[root] = self.values[root].max(value);
    }

    pub fn value(&mut self, id: Id, axis: usize) -> T {
        let root = self.root(id, axis);
        self.values[root]
    }
}
