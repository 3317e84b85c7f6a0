//! Closed sets of words that are stored, and shown in the API, as lower-case text.

/// Defines an enum whose variants are written as the given words.
macro_rules! words {
    ($(#[$meta:meta])* $name:ident { $($(#[$variant_meta:meta])* $variant:ident = $word:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
        pub(crate) enum $name {
            $($(#[$variant_meta])* #[serde(rename = $word)] $variant,)+
        }

        impl $name {
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)+
                }
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> std::result::Result<Self, String> {
                match text {
                    $($word => Ok(Self::$variant),)+
                    _ => Err(format!("{text:?} is none of {}", [$($word),+].join(", "))),
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(self.as_str())
            }
        }
    };
}

pub(crate) use words;

words! {
    /// What a notice tells about a subscription and a thing.
    NoticeKind {
        Matched = "matched",
        Reminder = "reminder",
        Restored = "restored",
        Gone = "gone",
    }
}

words! {
    /// How a channel's reports travel.
    ChannelKind {
        Email = "email",
        Webhook = "webhook",
        Slack = "slack",
        Discord = "discord",
        Teams = "teams",
        Ntfy = "ntfy",
    }
}

words! {
    /// What an event of a source means.
    #[derive(Default)]
    Mode {
        /// The present state of a thing.
        #[default]
        State = "state",
        /// News, told once.
        Stream = "stream",
    }
}
