//! Hashing passwords with Argon2id.

use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use tokio::sync::Semaphore;

use super::{Result, ServiceError};
use crate::store;

pub(crate) const MIN_LENGTH: usize = 10;
const MAX_LENGTH: usize = 1000;

/// Limits concurrent hashing. Each hash takes a core and 19 MB, so a flood of sign-ins could starve
/// event processing.
static HASHERS: Semaphore = Semaphore::const_new(2);

async fn run_limited<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let permit = HASHERS.acquire().await.map_err(internal_error)?;
    // The permit moves into the blocking task, which keeps running if the client disconnects.
    let work = move || {
        let _permit = permit;
        work()
    };
    tokio::task::spawn_blocking(work)
        .await
        .map_err(internal_error)
}

fn internal_error(error: impl ToString) -> ServiceError {
    store::Error::Unusable(error.to_string()).into()
}

/// Checks the length of a new password, and hashes it.
pub(super) async fn hash(password: &str) -> Result<String> {
    if !(MIN_LENGTH..=MAX_LENGTH).contains(&password.chars().count()) {
        return Err(ServiceError::Invalid(format!(
            "a password has from {MIN_LENGTH} to {MAX_LENGTH} characters"
        )));
    }
    let password = password.to_owned();
    let hash = run_limited(move || Argon2::default().hash_password(password.as_bytes())).await?;
    Ok(hash.map_err(internal_error)?.to_string())
}

/// Takes equally long without a hash, so that timing does not reveal whether an account exists.
pub(super) async fn verify(password: &str, hash: Option<&str>) -> Result<bool> {
    let password = password.to_owned();
    let hash = hash
        .map(PasswordHash::new)
        .transpose()
        .map_err(internal_error)?;
    run_limited(move || match hash {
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
