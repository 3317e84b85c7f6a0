//! The edits that a user makes to a form.
//!
//! An *address* locates a part by its index at each level: `[2, 0]` is the first part of the group
//! that is the form's third part.

use super::operator::Test;
use super::parts::{Condition, Group, Join, MAX_DEPTH, Part, Reading};
use super::write::earlier_paths;
use crate::explain::builder::{FieldKind, Fields, path};

/// Builds a form that requires each field to equal its value. A measurement with fractions hardly
/// ever has the same value again, so the last value is taken as a threshold if it is one.
pub(crate) fn with_values(values: &[(String, String)], fields: &Fields) -> Group {
    let mut form = Group::default();
    for (position, (field, value)) in (1..).zip(values) {
        let is_threshold = position == values.len()
            && (fields.get(field))
                .is_some_and(|known| known.kind() == FieldKind::Number && known.has_fractions());
        let address = add_condition(&mut form, &[]);
        let address = address.and_then(|address| choose_field(&mut form, &address, field, fields));
        if let Some(condition) = address.and_then(|address| form.condition_at(&address)) {
            condition.values = vec![value.clone()];
            condition.test = match value.is_empty() {
                true => Test::Empty,
                false if is_threshold => Test::AtLeast,
                false => Test::Is,
            };
        }
    }
    form
}

/// Why a condition would compare one element with another's earlier value, if one would.
pub(crate) fn ambiguous_change(form: &Group, fields: &Fields) -> Option<String> {
    let mut paths = earlier_paths(form, "", &Vec::new()).into_iter();
    paths.find_map(|(condition, earlier)| {
        let repeated = fields.repeated_between("", &condition.field);
        let name = path::last_name(repeated.last().filter(|_| earlier == condition.field)?);
        Some(format!(
            "A thing can have several of {name}. Say which is to be compared with its earlier value: add a condition on this {name} with “is”."
        ))
    })
}

/// Appends a blank condition to a group, and returns the condition's address.
pub(crate) fn add_condition(form: &mut Group, address: &[usize]) -> Option<Vec<usize>> {
    let parts = &mut form.group_at(address)?.parts;
    parts.push(Part::Condition(Condition::default()));
    Some([address, &[parts.len() - 1]].concat())
}

/// Appends a subgroup with the opposite join, and returns the address of its blank condition.
pub(crate) fn add_group(form: &mut Group, address: &[usize]) -> Option<Vec<usize>> {
    let outer = form
        .group_at(address)
        .filter(|_| address.len() + 1 < MAX_DEPTH)?;
    let join = match outer.join {
        Join::All => Join::Any,
        Join::Any | Join::None => Join::All,
    };
    outer.parts.push(Part::Group(Group::of(join, Vec::new())));
    let inner = [address, &[outer.parts.len() - 1]].concat();
    add_condition(form, &inner)
}

/// Removes a part, and the groups that this leaves empty.
pub(crate) fn remove(form: &mut Group, address: &[usize]) {
    let Some((&index, outer)) = address.split_last() else {
        return;
    };
    if let Some(group) = form.group_at(outer).filter(|g| index < g.parts.len()) {
        group.parts.remove(index);
        if group.parts.is_empty() {
            remove(form, outer);
        }
    }
}

/// Sets a condition's field, and returns the condition's new address. If the field is inside a
/// repeated element, the condition moves into that element's group, which is created if need
/// be.
pub(crate) fn choose_field(
    form: &mut Group,
    address: &[usize],
    field: &str,
    fields: &Fields,
) -> Option<Vec<usize>> {
    let mut condition = form.condition_at(address)?.clone();
    set_field(&mut condition, field, fields);
    let (&index, outer) = address.split_last()?;
    let scope = form.scope_at(outer);
    let mut elements = fields.repeated_between(&scope, field);
    elements.truncate(MAX_DEPTH.saturating_sub(address.len()));
    let group = form.group_at(outer)?;
    group.parts.remove(index);
    let inner = insert_condition(group, condition, &elements, index);
    Some([outer, &inner].concat())
}

/// Wraps each condition on a repeated element in a group for that element, so that the user can
/// add more conditions to it. The form's meaning does not change.
pub(crate) fn group_repeated(form: &mut Group, fields: &Fields) {
    group_repeated_within(form, "", fields, 1);
}

fn group_repeated_within(form: &mut Group, outer: &str, fields: &Fields, depth: usize) {
    let scope = form.scope(outer).to_owned();
    for part in &mut form.parts {
        if let Part::Condition(condition) = part
            && !condition.test.is_negative()
            && depth < MAX_DEPTH
            && let Some(element) = fields.repeated_between(&scope, &condition.field).first()
        {
            *part = Part::Group(Group::on(element, vec![part.clone()]));
        }
        if let Part::Group(group) = part {
            group_repeated_within(group, &scope, fields, depth + 1);
        }
    }
}

fn insert_condition(
    form: &mut Group,
    condition: Condition,
    elements: &[String],
    index: usize,
) -> Vec<usize> {
    let Some((element, deeper)) = elements.split_first() else {
        form.parts.insert(index, Part::Condition(condition));
        return vec![index];
    };
    // A second condition on the same field starts a new group, since it is about another
    // occurrence, such as a second metric.
    let has_room = |group: &Group| {
        group.element.as_ref() == Some(element)
            && (group.join, group.is_absent) == (Join::All, false)
            && !group.parts.iter().any(
                |part| matches!(part, Part::Condition(other) if other.field == condition.field),
            )
    };
    let existing = form.parts.iter().rposition(|part| {
        form.join == Join::All && matches!(part, Part::Group(group) if has_room(group))
    });
    let at = existing.unwrap_or_else(|| {
        let group = Group::on(element, Vec::new());
        form.parts.insert(index, Part::Group(group));
        index
    });
    let mut address = vec![at];
    if let Part::Group(group) = &mut form.parts[at] {
        address.extend(insert_condition(
            group,
            condition,
            deeper,
            group.parts.len(),
        ));
    }
    address
}

/// Sets the condition's field, and adapts its test and reading to the field's kind. The typed values
/// stay if the test still takes such values.
fn set_field(condition: &mut Condition, path: &str, fields: &Fields) {
    let field = fields.get(path);
    let kind = field.map_or(FieldKind::Text, |field| field.kind());
    let tests = field.map_or_else(|| kind.tests(), |field| field.tests());
    if condition.field.is_empty() || !tests.contains(&condition.test) {
        if tests[0].operands() != condition.test.operands() {
            condition.values.clear();
        }
        condition.test = tests[0];
    }
    condition.reading = match field {
        Some(field) if field.is_padded && kind != FieldKind::Number => Reading::Trimmed,
        _ if kind == FieldKind::Number => Reading::Number,
        _ => Reading::Exact,
    };
    path.clone_into(&mut condition.field);
}
