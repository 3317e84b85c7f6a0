//! Checking the keys that all kinds of source share, and filling them in from a preset.

use crate::model::{Mode, Span};
use crate::sources::preset::{self, Preset};
use crate::sources::{CutRules, Error, Kind, SourceConfig, sql};

/// It is indexed together with a key, and PostgreSQL takes 2,700 bytes for both.
const LONGEST_TYPE: usize = 200;

const OWN_TYPES: [&str; 3] = ["Source", "Gone", "Aggregate"];
const LONGEST_NAME: usize = 200;

/// A name goes into URLs, logs and labels of metrics.
pub(super) fn check_name(name: &str) -> Result<(), Error> {
    let allowed = |c: char| c.is_alphanumeric() || "-_. ".contains(c);
    if name.chars().count() > LONGEST_NAME {
        return Err(Error::of(
            "name",
            format_args!("is longer than {LONGEST_NAME} characters"),
        ));
    }
    if name.is_empty() {
        return Err(Error::of("name", "is needed"));
    }
    if name.contains(char::is_alphanumeric) && name.chars().all(allowed) && name == name.trim() {
        return Ok(());
    }
    Err(Error::of(
        "name",
        format_args!("{name:?} must be made of letters, digits, -, _, . and inner spaces"),
    ))
}

pub(super) fn check_amounts(config: &SourceConfig) -> Result<(), Error> {
    let zeros = [
        ("every", config.every == Some(Span::ZERO)),
        ("timeout", config.timeout == Some(Span::ZERO)),
        ("expire", config.expire == Some(Span::ZERO)),
        ("stale_after", config.stale_after == Some(Span::ZERO)),
        ("gone_after", config.gone_after == Some(0)),
    ];
    match zeros.iter().find(|(_, is_zero)| *is_zero) {
        Some((key, _)) => Err(Error::of(key, "must be above zero")),
        None => Ok(()),
    }
}

pub(super) fn event_type(config: &SourceConfig, preset: &Preset) -> Result<String, Error> {
    let cause = match config
        .event_type
        .as_deref()
        .or(preset.event_type)
        .map(str::trim)
    {
        None | Some("") => {
            "is needed; it says what the events are about, such as \"Host\"".to_owned()
        }
        Some(own) if OWN_TYPES.contains(&own) => {
            format!("{own} is the type of Pathbell's own events; choose another")
        }
        Some(odd) if odd.contains(char::is_control) => format!("{odd:?} holds a control character"),
        Some(long) if long.chars().count() > LONGEST_TYPE => {
            format!("has more than {LONGEST_TYPE} characters")
        }
        Some(event_type) => return Ok(event_type.to_owned()),
    };
    Err(Error::of("type", cause))
}

pub(super) fn cut_rules(
    config: &SourceConfig,
    preset: &Preset,
    event_type: &str,
) -> Result<CutRules, Error> {
    let or_preset =
        |own: &Option<String>, preset: Option<&str>| own.clone().or(preset.map(str::to_owned));
    let key = or_preset(&config.key, preset.key);
    if key.is_none()
        && config.kind != Kind::Broker
        && config.mode.unwrap_or(preset.mode) == Mode::State
    {
        let cause =
            "is needed in state mode; it is the XPath of what names a thing, such as \"@Name\"";
        return Err(Error::of("key", cause));
    }
    let default_split = if config.kind == Kind::Sql {
        sql::EACH_ROW
    } else {
        preset.split
    };
    let mut fields = preset::owned(preset.fields);
    fields.extend(config.fields.clone().unwrap_or_default());
    let name = &config.name;
    Ok(CutRules {
        split: config.split.as_deref().unwrap_or(default_split).to_owned(),
        empty_view: preset.empty_view.filter(|_| config.split.is_none()).map(str::to_owned),
        key,
        spare_key: preset.local_key.filter(|_| config.key.is_none()).map(|key| {
            // Empty, and so refused, if the local key is.
            format!("substring(concat('{name}/', normalize-space({key})), 1 div boolean(normalize-space({key})))")
        }),
        key_by_content: true,
        event_type: Some(event_type.to_owned()),
        rename: config.rename.clone(),
        time: or_preset(&config.time, preset.time),
        time_format: config.time_format.clone(),
        time_is_optional: config.time.is_none(),
        fields,
        namespace: config.namespace.clone(),
    })
}
