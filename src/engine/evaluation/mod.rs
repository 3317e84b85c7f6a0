//! Running users' expressions on events, before the write lock is taken.
//!
//! An expression may be slow, and other sources must not wait for it. So the results are computed
//! here and collected in [`Evaluations`], where the engine only looks them up. They are keyed by
//! the event's digest, so they stay valid whatever is committed in the meantime.

mod budgets;
mod conditions;
mod deferred;
mod expressions;
mod filters;
mod results;
mod runner;

pub(crate) use budgets::{Budgets, STEPS_PER_SECOND, TOO_COSTLY};
pub(crate) use expressions::{WHOLE_EVENT, evaluate_expressions};
pub(crate) use filters::{Filters, SubscriptionChange};
pub(crate) use results::{
    ChangeMatches, Evaluations, Expression, ExpressionRequests, Fault, MatchRequest, Matches, Scope,
};
