//! The fields of a type, learned from its events.

#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::HashMap;

use roxmltree::{Document, Node};

use super::path::{self, Hop};
use super::{Test, shortened};
use crate::xpath::{normalize_space, read_number, read_time};

/// With these bounds, what is learned takes at most about 20 MB, whatever the events hold.
const MAX_FIELDS: usize = 600;
const MAX_SAMPLES: usize = 200;
const LONGEST_SAMPLE: usize = 120;
const LONGEST_PATH: usize = 1000;

/// From 2001 to 2065, in Unix seconds.
const LIKELY_TIMES: std::ops::Range<f64> = 1e9..3e9;

/// What all values of a field were.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub(crate) enum Kind {
    /// It has no value of its own.
    Element,
    Text,
    Number,
    Time,
    /// Numbers that could all be Unix seconds.
    UnixTime,
}

/// An element or an attribute at one path.
#[derive(Debug, Default)]
pub(crate) struct Field {
    pub path: String,
    /// That of the first one seen.
    pub namespace: Option<String>,
    pub is_attribute: bool,
    /// Whether some element had two of it.
    pub repeats: bool,
    /// Whether a value had white space that a reader would not type.
    pub is_padded: bool,
    /// How many of the events had it.
    pub events: usize,
    /// Whether there were values besides the samples.
    pub has_more: bool,
    /// The least and the greatest of the values that were numbers.
    pub range: Option<(f64, f64)>,
    /// The start of the first value.
    pub example: String,
    samples: HashMap<Box<str>, usize>,
    values: usize,
    numbers: usize,
    times: usize,
    children: Vec<usize>,
    last_event: usize,
}

impl Field {
    pub fn name(&self) -> &str {
        path::last_name(&self.path)
    }

    pub fn kind(&self) -> Kind {
        let is_time = |(least, most)| LIKELY_TIMES.contains(&least) && LIKELY_TIMES.contains(&most);
        match self.values {
            0 if self.children.is_empty() => Kind::Text,
            0 => Kind::Element,
            all if all == self.numbers && self.range.is_some_and(is_time) => Kind::UnixTime,
            all if all == self.numbers => Kind::Number,
            all if all == self.times => Kind::Time,
            _ => Kind::Text,
        }
    }

    /// Values that it had, the commonest first.
    pub fn samples(&self) -> Vec<&str> {
        let mut samples: Vec<_> = self.samples.iter().collect();
        samples.sort_by_key(|(value, count)| (std::cmp::Reverse(**count), *value));
        samples.into_iter().map(|(value, _)| &**value).collect()
    }

    /// Values to offer for a test. For one that looks at a part of the text, these start with the
    /// parts that tell some values from the others, such as the domains of hosts.
    pub fn suggestions(&self, test: Test) -> Vec<&str> {
        let samples = self.samples();
        let mut counts: HashMap<&str, usize> = HashMap::new();
        for sample in samples.iter().filter(|_| self.kind() == Kind::Text) {
            for (at, mark) in sample.match_indices(['.', '-', '_', '/', '@', ':']) {
                let part = match test {
                    Test::StartsWith => &sample[..at + 1],
                    Test::Contains | Test::Lacks if matches!(mark, "." | "@") => &sample[at..],
                    _ => continue,
                };
                *counts.entry(part).or_default() += 1;
            }
        }
        let tells_apart = |(_, count): &(&str, usize)| (2..samples.len()).contains(count);
        let mut parts: Vec<_> = counts.into_iter().filter(tells_apart).collect();
        parts.sort_by_key(|&(part, count)| (std::cmp::Reverse(count), part));
        let parts = parts.into_iter().map(|(part, _)| part);
        parts.chain(samples).take(MAX_SAMPLES).collect()
    }

    fn learn(&mut self, written: &str) {
        let value = normalize_space(Cow::Borrowed(written));
        if value.is_empty() {
            return;
        }
        if self.values == 0 {
            self.example = shortened(&value, LONGEST_SAMPLE);
        }
        self.is_padded |= value != written;
        let number = read_number(&value, false);
        if number.is_finite() {
            let (least, most) = self.range.unwrap_or((number, number));
            self.range = Some((least.min(number), most.max(number)));
            self.numbers += usize::from(!is_code(&value));
        } else if self.times == self.values && read_time(&value).is_some() {
            self.times += 1;
        }
        self.values += 1;
        if let Some(count) = self.samples.get_mut(&*value) {
            *count += 1;
        } else if self.samples.len() < MAX_SAMPLES && value.len() <= LONGEST_SAMPLE {
            self.samples.insert(value.into(), 1);
        } else {
            self.has_more = true;
        }
    }
}

/// Digits that would lose something as a number: `007`, or an ID too long for a float.
fn is_code(value: &str) -> bool {
    value.bytes().all(|byte| byte.is_ascii_digit())
        && (value.len() > 15 || value.len() > 1 && value.starts_with('0'))
}

/// A tree of fields.
#[derive(Debug)]
pub(crate) struct Fields {
    /// The first stands for the root.
    all: Vec<Field>,
    by_path: HashMap<String, usize>,
    /// How many events it has learned from.
    pub events: usize,
    /// Whether they had more fields than it keeps.
    pub is_cut: bool,
    /// Whether there are events that it has not learned from.
    pub is_partial: bool,
}

impl Default for Fields {
    fn default() -> Self {
        Self {
            all: vec![Field::default()],
            by_path: HashMap::new(),
            events: 0,
            is_cut: false,
            is_partial: false,
        }
    }
}

impl Fields {
    pub fn learn(&mut self, event: &Document) {
        self.events += 1;
        self.learn_children(event.root(), 0, &mut String::new());
    }

    fn learn_children(&mut self, parent: Node, parent_id: usize, path: &mut String) {
        let length = path.len();
        for attribute in parent.attributes() {
            path.extend(["/", &path::attribute_step(&attribute)]);
            if let Some(id) = self.meet(parent_id, path, attribute.namespace()) {
                self.all[id].is_attribute = true;
                self.all[id].learn(attribute.value());
            }
            path.truncate(length);
        }
        let mut met = Vec::new();
        for element in parent.children().filter(Node::is_element) {
            path.extend(["/", element.tag_name().name()]);
            if let Some(id) = self.meet(parent_id, path, element.tag_name().namespace()) {
                match met.contains(&id) {
                    true => self.all[id].repeats = true,
                    false => met.push(id),
                }
                if element.first_element_child().is_none() {
                    self.all[id].learn(&crate::xpath::Item::from(element).text());
                }
                self.learn_children(element, id, path);
            }
            path.truncate(length);
        }
    }

    fn meet(&mut self, parent: usize, path: &str, namespace: Option<&str>) -> Option<usize> {
        let id = match self.by_path.get(path) {
            Some(&id) => id,
            None if self.all.len() > MAX_FIELDS || path.len() > LONGEST_PATH => {
                self.is_cut = true;
                return None;
            }
            None => {
                let id = self.all.len();
                self.all.push(Field {
                    path: path.to_owned(),
                    namespace: namespace.map(|uri| shortened(uri, LONGEST_PATH)),
                    ..Field::default()
                });
                self.all[parent].children.push(id);
                self.by_path.insert(path.to_owned(), id);
                id
            }
        };
        let field = &mut self.all[id];
        field.events += usize::from(field.last_event != self.events);
        field.last_event = self.events;
        Some(id)
    }

    /// Whether a field's samples are likely all its values. Those of a name or an ID, which are
    /// seldom seen twice, are not, unless all events were learned from.
    pub(super) fn knows_all_values(&self, field: &Field) -> bool {
        !field.has_more && (!self.is_partial || field.values >= 10 * field.samples.len())
    }

    pub(super) fn root(&self) -> &Field {
        &self.all[0]
    }

    pub(super) fn children<'a>(&'a self, field: &'a Field) -> impl Iterator<Item = &'a Field> {
        field.children.iter().map(|&id| &self.all[id])
    }

    /// As [`path::label`], but naming the payload where events have different ones.
    pub fn label(&self, scope: &str, field: &Field) -> String {
        let in_envelope = self
            .children(self.root())
            .flat_map(|root| self.children(root));
        let has_several = in_envelope.filter(|inner| !inner.is_attribute).count() > 1;
        match scope.is_empty() && has_several {
            true => path::label("/Event", &field.path),
            false => path::label(scope, &field.path),
        }
    }

    pub fn all(&self) -> Vec<&Field> {
        self.within(self.root())
    }

    /// All that is inside a field, each element followed by what is inside it.
    pub fn within<'a>(&'a self, field: &'a Field) -> Vec<&'a Field> {
        let mut children: Vec<&Field> = self.children(field).collect();
        children.sort_by_key(|child| (!child.is_attribute, !child.children.is_empty()));
        let with_theirs = |child| std::iter::once(child).chain(self.within(child));
        children.into_iter().flat_map(with_theirs).collect()
    }

    /// The fields that a step could lead to from some others, whatever its name.
    pub(super) fn reach<'a>(&'a self, from: &[&'a Field], is_deep: bool) -> Vec<&'a Field> {
        let mut reached: Vec<&Field> = match is_deep {
            true => from.iter().flat_map(|field| self.within(field)).collect(),
            false => from.iter().flat_map(|field| self.children(field)).collect(),
        };
        reached.sort_by_key(|field| &field.path);
        reached.dedup_by_key(|field| &field.path);
        reached
    }

    fn find(&self, path: &str) -> Vec<&Field> {
        path::hops(path).fold(vec![self.root()], |from, hop| {
            let mut reached = self.reach(&from, hop.is_deep);
            reached.retain(|field| is_at(field, hop));
            reached
        })
    }

    /// The field that a path leads to, if it is just one. The empty path leads to the root.
    pub fn get(&self, path: &str) -> Option<&Field> {
        match self.find(path)[..] {
            [only] => Some(only),
            _ => None,
        }
    }

    /// Whether no element at `scope` had two nodes at `path`.
    pub(super) fn is_only(&self, scope: &str, path: &str) -> bool {
        let (Some(outer), Some(field)) = (self.get(scope), self.get(path)) else {
            return false;
        };
        let hops = path::hops(&field.path).filter(|hop| hop.end > outer.path.len());
        let mut on_the_way = hops.filter_map(|hop| self.by_path.get(&field.path[..hop.end]));
        on_the_way.all(|&id| !self.all[id].repeats)
    }

    /// The starts of `path`, longer than `scope`, that lead to an element that repeats and has
    /// several things to say of it.
    pub(super) fn repeated_between(&self, scope: &str, path: &str) -> Vec<String> {
        let binds = |start: &&str| {
            self.get(start).is_some_and(|field| {
                let is_about_itself = start.len() == path.len();
                field.repeats
                    && !field.children.is_empty()
                    && !(is_about_itself && field.kind() == Kind::Element)
            })
        };
        let hops = path::hops(path).filter(|hop| hop.end > scope.len());
        let starts = hops.map(|hop| &path[..hop.end]);
        starts.filter(binds).map(str::to_owned).collect()
    }
}

fn is_at(field: &Field, hop: Hop) -> bool {
    field.is_attribute == hop.is_attribute && (hop.name == "*" || field.name() == hop.name)
}
