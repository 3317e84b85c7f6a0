//! Rate limits. They are counted in the database, so they hold across nodes and restarts.

use std::net::IpAddr;

use serde::Deserialize;

use super::{Refusal, Result, Services, tokens};
use crate::model::{Id, Span, Time};
use crate::store::{Db, Purpose, Tx};

/// At most so many tries, in a window that the first of them opens.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "WrittenRate")]
struct Rate {
    most: u32,
    within: Span,
}

#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = r#"a rate such as { most = 10, within = "15m" }"#
)]
struct WrittenRate {
    most: u32,
    within: Span,
}

impl TryFrom<WrittenRate> for Rate {
    type Error = &'static str;

    fn try_from(
        WrittenRate { most, within }: WrittenRate,
    ) -> std::result::Result<Self, Self::Error> {
        match most > 0 && within > Span::ZERO {
            true => Ok(Self { most, within }),
            false => Err("a rate allows at least 1 try, within more than 0s"),
        }
    }
}

/// The `[rates]` section.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Rates {
    /// The tightest of the three, so that a stranger's guesses don't lock an address's holder out.
    guesses_per_client_and_address: Rate,
    guesses_per_client: Rate,
    guesses_per_address: Rate,
    /// Links outlast the window, so whoever uses up an address's share has left its holder working ones.
    links_per_address: Rate,
    links_per_client: Rate,
    confirmations_per_user_and_address: Rate,
    confirmations_per_user: Rate,
    tests_per_user: Rate,
    members_per_user: Rate,
}

impl Default for Rates {
    fn default() -> Self {
        let rate = |most, minutes| Rate {
            most,
            within: Span::minutes(minutes),
        };
        Self {
            guesses_per_client_and_address: rate(10, 15),
            guesses_per_client: rate(50, 15),
            guesses_per_address: rate(100, 60),
            links_per_address: rate(3, 60),
            links_per_client: rate(30, 60),
            confirmations_per_user_and_address: rate(3, 60),
            confirmations_per_user: rate(30, 60),
            tests_per_user: rate(20, 10),
            members_per_user: rate(60, 60),
        }
    }
}

/// A try of something that is limited.
#[derive(Clone, Copy)]
pub(super) enum Try<'a> {
    /// A password for an address.
    Guess(&'a str, IpAddr),
    /// A mail to an address that a stranger can ask for.
    Link(Purpose, &'a str, IpAddr),
    /// A mail that asks an address's holder to confirm a user's channel.
    Confirmation(Id, &'a str),
    /// A user's test of a channel.
    Test(Id),
    /// A user's adding of a member to a team.
    Member(Id),
}

impl Rates {
    /// The counts that a try adds to.
    fn tallies(&self, tried: Try) -> Vec<Tally> {
        macro_rules! tally {
            ($setting:ident, $($whose:tt)+) => {
                Tally::new(stringify!($setting), self.$setting, &format!($($whose)+))
            };
        }
        match tried {
            Try::Guess(address, client) => vec![
                tally!(
                    guesses_per_client_and_address,
                    "{} {address}",
                    network(client)
                ),
                tally!(guesses_per_client, "{}", network(client)),
                tally!(guesses_per_address, "{address}"),
            ],
            Try::Link(purpose, address, client) => vec![
                tally!(links_per_address, "{purpose} {address}"),
                tally!(links_per_client, "{purpose} {}", network(client)),
            ],
            Try::Confirmation(user, address) => vec![
                tally!(
                    confirmations_per_user_and_address,
                    "{user} {}",
                    address.to_lowercase()
                ),
                tally!(confirmations_per_user, "{user}"),
            ],
            Try::Test(user) => vec![tally!(tests_per_user, "{user}")],
            Try::Member(user) => vec![tally!(members_per_user, "{user}")],
        }
    }
}

/// One IPv6 client commonly has a whole /64.
fn network(client: IpAddr) -> IpAddr {
    match client.to_canonical() {
        IpAddr::V6(address) => IpAddr::V6((address.to_bits() >> 64 << 64).into()),
        address => address,
    }
}

/// Somebody's tries against one rate.
struct Tally {
    setting: &'static str,
    rate: Rate,
    /// Hashed, as it may hold an address, or a password that was typed in the wrong field.
    name: String,
}

impl Tally {
    fn new(setting: &'static str, rate: Rate, whose: &str) -> Self {
        let name = tokens::hash(&format!("{setting} {whose}"));
        Self {
            setting,
            rate,
            name,
        }
    }

    async fn check(&self, db: &mut Db, now: Time) -> Result<()> {
        let most = self.rate.most.into();
        let Some(until) = db.tally_full_until(&self.name, most, now).await? else {
            return Ok(());
        };
        let wait = match (until - now).duration().as_secs().div_ceil(60) {
            ..=1 => "a minute".to_owned(),
            minutes @ ..=120 => format!("{minutes} minutes"),
            minutes => format!("{} hours", minutes.div_ceil(60)),
        };
        Err(Refusal::TooOften(
            format!(
                "that was tried too often (rates.{}); try again in {wait}",
                self.setting
            ),
            until - now,
        ))
    }
}

impl Services {
    fn tallies(&self, tried: Try) -> Vec<Tally> {
        self.rates.tallies(tried)
    }

    /// Counts a try against all of its rates, or refuses it and counts nothing.
    pub(super) async fn spend(&self, tried: Try<'_>) -> Result<()> {
        // A flood is turned away without taking the writer from events.
        for tally in self.tallies(tried) {
            tally
                .check(&mut self.store.read().await?, Time::now())
                .await?;
        }
        let mut tx = self.store.write_briefly().await?;
        self.spend_in(&mut tx, tried).await?;
        Ok(tx.commit().await?)
    }

    pub(super) async fn spend_in(&self, tx: &mut Tx, tried: Try<'_>) -> Result<()> {
        let now = Time::now();
        for tally in self.tallies(tried) {
            tally.check(tx, now).await?;
            tx.add_to_tally(&tally.name, tally.rate.within, now).await?;
        }
        Ok(())
    }

    pub(super) async fn refund(&self, tried: Try<'_>) -> Result<()> {
        let mut tx = self.store.write_briefly().await?;
        for tally in self.tallies(tried) {
            tx.take_from_tally(&tally.name).await?;
        }
        Ok(tx.commit().await?)
    }
}
