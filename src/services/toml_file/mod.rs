//! Reads a TOML file, and expands `${NAME}` in its strings from the environment. The
//! configuration and rules files are both read this way.

mod errors;

pub(super) use errors::content_error;

use anyhow::{anyhow, bail};
use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::model::decode_text;

pub(crate) type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Ignores the top-level keys in `skipped`. An error gives a line and column but never quotes the
/// line, which may contain a password.
pub(crate) fn read<T: DeserializeOwned>(
    bytes: &[u8],
    skipped: &[&str],
    variables: Variables,
) -> anyhow::Result<T> {
    let decoded = decode_text(bytes, None);
    let text = decoded.text;
    let position = |offset: usize| {
        let before = text.get(..offset).unwrap_or_default();
        let column = before.chars().rev().take_while(|c| *c != '\n').count() + 1;
        format!("line {}, column {column}", before.matches('\n').count() + 1)
    };
    let start = |error: &toml::de::Error| position(error.span().map_or(0, |span| span.start));
    if let Some(offset) = decoded.malformed_at {
        bail!(
            "{}: the file is not in UTF-8; save it as that",
            position(offset)
        );
    }
    let mut table = DeTable::parse(&text).map_err(|error| {
        let (offset, cause) = errors::syntax_error(&error, &text);
        anyhow!("{}: {cause}", position(offset))
    })?;
    for key in skipped {
        table.get_mut().remove(*key);
    }
    for (_, value) in table.get_mut().iter_mut() {
        expand_all(value, variables)
            .map_err(|(offset, cause)| anyhow!("{}: {cause}", position(offset)))?;
    }
    serde_path_to_error::deserialize(toml::de::Deserializer::from(table)).map_err(|error| {
        anyhow!(
            "{}: {}: {}",
            start(error.inner()),
            error.path(),
            errors::content_error::<T>(error.inner().message())
        )
    })
}

/// The line of the value at a path such as `subscription[2].levels[0].xpath`, or of as much of that
/// path as exists.
pub(super) fn line_of(text: &str, path: &str) -> Option<usize> {
    let root = DeValue::Table(DeTable::parse(text).ok()?.into_inner());
    let (mut value, mut offset) = (&root, None);
    for step in path.split(['.', '[']) {
        let index = step
            .strip_suffix(']')
            .and_then(|index| index.parse::<usize>().ok());
        let Some(inner) = index.map_or_else(|| value.get(step), |index| value.get(index)) else {
            break;
        };
        (value, offset) = (inner.get_ref(), Some(inner.span().start));
    }
    Some(text.get(..offset?)?.matches('\n').count() + 1)
}

/// An error is a byte offset in the file and a message.
fn expand_all(value: &mut Spanned<DeValue>, variables: Variables) -> Result<(), (usize, String)> {
    let offset = value.span().start;
    match value.get_mut() {
        DeValue::String(text) => {
            *text = expand(text, variables)
                .map_err(|cause| (offset, cause))?
                .into()
        }
        DeValue::Array(items) => items
            .iter_mut()
            .try_for_each(|item| expand_all(item, variables))?,
        DeValue::Table(table) => table
            .iter_mut()
            .try_for_each(|(_, item)| expand_all(item, variables))?,
        _ => {}
    }
    Ok(())
}

/// `$${` is the escape for a literal `${`.
fn expand(mut text: &str, variables: Variables) -> Result<String, String> {
    let mut expanded = String::new();
    while let Some((before, after)) = text.split_once("${") {
        expanded.push_str(before);
        if before.ends_with('$') {
            expanded.push('{');
            text = after;
            continue;
        }
        let (name, rest) = after
            .split_once('}')
            .ok_or("${ is not closed; to mean it as it stands, write $${")?;
        expanded.push_str(
            &variables(name).ok_or_else(|| format!("the environment has no variable {name}"))?,
        );
        text = rest;
    }
    Ok(expanded + text)
}
