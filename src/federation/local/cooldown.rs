//! A pause between runs of an expensive query.

use std::time::{Duration, Instant};

/// Limits a job whose cost grows with the database to a tenth of the time.
#[derive(Default)]
pub(super) struct Cooldown(Option<Instant>);

impl Cooldown {
    /// Caps the pause, because a slow first pass over all things does not predict the next.
    const MAX_PAUSE: Duration = Duration::from_secs(5);

    pub fn is_over(&self) -> bool {
        self.0.is_none_or(|until| Instant::now() >= until)
    }

    pub fn after_work_since(began: Instant) -> Self {
        Self(Some(
            Instant::now() + (began.elapsed() * 9).min(Self::MAX_PAUSE),
        ))
    }
}
