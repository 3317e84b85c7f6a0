//! Handling each submission of a form once, however often it is sent and whichever node gets it.

use std::time::Duration;

use sha2::{Digest, Sha256};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::{Result, ServiceError, Services};
use crate::model::Time;
use crate::store::{SecretKey, SentForm};

/// How long a repeated submission waits for the response to the first.
const MAX_WAIT: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// No limit per user applies to those who are not signed in, so they wait for the write lock one at
/// a time.
static VISITORS: Mutex<()> = Mutex::const_new(());

/// Identifies a request. `key` is the request's hash and encrypts the stored response. The database
/// gets only `id`, the hash of `key`, so it can't give that response away.
pub(crate) struct Submission {
    id: String,
    key: SecretKey,
    is_signed_in: bool,
}

pub(crate) enum Claim {
    /// The caller handles the form, and then calls `finish` or `release`.
    First,
    /// With the first submission's response. `None` if that was too large to keep, or has expired.
    Repeated(Option<String>),
}

impl Submission {
    /// `identity` must have everything that sets this submission apart, including a random secret.
    pub fn new(identity: &[u8], is_signed_in: bool) -> Self {
        let key: [u8; 32] = Sha256::digest(identity).into();
        Self {
            id: hex::encode(Sha256::digest(key)),
            key: SecretKey::from_bytes(key),
            is_signed_in,
        }
    }

    /// Waits while an equal submission is being handled. The claim and the form's own change are
    /// separate transactions, so after a crash the outcome is unknown, and this fails.
    pub async fn claim(&self, services: &Services) -> Result<Claim> {
        let deadline = Instant::now() + MAX_WAIT;
        while Instant::now() < deadline {
            let mut db = services.store.read().await?;
            let sent = db.sent_form(&self.id, &self.key, Time::now()).await?;
            drop(db);
            match sent {
                Some(SentForm::Done(response)) => return Ok(Claim::Repeated(response)),
                None if self.insert(services).await? => return Ok(Claim::First),
                _ => tokio::time::sleep(POLL_INTERVAL).await,
            }
        }
        Err(ServiceError::Conflict(
            "this form was sent before, and it is not known whether that worked; \
             check that before you send it again"
                .into(),
        ))
    }

    async fn insert(&self, services: &Services) -> Result<bool> {
        let _turn = match self.is_signed_in {
            true => None,
            false => Some(VISITORS.lock().await),
        };
        let mut tx = services.store.write_metadata().await?;
        let is_first = tx.add_sent_form(&self.id, Time::now()).await?;
        tx.commit().await?;
        Ok(is_first)
    }

    /// Records that the form has been accepted.
    pub async fn finish(&self, services: &Services, response: Option<&str>) -> Result<()> {
        let mut tx = services.store.write_metadata().await?;
        tx.finish_sent_form(&self.id, &self.key, response).await?;
        Ok(tx.commit().await?)
    }

    /// Lets a form that has been refused be tried again.
    pub async fn release(&self, services: &Services) -> Result<()> {
        let mut tx = services.store.write_metadata().await?;
        tx.delete_sent_form(&self.id).await?;
        Ok(tx.commit().await?)
    }
}
