//! Rate limits. They are counted in the database, so they hold across nodes and restarts.

use super::{Accounts, Refusal, Result, tokens};
use crate::model::{Span, Time};
use crate::store::{Db, Tx};

/// At most so many tries of something, in a window that the first of them opens.
pub(super) struct Rate {
    /// Hashed, as it may hold an address, or a password that was typed in the wrong field.
    name: String,
    most: u32,
    window: Span,
}

impl Rate {
    pub fn new(name: &str, most: u32, window: Span) -> Self {
        Self {
            name: tokens::hash(name),
            most,
            window,
        }
    }

    pub async fn check(&self, db: &mut Db, now: Time) -> Result<()> {
        let Some(until) = db
            .tally_full_until(&self.name, self.most.into(), now)
            .await?
        else {
            return Ok(());
        };
        let wait = match (until - now).duration().as_secs().div_ceil(60) {
            ..=1 => "a minute".to_owned(),
            minutes @ ..=120 => format!("{minutes} minutes"),
            minutes => format!("{} hours", minutes.div_ceil(60)),
        };
        Err(Refusal::TooOften(format!(
            "that was tried too often; try again in {wait}"
        )))
    }

    pub async fn spend(&self, tx: &mut Tx, now: Time) -> Result<()> {
        self.check(tx, now).await?;
        Ok(tx.add_to_tally(&self.name, self.window, now).await?)
    }

    pub async fn refund(&self, tx: &mut Tx) -> Result<()> {
        Ok(tx.take_from_tally(&self.name).await?)
    }
}

impl Accounts {
    /// Counts a try of what `name` stands for, and refuses it if `most` came before it in the window.
    pub async fn throttle(&self, name: &str, most: u32, window: Span) -> Result<()> {
        self.spend(&[Rate::new(name, most, window)]).await
    }

    /// Counts a try against all of the rates, or none.
    pub(super) async fn spend(&self, rates: &[Rate]) -> Result<()> {
        let now = Time::now();
        // A flood is turned away without taking the writer from events.
        for rate in rates {
            rate.check(&mut self.store.read().await?, now).await?;
        }
        let mut tx = self.store.write().await?;
        for rate in rates {
            rate.spend(&mut tx, now).await?;
        }
        Ok(tx.commit().await?)
    }
}
