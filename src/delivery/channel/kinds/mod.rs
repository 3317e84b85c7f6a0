//! The kinds of channel, one file each.
//!
//! To add a kind, write a file with a unit struct that implements [`Integration`], and give it a
//! line in `model/channel_kind.rs`. The store, the outbox, the API and the GUI's form take
//! everything else from those two. `teams.rs` is a short example.

mod discord;
mod email;
mod http;
mod link;
mod ntfy;
mod pagerduty;
mod slack;
mod teams;
pub(super) mod webhook;

pub(crate) use email::preview_mail;
use strum::IntoEnumIterator;

use super::integration::{Batching, Integration, KindInfo, Transport};
use super::options::ChannelConfig;
use super::report::{RenderedRequest, Report};
use crate::engine::Language;
use crate::model::{ChannelKind, with_channel_kinds};

macro_rules! define_dispatch {
    ($($kind:ident in $file:ident for $receiver:ident,)+) => {
        pub(super) fn integration(kind: ChannelKind) -> &'static dyn Integration {
            match kind {
                $(ChannelKind::$kind => &$file::$kind,)+
            }
        }
    };
}

with_channel_kinds!(define_dispatch);

/// Lets other modules and templates write `kind.info()`.
pub(crate) trait ChannelKindExt {
    fn info(self) -> KindInfo;

    fn default_address(self) -> Option<&'static str>;
}

impl ChannelKindExt for ChannelKind {
    fn info(self) -> KindInfo {
        integration(self).info()
    }

    fn default_address(self) -> Option<&'static str> {
        integration(self).default_address()
    }
}

/// The kinds that users can add, in the order of the GUI's tabs.
pub(crate) fn creatable_kinds() -> impl Iterator<Item = ChannelKind> {
    ChannelKind::iter().filter(|kind| kind.info().transport != Transport::Pull)
}

/// Returns the address without its credentials, for pages and logs.
pub(crate) fn display_address(kind: ChannelKind, address: &str) -> String {
    integration(kind).display_address(address)
}

/// `settings` are the channel's stored ones.
pub(crate) fn batching(kind: ChannelKind, settings: &str) -> Batching {
    integration(kind).batching(settings)
}

/// Evaluates the channel's own templates, if its kind has any, so it may block.
pub(crate) fn render_request(
    kind: ChannelKind,
    config: &ChannelConfig,
    report: &Report,
    language: &Language,
) -> Option<RenderedRequest> {
    integration(kind).render_request(config, report, language)
}
