//! The `[mail]` and `[delivery]` sections, and the addresses that users save.

use super::*;
use crate::delivery::channel::config::Tls;
use crate::model::ChannelKind::{Discord, Email, Ntfy, Slack, Webhook};
use crate::net::read_authorities;

#[test]
fn port_and_tls_follow_each_other() {
    for (section, expected) in [
        ("", (Tls::Starttls, 587)),
        ("tls = 'implicit'", (Tls::Implicit, 465)),
        ("tls = 'none'", (Tls::None, 25)),
        ("port = 465", (Tls::Implicit, 465)),
        ("port = 25", (Tls::Starttls, 25)),
    ] {
        assert_eq!(
            toml::from_str::<MailConfig>(section)
                .unwrap()
                .tls_and_port(),
            expected
        );
    }
}

#[test]
fn a_bad_setting_is_named() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("empty.pem"), "").unwrap();
    for (mail, delivery, start) in [
        ("from = 'pathbell'", "", "mail.from: "),
        ("host = 'smtp.example.org:587'", "", "mail.host: "),
        ("host = ''", "", "mail.host: "),
        ("host = 'mx'\nhello = 'a b'", "", "mail.hello: "),
        ("host = 'mx'\ntimeout = '0s'", "", "mail.timeout: "),
        (
            "host = 'mx'\nusername = 'me'",
            "",
            "mail.username: needs mail.password",
        ),
        (
            "host = 'mx'\noauth = { token_url = 'http://example.org/', client_id = 'a', client_secret = 'b' }",
            "",
            "mail.oauth.token_url: ",
        ),
        (
            "host = 'mx'\npassword = 'p'\noauth = { token_url = 'https://example.org/', client_id = 'a', client_secret = 'b' }",
            "",
            "mail.password: ",
        ),
        ("host = 'mx'\nca_file = 'absent.pem'", "", "mail.ca_file: "),
        ("", "ca_file = 'empty.pem'", "delivery.ca_file: "),
        ("", "timeout = '0s'", "delivery.timeout: "),
    ] {
        let error = try_sender(mail, delivery, folder.path()).err().unwrap();
        assert_starts(&error.to_string(), start);
    }
    let error = toml::from_str::<DeliveryConfig>("allow_networks = ['10.1/16']").unwrap_err();
    assert_starts(error.message(), "\"10.1/16\" is not a network");
}

#[test]
fn a_ca_file_is_read_as_windows_saves_it() {
    let folder = tempfile::tempdir().unwrap();
    issue_certificate(folder.path());
    let read = |name: &str| read_authorities(&folder.path().join(name)).unwrap();
    let pem = std::fs::read_to_string(folder.path().join("ca.pem")).unwrap();
    let pem = format!("\u{feff}{}\r\n", pem.replace('\n', "\r\n"));
    let utf16 = pem.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [utf16, pem.into_bytes()] {
        std::fs::write(folder.path().join("saved.pem"), bytes).unwrap();
        assert_eq!(read("saved.pem"), read("ca.pem"));
    }
}

#[test]
fn debug_output_has_no_credentials() {
    let mail: MailConfig = toml::from_str("username = 'me'\npassword = 'hunter22'").unwrap();
    assert!(!format!("{mail:?}").contains("hunter22"));
}

fn validate(sender: &Sender, kind: ChannelKind, address: &str) -> Result<String, String> {
    let options = json!({kind.info().transport.address_key(): address});
    configure(sender, kind, &ChannelConfig::default(), options).map(|config| config.address)
}

#[test]
fn a_secret_does_not_follow_its_channel_to_another_host() {
    let sender = sender("");
    for (kind, secret) in [
        (Ntfy, json!({"token": "tk_abc"})),
        (ChannelKind::Pagerduty, json!({"routing_key": "abc"})),
        (ChannelKind::Http, json!({"headers": {"X-Key": "abc"}})),
    ] {
        let with_secret = |url: &str| {
            let mut options = secret.clone();
            options["url"] = url.into();
            options
        };
        let stored = configure(
            &sender,
            kind,
            &ChannelConfig::default(),
            with_secret("https://example.org/a"),
        )
        .unwrap();
        let edit = |options| configure(&sender, kind, &stored, options).map(|config| config.secret);
        assert_eq!(
            edit(json!({"url": "https://example.org:443/b"})),
            Ok(stored.secret.clone())
        );
        assert_eq!(
            edit(with_secret("https://example.com/a")),
            Ok(stored.secret.clone())
        );
        for url in [
            "https://example.com/a",
            "http://example.org/a",
            "https://example.org:8443/a",
        ] {
            assert!(
                edit(json!({"url": url}))
                    .unwrap_err()
                    .contains("give it again")
            );
        }
        let as_shown = json!({"url": display_address(kind, &stored.address)});
        assert_starts(&edit(as_shown).unwrap_err(), "url: give it in full");
    }
}

#[test]
fn addresses_are_normalized() {
    let sender = sender("allow_networks = ['10.1.0.0/16']");
    for (kind, typed, saved) in [
        (Email, " Ops+grid@Example.ORG\n", "Ops+grid@example.org"),
        (Email, "ops@bücher.example", "ops@xn--bcher-kva.example"),
        (Email, "admin@localhost", "admin@localhost"),
        (
            Webhook,
            " HTTPS://Example.org:443/a?b=c#d ",
            "https://example.org/a?b=c",
        ),
        (
            Slack,
            "http://10.1.2.3:8065/hooks/x",
            "http://10.1.2.3:8065/hooks/x",
        ),
        (
            Ntfy,
            "https://example.org/ntfy/grid_1",
            "https://example.org/ntfy/grid_1",
        ),
    ] {
        assert_eq!(validate(&sender, kind, typed).as_deref(), Ok(saved));
    }
}

#[test]
fn a_bad_address_is_refused_with_the_reason() {
    let sender = sender("allow_networks = ['10.1.0.0/16']");
    for (kind, typed, reason) in [
        (Email, "ops", "not an email address"),
        (
            Email,
            "a@example.org, b@example.org",
            "not an email address",
        ),
        (Email, "Ops <ops@example.org>", "not an email address"),
        (Email, "\"a\r\nb\"@example.org", "not an email address"),
        (Email, "ops@[10.0.0.1]", "not an email address"),
        (Webhook, "example.org/hook", "must start with https://"),
        (Webhook, "example.org:8080/hook", "must start with https://"),
        (Webhook, "ftp://example.org/", "must start with https://"),
        (Webhook, "https://example.org/a\nb", "line break"),
        (Webhook, "https://example.org:99999/", "invalid port"),
        (Webhook, "http://10.2.0.1/", "delivery.allow_networks"),
        (
            Discord,
            "http://example.org@[::1]/",
            "delivery.allow_networks",
        ),
        (Slack, "http://chat.localhost./", "delivery.allow_networks"),
        (Ntfy, "https://example.org/", "must end in a topic"),
    ] {
        let error = validate(&sender, kind, typed).unwrap_err();
        assert!(error.contains(reason), "{typed}: {error}");
    }
}

#[test]
fn addresses_are_shown_without_credentials() {
    for (kind, address, shown) in [
        (Email, "ops@example.org", "ops@example.org"),
        (
            Webhook,
            "https://me:hunter22@example.org/",
            "https://example.org/",
        ),
        (
            Webhook,
            "http://example.org:81/hooks/grid",
            "http://example.org:81/hooks/grid",
        ),
        (
            Webhook,
            "https://a:b@example.org/in/0123456789abcdef?key=k",
            "https://example.org/in/…?…",
        ),
        (
            Slack,
            "https://example.org/services/T0/B0/xyz",
            "https://example.org/…",
        ),
        (
            Ntfy,
            "https://example.org/topic?auth=abc",
            "https://example.org/…",
        ),
    ] {
        assert_eq!(display_address(kind, address), shown);
    }
}
