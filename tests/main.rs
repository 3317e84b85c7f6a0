//! End-to-end tests of the built binary, in one test crate so that they are linked only once.

mod docs;
mod federation;
mod gui;
mod imports;
mod service;
mod support;
mod tools;
