//! Guesses what a user meant by comparing their paths and values with the learned fields.

use super::likely::same_answer;
use crate::explain::builder::form::Reading;
use crate::explain::builder::{Condition, Field, FieldKind, Fields, Operands, Test};
use crate::model::nearest;
use crate::xpath::syntax::{Axis, Expr, NameTest, Namespace, NodeTest};
use crate::xpath::{read_number, read_time};

/// Explains the first step of `path` that matches no known field, if there is one.
pub(super) fn for_path(path: &Expr, fields: &Fields) -> Option<String> {
    let Expr::Path(path) = path else {
        return None;
    };
    let (mut at, mut follows_any_depth) = (vec![fields.root()], false);
    for step in &path.steps {
        if step.is_all(Axis::DescendantOrSelf) {
            follows_any_depth = true;
            continue;
        }
        if step.is_all(Axis::Parent) {
            let parent = |field: &&Field| fields.get(field.path.rsplit_once('/')?.0);
            at = at.iter().filter_map(parent).collect();
            continue;
        }
        let (NodeTest::Name(name), Axis::Child | Axis::Descendant | Axis::Attribute) =
            (&step.test, step.axis)
        else {
            return None;
        };
        let is_deep = std::mem::take(&mut follows_any_depth) || step.axis == Axis::Descendant;
        let wanted = NameStep {
            name,
            is_attribute: step.axis == Axis::Attribute,
        };
        let near = fields.reach(&at, is_deep);
        at = near.iter().copied().filter(|f| wanted.is(f)).collect();
        if at.is_empty() {
            return Some(wanted.hint(&near, fields));
        }
    }
    None
}

struct NameStep<'a> {
    name: &'a NameTest,
    is_attribute: bool,
}

impl NameStep<'_> {
    fn is(&self, field: &Field) -> bool {
        field.is_attribute == self.is_attribute
            && self.name.accepts(field.namespace.as_deref(), field.name())
    }

    fn hint(&self, near: &[&Field], fields: &Fields) -> String {
        let local = self.name.local.as_deref().unwrap_or("*");
        let written = step(self.is_attribute, &self.name.to_string());
        let mut same_name = near.iter().filter(|field| field.name() == local);
        if let Some(field) = (same_name.clone()).find(|f| f.is_attribute == self.is_attribute) {
            return self.wrong_namespace(field);
        }
        if let Some(field) = same_name.next() {
            let kind = if self.is_attribute {
                "element"
            } else {
                "attribute"
            };
            let right = step(field.is_attribute, local);
            return format!("{local} is an {kind}: write {right} instead of {written}.");
        }
        let everywhere = fields.all();
        if let Some(field) = everywhere.iter().find(|field| field.name() == local) {
            return format!("{written} is not at that place, but at {}.", field.path);
        }
        if let Some(field) = most_similar(local, near) {
            let right = step(field.is_attribute, field.name());
            return format!("Nothing is named {written} there. Did you mean {right}?");
        }
        match most_similar(local, &everywhere) {
            Some(field) => format!("Nothing is named {written}. Did you mean {}?", field.path),
            None => format!("Nothing is named {written}."),
        }
    }

    fn wrong_namespace(&self, field: &Field) -> String {
        let name = field.name();
        let actual = match &field.namespace {
            Some(uri) => format!("the namespace {uri}"),
            None => "no namespace".to_owned(),
        };
        match &self.name.namespace {
            Namespace::Bound(binding) => {
                let remedy = match field.is_attribute && field.namespace.is_some() {
                    true => "Bind the prefix to that namespace",
                    false => "Leave the prefix out",
                };
                let (prefix, uri) = (&binding.prefix, &binding.uri);
                format!("{name} is in {actual}, but {prefix} stands for {uri}. {remedy}.")
            }
            _ => format!("{name} is in {actual}. Write it with a prefix that is bound to that."),
        }
    }
}

fn step(is_attribute: bool, name: &str) -> String {
    format!("{}{name}", if is_attribute { "@" } else { "" })
}

fn most_similar<'a>(name: &str, fields: &[&'a Field]) -> Option<&'a Field> {
    let likely = nearest(name, fields.iter().map(|field| field.name()))?;
    fields.iter().copied().find(|field| field.name() == likely)
}

/// Describes the likely mistake in a condition that no learned value could satisfy.
pub(super) fn for_mistake(condition: &Condition, fields: &Fields) -> Option<String> {
    let field = fields.get(&condition.field)?;
    let example = Some(&field.example).filter(|example| !example.is_empty())?;
    match condition.test.operands() {
        Operands::Duration if field.range.is_none() && read_time(example).is_none() => Some(
            format!("It holds no times, but values such as “{example}”."),
        ),
        Operands::Number | Operands::Range if field.range.is_none() => Some(format!(
            "It holds no numbers, but values such as “{example}”."
        )),
        Operands::Text | Operands::Texts if field.kind() == FieldKind::Text => {
            for_text(condition, field).map(|(hint, _)| hint)
        }
        Operands::Text if condition.test == Test::Is && field.kind() == FieldKind::Number => {
            let is_text = read_number(condition.value(0), false).is_nan();
            is_text.then(|| format!("It holds only numbers, such as {example}."))
        }
        _ => None,
    }
}

/// A hint about a text that none of the field's values fits, with the value that was probably meant.
pub(super) fn for_text<'f>(
    condition: &Condition,
    field: &'f Field,
) -> Option<(String, Option<&'f str>)> {
    let (samples, wanted) = (field.samples(), condition.given().next()?);
    let is_equality = match condition.test {
        _ if condition.is_caseless() => return None,
        Test::Is => true,
        Test::OneOf if condition.given().skip(1).all(|v| !samples.contains(&v)) => true,
        Test::Contains | Test::StartsWith | Test::EndsWith => false,
        _ => return None,
    };
    if is_equality && samples.contains(&wanted) {
        let hint = "The values have white space around them: compare normalize-space() of them.";
        let is_missed = field.is_padded && condition.reading != Reading::Trimmed;
        return is_missed.then(|| (hint.into(), None));
    }
    let listed = Vec::from_iter(
        wanted
            .split([',', ';', '|'])
            .flat_map(|part| part.split(" or ")),
    );
    let is_list = listed.len() > 1 && listed.iter().any(|part| samples.contains(&part.trim()));
    if is_list && !samples.iter().any(|sample| sample.contains(wanted)) {
        let hint =
            "For several values, give each its own box under “is one of”, or its own condition.";
        return Some((hint.into(), None));
    }
    let offer = |likely: &'f str| (format!("Did you mean “{likely}”?"), Some(likely));
    let has_it = |sample: &&str| sample.contains(wanted);
    let nearly_is = |sample: &&str| has_it(sample) && sample.len() <= wanted.len() + 2;
    let close = (samples.iter().copied().find(nearly_is)).or_else(|| same_answer(wanted, field));
    if let Some(likely) = close.filter(|_| is_equality) {
        return Some(offer(likely));
    }
    if samples.iter().any(has_it) {
        let hint = format!("Some values contain “{wanted}”: try “contains”.");
        return is_equality.then_some((hint, None));
    }
    let folded = wanted.trim().to_lowercase();
    if let Some(&sample) = samples.iter().find(|s| s.to_lowercase().contains(&folded)) {
        let hint = format!("Capitals and spaces matter: there is “{sample}”.");
        return Some((hint, (sample.to_lowercase() == folded).then_some(sample)));
    }
    nearest(wanted, field.suggestions(condition.test)).map(offer)
}

/// Summarizes the learned values of a condition's field.
pub(super) fn values_seen(condition: &Condition, fields: &Fields) -> Option<String> {
    let field = fields.get(&condition.field)?;
    let samples = field.samples();
    Some(
        match field.range.filter(|_| field.kind() == FieldKind::Number) {
            _ if field.example.is_empty() || condition.test.operands() == Operands::Nothing => {
                return None;
            }
            Some((min, max)) if min == max => format!("The only value seen is {min}."),
            Some((min, max)) => format!("The values seen run from {min} to {max}."),
            None if samples.is_empty() => format!("It has values such as “{}”.", field.example),
            None => {
                let few = &samples[..samples.len().min(3)];
                format!("It has values such as “{}”.", few.join("”, “"))
            }
        },
    )
}
