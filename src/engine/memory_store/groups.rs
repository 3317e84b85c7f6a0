//! Groups and their members, in memory.

use std::collections::{BTreeMap, BTreeSet};

use crate::engine::group::{
    GroupChanges, GroupId, GroupRecord, Member, MemberState, NameInType, StoredGroups, WantedGroups,
};
use crate::model::Id;

#[derive(Default)]
pub(super) struct Groups {
    /// With the keys of each group's members.
    groups: BTreeMap<GroupId, (GroupRecord, BTreeSet<String>)>,
    /// By thing and subscription.
    members: BTreeMap<NameInType, BTreeMap<Id, Member>>,
}

impl Groups {
    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    pub fn records_mut(&mut self) -> impl Iterator<Item = &mut GroupRecord> {
        self.groups.values_mut().map(|(record, _)| record)
    }

    pub fn load(&self, loaded: &mut StoredGroups, wanted: WantedGroups) {
        for thing in wanted.members {
            let members = self
                .members
                .get(&thing)
                .into_iter()
                .flat_map(BTreeMap::values);
            loaded.members.insert(thing, members.cloned().collect());
        }
        for (event_type, name) in wanted.groups {
            let [first, last] = [Id::default(), Id::LAST].map(|subscription| GroupId {
                event_type: event_type.clone(),
                name: name.clone(),
                subscription,
            });
            let groups = self
                .groups
                .range(first..=last)
                .map(|(_, (group, _))| group.clone());
            loaded.groups.insert((event_type, name), groups.collect());
        }
        for group in wanted.matching_keys {
            let matching = self
                .members_of(&group)
                .filter(|one| one.state == MemberState::Matching);
            let keys = matching.map(|one| one.key.clone()).collect();
            loaded.matching_keys.insert(group, keys);
        }
    }

    pub fn write(&mut self, changes: GroupChanges) {
        for group in changes.groups {
            let id = group.id.clone();
            self.groups.entry(id).or_default().0 = group;
        }
        for member in changes.members {
            self.remove(&member);
            self.add(member);
        }
        (changes.removed_members.iter()).for_each(|member| self.remove(member));
        for group in &changes.cleared {
            for mut member in Vec::from_iter(self.members_of(group).cloned()) {
                self.remove(&member);
                if let Some(state) = member.state.cleared() {
                    (member.state, member.last_match) = (state, None);
                    self.add(member);
                }
            }
        }
        for group in &changes.removed {
            let members = Vec::from_iter(self.members_of(group).cloned());
            members.iter().for_each(|member| self.remove(member));
            self.groups.remove(group);
        }
    }

    fn add(&mut self, member: Member) {
        self.groups
            .entry(member.group())
            .or_default()
            .1
            .insert(member.key.clone());
        self.memberships(&member)
            .insert(member.subscription, member);
    }

    /// Takes the thing out of whichever group of the subscription it is in.
    fn remove(&mut self, member: &Member) {
        let stored = self.memberships(member).remove(&member.subscription);
        if let Some((_, keys)) = stored.and_then(|stored| self.groups.get_mut(&stored.group())) {
            keys.remove(&member.key);
        }
    }

    fn memberships(&mut self, member: &Member) -> &mut BTreeMap<Id, Member> {
        let thing = (member.event_type.clone(), member.key.clone());
        self.members.entry(thing).or_default()
    }

    fn members_of<'s>(&'s self, group: &'s GroupId) -> impl Iterator<Item = &'s Member> {
        let keys = self
            .groups
            .get(group)
            .into_iter()
            .flat_map(|(_, keys)| keys);
        keys.filter_map(|key| {
            self.members
                .get(&(group.event_type.clone(), key.clone()))?
                .get(&group.subscription)
        })
    }
}
