//! What every kind of source defines: its keys, its label, its secrets, and how to build its reader.

use std::path::Path;

use super::Error;
use super::format::{Format, FormatKeys};
use super::keys::{Keys, PollKeys, PresetKeys, Properties, SplitKeys, TlsKeys};
use super::preset::Preset;
use super::sandbox::Access;
use super::secrets::Secrets;
use crate::model::Mode;
use crate::xpath::Dialect;

/// The struct of a kind's own keys. All its fields must be optional, because keys are type-checked
/// one at a time. Kinds that use the same key must give it the same type.
pub(super) trait KindConfig: Keys {
    const INFO: KindInfo;

    /// A `Poller`, or a `Box<dyn Checkpointed>`.
    type Reader;

    /// Validates the keys, without I/O.
    fn build(self, context: &BuildContext) -> Result<Self::Reader, Error>;
}

pub(super) struct KindInfo {
    /// The kind's name in the GUI.
    pub label: &'static str,
    /// The groups of shared keys that the kind accepts, besides the common ones.
    pub shared_keys: &'static [fn() -> Properties],
    pub secrets: Secrets,
    /// The default for `split`, if the kind generates its own XML.
    pub default_split: Option<&'static str>,
}

impl KindInfo {
    /// A polled kind that reads documents, and has no secrets.
    pub const fn polled(label: &'static str) -> Self {
        Self {
            label,
            shared_keys: &[
                PresetKeys::properties,
                FormatKeys::properties,
                SplitKeys::properties,
                PollKeys::properties,
            ],
            secrets: Secrets::NONE,
            default_split: None,
        }
    }
}

/// What a kind may need to know besides its own keys.
pub(super) struct BuildContext<'a> {
    pub name: &'a str,
    pub kind: &'static str,
    pub event_type: &'a str,
    pub mode: Mode,
    pub preset: &'static Preset,
    pub format: Format,
    pub split: &'a SplitKeys,
    pub tls: &'a TlsKeys,
    /// The base of relative paths.
    pub folder: &'a Path,
    pub dialect: &'a Dialect<'a>,
    pub access: &'a Access,
}

/// The trimmed `url` of a kind that needs one.
pub(super) fn required_url<'a>(url: &'a Option<String>, kind: &str) -> Result<&'a str, Error> {
    let url = url.as_deref().map(str::trim).filter(|url| !url.is_empty());
    url.ok_or_else(|| Error::of("url", format_args!("is needed for kind {kind}")))
}
