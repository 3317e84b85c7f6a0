//! A copy of the rules that batches have needed. Reading a rule costs about as much as storing an
//! event, so those of a large batch are read before it takes the write lock.

use std::sync::Arc;

use hashbrown::HashMap;

use crate::engine::Rule;
use crate::model::Id;

/// After adding about this much, the cache starts again.
const MAX_BYTES: usize = 64 << 20;

#[derive(Default)]
pub(in crate::store) struct RuleCache {
    version: i64,
    /// With their inactive channels too, so that a change of a channel does not outdate them.
    rules: HashMap<Id, Arc<Rule>>,
    added_bytes: usize,
}

impl RuleCache {
    /// The rules of this version. The cache is emptied if it has another.
    pub fn at(&mut self, version: i64) -> &HashMap<Id, Arc<Rule>> {
        if self.version != version || self.added_bytes > MAX_BYTES {
            *self = Self {
                version,
                ..Self::default()
            };
        }
        &self.rules
    }

    /// `version` is the one that was stored before the rules were read.
    pub fn add(&mut self, version: i64, rules: impl IntoIterator<Item = Arc<Rule>>) {
        for rule in rules.into_iter().filter(|_| self.version == version) {
            self.added_bytes +=
                size_of::<Rule>() + rule.xpath.len() + size_of_val(&rule.channels[..]);
            self.rules.insert(rule.id, rule);
        }
    }
}
