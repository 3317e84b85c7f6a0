//! The queries that a search has found to match, or left undecided.

use foldhash::HashSet;

use crate::filter::collections::{HitSet, SlabId, SmallSet};
use crate::filter::program::{QueryId, QueryRef};

#[derive(Default)]
pub(crate) struct SearchResults {
    /// Without duplicates.
    pub matched: Vec<QueryId>,
    pub over_budget: HashSet<QueryId>,
    /// A bit for each matched query that has several entries, to keep it from being listed twice.
    marks: Vec<SmallSet>,
    has_marks: bool,
}

impl SearchResults {
    pub fn clear(&mut self) {
        if std::mem::take(&mut self.has_marks) {
            for query in &self.matched {
                if let Some(word) = self.marks.get_mut(query.index() / 64) {
                    *word = 0;
                }
            }
        }
        self.matched.clear();
        self.over_budget.clear();
    }

    #[inline]
    pub fn add_match(&mut self, QueryRef { query, copies }: QueryRef) {
        if copies == 1 || self.mark(query) {
            self.matched.push(query);
        }
    }

    /// Returns false if the query was marked already.
    #[inline]
    fn mark(&mut self, query: QueryId) -> bool {
        let (word, bit) = (query.index() / 64, query.index() % 64);
        if self.marks.len() <= word {
            self.marks.resize(word + 1, 0);
        }
        let is_new = !self.marks[word].contains(bit);
        self.marks[word].insert(bit);
        self.has_marks = true;
        is_new
    }

    /// A query matches if any of its entries does, even if another ran out of steps.
    pub fn finish(&mut self) {
        if !self.over_budget.is_empty() {
            for query in &self.matched {
                self.over_budget.remove(query);
            }
        }
    }
}
