//! The entities that a document's own DTD declares, and the limits on expanding them.

use std::collections::HashMap;

use super::error::Result;
use super::scanner::Scanner;
use crate::model::Limits;

const MAX_NESTING: usize = 10;

struct Entity<'a> {
    value: Scanner<'a>,
    /// The size of the value with the entities in it expanded, once it has been needed.
    expanded_size: Option<usize>,
}

#[derive(Default)]
pub(super) struct Entities<'a> {
    /// `None` without a DTD, as making the map takes as long as reading a tag.
    by_name: Option<HashMap<&'a str, Entity<'a>>>,
    /// How many bytes the references so far have added to the document.
    added_bytes: usize,
    /// How many entities are being expanded.
    nesting: usize,
}

impl<'a> Entities<'a> {
    /// Reads a declaration after its `<!ENTITY`. Parameter entities and external ones are skipped.
    pub fn declare(&mut self, scanner: &mut Scanner<'a>, limits: &Limits) -> Result<()> {
        scanner.expect_spaces()?;
        let is_parameter = scanner.eat("%") && scanner.skip_spaces();
        let name = scanner.name()?;
        scanner.expect_spaces()?;
        if is_parameter || !matches!(scanner.peek(), Some(b'"' | b'\'')) {
            return skip_declaration(scanner, b">").and_then(|()| scanner.expect(">"));
        }
        let (by_name, max) = (self.by_name.get_or_insert_default(), limits.xml_entities);
        if by_name.len() == max {
            let cause = format!("the DTD declares more than {max} entities (limits.xml_entities)");
            return Err(scanner.error(cause));
        }
        let value = scanner.quoted()?;
        // The first declaration of a name counts.
        by_name.entry(name).or_insert(Entity {
            value: scanner.within(value),
            expanded_size: None,
        });
        scanner.skip_spaces();
        scanner.expect(">")
    }

    /// Begins the expansion of the reference at `reference`, and returns the entity's value. An
    /// expansion that would be too large is refused before any of it is made.
    pub fn enter(
        &mut self,
        name: &str,
        reference: Scanner,
        limits: &Limits,
    ) -> Result<Scanner<'a>> {
        let known = self.by_name.as_ref().and_then(|by_name| by_name.get(name));
        let unknown = || reference.error(format!("unknown entity reference '{name}'"));
        let value = known.ok_or_else(unknown)?.value;
        let size = self.expanded_size(name, 1);
        let size = size.filter(|_| self.nesting < MAX_NESTING).ok_or_else(|| {
            reference.error(format!(
                "the entity '{name}' contains itself, or entities nest more than {MAX_NESTING} deep"
            ))
        })?;
        if self.nesting == 0 {
            self.added_bytes = self.added_bytes.saturating_add(size);
            let max = limits.xml_size();
            if reference.text.len().saturating_add(self.added_bytes) > max.0 {
                let cause =
                    format!("entities expand the XML to more than {max} (limits.view_size)");
                return Err(reference.error(cause));
            }
        }
        self.nesting += 1;
        Ok(value)
    }

    pub fn leave(&mut self) {
        self.nesting -= 1;
    }

    /// Whatever looks like a reference counts as one. `None` if entities nest too deep.
    fn expanded_size(&mut self, name: &str, nesting: usize) -> Option<usize> {
        let Some(entity) = self.by_name.as_ref()?.get(name) else {
            return Some(0);
        };
        if entity.expanded_size.is_some() || nesting > MAX_NESTING {
            return entity.expanded_size;
        }
        let value = &entity.value.text[entity.value.at..];
        let mut size = value.len();
        for (inner, _) in value
            .split('&')
            .skip(1)
            .filter_map(|rest| rest.split_once(';'))
        {
            size = size.saturating_add(self.expanded_size(inner, nesting + 1)?);
        }
        self.by_name.as_mut()?.get_mut(name)?.expanded_size = Some(size);
        Some(size)
    }
}

/// Skips to the first of `ends` that is outside quotes.
pub(super) fn skip_declaration(scanner: &mut Scanner, ends: &[u8]) -> Result<()> {
    loop {
        match scanner.peek() {
            Some(b'"' | b'\'') => _ = scanner.quoted()?,
            Some(byte) if ends.contains(&byte) => return Ok(()),
            _ => _ = scanner.character()?,
        }
    }
}
