//! Opens a source's database, within its sandbox.

use std::path::{Path, PathBuf};

use sqlx::PgConnection;

use super::catalog::{self, Table};
use super::database::Database;
use super::transaction::{Connection, ReadTransaction};
use super::zone::Zone;
use super::{postgres, sandbox};
use crate::sources::Error;
use crate::sources::poll::PollContext;
use crate::sources::sandbox::Access;

pub(in crate::sources) struct Connector {
    pub(super) database: Database,
    /// `None` leaves the connection in the server's zone.
    pub(super) zone: Option<Zone>,
    /// The TLS files that the URL names.
    files: Vec<PathBuf>,
}

impl Connector {
    pub fn new(url: &str, folder: &Path, access: &Access) -> Result<Self, Error> {
        Ok(Self {
            database: Database::new(url, folder, access).map_err(|error| error.at("url"))?,
            zone: None,
            files: sandbox::files(url, folder),
        })
    }

    pub async fn tables(&self, context: &PollContext) -> Result<Vec<Table>, Error> {
        let mut transaction = self.open(context).await?;
        let tables = catalog::tables(&mut transaction).await?;
        transaction.close().await;
        Ok(tables)
    }

    /// Begins a transaction on a connection that was kept, or on a new one if that has been closed.
    pub(super) async fn reopen(
        &self,
        kept: Option<PgConnection>,
        context: &PollContext,
    ) -> Result<ReadTransaction, Error> {
        if let Some(connection) = kept
            && let Ok(connection) = postgres::begin(connection).await
        {
            let (connection, zone) = (Connection::Postgres(connection), self.zone.as_ref());
            return ReadTransaction::new(connection, zone, context.deadline).await;
        }
        self.open(context).await
    }

    pub(super) async fn open(&self, context: &PollContext) -> Result<ReadTransaction, Error> {
        let (database, files) = (self.database.clone(), self.files.clone());
        let check_files = move |context: &PollContext| {
            for file in files {
                context.access.check_path(&file)?;
            }
            database.checked(&context.access)
        };
        let database = context.blocking(check_files).await?;
        let open = async {
            let mut transaction = database.open(self.zone.as_ref(), context).await?;
            if let Some(sandbox) = context.access.sandbox() {
                catalog::deny_own_database(&mut transaction, sandbox).await?;
            }
            Ok(transaction)
        };
        open.await
            .map_err(|error: Error| error.at(self.database.location()))
    }
}
