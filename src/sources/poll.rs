//! What every kind of poll shares: its result, its bookmark, and the means to do its work.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::confinement::Reach;
use super::cut::Cutting;
use super::{Cutter, Error, View, http, sql};
use crate::model::{Limits, Time};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Poll {
    View(View, Bookmark),
    /// A good poll with nothing new: the last view and its bookmark still stand.
    Unchanged,
}

/// What the next poll needs to know of the last one that was stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Bookmark {
    /// A fingerprint of the settings that it was made under. Under others it says nothing.
    pub(super) settings: String,
    pub(super) cursor: Option<sql::Position>,
    pub(super) validators: Box<http::Validators>,
    /// The source has its silent first view behind it, perhaps under other settings.
    #[serde(skip)]
    pub is_past_baseline: bool,
}

/// One poll under way.
#[derive(Clone)]
pub(super) struct Job {
    pub cutter: Cutter,
    pub limits: Limits,
    pub reach: Reach,
    /// The fingerprint of the source's settings.
    pub settings: String,
    pub deadline: Instant,
    /// Cancelled when the poll is dropped or late, to stop what it has running on other threads.
    pub abandoned: CancellationToken,
}

impl Job {
    pub fn start_cutting(&self) -> Cutting {
        Cutting::new(&self.cutter, Time::now(), self.abandoned.clone())
    }

    pub fn empty_bookmark(&self) -> Bookmark {
        Bookmark {
            settings: self.settings.clone(),
            ..Bookmark::default()
        }
    }

    pub fn check_size(&self, bytes: usize) -> Result<(), Error> {
        if bytes > self.limits.view_size.0 {
            return Err(Error::view_too_large(&self.limits));
        }
        Ok(())
    }

    /// The view of one document.
    pub async fn cut(&self, bytes: Vec<u8>) -> Result<View, Error> {
        self.check_size(bytes.len())?;
        self.blocking(move |job| {
            let mut cutting = job.start_cutting();
            cutting.add_bytes(&bytes)?;
            Ok(cutting.finish())
        })
        .await
    }

    /// Runs `work` on a thread where it may block.
    pub async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let job = self.clone();
        tokio::task::spawn_blocking(move || work(&job))
            .await
            .map_err(Error::new)?
    }
}

/// A hash that stays the same across runs and releases, so it may be stored.
pub(super) fn digest(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> u128 {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.as_ref().len() as u64).to_be_bytes());
        hasher.update(part);
    }
    let hash = hasher.finalize();
    u128::from_be_bytes(std::array::from_fn(|index| hash[index]))
}

/// A [`digest`] as text.
pub(super) fn fingerprint(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    format!("{:032x}", digest(parts))
}
