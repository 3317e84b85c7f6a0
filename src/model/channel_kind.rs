//! The list of the kinds of channel.

/// Hands the list of kinds to the macro `$define`, so that the enum here and the dispatch in
/// `delivery` come from one table.
///
/// A line has the kind, its file in `delivery/channel/kinds`, and its [`Receiver`]. In lower case,
/// the kind is its name in the API and the database. The order is that of the GUI's tabs.
macro_rules! with_channel_kinds {
    ($define:ident) => {
        $define! {
            Email in email for Person,
            Webhook in webhook for Program,
            Slack in slack for Person,
            Discord in discord for Person,
            Teams in teams for Person,
            Ntfy in ntfy for Person,
            Pagerduty in pagerduty for Pager,
            Http in http for Program,
            Link in link for Program,
        }
    };
}

pub(crate) use with_channel_kinds;

macro_rules! define_enum {
    ($($kind:ident in $file:ident for $receiver:ident,)+) => {
        /// How a channel's reports travel. Another Pathbell pulls those of a `link`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
        #[derive(strum::Display, strum::EnumString, strum::IntoStaticStr, strum::EnumIter)]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case", const_into_str)]
        pub(crate) enum ChannelKind {
            $($kind,)+
        }

        impl ChannelKind {
            pub fn receiver(self) -> Receiver {
                match self {
                    $(Self::$kind => Receiver::$receiver,)+
                }
            }
        }
    };
}

with_channel_kinds!(define_enum);

/// Who is at the other end of a channel, which decides what notices it needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Receiver {
    Person,
    /// It keeps each incident until a notice ends it, so it is always sent `withdrawn`.
    Program,
    /// A program that calls people until an incident is acknowledged or over. It is always sent
    /// both, whatever the subscription's `frequency` and `restored` say.
    Pager,
}

impl Receiver {
    /// Whether an incident stays open at the receiver until a notice ends it.
    pub fn keeps_incidents(self) -> bool {
        self != Self::Person
    }
}
