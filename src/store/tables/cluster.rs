//! The nodes that share a PostgreSQL database, their leases, and the fence that stops a node which
//! has lost one. Expiry goes by the database's clock.

use std::pin::pin;
use std::task::Poll;

use tokio::sync::watch;
use tokio::time::Instant;

use crate::engine::Language;
use crate::model::{Id, Span, Time};
use crate::store::db::columns::{Single, record};
use crate::store::{Db, Error, Result, Store, Tx};

pub(in crate::store) const NOW: &str =
    "CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)";

#[derive(Clone, Debug, Default)]
pub(crate) struct NodeRecord {
    pub id: Id,
    pub name: String,
    pub version: String,
    /// Where its calls go. Whoever knows it can make them.
    pub mailbox: String,
    pub started_at: Time,
    /// Since it last renewed its place.
    pub silence: Span,
    pub is_expired: bool,
}

record!(NodeRecord {
    id,
    name,
    version,
    mailbox,
    started_at,
    silence,
    is_expired
});

struct Speaker {
    name: String,
    language: Language,
}

record!(Speaker { name, language });

/// Work that one node does at a time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct LeaseKey {
    /// The source that it reads; 0 for the service's own work.
    pub source: Id,
    /// For a source, its subject or nothing.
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
    /// New whenever it changes hands.
    pub id: Id,
    pub node: Id,
    pub since: Time,
    pub job: LeaseKey,
}

record!(LeaseKey { source, name });
record!(LeaseRecord { id, node, since; job });

/// What the transactions of a [`Store`] rely on: a node's place in the cluster, and perhaps a lease.
#[derive(Clone)]
pub(crate) struct Fence {
    pub node: Id,
    pub lease: Option<Id>,
    /// No other node can have evicted this one before then.
    pub sure_until: watch::Receiver<Instant>,
}

impl Store {
    /// The same database, on which no transaction commits once the fence has fallen.
    pub fn behind(&self, fence: Fence) -> Self {
        Self(self.0.clone(), Some(fence))
    }

    /// The node whose fence this is behind.
    pub fn node(&self) -> Option<Id> {
        self.1.as_ref().map(|fence| fence.node)
    }

    /// Runs work that no transaction guards, such as sending. It stands still whenever this node may
    /// have been evicted, so that a node which wakes from a freeze does nothing before it knows.
    pub async fn while_sure<T>(&self, work: impl Future<Output = T>) -> T {
        let Some(mut sure_until) = self.1.as_ref().map(|fence| fence.sure_until.clone()) else {
            return work.await;
        };
        let mut work = pin!(work);
        loop {
            let step = std::future::poll_fn(|context| {
                if *sure_until.borrow_and_update() <= Instant::now() {
                    return Poll::Ready(None);
                }
                work.as_mut().poll(context).map(Some)
            });
            if let Some(outcome) = step.await {
                return outcome;
            }
            if sure_until.changed().await.is_err() {
                return std::future::pending().await;
            }
        }
    }

    pub(in crate::store) async fn check_fence(&self, db: &mut Db) -> Result<()> {
        let (sql, id) = match &self.1 {
            None => return Ok(()),
            Some(Fence {
                lease: Some(lease), ..
            }) => ("SELECT id AS value FROM leases WHERE id = $1", lease),
            Some(fence) => ("SELECT id AS value FROM nodes WHERE id = $1", &fence.node),
        };
        let held: Option<Single<Id>> = db.optional(sql, &[id]).await?;
        held.map(drop).ok_or(Error::LeaseLost)
    }

    /// Keeps a node's place for `term` more. Returns false if it has been evicted.
    pub async fn renew_node(&self, node: Id, term: Span) -> Result<bool> {
        // It must not wait for an evictor, which may be the one that is frozen.
        let sql = format!(
            "UPDATE nodes SET renewed_at = {NOW}, term = $2
             WHERE id = (SELECT id FROM nodes WHERE id = $1 FOR NO KEY UPDATE NOWAIT)"
        );
        Ok(self.aside().await?.run(&sql, &[&node, &term]).await? > 0)
    }

    /// Ends the connections of the other nodes that have this name, and those that this one has given up
    /// within a transaction. With `term`, also of the nodes that have expired, and of any Pathbell that is
    /// no node and has left a transaction open for as long. Each would hold its locks for minutes.
    pub async fn disconnect_nodes(&self, term: Option<Span>, named: Option<&str>) -> Result<()> {
        const IS_OPEN: &str = "state LIKE 'idle in transaction%'";
        let sql = format!(
            "SELECT count(pg_terminate_backend(pid)) AS value
             FROM pg_stat_activity LEFT JOIN nodes ON process = application_name
             WHERE usename = current_user AND datname = current_database() AND application_name LIKE 'pathbell %'
               AND CASE WHEN application_name = $1 THEN {IS_OPEN} AND backend_start < now() - $4 * interval '1 ms'
                   ELSE name = $3 OR $2 > 0 AND coalesce(
                       renewed_at + term < {NOW}, {IS_OPEN} AND state_change < now() - $2 * interval '1 ms') END"
        );
        let (connections, named) = (&self.0.connections, named.map(str::to_owned));
        let mut db = self.aside().await?;
        // A second more, for the time that this statement is under way.
        let age = connections.age().as_millis() as i64 + 1000;
        db.run(&sql, &[&connections.process, &term, &named, &age])
            .await
            .map(drop)
    }
}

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

    /// The nodes that read expressions otherwise than this, by name.
    pub async fn other_languages(&mut self, own: &Language) -> Result<Vec<(String, Language)>> {
        let nodes: Vec<Speaker> = self
            .all(
                "SELECT name, language FROM nodes WHERE language <> $1",
                &[own],
            )
            .await?;
        Ok(nodes
            .into_iter()
            .map(|node| (node.name, node.language))
            .collect())
    }

    pub async fn leases(&mut self) -> Result<Vec<LeaseRecord>> {
        self.all("SELECT * FROM leases ORDER BY source, name", &[])
            .await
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
        let (id, process) = (self.next_id(), self.store.0.connections.process.clone());
        // An attempt whose commit seemed to fail may have left one.
        self.run("DELETE FROM nodes WHERE process = $1", &[&process])
            .await?;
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
             RETURNING name AS value"
        );
        let process = self.store.0.connections.process.clone();
        self.values(&sql, &[&process, &named.map(str::to_owned)])
            .await
    }

    pub async fn delete_node(&mut self, node: Id) -> Result<()> {
        self.run("DELETE FROM nodes WHERE id = $1", &[&node])
            .await
            .map(drop)
    }

    /// Gives a job to a node, whoever had it. Returns the new lease's ID.
    pub async fn put_lease(&mut self, job: &LeaseKey, node: Id, now: Time) -> Result<Id> {
        let id = self.next_id();
        self.run(
            "INSERT INTO leases (id, source, name, node, since) VALUES ($1, $2, $3, $4, $5)
             ON CONFLICT (source, name) DO UPDATE SET id = $1, node = $4, since = $5",
            &[&id, &job.source, &job.name, &node, &now],
        )
        .await?;
        Ok(id)
    }

    pub async fn delete_leases(&mut self, ids: &[Id]) -> Result<()> {
        self.run_in("DELETE FROM leases WHERE id IN (…)", &[], ids)
            .await
    }
}
