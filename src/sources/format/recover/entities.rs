//! Expands the entities that a flawed feed's own DTD declares, which xml5ever skips.

use std::collections::HashMap;

use crate::model::Limits;

/// A longer entity stays as it is written. This bounds entities that multiply each other.
const MAX_VALUE_BYTES: usize = 2048;
const PREDEFINED: [&str; 5] = ["amp", "apos", "gt", "lt", "quot"];

type Entities<'a> = HashMap<&'a str, String>;

/// The feed without its DTD's declarations, and with their entities expanded. `None` if it has no DTD
/// of its own before the offset `first_entry`, or would grow too large.
pub(super) fn expand_declared(feed: &str, first_entry: usize, limits: &Limits) -> Option<String> {
    let (before, doctype) = feed[..first_entry].split_once("<!DOCTYPE")?;
    let mut rest = doctype[doctype.find(['[', '>'])?..].strip_prefix('[')?;
    if before.contains("<![CDATA[") {
        return None;
    }
    let mut entities = Entities::new();
    while let Some((declaration, after)) = split_declaration(rest.trim_ascii_start()) {
        if let Some((name, value)) = internal_entity(declaration)
            && entities.len() < limits.xml_entities
            && !PREDEFINED.contains(&name)
            && let Some(mut value) = expand(value, &entities, MAX_VALUE_BYTES)
        {
            // A quote must not end the attribute that refers to the entity.
            if !value.contains('<') {
                value = value.replace('"', "&quot;").replace('\'', "&apos;");
            }
            entities.entry(name).or_insert(value);
        }
        rest = after;
    }
    let body = &feed[first_entry - rest.len()..];
    Some(before.to_owned() + &expand(body, &entities, limits.xml_size().0)?)
}

/// Splits the text after the declaration, comment or parameter entity that it begins with.
fn split_declaration(text: &str) -> Option<(&str, &str)> {
    if text.starts_with("<!--") {
        return text.split_once("-->");
    } else if text.starts_with('%') {
        return text.split_once(';');
    } else if !text.starts_with("<!") {
        return None;
    }
    let mut rest = text;
    loop {
        let (mark, after) = rest[rest.find(['"', '\'', '>'])?..].split_at(1);
        if mark == ">" {
            return Some(text.split_at(text.len() - after.len()));
        }
        (_, rest) = after.split_once(mark)?;
    }
}

/// The name and the value. `None` for a parameter entity, an external one, or another declaration.
fn internal_entity(declaration: &str) -> Option<(&str, &str)> {
    let named = declaration.strip_prefix("<!ENTITY")?.trim_ascii_start();
    let (name, rest) = named.split_once(char::is_whitespace)?;
    let mut characters = rest.trim_ascii_start().chars();
    let quote = characters.next().filter(|c| matches!(c, '"' | '\''))?;
    Some((name, characters.as_str().split_once(quote)?.0))
}

/// Replaces the references to these entities outside CDATA sections. `None` past `max_bytes`.
fn expand(mut text: &str, entities: &Entities, max_bytes: usize) -> Option<String> {
    let mut out = String::new();
    while !text.is_empty() {
        let plain;
        (plain, text) = text.split_at(text.find("<![CDATA[").unwrap_or(text.len()));
        let mut parts = plain.split('&');
        out.extend(parts.next());
        for part in parts {
            let reference = part.split_once(';');
            match reference.and_then(|(name, after)| Some((entities.get(name)?, after))) {
                Some((value, after)) => out.extend([value.as_str(), after]),
                None => out.extend(["&", part]),
            }
            if out.len() > max_bytes {
                return None;
            }
        }
        let section;
        (section, text) = text.split_at(text.find("]]>").unwrap_or(text.len()));
        out.push_str(section);
    }
    (out.len() <= max_bytes).then_some(out)
}
