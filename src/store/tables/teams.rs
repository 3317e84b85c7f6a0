//! Teams: owners that several users share.

use crate::model::Id;
use crate::store::db::rows::from_row;
use crate::store::{Db, Result, Tx, User};

#[derive(Clone, Debug)]
pub(crate) struct Team {
    /// Also its ID as an owner.
    pub id: Id,
    pub name: String,
}

from_row! { Team { id, name } }

impl Db {
    pub async fn teams_of(&mut self, user: Id) -> Result<Vec<Team>> {
        let sql = "SELECT * FROM teams WHERE id IN (SELECT team FROM members WHERE user_id = $1) ORDER BY id";
        self.all(sql, &[&user]).await
    }

    /// The name and the time zone of each of the user's teams.
    pub async fn team_time_zones(&mut self, user: Id) -> Result<Vec<(String, String)>> {
        let sql = "SELECT t.name, o.time_zone FROM teams t JOIN owners o ON o.id = t.id
                   WHERE t.id IN (SELECT team FROM members WHERE user_id = $1) ORDER BY t.id";
        self.all(sql, &[&user]).await
    }

    pub async fn members(&mut self, team: Id) -> Result<Vec<User>> {
        let sql = "SELECT * FROM users WHERE id IN (SELECT user_id FROM members WHERE team = $1) ORDER BY id";
        self.all(sql, &[&team]).await
    }

    /// The addresses of the active people behind an owner: the user, or the team's members.
    pub async fn addresses_of(&mut self, owner: Id) -> Result<Vec<String>> {
        let sql = "SELECT email FROM users
            WHERE status = 'active' AND (id = $1 OR id IN (SELECT user_id FROM members WHERE team = $1)) ORDER BY id";
        self.values(sql, &[&owner]).await
    }

    pub async fn team_name(&mut self, owner: Id) -> Result<Option<String>> {
        let sql = "SELECT name FROM teams WHERE id = $1";
        Ok(self.values(sql, &[&owner]).await?.pop())
    }

    pub async fn is_team(&mut self, owner: Id) -> Result<bool> {
        let sql = "SELECT id FROM teams WHERE id = $1";
        self.exists(sql, &[&owner]).await
    }
}

impl Tx {
    pub async fn put_team(&mut self, team: &Team) -> Result<()> {
        let sql =
            "INSERT INTO teams (id, name) VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET name = $2";
        self.run(sql, &[&team.id, &team.name]).await
    }

    pub async fn add_member(&mut self, team: Id, user: Id) -> Result<()> {
        let sql = "INSERT INTO members (team, user_id) VALUES ($1, $2) ON CONFLICT DO NOTHING";
        self.run(sql, &[&team, &user]).await
    }

    pub async fn remove_member(&mut self, team: Id, user: Id) -> Result<()> {
        let sql = "DELETE FROM members WHERE team = $1 AND user_id = $2";
        self.run(sql, &[&team, &user]).await
    }

    /// The team's row in `owners` stays, because history refers to it.
    pub async fn delete_team(&mut self, team: Id) -> Result<()> {
        let sql = "UPDATE owners SET quota_owner = NULL, min_repeat = 0 WHERE id = $1";
        self.run(sql, &[&team]).await?;
        let sql = "DELETE FROM teams WHERE id = $1";
        self.run(sql, &[&team]).await
    }
}
