//! Teams: owners that several users share.

use crate::model::Id;
use crate::store::db::columns::record;
use crate::store::{Db, Result, Tx, User};

#[derive(Clone, Debug)]
pub(crate) struct Team {
    /// Also its ID as an owner.
    pub id: Id,
    pub name: String,
}

record!(Team { id, name });

impl Db {
    pub async fn teams_of(&mut self, user: Id) -> Result<Vec<Team>> {
        self.all("SELECT * FROM teams WHERE id IN (SELECT team FROM members WHERE user_id = $1) ORDER BY id", &[&user]).await
    }

    pub async fn members(&mut self, team: Id) -> Result<Vec<User>> {
        self.all("SELECT * FROM users WHERE id IN (SELECT user_id FROM members WHERE team = $1) ORDER BY id", &[&team]).await
    }

    /// The addresses of the active people behind an owner: the user, or the team's members.
    pub async fn addresses_of(&mut self, owner: Id) -> Result<Vec<String>> {
        self.values(
            "SELECT email AS value FROM users
             WHERE status = 'active' AND (id = $1 OR id IN (SELECT user_id FROM members WHERE team = $1)) ORDER BY id",
            &[&owner],
        )
        .await
    }

    pub async fn is_team(&mut self, owner: Id) -> Result<bool> {
        Ok(!self
            .values::<Id>("SELECT id AS value FROM teams WHERE id = $1", &[&owner])
            .await?
            .is_empty())
    }
}

impl Tx {
    pub async fn put_team(&mut self, team: &Team) -> Result<()> {
        let sql =
            "INSERT INTO teams (id, name) VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET name = $2";
        self.run(sql, &[&team.id, &team.name]).await.map(drop)
    }

    pub async fn add_member(&mut self, team: Id, user: Id) -> Result<()> {
        self.run(
            "INSERT INTO members (team, user_id) VALUES ($1, $2) ON CONFLICT DO NOTHING",
            &[&team, &user],
        )
        .await
        .map(drop)
    }

    pub async fn remove_member(&mut self, team: Id, user: Id) -> Result<()> {
        self.run(
            "DELETE FROM members WHERE team = $1 AND user_id = $2",
            &[&team, &user],
        )
        .await
        .map(drop)
    }

    /// Its row among the owners stays, for the history that names it.
    pub async fn delete_team(&mut self, team: Id) -> Result<()> {
        self.run("DELETE FROM teams WHERE id = $1", &[&team])
            .await
            .map(drop)
    }
}
