//! Validates the keys that all kinds share, and fills in a preset's defaults.

use crate::model::Mode;
use crate::sources::format::{Decoder, Format, FormatKeys, Recovery};
use crate::sources::keys::{CommonKeys, PollKeys, above_zero};
use crate::sources::kind::BuildContext;
use crate::sources::preset::{self, Preset};
use crate::sources::split::{Content, StreamRules};
use crate::sources::{Error, SourceKind, SplitRules};
use crate::xml::write;

/// The type is indexed together with a key, and PostgreSQL allows 2,700 bytes for both.
const MAX_TYPE_CHARS: usize = 200;

const RESERVED_TYPES: [&str; 3] = ["Source", "Gone", "Aggregate"];
const MAX_NAME_CHARS: usize = 200;

/// A name appears in URLs, logs and metric labels, which limits its characters.
pub(super) fn check_name(name: &str) -> Result<(), Error> {
    let allowed = |c: char| c.is_alphanumeric() || "-_. ".contains(c) || is_script_mark(c);
    if name.chars().count() > MAX_NAME_CHARS {
        return Err(Error::of(
            "name",
            format_args!("is longer than {MAX_NAME_CHARS} characters"),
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

/// The combining marks and joiners that words in Indic, Thai, Persian and other scripts need.
fn is_script_mark(c: char) -> bool {
    matches!(c, '\u{300}'..='\u{36F}' | '\u{591}'..='\u{1FFF}' | '\u{200C}'..='\u{200D}' | '\u{3099}'..='\u{30FF}')
        && !c.is_whitespace()
}

pub(super) fn check_amounts(common: &CommonKeys, poll: &PollKeys) -> Result<(), Error> {
    above_zero("every", poll.every)?;
    above_zero("timeout", poll.timeout)?;
    above_zero("stale_after", common.stale_after)?;
    let is_malformed = |group: &String| group.is_empty() || group.trim() != group;
    if common.readers.iter().flatten().any(is_malformed) {
        let cause = "a group's name is empty, or begins or ends with a space";
        return Err(Error::of("readers", cause));
    }
    match poll.gone_after {
        Some(0) => Err(Error::of("gone_after", "must be above zero")),
        _ => Ok(()),
    }
}

pub(super) fn event_type(config: &CommonKeys, preset: &Preset) -> Result<String, Error> {
    let cause = match config
        .event_type
        .as_deref()
        .or(preset.event_type)
        .map(str::trim)
    {
        None | Some("") => {
            "is needed; it says what the events are about, such as \"Host\"".to_owned()
        }
        Some(own) if RESERVED_TYPES.contains(&own) => {
            format!("{own} is the type of Pathbell's own events; choose another")
        }
        Some(odd) if odd.contains(char::is_control) => format!("{odd:?} holds a control character"),
        Some(long) if long.chars().count() > MAX_TYPE_CHARS => {
            format!("has more than {MAX_TYPE_CHARS} characters")
        }
        Some(event_type) => return Ok(event_type.to_owned()),
    };
    Err(Error::of("type", cause))
}

pub(super) fn split_rules(
    kind: SourceKind,
    format: FormatKeys,
    context: &BuildContext,
) -> Result<SplitRules, Error> {
    let BuildContext {
        name,
        event_type,
        preset,
        split: config,
        ..
    } = *context;
    let or_preset =
        |own: &Option<String>, preset: Option<&str>| own.clone().or(preset.map(str::to_owned));
    let key = or_preset(&config.key, preset.key);
    if key.is_none() && kind.accepts("key") && context.mode == Mode::State {
        let cause =
            "is needed in state mode; it is the XPath of what names a thing, such as \"@Name\"";
        return Err(Error::of("key", cause));
    }
    let (is_stream, is_polled) = (context.mode == Mode::Stream, kind.accepts("every"));
    if config.until.is_some() && !is_stream {
        return Err(Error::of("until", "needs mode = \"stream\""));
    }
    let default_split = match context.format {
        Format::Csv => "/Rows/*",
        _ => kind.info().default_split.unwrap_or(preset.split),
    };
    let split = config.split.as_deref().unwrap_or(default_split).to_owned();
    let mut decoder = Decoder::new(
        &format,
        &write::name(event_type),
        &split,
        key.as_deref().unwrap_or(""),
    )?;
    let is_recovered = is_polled && (!preset.entries.is_empty() || preset.format == Format::Json);
    decoder.recovery = is_recovered.then(|| Recovery {
        entries: preset.entries,
        accepts_cut: is_stream,
        prefixes: preset::preset_prefixes(),
    });
    let has_preset_keys = config.key.is_none() && config.split.is_none();
    let identifies_entries =
        preset.content == Content::Entries && is_stream && is_polled && has_preset_keys;
    let mut fields = preset::owned(preset.fields);
    fields.extend(config.fields.clone().unwrap_or_default());
    Ok(SplitRules {
        split,
        decoder: decoder.into(),
        selection: preset.selection.filter(|_| config.split.is_none()).map(str::to_owned),
        warning: preset.warning.filter(|_| config.split.is_none()).map(str::to_owned),
        stream: StreamRules {
            content: preset.content,
            until: or_preset(&config.until, preset.until).filter(|_| is_stream),
            is_stream,
            is_polled,
            identifies_entries,
        },
        empty_view: preset.empty_view.filter(|_| config.split.is_none()).map(str::to_owned),
        key,
        fallback_key: preset.local_key.filter(|_| config.key.is_none()).map(|key| {
            // A whole description may be too long for a key. Entries are told apart all the same.
            let key = if identifies_entries { format!("substring({key}, 1, 200)") } else { key.to_owned() };
            // Prefixes the source's name. An empty local key stays empty, so that its payload is
            // refused.
            format!("substring(concat('{name}/', normalize-space({key})), 1 div boolean(normalize-space({key})))")
        }),
        key_by_content: true,
        event_type: Some(event_type.to_owned()),
        rename: or_preset(&config.rename, preset.rename),
        time: or_preset(&config.time, preset.time),
        time_format: config.time_format.clone(),
        time_is_optional: config.time.is_none(),
        fields,
        namespace: config.namespace.clone(),
    })
}
