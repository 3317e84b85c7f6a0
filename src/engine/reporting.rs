//! When the notices that wait for a channel become a report.

use std::fmt;
use std::str::FromStr;

use jiff::tz::TimeZone;
use serde::Deserialize;

use crate::model::{Hours, Receiver, Span, Time, serde_as_string};

/// An owner's pace of reports. As the `[profile]` section, it is what a new user starts with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Profile {
    /// How long a notice waits for others to share its report.
    pub gather: Span,
    pub frequency: Frequency,
}

impl Default for Profile {
    fn default() -> Self {
        Self {
            gather: Span::seconds(10),
            frequency: Frequency::Every(Span::minutes(5)),
        }
    }
}

/// How often reports may come. Written as a duration, or as `daily 08:00`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Frequency {
    /// The shortest time between two reports.
    Every(Span),
    /// A daily report, at this many minutes after midnight in the owner's time zone.
    Daily(u16),
}

impl Frequency {
    /// The longest that this frequency makes a notice wait.
    pub fn period(self) -> Span {
        match self {
            Self::Every(span) => span,
            Self::Daily(_) => Span::days(1),
        }
    }
}

impl FromStr for Frequency {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let Some(time) = text.trim().strip_prefix("daily") else {
            return text
                .parse()
                .map(Self::Every)
                .map_err(|error| format!("{error}; or daily 08:00"));
        };
        let parts = time
            .trim()
            .split_once(':')
            .map(|(hour, minute)| (hour.parse::<u16>(), minute.parse::<u16>()));
        match parts {
            Some((Ok(hour @ 0..24), Ok(minute @ 0..60))) => Ok(Self::Daily(hour * 60 + minute)),
            _ => Err(format!("{text:?} has no time of day; write daily 08:00")),
        }
    }
}

impl fmt::Display for Frequency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Every(span) => span.fmt(f),
            Self::Daily(minutes) => write!(f, "daily {:02}:{:02}", minutes / 60, minutes % 60),
        }
    }
}

serde_as_string!(Frequency, "a duration such as \"5m\", or \"daily 08:00\"");

/// The settings in which a subscription's pace overrides its owner's profile. A channel has one queue
/// for each of these, so a subscription's notices stay in order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ReportPace {
    pub frequency: Option<Frequency>,
    /// Set if a latency expectation has shortened the wait. Such a queue is sent before the others.
    pub gather: Option<Span>,
    /// The subscription's `deliver`. Outside these hours the queue waits.
    pub hours: Option<Hours>,
    /// The notices are in no queue yet, since a cause may still arrive that inhibits them.
    pub is_held: bool,
}

impl ReportPace {
    /// This pace for notices that don't wait for the hours of delivery.
    pub fn at_any_hour(self) -> Self {
        Self {
            hours: None,
            ..self
        }
    }

    pub fn effective_frequency(&self, receiver: Receiver, profile: Profile) -> Frequency {
        match receiver {
            Receiver::Pager => Frequency::Every(Span::ZERO),
            _ => self.frequency.unwrap_or(profile.frequency),
        }
    }
}

/// The queue of a channel's waiting notices that have one pace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct NoticeQueue {
    pub pace: ReportPace,
    /// When its oldest waiting notice was made.
    pub waiting_since: Option<Time>,
    pub reported_at: Option<Time>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Plan {
    /// The paces of the queues whose notices make a report now.
    pub due: Vec<ReportPace>,
    /// When the next of the other queues is due.
    pub next: Option<Time>,
}

pub(crate) fn plan(
    queues: &[NoticeQueue],
    receiver: Receiver,
    profile: Profile,
    zone: &TimeZone,
    now: Time,
) -> Plan {
    let effective = |queue: &NoticeQueue| {
        (
            queue.pace.effective_frequency(receiver, profile),
            queue.pace.gather,
        )
    };
    let is_open = |queue: &&NoticeQueue| {
        queue
            .pace
            .hours
            .is_none_or(|hours| hours.contains(now, zone))
    };
    let open = Vec::from_iter(queues.iter().filter(is_open));
    let due_times = queues.iter().filter_map(|queue| {
        // Queues with the same effective pace are due together, within their hours.
        let with_same_pace = || {
            (open.iter().copied().chain([queue]))
                .filter(|other| effective(other) == effective(queue))
        };
        let oldest = with_same_pace()
            .filter_map(|other| other.waiting_since)
            .fold(queue.waiting_since?, Time::min);
        let due = match effective(queue) {
            (Frequency::Daily(minutes), _) => next_time_of_day(oldest, minutes, zone),
            (Frequency::Every(pause), gather) => with_same_pace()
                .filter_map(|other| Some(other.reported_at? + pause))
                .fold(oldest + gather.unwrap_or(profile.gather), Time::max),
        };
        let opening = (queue.pace.hours).map(|hours| hours.next_open(due.max(now), zone));
        Some((queue.pace, opening.unwrap_or(due)))
    });
    let due_times: Vec<(ReportPace, Time)> = due_times.collect();
    let is_urgent = due_times
        .iter()
        .any(|(pace, due)| *due <= now && pace.gather.is_some());
    let (due, later): (Vec<_>, Vec<_>) = due_times
        .into_iter()
        .partition(|(pace, due)| *due <= now && pace.gather.is_some() == is_urgent);
    Plan {
        due: due.into_iter().map(|(pace, _)| pace).collect(),
        next: later.into_iter().map(|(_, due)| due).min(),
    }
}

/// When a daily report is next due. If daylight saving skips its time, it comes an hour later; if the
/// time occurs twice, at the first.
fn next_time_of_day(after: Time, minutes: u16, zone: &TimeZone) -> Time {
    let today = zone.to_datetime(after.timestamp()).date();
    [Ok(today), today.tomorrow()]
        .into_iter()
        .filter_map(|day| {
            zone.to_timestamp(
                day.ok()?
                    .at((minutes / 60) as i8, (minutes % 60) as i8, 0, 0),
            )
            .ok()
        })
        .map(Time::from)
        .find(|time| *time > after)
        .unwrap_or(after)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn second(count: i64) -> Time {
        Time(count * 1000)
    }

    fn waiting(frequency: Option<&str>, since: i64, reported: Option<i64>) -> NoticeQueue {
        NoticeQueue {
            pace: ReportPace {
                frequency: frequency.map(|text| text.parse().unwrap()),
                ..ReportPace::default()
            },
            waiting_since: Some(second(since)),
            reported_at: reported.map(second),
        }
    }

    /// The positions of the queues that are due, and the second at which the next is.
    fn at(now: i64, queues: &[NoticeQueue]) -> (Vec<usize>, Option<i64>) {
        let plan = plan(
            queues,
            Receiver::Person,
            Profile::default(),
            &TimeZone::UTC,
            second(now),
        );
        let due = (0..queues.len()).filter(|position| plan.due.contains(&queues[*position].pace));
        (due.collect(), plan.next.map(|next| next.0 / 1000))
    }

    #[test]
    fn a_first_notice_waits_only_for_gather() {
        let first = [waiting(None, 100, None)];
        assert_eq!(at(109, &first), (vec![], Some(110)));
        assert_eq!(at(110, &first), (vec![0], None));
    }

    #[test]
    fn a_later_one_waits_for_the_frequency_too() {
        assert_eq!(
            at(200, &[waiting(None, 120, Some(110))]),
            (vec![], Some(410))
        );
        assert_eq!(
            at(410, &[waiting(None, 405, Some(110))]),
            (vec![], Some(415))
        );
    }

    #[test]
    fn each_frequency_has_its_own_clock() {
        let both = [
            waiting(None, 120, Some(110)),
            waiting(Some("30s"), 120, Some(110)),
        ];
        assert_eq!(at(140, &both), (vec![1], Some(410)));
    }

    #[test]
    fn naming_the_profiles_frequency_shares_its_clock() {
        let both = [
            waiting(None, 120, Some(110)),
            waiting(Some("5m"), 409, None),
        ];
        assert_eq!(at(409, &both), (vec![], Some(410)));
        assert_eq!(at(410, &both), (vec![0, 1], None));
    }

    #[test]
    fn an_expedited_queue_gathers_briefly_and_goes_first() {
        let mut urgent = waiting(Some("0s"), 199, None);
        urgent.pace.gather = Some(Span::seconds(1));
        assert_eq!(
            at(200, &[waiting(None, 100, None), urgent]),
            (vec![1], Some(110))
        );
    }

    #[test]
    fn a_pager_waits_for_no_frequency() {
        for frequency in ["1h", "daily 08:00"] {
            let queues = [waiting(Some(frequency), 120, Some(110))];
            let plan = plan(
                &queues,
                Receiver::Pager,
                Profile::default(),
                &TimeZone::UTC,
                second(120),
            );
            assert_eq!(plan.next, Some(second(130)));
        }
    }

    /// Second 0 begins a Thursday.
    #[test]
    fn a_queue_waits_for_its_hours_and_hurries_no_other() {
        let mut office = waiting(None, 100, None);
        office.pace.hours = "thu-fri 01:00-02:00".parse().ok();
        let both = [office, waiting(None, 200, None)];
        assert_eq!(at(205, &both), (vec![], Some(210)));
        assert_eq!(at(210, &both), (vec![1], Some(3600)));
        assert_eq!(at(3600, &[office]), (vec![0], None));
        assert_eq!(at(7200, &[office]), (vec![], Some(86_400 + 3600)));
    }

    #[test]
    fn a_digest_comes_once_a_day_across_daylight_saving() {
        let rome = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        for (frequency, waiting_since, due) in [
            (
                "daily 08:00",
                "2026-03-28T06:59:00Z",
                "2026-03-28T07:00:00Z",
            ),
            (
                "daily 08:00",
                "2026-03-28T07:00:00Z",
                "2026-03-29T06:00:00Z",
            ),
            (
                "daily 02:30",
                "2026-03-28T12:00:00Z",
                "2026-03-29T01:30:00Z",
            ),
            (
                "daily 02:30",
                "2026-10-24T12:00:00Z",
                "2026-10-25T00:30:00Z",
            ),
            (
                "daily 02:30",
                "2026-10-25T00:31:00Z",
                "2026-10-26T01:30:00Z",
            ),
        ] {
            let since = Time::try_from(waiting_since.to_owned()).unwrap();
            let queue = NoticeQueue {
                waiting_since: Some(since),
                ..waiting(Some(frequency), 0, None)
            };
            assert_eq!(
                plan(&[queue], Receiver::Person, Profile::default(), &rome, since)
                    .next
                    .unwrap()
                    .to_string(),
                due
            );
        }
        assert!("daily 24:00".parse::<Frequency>().is_err());
    }
}
