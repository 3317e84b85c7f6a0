//! Which values made an expression match.
