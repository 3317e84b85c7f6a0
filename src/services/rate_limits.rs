//! Rate limits. The counters are in the database, so limits hold across nodes and restarts.

use std::net::IpAddr;

use super::settings::Rate;
use super::{Rates, Result, ServiceError, Services, tokens};
use crate::model::{Id, Time};
use crate::store::{Db, Purpose, Tx};

/// An action that is rate limited.
#[derive(Clone, Copy)]
pub(super) enum LimitedAction<'a> {
    /// Trying a password for an email address.
    PasswordGuess(&'a str, IpAddr),
    /// Having a link mailed to an address, which needs no sign-in.
    MailLink(Purpose, &'a str, IpAddr),
    /// A user asking an address to confirm their channel.
    Confirmation(Id, &'a str),
    /// A user testing a channel.
    ChannelTest(Id),
    /// A user adding a member to a team.
    AddMember(Id),
}

/// The counters that an action increments.
fn counters(rates: &Rates, action: LimitedAction) -> Vec<Counter> {
    macro_rules! counter {
            ($setting:ident, $($key:tt)+) => {
                Counter::new(stringify!($setting), rates.$setting, &format!($($key)+))
            };
        }
    match action {
        LimitedAction::PasswordGuess(address, client) => vec![
            counter!(
                guesses_per_client_and_address,
                "{} {address}",
                network(client)
            ),
            counter!(guesses_per_client, "{}", network(client)),
            counter!(guesses_per_address, "{address}"),
        ],
        LimitedAction::MailLink(purpose, address, client) => vec![
            counter!(links_per_address, "{purpose} {address}"),
            counter!(links_per_client, "{purpose} {}", network(client)),
        ],
        LimitedAction::Confirmation(user, address) => vec![
            counter!(
                confirmations_per_user_and_address,
                "{user} {}",
                address.to_lowercase()
            ),
            counter!(confirmations_per_user, "{user}"),
        ],
        LimitedAction::ChannelTest(user) => vec![counter!(tests_per_user, "{user}")],
        LimitedAction::AddMember(user) => vec![counter!(members_per_user, "{user}")],
    }
}

/// Counts IPv6 clients by /64 prefix, since one client commonly has a whole one.
fn network(client: IpAddr) -> IpAddr {
    match client.to_canonical() {
        IpAddr::V6(address) => IpAddr::V6((address.to_bits() >> 64 << 64).into()),
        address => address,
    }
}

/// The attempts of one client, address or user against one rate.
struct Counter {
    setting: &'static str,
    rate: Rate,
    /// Hashed, because it may contain an email address, or a password that was typed into the wrong
    /// field.
    name: String,
}

impl Counter {
    fn new(setting: &'static str, rate: Rate, key: &str) -> Self {
        let name = tokens::hash(&format!("{setting} {key}"));
        Self {
            setting,
            rate,
            name,
        }
    }

    async fn check(&self, db: &mut Db, now: Time) -> Result<()> {
        let max = self.rate.max.into();
        let Some(until) = db.rate_counter_full_until(&self.name, max, now).await? else {
            return Ok(());
        };
        let wait = match (until - now).duration().as_secs().div_ceil(60) {
            ..=1 => "a minute".to_owned(),
            minutes @ ..=120 => format!("{minutes} minutes"),
            minutes => format!("{} hours", minutes.div_ceil(60)),
        };
        tracing::debug!("an attempt is refused, by rates.{}", self.setting);
        Err(ServiceError::RateLimited(
            format!("that was tried too often; try again in {wait}"),
            until - now,
        ))
    }
}

/// Counts an action against all of its rates. If one is exhausted, fails and counts nothing.
pub(super) async fn consume(services: &Services, action: LimitedAction<'_>) -> Result<()> {
    // Check on a read connection first, so that a flood of requests does not take the write
    // lock.
    for counter in counters(&services.settings.rates, action) {
        counter
            .check(&mut services.store.read().await?, Time::now())
            .await?;
    }
    let mut tx = services.store.write_metadata().await?;
    consume_in(services, &mut tx, action).await?;
    Ok(tx.commit().await?)
}

pub(super) async fn consume_in(
    services: &Services,
    tx: &mut Tx,
    action: LimitedAction<'_>,
) -> Result<()> {
    let now = Time::now();
    for counter in counters(&services.settings.rates, action) {
        counter.check(tx, now).await?;
        tx.increment_rate_counter(&counter.name, counter.rate.within, now)
            .await?;
    }
    Ok(())
}

pub(super) async fn refund(services: &Services, action: LimitedAction<'_>) -> Result<()> {
    let mut tx = services.store.write_metadata().await?;
    for counter in counters(&services.settings.rates, action) {
        tx.decrement_rate_counter(&counter.name).await?;
    }
    Ok(tx.commit().await?)
}
