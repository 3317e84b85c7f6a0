//! The names under which a source's columns are tracked, and which expressions read them.
//!
//! A column that moves in the XML is lost to some expressions and not to others. So it is tracked
//! under three *column patterns*, from the widest to the narrowest:
//!
//! | Pattern | Is lost once | Is read by |
//! |---|---|---|
//! | `load` | nothing has this name | `//load` and `//@load` |
//! | `@load`, or `*/load` | no attribute, or no element, has it | `//@load`, or `//load` |
//! | `CPU/@load` | this element lacks it | `//CPU/@load` and `//CPU[@load > 5]` |

/// The patterns of an element, or of an attribute if `step` begins with `@`.
pub(crate) fn patterns(parent: &str, step: &str) -> [String; 3] {
    let of_any_parent = match step.starts_with('@') {
        true => step.to_owned(),
        false => format!("*/{step}"),
    };
    [name(step).into(), of_any_parent, format!("{parent}/{step}")]
}

/// The element's or attribute's own name.
pub(crate) fn name(pattern: &str) -> &str {
    pattern.rsplit(['/', '@']).next().unwrap_or(pattern)
}

/// The patterns whose loss includes the loss of this one.
pub(crate) fn wider(pattern: &str) -> Vec<String> {
    match pattern.split_once('/') {
        None if !pattern.starts_with('@') => Vec::new(),
        None | Some(("*", _)) => vec![name(pattern).into()],
        Some((parent, step)) => {
            let [name, of_any_parent, _] = patterns(parent, step);
            vec![name, of_any_parent, parent.into()]
        }
    }
}

/// Whether an XPath expression has a step that fits the pattern. A plain name fits any word outside
/// of string literals.
pub(crate) fn is_read_by(pattern: &str, expression: &str) -> bool {
    let (parent, last) = pattern.split_once('/').unwrap_or(("*", pattern));
    let is_plain_name = pattern == name(pattern);
    steps(expression).into_iter().any(|step| {
        step.name == name(pattern)
            && (is_plain_name || step.is_attribute == last.starts_with('@'))
            && (parent == "*" || step.parent == Some(parent))
    })
}

#[derive(Clone, Copy, Default)]
struct Step<'a> {
    /// `None` if any element may be the parent, as after `//`.
    parent: Option<&'a str>,
    is_attribute: bool,
    name: &'a str,
}

/// Each word of an expression, taken as a step. This does not parse the expression, since it runs
/// for every incident of a source that has lost a column.
fn steps(mut rest: &str) -> Vec<Step<'_>> {
    let is_in_word = |letter: char| letter.is_alphanumeric() || "_-.".contains(letter);
    let mut found: Vec<Step> = Vec::new();
    // The elements of the open predicates, and the element that the path so far ends in.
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
        let previous = found.last().copied().unwrap_or_default();
        match token {
            _ if first.is_whitespace() => {}
            "@" => next.is_attribute = true,
            "/" => next.parent = path_end.take(),
            // The word before was a namespace prefix.
            ":" => next = previous,
            "::" => {
                next.is_attribute = previous.name == "attribute";
                let is_downward = next.is_attribute || previous.name == "child";
                next.parent = previous.parent.filter(|_| is_downward);
            }
            _ => {
                path_end = match token {
                    "[" => {
                        contexts.push(path_end);
                        None
                    }
                    "]" => contexts.pop().flatten(),
                    "." => next.parent,
                    _ if token != ".." && is_in_word(first) => {
                        next.name = token;
                        found.push(next);
                        Some(token)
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

    #[test]
    fn an_expression_reads_the_patterns_that_its_steps_fit() {
        let all = ["load", "@load", "*/load", "CPU/@load", "CPU/load"];
        for (expression, expected) in [
            ("//@load > 5", "load @load"),
            ("//CPU//load > 5", "load */load"),
            ("//CPU[@load > 5]", "load @load CPU/@load"),
            ("//CPU[1] / @ load", "load @load CPU/@load"),
            ("//CPU[Core[x] and sum(./load) > 1]", "load */load CPU/load"),
            ("//g:CPU[attribute::g:load]", "load @load CPU/@load"),
            ("//CPU[@a = ']' and 2 * load]", "load */load CPU/load"),
            ("//CPU[Core/@load or ../load]", "load @load */load"),
            ("//CPU[descendant::load]", "load */load"),
            ("//CPU[x] and //Disk[@load]", "load @load"),
            ("//CPU[@name = 'load' or @load_average]", ""),
        ] {
            let read = all.into_iter().filter(|one| is_read_by(one, expression));
            assert_eq!(Vec::from_iter(read).join(" "), expected, "{expression}");
        }
    }

    #[test]
    fn any_text_can_be_scanned() {
        let mut random = fastrand::Rng::with_seed(1);
        let alphabet = Vec::from_iter("é€'\"[]:/@. ".chars());
        for _ in 0..5000 {
            let letters = (0..8).filter_map(|_| random.choice(&alphabet));
            assert!(!is_read_by("a/b", &String::from_iter(letters)));
        }
    }

    #[test]
    fn a_wider_pattern_is_of_the_same_name_or_of_the_parent() {
        assert_eq!(wider("CPU/load"), ["load", "*/load", "CPU"]);
        assert_eq!([wider("@load"), wider("*/load")], [["load"], ["load"]]);
        assert!(wider("load").is_empty());
    }
}
