//! Whether a source can be believed.

use crate::model::{Span, Time};
use crate::xml::Event;

/// The type of the events that tell admins how each source is.
pub(crate) const EVENT_TYPE: &str = "Source";
/// What every admin is subscribed to from the start.
pub(crate) const TROUBLE: &str = "/Event/Source[@Status != 'ok']";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub(crate) enum Status {
    Ok,
    /// Its polls fail.
    Failing,
    /// It has had nothing new for longer than its `stale_after`.
    Silent,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Health {
    pub status: Status,
    /// Why it is not ok.
    pub error: String,
    /// Since when it has not been ok; or, while it is, since when the service has seen it so.
    pub since: Time,
    pub last_view_at: Option<Time>,
    /// The newest `time` among its events.
    pub newest_time: Option<Time>,
}

impl Health {
    pub fn fail(&mut self, error: String, now: Time) {
        self.set(Status::Failing, error, now);
    }

    /// A good view has come, whose newest event is of `newest_time`.
    pub fn see_view(&mut self, newest_time: Option<Time>, stale_after: Option<Span>, now: Time) {
        self.last_view_at = Some(now);
        self.newest_time = self.newest_time.max(newest_time);
        match stale_after.and_then(|limit| self.silence(limit, now)) {
            Some(error) => self.set(Status::Silent, error, now),
            None => self.set(Status::Ok, String::new(), now),
        }
    }

    /// Time has passed with no view.
    pub fn wait(&mut self, stale_after: Option<Span>, now: Time) {
        if self.status == Status::Ok
            && let Some(error) = stale_after.and_then(|limit| self.silence(limit, now))
        {
            self.set(Status::Silent, error, now);
        }
    }

    pub fn event(&self, source: &str) -> Event {
        let attributes = [
            ("Name", source),
            ("Status", self.status.into_str()),
            ("Error", &self.error),
        ];
        Event::about(EVENT_TYPE, source, &attributes)
    }

    fn silence(&self, limit: Span, now: Time) -> Option<String> {
        // While the service was down, no view could come.
        let listening_since = self
            .last_view_at
            .map_or(self.since, |at| at.max(self.since));
        if now - listening_since > limit {
            return Some(format!("no view has come for over {limit} (stale_after)"));
        }
        let frozen_at = self.newest_time.filter(|newest| now - *newest > limit)?;
        Some(format!(
            "its newest event, of {frozen_at}, is over {limit} old (stale_after)"
        ))
    }

    fn set(&mut self, status: Status, error: String, now: Time) {
        if (status == Status::Ok) != (self.status == Status::Ok) {
            self.since = now;
        }
        self.status = status;
        self.error = error;
    }
}

/// Whether subscribers can rely on the silence of one type's sources.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Sight {
    /// The source at this position is healthy, and has shown it.
    Clear(usize),
    /// None has been healthy for its `blind_after`; the one at this position was the last.
    Blind(usize),
    Uncertain,
}

/// Judges the sources of one type, each with its `blind_after`.
pub(crate) fn sight(sources: &[(&Health, Span)], now: Time) -> Sight {
    let is_ok = |health: &Health| health.status == Status::Ok;
    if let Some(position) = sources
        .iter()
        .position(|(health, _)| is_ok(health) && health.last_view_at.is_some())
    {
        return Sight::Clear(position);
    }
    let all_lost = sources
        .iter()
        .all(|(health, patience)| !is_ok(health) && health.since + *patience <= now);
    let last = (0..sources.len()).max_by_key(|position| sources[*position].0.since);
    last.filter(|_| all_lost)
        .map_or(Sight::Uncertain, Sight::Blind)
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMIT: Option<Span> = Some(Span(100));

    fn started() -> Health {
        Health {
            status: Status::Ok,
            error: String::new(),
            since: Time(1000),
            last_view_at: Some(Time(0)),
            newest_time: None,
        }
    }

    #[test]
    fn silence_counts_from_the_start_and_ends_with_a_view() {
        let mut health = started();
        health.wait(LIMIT, Time(1100));
        assert_eq!(health.status, Status::Ok);
        health.wait(LIMIT, Time(1101));
        assert_eq!(health.status, Status::Silent);
        health.see_view(None, LIMIT, Time(1500));
        assert_eq!((health.status, health.since), (Status::Ok, Time(1500)));
    }

    #[test]
    fn good_views_of_frozen_data_are_silence() {
        let mut health = started();
        health.see_view(Some(Time(1000)), LIMIT, Time(1050));
        assert_eq!(health.status, Status::Ok);
        health.see_view(Some(Time(1000)), LIMIT, Time(1110));
        assert_eq!(health.status, Status::Silent);
    }

    #[test]
    fn a_type_is_blind_once_its_last_source_has_been_lost_for_long() {
        let (mut first, mut second) = (started(), started());
        let patience = Span(100);
        first.fail("refused".into(), Time(2000));
        assert_eq!(
            sight(&[(&first, patience), (&second, patience)], Time(9000)),
            Sight::Clear(1)
        );
        second.wait(LIMIT, Time(9000));
        second.fail("refused".into(), Time(9050));
        let both = [(&first, patience), (&second, patience)];
        assert_eq!(sight(&both, Time(9099)), Sight::Uncertain);
        assert_eq!(sight(&both, Time(9100)), Sight::Blind(1));
    }

    #[test]
    fn a_failure_stands_until_a_view_comes() {
        let mut health = started();
        health.fail("no such table".into(), Time(1010));
        health.wait(LIMIT, Time(5000));
        assert_eq!(
            (health.status, &*health.error),
            (Status::Failing, "no such table")
        );
        health.see_view(None, None, Time(5001));
        assert_eq!((health.status, &*health.error), (Status::Ok, ""));
    }
}
