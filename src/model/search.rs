//! The search that all lists share: each word must occur, in any order and any letter case.

/// Bounds the work for each row.
const MAX_WORDS: usize = 16;

/// What a user has typed into a search box.
#[derive(Clone, Debug, Default)]
pub(crate) struct SearchWords(Vec<String>);

impl SearchWords {
    pub fn new(query: &str) -> Self {
        let words = query.split_whitespace().take(MAX_WORDS);
        Self(words.map(fold_case).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The words, as [`fold_case`] gives them.
    pub fn words(&self) -> &[String] {
        &self.0
    }

    /// Whether each word occurs in one of the texts. An empty search matches everything.
    pub fn matches(&self, texts: impl IntoIterator<Item = impl AsRef<str>>) -> bool {
        self.missing_from(texts).is_empty()
    }

    /// The search for those words that occur in none of the texts.
    pub fn missing_from(&self, texts: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let (mut missing, mut texts) = (self.0.clone(), texts.into_iter());
        while !missing.is_empty()
            && let Some(text) = texts.next()
        {
            let text = fold_case(text.as_ref());
            missing.retain(|word| !text.contains(word));
        }
        Self(missing)
    }
}

/// Removes differences of letter case. Going by way of upper case also equates `ß` with `ss`, and
/// `ς` with `σ`. The combining dot is dropped, since the lower case of the Turkish `İ` has one.
pub(crate) fn fold_case(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    (text.chars().flat_map(char::to_lowercase))
        .flat_map(char::to_uppercase)
        .flat_map(char::to_lowercase)
        .filter(|letter| *letter != '\u{307}')
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn letter_case_is_ignored_in_any_script() {
        for (query, text) in [
            ("ärger", "Ärger"),
            ("STRASSE", "Straße"),
            ("ΟΔΟΣ", "οδοστρωμα"),
            ("москва", "МОСКВА"),
            ("izmir", "İZMİR"),
        ] {
            assert!(SearchWords::new(query).matches([text]), "{query}");
        }
    }

    #[test]
    fn each_word_must_be_in_one_of_the_texts() {
        let search = SearchWords::new(" above  disk ");
        assert!(search.matches(["Disk full", "is above 90"]));
        assert!(!search.matches(["Disk full", "is below 90"]));
        assert!(SearchWords::new(" ").matches([""]));
    }
}
