//! Hashing passwords with Argon2id.

use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use tokio::sync::Semaphore;

use super::{Refusal, Result};
use crate::store;

pub(crate) const SHORTEST: usize = 10;
const LONGEST: usize = 1000;

/// Each hash takes a core and 19 MB, which a crowd at the door must not take from events.
static HASHERS: Semaphore = Semaphore::const_new(2);

async fn in_turn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let turn = HASHERS.acquire().await.map_err(failure)?;
    // The turn goes with the work, which runs on when a client hangs up.
    let work = move || {
        let _turn = turn;
        work()
    };
    tokio::task::spawn_blocking(work).await.map_err(failure)
}

fn failure(error: impl ToString) -> Refusal {
    store::Error::Unusable(error.to_string()).into()
}

/// The hash of a new password, if that is good enough.
pub(super) async fn hash(password: &str) -> Result<String> {
    if !(SHORTEST..=LONGEST).contains(&password.chars().count()) {
        return Err(Refusal::Invalid(format!(
            "a password has from {SHORTEST} to {LONGEST} characters"
        )));
    }
    let password = password.to_owned();
    let hash = in_turn(move || Argon2::default().hash_password(password.as_bytes())).await?;
    Ok(hash.map_err(failure)?.to_string())
}

/// Takes as long without a hash, so that the time does not tell whether there is an account.
pub(super) async fn verify(password: &str, hash: Option<&str>) -> Result<bool> {
    let password = password.to_owned();
    let hash = hash.map(PasswordHash::new).transpose().map_err(failure)?;
    in_turn(move || match hash {
        Some(hash) => Argon2::default()
            .verify_password(password.as_bytes(), &hash)
            .is_ok(),
        None => {
            std::hint::black_box(Argon2::default().hash_password(password.as_bytes()).ok());
            false
        }
    })
    .await
}
