//! The groups that may read each type, and what that leaves each owner.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::engine::{Access, Groups, ReadScope, Readers, Rule};
use crate::model::Id;
use crate::store::db::columns::columns;
use crate::store::db::rows::{flatten, from_row};
use crate::store::{Db, Result, Tx, User, UserStatus};

struct ReadersRow {
    scope: ReadScope,
    groups: Groups,
}

from_row! { ReadScope { event_type, key } }
from_row! { ReadersRow { ; scope: flatten, groups: |row| row.get("group_names") } }

struct Member {
    team: Id,
    user: User,
}

from_row! { Member { team; user: flatten } }

impl Db {
    pub async fn readers(&mut self) -> Result<Readers> {
        let rows: Vec<ReadersRow> = self.all("SELECT * FROM readers", &[]).await?;
        Ok(Readers::from_iter(
            rows.into_iter().map(|row| (row.scope, row.groups)),
        ))
    }

    /// The IDs of all users and teams.
    pub async fn all_owners(&mut self) -> Result<Vec<Id>> {
        let sql = "SELECT id FROM users UNION ALL SELECT id FROM teams";
        self.values(sql, &[]).await
    }

    pub async fn access_of(&mut self, owner: Id) -> Result<Access> {
        let mut found = self.access_of_each(&[owner]).await?;
        Ok(found.remove(&owner).unwrap_or_default())
    }

    /// What each of these owners may read. An owner that nobody acts for counts as one in no group.
    pub async fn access_of_each(&mut self, owners: &[Id]) -> Result<BTreeMap<Id, Access>> {
        let readers = self.readers().await?;
        let of_user = |user: &User| Access::of_user(&readers, user.admin, &user.groups);
        let nobody = Access::of_user(&readers, false, &Groups::new());
        let mut access = BTreeMap::from_iter(owners.iter().map(|id| (*id, nobody.clone())));
        let owners = Vec::from_iter(access.keys().copied());
        let sql = "SELECT * FROM users WHERE id IN (…)";
        let users: Vec<User> = self.all_in(sql, &[], &owners).await?;
        access.extend(users.iter().map(|user| (user.id, of_user(user))));
        // A disabled member sees nothing, and so must not cost the team its access.
        let sql = "SELECT m.team, u.* FROM members m JOIN users u ON u.id = m.user_id
                   WHERE m.team IN (…) AND u.status = $1 ORDER BY m.team";
        let members: Vec<Member> = self.all_in(sql, &[&UserStatus::Active], &owners).await?;
        for team in members.chunk_by(|a, b| a.team == b.team) {
            let members = team.iter().map(|member| of_user(&member.user));
            access.insert(team[0].team, Access::of_team(members));
        }
        Ok(access)
    }

    pub(super) async fn fill_in_access(&mut self, rules: &mut [Rule]) -> Result<()> {
        if rules.is_empty() {
            return Ok(());
        }
        // Without restrictions a batch is spared the queries for users and members.
        let access = match self.readers().await?.is_empty() {
            true => BTreeMap::from_iter(rules.iter().map(|rule| {
                let reads_health = rule.owner_is_admin;
                let hidden = BTreeSet::new();
                (
                    rule.owner,
                    Access {
                        reads_health,
                        hidden,
                    },
                )
            })),
            false => {
                let owners = Vec::from_iter(rules.iter().map(|rule| rule.owner));
                self.access_of_each(&owners).await?
            }
        };
        let shared = BTreeMap::from_iter(access.into_iter().map(|(id, one)| (id, Arc::new(one))));
        for rule in rules {
            rule.access = shared[&rule.owner].clone();
        }
        Ok(())
    }
}

impl Tx {
    /// With `None`, every user may read the scope.
    pub async fn put_readers(&mut self, scope: &ReadScope, groups: Option<&Groups>) -> Result<()> {
        let Some(groups) = groups else {
            let sql = "DELETE FROM readers WHERE event_type = $1 AND key = $2";
            return self.run(sql, &[&scope.event_type, &scope.key]).await;
        };
        let (fixed, updated) = (
            columns! { scope { event_type, key } },
            columns! { ; group_names = groups },
        );
        self.upsert("readers", "event_type, key", fixed, updated)
            .await
    }
}
