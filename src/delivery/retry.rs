//! When a report that was not delivered is tried again.

use crate::model::{Span, Time};
use crate::store::Schedule;

/// How often later news may bring a retry forward.
const HASTEN_EVERY: Span = Span::minutes(1);

/// The schedule after a failed attempt, or `None` once the retries are used up. `wait` is what the
/// receiver asked for, and `jitter` a random number from 0 to 1.
pub(super) fn after_failure(
    mut schedule: Schedule,
    retry: &[Span],
    wait: Option<Span>,
    jitter: f64,
    now: Time,
) -> Option<Schedule> {
    if now < schedule.retry_at {
        // An attempt out of turn uses up no retry, or a busy channel would give up within minutes.
        schedule.hasten_from = now + HASTEN_EVERY;
    } else {
        schedule.retry_at = now + pause(retry, schedule.retries, jitter)?;
        schedule.retries += 1;
    }
    if let Some(wait) = wait {
        schedule.retry_at = schedule.retry_at.max(now + wait);
        schedule.hasten_from = schedule.hasten_from.max(now + wait);
    }
    schedule.due_at = schedule.retry_at;
    Some(schedule)
}

/// Up to a fifth longer than configured, so that what failed together does not return together.
pub(super) fn pause(retry: &[Span], retries: i64, jitter: f64) -> Option<Span> {
    let pause = retry.get(usize::try_from(retries).ok()?)?;
    Some(Span(pause.0 + (pause.0 as f64 * jitter / 5.0) as i64))
}

/// Later news waits behind the report, which is a reason to try it sooner.
pub(super) fn hastened(schedule: Schedule, now: Time) -> Schedule {
    Schedule {
        due_at: schedule.due_at.min(schedule.hasten_from.max(now)),
        ..schedule
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RETRY: [Span; 2] = [Span::seconds(5), Span::hours(1)];

    fn second(count: i64) -> Time {
        Time(count * 1000)
    }

    fn fail(schedule: Schedule, at: i64) -> Option<Schedule> {
        after_failure(schedule, &RETRY, None, 0.0, second(at))
    }

    #[test]
    fn retries_follow_the_list_and_then_end() {
        let first = fail(Schedule::at_once(second(0)), 0).unwrap();
        assert_eq!(first.due_at, second(5));
        let last = fail(first, 5).unwrap();
        assert_eq!(last.due_at, second(3605));
        assert_eq!(fail(last, 3605), None);
        assert_eq!(pause(&RETRY, 0, 1.0), Some(Span::seconds(6)));
    }

    #[test]
    fn news_hastens_a_retry_once_a_minute_without_using_one_up() {
        let waiting = fail(fail(Schedule::at_once(second(0)), 0).unwrap(), 5).unwrap();
        assert_eq!(hastened(waiting, second(10)).due_at, second(10));
        let again = fail(hastened(waiting, second(10)), 10).unwrap();
        assert_eq!((again.retries, again.due_at), (2, second(3605)));
        assert_eq!(hastened(again, second(11)).due_at, second(70));
    }

    #[test]
    fn nothing_comes_sooner_than_the_receiver_asked() {
        let wait = Some(Span::seconds(30));
        let asked =
            after_failure(Schedule::at_once(second(0)), &RETRY, wait, 0.0, second(0)).unwrap();
        assert_eq!(hastened(asked, second(1)).due_at, second(30));
    }
}
