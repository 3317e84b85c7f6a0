//! What the steps of one call of `decide` share.

use super::inputs::Inputs;
use crate::engine::changeset::{Changeset, Ids};
use crate::engine::source::SourceRecord;
use crate::model::Time;

pub(super) struct Batch<'a> {
    pub inputs: Inputs<'a>,
    pub changeset: Changeset<'a>,
    pub now: Time,
    pub ids: Ids,
}

impl Batch<'_> {
    /// A stored source with the changes that this batch has made to it.
    pub fn source<'s>(&'s self, stored: &'s SourceRecord) -> &'s SourceRecord {
        let mut changed = self.changeset.sources.iter().map(|(_, after)| after);
        changed.find(|one| one.id == stored.id).unwrap_or(stored)
    }

    pub fn source_mut(&mut self, stored: &SourceRecord) -> &mut SourceRecord {
        let sources = &mut self.changeset.sources;
        let known = sources.iter().position(|(one, _)| one.id == stored.id);
        let position = known.unwrap_or_else(|| {
            sources.push((stored.clone(), stored.clone()));
            sources.len() - 1
        });
        &mut sources[position].1
    }
}
