//! The groups of subscriptions that have a `group`, and their members.

use std::collections::BTreeMap;

use hashbrown::{HashMap, HashSet};

use super::things::replicas_of;
use crate::engine::StoredThing;
use crate::engine::group::{
    GroupChanges, GroupId, GroupRecord, Grouping, MAX_LISTED_MEMBERS, Member, MemberState,
    NameInType, StoredGroups, WantedGroups,
};
use crate::engine::outages::Outage;
use crate::model::{Id, Time};
use crate::store::db::columns::{Argument, row, stored_as_name};
use crate::store::db::rows::{FromRow, flatten, from_row};
use crate::store::{Db, Error, IncidentRecord, Result, Tx};
use crate::xml::Event;

stored_as_name! { MemberState }
from_row! { Member { event_type, key, subscription, group_name, state, last_match } }
from_row! { GroupId { event_type, name, subscription } }
from_row! { GroupRecord { total, matching, lost, gone, ungrouped, blind_since, due_at; id: flatten } }

const OF_GROUP: &str = "subscription = $1 AND event_type = $2 AND group_name = $3";

fn arguments(group: &GroupId) -> [&dyn Argument; 3] {
    [&group.subscription, &group.event_type, &group.name]
}

impl Db {
    pub(super) async fn load_groups(
        &mut self,
        stored: &mut StoredGroups,
        wanted: WantedGroups,
    ) -> Result<()> {
        if !wanted.groups.is_empty() {
            stored.caught_up_version = self.catch_up().await?.caught_up_version;
        }
        let sql = "SELECT * FROM thing_group_members WHERE event_type = $1 AND key IN (…)";
        let thing_of = |one: &Member| (one.event_type.clone(), one.key.clone());
        (self.load_by_name(sql, wanted.members, thing_of, &mut stored.members)).await?;
        let sql = "SELECT * FROM thing_groups WHERE event_type = $1 AND name IN (…)";
        let name_of = |one: &GroupRecord| (one.id.event_type.clone(), one.id.name.clone());
        (self.load_by_name(sql, wanted.groups, name_of, &mut stored.groups)).await?;
        for group in wanted.matching_keys {
            let keys = self
                .matching_members(&group, 2 * MAX_LISTED_MEMBERS)
                .await?;
            stored.matching_keys.insert(group, keys);
        }
        Ok(())
    }

    async fn load_by_name<T: FromRow>(
        &mut self,
        sql: &str,
        wanted: HashSet<NameInType>,
        name_of: fn(&T) -> NameInType,
        loaded: &mut HashMap<NameInType, Vec<T>>,
    ) -> Result<()> {
        let mut by_type: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for (event_type, name) in &wanted {
            by_type.entry(event_type).or_default().push(name);
        }
        for (event_type, names) in by_type {
            let has_groups = "SELECT 1 FROM thing_groups WHERE event_type = $1 LIMIT 1";
            if self.exists(has_groups, &[&event_type]).await? {
                for record in self.all_by_key(sql, &event_type, &names).await? {
                    loaded.entry(name_of(&record)).or_default().push(record);
                }
            }
        }
        for name in wanted {
            loaded.entry(name).or_default();
        }
        Ok(())
    }

    async fn matching_members(&mut self, group: &GroupId, limit: usize) -> Result<Vec<String>> {
        let sql = format!(
            "SELECT key FROM thing_group_members WHERE {OF_GROUP} AND state = 'matching' ORDER BY key LIMIT $4"
        );
        let [subscription, event_type, name] = arguments(group);
        (self.values(&sql, &[subscription, event_type, name, &(limit as i64)])).await
    }

    /// The event of an incident's group as it is now, with at most `limit` members.
    pub async fn group_event(
        &mut self,
        incident: &IncidentRecord,
        limit: usize,
    ) -> Result<Option<Event>> {
        let group = GroupId {
            event_type: incident.event_type.clone(),
            name: incident.key.clone(),
            subscription: incident.subscription,
        };
        let sql =
            "SELECT * FROM thing_groups WHERE subscription = $1 AND event_type = $2 AND name = $3";
        let record: Option<GroupRecord> = self.optional(sql, &arguments(&group)).await?;
        let keys = self.matching_members(&group, limit).await?;
        Ok(record.map(|record| Event {
            xml: record.event(keys.iter().map(String::as_str)),
            event_type: group.event_type,
            key: group.name,
        }))
    }

    /// For each group that has lost most of its things for want of a value for `by`: the outage of the
    /// source that reports the first of them, and when it began.
    pub async fn group_outages(&mut self) -> Result<Vec<(Outage, Time)>> {
        let sql = format!(
            "SELECT blind.event_type, sources.name, blind.group_rule, min(blind.blind_since) FROM (
                 SELECT g.event_type, s.group_rule, g.blind_since, (
                     SELECT min(key) FROM thing_group_members m
                     WHERE m.subscription = g.subscription AND m.event_type = g.event_type AND m.group_name = g.name
                       AND m.state IN ('ungrouped', 'ungrouped_matching')) AS first_key
                 FROM thing_groups g JOIN subscriptions s ON s.id = g.subscription
                 WHERE g.blind_since IS NOT NULL AND s.group_rule IS NOT NULL) AS blind
             JOIN things ON things.id = (SELECT min(id) FROM {} WHERE leads = 1)
             JOIN sources ON sources.id = things.source
             GROUP BY blind.event_type, sources.name, blind.group_rule",
            replicas_of("blind.event_type", "blind.first_key")
        );
        let rows: Vec<(String, String, String, Time)> = self.all(&sql, &[]).await?;
        let outage = |(event_type, source, group, since): (_, _, String, _)| {
            let field = serde_json::from_str::<Grouping>(&group).ok()?.by;
            Some((
                Outage {
                    event_type,
                    source,
                    field,
                },
                since,
            ))
        };
        Ok(rows.into_iter().filter_map(outage).collect())
    }

    /// The names of the groups that are due, each as a thing without an event.
    pub async fn due_groups(&mut self, now: Time, limit: i64) -> Result<Vec<StoredThing>> {
        let sql = "SELECT DISTINCT event_type, name FROM (
                       SELECT event_type, name FROM thing_groups WHERE due_at <= $1 ORDER BY due_at LIMIT $2) AS due";
        let names: Vec<NameInType> = self.all(sql, &[&now, &limit]).await?;
        let thing = |(event_type, key)| StoredThing {
            id: Id::default(),
            event_type,
            key,
            event: None,
        };
        Ok(names.into_iter().map(thing).collect())
    }
}

impl Tx {
    pub(super) async fn write_groups(&mut self, changes: &GroupChanges) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        // A batch that runs beside others has locked its things, but not their groups.
        if self.is_concurrent() {
            return Err(Error::NeedsExclusiveLock);
        }
        let members = changes.members.iter().map(|one| {
            row![
                one.event_type,
                one.key,
                one.subscription,
                one.group_name,
                one.state,
                one.last_match
            ]
        });
        let sql = "INSERT INTO thing_group_members (event_type, key, subscription, group_name, state, last_match) VALUES (…)
            ON CONFLICT (event_type, key, subscription) DO UPDATE SET group_name = excluded.group_name,
                state = excluded.state, last_match = excluded.last_match";
        self.run_rows(sql, members.collect()).await?;
        for one in &changes.removed_members {
            let sql = "DELETE FROM thing_group_members WHERE event_type = $1 AND key = $2 AND subscription = $3";
            (self.run(sql, &[&one.event_type, &one.key, &one.subscription])).await?;
        }
        let groups = changes.groups.iter().map(|one| {
            let id = &one.id;
            row![
                id.event_type,
                id.name,
                id.subscription,
                one.total,
                one.matching,
                one.lost,
                one.gone,
                one.ungrouped,
                one.blind_since,
                one.due_at
            ]
        });
        let sql = "INSERT INTO thing_groups (event_type, name, subscription, total, matching, lost, gone, ungrouped, blind_since, due_at) VALUES (…)
            ON CONFLICT (event_type, name, subscription) DO UPDATE SET total = excluded.total,
                matching = excluded.matching, lost = excluded.lost, gone = excluded.gone,
                ungrouped = excluded.ungrouped, blind_since = excluded.blind_since, due_at = excluded.due_at";
        self.run_rows(sql, groups.collect()).await?;
        let clear = [
            format!("DELETE FROM thing_group_members WHERE {OF_GROUP} AND state = 'gone'"),
            format!(
                "UPDATE thing_group_members SET last_match = NULL, state = CASE state WHEN 'lost' THEN 'healthy' ELSE 'ungrouped' END
                 WHERE {OF_GROUP} AND state IN ('lost', 'ungrouped_matching')"
            ),
        ];
        let remove = [
            format!("DELETE FROM thing_group_members WHERE {OF_GROUP}"),
            "DELETE FROM thing_groups WHERE subscription = $1 AND event_type = $2 AND name = $3"
                .to_owned(),
        ];
        for (groups, statements) in [(&changes.cleared, clear), (&changes.removed, remove)] {
            for group in groups {
                for sql in &statements {
                    self.run(sql, &arguments(group)).await?;
                }
            }
        }
        Ok(())
    }

    /// Makes the groups due whose subscriptions have just caught up. That also removes those of
    /// subscriptions that are paused or deleted.
    pub async fn wake_groups(&mut self, versions_after: Id, until: Id, now: Time) -> Result<()> {
        let sql = "UPDATE thing_groups SET due_at = $3 WHERE subscription IN (
                       SELECT id FROM subscriptions WHERE version > $1 AND version <= $2)";
        self.run(sql, &[&versions_after, &until, &now]).await
    }
}
