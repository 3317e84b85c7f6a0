//! Any HTTP service: the channel's owner writes the request as templates.

mod render;
mod templates;

use crate::delivery::channel::http::{self, HttpRequest};
use crate::delivery::channel::integration::{
    Batching, Clients, Integration, KindInfo, Secret, Sending, Transport,
};
use crate::delivery::channel::options::{ChannelConfig, ChannelOptions, HttpSettings, Per};
use crate::delivery::channel::outcome::SendOutcome;
use crate::delivery::channel::report::{Recipient, RenderedRequest, Report};
use crate::engine::Language;
use crate::model::Size;
use templates::RequestTemplates;

/// For the body's and the headers' templates together, which are parsed for each request.
const MAX_TEMPLATES_SIZE: Size = Size(16 << 10);
/// The bounds of `max_size`.
const MIN_MESSAGE_SIZE: Size = Size(100);
const MAX_MESSAGE_SIZE: Size = Size(32 << 10);

pub(super) struct Http;

impl Integration for Http {
    fn info(&self) -> KindInfo {
        KindInfo {
            label: "HTTP",
            address_label: "URL",
            address_example: "https://example.org/api/messages",
            help: "Its path and query may have {…} in them. Only its host is shown again.",
            transport: Transport::Http,
            secret: Secret::Headers,
        }
    }

    fn validate(&self, clients: &Clients, address: &str) -> Result<String, String> {
        let address = address.trim();
        let host = address.find("://").map_or(0, |scheme| scheme + "://".len());
        let path = address[host..].find(['/', '?']);
        let origin = &address[..path.map_or(address.len(), |path| host + path)];
        if origin.contains(['{', '}']) {
            return Err("url: its scheme and its host can't be templates".to_owned());
        }
        clients.http.parse_url(origin)?;
        Ok(address.to_owned())
    }

    fn configure(
        &self,
        options: &mut ChannelOptions,
        config: &mut ChannelConfig,
        language: &Language,
    ) -> Result<(), String> {
        let mut settings = HttpSettings::read(&config.settings).unwrap_or_default();
        if let Some(method) = options.method.take() {
            settings.method = method.trim().to_uppercase();
        }
        settings.per = options.per.take().unwrap_or(settings.per);
        settings.max_size = options.max_size.take().unwrap_or(settings.max_size);
        if !(MIN_MESSAGE_SIZE..=MAX_MESSAGE_SIZE).contains(&settings.max_size) {
            return Err(format!(
                "max_size: must be from {MIN_MESSAGE_SIZE} to {MAX_MESSAGE_SIZE}"
            ));
        }
        match (options.json.take(), options.form.take()) {
            (Some(_), Some(_)) => return Err("json: give either it or form, not both".to_owned()),
            (None, None) => {}
            (json, form) => {
                (settings.json, settings.form) = (json, form.filter(|form| !form.is_empty()))
            }
        }
        if let Some(headers) = options.headers.take() {
            settings.header_names = headers.keys().cloned().collect();
            config.secret = (!headers.is_empty()).then(|| serde_json::json!(headers).to_string());
        }
        config.settings = serde_json::json!(settings).to_string();
        if config.settings.len() + config.secret.as_ref().map_or(0, String::len)
            > MAX_TEMPLATES_SIZE.0
        {
            return Err(format!(
                "the body and the headers are larger than {MAX_TEMPLATES_SIZE}"
            ));
        }
        RequestTemplates::parse(config, language).map(drop)
    }

    fn batching(&self, settings: &str) -> Batching {
        match HttpSettings::read(settings).unwrap_or_default().per {
            Per::Notice => Batching::Single,
            Per::Report => Batching::Abridged,
        }
    }

    fn render_request(
        &self,
        config: &ChannelConfig,
        report: &Report,
        language: &Language,
    ) -> Option<RenderedRequest> {
        let templates = RequestTemplates::parse(config, language).ok()?;
        render::request(&templates, report, language)
    }

    fn send<'a>(&self, clients: &'a Clients, to: &'a Recipient, report: &'a Report) -> Sending<'a> {
        Box::pin(async move {
            let Some(rendered) = report.request.clone() else {
                let reason =
                    "the channel's templates can't be read with this configuration; edit them";
                return SendOutcome::retry(reason.to_owned());
            };
            // A response may quote a header, or only the token after its scheme.
            let values = rendered.headers.iter().map(|(_, value)| value.as_str());
            let secrets = values.flat_map(|value| [value, value.rsplit(' ').next().unwrap_or("")]);
            let to = Recipient {
                address: rendered.url,
                secrets: secrets.map(str::to_owned).collect(),
                kind: to.kind,
            };
            let headers = rendered.headers.into_iter();
            let request = HttpRequest {
                method: rendered.method,
                content_type: rendered.content_type,
                headers: headers.map(|(name, value)| (name.into(), value)).collect(),
                ..HttpRequest::json(rendered.body, http::classify)
            };
            clients.http.post(&to, request).await
        })
    }
}
