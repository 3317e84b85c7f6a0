//! Searches an event's values and their labels for words, and picks a few values as its summary.

use std::borrow::Cow;

use super::text::shortened;
use crate::model::search::{SearchWords, fold_case};
use crate::xml::{Document, Node};
use crate::xpath::normalize_space;

const MAX_VALUES: usize = 5;
const MAX_VALUE_LENGTH: usize = 80;

pub(crate) struct WordSearch(SearchWords);

impl WordSearch {
    pub fn new(text: &str) -> Self {
        Self(SearchWords::new(text))
    }

    /// A prefilter that is much faster than parsing. If it is false, [`Self::summarize`] finds
    /// nothing.
    pub fn may_match(&self, xml: &str) -> bool {
        let is_never_escaped = |word: &&String| !word.contains(['&', '<', '>', '"', '\'']);
        let mut plain = self.0.words().iter().filter(is_never_escaped).peekable();
        plain.peek().is_none() || {
            let xml = fold_case(xml);
            plain.all(|word| xml.contains(word))
        }
    }

    /// If the event contains all the words, returns a few of its labels and values, the hits first.
    pub fn summarize(&self, event: &Document) -> Option<Vec<(String, String)>> {
        let key = event.root_element().attribute("Key").unwrap_or_default();
        let mut found = vec![false; self.0.words().len()];
        self.mark("", key, &mut found);
        let event_type = event.root_element().attribute("Type");
        self.mark("", event_type.unwrap_or_default(), &mut found);
        let (mut hits, mut others) = (Vec::new(), Vec::new());
        for node in event.descendants() {
            let is_payload = node != event.root_element();
            let attributes = node
                .attributes()
                .filter(|a| is_payload || a.name() != "Type");
            let text = node
                .parent_element()
                .zip(node.text().filter(|_| node.is_text()));
            let text = text.map(|(parent, text)| (parent.tag_name().name(), text));
            for (name, value) in attributes.map(|a| (a.name(), a.value())).chain(text) {
                if found.contains(&false) && self.mark(&label(node, name), value, &mut found) {
                    hits.push((node, name, value));
                } else if others.len() < MAX_VALUES && value != key && !value.trim().is_empty() {
                    others.push((node, name, value));
                }
            }
        }
        let shown = hits.into_iter().chain(others).take(MAX_VALUES);
        let brief = |value| shortened(&normalize_space(Cow::Borrowed(value)), MAX_VALUE_LENGTH);
        let shown = shown.map(|(node, name, value)| (label(node, name), brief(value)));
        (!found.contains(&false)).then(|| shown.collect())
    }

    /// Marks the words that a field has, and returns whether one of them was not found before.
    ///
    /// A word counts for the label only if the field also has the word after it. So "Status 0"
    /// finds a status of 0, and not each thing that has a status and a 0 somewhere.
    fn mark(&self, label: &str, value: &str, found: &mut [bool]) -> bool {
        let (label, value) = (fold_case(label), fold_case(value));
        let (mut has_next, mut is_hit) = (true, false);
        for (word, is_found) in self.0.words().iter().zip(found).rev() {
            has_next = value.contains(word) || (has_next && label.contains(word));
            is_hit |= has_next && !*is_found;
            *is_found |= has_next;
        }
        is_hit
    }
}

/// Labels an attribute or a text by its name, preceded by the name of the element that it describes
/// unless that is the envelope or the payload.
fn label(node: Node, name: &str) -> String {
    let described = node.ancestors().nth(if node.is_text() { 2 } else { 0 });
    match described.filter(|element| element.ancestors().nth(3).is_some()) {
        Some(element) => format!("{} {name}", element.tag_name().name()),
        None => name.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::explain::builder::testing::MACHINE;

    fn found(xml: &str, words: &str) -> Option<Vec<String>> {
        let search = WordSearch::new(words);
        let values = search.summarize(&Document::parse(xml).unwrap())?;
        assert!(search.may_match(xml), "{words}");
        Some(values.into_iter().map(|(_, value)| value).collect())
    }

    #[test]
    fn all_words_must_be_in_the_key_or_the_values() {
        assert_eq!(found(MACHINE, "").unwrap()[0], "ce-access-node");
        assert_eq!(found(MACHINE, "BA.infn SSHD").unwrap()[0], "sshd");
        assert_eq!(found(MACHINE, "sshd httpd"), None);
        assert_eq!(found(MACHINE, "DaemonsInfo"), None);
        assert_eq!(found(MACHINE, "machine process status 0").unwrap().len(), 5);
        assert_eq!(found(MACHINE, "Status 2"), None);
        assert_eq!(found(MACHINE, "Load 2.5").unwrap()[0], "2.5");
        assert_eq!(found("<a>É R&amp;D</a>", "r&d é").unwrap(), ["É R&D"]);
    }
}
