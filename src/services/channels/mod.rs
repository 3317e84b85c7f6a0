//! Channels: the addresses and URLs that an owner's reports are sent to.

mod activation;
mod deletion;
mod editing;
mod lookup;
mod pagers;
mod sample_report;

pub(crate) use activation::{to_verify, verify};
pub(crate) use deletion::delete;
pub(super) use deletion::{delete_in, mark_deleted};
pub(crate) use editing::{ChannelChange, NewChannel, add, change, rotate_secret};
pub(super) use editing::{change_in, configure, insert, insert_in};
pub(super) use lookup::find;
pub(crate) use lookup::{defaults, get, list};
pub(super) use pagers::check_no_open_pages;
pub(crate) use sample_report::{TestOutcome, test};

pub(crate) use crate::store::{Channel, ChannelState};
