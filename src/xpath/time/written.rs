//! Reads a date and time from its parts, in whatever order and punctuation they come.
//!
//! Nothing is guessed: an unknown word, a spare number, or a day that could be the month makes the
//! whole text unreadable. A leading weekday is skipped in any language.

use jiff::Timestamp;
use jiff::civil::{Date, ISOWeekDate, Time, Weekday};
use jiff::tz::{Offset, TimeZone};

use super::names;

const MAX_BYTES: usize = 100;
/// Words between the parts, and the markers of year, month and day in Chinese, Japanese and Korean.
const FILLERS: &str =
    "t at on of de um uhr h à às a las alle ore om kl st nd rd th er г года р в 年 月 년 월 일";
/// Other spellings, each with the one that is parsed.
const SPELLINGS: [(&str, &str); 15] = [
    ("a.m.", "am"),
    ("p.m.", "pm"),
    ("+ ", "+"),
    ("−", "-"),
    ("–", "-"),
    ("：", ":"),
    ("（", "("),
    ("）", ")"),
    ("،", ","),
    ("時", ":"),
    ("时", ":"),
    ("시 ", ":"),
    ("分", ":"),
    ("분", ":"),
    ("秒", ""),
];
/// The zeros of the Arabic, Persian, Devanagari and full-width digits.
const ZEROS: [char; 4] = ['\u{660}', '\u{6F0}', '\u{966}', '\u{FF10}'];

#[derive(Default)]
struct Parts<'a> {
    /// The date's numbers, as written.
    numbers: Vec<&'a str>,
    month: Option<i8>,
    weekday: Option<Weekday>,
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
    if text.len() > MAX_BYTES || !text.contains(char::is_numeric) {
        return None;
    }
    let (text, zone) = split_zone(text);
    let mut text = String::from_iter(text.to_lowercase().chars().map(ascii_digit));
    for (other, usual) in SPELLINGS {
        if text.contains(other) {
            text = text.replace(other, usual);
        }
    }
    if let Some((date, rest)) = week_date(&text).or_else(|| ordinal_date(&text))
        && (rest.is_empty() || rest.starts_with(['t', ' ', 'z', '+']))
    {
        text = format!("{date}{rest}");
    }
    let mut parts = Parts {
        zone,
        ..Parts::default()
    };
    let mut rest = text.as_str();
    while let Some(first) = rest.chars().next() {
        rest = match first {
            '0'..='9' => parts.take_number(rest)?,
            '+' => parts.take_offset(rest)?,
            '-' if parts.clock.is_some() && (parts.has_date() || !rest.starts_with("- ")) => {
                parts.take_offset(rest)?
            }
            ' ' if parts.has_date() && rest.starts_with(" -0") && !rest.contains(':') => {
                parts.take_offset(&rest[1..])?
            }
            '(' => parts.take_comment(rest)?,
            ',' | '.' | '-' | '/' | ':' => &rest[1..],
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

/// Takes ISO 8601's `2026-w02-1` or `2026w021` off the start of the text. A week alone is its Monday.
fn week_date(text: &str) -> Option<(Date, &str)> {
    let (year, rest) = take_digits(text, 4)?;
    let rest = rest.strip_prefix('-').unwrap_or(rest).strip_prefix('w')?;
    let (week, rest) = take_digits(rest, 2)?;
    let (day, rest) = match rest {
        "" => (1, rest),
        _ => take_digits(rest.strip_prefix('-').unwrap_or(rest), 1)?,
    };
    let weekday = Weekday::from_monday_one_offset(day as i8).ok()?;
    let date = ISOWeekDate::new(year, week as i8, weekday).ok()?;
    Some((date.date(), rest))
}

/// Takes ISO 8601's `2026-005`, a day of the year, off the start of the text.
fn ordinal_date(text: &str) -> Option<(Date, &str)> {
    let (year, rest) = take_digits(text, 4)?;
    let (day, rest) = take_digits(rest.strip_prefix('-')?, 3)?;
    let date = Date::new(year, 1, 1).ok()?.with().day_of_year(day);
    Some((date.build().ok()?, rest))
}

fn take_digits(text: &str, count: usize) -> Option<(i16, &str)> {
    let (digits, rest) = text.split_at_checked(count)?;
    let number = digits.parse().ok()?;
    (digits.bytes().all(|byte| byte.is_ascii_digit())).then_some((number, rest))
}

fn ascii_digit(c: char) -> char {
    let digit = |zero: &char| char::from_digit(u32::from(c).checked_sub(u32::from(*zero))?, 10);
    ZEROS.iter().find_map(digit).unwrap_or(c)
}

fn starts_with_digit(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit())
}

/// Many scripts have combining marks, which are not alphabetic.
fn is_letter(c: char) -> bool {
    c.is_alphabetic() || !(c.is_ascii() || c.is_whitespace())
}

fn split_while(text: &str, belongs: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !belongs(c)).unwrap_or(text.len()))
}

impl<'a> Parts<'a> {
    fn has_date(&self) -> bool {
        let has_year = self.clock.is_some() || self.numbers.iter().any(|one| one.len() == 4);
        self.numbers.len() == 3 || (self.numbers.len() == 2 && self.month.is_some() && has_year)
    }

    fn take_number(&mut self, text: &'a str) -> Option<&'a str> {
        let (digits, rest) = split_while(text, |c| c.is_ascii_digit());
        // After the date, a clock needs no colon: `3 pm`, `10h30`, `10.30`, `103000`, `10Z`.
        let marks = ["am", "pm", "h", "uhr", ".", "z", "+", "-0"];
        let is_marked = marks.iter().any(|mark| rest.trim_start().starts_with(mark));
        let is_clock = match digits.len() {
            ..=2 => rest.starts_with(':') || (self.has_date() && is_marked),
            length => self.has_date() && matches!(length, 4 | 6),
        };
        if self.clock.is_some() && self.has_date() {
            // An offset loses its `+` where that is taken for a space in a URL.
            return self
                .take_offset(text)
                .filter(|_| matches!(digits.len(), 2 | 4));
        } else if is_clock {
            return self.take_clock(text);
        } else if self.numbers.is_empty() && matches!(digits.len(), 8 | 12 | 14) {
            self.numbers = vec![&digits[..4], &digits[4..6], &digits[6..8]];
            return Some(&text[8..]);
        }
        self.is_dotted |= self.numbers.is_empty() && rest.starts_with('.');
        self.numbers.push(digits);
        (self.numbers.len() <= 3).then_some(rest)
    }

    fn take_clock(&mut self, mut text: &'a str) -> Option<&'a str> {
        let mut fields = Vec::new();
        while fields.len() < 3 && starts_with_digit(text) {
            let length = if starts_with_digit(&text[1..]) { 2 } else { 1 };
            fields.push(text[..length].parse::<i8>().ok()?);
            text = &text[length..];
            let next = text.strip_prefix([':', '.', 'h']);
            text =
                (next.filter(|next| fields.len() < 3 && starts_with_digit(next))).unwrap_or(text);
        }
        let mut nanoseconds = 0;
        if let Some(rest) = text
            .strip_prefix(['.', ',', ':'])
            .filter(|rest| starts_with_digit(rest))
            && (fields.len() == 3 && (self.has_date() || text.starts_with('.')))
        {
            let fraction;
            (fraction, text) = split_while(rest, |c| c.is_ascii_digit());
            nanoseconds = format!("{fraction:0<9.9}").parse().ok()?;
        }
        fields.resize(3, 0);
        self.is_end_of_day = fields == [24, 0, 0];
        let hour = if self.is_end_of_day { 0 } else { fields[0] };
        let second = if fields[2] == 60 { 59 } else { fields[2] };
        let clock = Time::new(hour, fields[1], second, nanoseconds).ok()?;
        self.clock.replace(clock).is_none().then_some(text)
    }

    fn take_offset(&mut self, text: &'a str) -> Option<&'a str> {
        let sign = if text.starts_with('-') { -1 } else { 1 };
        let unsigned = text.trim_start_matches(['+', '-']);
        let (written, rest) = split_while(unsigned, |c| c.is_ascii_digit() || c == ':');
        let (hours, minutes) = match written.split_once(':') {
            Some((hours, minutes)) => (hours, minutes.strip_suffix(":00").unwrap_or(minutes)),
            None if written.len() > 2 => written.split_at(written.len() - 2),
            None => (written, "0"),
        };
        let (hours, minutes): (u8, u8) = (hours.parse().ok()?, minutes.parse().ok()?);
        let offset = sign * (i32::from(hours) * 60 + i32::from(minutes)) * 60;
        (hours <= 14 && minutes < 60 && self.offset.replace(offset).is_none()).then_some(rest)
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
        // Chinese and Japanese have no space between the marker of the day and the next word.
        let (word, rest) = split_while(text.trim_start_matches('日'), is_letter);
        let is_leading = self.numbers.is_empty() && self.clock.is_none();
        let is_asian_weekday =
            word.starts_with("星期") || word.ends_with("曜日") || word.ends_with("요일");
        // At the end, `AT` or `A` would be a zone.
        let may_be_zone = self.clock.is_some()
            && self.has_date()
            && word.is_ascii()
            && !matches!(word, "h" | "uhr");
        let is_filler = !may_be_zone && FILLERS.split(' ').any(|filler| filler == word);
        if word.is_empty() || is_filler || is_asian_weekday {
            // They say nothing.
        } else if let "am" | "pm" | "오전" | "오후" | "上午" | "下午" | "午前" | "午後" = word
        {
            self.is_afternoon = Some(matches!(word, "pm" | "오후" | "下午" | "午後"));
        } else if let Some(weekday) = names::weekday(word) {
            self.weekday = Some(weekday);
        } else if let Some(month) = names::month(word).filter(|_| !self.has_date()) {
            // A weekday can look like a month, as `mar` does in Spanish. The month comes later.
            self.month = Some(month);
        } else if let Some(offset) = names::zone(word).filter(|_| !is_leading) {
            self.named_offset = Some(offset);
        } else if let Some(zone) = names::seasonal_zone(word).filter(|_| !is_leading) {
            self.zone = Some(zone);
        } else if self.clock.is_some() {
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
        let date = |year: &str, month: i8, day: i8| {
            let year = match (year.len(), year.parse().ok()?) {
                (2, year @ ..50) => 2000 + year,
                (2, year) => 1900 + year,
                (4, year) => year,
                _ => return None,
            };
            Date::new(year, month, day).ok()
        };
        match (self.month, &self.numbers[..]) {
            (Some(month), [year, day]) if year.len() == 4 => date(year, month, number(day)?),
            (Some(month), [day, year]) => date(year, month, number(day)?),
            _ if self.lacks_comma => None,
            (_, [year, month, day]) if year.len() == 4 => date(year, number(month)?, number(day)?),
            (_, [day, month, year]) if self.is_dotted => {
                // `1.2.30` is a version.
                let is_date = year.len() == 4 || (day.len(), month.len()) == (2, 2);
                date(year, number(month)?, number(day)?).filter(|_| is_date)
            }
            (_, [first, second, year]) => {
                let mut readings = Vec::from_iter(date(year, number(first)?, number(second)?));
                readings.extend(date(year, number(second)?, number(first)?));
                if year.len() == 2 {
                    readings.extend(date(first, number(second)?, number(year)?));
                }
                readings.dedup();
                if readings.len() > 1 {
                    readings.retain(|date| Some(date.weekday()) == self.weekday);
                }
                readings.pop().filter(|_| readings.is_empty())
            }
            // A month stands for its start.
            _ if self.clock.is_some() => None,
            (Some(month), [year]) if year.len() == 4 => date(year, month, 1),
            (None, [year, month]) if (year.len(), month.len()) == (4, 2) => {
                date(year, number(month)?, 1)
            }
            _ => None,
        }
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
