use super::Observation::*;
use super::*;
use crate::model::Span;

enum Step {
    See(Observation),
    Acknowledge { until: Option<i64> },
    Edit(fn(&mut Rule)),
}
use Step::*;

fn rule() -> Rule {
    Rule {
        id: Id(1),
        owner: Id(2),
        version: Id(1),
        of_admin: false,
        event_type: None,
        channels: vec![Id(7)],
        hold: Span::ZERO,
        repeat: Repeat::After(Span::minutes(60)),
        restored: true,
        frequency: None,
    }
}

fn minute(count: i64) -> Time {
    Time(0) + Span::minutes(count)
}

/// Plays steps at their minutes, and timers as they fall due until minute 200.
fn play(mut rule: Rule, steps: Vec<(i64, Step)>) -> Vec<String> {
    let mut told = Vec::new();
    let mut observe = |incident: &mut Incident, observation, rule: &Rule, now: Time| {
        if let Some(Telling { kind, channels }) = incident.observe(observation, rule, now) {
            let channels: Vec<i64> = channels.iter().map(|id| id.0).collect();
            told.push(format!("{} {kind} {channels:?}", now.0 / 60_000));
        }
    };
    let mut incident = Incident::begin(&rule, minute(0));
    for (at, step) in steps.into_iter().chain([(200, See(Clock))]) {
        while let Some(due) = incident.due_at.filter(|due| *due < minute(at)) {
            observe(&mut incident, Clock, &rule, due);
        }
        match step {
            See(observation) => observe(&mut incident, observation, &rule, minute(at)),
            Edit(change) => {
                change(&mut rule);
                observe(&mut incident, Matches, &rule, minute(at));
            }
            Acknowledge { until } => incident.acknowledge(Acknowledgement {
                by: "operator".into(),
                at: minute(at),
                comment: String::new(),
                until: until.map(minute),
            }),
        }
    }
    told
}

#[test]
fn reminders_repeat_until_the_recovery() {
    let steps = vec![(0, See(Matches)), (30, See(Matches)), (130, See(Recovers))];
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
    let steps = vec![(0, See(Matches)), (190, See(Goes))];
    assert_eq!(play(rule, steps), ["0 matched [7]", "190 gone [7]"]);
}

#[test]
fn hold_delays_the_opening_and_swallows_a_short_episode() {
    let held = || Rule {
        hold: Span::minutes(5),
        ..rule()
    };
    let long = vec![(0, See(Matches)), (3, See(Matches)), (9, See(Recovers))];
    assert_eq!(play(held(), long), ["5 matched [7]", "9 restored [7]"]);
    assert!(play(held(), vec![(0, See(Matches)), (4, See(Recovers))]).is_empty());
}

#[test]
fn an_acknowledgement_stops_reminders_but_not_the_recovery() {
    let steps = vec![
        (0, See(Matches)),
        (10, Acknowledge { until: None }),
        (190, See(Recovers)),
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

#[test]
fn restored_false_ends_in_silence() {
    for ending in [Recovers, Goes] {
        let rule = Rule {
            restored: false,
            ..rule()
        };
        assert_eq!(
            play(rule, vec![(0, See(Matches)), (5, See(ending))]),
            ["0 matched [7]"]
        );
    }
}

#[test]
fn the_end_reaches_exactly_the_channels_that_heard_the_opening() {
    let steps = vec![
        (0, See(Matches)),
        (10, Edit(|rule| rule.channels = vec![Id(8)])),
        (70, See(Recovers)),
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
    let steps = vec![(0, See(Arrives)), (10, See(Arrives)), (20, See(Recovers))];
    assert_eq!(play(rule, steps), ["0 matched [7]"]);
}
