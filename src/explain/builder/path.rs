//! Paths as the form keeps them: text from the root, with no conditions in it, such as
//! `/Event/Machine/@Hostname` or `//grid:Process`. A slash only ever separates steps.

use roxmltree::{Attribute, NS_XML_URI};

const ANY_NAMESPACE: (&str, &str) = ("@*[local-name() = '", "']");

/// The step to an attribute, which needs no prefix to be bound.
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

/// A step, without its prefix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Hop<'a> {
    /// Whether `//` leads to it.
    pub is_deep: bool,
    pub is_attribute: bool,
    /// `*` for any.
    pub name: &'a str,
    /// Where it ends in the path.
    pub end: usize,
}

/// The steps of a path. An element's `text()` counts as the element.
pub(super) fn hops(path: &str) -> impl Iterator<Item = Hop<'_>> {
    let mut start = 0;
    path.split('/').filter_map(move |step| {
        let is_deep = path[..start].ends_with("//");
        let end = start + step.len();
        start = end + 1;
        let name = match step.strip_prefix(ANY_NAMESPACE.0) {
            Some(quoted) => quoted.trim_end_matches(ANY_NAMESPACE.1),
            None => step.rsplit(['@', ':']).next()?,
        };
        (!step.is_empty() && step != "text()").then_some(Hop {
            is_deep,
            is_attribute: step.starts_with('@'),
            name,
            end,
        })
    })
}

/// What leads from `scope` to `path`, starting with a slash; empty if they are the same.
pub(super) fn below<'a>(scope: &str, path: &'a str) -> Option<&'a str> {
    let rest = path.strip_prefix(scope)?;
    (rest.is_empty() || rest.starts_with('/')).then_some(rest)
}

/// The name of the last step.
pub(crate) fn last_name(path: &str) -> &str {
    hops(path).last().map_or("", |hop| hop.name)
}

/// A path for people, as seen from `scope`: `DaemonsInfo › Process › Status`. The envelope and
/// the payload, which every path of a type goes through, are left out.
pub(crate) fn label(scope: &str, path: &str) -> String {
    last_names(scope, path, usize::MAX)
}

/// As [`label`], for use in a sentence: `Process › Status`.
pub(super) fn short_label(scope: &str, path: &str) -> String {
    last_names(scope, path, 2)
}

fn last_names(scope: &str, path: &str, most: usize) -> String {
    let mut names: Vec<&str> = hops(below(scope, path).unwrap_or(path))
        .map(|hop| hop.name)
        .collect();
    if scope.is_empty() && names.len() > 2 && names[0] == "Event" {
        names.drain(..2);
    }
    match names.is_empty() {
        true => "its value".to_owned(),
        false => names[names.len().saturating_sub(most)..].join(" › "),
    }
}
