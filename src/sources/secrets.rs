//! Hides a source's credentials for display, and restores them when that display is edited.

use toml::{Table, Value};
use url::Url;

use super::Error;

/// Shown in place of a secret.
const HIDDEN: &str = "***";

/// Where a kind's secrets are. The password and the query's values in `url` always count.
#[derive(Clone, Copy)]
pub(super) struct Secrets {
    /// A key whose value is secret: a string, or a table of strings.
    pub key: Option<SecretKey>,
    /// Whether this `url` is of a form that can hold credentials.
    pub url_has_credentials: fn(&str) -> bool,
    /// The servers in `url`. The credentials of the first apply to all. `None` if the text is too
    /// malformed to tell where its password is.
    pub servers: fn(&str) -> Option<Vec<Url>>,
    /// A user without a password is an API key or a token.
    pub lone_user_is_secret: bool,
    /// Whether the value of this query parameter may be shown.
    pub is_plain_parameter: fn(&str) -> bool,
}

#[derive(Clone, Copy)]
pub(super) struct SecretKey {
    pub name: &'static str,
    /// Completes the error message "enter … again".
    pub description: &'static str,
    /// The kind always signs in with this key, rather than with a password in `url`.
    pub is_required: bool,
}

impl Secrets {
    /// For a kind without credentials. Any that are put into `url` by mistake are still hidden.
    pub const NONE: Self = Self {
        key: None,
        url_has_credentials: |url| url.contains("://") && url.contains('@'),
        servers: |text| {
            let url = Url::parse(text).ok()?;
            let is_malformed = url.path().contains('@') || url.fragment().is_some();
            (!is_malformed && !url.cannot_be_a_base()).then(|| vec![url])
        },
        lone_user_is_secret: false,
        is_plain_parameter: |_| false,
    };

    /// For a kind whose `url` is that of a server to sign in to.
    pub const IN_URL: Self = Self {
        url_has_credentials: |_| true,
        ..Self::NONE
    };

    pub fn hide_keys(&self, table: &mut Table) {
        match self.key.and_then(|key| table.get_mut(key.name)) {
            Some(Value::Table(entries)) => entries
                .iter_mut()
                .for_each(|(_, value)| *value = HIDDEN.into()),
            Some(value) => *value = HIDDEN.into(),
            None => {}
        }
    }

    /// A malformed `url` is removed altogether.
    pub fn hide_url(&self, table: &mut Table) {
        let Some((mut url, others)) = self.parse_url(table) else {
            if self.url_with_credentials(table).is_some() {
                table.remove("url");
            }
            return;
        };
        if url.password().is_some() {
            let _ = url.set_password(Some(HIDDEN));
        } else if self.lone_user_is_secret && !url.username().is_empty() {
            let _ = url.set_username(HIDDEN);
        }
        let show = |part: &str| match (self.is_plain_parameter)(name_of(part)) {
            true => part.to_owned(),
            false => hidden(part),
        };
        let query: Vec<String> = parameters(&url).map(show).collect();
        url.set_query((!query.is_empty()).then(|| query.join("&")).as_deref());
        set_url(table, url, others);
    }

    /// Sets the required secret key, or else the password in `url`, percent-encoded.
    pub fn set_password(&self, table: &mut Table, password: &str) -> Result<(), Error> {
        if let Some(key) = self.key.filter(|key| key.is_required) {
            table.insert(key.name.to_owned(), password.into());
            return Ok(());
        }
        let servers = self
            .parse_url(table)
            .filter(|(url, _)| !url.username().is_empty());
        let (mut url, others) = servers.ok_or_else(|| {
            Error::of(
                "url",
                "must name the password's user, as in SCHEME://USER@HOST/",
            )
        })?;
        let _ = url.set_password(Some(&password.replace('%', "%25").replace(',', "%2C")));
        set_url(table, url, others);
        Ok(())
    }

    fn url_with_credentials<'a>(&self, table: &'a Table) -> Option<&'a str> {
        let url = table.get("url")?.as_str()?.trim();
        (self.url_has_credentials)(url).then_some(url)
    }

    /// The first server, and the others.
    fn parse_url(&self, table: &Table) -> Option<(Url, Vec<Url>)> {
        let mut servers = (self.servers)(self.url_with_credentials(table)?)?.into_iter();
        Some((servers.next()?, servers.collect()))
    }
}

/// Fills in the blank and hidden secrets of `table` from `saved`. A saved secret is never sent to
/// another server, or anyone who can edit a source could read it.
pub(super) fn restore(
    secrets: Secrets,
    table: &mut Table,
    saved: Option<(Secrets, &Table)>,
) -> Result<(), Error> {
    let Some((url, others)) = secrets.parse_url(table) else {
        // A secret without a URL is sent nowhere.
        let Some(key) = secrets.key.filter(|_| !(secrets.url_has_credentials)("")) else {
            return Ok(());
        };
        return restore_key(key, table, saved.and_then(|(_, old)| old.get(key.name)));
    };
    let (old_url, old_table) = saved
        .and_then(|(secrets, table)| {
            let (old, old_others) = secrets.parse_url(table)?;
            let is_same = address(&old) == address(&url)
                && others.iter().all(|other| old_others.contains(other));
            is_same.then_some((old, table))
        })
        .unzip();
    if let Some(key) = secrets.key {
        restore_key(key, table, old_table.and_then(|old| old.get(key.name)))?;
    }
    let restored = restore_url(&url, old_url.as_ref())?;
    if restored != url {
        set_url(table, restored, others);
    }
    Ok(())
}

fn restore_key(key: SecretKey, table: &mut Table, old: Option<&Value>) -> Result<(), Error> {
    let fill = |value: &mut Value, old: Option<&Value>| {
        if matches!(value.as_str().map(str::trim), Some("" | HIDDEN)) {
            value.clone_from(old.ok_or_else(|| missing(key.name, key.description))?);
        }
        Ok(())
    };
    if key.is_required {
        table.entry(key.name).or_insert(HIDDEN.into());
    }
    match table.get_mut(key.name) {
        Some(Value::Table(entries)) => entries.iter_mut().try_for_each(|(name, value)| {
            let mut old = old.and_then(Value::as_table).into_iter().flatten();
            let old = old.find(|(old, _)| old.eq_ignore_ascii_case(name));
            fill(value, old.map(|(_, value)| value))
        }),
        Some(value) => fill(value, old),
        None => Ok(()),
    }
}

fn restore_url(edited: &Url, old: Option<&Url>) -> Result<Url, Error> {
    let mut url = edited.clone();
    // The setters fail only for a URL without a host, which has no credentials.
    if url.username() == HIDDEN {
        let old = old.ok_or_else(|| missing("url", "the user"))?;
        let _ = url.set_username(old.username());
    }
    if matches!(url.password(), None | Some(HIDDEN)) {
        let old = old.filter(|old| old.username() == url.username());
        let password = old.and_then(Url::password);
        if password.is_none() && url.password().is_some() {
            return Err(missing("url", "the password"));
        }
        let _ = url.set_password(password);
    }
    let mut unused: Vec<&str> = old.into_iter().flat_map(parameters).collect();
    let restore = |part| {
        let name = name_of(part);
        let found = unused.iter().position(|old| name_of(old) == name);
        match found.map(|index| unused.remove(index)) {
            _ if part != hidden(part) => Ok(part),
            Some(old) => Ok(old),
            None => Err(missing("url", "each hidden parameter")),
        }
    };
    let query: Result<Vec<&str>, Error> = parameters(edited).map(restore).collect();
    url.set_query(edited.query().and(Some(&query?.join("&"))));
    Ok(url)
}

fn missing(key: &str, what: &str) -> Error {
    let cause = format!("enter {what} again; a saved one goes only to the server it was saved for");
    Error::of(key, cause)
}

fn set_url(table: &mut Table, first: Url, others: Vec<Url>) {
    let all: Vec<String> = std::iter::once(first)
        .chain(others)
        .map(String::from)
        .collect();
    table.insert("url".to_owned(), all.join(",").into());
}

fn address(url: &Url) -> (&str, Option<&str>, Option<u16>) {
    (url.scheme(), url.host_str(), url.port_or_known_default())
}

/// The query's parameters, not decoded, since a server may distinguish `+` from `%20`.
fn parameters(url: &Url) -> impl Iterator<Item = &str> {
    url.query().into_iter().flat_map(|query| query.split('&'))
}

/// Empty for a parameter without `=`, which may itself be the secret.
fn name_of(parameter: &str) -> &str {
    parameter.split_once('=').map_or("", |(name, _)| name)
}

fn hidden(parameter: &str) -> String {
    match name_of(parameter) {
        "" => HIDDEN.to_owned(),
        name => format!("{name}={HIDDEN}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sources::SourceConfig;

    fn config(url: &str, header: Option<&str>) -> SourceConfig {
        let kind = if url.starts_with("http") {
            "http"
        } else if url.starts_with("nats") {
            "nats"
        } else {
            "sql"
        };
        let headers = header.map(|value| serde_json::json!({"X-Key": value}));
        let table = serde_json::json!({"name": "s", "kind": kind, "url": url, "headers": headers});
        serde_json::from_value(table).unwrap()
    }

    #[test]
    fn hidden_secrets_are_restored_in_an_edit() {
        for (url, shown) in [
            (
                "postgres://u:s%2Fe@db/x?sslmode=require",
                "postgres://u:***@db/x?sslmode=require",
            ),
            (
                "postgres://u@db/x?password=s",
                "postgres://u@db/x?password=***",
            ),
            (
                "https://key@h/f?a=1+2&a=%203&bare",
                "https://***@h/f?a=***&a=***&***",
            ),
            ("nats://u:s@a:1,nats://b:2", "nats://u:***@a:1,nats://b:2"),
            ("nats://token@a", "nats://***@a"),
            ("https://h/@me.rss", "https://h/@me.rss"),
            ("sqlite:a@b.db?mode=ro", "sqlite:a@b.db?mode=ro"),
        ] {
            let saved = config(url, url.starts_with("http").then_some("secret"));
            let mut edit = saved.without_secrets();
            assert!(
                edit == config(shown, url.starts_with("http").then_some(HIDDEN)),
                "{:?}",
                edit.text("url")
            );
            edit.restore_secrets(Some(&saved)).unwrap();
            assert!(edit == saved, "{:?}", edit.text("url"));
        }
        assert_eq!(
            config("postgres://u:12/ss@db/x", None)
                .without_secrets()
                .text("url"),
            None
        );
    }

    #[test]
    fn a_saved_secret_goes_to_no_other_server() {
        let saved = config("https://u:p@h/f?k=1", Some("secret"));
        let edited = |url, header| {
            let mut edit = config(url, header);
            edit.restore_secrets(Some(&saved)).ok()?;
            edit.text("url").map(str::to_owned)
        };
        assert_eq!(
            edited("https://u@h:443/g", Some("")).unwrap(),
            "https://u:p@h/g"
        );
        assert_eq!(
            edited("https://u@other/f", None).unwrap(),
            "https://u@other/f"
        );
        assert_eq!(edited("https://v@h/f", None).unwrap(), "https://v@h/f");
        for url in [
            "https://u:***@other/",
            "https://u:***@h:444/",
            "http://u:***@h/",
            "https://other/?k=***",
            "https://h/?j=***",
        ] {
            assert_eq!(edited(url, None), None, "{url}");
        }
        assert_eq!(edited("https://other/", Some("")), None);
    }

    #[test]
    fn a_saved_secret_goes_to_no_server_that_is_added_to_a_list() {
        let with_token = |url, token: Option<&str>| {
            let mut config = config(url, None);
            config
                .table
                .extend(token.map(|token| ("token".into(), token.into())));
            config
        };
        let saved = with_token("nats://a,nats://b", Some("secret"));
        let kept = |url, token| {
            let mut edit = with_token(url, token);
            edit.restore_secrets(Some(&saved))
                .ok()
                .map(|()| edit.text("token").map(str::to_owned))
        };
        assert_eq!(
            kept("nats://a", Some(HIDDEN)),
            Some(Some("secret".to_owned()))
        );
        assert_eq!(kept("nats://a,nats://b", None), Some(None));
        assert_eq!(kept("nats://a,nats://c", Some(HIDDEN)), None);
        let mut edit = config("nats://u:***@a,nats://c", None);
        assert!(
            edit.restore_secrets(Some(&config("nats://u:p@a", None)))
                .is_err()
        );
    }

    #[test]
    fn a_password_is_escaped() {
        let mut source = config("postgres://u@db/x", None);
        source.set_password("a/b%2F#@").unwrap();
        assert_eq!(
            source.text("url").unwrap(),
            "postgres://u:a%2Fb%252F%23%40@db/x"
        );
    }
}
