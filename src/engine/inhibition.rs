//! Inhibition: an incident is as if muted while another subscription has one that explains it.
//!
//! The engine looks for an open cause whenever it observes such an incident. The cause may also
//! arrive a little later, so the incident's notices are first *held* for the owner's `gather` time.
//! A background job then either cancels or releases them.

use hashbrown::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use crate::model::{Id, Time};

/// An entry of a subscription's `inhibited_by`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Inhibitor {
    pub subscription: Id,
    /// An expression for the key of the cause; `None` for the incident's own key.
    pub key: Option<String>,
}

/// A subscription and a key, whose incident would be a cause.
pub(crate) type CauseKey = (Id, String);

/// What holds an incident back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Inhibition {
    /// The incident that is the cause.
    pub cause: Id,
    /// `None` while the cause is open.
    pub until: Option<Time>,
}

impl Inhibition {
    /// Of several, the one that lasts longest.
    pub fn longest(all: impl IntoIterator<Item = Self>) -> Option<Self> {
        (all.into_iter()).max_by_key(|one| (one.until.is_none(), one.until))
    }
}

/// By owner and cause. `None` if no incident of the cause is open or has just closed.
pub(crate) type Causes = HashMap<(Id, CauseKey), Option<Inhibition>>;
pub(crate) type WantedCauses = HashSet<(Id, CauseKey)>;

/// An incident that has held notices, with the causes that would cancel them.
pub(crate) struct InhibitionWait {
    pub incident: Id,
    pub owner: Id,
    pub causes: Vec<CauseKey>,
}
