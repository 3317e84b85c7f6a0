//! When the notices that wait for a channel become a report.

use serde::Deserialize;

use crate::model::{Span, Time};

/// An owner's pace of reports. As the `[profile]` section, it is what a new user starts with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Profile {
    /// How long a notice waits for companions.
    pub gather: Span,
    /// The least time between two reports.
    pub frequency: Span,
}

impl Default for Profile {
    fn default() -> Self {
        Self {
            gather: Span::seconds(10),
            frequency: Span::minutes(5),
        }
    }
}

/// A channel's notices from the subscriptions that ask for one frequency.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Gathering {
    /// `None` follows the profile.
    pub frequency: Option<Span>,
    /// When its oldest waiting notice was made.
    pub waiting_since: Option<Time>,
    pub reported_at: Option<Time>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Plan {
    /// The gatherings, by their frequency, whose notices make a report now.
    pub due: Vec<Option<Span>>,
    /// When the next of the others falls due.
    pub next: Option<Time>,
}

pub(crate) fn plan(gatherings: &[Gathering], profile: Profile, now: Time) -> Plan {
    let frequency_of = |gathering: &Gathering| gathering.frequency.unwrap_or(profile.frequency);
    let mut plan = Plan::default();
    for gathering in gatherings {
        let Some(waiting_since) = gathering.waiting_since else {
            continue;
        };
        // A subscription that names the profile's own frequency shares its clock.
        let frequency = frequency_of(gathering);
        let on_clock = || gatherings.iter().filter(|g| frequency_of(g) == frequency);
        let oldest = on_clock()
            .filter_map(|g| g.waiting_since)
            .fold(waiting_since, Time::min);
        let due = on_clock()
            .filter_map(|g| Some(g.reported_at? + frequency))
            .fold(oldest + profile.gather, Time::max);
        if due <= now {
            plan.due.push(gathering.frequency);
        } else {
            plan.next = Some(plan.next.map_or(due, |next| next.min(due)));
        }
    }
    plan
}

#[cfg(test)]
mod tests {
    use super::*;

    fn second(count: i64) -> Time {
        Time(count * 1000)
    }

    fn waiting(frequency: Option<i64>, since: i64, reported: Option<i64>) -> Gathering {
        Gathering {
            frequency: frequency.map(Span::seconds),
            waiting_since: Some(second(since)),
            reported_at: reported.map(second),
        }
    }

    fn at(now: i64, gatherings: &[Gathering]) -> (usize, Option<Time>) {
        let plan = plan(gatherings, Profile::default(), second(now));
        (plan.due.len(), plan.next)
    }

    #[test]
    fn a_first_notice_waits_only_for_companions() {
        let first = [waiting(None, 100, None)];
        assert_eq!(at(109, &first), (0, Some(second(110))));
        assert_eq!(at(110, &first), (1, None));
    }

    #[test]
    fn a_later_one_waits_for_the_frequency_too() {
        assert_eq!(
            at(200, &[waiting(None, 120, Some(110))]),
            (0, Some(second(410)))
        );
        assert_eq!(
            at(410, &[waiting(None, 405, Some(110))]),
            (0, Some(second(415)))
        );
    }

    #[test]
    fn each_frequency_has_its_own_clock() {
        let both = [
            waiting(None, 120, Some(110)),
            waiting(Some(30), 120, Some(110)),
        ];
        let plan = plan(&both, Profile::default(), second(140));
        assert_eq!(plan.due, [Some(Span::seconds(30))]);
        assert_eq!(plan.next, Some(second(410)));
    }

    #[test]
    fn naming_the_profiles_frequency_shares_its_clock() {
        let both = [waiting(None, 120, Some(110)), waiting(Some(300), 409, None)];
        assert_eq!(at(409, &both), (0, Some(second(410))));
        assert_eq!(at(410, &both), (2, None));
    }
}
