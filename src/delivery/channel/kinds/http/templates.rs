//! An `http` channel's stored request, parsed and checked.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use reqwest::Method;
use reqwest::header::HeaderName;
use serde_json::Value;

use crate::delivery::channel::options::{ChannelConfig, HttpSettings, Per};
use crate::delivery::template::{NOTICE_VARIABLES, Syntax, Template};
use crate::engine::Language;
use crate::model::Namespaces;

const METHODS: [Method; 5] = [
    Method::POST,
    Method::PUT,
    Method::PATCH,
    Method::GET,
    Method::DELETE,
];
const MAX_HEADERS: usize = 30;
/// These decide where a request goes and where it ends, so only the client sets them.
const RESERVED_HEADERS: [&str; 8] = [
    "connection",
    "content-length",
    "expect",
    "host",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

static NO_NAMESPACES: Namespaces = Namespaces::new();
const REPORT_VARIABLES: [&str; 4] = ["subject", "text", "url", "id"];
static PER_NOTICE_VARIABLES: LazyLock<Vec<&str>> =
    LazyLock::new(|| [&NOTICE_VARIABLES[..], &["subject", "text", "link", "id"]].concat());

pub(super) struct RequestTemplates<'a> {
    pub syntax: Syntax<'a>,
    pub settings: HttpSettings,
    pub method: Method,
    pub url: Template,
    pub headers: Vec<(String, Template)>,
    /// The body's templates, by their text.
    pub strings: BTreeMap<String, Template>,
}

impl<'a> RequestTemplates<'a> {
    /// The errors quote nothing of the URL or of a header's value.
    pub fn parse(config: &ChannelConfig, language: &'a Language) -> Result<Self, String> {
        let mut settings = HttpSettings::read(&config.settings).unwrap_or_default();
        let per = settings.per;
        let syntax = Syntax {
            language,
            namespaces: &NO_NAMESPACES,
            strict: false,
            variables: match per {
                Per::Notice => &PER_NOTICE_VARIABLES[..],
                Per::Report => &REPORT_VARIABLES[..],
            },
        };
        let parse = |source: &str| match Template::parse(source, syntax)? {
            template if per == Per::Report && !template.event_expressions.is_empty() => {
                Err("a report has no event to read; set per to notice".to_owned())
            }
            template => Ok(template),
        };
        let parse_secret = |key: &str, source: &str| {
            parse(source).map_err(|cause| match cause.split_once("}, ") {
                Some((_, unquoted)) if cause.starts_with("in {") => {
                    format!("{key}: in a {{…}}, {unquoted}")
                }
                _ => format!("{key}: {cause}"),
            })
        };

        let method = METHODS
            .into_iter()
            .find(|method| method == settings.method.as_str());
        let method = method.ok_or("method: write POST, PUT, PATCH, GET or DELETE")?;
        let mut sources = Vec::from_iter(
            settings
                .form
                .iter()
                .flatten()
                .map(|(_, text)| ("form", text.clone())),
        );
        if let Some(json) = &mut settings.json {
            for_each_string(json, &mut |text| sources.push(("json", text.clone())));
        }
        if method == Method::GET && (settings.json.is_some() || settings.form.is_some()) {
            return Err("method: a GET has no body; put the values in the URL's query".to_owned());
        }
        let strings = sources.into_iter().map(|(key, source)| {
            let template = parse(&source).map_err(|cause| format!("{key}: {cause}"))?;
            Ok((source, template))
        });
        let headers = stored_headers(config)?.into_iter().map(|(name, value)| {
            let template = parse_secret(&format!("headers.{name}"), &value)?;
            Ok((name, template))
        });
        let url = parse_secret("url", &config.address)?;
        if url.without_values().contains(char::is_whitespace) {
            return Err("the URL has a space or a line break in it".to_owned());
        }
        Ok(Self {
            strings: strings.collect::<Result<_, String>>()?,
            headers: headers.collect::<Result<_, String>>()?,
            url,
            syntax,
            method,
            settings,
        })
    }
}

fn stored_headers(config: &ChannelConfig) -> Result<BTreeMap<String, String>, String> {
    let stored = config.secret.as_deref().map(serde_json::from_str);
    let headers: BTreeMap<String, String> = stored
        .transpose()
        .map_err(|_| "headers: give them again")?
        .unwrap_or_default();
    if headers.len() > MAX_HEADERS {
        return Err(format!("headers: at most {MAX_HEADERS} are allowed"));
    }
    for (name, value) in &headers {
        let parsed = HeaderName::try_from(name);
        let parsed = parsed.map_err(
            |_| "headers: a name is empty, or has a character such as a space or a colon",
        )?;
        if RESERVED_HEADERS.contains(&parsed.as_str()) {
            return Err(format!("headers.{name}: Pathbell sets this header itself"));
        }
        if value.trim().contains(char::is_control) {
            return Err(format!("headers.{name}: its value has a line break in it"));
        }
    }
    Ok(headers)
}

/// Visits the strings among a JSON value's values. Keys are no templates.
pub(super) fn for_each_string(json: &mut Value, visit: &mut impl FnMut(&mut String)) {
    match json {
        Value::String(text) => visit(text),
        Value::Array(items) => items
            .iter_mut()
            .for_each(|item| for_each_string(item, visit)),
        Value::Object(members) => members
            .values_mut()
            .for_each(|member| for_each_string(member, visit)),
        _ => {}
    }
}
