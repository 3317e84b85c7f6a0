//! Limits how many requests of one user are handled at once. The others wait their turn.
//!
//! The database's connections and the budget for request bodies are served in order of arrival. With
//! this limit a request, such as an admin's that disables the user, waits behind only a few of theirs.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use axum::extract::Request;
use axum::http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::Response;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::model::{Id, lock};
use crate::services::access;
use crate::services::users::User;

const CONCURRENT_READS: usize = 4;
const CONCURRENT_WRITES: usize = 2;
/// A request with a larger body is the user's only write.
const SMALL_BODY_BYTES: u64 = 64 << 10;

/// By user, and by whether the requests only read.
#[derive(Default)]
pub(super) struct UserConcurrency(Mutex<HashMap<(Id, bool), Weak<Semaphore>>>);

/// Where a request keeps its permit, since its user is known only once an extractor has run.
#[derive(Clone, Default)]
pub(super) struct PermitHolder(Arc<Mutex<Option<OwnedSemaphorePermit>>>);

impl PermitHolder {
    fn is_empty(&self) -> bool {
        lock(&self.0).is_none()
    }

    /// Lets the user's next request in, because this one will mostly wait from now on.
    pub fn release(&self) {
        *lock(&self.0) = None;
    }
}

pub(super) async fn hold_permit(mut request: Request, next: Next) -> Response {
    let holder = PermitHolder::default();
    request.extensions_mut().insert(holder.clone());
    next.run(request).await
}

impl UserConcurrency {
    /// Waits until the user's request may go on. Admins never wait.
    pub async fn admit(&self, user: &User, request: &Parts) {
        let holder = request.extensions.get::<PermitHolder>();
        let Some(holder) = holder.filter(|one| one.is_empty() && access::has_quotas(user)) else {
            return;
        };
        let (only_reads, headers) = (request.method.is_safe(), &request.headers);
        let length =
            (headers.get(CONTENT_LENGTH)).and_then(|value| value.to_str().ok()?.parse().ok());
        let is_large = length > Some(SMALL_BODY_BYTES) || headers.contains_key(TRANSFER_ENCODING);
        let permits = if is_large { CONCURRENT_WRITES } else { 1 };
        let semaphore = self.semaphore(user.id, only_reads);
        if let Ok(permit) = semaphore.acquire_many_owned(permits as u32).await {
            *lock(&holder.0) = Some(permit);
        }
    }

    fn semaphore(&self, user: Id, only_reads: bool) -> Arc<Semaphore> {
        let mut all = lock(&self.0);
        if let Some(semaphore) = all.get(&(user, only_reads)).and_then(Weak::upgrade) {
            return semaphore;
        }
        all.retain(|_, semaphore| semaphore.strong_count() > 0);
        let permits = if only_reads {
            CONCURRENT_READS
        } else {
            CONCURRENT_WRITES
        };
        let semaphore = Arc::new(Semaphore::new(permits));
        all.insert((user, only_reads), Arc::downgrade(&semaphore));
        semaphore
    }
}
