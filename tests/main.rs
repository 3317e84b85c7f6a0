//! Tests of the built binary, as its users see it.

mod tools;
