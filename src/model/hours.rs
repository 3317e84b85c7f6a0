//! Weekly windows of local time, such as `mon-fri 08:00-20:00`.
//!
//! A moment is inside a window if the local clock shows a time inside it. So when daylight saving
//! skips a window's start, the window opens with the jump, and a repeated hour counts both times.

use std::fmt;
use std::str::FromStr;

use jiff::tz::TimeZone;
use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Span, Time};

pub(crate) const DAYS: [&str; 7] = [
    "Monday",
    "Tuesday",
    "Wednesday",
    "Thursday",
    "Friday",
    "Saturday",
    "Sunday",
];
/// Two for each day. The windows are kept inline, so that a notice's pace stays `Copy`.
const MAX_WINDOWS: usize = 14;
const DAY: u16 = 24 * 60;
const WEEK: i64 = Span::days(7).0;

/// The same times on some days of each week.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Window {
    /// One bit for each day on which the window opens, from Monday.
    days: u8,
    /// Minutes after midnight. An end before the start is on the next day.
    start: u16,
    end: u16,
}

/// One or more windows. In JSON it is a string or a list of strings; as text, `;` joins them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Hours([Window; MAX_WINDOWS]);

impl Window {
    /// `day` counts from 0 for Monday.
    pub fn has_day(self, day: usize) -> bool {
        self.days & (1 << day) != 0
    }

    /// The start and the end, as `08:00`.
    pub fn times(self) -> [String; 2] {
        [self.start, self.end].map(|time| format!("{:02}:{:02}", time / 60, time % 60))
    }

    /// Each opening, as its time since the start of the week and its length, in milliseconds.
    fn openings(self) -> impl Iterator<Item = (i64, i64)> {
        let length = (self.end + DAY - self.start - 1) % DAY + 1;
        let days = (0..7).filter(move |day| self.has_day(*day));
        days.map(move |day| {
            let start = Span::days(day as i64).0 + Span::minutes(self.start.into()).0;
            (start, Span::minutes(length.into()).0)
        })
    }
}

impl Hours {
    pub fn windows(&self) -> impl Iterator<Item = Window> {
        self.0.into_iter().filter(|window| window.days != 0)
    }

    pub fn contains(&self, time: Time, zone: &TimeZone) -> bool {
        let local = since_monday(time, zone);
        let mut openings = self.windows().flat_map(Window::openings);
        openings.any(|(start, length)| (local - start).rem_euclid(WEEK) < length)
    }

    /// When a delay after a notice of the time `at` is over. The delay begins once a window lets that
    /// notice out, and ends inside a window.
    pub fn after_delivery(&self, at: Time, delay: Span, zone: &TimeZone) -> Time {
        self.next_open(self.next_open(at, zone) + delay, zone)
    }

    /// The first moment from `time` on that is inside a window.
    pub fn next_open(&self, time: Time, zone: &TimeZone) -> Time {
        match self.contains(time, zone) {
            true => time,
            false => self.next_change(time, zone),
        }
    }

    /// When the hours next open or close. If they never close, it is a time over a week away.
    pub fn next_change(&self, after: Time, zone: &TimeZone) -> Time {
        let (was_open, mut time) = (self.contains(after, zone), after);
        // Two weeks, because daylight saving can skip a whole window.
        while self.contains(time, zone) == was_open && time - after < Span::days(15) {
            let local = since_monday(time, zone);
            let edges = (self.windows().flat_map(Window::openings))
                .flat_map(|(start, length)| [start, start + length]);
            let wait = edges.map(|edge| (edge - local - 1).rem_euclid(WEEK) + 1);
            let edge = time + Span(wait.min().unwrap_or(WEEK));
            let transition = zone.following(time.timestamp()).next();
            time = transition.map_or(edge, |next| edge.min(next.timestamp().into()));
        }
        time
    }
}

/// The milliseconds of local time since Monday began. The Unix epoch was on a Thursday.
fn since_monday(time: Time, zone: &TimeZone) -> i64 {
    let offset = Span::seconds(zone.to_offset(time.timestamp()).seconds().into());
    (time + offset + Span::days(3)).0.rem_euclid(WEEK)
}

impl FromStr for Window {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = |cause: &str| format!("{text:?} {cause}; write it as mon-fri 08:00-20:00");
        let plain = text.to_lowercase().replace(['–', '—'], "-");
        let digit = plain.find(|c: char| c.is_ascii_digit());
        let (days, times) = plain.split_at(digit.ok_or_else(|| invalid("has no times"))?);
        let days = read_days(days).ok_or_else(|| invalid("does not start with days"))?;
        let times = times.split_once('-');
        let (start, end) = times
            .and_then(|(start, end)| read_minutes(start).zip(read_minutes(end)))
            .filter(|(start, _)| *start < DAY)
            .ok_or_else(|| invalid("does not end with two times of day"))?;
        if start == end {
            return Err(format!(
                "{text:?} ends when it starts; a whole day is 00:00-24:00"
            ));
        }
        Ok(Self { days, start, end })
    }
}

/// Reads `mon,wed` or `fri-mon`. A name may be as short as its first three letters.
fn read_days(text: &str) -> Option<u8> {
    let day = |name: &str| {
        let name = Some(name.trim()).filter(|name| name.len() >= 3)?;
        (DAYS.iter()).position(|day| day.to_lowercase().starts_with(name))
    };
    text.split(',').try_fold(0, |days, range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last) = (day(first)?, day(last)?);
        let range = (0..=(last + 7 - first) % 7).map(|offset| 1 << ((first + offset) % 7));
        Some(range.fold(days, |days, day| days | day))
    })
}

fn read_minutes(text: &str) -> Option<u16> {
    let (hour, minute) = text.trim().split_once(':').filter(|(_, m)| m.len() == 2)?;
    match (hour.parse::<u16>().ok()?, minute.parse::<u16>().ok()?) {
        (hour @ 0..24, minute @ 0..60) | (hour @ 24, minute @ 0) => Some(hour * 60 + minute),
        _ => None,
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |day: usize| DAYS[day][..3].to_lowercase();
        let days = Vec::from_iter((0..7).filter(|day| self.has_day(*day)));
        let ranges = days.chunk_by(|a, b| a + 1 == *b).map(|run| match *run {
            [first, .., last] => format!("{}-{}", name(first), name(last)),
            _ => name(run[0]),
        });
        let [start, end] = self.times();
        write!(f, "{} {start}-{end}", Vec::from_iter(ranges).join(","))
    }
}

impl FromStr for Hours {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut windows = [Window::default(); MAX_WINDOWS];
        for (index, part) in text.split(';').enumerate() {
            let slot = windows.get_mut(index);
            *slot.ok_or_else(|| format!("at most {MAX_WINDOWS} windows are allowed"))? =
                part.trim().parse()?;
        }
        Ok(Self(windows))
    }
}

impl fmt::Display for Hours {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let windows = Vec::from_iter(self.windows().map(|window| window.to_string()));
        f.write_str(&windows.join("; "))
    }
}

impl Serialize for Hours {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        match self.windows().count() {
            1 => output.collect_str(self),
            _ => output.collect_seq(self.windows().map(|window| window.to_string())),
        }
    }
}

impl<'de> Deserialize<'de> for Hours {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(HoursVisitor)
    }
}

struct HoursVisitor;

impl<'de> Visitor<'de> for HoursVisitor {
    type Value = Hours;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a window such as \"mon-fri 08:00-20:00\", or a list of them")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Hours, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Hours, A::Error> {
        let items = std::iter::from_fn(|| list.next_element().transpose());
        let windows: Vec<String> = items.take(MAX_WINDOWS + 1).collect::<Result<_, _>>()?;
        match windows.is_empty() {
            true => Err(Error::custom("name at least one window, or leave it out")),
            false => self.visit_str(&windows.join(";")),
        }
    }
}

/// The JSON form of [`Hours`], for the OpenAPI document.
#[derive(Serialize, utoipa::ToSchema)]
#[serde(untagged)]
#[schema(as = Hours)]
#[expect(dead_code, reason = "only its schema is used")]
pub(crate) enum HoursSchema {
    /// Such as `mon-fri 08:00-20:00`. It may end at `24:00`, or on the next day.
    One(String),
    Many(Vec<String>),
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rome() -> TimeZone {
        TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap()
    }

    fn utc(text: &str) -> Time {
        Time::try_from(format!("2026-{text}:00Z")).unwrap()
    }

    #[test]
    fn windows_are_read_as_people_type_them() {
        for (typed, written) in [
            ("mon-fri 08:00-20:00", "mon-fri 08:00-20:00"),
            (" Monday – FRI 8:00 – 24:00", "mon-fri 08:00-24:00"),
            ("wed, mon,tues 22:00-02:00", "mon-wed 22:00-02:00"),
            ("sat-mon 00:00-01:30", "mon,sat-sun 00:00-01:30"),
            (
                "sat 09:00-12:00;sun 1:00-2:00",
                "sat 09:00-12:00; sun 01:00-02:00",
            ),
        ] {
            assert_eq!(typed.parse::<Hours>().unwrap().to_string(), written);
        }
        let too_many = ["mon 01:00-02:00"; 15].join(";");
        for (typed, cause) in [
            ("mon-fri", "has no times"),
            ("08:00-20:00", "does not start with days"),
            ("mo 08:00-20:00", "does not start with days"),
            ("mon 8-20", "two times of day"),
            ("mon 08:00-24:30", "two times of day"),
            ("mon 24:00-02:00", "two times of day"),
            ("mon 08:00-08:00", "ends when it starts"),
            (&too_many, "at most 14"),
        ] {
            let error = typed.parse::<Hours>().unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn json_has_a_string_or_a_list() {
        for json in [
            r#""mon 01:00-02:00""#,
            r#"["mon 01:00-02:00","sun 23:00-01:00"]"#,
        ] {
            let hours: Hours = serde_json::from_str(json).unwrap();
            assert_eq!(serde_json::to_string(&hours).unwrap(), json);
        }
        assert!(serde_json::from_str::<Hours>("[]").is_err());
    }

    /// In Rome, the clocks go from 02:00 to 03:00 on 29 March 2026, and back on 25 October.
    #[test]
    fn windows_follow_the_local_clock() {
        for (hours, after, change) in [
            ("mon-fri 08:00-20:00", "03-27T12:00", "03-27T19:00"),
            ("mon-fri 08:00-20:00", "03-27T19:00", "03-30T06:00"),
            ("sun 22:00-02:00", "01-04T23:30", "01-05T01:00"),
            ("mon-fri 00:00-24:00", "01-05T10:00", "01-09T23:00"),
            ("sun 02:30-04:00", "03-28T12:00", "03-29T01:00"),
            ("sat 22:00-02:30", "03-28T22:00", "03-29T01:00"),
            ("sun 02:15-02:45", "03-28T12:00", "04-05T00:15"),
            ("sat 22:00-06:00", "10-24T21:00", "10-25T05:00"),
            ("sun 02:15-02:45", "10-25T00:45", "10-25T01:15"),
        ] {
            let found = hours
                .parse::<Hours>()
                .unwrap()
                .next_change(utc(after), &rome());
            assert_eq!(found, utc(change), "{hours} after {after}");
        }
        let (always, now): (Hours, _) =
            ("mon-sun 00:00-24:00".parse().unwrap(), utc("03-28T12:00"));
        assert_eq!(always.next_open(now, &rome()), now);
        assert!(always.next_change(now, &rome()) - now > Span::days(7));
    }

    #[test]
    fn the_next_change_is_the_first_quarter_hour_that_the_calendar_puts_on_the_other_side() {
        let (mut rng, zone) = (fastrand::Rng::with_seed(22), rome());
        for _ in 0..200 {
            let (days, start) = (rng.u8(1..127), rng.u16(..96) * 15);
            let end = (start + rng.u16(1..96) * 15) % DAY;
            let window = Window { days, start, end };
            let is_inside = |time: Time| {
                let local = zone.to_datetime(time.timestamp());
                let day = local.weekday().to_monday_zero_offset() as usize;
                let minute = local.hour() as u16 * 60 + local.minute() as u16;
                (window.has_day(day) && minute >= start && (minute < end || end < start))
                    || (window.has_day((day + 6) % 7) && end < start && minute < end)
            };
            let weekend = utc(["03-28T12:00", "10-24T12:00"][rng.usize(..2)]);
            let after = weekend + Span::minutes(15) * rng.i64(0..96);
            let mut later = (1..).map(|step| after + Span::minutes(15) * step);
            let change = later.find(|time| is_inside(*time) != is_inside(after));
            let hours: Hours = window.to_string().parse().unwrap();
            assert_eq!(hours.contains(after, &zone), is_inside(after), "{hours}");
            assert_eq!(Some(hours.next_change(after, &zone)), change, "{hours}");
        }
    }
}
