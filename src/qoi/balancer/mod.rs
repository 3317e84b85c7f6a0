//! The Balancer decides which source leads a type, and under which expectation each subscription is
//! served. It only changes statuses and claims; the coordinator turns those into actions.
//!
//! The `matcher` says what one expectation needs of one source, the `solver` weighs utility against
//! cost, and the `guard` rejects what would break a limit or another expectation. `routing` uses
//! them to choose the leader, and `negotiation` to decide on one subscription. `contributors` extends
//! a proposal to the sources of things that the leader lacks.

mod contributors;
mod guard;
mod matcher;
mod negotiation;
mod reasons;
mod routing;
mod solver;

pub(super) use contributors::sources_named;
pub(super) use guard::targets;
pub(super) use matcher::ExpectationMatcher;
pub(super) use negotiation::Negotiation;
pub(super) use routing::choose_leader;
pub(super) use solver::worthwhile_rate;
