//! What a user does to a form. A part is addressed by its index in each group on the way to it.

use super::{Condition, DEEPEST, Group, Join, Part, Reading, Takes, Test};
use crate::explain::builder::{Fields, Kind, path};

impl Group {
    /// A form that asks for these values of these fields.
    pub fn with_values(values: &[(String, String)], fields: &Fields) -> Self {
        let mut form = Self::default();
        for (field, value) in values {
            form.parts.push(Part::Condition(Condition::default()));
            let address = form.choose(&[form.parts.len() - 1], field, fields);
            if let Some(condition) = address.and_then(|address| form.condition_at(&address)) {
                condition.values = vec![value.clone()];
                condition.test = match value.is_empty() {
                    true => Test::Empty,
                    false => Test::Is,
                };
            }
        }
        form
    }

    /// Appends a blank condition to a group, and gives its address.
    pub fn add_condition(&mut self, group: &[usize]) -> Option<Vec<usize>> {
        let parts = &mut self.group_at(group)?.parts;
        parts.push(Part::Condition(Condition::default()));
        Some([group, &[parts.len() - 1]].concat())
    }

    /// Appends a group of the other kind, and gives the address of its blank condition.
    pub fn add_group(&mut self, group: &[usize]) -> Option<Vec<usize>> {
        let outer = self.group_at(group).filter(|_| group.len() + 1 < DEEPEST)?;
        let join = match outer.join {
            Join::All => Join::Any,
            Join::Any | Join::None => Join::All,
        };
        outer.parts.push(Part::Group(Self::of(join, Vec::new())));
        let inner = [group, &[outer.parts.len() - 1]].concat();
        self.add_condition(&inner)
    }

    /// Removes a part, and the groups that this leaves empty.
    pub fn remove(&mut self, address: &[usize]) {
        let Some((&index, outer)) = address.split_last() else {
            return;
        };
        if let Some(group) = self.group_at(outer).filter(|g| index < g.parts.len()) {
            group.parts.remove(index);
            if group.parts.is_empty() {
                self.remove(outer);
            }
        }
    }

    /// Sets the field of a condition, and gives the address that the condition then has: one on a
    /// repeated element joins the group that speaks of that element, or starts one.
    pub fn choose(
        &mut self,
        address: &[usize],
        field: &str,
        fields: &Fields,
    ) -> Option<Vec<usize>> {
        let mut condition = self.condition_at(address)?.clone();
        condition.suit(field, fields);
        let (&index, outer) = address.split_last()?;
        let scope = self.scope_at(outer);
        let mut elements = fields.repeated_between(&scope, field);
        elements.truncate(DEEPEST.saturating_sub(address.len()));
        let group = self.group_at(outer)?;
        group.parts.remove(index);
        let inner = group.place(condition, &elements, index);
        Some([outer, &inner].concat())
    }

    /// Shows each condition on a repeated element in a group of its own, which more can join.
    /// The meaning stays.
    pub fn frame(&mut self, fields: &Fields) {
        self.frame_within("", fields, 1);
    }

    fn frame_within(&mut self, outer: &str, fields: &Fields, depth: usize) {
        let scope = self.scope(outer).to_owned();
        for part in &mut self.parts {
            if let Part::Condition(condition) = part
                && !condition.test.is_negative()
                && depth < DEEPEST
                && let Some(element) = fields.repeated_between(&scope, &condition.field).first()
            {
                *part = Part::Group(Self::on(element, vec![part.clone()]));
            }
            if let Part::Group(group) = part {
                group.frame_within(&scope, fields, depth + 1);
            }
        }
    }

    fn place(&mut self, condition: Condition, elements: &[String], index: usize) -> Vec<usize> {
        let Some((element, deeper)) = elements.split_first() else {
            self.parts.insert(index, Part::Condition(condition));
            return vec![index];
        };
        // A field that the group has already starts another: a second metric, by its name.
        let has_room = |group: &Group| {
            group.element.as_ref() == Some(element)
                && (group.join, group.is_absent) == (Join::All, false)
                && !group.parts.iter().any(
                    |part| matches!(part, Part::Condition(other) if other.field == condition.field),
                )
        };
        let fellow = self.parts.iter().rposition(|part| {
            self.join == Join::All && matches!(part, Part::Group(group) if has_room(group))
        });
        let at = fellow.unwrap_or_else(|| {
            let group = Self::on(element, Vec::new());
            self.parts.insert(index, Part::Group(group));
            index
        });
        let mut address = vec![at];
        if let Part::Group(group) = &mut self.parts[at] {
            address.extend(group.place(condition, deeper, group.parts.len()));
        }
        address
    }

    fn group_at(&mut self, address: &[usize]) -> Option<&mut Self> {
        address
            .iter()
            .try_fold(self, |group, &index| match group.parts.get_mut(index)? {
                Part::Group(inner) => Some(inner),
                Part::Condition(_) => None,
            })
    }

    fn condition_at(&mut self, address: &[usize]) -> Option<&mut Condition> {
        let (&index, outer) = address.split_last()?;
        match self.group_at(outer)?.parts.get_mut(index)? {
            Part::Condition(condition) => Some(condition),
            Part::Group(_) => None,
        }
    }

    fn scope_at(&mut self, address: &[usize]) -> String {
        let mut elements = (0..=address.len())
            .rev()
            .filter_map(|length| self.group_at(&address[..length])?.element.clone());
        elements.next().unwrap_or_default()
    }
}

impl Condition {
    /// Takes a field, and a test that is of use for it.
    fn suit(&mut self, path: &str, fields: &Fields) {
        let field = fields.get(path);
        let kind = field.map_or(Kind::Text, |field| field.kind());
        if self.field.is_empty() || !kind.tests().contains(&self.test) {
            self.test = kind.tests()[0];
        }
        if path::last_name(&self.field) != path::last_name(path) {
            self.values.clear();
        }
        self.reading = match field {
            Some(field) if field.is_padded && kind != Kind::Number => Reading::Trimmed,
            _ if kind == Kind::Number => Reading::Number,
            _ => Reading::Exact,
        };
        path.clone_into(&mut self.field);
    }
}

impl Kind {
    /// The tests on offer for such a field, starting with the likeliest.
    pub fn tests(self) -> Vec<Test> {
        let is_of_use = |test: &Test| match (self, test.takes()) {
            (Self::Element, _) => matches!(test, Test::Exists | Test::Missing),
            (Self::Time, Takes::Number | Takes::Range) => false,
            (Self::Text | Self::Number, Takes::Duration) => false,
            _ => true,
        };
        let mut tests: Vec<Test> = Test::ALL.into_iter().filter(is_of_use).collect();
        if matches!(self, Self::Time | Self::UnixTime) {
            tests.sort_by_key(|test| test.takes() != Takes::Duration);
        }
        tests
    }
}
