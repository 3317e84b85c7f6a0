//! Builds a view from documents in a source's format.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use url::Url;

use super::builder::ViewBuilder;
use crate::model::Limits;
use crate::sources::format::{Decoder, Findings, Input};
use crate::sources::{Error, View};
use crate::xml::Document;

pub(in crate::sources) struct Documents {
    pub(super) builder: ViewBuilder,
    pub(super) decoder: Arc<Decoder>,
    pub(super) limits: Limits,
    pub(super) cancelled: CancellationToken,
    pub(super) findings: Findings,
}

impl Documents {
    pub fn warn(&mut self, warning: String) {
        self.findings.warnings.push(warning);
    }

    pub fn add(&mut self, input: Input) -> Result<(), Error> {
        self.read(input, None, |document, builder| builder.add(document))
    }

    /// Hands the input's document to `visit`, which adds it if it is wanted. `url` is the base of
    /// its relative links.
    pub fn read<T>(
        &mut self,
        input: Input,
        url: Option<&Url>,
        visit: impl FnOnce(&Document, &mut ViewBuilder) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let builder = &mut self.builder;
        // A link that is resolved against the URL must not take over its credentials.
        builder.stream.document_url = url.and_then(|url| {
            (url.origin().ascii_serialization() + url.path())
                .parse()
                .ok()
        });
        let bounds = (&self.limits, &self.cancelled);
        (self.decoder).read(input, bounds, &mut self.findings, |document| {
            visit(document, builder)
        })
    }

    pub fn finish(self) -> View {
        let (
            mut view,
            Findings {
                warnings,
                mut columns,
            },
        ) = (self.builder.finish(), self.findings);
        view.warnings.splice(..0, warnings);
        columns.sort_unstable();
        columns.dedup();
        View { columns, ..view }
    }
}
