//! Templates: text with `{XPATH}` in it, as in XSLT.
//!
//! ```text
//! {$key} is at {//@load * 10}%    ──►    db1 is at 90%
//! ```
//!
//! A template gives plain text, and a value is never read as a template again. Each channel escapes
//! the result as it does any other text. Only URLs are escaped here, because only here is it known
//! which parts are values.

mod parse;
mod render;
#[cfg(test)]
mod tests;
mod variables;

pub(crate) use parse::{Syntax, Template, escape};
pub(crate) use render::{Renderer, encode_url_value, web_url};
pub(crate) use variables::{NOTICE_VARIABLES, Variables};
