//! Tests of the built binary, as its users see it.

mod gui;
mod support;
mod tools;
