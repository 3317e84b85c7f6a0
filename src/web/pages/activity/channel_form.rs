//! The form that adds or edits a channel.

use std::collections::BTreeMap;

use crate::delivery::channel::{
    ChannelKindExt, ChannelOptions, HttpForm, HttpSettings, Per, Secret, Transport,
};
use crate::model::ChannelKind;
use crate::services::channels::Channel;

const EXAMPLE_BODY: &str = "{\n  \"title\": \"{$subject}\",\n  \"text\": \"{$text}\"\n}";

pub(super) struct ChannelForm {
    pub kind: ChannelKind,
    /// For `http`: the service whose inputs stand in for the request.
    pub service: Option<&'static HttpForm>,
    pub values: Vec<String>,
    pub name: String,
    /// Empty for a personal channel.
    pub team: String,
    /// In an edit, an empty address, token or list of headers leaves the stored one.
    pub address: String,
    token: String,
    pub request: RequestForm,
}

/// The request of an `http` channel.
pub(super) struct RequestForm {
    pub method: String,
    pub is_per_notice: bool,
    /// `Name: value`, one a line.
    pub headers: String,
    pub stored_headers: Vec<String>,
    removes_headers: bool,
    /// JSON, also for a form, because a form's value may have line breaks.
    pub body: String,
    pub is_form: bool,
    pub max_size: String,
}

impl RequestForm {
    fn of(settings: HttpSettings) -> Self {
        let is_form = settings.form.is_some();
        let body = (settings.json).or_else(|| Some(serde_json::json!(settings.form?)));
        Self {
            method: settings.method,
            is_per_notice: settings.per == Per::Notice,
            headers: String::new(),
            stored_headers: settings.header_names,
            removes_headers: false,
            body: body.map(|body| format!("{body:#}")).unwrap_or_default(),
            is_form,
            max_size: settings.max_size.to_string(),
        }
    }

    fn apply(&self, options: &mut ChannelOptions) -> Result<(), String> {
        options.method = Some(self.method.clone());
        options.per = Some(if self.is_per_notice {
            Per::Notice
        } else {
            Per::Report
        });
        options.max_size = Some(self.max_size.parse()?);
        let lines = self.headers.lines().filter(|line| !line.trim().is_empty());
        let headers = lines.map(|line| {
            let (name, value) = line
                .split_once(':')
                .ok_or("Write each header as Name: value.")?;
            Ok((name.trim().to_owned(), value.trim().to_owned()))
        });
        let headers: BTreeMap<_, _> = headers.collect::<Result<_, &str>>()?;
        options.headers = (self.removes_headers || !headers.is_empty()).then_some(headers);
        let invalid = |what, error: serde_json::Error| {
            format!(
                "The body is not {what}: see line {}, column {}.",
                error.line(),
                error.column()
            )
        };
        match self.body.trim() {
            "" => options.form = Some(BTreeMap::new()),
            body if self.is_form => {
                let form = serde_json::from_str(body);
                options.form =
                    Some(form.map_err(|error| invalid("a JSON object of strings", error))?);
            }
            body => {
                options.json =
                    Some(serde_json::from_str(body).map_err(|error| invalid("JSON", error))?)
            }
        }
        Ok(())
    }
}

impl Default for ChannelForm {
    fn default() -> Self {
        Self {
            kind: ChannelKind::Email,
            service: None,
            values: Vec::new(),
            name: String::new(),
            team: String::new(),
            address: String::new(),
            token: String::new(),
            request: RequestForm {
                body: EXAMPLE_BODY.to_owned(),
                ..RequestForm::of(HttpSettings::default())
            },
        }
    }
}

impl ChannelForm {
    pub fn of(channel: &Channel) -> Self {
        let is_mail = channel.kind.info().transport == Transport::Mail;
        Self {
            kind: channel.kind,
            address: Some(channel.address.clone())
                .filter(|_| is_mail)
                .unwrap_or_default(),
            request: RequestForm::of(HttpSettings::read(&channel.settings).unwrap_or_default()),
            ..Self::default()
        }
    }

    /// Applies the posted fields. An error names the unknown kind.
    pub fn read(mut self, pairs: Vec<(String, String)>) -> Result<Self, String> {
        for (name, value) in pairs {
            match name.as_str() {
                "kind" => {
                    self.kind = value
                        .parse()
                        .map_err(|_| format!("kind: there is no {value:?}"))?
                }
                "service" => self.service = HttpForm::named(&value),
                "value" => self.values.push(value),
                "name" => self.name = value,
                "team" => self.team = value,
                "address" => self.address = value,
                "token" => self.token = value,
                "method" => self.request.method = value,
                "per" => self.request.is_per_notice = value == "notice",
                "headers" => self.request.headers = value,
                "remove_headers" => self.request.removes_headers = true,
                "body" => self.request.body = value,
                "encoding" => self.request.is_form = value == "form",
                "max_size" => self.request.max_size = value,
                _ => {}
            }
        }
        Ok(self)
    }

    pub fn options(&self) -> Result<ChannelOptions, String> {
        if let Some(service) = self.service {
            return service.options(&self.values);
        }
        let (info, mut options) = (self.kind.info(), ChannelOptions::default());
        let secret = info.secret.given().map(|secret| (secret.key, &self.token));
        for (key, text) in [(info.transport.address_key(), &self.address)]
            .into_iter()
            .chain(secret)
        {
            if let Some(option) = options.text_mut(key) {
                *option = Some(text.clone()).filter(|text| !text.trim().is_empty());
            }
        }
        if self.has_request() {
            self.request.apply(&mut options)?;
        }
        Ok(options)
    }

    pub fn has_request(&self) -> bool {
        matches!(self.kind.info().secret, Secret::Headers)
    }

    pub fn value(&self, index: &usize) -> &str {
        self.values.get(*index).map_or("", String::as_str)
    }
}
