//! A subscription's `subject`, `text` and `link`.

use super::channel::RenderedTemplates;
use super::template::{NOTICE_VARIABLES, Renderer, Syntax, Template, Variables};
use crate::engine::Language;
use crate::model::Time;
use crate::store::Subscription;
use crate::xml::Node;
use crate::xpath::Past;

/// A subscription's templates, parsed once for all its notices in a report.
pub(crate) struct NoticeTemplates<'a> {
    syntax: Syntax<'a>,
    subject: Option<Template>,
    text: Option<Template>,
    link: Option<Template>,
}

impl<'a> NoticeTemplates<'a> {
    /// The error starts with the key of the template that can't be read.
    pub fn parse(language: &'a Language, subscription: &'a Subscription) -> Result<Self, String> {
        let syntax = Syntax {
            language,
            namespaces: &subscription.namespaces,
            strict: subscription.strict,
            variables: &NOTICE_VARIABLES,
        };
        let read = |key, source: &Option<String>, parse: fn(&str, Syntax) -> _| {
            let parsed: Option<Result<_, String>> = source.as_ref().map(|text| parse(text, syntax));
            parsed
                .transpose()
                .map_err(|cause| format!("{key}: {cause}"))
        };
        let sources = &subscription.templates;
        Ok(Self {
            syntax,
            subject: read("subject", &sources.subject, Template::parse)?,
            text: read("text", &sources.text, Template::parse)?,
            link: read("link", &sources.link, Template::parse_link)?,
        })
    }

    /// The expressions that read the event, each after the key of its template.
    pub fn event_expressions(&self) -> impl Iterator<Item = (&'static str, &String)> {
        let all = [
            ("subject", &self.subject),
            ("text", &self.text),
            ("link", &self.link),
        ];
        all.into_iter().flat_map(|(key, template)| {
            let texts = template.iter().flat_map(|one| &one.event_expressions);
            texts.map(move |text| (key, text))
        })
    }

    /// `event` is the event's root and its size.
    pub(super) fn render(
        &self,
        variables: &Variables,
        event: (Node, usize),
        past: Past,
        at: Time,
    ) -> RenderedTemplates {
        let mut renderer = Renderer::new(self.syntax, variables, event, at);
        renderer.past = past;
        let mut problem = None;
        let mut or_standard = |key: &str, result: Option<Result<String, String>>| {
            let result = result?.inspect_err(|cause| {
                problem.get_or_insert_with(|| format!("for the {key} {cause}"));
            });
            result.ok().filter(|text| !text.trim().is_empty())
        };
        let subject = or_standard(
            "subject",
            self.subject.as_ref().map(|one| renderer.text(one)),
        );
        let link = or_standard(
            "link",
            self.link
                .as_ref()
                .and_then(|one| renderer.link(one).transpose()),
        );
        let text = or_standard("text", self.text.as_ref().map(|one| renderer.text(one)));
        RenderedTemplates {
            subject,
            subject_names_kind: self.subject.as_ref().is_some_and(|one| one.uses("kind")),
            text,
            link,
            problem,
        }
    }
}
