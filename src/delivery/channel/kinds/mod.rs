//! The kinds of channel, one file each.
//!
//! To add a kind, give it a variant of [`ChannelKind`], which is its name in the API and the
//! database, write a file that implements [`Integration`], and list it in [`integration`]. The
//! outbox, the API and the GUI's form take everything else from that file. `teams.rs` is a short
//! example.

mod discord;
mod email;
mod link;
mod ntfy;
mod slack;
mod teams;
pub(super) mod webhook;

use strum::IntoEnumIterator;

use super::integration::{Integration, KindInfo, Transport};
use crate::model::ChannelKind;

pub(super) fn integration(kind: ChannelKind) -> &'static dyn Integration {
    match kind {
        ChannelKind::Email => &email::Email,
        ChannelKind::Webhook => &webhook::Webhook,
        ChannelKind::Slack => &slack::Slack,
        ChannelKind::Discord => &discord::Discord,
        ChannelKind::Teams => &teams::MicrosoftTeams,
        ChannelKind::Ntfy => &ntfy::Ntfy,
        ChannelKind::Link => &link::LinkChannel,
    }
}

/// Lets other modules and templates write `kind.info()`.
pub(crate) trait ChannelKindExt {
    fn info(self) -> KindInfo;
}

impl ChannelKindExt for ChannelKind {
    fn info(self) -> KindInfo {
        integration(self).info()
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
