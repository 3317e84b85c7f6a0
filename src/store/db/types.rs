//! How standard types and those of the pure modules are stored. The pure modules must not depend on
//! the store, so their conversions are here. The store's own types have theirs beside them.

use std::collections::BTreeMap;

use compact_str::CompactString;

use crate::engine::group::Grouping;
use crate::engine::health::Status;
use crate::engine::inhibition::Inhibitor;
use crate::engine::levels::Level;
use crate::engine::{Detail, Ending, Frequency, Key, Language, Latest, OnGone, Phase, Repeat};
use crate::model::{ChannelKind, Hours, Id, Mode, Namespaces, NoticeKind, Severity, Span, Time};
use crate::qoi::{self, AdaptationOutcome, Expectation, ExpectationState, Mechanism};
use crate::store::db::columns::{DecodeError, stored_as, stored_as_name, without_nul};
use crate::xpath::Moment;

stored_as!(i64, Integer, |number| Some(*number), Ok);
stored_as!(bool, Integer, |flag| Some(i64::from(*flag)), |number| Ok(
    number != 0
));
stored_as!(
    String,
    Text,
    |text| Some(without_nul(text).into()),
    |text| Ok(text.into())
);
stored_as!(Key, Text, |key| Some(without_nul(key).into()), |text| Ok(
    text.into()
));
stored_as!(Vec<Id>, Text, |ids| join(ids, |id| id.0), |text| split(
    text, Id
));
stored_as!(Vec<Time>, Text, |all| join(all, |at| at.0), |text| split(
    text, Time
));
stored_as!(Id, Integer, |id| Some(id.0), |n| Ok(Id(n)));
stored_as!(Time, Integer, |time| Some(time.0), |n| Ok(Time(n)));
stored_as!(Span, Integer, |span| Some(span.0), |n| Ok(Span(n)));
stored_as!(
    Repeat,
    Integer,
    |repeat| Some(match repeat {
        Repeat::Never => 0,
        Repeat::After(pause) => pause.0,
    }),
    |number| Ok(match number {
        0 => Repeat::Never,
        _ => Repeat::After(Span(number)),
    })
);
stored_as!(
    Frequency,
    Integer,
    |frequency| Some(match *frequency {
        Frequency::Every(pause) => pause.0,
        Frequency::Daily(minutes) => -1 - i64::from(minutes),
    }),
    |number| Ok(match number {
        0.. => Frequency::Every(Span(number)),
        _ => Frequency::Daily((-1 - number) as u16),
    })
);

stored_as!(
    Hours,
    Text,
    |hours| Some(hours.to_string().into()),
    |text| Ok(text.parse()?)
);

stored_as_name! { AdaptationOutcome, ChannelKind, Ending, Latest, Mechanism, Mode, NoticeKind, OnGone, Phase, Status }

macro_rules! stored_as_json {
    ($($type:ty),+) => { $(stored_as!($type, Text, to_json, from_json);)+ };
}

stored_as_json!(crate::engine::incident::IncidentLog);
stored_as_json!(Vec<String>);
stored_as_json!(Detail, ExpectationState, Language, qoi::SourceQualityState);
stored_as_json!(crate::engine::Groups);
stored_as_json!(BTreeMap<String, f64>, BTreeMap<String, Option<Time>>, Namespaces, Vec<qoi::Advice>, Vec<Expectation>);

stored_as_name! { Severity }
stored_as_json!(Grouping);
stored_as_json!(Vec<Inhibitor>, Vec<Level>);
stored_as!(
    Vec<Moment>,
    Text,
    |moments| join(moments, |moment| moment.span().unwrap_or_default().0),
    |text| split(text, |span| match span {
        0 => Moment::Previous,
        _ => Moment::Ago(Span(span)),
    })
);

fn to_json<T: serde::Serialize>(value: &T) -> Option<CompactString> {
    serde_json::to_string(value).ok().map(Into::into)
}

fn from_json<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, DecodeError> {
    Ok(serde_json::from_str(text)?)
}

/// A list of numbers is stored as text, with spaces between them.
fn join<T>(items: &[T], number: fn(&T) -> i64) -> Option<CompactString> {
    let mut text = CompactString::default();
    for item in items {
        text.push_str(itoa::Buffer::new().format(number(item)));
        text.push(' ');
    }
    text.pop();
    Some(text)
}

fn split<T>(text: &str, wrap: fn(i64) -> T) -> Result<Vec<T>, DecodeError> {
    let numbers = text.split_whitespace();
    numbers.map(|number| Ok(wrap(number.parse()?))).collect()
}
