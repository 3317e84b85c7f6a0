//! The nodes that share a PostgreSQL database, and their leases. Expiry uses the database's clock.

use crate::engine::Language;
use crate::model::{Id, Span, Time};
use crate::store::db::rows::{flatten, from_row};
use crate::store::db::sql::NOW;
use crate::store::{Db, Result, Tx};

#[derive(Clone, Debug, Default)]
pub(crate) struct NodeRecord {
    pub id: Id,
    pub name: String,
    pub version: String,
    /// The mailbox that receives the node's calls. Secret: anyone who knows it can call the node.
    pub mailbox: String,
    pub started_at: Time,
    /// The time since the node last renewed its membership.
    pub silence: Span,
    pub is_expired: bool,
}

from_row! { NodeRecord { id, name, version, mailbox, started_at, silence, is_expired } }

/// Work that one node does at a time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct LeaseKey {
    /// The source to read, or 0 for the service's own work.
    pub source: Id,
    /// For a source, a NATS subject or the empty string.
    pub name: String,
}

impl LeaseKey {
    /// The lease to poll a source and to expire its things.
    pub fn of_source(source: Id) -> Self {
        let name = String::new();
        Self { source, name }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct LeaseRecord {
    /// Changes whenever another node takes the lease.
    pub id: Id,
    pub node: Id,
    pub since: Time,
    pub job: LeaseKey,
}

from_row! { LeaseKey { source, name } }
from_row! { LeaseRecord { id, node, since; job: flatten } }

impl Db {
    /// PostgreSQL only.
    pub async fn nodes(&mut self) -> Result<Vec<NodeRecord>> {
        let sql = format!(
            "SELECT *, {NOW} - renewed_at AS silence,
                    CAST(CASE WHEN renewed_at + term < {NOW} THEN 1 ELSE 0 END AS BIGINT) AS is_expired
             FROM nodes ORDER BY name, id"
        );
        self.all(&sql, &[]).await
    }

    /// The nodes whose expression settings differ from `own`, by name.
    pub async fn other_languages(&mut self, own: &Language) -> Result<Vec<(String, Language)>> {
        let sql = "SELECT name, language FROM nodes WHERE language <> $1";
        self.all(sql, &[own]).await
    }

    pub async fn leases(&mut self) -> Result<Vec<LeaseRecord>> {
        let sql = "SELECT * FROM leases ORDER BY source, name";
        self.all(sql, &[]).await
    }
}

impl Tx {
    pub async fn add_node(
        &mut self,
        name: &str,
        mailbox: &str,
        language: &Language,
        term: Span,
    ) -> Result<Id> {
        let (id, process) = (self.next_id(), self.shared.connections.process.clone());
        // An earlier commit that seemed to fail may have left a row.
        let sql = "DELETE FROM nodes WHERE process = $1";
        self.run(sql, &[&process]).await?;
        let sql = format!(
            "INSERT INTO nodes (id, name, version, process, mailbox, started_at, renewed_at, term, language)
             VALUES ($1, $2, $3, $4, $5, {NOW}, {NOW}, $6, $7)"
        );
        let version = env!("CARGO_PKG_VERSION");
        self.run(
            &sql,
            &[&id, &name, &version, &process, &mailbox, &term, language],
        )
        .await?;
        Ok(id)
    }

    /// Removes, with their leases, the other nodes that have expired or have this name. Returns
    /// their names.
    pub async fn evict_nodes(&mut self, named: Option<&str>) -> Result<Vec<String>> {
        let sql = format!(
            "DELETE FROM nodes WHERE process <> $1 AND (renewed_at + term < {NOW} OR name = $2)
             RETURNING name"
        );
        let process = self.shared.connections.process.clone();
        self.values(&sql, &[&process, &named.map(str::to_owned)])
            .await
    }

    pub async fn delete_node(&mut self, node: Id) -> Result<()> {
        let sql = "DELETE FROM nodes WHERE id = $1";
        self.run(sql, &[&node]).await
    }

    /// Assigns a job to a node, replacing any holder. Returns the new lease's ID.
    pub async fn put_lease(&mut self, job: &LeaseKey, node: Id, now: Time) -> Result<Id> {
        let id = self.next_id();
        let sql = "INSERT INTO leases (id, source, name, node, since) VALUES ($1, $2, $3, $4, $5)
                   ON CONFLICT (source, name) DO UPDATE SET id = $1, node = $4, since = $5";
        self.run(sql, &[&id, &job.source, &job.name, &node, &now])
            .await?;
        Ok(id)
    }

    pub async fn delete_leases(&mut self, ids: &[Id]) -> Result<()> {
        let sql = "DELETE FROM leases WHERE id IN (…)";
        self.run_in(sql, &[], ids).await
    }
}
