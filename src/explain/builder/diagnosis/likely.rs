//! The value that a user probably meant, given the values that a field really has.

use crate::explain::builder::Field;
use crate::xpath::read_number;

/// A guess counts as plausible within this factor of the values seen.
const NEAR: f64 = 30.0;
/// A number that is this factor away from all values seen is probably in another unit.
const FAR: f64 = 1000.0;

const GOOD_WORDS: &str = "true yes on up ok running active enabled online healthy alive";
const BAD_WORDS: &str =
    "false no off down failed error stopped inactive disabled offline unhealthy dead";

/// The plain number for a text such as `80%`, `0,8` or `5 GB`. `None` if there are several.
pub(super) fn plain_number(typed: &str, field: &Field) -> Option<f64> {
    let (numbers, unit) = split_unit(typed);
    let factors = match unit.as_str() {
        "%" if field.range.is_some_and(|(_, max)| max <= 1.0) => vec![0.01],
        unit => unit_factors(unit),
    };
    let scaled = |number: f64| factors.iter().map(move |factor| number * factor);
    choose(numbers.into_iter().flat_map(scaled).collect(), field)
}

/// The numbers that the start of a text could stand for, and the rest of it in lower case.
pub(super) fn split_unit(typed: &str) -> (Vec<f64>, String) {
    let text = typed.replace('−', "-");
    let text = text.trim_start_matches(['<', '>', '=', '$', '€', '£', ' ']);
    let is_spacing = |c: char| c.is_whitespace() || "'_".contains(c);
    let in_number = |c: char| c.is_ascii_digit() || "+-.,".contains(c) || is_spacing(c);
    let unit = text.trim_start_matches(in_number);
    let digits = text[..text.len() - unit.len()].replace(is_spacing, "");
    let spellings = match digits.contains(',') {
        true => vec![
            is_grouped(&digits, ',').then(|| digits.replace(',', "")),
            (digits.rfind(',') > digits.rfind('.'))
                .then(|| digits.replace('.', "").replace(',', ".")),
        ],
        false => vec![Some(digits)],
    };
    let numbers = (spellings.iter().flatten()).map(|spelling| read_number(spelling, false));
    let numbers = numbers.filter(|number| number.is_finite());
    (numbers.collect(), unit.trim().to_lowercase())
}

/// Whether `separator` could stand between thousands in these digits.
fn is_grouped(digits: &str, separator: char) -> bool {
    let mut groups = digits.trim_start_matches('-').split(separator);
    let first = groups.next().unwrap_or_default();
    (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && groups.all(|group| group.find('.').unwrap_or(group.len()) == 3)
}

/// What one of a unit is in each of the units that a field may count in.
fn unit_factors(unit: &str) -> Vec<f64> {
    let powers = |base: f64, prefix: char| {
        let highest = "kmgt".find(prefix).map_or(0, |index| index as i32 + 1);
        Vec::from_iter((0..=highest).map(|power| base.powi(power)))
    };
    match (unit, unit.chars().next().unwrap_or_default()) {
        ("ms", _) => vec![1.0, 0.001],
        ("s" | "sec" | "seconds", _) => vec![1.0, 1000.0],
        ("min" | "minutes", _) => vec![1.0, 60.0, 60_000.0],
        ("h" | "hours", _) => vec![1.0, 60.0, 3600.0],
        ("d" | "days", _) => vec![1.0, 24.0, 86_400.0],
        ("k" | "g" | "kb" | "mb" | "gb" | "tb", prefix) => powers(1000.0, prefix),
        ("kib" | "mib" | "gib" | "tib", prefix) => powers(1024.0, prefix),
        _ => vec![1.0],
    }
}

/// The only candidate, or else the only one near the field's values.
fn choose(mut candidates: Vec<f64>, field: &Field) -> Option<f64> {
    if candidates.len() > 1 {
        let (min, max) = field.range?;
        let largest = max.max(-min);
        let near = min.max(largest / 100.0) / NEAR..=largest * NEAR;
        candidates.retain(|number| near.contains(&number.abs()));
    }
    let [only] = candidates[..] else {
        return None;
    };
    // Rounding removes the error of the multiplication, as in 57 * 0.01.
    format!("{only:.14e}").parse().ok()
}

/// Candidates for a valid number that seems to be on another scale than the field, such as 80 among
/// fractions. `None` if it suits the field, as an ordinary threshold beyond today's values does.
pub(super) fn other_scale(typed: &str, field: &Field) -> Option<Option<f64>> {
    let (number, (min, max)) = (read_number(typed, false), field.range?);
    let has_fractions = field.has_fractions();
    let candidates = match number {
        _ if number <= 0.0 || min < 0.0 || max == 0.0 => return None,
        _ if !has_fractions && max >= 100.0 && typed.contains('.') && is_grouped(typed, '.') => {
            vec![read_number(&typed.replace('.', ""), false)]
        }
        1.0..=100.0 if number > 1.0 && max <= 1.0 && has_fractions => vec![number / 100.0],
        100.0..FAR if max <= 1.0 && has_fractions => vec![number / 1000.0],
        ..1.0 if min >= 2.0 && (20.0..=100.0).contains(&max) => vec![number * 100.0],
        _ if number >= max * FAR || number * FAR <= min => {
            Vec::from_iter((-4..=4).map(|power| number * FAR.powi(power)))
        }
        _ => return None,
    };
    Some(choose(candidates, field))
}

/// The field's own value for the same answer as `typed`: 0 for "down", or "false" for "no".
pub(super) fn same_answer<'f>(typed: &str, field: &'f Field) -> Option<&'f str> {
    let (wanted, samples) = (is_good(typed)?, field.samples());
    if samples.is_empty() || !samples.iter().all(|sample| is_good(sample).is_some()) {
        return None;
    }
    let is_flag = samples.iter().all(|sample| ["0", "1"].contains(sample));
    let word = typed.trim().to_lowercase();
    // In a field named "failed", 1 means "down", but still "yes".
    let is_about_state = !["true", "yes", "1", "false", "no", "0"].contains(&&*word);
    let is_inverted = is_about_state && is_good(field.name()) == Some(false);
    match is_flag {
        true if wanted != is_inverted => Some("1"),
        true => Some("0"),
        // "failed" may be a state of its own beside "stopped", which no thing is in today.
        false if is_about_state => None,
        false => (samples.into_iter()).find(|sample| is_good(sample) == Some(wanted)),
    }
}

fn is_good(word: &str) -> Option<bool> {
    let is_in = |list: &str| (list.split(' ')).any(|one| one.eq_ignore_ascii_case(word.trim()));
    match word {
        _ if word == "1" || is_in(GOOD_WORDS) => Some(true),
        _ if word == "0" || is_in(BAD_WORDS) => Some(false),
        _ => None,
    }
}
