//! The list of source kinds.

use serde::de::{self, MapAccess};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa::openapi::RefOr;
use utoipa::openapi::schema::Schema;

use super::checkpointed::Checkpointed;
use super::format::FormatKeys;
use super::keys::{
    CommonKeys, Keys, PollKeys, PresetKeys, Properties, SplitKeys, TlsKeys, read_field,
};
use super::kind::{BuildContext, KindConfig, KindInfo};
use super::poll::Poller;
use super::{Error, broker, file, http, nats, push, sql, tcp};

/// Defines the enum of kinds, and all that dispatches to their configuration structs.
macro_rules! kinds {
    ($($kind:ident: $config:ty,)+) => {
        /// Where a source's views come from.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
        #[derive(strum::Display, strum::EnumString, strum::IntoStaticStr)]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case", const_into_str)]
        pub(crate) enum SourceKind {
            $($kind,)+
        }

        impl SourceKind {
            pub const ALL: &[Self] = &[$(Self::$kind),+];

            pub(super) fn info(self) -> KindInfo {
                match self {
                    $(Self::$kind => <$config>::INFO,)+
                }
            }

            fn own_properties(self) -> Properties {
                match self {
                    $(Self::$kind => <$config>::properties(),)+
                }
            }

            pub(super) fn build(self, table: &toml::Table, context: &BuildContext) -> Result<Input, Error> {
                match self {
                    $(Self::$kind => Ok(<$config>::from_table(table)?.build(context)?.into()),)+
                }
            }
        }

        all_keys!(CommonKeys, PresetKeys, FormatKeys, SplitKeys, PollKeys, TlsKeys, $($config),+);
    };
}

/// Defines the functions that go through every struct of keys.
macro_rules! all_keys {
    ($($keys:ty),+) => {
        /// The keys of all kinds. One that several kinds have is repeated.
        pub(super) fn all_properties() -> Properties {
            [$(<$keys>::properties()),+].concat()
        }

        /// Adds the named schemas that the keys refer to.
        pub(super) fn referenced_schemas(schemas: &mut Vec<(String, RefOr<Schema>)>) {
            $(<$keys>::schemas(schemas);)+
        }

        /// Reads the next value of `map` with the type that `key` has. `None` for null.
        pub(super) fn read_value<'de, A: MapAccess<'de>>(
            key: &str,
            map: &mut A,
        ) -> Result<Option<toml::Value>, A::Error> {
            $(if <$keys>::has(key) {
                return read_field::<$keys, A>(key, map);
            })+
            Err(de::Error::unknown_field(key, &[]))
        }
    };
}

kinds! {
    Sql: sql::SqlConfig,
    Http: http::HttpConfig,
    Tcp: tcp::TcpConfig,
    File: file::FileConfig,
    Push: push::PushConfig,
    Broker: broker::BrokerConfig,
    Nats: nats::NatsConfig,
}

impl SourceKind {
    /// The kind's name in the GUI.
    pub fn label(self) -> &'static str {
        self.info().label
    }

    /// The keys of the kind's own configuration struct.
    pub fn own_keys(self) -> Vec<String> {
        self.own_properties()
            .into_iter()
            .map(|(key, _)| key)
            .collect()
    }

    pub fn accepts(self, key: &str) -> bool {
        let shared = self
            .info()
            .shared_keys
            .iter()
            .flat_map(|properties| properties());
        CommonKeys::has(key)
            || shared
                .chain(self.own_properties())
                .any(|(name, _)| name == key)
    }
}

/// How a source gets its views.
pub(super) enum Input {
    Polled(Box<dyn Poller>),
    Push(push::Push),
    Checkpointed(Box<dyn Checkpointed>),
}

impl<P: Poller + 'static> From<P> for Input {
    fn from(poller: P) -> Self {
        Self::Polled(Box::new(poller))
    }
}

impl From<push::Push> for Input {
    fn from(push: push::Push) -> Self {
        Self::Push(push)
    }
}

impl From<Box<dyn Checkpointed>> for Input {
    fn from(reader: Box<dyn Checkpointed>) -> Self {
        Self::Checkpointed(reader)
    }
}
