//! Secrets at rest: which columns are encrypted, and changing their key.
//!
//! A database is wholly in clear or wholly encrypted. Its link key shows which, and whether a key is
//! the right one.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;

use super::db::secret_key::is_encrypted;
use super::{Db, Error, Location, Result, SecretKey, Store, Tx};
use crate::model::{Id, Time, random_bytes};

/// Each is a table, a column and which rows have it encrypted. An email address is no credential, and
/// statements compare it with those of users.
const ENCRYPTED: [(&str, &str, &str); 6] = [
    ("installation", "link_key", "TRUE"),
    ("channels", "address", "kind <> 'email'"),
    ("channels", "secret", "secret IS NOT NULL"),
    ("channels", "old_secret", "old_secret IS NOT NULL"),
    ("saved_sources", "settings", "TRUE"),
    ("system_mail", "content", "TRUE"),
];
const ROWS_PER_READ: i64 = 1000;
const LINK_KEY: &str = "SELECT link_key FROM installation";

const LOST: &str = "its address was lost with the secret key; enter it again";
const IF_LOST: &str =
    "If that key is lost, `pathbell key forget-secrets` keeps all but the secrets";

/// Returns `key` if the secrets are encrypted, and fails if they are and it does not fit.
fn key_to_unlock(stored_link_key: &str, key: Option<SecretKey>) -> Result<Option<SecretKey>> {
    let cause = match key {
        _ if !is_encrypted(stored_link_key) => return Ok(None),
        Some(key) if key.decrypt(stored_link_key).is_some() => return Ok(Some(key)),
        Some(_) => {
            "the database's secrets are encrypted with another key, as in a backup from before a \
             rotation. `pathbell key rotate FILE` with that key's file moves them to this one"
        }
        None => "the database's secrets are encrypted; name the file with their key",
    };
    Err(Error::Unusable(format!(
        "secret_key_file: {cause}. {IF_LOST}"
    )))
}

impl Location {
    /// Fails if [`Store::unlock`] would. The database must exist, and is not changed.
    pub async fn check_key(&self, key: Option<SecretKey>) -> Result<()> {
        let stored: Option<String> = self.value_if_migrated(LINK_KEY).await?;
        key_to_unlock(&stored.unwrap_or_default(), key).map(drop)
    }
}

impl Db {
    /// The form in which a secret is stored.
    pub(super) fn encrypt(&self, text: &str) -> Result<String> {
        match self.connections().secret_key.get() {
            Some(key) => key.encrypt(text),
            None => Ok(text.to_owned()),
        }
    }

    pub(super) fn decrypt(&self, stored: &mut String) -> Result<()> {
        if let Some(key) = self.connections().secret_key.get() {
            *stored = key.decrypt(stored).ok_or_else(|| Error::Unreadable {
                column: "secret".to_owned(),
                cause: "the key in secret_key_file did not encrypt it".to_owned(),
            })?;
        }
        Ok(())
    }

    /// The secret that signs the links in mails.
    pub async fn link_key(&mut self) -> Result<String> {
        let mut key = self.stored_link_key().await?;
        self.decrypt(&mut key).map(|()| key)
    }

    async fn stored_link_key(&mut self) -> Result<String> {
        self.value(LINK_KEY, &[]).await
    }

    /// Whether the secrets are encrypted with this key.
    pub async fn has_key(&mut self, key: &SecretKey) -> Result<bool> {
        Ok(key.decrypt(&self.stored_link_key().await?).is_some())
    }

    pub async fn is_encrypted(&mut self) -> Result<bool> {
        Ok(is_encrypted(&self.stored_link_key().await?))
    }
}

impl Store {
    /// Makes an encrypted database's secrets readable. It fails without the right key.
    pub async fn unlock(&self, key: Option<SecretKey>) -> Result<()> {
        let mut db = self.read().await?;
        if let Some(key) = key_to_unlock(&db.stored_link_key().await?, key)? {
            db.connections().secret_key.get_or_init(|| key);
        }
        Ok(())
    }

    /// Encrypts the secrets with `new`, if they are in clear or encrypted with `old`. Call this before
    /// [`unlock`](Self::unlock), and on SQLite only with the file's claim.
    pub async fn encrypt_secrets(&self, old: Option<&SecretKey>, new: &SecretKey) -> Result<()> {
        let is_due = async |db: &mut Db| match old {
            Some(old) => db.has_key(old).await,
            None => db.is_encrypted().await.map(|is_encrypted| !is_encrypted),
        };
        if is_due(&mut self.read().await?).await? {
            let mut tx = self.write().await?;
            // Another node may have done it meanwhile.
            if is_due(&mut tx).await? {
                tx.reencrypt(old, new).await?;
                tx.commit().await?;
            }
        }
        self.vacuum().await
    }

    /// For a lost key: drops what it encrypted, and goes on with `new`. Returns how many channels
    /// need their address again.
    pub async fn forget_secrets(&self, new: &SecretKey) -> Result<u64> {
        let mut tx = self.write().await?;
        let sql = "UPDATE channels SET state = 'disabled', problem = $1, failing_since = $2
                   WHERE kind NOT IN ('email', 'link') AND state <> 'deleted'";
        let channels = tx.count_changed(sql, &[&LOST, &Time::now()]).await?;
        let link_key = BASE64_URL_SAFE_NO_PAD.encode(random_bytes::<32>());
        tx.run("UPDATE installation SET link_key = $1", &[&link_key])
            .await?;
        for sql in [
            // A link is named after its address.
            "UPDATE channels SET address = CASE WHEN kind = 'link' THEN name ELSE '' END WHERE kind <> 'email'",
            "UPDATE channels SET secret = NULL, old_secret = NULL, old_secret_until = NULL",
            "UPDATE saved_sources SET settings = without_secrets",
            "DELETE FROM system_mail",
        ] {
            tx.run(sql, &[]).await?;
        }
        tx.reencrypt(None, new).await?;
        tx.commit().await?;
        self.vacuum().await.map(|()| channels)
    }

    /// Rewrites the database's files if a change of key has left old values in them.
    async fn vacuum(&self) -> Result<()> {
        let mut db = self.read().await?;
        let sql = "SELECT needs_vacuum FROM installation";
        if !db.value::<bool>(sql, &[]).await? {
            return Ok(());
        }
        let is_done = if self.is_shared() {
            // ANALYZE replaces the sample values in the planner's statistics.
            let sql = "VACUUM (FULL, ANALYZE) installation, channels, saved_sources, system_mail";
            db.run(sql, &[]).await.map(|()| true)?
        } else {
            // In memory, the temporary copy would be as large as the database.
            for sql in [
                "PRAGMA temp_store = FILE",
                "VACUUM",
                "PRAGMA temp_store = MEMORY",
            ] {
                db.run(sql, &[]).await?;
            }
            !db.value::<bool>("PRAGMA wal_checkpoint(TRUNCATE)", &[])
                .await?
        };
        if !is_done {
            let cause = "another program is reading the database, whose files still hold old copies of the secrets; close it";
            return Err(Error::Unusable(cause.to_owned()));
        }
        db.run("UPDATE installation SET needs_vacuum = 0", &[])
            .await
    }
}

impl Tx {
    async fn reencrypt(&mut self, old: Option<&SecretKey>, new: &SecretKey) -> Result<()> {
        let sql = "SELECT 1 FROM nodes JOIN pg_stat_activity ON application_name = process";
        if !self.connections().is_sqlite() && self.exists(sql, &[]).await? {
            let cause = "secret_key_file: the running nodes could not read secrets under a new key; stop them all first";
            return Err(Error::Unusable(cause.to_owned()));
        }
        for (table, column, rows) in ENCRYPTED {
            let select = format!(
                "SELECT id, {column} FROM {table} WHERE {rows} AND id > $1 ORDER BY id LIMIT $2"
            );
            let update = format!("UPDATE {table} SET {column} = $2 WHERE id = $1");
            let mut after = Some(Id::default());
            while let Some(last) = after.take() {
                let found: Vec<(Id, String)> = self.all(&select, &[&last, &ROWS_PER_READ]).await?;
                for (id, stored) in found {
                    let text = old.map_or(Some(stored.clone()), |old| old.decrypt(&stored));
                    let text = text.ok_or_else(|| Error::Unreadable {
                        column: format!("{table}.{column}"),
                        cause: format!("the old key did not encrypt that of the row {id}"),
                    })?;
                    self.run(&update, &[&id, &new.encrypt(&text)?]).await?;
                    after = Some(id);
                }
            }
        }
        self.run("UPDATE installation SET needs_vacuum = 1", &[])
            .await
    }
}
