//! The replication connection, with its temporary slot.

use std::time::Duration;

use pgwire_replication::{PgWireError, ReplicationClient, ReplicationConfig, ReplicationEvent};
use sqlx::ConnectOptions;
use sqlx::postgres::PgConnectOptions;

use super::config::Follow;
use super::pgoutput::{ChangedValues, Decoder};
use super::visibility::Xid;
use crate::net::PostgresProxy;
use crate::sources::Error;
use crate::sources::sql::database::Database;
use crate::sources::sql::query::Dbms;

/// Values must be written as the queries' connections write them. The server drops the slot of a
/// client that has been silent for `wal_sender_timeout`, so a frozen Pathbell can't fill its disk.
const SETTINGS: &str = "SET datestyle = iso; SET bytea_output = hex; SET intervalstyle = iso_8601;
    SET lc_monetary = 'C'; SET extra_float_digits = 3; SET statement_timeout = 0;
    SET wal_sender_timeout = '20s'";
const STATUS_INTERVAL: Duration = Duration::from_secs(2);
/// Each message that waits may hold a large row.
const MAX_WAITING_MESSAGES: usize = 256;

pub(super) struct Replication {
    client: ReplicationClient,
    pub slot: String,
}

pub(super) struct Commit {
    pub xid: Xid,
    pub changed: ChangedValues,
}

impl Replication {
    /// Signs in. It goes through the proxy, so that TLS is the same as for the queries.
    pub async fn connect(follow: &Follow) -> Result<Self, Error> {
        let Database::Postgres(_, url) = &follow.queries.connector.database else {
            return Err(Error::new("works only with PostgreSQL"));
        };
        let proxy = PostgresProxy::in_server_zone(url)?;
        let options = PgConnectOptions::from_url(proxy.url())?;
        let slot = format!("pathbell_{:016x}", fastrand::u64(..));
        let config = ReplicationConfig::new(
            options.get_host(),
            options.get_username(),
            proxy.password(),
            options.get_database().unwrap_or(options.get_username()),
            &slot,
            Dbms::Postgres.identifier(&follow.config.publication),
        )
        .with_port(options.get_port())
        .with_options(options.get_options().unwrap_or_default())
        .with_application_name(options.get_application_name().unwrap_or("pathbell"))
        .with_status_interval(STATUS_INTERVAL)
        .with_wakeup_interval(STATUS_INTERVAL)
        .with_buffer_size(MAX_WAITING_MESSAGES);
        let client = ReplicationClient::connect_gated(config).await?;
        let mut this = Self { client, slot };
        this.client.simple_query(SETTINGS).await?;
        Ok(this)
    }

    /// Creates the slot, for which the server waits until its open transactions have ended. The
    /// changes of all later commits are then sent.
    pub async fn start(&mut self) -> Result<(), Error> {
        let slot = &self.slot;
        let sql =
            format!("CREATE_REPLICATION_SLOT {slot} TEMPORARY LOGICAL pgoutput NOEXPORT_SNAPSHOT");
        self.client.simple_query(&sql).await?;
        self.client.start().await?;
        Ok(self.client.wait_started().await?)
    }

    /// The next transaction that has changed a watched table. Everything is acknowledged as it
    /// arrives, since the slot is never read again.
    pub async fn next_commit(&mut self, decoder: &mut Decoder) -> Result<Commit, Error> {
        let (mut xid, mut changed) = (0, ChangedValues::default());
        loop {
            match self.client.recv().await? {
                Some(ReplicationEvent::Begin { xid: begun, .. }) => xid = begun,
                Some(ReplicationEvent::XLogData { data, .. }) => {
                    decoder.decode(&data, &mut changed)
                }
                Some(ReplicationEvent::Commit { end_lsn, .. }) => {
                    self.client.update_applied_lsn(end_lsn);
                    if !changed.is_empty() {
                        return Ok(Commit { xid, changed });
                    }
                }
                Some(ReplicationEvent::KeepAlive { wal_end, .. }) => {
                    self.client.update_applied_lsn(wal_end)
                }
                Some(ReplicationEvent::Message { .. }) => {}
                Some(ReplicationEvent::StoppedAt { .. }) | None => {
                    return Err(Error::new("the server has ended the replication"));
                }
            }
        }
    }
}

/// The client's own task would otherwise go on waiting for a server that does not answer.
impl Drop for Replication {
    fn drop(&mut self) {
        self.client.abort();
    }
}

impl From<PgWireError> for Error {
    fn from(error: PgWireError) -> Self {
        match error {
            PgWireError::Server(message) => Self::new(message),
            PgWireError::Io(_) => Self::new("the replication connection was lost"),
            error => Self::new(error),
        }
    }
}
