//! TOML with `${NAME}` in its strings, and errors that say where and suggest what.

use anyhow::{anyhow, ensure};
use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::model::nearest;

type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

/// An error never quotes the line at fault, which may hold a password.
pub(super) fn read<T: DeserializeOwned>(bytes: &[u8], variables: Variables) -> anyhow::Result<T> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    let place = |offset: usize| {
        let before = text.get(..offset).unwrap_or_default();
        let column = before.chars().rev().take_while(|c| *c != '\n').count() + 1;
        format!("line {}, column {column}", before.matches('\n').count() + 1)
    };
    let start = |error: &toml::de::Error| place(error.span().map_or(0, |span| span.start));
    ensure!(
        !malformed,
        "{}: the file is not in UTF-8; save it as that",
        place(text.find('\u{fffd}').unwrap_or(0))
    );
    let mut table =
        DeTable::parse(&text).map_err(|error| anyhow!("{}: {}", start(&error), error.message()))?;
    for (_, value) in table.get_mut().iter_mut() {
        expand_all(value, variables)
            .map_err(|(offset, cause)| anyhow!("{}: {cause}", place(offset)))?;
    }
    serde_path_to_error::deserialize(toml::de::Deserializer::from(table)).map_err(|error| {
        anyhow!(
            "{}: {}: {}",
            start(error.inner()),
            error.path(),
            with_suggestion(error.inner().message())
        )
    })
}

/// Fails with an offset in the file, and the cause.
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

/// `$${` stands for `${` itself.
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

/// serde words a mistyped name as "unknown field `a`, expected one of `b`, `c`".
fn with_suggestion(message: &str) -> String {
    let what = match message.split('`').next() {
        Some("unknown field ") => "key",
        Some("unknown variant ") => "value",
        _ => return message.to_owned(),
    };
    let mut names = message.split('`').skip(1).step_by(2);
    let given = names.next().unwrap_or_default();
    match nearest(given, names.clone()) {
        Some(meant) => format!("unknown {what} `{given}`; did you mean `{meant}`?"),
        None => format!(
            "unknown {what} `{given}`; known here: {}",
            names.collect::<Vec<_>>().join(", ")
        ),
    }
}
