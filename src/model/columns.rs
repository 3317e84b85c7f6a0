//! Which columns a source has lost, and which expressions read them.
//!
//! A column is tracked under its name, such as `load`, and under its path from the row's element, such
//! as `Machine/CPU/@load`. One that moves in the XML keeps its name, and is lost only to the
//! expressions that don't find it at its new path.

use std::collections::BTreeMap;

/// The name and the path of a column. `step` begins with `@` for an attribute.
pub(crate) fn name_and_path(parent_path: &str, step: &str) -> [String; 2] {
    [name(step).to_owned(), format!("{parent_path}/{step}")]
}

/// The name at the end of a path.
pub(crate) fn name(path: &str) -> &str {
    path.rsplit(['/', '@']).next().unwrap_or(path)
}

/// The columns of one name, of which at least one is lost.
#[derive(Clone, Debug, Default, Hash)]
pub(crate) struct LostColumn {
    pub name: String,
    /// Empty if only the name was tracked. Every step of that name then reads the column.
    lost_paths: Vec<String>,
    present_paths: Vec<String>,
}

impl LostColumn {
    pub fn named(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            ..Self::default()
        }
    }

    /// Groups a source's lost names and paths.
    pub fn all<'a>(
        lost: impl Iterator<Item = &'a String>,
        present: impl Iterator<Item = &'a String>,
    ) -> Vec<Self> {
        let is_path = |text: &&String| text.contains('/');
        let mut by_name = BTreeMap::new();
        for text in lost {
            let column = (by_name.entry(name(text))).or_insert_with(|| Self::named(name(text)));
            column
                .lost_paths
                .extend(Some(text).filter(is_path).cloned());
        }
        if by_name.is_empty() {
            return Vec::new();
        }
        for path in present.filter(is_path) {
            if let Some(column) = by_name.get_mut(name(path)) {
                column.present_paths.push(path.clone());
            }
        }
        by_name.into_values().collect()
    }

    /// Whether an XPath expression has a step that found the column, and now finds none.
    pub fn is_read_by(&self, expression: &str) -> bool {
        let steps = steps(expression);
        (steps.iter().filter(|step| step.name == self.name)).any(|step| {
            let finds = |paths: &[String]| paths.iter().any(|path| step.finds(path, &steps));
            (self.lost_paths.is_empty() || finds(&self.lost_paths)) && !finds(&self.present_paths)
        })
    }
}

/// Whether an XPath expression has a step with this name.
pub(crate) fn has_step(expression: &str, name: &str) -> bool {
    steps(expression).iter().any(|step| step.name == name)
}

#[derive(Clone, Copy, Default)]
struct Step<'a> {
    /// The index of the parent's step. `None` if any element may be the parent, as after `//`.
    parent: Option<usize>,
    is_attribute: bool,
    name: &'a str,
}

impl Step<'_> {
    /// Whether this step and those of its ancestors fit the end of a column's path.
    fn finds(&self, path: &str, all: &[Self]) -> bool {
        let ancestors = std::iter::successors(Some(self), |step| all.get(step.parent?));
        ancestors.zip(path.rsplit('/')).all(|(step, part)| {
            step.is_attribute == part.starts_with('@') && ["*", name(part)].contains(&step.name)
        })
    }
}

/// Takes each word of an expression as a step, except in string literals and the names of functions.
/// This does not parse the expression, since it runs for every incident of a source with a lost column.
fn steps(mut rest: &str) -> Vec<Step<'_>> {
    let is_in_word = |letter: char| letter.is_alphanumeric() || "_-.".contains(letter);
    let mut found: Vec<Step> = Vec::new();
    // The steps of the open predicates, and the step that the path so far ends in.
    let (mut contexts, mut path_end) = (Vec::new(), None);
    let mut next = Step::default();
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '"' | '\'' => rest[1..].find(first).map_or(rest.len(), |end| end + 2),
            ':' if rest.starts_with("::") => 2,
            _ if is_in_word(first) => rest.find(|one| !is_in_word(one)).unwrap_or(rest.len()),
            _ => first.len_utf8(),
        };
        let token;
        (token, rest) = rest.split_at(length);
        match token {
            _ if first.is_whitespace() || first == ')' => {}
            "@" => next.is_attribute = true,
            "/" => next.parent = path_end.take(),
            // The word before was a namespace prefix or an axis, and no step.
            ":" | "::" => {
                next = found.pop().unwrap_or_default();
                if token == "::" {
                    next.is_attribute = next.name == "attribute";
                    next.parent
                        .take_if(|_| !["attribute", "child"].contains(&next.name));
                }
                path_end = None;
            }
            _ => {
                let is_name =
                    is_in_word(first) && token != ".." && !rest.trim_start().starts_with('(');
                path_end = match token {
                    "[" => {
                        contexts.push(path_end);
                        None
                    }
                    "]" => contexts.pop().flatten(),
                    "." => next.parent,
                    _ if is_name || token == "*" => {
                        // A parent must come earlier, which malformed text could undo.
                        next.parent.take_if(|parent| *parent >= found.len());
                        next.name = token;
                        found.push(next);
                        Some(found.len() - 1)
                    }
                    _ => None,
                };
                next.parent = contexts.last().copied().flatten();
                next.is_attribute = false;
            }
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lost(lost: &str, present: &str) -> LostColumn {
        let [lost, present] =
            [lost, present].map(|all| Vec::from_iter(all.split(' ').map(String::from)));
        LostColumn::all(lost.iter(), present.iter()).remove(0)
    }

    #[test]
    fn an_expression_reads_a_column_that_it_found_and_finds_no_more() {
        for (old, new, expression, expected) in [
            ("M/load", "M/@load", "//load > 5", true),
            ("M/load", "M/@load", "//@load > 5", false),
            ("M/load", "M/@load", "//M[details/load > 5]", false),
            ("M/load", "M/CPU/load", "//M//load > 5", false),
            ("M/load", "M/CPU/load", "//M[CPU[x] and CPU/load]", false),
            (
                "M/load",
                "M/CPU/load",
                "//M[CPU[x] and sum(./load) > 1]",
                true,
            ),
            ("M/load", "M/CPU/load", "//M[@a = ']' and 2 * load]", true),
            ("M/load", "M/CPU/load", "/Event/*[load > 5]", true),
            ("M/load", "M/CPU/load", "(//M)[1] / load > 5", true),
            ("M/load", "M/CPU/load", "//M[descendant::load]", false),
            ("M/@load", "M/load", "//g:M[attribute::g:load]", true),
            ("M/@Type", "M/Type", "/Event[@Type = 'M']", false),
            (
                "M/count",
                "M/@count",
                "//M[@count > 5 and count (*) > 0]",
                false,
            ),
            (
                "M/A/Disk/used",
                "M/B/Disk/used",
                "//M[A/Disk/used > 5]",
                true,
            ),
            (
                "M/A/Disk/used",
                "M/B/Disk/used",
                "//M[B/Disk/used > 5]",
                false,
            ),
            (
                "load M/load",
                "M/name",
                "//M[name = 'load' or load_average]",
                false,
            ),
            ("load", "M/name", "//M[CPU/@load]", true),
        ] {
            assert_eq!(
                lost(old, new).is_read_by(expression),
                expected,
                "{old} to {new}: {expression}"
            );
        }
    }

    #[test]
    fn any_text_can_be_scanned() {
        let (mut random, column) = (fastrand::Rng::with_seed(1), lost("a/a", "a/a"));
        let alphabet = Vec::from_iter("aé€'\"[]():/@.* ".chars());
        for _ in 0..20_000 {
            let letters = (0..10).filter_map(|_| random.choice(&alphabet));
            assert!(!column.is_read_by(&String::from_iter(letters)));
        }
    }
}
