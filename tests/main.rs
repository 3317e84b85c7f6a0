//! Tests of the built binary, as its users see it.

mod federation;
mod gui;
mod service;
mod support;
mod tools;
