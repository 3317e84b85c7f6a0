//! The rules for splitting, as configured and as compiled.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::expression::Expression;
use super::stream::{CompiledStreamRules, StreamRules};
use super::time_format::TimeFormat;
use crate::model::Limits;
use crate::sources::Error;
use crate::sources::format::Decoder;
use crate::xml::write;
use crate::xpath::Dialect;

/// How to split a view. Expressions other than `split` are evaluated at each payload, within its
/// document, so they can read its ancestors.
#[derive(Clone, Debug, Default)]
pub(crate) struct SplitRules {
    pub split: String,
    /// The default is the payload's position, from 1.
    pub key: Option<String>,
    /// The default is the payload's element name.
    pub event_type: Option<String>,
    /// Evaluated if `key` gives an empty string.
    pub fallback_key: Option<String>,
    /// Without `key`, use a hash of the payload instead of its position.
    pub key_by_content: bool,
    pub rename: Option<String>,
    pub time: Option<String>,
    pub time_format: Option<String>,
    /// Don't warn of a payload without a time.
    pub time_is_optional: bool,
    /// Extra attributes of the envelope, each with its expression.
    pub fields: BTreeMap<String, String>,
    /// The envelope's namespace.
    pub namespace: Option<String>,
    /// A test that a document without payloads must pass. If it fails, the document is an error
    /// page or of another format.
    pub empty_view: Option<String>,
    /// Evaluated in place of `split`. Changing it takes no new baseline.
    pub selection: Option<String>,
    /// Evaluated at the document's root. A result that is not empty is a warning about the view.
    pub warning: Option<String>,
    pub decoder: Arc<Decoder>,
    pub stream: StreamRules,
}

impl SplitRules {
    /// A text that changes when the rules would split a view differently. Its hash is stored, so
    /// its format must not change.
    pub(in crate::sources) fn identity(&self) -> String {
        let Self {
            split,
            key,
            event_type,
            rename,
            time,
            time_format,
            fields,
            namespace,
            ..
        } = self;
        serde_json::json!([
            split,
            key,
            event_type,
            rename,
            time,
            time_format,
            fields,
            namespace
        ])
        .to_string()
            + &self.decoder.identity()
    }
}

pub(super) struct CompiledRules {
    pub rules: SplitRules,
    pub split: Expression,
    pub keys: Vec<Expression>,
    pub time: Option<Expression>,
    pub time_format: Option<TimeFormat>,
    pub fields: Vec<(String, Expression)>,
    pub empty_view: Option<Expression>,
    pub warning: Option<Expression>,
    pub stream: CompiledStreamRules,
    pub limits: Limits,
}

impl CompiledRules {
    pub fn new(rules: SplitRules, dialect: &Dialect) -> Result<Self, Error> {
        let optional = |name: &str, text: &Option<String>| {
            text.as_ref()
                .map(|text| Expression::new(name, text, dialect))
                .transpose()
        };
        if let Some(name) = rules.rename.as_ref().filter(|name| !write::is_name(name)) {
            let cause = format!(
                "{name:?} is not an XML name without a prefix; a record keeps its namespace"
            );
            return Err(Error::of("rename", cause));
        }
        if let Some(uri) = &rules.namespace
            && (uri.is_empty()
                || uri.contains(char::is_whitespace)
                || RESERVED_NAMESPACES.contains(&uri.as_str()))
        {
            return Err(Error::of(
                "namespace",
                format_args!("{uri:?} can't name a namespace"),
            ));
        }
        if rules.time_format.is_some() && rules.time.is_none() && rules.stream.until.is_none() {
            return Err(Error::of("time_format", "has no meaning without time"));
        }
        let keys = [
            optional("key", &rules.key)?,
            optional("key", &rules.fallback_key)?,
        ];
        let fields = rules
            .fields
            .iter()
            .map(|(name, text)| field(name, text, dialect));
        let split = rules.selection.as_ref().unwrap_or(&rules.split);
        let follows = rules
            .fields
            .get("Follows")
            .filter(|_| rules.stream.is_stream);
        Ok(Self {
            split: Expression::new("split", split, dialect)?,
            warning: optional("preset", &rules.warning)?,
            stream: CompiledStreamRules {
                rules: rules.stream.clone(),
                until: optional("until", &rules.stream.until)?,
                follows: optional("fields.Follows", &follows.cloned())?,
            },
            keys: keys.into_iter().flatten().collect(),
            time: optional("time", &rules.time)?,
            time_format: rules
                .time_format
                .as_deref()
                .map(TimeFormat::new)
                .transpose()?,
            fields: fields.collect::<Result<_, _>>()?,
            empty_view: optional("preset", &rules.empty_view)?,
            limits: *dialect.limits,
            rules,
        })
    }
}

const RESERVED_NAMESPACES: [&str; 2] = [
    "http://www.w3.org/XML/1998/namespace",
    "http://www.w3.org/2000/xmlns/",
];

fn field(name: &str, text: &str, dialect: &Dialect) -> Result<(String, Expression), Error> {
    let config_key = format!("fields.{name}");
    match name {
        "Type" | "Key" => Err(Error::of(
            config_key,
            "the event has this attribute already",
        )),
        _ if !write::is_name(name) => {
            Err(Error::of(config_key, "is not an XML name without a prefix"))
        }
        _ => Ok((
            name.to_owned(),
            Expression::new(&config_key, text, dialect)?,
        )),
    }
}
