//! Reading things and subscriptions for people who look through them.
