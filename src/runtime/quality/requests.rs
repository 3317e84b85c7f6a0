//! The requests that the controller answers, and the observations that it is sent.

use serde::{Deserialize, Serialize};

use crate::cluster::requests;
use crate::model::{Span, Time};
use crate::qoi::{
    Advice, CapabilityProfile, Declaration, Feedback, Forecast, QualityError, Subscriber,
    ValueRange,
};
use crate::sources::SourceStats;

requests! {
    Observe => (),
    Negotiate => (),
    Assess => Vec<Assessment>,
    GetProfiles => Vec<CapabilityProfile>,
    GetRequired => Vec<ValueRange>,
    DryRun => Result<Forecast, QualityError>,
    Declare => Result<Vec<Advice>, QualityError>,
    GetSourceStats => SourceStats,
    AwaitView => (),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Observe(pub Vec<QualityObservation>);

#[derive(Serialize, Deserialize)]
pub(crate) struct Negotiate;

/// The IDs of subscriptions.
#[derive(Serialize, Deserialize)]
pub(crate) struct Assess(pub Vec<i64>);

/// An event type.
#[derive(Serialize, Deserialize)]
pub(crate) struct GetProfiles(pub String);

/// An event type and a property.
#[derive(Serialize, Deserialize)]
pub(crate) struct GetRequired(pub String, pub String);

#[derive(Serialize, Deserialize)]
pub(crate) struct DryRun(pub Subscriber);

/// A source's name and its capabilities.
#[derive(Serialize, Deserialize)]
pub(crate) struct Declare(pub String, pub Declaration);

/// A source's name.
#[derive(Serialize, Deserialize)]
pub(crate) struct GetSourceStats(pub String);

/// A timeout.
#[derive(Serialize, Deserialize)]
pub(crate) struct AwaitView(pub Span);

/// The state of a subscription's expectations.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Assessment {
    /// In the order in which the subscription lists them.
    pub expectations: Vec<Feedback>,
    /// The share of the time in which an active expectation was satisfied.
    pub satisfied_share: Option<f64>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum QualityObservation {
    View {
        source: String,
        things: ViewThings,
        newest: Option<Time>,
        took: Span,
    },
    FailedPoll {
        source: String,
        took: Span,
    },
    Health {
        source: String,
        is_ok: bool,
    },
    Following {
        source: String,
        is_following: bool,
    },
    NoticeSent {
        subscription: i64,
        latency: Span,
    },
    /// The federation's figures for a type.
    GlobalState {
        event_type: String,
        figures: [Option<f64>; 3],
    },
}

/// The things of a view: their number or, if the view may be partial, the hashes of their keys.
#[derive(Serialize, Deserialize)]
pub(crate) enum ViewThings {
    Count(usize),
    Keys(Vec<u64>),
}
