//! The interface that each kind of channel implements.

use futures_util::future::BoxFuture;
use url::Url;

use super::http::HttpClient;
use super::mail::Mailer;
use super::options::{ChannelConfig, ChannelOptions};
use super::outcome::SendOutcome;
use super::report::{Recipient, RenderedRequest, Report};
use crate::engine::Language;

/// One attempt to send, made when it is awaited.
pub(super) type Sending<'a> = BoxFuture<'a, SendOutcome>;

/// A kind of channel. The defaults suit a chat service that is reached by a secret URL.
pub(super) trait Integration: Sync {
    fn info(&self) -> KindInfo;

    /// Returns the address as it should be saved, or the reason to refuse it.
    fn validate(&self, clients: &Clients, address: &str) -> Result<String, String> {
        clients.http.parse_url(address).map(String::from)
    }

    /// The address of a channel that is given none.
    fn default_address(&self) -> Option<&'static str> {
        None
    }

    /// Moves the kind's own keys from the options to the configuration, and checks the result. The
    /// address and a given secret are there already.
    fn configure(
        &self,
        _: &mut ChannelOptions,
        _: &mut ChannelConfig,
        _: &Language,
    ) -> Result<(), String> {
        Ok(())
    }

    /// Returns the address without its credentials, for pages and logs.
    fn display_address(&self, address: &str) -> String {
        // Anyone who knows the path can post to the room, or read the topic.
        let origin = |url: Url| format!("{}/…", url.origin().ascii_serialization());
        Url::parse(address).map_or("…".to_owned(), origin)
    }

    /// `settings` are the channel's stored ones.
    fn batching(&self, _settings: &str) -> Batching {
        Batching::Abridged
    }

    /// Evaluates the channel's own templates, where it may block. `send` finds the result in the report.
    fn render_request(
        &self,
        _: &ChannelConfig,
        _: &Report,
        _: &Language,
    ) -> Option<RenderedRequest> {
        None
    }

    /// Renders the report, and sends it with one of the clients.
    fn send<'a>(&self, clients: &'a Clients, to: &'a Recipient, report: &'a Report) -> Sending<'a>;
}

/// The connection pools that all channels share.
pub(super) struct Clients {
    pub http: HttpClient,
    pub mail: Mailer,
}

/// What the outbox, the services and the GUI need to know about a kind of channel.
pub(crate) struct KindInfo {
    /// The kind's name in the GUI.
    pub label: &'static str,
    /// The label, placeholder and help text of the address field in the form for a new channel.
    pub address_label: &'static str,
    pub address_example: &'static str,
    pub help: &'static str,
    pub transport: Transport,
    pub secret: Secret,
}

/// How many notices share a report.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Batching {
    /// People read the report, so a large one shows only its most important notices.
    Abridged,
    /// A program gets every notice, so a large report is split.
    Complete,
    /// The receiver takes one notice in a request. Each is a report of its own, so that a retry
    /// repeats no other.
    Single,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Transport {
    /// The address is an email address, which its holder must verify.
    Mail,
    /// The address is a URL.
    Http,
    /// The receiver creates the channel, and fetches its reports.
    Pull,
}

impl Transport {
    /// The address's key in the API.
    pub fn address_key(self) -> &'static str {
        match self {
            Self::Mail => "address",
            Self::Http | Self::Pull => "url",
        }
    }
}

/// What a channel stores beside its address.
#[derive(Clone, Copy)]
pub(crate) enum Secret {
    None,
    Given(GivenSecret),
    /// The headers of the request, as a JSON object.
    Headers,
    /// A signing key, made by this function. The user sees it once, and can rotate it.
    Signing(fn() -> String),
}

/// A token or a key that the user supplies.
#[derive(Clone, Copy)]
pub(crate) struct GivenSecret {
    /// Its key in the API.
    pub key: &'static str,
    pub label: &'static str,
    pub help: &'static str,
    pub is_required: bool,
}

impl Secret {
    pub fn given(self) -> Option<GivenSecret> {
        match self {
            Self::Given(given) => Some(given),
            _ => None,
        }
    }

    pub fn is_signing(self) -> bool {
        matches!(self, Self::Signing(_))
    }

    /// Makes a new signing key, if the kind uses one.
    pub fn generate(self) -> Option<String> {
        match self {
            Self::Signing(generate) => Some(generate()),
            _ => None,
        }
    }
}
