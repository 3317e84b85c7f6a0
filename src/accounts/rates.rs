//! Rate limits. They are counted in the database, so they hold across nodes and restarts.

use std::net::IpAddr;

use super::{Accounts, Refusal, Result, tokens};
use crate::model::{Span, Time};
use crate::store::{Db, Purpose, Tx, User};

/// At most so many tries of something, in a window that the first of them opens.
pub(super) struct Rate {
    /// Hashed, as it may hold an address, or a password that was typed in the wrong field.
    name: String,
    most: u32,
    window: Span,
}

impl Rate {
    /// Wrong passwords. The tightest limit counts one client's tries at one address, so that a
    /// stranger's guesses don't lock its holder out.
    pub fn of_guesses(email: &str, client: IpAddr) -> [Self; 3] {
        let client = network(client);
        [
            Self::new(&format!("guess {client} {email}"), 10, Span::minutes(15)),
            Self::new(&format!("guess from {client}"), 50, Span::minutes(15)),
            Self::new(&format!("guess at {email}"), 100, Span::hours(1)),
        ]
    }

    /// Mails that a stranger can ask for. Their links outlast the window, so whoever uses up an
    /// address's share has left its holder working ones.
    pub fn of_links(purpose: Purpose, email: &str, client: IpAddr) -> [Self; 2] {
        [
            Self::new(&format!("{purpose} for {email}"), 3, Span::hours(1)),
            Self::new(
                &format!("{purpose} from {}", network(client)),
                30,
                Span::hours(1),
            ),
        ]
    }

    /// Mails that ask someone to confirm a user's channel.
    pub fn of_confirmations(user: &User, address: &str) -> [Self; 2] {
        [
            Self::new(
                &format!("confirm {} {}", user.id, address.to_lowercase()),
                3,
                Span::hours(1),
            ),
            Self::new(&format!("confirm {}", user.id), 30, Span::hours(1)),
        ]
    }

    fn new(name: &str, most: u32, window: Span) -> Self {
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

/// One IPv6 client commonly has a whole /64.
fn network(client: IpAddr) -> IpAddr {
    match client.to_canonical() {
        IpAddr::V6(address) => IpAddr::V6((address.to_bits() >> 64 << 64).into()),
        address => address,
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
