//! Searches an event's values for words, and picks a few values as its summary.

use std::borrow::Cow;

use super::text::shortened;
use crate::xml::{Document, Node};
use crate::xpath::normalize_space;

const MAX_VALUES: usize = 5;
const MAX_VALUE_LENGTH: usize = 80;
const MAX_WORDS: usize = 16;

pub(crate) struct WordSearch {
    /// In lower case.
    words: Vec<String>,
}

impl WordSearch {
    pub fn new(text: &str) -> Self {
        let words = text.split_whitespace().take(MAX_WORDS);
        Self {
            words: words.map(str::to_lowercase).collect(),
        }
    }

    /// A prefilter that is much faster than parsing. If it is false, [`Self::summarize`] finds
    /// nothing.
    pub fn may_match(&self, xml: &str) -> bool {
        let is_never_escaped = |word: &&String| !word.contains(['&', '<', '>', '"', '\'']);
        let mut plain = self.words.iter().filter(is_never_escaped).peekable();
        plain.peek().is_none() || {
            let xml = xml.to_lowercase();
            plain.all(|word| xml.contains(word))
        }
    }

    /// If the event contains all the words, returns a few of its labels and values, the hits first.
    pub fn summarize(&self, event: &Document) -> Option<Vec<(String, String)>> {
        let key = event.root_element().attribute("Key").unwrap_or_default();
        let mut missing: Vec<&String> = self.words.iter().collect();
        let mut holds_a_word = |value: &str| {
            let (value, before) = (value.to_lowercase(), missing.len());
            missing.retain(|word| !value.contains(*word));
            missing.len() < before
        };
        holds_a_word(key);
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
                if !self.words.is_empty() && holds_a_word(value) {
                    hits.push((node, name, value));
                } else if others.len() < MAX_VALUES && value != key && !value.trim().is_empty() {
                    others.push((node, name, value));
                }
            }
        }
        let shown = hits.into_iter().chain(others).take(MAX_VALUES);
        let brief = |value| shortened(&normalize_space(Cow::Borrowed(value)), MAX_VALUE_LENGTH);
        let shown = shown.map(|(node, name, value)| (label(node, name), brief(value)));
        missing.is_empty().then(|| shown.collect())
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
        assert_eq!(found("<a>É R&amp;D</a>", "r&d é").unwrap(), ["É R&D"]);
    }
}
