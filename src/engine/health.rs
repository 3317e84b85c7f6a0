//! A source's health: whether its data can be trusted to be current.

use crate::model::{Span, Time};
use crate::xml::Event;

/// The type of the events that report each source's health to admins.
pub(crate) const EVENT_TYPE: &str = "Source";
/// The subscription that every admin starts with.
pub(crate) const UNHEALTHY_XPATH: &str = "/Event/Source[@Status != 'ok']";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub(crate) enum Status {
    #[default]
    Ok,
    /// The source's polls fail.
    Failing,
    /// The source has had nothing new for longer than its `stale_after`.
    Silent,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Health {
    pub status: Status,
    /// Why the source is not ok.
    pub error: String,
    /// When the source last changed between ok and not ok, or was started while ok.
    pub since: Time,
    pub last_view_at: Option<Time>,
    /// The newest `time` among the source's events.
    pub newest_time: Option<Time>,
}

impl Health {
    pub fn fail(&mut self, error: String, now: Time) {
        self.set(Status::Failing, error, now);
    }

    /// As after a restart, `stale_after` counts from here.
    pub fn end_failure(&mut self, now: Time) {
        if self.status == Status::Failing {
            self.set(Status::Ok, String::new(), now);
        }
    }

    pub fn record_view(&mut self, newest_time: Option<Time>, now: Time) {
        self.last_view_at = Some(now);
        self.newest_time = self.newest_time.max(newest_time);
    }

    /// After a good view the source is ok, unless its events are stale.
    pub fn check_view(&mut self, stale_after: Option<Span>, now: Time) {
        match stale_after.and_then(|limit| self.silence(limit, now)) {
            Some(error) => self.set(Status::Silent, error, now),
            None => self.set(Status::Ok, String::new(), now),
        }
    }

    /// Without a view, only an ok source can change: it may become silent.
    pub fn check_idle(&mut self, stale_after: Option<Span>, now: Time) {
        if self.status == Status::Ok {
            self.check_view(stale_after, now);
        }
    }

    /// For a source that is not ok: since when it has had no new data. A frozen one still sends views.
    pub fn out_since(&self) -> Time {
        let last_view = self.last_view_at.filter(|at| *at < self.since);
        let last_data = last_view.or(self.newest_time);
        last_data.map_or(self.since, |at| at.min(self.since))
    }

    /// Whether the two would give different [events](Self::event).
    pub fn differs_from(&self, other: &Self) -> bool {
        (self.status, &self.error) != (other.status, &other.error)
    }

    pub fn event(&self, source: &str) -> Event {
        let attributes = [
            ("Name", source),
            ("Status", self.status.into_str()),
            ("Error", &self.error),
        ];
        Event::with_attributes(EVENT_TYPE, source, &attributes)
    }

    fn silence(&self, limit: Span, now: Time) -> Option<String> {
        // Time in which Pathbell was not running does not count as silence.
        let listening_since = self
            .last_view_at
            .map_or(self.since, |at| at.max(self.since));
        if now - listening_since > limit {
            return Some(format!("no data has come for over {limit}"));
        }
        let frozen_at = self.newest_time.filter(|newest| now - *newest > limit)?;
        Some(format!(
            "its newest event, of {frozen_at}, is over {limit} old"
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
        health.check_idle(LIMIT, Time(1100));
        assert_eq!(health.status, Status::Ok);
        health.check_idle(LIMIT, Time(1101));
        assert_eq!(health.status, Status::Silent);
        health.record_view(None, Time(1500));
        health.check_view(LIMIT, Time(1500));
        assert_eq!((health.status, health.since), (Status::Ok, Time(1500)));
    }

    #[test]
    fn good_views_of_frozen_data_are_silence() {
        let mut health = started();
        health.record_view(Some(Time(1000)), Time(1050));
        health.check_view(LIMIT, Time(1050));
        assert_eq!(health.status, Status::Ok);
        health.record_view(Some(Time(1000)), Time(1110));
        health.check_view(LIMIT, Time(1110));
        assert_eq!(health.status, Status::Silent);
    }

    #[test]
    fn a_failure_stands_until_a_view_comes() {
        let mut health = started();
        health.fail("no such table".into(), Time(1010));
        health.check_idle(LIMIT, Time(5000));
        assert_eq!(
            (health.status, &*health.error),
            (Status::Failing, "no such table")
        );
        health.record_view(None, Time(5001));
        health.check_view(None, Time(5001));
        assert_eq!((health.status, &*health.error), (Status::Ok, ""));
    }
}
