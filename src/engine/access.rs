//! Who may read which events: the `readers` of each type, and what they hide from one owner.

use std::collections::{BTreeMap, BTreeSet};

use super::health;
use crate::model::Limits;
use crate::xml;

/// The type of the events which say that a thing is gone.
pub(crate) const GONE_TYPE: &str = "Gone";

/// The names of groups of users.
pub(crate) type Groups = BTreeSet<String>;

/// All things of a type, or with a key only that one. An aggregate has the readers of the type
/// that it is computed from, so each has a scope of its own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ReadScope {
    pub event_type: String,
    pub key: String,
}

impl ReadScope {
    pub fn of_type(event_type: &str) -> Self {
        Self {
            event_type: event_type.to_owned(),
            key: String::new(),
        }
    }
}

/// The groups that may read each restricted scope.
pub(crate) type Readers = BTreeMap<ReadScope, Groups>;

/// What one user or team may read. The default is everything but the health of sources.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Access {
    /// For admins only, because its error messages can name internal hosts and paths.
    pub reads_health: bool,
    pub hidden: BTreeSet<ReadScope>,
}

impl Access {
    /// An admin reads everything, being able to join any group and to preview any source.
    pub fn of_user(readers: &Readers, is_admin: bool, groups: &Groups) -> Self {
        let is_hidden = |allowed: &Groups| !is_admin && allowed.is_disjoint(groups);
        let hidden = readers.iter().filter(|(_, allowed)| is_hidden(allowed));
        Self {
            reads_health: is_admin,
            hidden: hidden.map(|(scope, _)| scope.clone()).collect(),
        }
    }

    /// A team reads what all its members may, but never the health of sources.
    pub fn of_team(members: impl Iterator<Item = Self>) -> Self {
        Self {
            reads_health: false,
            hidden: members.flat_map(|member| member.hidden).collect(),
        }
    }

    pub fn may_read_type(&self, event_type: &str) -> bool {
        self.may_read_thing(event_type, "")
    }

    /// The type itself, or for a hidden one a type that no source can have. Asking about that gives
    /// the same answer as for a type that does not exist.
    pub fn readable_type<'a>(&self, event_type: &'a str) -> &'a str {
        match self.may_read_type(event_type) {
            true => event_type,
            false => " ",
        }
    }

    pub fn may_read_thing(&self, event_type: &str, key: &str) -> bool {
        let hides = |scope: &ReadScope| {
            scope.event_type == event_type && (scope.key.is_empty() || scope.key == key)
        };
        (self.reads_health || event_type != health::EVENT_TYPE) && !self.hidden.iter().any(hides)
    }

    /// A `Gone` event is for those who may read the thing that is gone.
    pub fn may_read_event(&self, event_type: &str, key: &str, xml: &str) -> bool {
        if event_type != GONE_TYPE || self.hidden.is_empty() {
            return self.may_read_thing(event_type, key);
        }
        let Ok(event) = xml::read::parse(xml, &Limits::default()) else {
            return false;
        };
        let gone = event.root_element().first_element_child();
        gone.and_then(|gone| gone.attribute("Type"))
            .is_some_and(|gone_type| self.may_read_thing(gone_type, key))
    }

    /// The types of which this and `other` may allow different events.
    pub fn types_differing_from<'a>(&'a self, other: &'a Self) -> BTreeSet<&'a str> {
        let scopes = self.hidden.symmetric_difference(&other.hidden);
        let health = (self.reads_health != other.reads_health).then_some(health::EVENT_TYPE);
        (scopes.flat_map(|scope| [&scope.event_type, GONE_TYPE]))
            .chain(health)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::xml::Event;

    fn access(is_admin: bool, groups: &[&str]) -> Access {
        let names = |names: &[&str]| Groups::from_iter(names.iter().map(|name| name.to_string()));
        let aggregate = ReadScope {
            event_type: "Aggregate".into(),
            key: "pay".into(),
        };
        let readers = Readers::from([
            (ReadScope::of_type("R&D"), names(&["lab", "board"])),
            (ReadScope::of_type("Salary"), names(&["finance"])),
            (aggregate, names(&["finance"])),
        ]);
        Access::of_user(&readers, is_admin, &names(groups))
    }

    fn types(access: &Access) -> Vec<&'static str> {
        let all = ["Host", "R&D", "Salary", "Source"].into_iter();
        all.filter(|name| access.may_read_type(name)).collect()
    }

    #[test]
    fn one_group_is_enough_for_a_user_and_a_team_needs_every_member() {
        assert_eq!(types(&access(false, &[])), ["Host"]);
        assert_eq!(types(&access(false, &["board"])), ["Host", "R&D"]);
        assert_eq!(types(&access(true, &[])).len(), 4);
        let members = [
            access(true, &[]),
            access(false, &["lab"]),
            access(false, &["board", "finance"]),
        ];
        let team = Access::of_team(members.into_iter());
        assert_eq!(types(&team), ["Host", "R&D"]);
    }

    #[test]
    fn gone_events_and_aggregates_follow_the_type_that_they_come_from() {
        let outsider = access(false, &[]);
        let reads_gone = |gone_type, key| {
            let event = Event::with_attributes(GONE_TYPE, key, &[("Type", gone_type)]);
            outsider.may_read_event(GONE_TYPE, key, &event.xml)
        };
        assert!(reads_gone("Host", "a") && reads_gone("Aggregate", "load"));
        assert!(!reads_gone("R&D", "a") && !reads_gone("Aggregate", "pay"));
        assert!(outsider.may_read_type("Aggregate"));
        assert!(!outsider.may_read_thing("Aggregate", "pay"));
    }
}
