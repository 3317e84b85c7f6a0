//! `match`, `xpath` and `explain`.
