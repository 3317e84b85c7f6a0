//! The retry policy, for reports and system mail alike.
//!
//! Only a refusal ends the attempts. After the delays of `delivery.retry`, the last one repeats, so
//! the front of a queue probes its channel until that works again.

use super::channel::SendOutcome;
use crate::model::{Span, Time};
use crate::store::{ReportState, Schedule};

/// How often later notices may bring a retry forward.
const EXPEDITE_INTERVAL: Span = Span::minutes(1);
/// The bounds of the delay that repeats.
const MIN_PROBE_INTERVAL: Span = Span::seconds(1);
const MAX_PROBE_INTERVAL: Span = Span::hours(1);
/// How many retries at the last delay must fail before the next report is tried instead.
const PROBES_UNTIL_STUCK: i64 = 3;

/// Returns the state in which an attempt leaves a report or mail. If that is pending, `schedule` is
/// moved on to the retry.
pub(super) fn apply(
    outcome: &SendOutcome,
    schedule: &mut Schedule,
    delays: &[Span],
    now: Time,
) -> ReportState {
    let retry_after = match outcome {
        SendOutcome::Delivered { .. } => return ReportState::Delivered,
        SendOutcome::Refused { .. } => return ReportState::Failed,
        SendOutcome::Retry { after, .. } => *after,
        SendOutcome::Ambiguous { .. } | SendOutcome::Gone { .. } => None,
    };
    *schedule = after_failure(*schedule, delays, retry_after, fastrand::f64(), now);
    ReportState::Pending
}

/// Whether the attempt after the last of `delays` has failed too.
pub(super) fn is_exhausted(schedule: Schedule, delays: &[Span]) -> bool {
    schedule.retries > delays.len() as i64
}

/// Whether the report, and not its channel, may be what keeps failing.
pub(super) fn is_stuck(outcome: &SendOutcome, schedule: Schedule, delays: &[Span]) -> bool {
    matches!(outcome, SendOutcome::Ambiguous { .. })
        && schedule.retries > delays.len() as i64 + PROBES_UNTIL_STUCK
}

/// Returns the schedule after a failed attempt. `jitter` is a random number from 0 to 1.
fn after_failure(
    mut schedule: Schedule,
    delays: &[Span],
    retry_after: Option<Span>,
    jitter: f64,
    now: Time,
) -> Schedule {
    if now < schedule.retry_at {
        // An expedited attempt uses up no retry, or a busy channel would reach its longest delay in minutes.
        schedule.expedite_from = now + EXPEDITE_INTERVAL;
    } else {
        schedule.retry_at = now + delay(delays, schedule.retries, jitter);
        schedule.retries += 1;
    }
    if let Some(retry_after) = retry_after {
        schedule.retry_at = schedule.retry_at.max(now + retry_after);
        schedule.expedite_from = schedule.expedite_from.max(now + retry_after);
    }
    schedule.due_at = schedule.retry_at;
    schedule
}

/// The next delay, lengthened by up to a fifth so that simultaneous failures are not retried
/// together.
fn delay(delays: &[Span], retries: i64, jitter: f64) -> Span {
    let last = delays.last().copied().unwrap_or(EXPEDITE_INTERVAL);
    let probe = last.clamp(MIN_PROBE_INTERVAL, MAX_PROBE_INTERVAL);
    let delay = delays.get(retries as usize).copied().unwrap_or(probe);
    Span(delay.0 + (delay.0 as f64 * jitter / 5.0) as i64)
}

/// Brings a retry forward, because later notices are waiting behind its report.
pub(super) fn expedited(schedule: Schedule, now: Time) -> Schedule {
    Schedule {
        due_at: schedule.due_at.min(schedule.expedite_from.max(now)),
        ..schedule
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DELAYS: [Span; 2] = [Span::seconds(5), Span::hours(1)];

    fn second(count: i64) -> Time {
        Time(count * 1000)
    }

    fn fail(schedule: Schedule, at: i64) -> Schedule {
        after_failure(schedule, &DELAYS, None, 0.0, second(at))
    }

    #[test]
    fn retries_follow_the_list_whose_last_delay_repeats() {
        let first = fail(Schedule::immediate(second(0)), 0);
        assert_eq!(first.due_at, second(5));
        let last = fail(first, 5);
        assert_eq!(last.due_at, second(3605));
        let probe = fail(last, 3605);
        assert_eq!(probe.due_at, second(7205));
        assert!(!is_exhausted(last, &DELAYS) && is_exhausted(probe, &DELAYS));
        assert_eq!(delay(&[Span::days(1)], 1, 0.0), MAX_PROBE_INTERVAL);
        assert_eq!(delay(&[Span::ZERO], 1, 0.0), MIN_PROBE_INTERVAL);
        assert_eq!(delay(&DELAYS, 0, 1.0), Span::seconds(6));
    }

    #[test]
    fn later_notices_expedite_a_retry_once_a_minute_without_using_one_up() {
        let waiting = fail(fail(Schedule::immediate(second(0)), 0), 5);
        assert_eq!(expedited(waiting, second(10)).due_at, second(10));
        let again = fail(expedited(waiting, second(10)), 10);
        assert_eq!((again.retries, again.due_at), (2, second(3605)));
        assert_eq!(expedited(again, second(11)).due_at, second(70));
    }

    #[test]
    fn nothing_comes_sooner_than_the_receiver_asked() {
        let retry_after = Some(Span::seconds(30));
        let asked = after_failure(
            Schedule::immediate(second(0)),
            &DELAYS,
            retry_after,
            0.0,
            second(0),
        );
        assert_eq!(expedited(asked, second(1)).due_at, second(30));
    }
}
