//! Paths in the form's notation: absolute and without predicates, such as
//! `/Event/Machine/@Hostname` or `//grid:Process`. A slash occurs only between steps.

use crate::xml::{Attribute, NS_XML_URI};

const ANY_NAMESPACE: (&str, &str) = ("@*[local-name() = '", "']");

/// The step that selects an attribute, written so that no prefix has to be bound.
pub(super) fn attribute_step(attribute: &Attribute) -> String {
    let name = attribute.name();
    match attribute.namespace() {
        None => format!("@{name}"),
        Some(NS_XML_URI) => format!("@xml:{name}"),
        Some(_) => attribute_in_any_namespace(name),
    }
}

pub(super) fn attribute_in_any_namespace(name: &str) -> String {
    format!("{}{name}{}", ANY_NAMESPACE.0, ANY_NAMESPACE.1)
}

/// One step of a path, without its namespace prefix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct PathStep<'a> {
    /// Whether the step follows `//`.
    pub is_deep: bool,
    pub is_attribute: bool,
    /// The local name, or `*`.
    pub name: &'a str,
    /// The byte offset in the path at which the step ends.
    pub end: usize,
}

/// The steps of a path. An element's `text()` counts as the element.
pub(super) fn steps(path: &str) -> impl Iterator<Item = PathStep<'_>> {
    let mut start = 0;
    path.split('/').filter_map(move |step| {
        let is_deep = path[..start].ends_with("//");
        let end = start + step.len();
        start = end + 1;
        let name = match step.strip_prefix(ANY_NAMESPACE.0) {
            Some(quoted) => quoted.trim_end_matches(ANY_NAMESPACE.1),
            None => step.rsplit(['@', ':']).next()?,
        };
        (!step.is_empty() && step != "text()").then_some(PathStep {
            is_deep,
            is_attribute: step.starts_with('@'),
            name,
            end,
        })
    })
}

/// The rest of `path` after `scope`, starting with a slash. Empty if the two are equal.
pub(super) fn below<'a>(scope: &str, path: &'a str) -> Option<&'a str> {
    let rest = path.strip_prefix(scope)?;
    (rest.is_empty() || rest.starts_with('/')).then_some(rest)
}

/// The name of the last step.
pub(crate) fn last_name(path: &str) -> &str {
    steps(path).last().map_or("", |step| step.name)
}

/// A readable label for `path` relative to `scope`: `DaemonsInfo › Process › Status`. It omits the
/// envelope and the payload, which all paths of a type share.
pub(crate) fn label(scope: &str, path: &str) -> String {
    last_names(scope, path, usize::MAX)
}

/// The last two names of [`label`], for use in a sentence: `Process › Status`. The key and the
/// envelope's other attributes have only their own name.
pub(super) fn short_label(scope: &str, path: &str) -> String {
    last_names(
        scope,
        path,
        if path.starts_with("/Event/@") { 1 } else { 2 },
    )
}

fn last_names(scope: &str, path: &str, max: usize) -> String {
    let mut names: Vec<&str> = steps(below(scope, path).unwrap_or(path))
        .map(|step| step.name)
        .collect();
    if scope.is_empty() && names.len() > 2 && names[0] == "Event" {
        names.drain(..2);
    }
    match names.is_empty() {
        true => "its value".to_owned(),
        false => names[names.len().saturating_sub(max)..].join(" › "),
    }
}
