//! The schema of an event type, inferred from sample events.
//!
//! [`Fields`] is a tree with one [`Field`] for each element or attribute path. After learning
//! `<Host load="2"/>` and `<Host load="7"/>`, it knows that `/Host/@load` is a number from 2 to 7.
//! The builder fills its menus and suggests values from this.

#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::HashMap;

use strum::VariantArray;

use super::form::{MATCH_ALL, Operands, Test};
use super::path::{self, PathStep};
use super::text::shortened;
use crate::xml::{Document, Node};
use crate::xpath::{Point, normalize_space, read_number, read_time};

/// These limits keep one `Fields` under about 20 MB, whatever the events contain.
const MAX_FIELDS: usize = 600;
const MAX_SAMPLES: usize = 200;
const MAX_SAMPLE_LENGTH: usize = 120;
const MAX_PATH_LENGTH: usize = 1000;

/// From 2001 to 2065, in Unix seconds.
const LIKELY_TIMES: std::ops::Range<f64> = 1e9..3e9;

/// The data type that fits all values of a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = Kind)]
pub(crate) enum FieldKind {
    /// An element that only contains other nodes.
    Element,
    Text,
    Number,
    Time,
    /// Numbers that could all be Unix seconds.
    UnixTime,
}

impl FieldKind {
    /// The tests to offer for a field of this kind, the most likely first.
    pub fn tests(self) -> Vec<Test> {
        let applies = |test: &Test| match (self, test.operands()) {
            (_, Operands::Place | Operands::Radius) => false,
            (Self::Element, _) => matches!(test, Test::Exists | Test::Missing),
            (Self::Time, Operands::Number | Operands::Range) => false,
            (Self::Text | Self::Number, Operands::Duration) => false,
            (_, Operands::Change | Operands::Forecast) => self == Self::Number,
            _ => true,
        };
        let mut tests: Vec<Test> = Test::VARIANTS.iter().copied().filter(applies).collect();
        if matches!(self, Self::Time | Self::UnixTime) {
            tests.sort_by_key(|test| test.operands() != Operands::Duration);
        }
        tests
    }
}

/// An element or an attribute at one path.
#[derive(Debug, Default)]
pub(crate) struct Field {
    pub path: String,
    /// The namespace of the first node seen at this path.
    pub namespace: Option<String>,
    pub is_attribute: bool,
    /// Whether it occurred more than once under one parent.
    pub repeats: bool,
    /// Whether some value had extra white space, which a user would not type.
    pub is_padded: bool,
    /// The number of events that had this field.
    pub events: usize,
    /// Whether some values did not fit among the samples.
    pub has_more: bool,
    /// The min and max of the numeric values.
    pub range: Option<(f64, f64)>,
    /// The first value seen, truncated.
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

    pub fn kind(&self) -> FieldKind {
        let is_time = |(min, max)| LIKELY_TIMES.contains(&min) && LIKELY_TIMES.contains(&max);
        match self.values {
            0 if self.children.is_empty() => FieldKind::Text,
            0 => FieldKind::Element,
            all if all == self.numbers && self.range.is_some_and(is_time) => FieldKind::UnixTime,
            all if all == self.numbers => FieldKind::Number,
            all if all == self.times => FieldKind::Time,
            _ => FieldKind::Text,
        }
    }

    /// The tests of its kind, after any test for the place or the area that it holds.
    pub fn tests(&self) -> Vec<Test> {
        if self.path == MATCH_ALL {
            return vec![Test::Changes];
        }
        let is_area = ["area", "polygon", "circle", "box", "posList"].contains(&self.name());
        let is_area =
            is_area && self.range.is_none() && !self.example.contains(char::is_alphabetic);
        let is_point = Point::read(&self.example).is_some() && self.example.contains('.');
        let of_places = [
            is_area.then_some(Test::Covers),
            is_point.then_some(Test::Near),
        ];
        of_places
            .into_iter()
            .flatten()
            .chain(self.kind().tests())
            .collect()
    }

    /// Whether some sampled value is a number that is not whole.
    pub fn has_fractions(&self) -> bool {
        (self.samples.keys()).any(|value| read_number(value, false).fract().abs() > 0.0)
    }

    /// The sampled values, most frequent first.
    pub fn samples(&self) -> Vec<&str> {
        let mut samples: Vec<_> = self.samples.iter().collect();
        samples.sort_by_key(|(value, count)| (std::cmp::Reverse(**count), *value));
        samples.into_iter().map(|(value, _)| &**value).collect()
    }

    /// Values to suggest for a test. For a substring test, the list starts with the prefixes or
    /// suffixes that some but not all values share, such as the domains of hosts.
    pub fn suggestions(&self, test: Test) -> Vec<&str> {
        let samples = self.samples();
        let mut counts: HashMap<&str, usize> = HashMap::new();
        for sample in samples.iter().filter(|_| self.kind() == FieldKind::Text) {
            for (at, separator) in sample.match_indices(['.', '-', '_', '/', '@', ':']) {
                let part = match test {
                    Test::StartsWith => &sample[..at + 1],
                    Test::Contains | Test::Lacks | Test::EndsWith
                        if matches!(separator, "." | "@") =>
                    {
                        &sample[at..]
                    }
                    _ => continue,
                };
                *counts.entry(part).or_default() += 1;
            }
        }
        let is_distinctive = |(_, count): &(&str, usize)| (2..samples.len()).contains(count);
        let mut parts: Vec<_> = counts.into_iter().filter(is_distinctive).collect();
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
            self.example = shortened(&value, MAX_SAMPLE_LENGTH);
        }
        self.is_padded |= value != written;
        let number = read_number(&value, false);
        if number.is_finite() {
            let (min, max) = self.range.unwrap_or((number, number));
            self.range = Some((min.min(number), max.max(number)));
            self.numbers += usize::from(!is_identifier(&value));
        } else if self.times == self.values && read_time(&value).is_some() {
            self.times += 1;
        }
        self.values += 1;
        if let Some(count) = self.samples.get_mut(&*value) {
            *count += 1;
        } else if self.samples.len() < MAX_SAMPLES && value.len() <= MAX_SAMPLE_LENGTH {
            self.samples.insert(value.into(), 1);
        } else {
            self.has_more = true;
        }
    }
}

/// Whether the value is digits that a number would not preserve: `007`, or an ID too long for a
/// float.
fn is_identifier(value: &str) -> bool {
    value.bytes().all(|byte| byte.is_ascii_digit())
        && (value.len() > 15 || value.len() > 1 && value.starts_with('0'))
}

/// A tree of fields.
#[derive(Debug)]
pub(crate) struct Fields {
    /// Index 0 is the document's root.
    all: Vec<Field>,
    by_path: HashMap<String, usize>,
    /// The number of events learned from.
    pub events: usize,
    /// Whether fields were left out because of the limits.
    pub is_truncated: bool,
    /// Whether it has learned from only a sample of the type's events.
    pub is_partial: bool,
}

impl Default for Fields {
    fn default() -> Self {
        Self {
            all: vec![Field::default()],
            by_path: HashMap::new(),
            events: 0,
            is_truncated: false,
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
            if let Some(id) = self.record(parent_id, path, attribute.namespace()) {
                self.all[id].is_attribute = true;
                self.all[id].learn(attribute.value());
            }
            path.truncate(length);
        }
        let mut seen = Vec::new();
        for element in parent.children().filter(Node::is_element) {
            path.extend(["/", element.tag_name().name()]);
            if let Some(id) = self.record(parent_id, path, element.tag_name().namespace()) {
                match seen.contains(&id) {
                    true => self.all[id].repeats = true,
                    false => seen.push(id),
                }
                if element.first_element_child().is_none() {
                    self.all[id].learn(&crate::xpath::Item::from(element).text());
                }
                self.learn_children(element, id, path);
            }
            path.truncate(length);
        }
    }

    fn record(&mut self, parent: usize, path: &str, namespace: Option<&str>) -> Option<usize> {
        let id = match self.by_path.get(path) {
            Some(&id) => id,
            None if self.all.len() > MAX_FIELDS || path.len() > MAX_PATH_LENGTH => {
                self.is_truncated = true;
                return None;
            }
            None => {
                let id = self.all.len();
                self.all.push(Field {
                    path: path.to_owned(),
                    namespace: namespace.map(|uri| shortened(uri, MAX_PATH_LENGTH)),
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

    /// Whether a field's samples probably cover all its values. If only some events were learned
    /// from, that requires the values to repeat often, which names and IDs do not.
    pub(super) fn knows_all_values(&self, field: &Field) -> bool {
        !field.has_more && (!self.is_partial || field.values >= 10 * field.samples.len())
    }

    pub(super) fn root(&self) -> &Field {
        &self.all[0]
    }

    pub(super) fn children<'a>(&'a self, field: &'a Field) -> impl Iterator<Item = &'a Field> {
        field.children.iter().map(|&id| &self.all[id])
    }

    /// Like [`path::label`], but includes the payload's name if the events have different payloads.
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

    /// A field's descendants, in depth-first order.
    pub fn within<'a>(&'a self, field: &'a Field) -> Vec<&'a Field> {
        let mut children: Vec<&Field> = self.children(field).collect();
        children.sort_by_key(|child| (!child.is_attribute, !child.children.is_empty()));
        let with_theirs = |child| std::iter::once(child).chain(self.within(child));
        children.into_iter().flat_map(with_theirs).collect()
    }

    /// The children of the fields in `from`, or with `is_deep` their descendants.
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
        path::steps(path).fold(vec![self.root()], |from, step| {
            let mut reached = self.reach(&from, step.is_deep);
            reached.retain(|field| is_at(field, step));
            reached
        })
    }

    /// The field at a path, or `None` if there is none or several. The empty path is the root.
    pub fn get(&self, path: &str) -> Option<&Field> {
        match self.find(path)[..] {
            [only] => Some(only),
            _ => None,
        }
    }

    /// Whether `path` never selected more than one node within an element at `scope`.
    pub(super) fn is_only(&self, scope: &str, path: &str) -> bool {
        let (Some(outer), Some(field)) = (self.get(scope), self.get(path)) else {
            return false;
        };
        let steps = path::steps(&field.path).filter(|step| step.end > outer.path.len());
        let mut on_the_way = steps.filter_map(|step| self.by_path.get(&field.path[..step.end]));
        on_the_way.all(|&id| !self.all[id].repeats)
    }

    /// The prefixes of `path`, longer than `scope`, that end at a repeated element with fields of
    /// its own. Conditions inside such an element need a group to apply to the same occurrence.
    pub(super) fn repeated_between(&self, scope: &str, path: &str) -> Vec<String> {
        let needs_group = |start: &&str| {
            self.get(start).is_some_and(|field| {
                let is_last_step = start.len() == path.len();
                field.repeats
                    && !field.children.is_empty()
                    && !(is_last_step && field.kind() == FieldKind::Element)
            })
        };
        let steps = path::steps(path).filter(|step| step.end > scope.len());
        let starts = steps.map(|step| &path[..step.end]);
        starts.filter(needs_group).map(str::to_owned).collect()
    }
}

fn is_at(field: &Field, step: PathStep) -> bool {
    field.is_attribute == step.is_attribute && (step.name == "*" || field.name() == step.name)
}
