use super::Observation::*;
use super::*;
use crate::engine::{Escalation, FlapState, Flapping, OnGone, Repeat, Rule, Throttle};
use crate::model::{Id, Span, Time};

enum Step {
    See(Observation),
    /// It matches, with this value of `watch`.
    Watch(i64),
    Acknowledge {
        until: Option<i64>,
    },
    Mute {
        until: i64,
    },
    Edit(fn(&mut Rule)),
}
use Step::*;

fn rule() -> Rule {
    Rule {
        channels: vec![Id(7)],
        repeat: Repeat::After(Span::minutes(60)),
        restored: true,
        ..Rule::default()
    }
}

fn once() -> Rule {
    Rule {
        repeat: Repeat::Never,
        ..rule()
    }
}

fn minute(count: i64) -> Time {
    Time(0) + Span::minutes(count)
}

#[derive(Default)]
struct Timeline {
    rule: Rule,
    incident: Option<Incident>,
    flap_state: FlapState,
    watched: Option<WatchedValue>,
    muted_until: Option<Time>,
    notices: Vec<String>,
}

impl Timeline {
    fn observe(&mut self, observation: Observation, now: Time) {
        if matches!(observation, Matches | StreamEvent) {
            self.incident
                .get_or_insert_with(|| Incident::begin(&self.rule, now));
        }
        let Some(incident) = &mut self.incident else {
            return;
        };
        let muted_until = self.muted_until.filter(|until| *until > now);
        let context = RuleContext {
            rule: &self.rule,
            now,
            watched: self.watched,
            muted_until,
            inhibition: None,
            levels: LevelReading::default(),
            lost_field: None,
        };
        for PlannedNotice {
            kind,
            channels,
            detail,
        } in observe(incident, observation, context, &mut self.flap_state)
        {
            let channels: Vec<i64> = channels.iter().map(|id| id.0).collect();
            let count = detail
                .count
                .map(|count| format!(" x{count}"))
                .unwrap_or_default();
            self.notices
                .push(format!("{} {kind} {channels:?}{count}", now.0 / 60_000));
        }
        assert!(incident.due_at.is_none_or(|due| due > now));
        self.incident
            .take_if(|incident| incident.phase == Phase::Closed);
    }
}

/// Plays steps at their minutes, and timers as they fall due until minute 200.
fn play(rule: Rule, steps: Vec<(i64, Step)>) -> Vec<String> {
    let mut line = Timeline {
        rule,
        ..Timeline::default()
    };
    for (at, step) in steps.into_iter().chain([(200, See(TimePassed))]) {
        let now = minute(at);
        while let Some(due) = line
            .incident
            .as_ref()
            .and_then(|incident| incident.due_at)
            .filter(|due| *due < now)
        {
            line.observe(TimePassed, due);
        }
        match step {
            See(observation) => line.observe(observation, now),
            Watch(value) => {
                line.watched = Some(WatchedValue {
                    expression: 0,
                    value,
                });
                line.observe(Matches, now);
            }
            Mute { until } => line.muted_until = Some(minute(until)),
            Edit(change) => {
                change(&mut line.rule);
                line.observe(Matches, now);
            }
            Acknowledge { until } => line
                .incident
                .as_mut()
                .unwrap()
                .acknowledge(Acknowledgement {
                    by: "operator".into(),
                    at: now,
                    comment: String::new(),
                    until: until.map(minute),
                }),
        }
    }
    line.notices
}

#[test]
fn reminders_repeat_until_the_recovery() {
    let steps = vec![(0, See(Matches)), (30, See(Matches)), (130, See(Recovered))];
    assert_eq!(
        play(rule(), steps),
        [
            "0 matched [7]",
            "60 reminder [7]",
            "120 reminder [7]",
            "130 restored [7]"
        ]
    );
}

#[test]
fn a_single_notification_is_not_repeated() {
    let rule = Rule {
        repeat: Repeat::Never,
        ..rule()
    };
    let steps = vec![(0, See(Matches)), (190, See(Gone))];
    assert_eq!(play(rule, steps), ["0 matched [7]", "190 gone [7]"]);
}

#[test]
fn hold_delays_the_opening_and_swallows_a_short_episode() {
    let held = || Rule {
        hold: Span::minutes(5),
        ..rule()
    };
    let long = vec![(0, See(Matches)), (3, See(Matches)), (9, See(Recovered))];
    assert_eq!(play(held(), long), ["5 matched [7]", "9 restored [7]"]);
    assert!(play(held(), vec![(0, See(Matches)), (4, See(Recovered))]).is_empty());
}

#[test]
fn an_acknowledgement_stops_reminders_but_not_the_recovery() {
    let steps = vec![
        (0, See(Matches)),
        (10, Acknowledge { until: None }),
        (190, See(Recovered)),
    ];
    assert_eq!(play(rule(), steps), ["0 matched [7]", "190 restored [7]"]);
}

#[test]
fn reminders_return_when_an_acknowledgement_expires() {
    let until = |end| {
        vec![
            (0, See(Matches)),
            (10, Acknowledge { until: Some(end) }),
            (100, See(Withdrawn)),
        ]
    };
    assert_eq!(
        play(rule(), until(90)),
        ["0 matched [7]", "90 reminder [7]"]
    );
    assert_eq!(
        play(rule(), until(20)),
        ["0 matched [7]", "60 reminder [7]"]
    );
}

/// Minute 0 begins a Thursday.
#[test]
fn reminders_and_escalation_count_from_the_hours_of_delivery_and_keep_to_them() {
    let mut rule = Rule {
        escalate: Some(Escalation {
            after: Span::minutes(30),
            channels: vec![Id(8)],
        }),
        time_zone: Some(jiff::tz::TimeZone::UTC),
        ..rule()
    };
    rule.pace.hours = "thu 00:20-01:30; thu 03:00-04:00".parse().ok();
    assert_eq!(
        play(rule, vec![(0, See(Matches)), (190, See(Recovered))]),
        [
            "0 matched [7]",
            "50 matched [8]",
            "80 reminder [7, 8]",
            "180 reminder [7, 8]",
            "190 restored [7, 8]"
        ]
    );
}

#[test]
fn the_end_reaches_exactly_the_channels_that_heard_the_opening() {
    let steps = vec![
        (0, See(Matches)),
        (10, Edit(|rule| rule.channels = vec![Id(8)])),
        (70, See(Recovered)),
    ];
    assert_eq!(
        play(rule(), steps),
        [
            "0 matched [7]",
            "10 matched [8]",
            "60 reminder [8]",
            "70 restored [7, 8]"
        ]
    );
}

#[test]
fn news_is_told_at_once_and_only_once() {
    let rule = Rule {
        hold: Span::minutes(5),
        ..rule()
    };
    let steps = vec![
        (0, See(StreamEvent)),
        (10, See(StreamEvent)),
        (20, See(Recovered)),
    ];
    assert_eq!(play(rule, steps), ["0 matched [7]"]);
}

#[test]
fn between_the_two_thresholds_it_neither_recovers_nor_opens() {
    let steps = vec![
        (0, See(Matches)),
        (5, See(Inconclusive)),
        (6, See(Matches)),
        (7, See(Inconclusive)),
        (70, See(Recovered)),
    ];
    assert_eq!(
        play(rule(), steps),
        ["0 matched [7]", "60 reminder [7]", "70 restored [7]"]
    );
    let held = Rule {
        hold: Span::minutes(5),
        ..rule()
    };
    assert!(play(held, vec![(0, See(Matches)), (1, See(Inconclusive))]).is_empty());
}

#[test]
fn a_kept_incident_outlasts_its_thing() {
    let rule = Rule {
        on_gone: OnGone::Keep,
        ..rule()
    };
    let steps = vec![
        (0, See(Matches)),
        (10, See(Gone)),
        (70, See(Matches)),
        (80, See(Recovered)),
    ];
    assert_eq!(
        play(rule, steps),
        [
            "0 matched [7]",
            "10 gone [7]",
            "60 reminder [7]",
            "80 restored [7]"
        ]
    );
}

#[test]
fn a_change_of_the_watched_value_is_told_and_ends_the_acknowledgement() {
    let steps = vec![
        (0, Watch(1)),
        (5, Acknowledge { until: None }),
        (10, Watch(1)),
        (100, Watch(2)),
        (170, See(Withdrawn)),
    ];
    assert_eq!(
        play(rule(), steps),
        ["0 matched [7]", "100 changed [7]", "160 reminder [7]"]
    );
}

#[test]
fn further_channels_hear_unless_somebody_acknowledges() {
    let escalate = Some(Escalation {
        after: Span::minutes(30),
        channels: vec![Id(9)],
    });
    let rule = || Rule {
        escalate: escalate.clone(),
        ..rule()
    };
    assert_eq!(
        play(rule(), vec![(0, See(Matches)), (70, See(Recovered))]),
        [
            "0 matched [7]",
            "30 matched [9]",
            "60 reminder [7, 9]",
            "70 restored [7, 9]"
        ]
    );
    let heeded = |until| {
        vec![
            (0, See(Matches)),
            (29, Acknowledge { until }),
            (100, See(Recovered)),
        ]
    };
    assert_eq!(
        play(rule(), heeded(None)),
        ["0 matched [7]", "100 restored [7]"]
    );
    assert_eq!(
        play(rule(), heeded(Some(65)))[1..3],
        ["65 reminder [7]", "95 matched [9]"]
    );
}

#[test]
fn what_still_matches_when_a_mute_ends_is_told_then() {
    let muted = |end| {
        vec![
            (0, Mute { until: 100 }),
            (10, See(Matches)),
            (end, See(Recovered)),
        ]
    };
    assert_eq!(
        play(rule(), muted(150)),
        ["100 matched [7]", "150 restored [7]"]
    );
    assert!(play(rule(), muted(90)).is_empty());
}

#[test]
fn a_mute_keeps_back_reminders_and_changes_but_not_the_end() {
    let steps = |end| {
        vec![
            (0, Watch(1)),
            (1, Mute { until: 150 }),
            (10, Watch(2)),
            (end, See(Recovered)),
        ]
    };
    assert_eq!(
        play(rule(), steps(140)),
        ["0 matched [7]", "140 restored [7]"]
    );
    assert_eq!(
        play(rule(), steps(160)),
        ["0 matched [7]", "150 changed [7]", "160 restored [7]"]
    );
}

fn toggling(minutes: i64) -> Vec<(i64, Step)> {
    (0..minutes)
        .map(|at| (at, See(if at % 2 == 0 { Matches } else { Recovered })))
        .collect()
}

#[test]
fn a_flapping_thing_is_told_once_and_again_when_it_settles() {
    let rule = || Rule {
        flapping: Some(Flapping {
            episodes: 2,
            within: Span::minutes(10),
        }),
        ..once()
    };
    let start = ["0 matched [7]", "1 restored [7]", "2 flapping [7]"];
    assert_eq!(
        play(rule(), toggling(100)),
        [&start[..], &["109 restored [7]"]].concat()
    );
    assert_eq!(
        play(rule(), toggling(101)),
        [&start[..], &["110 matched [7]"]].concat()
    );
    let slow = vec![(0, See(Matches)), (1, See(Recovered)), (11, See(Matches))];
    assert_eq!(
        play(rule(), slow),
        ["0 matched [7]", "1 restored [7]", "11 matched [7]"]
    );
}

#[test]
fn a_throttle_drops_or_counts_changes_and_the_latest_state_arrives() {
    let rule = |merges| Rule {
        throttle: Some(Throttle {
            gap: Span::minutes(10),
            merges,
        }),
        ..once()
    };
    assert_eq!(
        play(rule(false), toggling(6)),
        ["0 matched [7]", "10 restored [7]"]
    );
    assert_eq!(play(rule(false), toggling(7)), ["0 matched [7]"]);
    assert_eq!(
        play(rule(true), toggling(13)),
        [
            "0 matched [7] x1",
            "11 restored [7] x11",
            "21 matched [7] x1"
        ]
    );
    let changing = (0..5).map(|at| (at, Watch(at))).collect();
    assert_eq!(
        play(rule(true), changing),
        ["0 matched [7] x1", "10 changed [7] x4"]
    );
}

#[test]
fn the_end_of_a_mute_tells_the_state_that_the_thing_is_in() {
    let rule = || Rule {
        on_gone: OnGone::Keep,
        ..once()
    };
    let muted = |then| {
        vec![
            (0, Mute { until: 100 }),
            (10, See(Matches)),
            (20, See(then)),
            (150, See(Matches)),
        ]
    };
    assert_eq!(play(rule(), muted(Inconclusive)), ["150 matched [7]"]);
    assert_eq!(
        play(rule(), muted(Gone)),
        ["100 matched [7]", "100 gone [7]"]
    );
}
