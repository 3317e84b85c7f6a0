//! Splitting a view into events.
//!
//! The expression `split` selects the *payloads* of a document, and `key` names the thing that each
//! is about. Payloads with the same key share one `<Event>` envelope. With `split = "/r/h"` and
//! `key = "@n"`, the document `<r><h n="a"/><h n="b"/><h n="a"/></r>` gives two events, and the
//! first holds two payloads.

mod builder;
mod documents;
mod envelopes;
mod expression;
mod rules;
mod stream;
#[cfg(test)]
mod tests;
mod time_format;

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::format::{Findings, Input};
use super::{Error, View};
use crate::model::Time;
use crate::xpath::{Dialect, XPath};
pub(super) use builder::{MAX_KEY_BYTES, ViewBuilder};
pub(super) use documents::Documents;
pub(super) use expression::{Expression, whole_document};
use rules::CompiledRules;
pub(crate) use rules::SplitRules;
pub(super) use stream::{Content, StreamRules, StreamView};

/// Turns XML documents into events, by compiled [`SplitRules`].
#[derive(Clone)]
pub(crate) struct Splitter(Arc<CompiledRules>);

impl Splitter {
    pub fn new(rules: SplitRules, dialect: &Dialect) -> Result<Self, Error> {
        Ok(Self(CompiledRules::new(rules, dialect)?.into()))
    }

    /// Splits a view that consists of one document. Times after `now` are clamped to it.
    pub fn split(
        &self,
        input: Input,
        now: Time,
        cancelled: CancellationToken,
    ) -> Result<View, Error> {
        let mut documents = self.documents(now, cancelled);
        documents.add(input)?;
        Ok(documents.finish())
    }

    pub(super) fn documents(&self, now: Time, cancelled: CancellationToken) -> Documents {
        Documents {
            builder: self.view_builder(now, cancelled.clone()),
            decoder: self.0.rules.decoder.clone(),
            limits: self.0.limits,
            findings: Findings::default(),
            cancelled,
        }
    }

    /// The expressions that are evaluated at each payload.
    pub(super) fn payload_expressions(&self) -> impl Iterator<Item = &XPath> {
        let fields = self.0.fields.iter().map(|(_, expression)| expression);
        let all = self
            .0
            .keys
            .iter()
            .chain(&self.0.time)
            .chain(fields)
            .chain(&self.0.stream.until);
        all.map(|expression| &expression.xpath)
    }

    pub(super) fn view_builder(&self, now: Time, cancelled: CancellationToken) -> ViewBuilder {
        ViewBuilder::new(self.0.clone(), now, cancelled)
    }
}
