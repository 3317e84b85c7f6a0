//! Reads a date and time from its parts, in whatever order and punctuation they come.
//!
//! Nothing is guessed: an unknown word, a spare number, or a day that could be the month makes the
//! whole text unreadable. Only a leading weekday is skipped, in any language.

use jiff::Timestamp;
use jiff::civil::{Date, Time};
use jiff::tz::{Offset, TimeZone};

use super::names;

const MAX_BYTES: usize = 100;
/// Words between the parts, and the markers of year, month and day in Chinese, Japanese and Korean.
const FILLERS: &str = "t at of de um uhr à st nd rd th г года в 年 月 日 년 월 일";

#[derive(Default)]
struct Parts<'a> {
    /// The date's numbers, as written.
    numbers: Vec<&'a str>,
    month: Option<i8>,
    /// The date's numbers have points between them, as only day-first dates do.
    is_dotted: bool,
    clock: Option<Time>,
    /// The clock was written as 24:00, which is midnight of the next day.
    is_end_of_day: bool,
    is_afternoon: Option<bool>,
    zone: Option<TimeZone>,
    named_offset: Option<i32>,
    offset: Option<i32>,
    has_unknown_zone: bool,
    /// No comma follows the leading word. Before a date in numbers it is then a name, as in
    /// `backup-2026-01-05`, and not a weekday.
    lacks_comma: bool,
}

pub(super) fn read(text: &str) -> Option<Timestamp> {
    if text.len() > MAX_BYTES || !text.contains(|c: char| c.is_ascii_digit()) {
        return None;
    }
    let (text, zone) = split_zone(text);
    let text = text
        .to_lowercase()
        .replace("a.m.", "am")
        .replace("p.m.", "pm");
    let mut parts = Parts {
        zone,
        ..Parts::default()
    };
    let mut rest = text.as_str();
    while let Some(first) = rest.chars().next() {
        rest = match first {
            '0'..='9' => parts.take_number(rest)?,
            '+' | '-' | '−' if parts.clock.is_some() => parts.take_offset(rest)?,
            '(' => parts.take_comment(rest)?,
            ',' | '.' | '-' | '/' => &rest[1..],
            _ if first.is_whitespace() => rest.trim_start(),
            _ if is_letter(first) => parts.take_word(rest)?,
            _ => return None,
        };
    }
    parts.timestamp()
}

/// Takes an IANA name, such as `Europe/Rome`, off the end of the text.
fn split_zone(text: &str) -> (&str, Option<TimeZone>) {
    if let Some((rest, name)) = text.rsplit_once(' ')
        && name.contains('/')
        && name.starts_with(|c: char| c.is_ascii_alphabetic())
        && let Ok(zone) = TimeZone::get(name)
    {
        return (rest, Some(zone));
    }
    (text, None)
}

/// Many scripts have combining marks, which are not alphabetic.
fn is_letter(c: char) -> bool {
    c.is_alphabetic() || !(c.is_ascii() || c.is_whitespace() || c == '−')
}

fn split_while(text: &str, belongs: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !belongs(c)).unwrap_or(text.len()))
}

impl<'a> Parts<'a> {
    fn take_number(&mut self, text: &'a str) -> Option<&'a str> {
        let (digits, rest) = split_while(text, |c| c.is_ascii_digit());
        if !rest.starts_with(':') {
            self.is_dotted |= self.numbers.is_empty() && rest.starts_with('.');
            self.numbers.push(digits);
            return (self.numbers.len() <= 3).then_some(rest);
        }
        let (clock, rest) = split_while(text, |c| c.is_ascii_digit() || c == ':' || c == '.');
        self.is_end_of_day = matches!(clock, "24:00" | "24:00:00");
        let clock = if self.is_end_of_day { "00:00" } else { clock };
        let padding = if digits.len() == 1 { "0" } else { "" };
        let clock = format!("{padding}{clock}").parse().ok()?;
        self.clock.replace(clock).is_none().then_some(rest)
    }

    fn take_offset(&mut self, text: &'a str) -> Option<&'a str> {
        let sign = if text.starts_with('+') { 1 } else { -1 };
        let unsigned = text.trim_start_matches(['+', '-', '−']);
        let (written, rest) = split_while(unsigned, |c| c.is_ascii_digit() || c == ':');
        let (hours, minutes) = match written.split_once(':') {
            Some(both) => both,
            None if written.len() > 2 => written.split_at(written.len() - 2),
            None => (written, "0"),
        };
        let (hours, minutes): (u8, u8) = (hours.parse().ok()?, minutes.parse().ok()?);
        let offset = sign * (i32::from(hours) * 60 + i32::from(minutes)) * 60;
        (hours < 24 && minutes < 60 && self.offset.replace(offset).is_none()).then_some(rest)
    }

    /// Parentheses hold a weekday before the clock, and a zone's name after it.
    fn take_comment(&mut self, text: &'a str) -> Option<&'a str> {
        let (comment, rest) = text[1..].split_once(')')?;
        match names::zone(comment) {
            Some(offset) => self.named_offset = self.named_offset.or(Some(offset)),
            None => self.has_unknown_zone |= self.clock.is_some() && self.named_offset.is_none(),
        }
        Some(rest)
    }

    fn take_word(&mut self, text: &'a str) -> Option<&'a str> {
        let (word, rest) = split_while(text, is_letter);
        let is_leading = self.numbers.is_empty() && self.clock.is_none();
        if FILLERS.split(' ').any(|filler| filler == word) {
            // They say nothing.
        } else if let "am" | "pm" | "오전" | "오후" | "上午" | "下午" = word {
            self.is_afternoon = Some(matches!(word, "pm" | "오후" | "下午"));
        } else if let Some(month) = names::month(word) {
            // A weekday can look like a month, as `mar` does in Spanish. The month comes later.
            self.month = Some(month);
        } else if let Some(offset) = names::zone(word).filter(|_| !is_leading) {
            self.named_offset = Some(offset);
        } else if self.clock.is_some() && word.len() <= 5 {
            self.has_unknown_zone = true;
        } else if is_leading && self.month.is_none() {
            self.lacks_comma = !rest.trim_start_matches('.').starts_with(',');
        } else {
            return None;
        }
        Some(rest)
    }

    fn date(&self) -> Option<Date> {
        let number = |text: &str| text.parse::<i8>().ok();
        let (year, month, day) = match (self.month, &self.numbers[..]) {
            (Some(month), [year, day]) if year.len() == 4 => (year, month, number(day)?),
            (Some(month), [day, year]) => (year, month, number(day)?),
            _ if self.lacks_comma => return None,
            (_, [year, month, day]) if year.len() == 4 => (year, number(month)?, number(day)?),
            (_, [first, second, year]) if year.len() == 4 => {
                match (number(first)?, number(second)?) {
                    (day, month) if self.is_dotted || day > 12 || day == month => {
                        (year, month, day)
                    }
                    (month, day @ 13..) => (year, month, day),
                    _ => return None,
                }
            }
            _ => return None,
        };
        let year = match (year.len(), year.parse().ok()?) {
            (2, year @ ..50) => 2000 + year,
            (2, year) => 1900 + year,
            (4, year) => year,
            _ => return None,
        };
        Date::new(year, month, day).ok()
    }

    fn timestamp(&self) -> Option<Timestamp> {
        let clock = self.clock.unwrap_or_default();
        // Some feeds put AM or PM after the hours of a 24-hour clock.
        let hour = match (clock.hour(), self.is_afternoon) {
            (12, Some(false)) => 0,
            (hour @ 1..12, Some(true)) => hour + 12,
            (hour, _) => hour,
        };
        let offset = match (self.offset, self.named_offset) {
            (Some(offset), _) => offset,
            _ if self.has_unknown_zone => return None,
            (None, named) => named.unwrap_or(0),
        };
        let mut date = self.date()?;
        if self.is_end_of_day {
            date = date.tomorrow().ok()?;
        }
        let civil = date.to_datetime(clock.with().hour(hour).build().ok()?);
        if let (None, Some(zone)) = (self.offset, &self.zone) {
            return zone.to_timestamp(civil).ok();
        }
        Offset::from_seconds(offset).ok()?.to_timestamp(civil).ok()
    }
}
