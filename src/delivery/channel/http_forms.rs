//! The services for which the GUI fills an `http` channel in. What results is an ordinary channel.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::options::{ChannelOptions, Per};
use crate::delivery::template::{encode_url_value, escape};
use crate::model::Size;

pub(crate) struct HttpForm {
    /// Its name in the page's URL.
    pub name: &'static str,
    pub label: &'static str,
    pub inputs: &'static [Input],
    /// Takes one value for each input.
    build: fn(&[&str]) -> ChannelOptions,
}

pub(crate) struct Input {
    pub label: &'static str,
    /// An example, or for a secret where to find it.
    pub help: &'static str,
    pub is_secret: bool,
}

const fn plain(label: &'static str, help: &'static str) -> Input {
    Input {
        label,
        help,
        is_secret: false,
    }
}

const fn secret(label: &'static str, help: &'static str) -> Input {
    Input {
        label,
        help,
        is_secret: true,
    }
}

pub(crate) static HTTP_FORMS: [HttpForm; 5] = [
    HttpForm {
        name: "telegram",
        label: "Telegram",
        inputs: &[
            secret(
                "Bot token",
                "BotFather gives it to you when you make the bot.",
            ),
            plain(
                "Chat",
                "Its ID, such as -1001234567890, or a channel's @name. The bot must be a member.",
            ),
        ],
        build: telegram,
    },
    HttpForm {
        name: "google-chat",
        label: "Google Chat",
        inputs: &[secret(
            "Webhook URL",
            "Make one in the space's menu, under Apps & integrations.",
        )],
        build: google_chat,
    },
    HttpForm {
        name: "matrix",
        label: "Matrix",
        inputs: &[
            plain("Homeserver", "Such as https://matrix.example.org"),
            plain(
                "Room ID",
                "It starts with !. The room must not be encrypted.",
            ),
            secret("Access token", "Of a user who has joined the room."),
        ],
        build: matrix,
    },
    HttpForm {
        name: "opsgenie",
        label: "Opsgenie",
        inputs: &[
            plain(
                "Server",
                "https://api.opsgenie.com, or in the EU https://api.eu.opsgenie.com",
            ),
            secret("API key", "Of an API integration."),
        ],
        build: opsgenie,
    },
    HttpForm {
        name: "twilio",
        label: "Twilio",
        inputs: &[
            plain("Account SID", "It starts with AC."),
            secret("Auth token", "From the console's first page."),
            plain("From", "Your Twilio number, such as +15550100"),
            plain("To", "The number to text, with its + and country code."),
        ],
        build: twilio,
    },
];

impl HttpForm {
    pub fn named(name: &str) -> Option<&'static Self> {
        HTTP_FORMS.iter().find(|form| form.name == name)
    }

    pub fn options(&self, values: &[String]) -> Result<ChannelOptions, String> {
        let value = |(index, input): (usize, &Input)| {
            let value = values.get(index).map(|value| value.trim());
            value
                .filter(|value| !value.is_empty())
                .ok_or_else(|| format!("{}: fill it in", input.label))
        };
        let values: Vec<&str> = self
            .inputs
            .iter()
            .enumerate()
            .map(value)
            .collect::<Result<_, _>>()?;
        Ok((self.build)(&values))
    }
}

const MESSAGE: &str = "{$subject}\n{$text}\n{$url}";
/// Leaves room within a service's limit for `$url` and a form's own characters.
const ROOM_FOR_URL: usize = 300;

fn json_post(url: String, json: Value, service_limit: usize) -> ChannelOptions {
    ChannelOptions {
        url: Some(url),
        json: Some(json),
        max_size: Some(Size(service_limit - ROOM_FOR_URL)),
        ..ChannelOptions::default()
    }
}

fn authorized(options: ChannelOptions, scheme: &str, credentials: &str) -> ChannelOptions {
    let header = (
        "Authorization".to_owned(),
        format!("{scheme} {}", escape(credentials)),
    );
    ChannelOptions {
        headers: Some([header].into()),
        ..options
    }
}

/// Without a `parse_mode`, Telegram reads no markup. A text has up to 4,096 characters.
fn telegram(values: &[&str]) -> ChannelOptions {
    let url = format!(
        "https://api.telegram.org/bot{}/sendMessage",
        escape(values[0])
    );
    let json = json!({"chat_id": escape(values[1]), "text": MESSAGE, "link_preview_options": {"is_disabled": true}});
    json_post(url, json, 4096)
}

/// Google Chat can't escape its markup, so the message is a code block, with look-alikes for the
/// characters that would end it or begin a mention. A message has up to 32,000 bytes, and a
/// look-alike or an escape in JSON takes up to three for one.
fn google_chat(values: &[&str]) -> ChannelOptions {
    let text =
        "```\n{translate($subject, '`<', 'ˋ‹')}\n{translate($text, '`<', 'ˋ‹')}\n```\n{$url}";
    json_post(escape(values[0]), json!({"text": text}), 32_000 / 3)
}

/// The report's ID is the transaction ID, so a retry posts nothing twice. An empty `m.mentions` keeps
/// "@room" from notifying. An event has up to 65,536 bytes, with its escapes and signatures.
fn matrix(values: &[&str]) -> ChannelOptions {
    let (server, room) = (values[0].trim_end_matches('/'), encode_url_value(values[1]));
    let url = format!("{server}/_matrix/client/v3/rooms/{room}/send/m.room.message/{{$id}}");
    let json = json!({"msgtype": "m.text", "body": MESSAGE, "m.mentions": {}});
    let method = Some("PUT".to_owned());
    authorized(
        ChannelOptions {
            method,
            ..json_post(url, json, 30_000)
        },
        "Bearer",
        values[2],
    )
}

/// A notice creates the alert whose alias is its incident, or else goes to that alert's `close` or
/// `acknowledge`. A message has up to 130 characters, and a description 15,000.
fn opsgenie(values: &[&str]) -> ChannelOptions {
    let if_kind = |kinds: &str, text: &str| {
        format!("{{substring({text}, 1, 99 * contains('{kinds}', $kind))}}")
    };
    let endings = "restored gone withdrawn resumed";
    let url = format!(
        "{}/v2/alerts/{}/{}{}?identifierType=alias",
        values[0].trim_end_matches('/'),
        if_kind(&format!("{endings} acknowledged"), "$incident"),
        if_kind(endings, "'close'"),
        if_kind("acknowledged", "'acknowledge'"),
    );
    let json = json!({
        "message": "{substring($subject, 1, 130)}",
        "alias": "{$incident}",
        "description": "{$text}\n{$url}",
        "priority": "P{3 - 2 * ($severity = 'critical') + 2 * ($severity = 'info')}",
        "source": "Pathbell",
    });
    let per = Some(Per::Notice);
    authorized(
        ChannelOptions {
            per,
            ..json_post(url, json, 15_000)
        },
        "GenieKey",
        values[1],
    )
}

/// A body has up to 1,600 characters.
fn twilio(values: &[&str]) -> ChannelOptions {
    let account = encode_url_value(values[0]);
    let number = |typed: &str| escape(&typed.replace([' ', '-', '(', ')'], ""));
    let form = [
        ("From", number(values[2])),
        ("To", number(values[3])),
        ("Body", MESSAGE.to_owned()),
    ];
    let options = ChannelOptions {
        url: Some(format!(
            "https://api.twilio.com/2010-04-01/Accounts/{account}/Messages.json"
        )),
        form: Some(form.map(|(name, value)| (name.to_owned(), value)).into()),
        max_size: Some(Size(1600 - ROOM_FOR_URL)),
        ..ChannelOptions::default()
    };
    authorized(
        options,
        "Basic",
        &BASE64_STANDARD.encode(format!("{}:{}", values[0], values[1])),
    )
}
