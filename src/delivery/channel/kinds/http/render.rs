//! Filling in an `http` channel's request.
//!
//! A template that fails never costs the request. In the body, the standard message takes its place;
//! in the URL and in a header, its values are left out.

use percent_encoding::{CONTROLS, utf8_percent_encode};
use url::form_urlencoded;

use super::templates::{RequestTemplates, for_each_string};
use crate::delivery::channel::message::{Message, abridge};
use crate::delivery::channel::options::{HttpSettings, Per};
use crate::delivery::channel::plain;
use crate::delivery::channel::report::{RenderedRequest, Report};
use crate::delivery::channel::text::line;
use crate::delivery::template::Renderer;
use crate::engine::Language;
use crate::xml;

const MAX_HEADER_LENGTH: usize = 4000;
/// Stands in where a request has no event.
const NO_EVENT: &str = "<Event/>";

pub(super) fn request(
    templates: &RequestTemplates,
    report: &Report,
    language: &Language,
) -> Option<RenderedRequest> {
    let settings = &templates.settings;
    let notice = report
        .notices
        .first()
        .filter(|_| settings.per == Per::Notice);
    let (subject, text) = subject_and_text(report, settings);
    let standard = format!("{subject}\n{text}");
    let mut variables = vec![("subject", subject), ("text", text)];
    match notice {
        Some(notice) => {
            let link = notice
                .rendered
                .link
                .as_ref()
                .or(notice.description.link.as_ref());
            variables.extend([
                ("link", link.unwrap_or(&notice.url).clone()),
                ("id", notice.id.clone()),
            ]);
            variables.extend(notice.variables());
        }
        None => variables.extend([("url", report.url.clone()), ("id", report.id.clone())]),
    }
    let xml = notice.map_or(NO_EVENT, |notice| &notice.event.xml);
    let parse = |xml| xml::read::parse(xml, &language.limits).ok();
    let document = parse(xml).or_else(|| parse(NO_EVENT))?;
    let size = xml.len() + standard.len();
    let mut renderer = Renderer::new(
        templates.syntax,
        &variables,
        (document.root(), size),
        report.created,
    );

    let mut problem = None;
    let mut or_else = |key: &str, result: Result<String, String>, fallback: &dyn Fn() -> String| {
        result.unwrap_or_else(|cause| {
            problem.get_or_insert_with(|| format!("for the {key} {cause}"));
            fallback()
        })
    };
    let url = or_else("URL", renderer.url(&templates.url), &|| {
        templates.url.without_values()
    });
    let headers = Vec::from_iter(templates.headers.iter().map(|(name, template)| {
        let value = or_else("headers", renderer.text(template), &|| {
            template.without_values()
        });
        // A header holds only ASCII.
        let value = utf8_percent_encode(&line(&value, MAX_HEADER_LENGTH), CONTROLS).to_string();
        (name.clone(), value)
    }));
    let mut fill = |source: &mut String| {
        if let Some(template) = templates.strings.get(source) {
            *source = or_else("body", renderer.text(template), &|| standard.clone());
        }
    };
    let (content_type, body) = match (settings.json.clone(), settings.form.clone()) {
        (Some(mut json), _) => {
            for_each_string(&mut json, &mut fill);
            ("application/json", json.to_string())
        }
        (None, Some(mut form)) => {
            form.values_mut().for_each(fill);
            let body = form_urlencoded::Serializer::new(String::new())
                .extend_pairs(form)
                .finish();
            ("application/x-www-form-urlencoded", body)
        }
        (None, None) => ("", String::new()),
    };
    let has_own_type = (headers.iter()).any(|(name, _)| name.eq_ignore_ascii_case("content-type"));
    Some(RenderedRequest {
        method: templates.method.clone(),
        url,
        content_type: if has_own_type { "" } else { content_type },
        headers,
        body,
        problem,
    })
}

/// The values of `$subject` and `$text`. With a line break between them, they fit `max_size`.
fn subject_and_text(report: &Report, settings: &HttpSettings) -> (String, String) {
    let room = settings.max_size.0 - 1;
    let render = |message: &Message| (message.subject(), plain::body(message));
    let (subject, mut text) = abridge(report, render, |(subject, text)| {
        subject.len() + text.len() <= room
    });
    if settings.per == Per::Notice
        && let Some(own) = report
            .notices
            .first()
            .and_then(|notice| notice.rendered.text.clone())
    {
        text = own;
    }
    let subject = truncated(subject, room);
    let text = truncated(text, room - subject.len());
    (subject, text)
}

fn truncated(text: String, max_bytes: usize) -> String {
    match max_bytes.checked_sub('…'.len_utf8()) {
        _ if text.len() <= max_bytes => text,
        Some(kept) => format!("{}…", &text[..text.floor_char_boundary(kept)]),
        None => String::new(),
    }
}
