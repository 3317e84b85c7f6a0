//! Hiding a source's credentials, and putting them back into an edit of what was shown.

use url::Url;

use super::nats::Servers;
use super::sql::is_plain_parameter;
use super::{Error, Kind, SourceConfig};

/// Stands for a secret that is not shown.
const HIDDEN: &str = "***";

impl SourceConfig {
    /// With [`HIDDEN`] for the password, the headers' values, and those of the URL's query.
    pub fn without_secrets(&self) -> Self {
        let mut shown = self.clone();
        for value in shown.headers.iter_mut().flat_map(|all| all.values_mut()) {
            *value = HIDDEN.to_owned();
        }
        shown.token = shown.token.map(|_| HIDDEN.to_owned());
        if self.may_have_credentials() {
            shown.url = self.server().map(|url| self.url_with(self.hide(url)));
        }
        shown
    }

    /// Fills in the secrets that are left blank or [`HIDDEN`] from the `saved` settings, but only
    /// if both name the same server.
    pub fn keep_secrets(&mut self, saved: Option<&Self>) -> Result<(), Error> {
        let Some(mut url) = self.server() else {
            return Ok(());
        };
        let kept = saved
            .and_then(|saved| Some((saved, saved.server()?)))
            .filter(|(_, old)| address(old) == address(&url))
            .filter(|(saved, _)| {
                let known = saved.further_servers();
                self.further_servers().iter().all(|url| known.contains(url))
            });
        let lost = |place: &str, what: &str| {
            let cause =
                format!("enter {what} again; a saved one goes only to the server it was saved for");
            Error::of(place, cause)
        };
        for (name, value) in self.headers.iter_mut().flatten() {
            if ["", HIDDEN].contains(&value.trim()) {
                let mut old = kept.iter().flat_map(|(old, _)| &old.headers).flatten();
                let old = old.find(|(old, _)| old.eq_ignore_ascii_case(name));
                let (_, old) = old.ok_or_else(|| lost("headers", "each header's value"))?;
                value.clone_from(old);
            }
        }

        // Only a broker link can't do without a token.
        let token = self.token.as_deref();
        let token = token.or((self.kind == Kind::Broker).then_some(""));
        if token.is_some_and(|token| ["", HIDDEN].contains(&token.trim())) {
            let old = kept.as_ref().and_then(|(old, _)| old.token.clone());
            self.token = Some(old.ok_or_else(|| lost("token", "the token"))?);
        }
        let old = kept.map(|(_, old)| old);
        let written = url.clone();
        // The setters fail only for a URL without a host, and so without credentials.
        if url.username() == HIDDEN {
            let old = old.as_ref().ok_or_else(|| lost("url", "the user"))?;
            let _ = url.set_username(old.username());
        }
        if matches!(url.password(), None | Some(HIDDEN)) {
            let old = old.as_ref().filter(|old| old.username() == url.username());
            let password = old.and_then(Url::password);
            if password.is_none() && url.password().is_some() {
                return Err(lost("url", "the password"));
            }
            let _ = url.set_password(password);
        }
        let mut spare: Vec<&str> = old.iter().flat_map(parameters).collect();
        let restore = |part| {
            let name = name_of(part);
            let found = spare.iter().position(|old| name_of(old) == name);
            match found.map(|index| spare.remove(index)) {
                _ if part != hidden(part) => Ok(part),
                Some(old) => Ok(old),
                None => Err(lost("url", "each hidden parameter")),
            }
        };
        let query: Result<Vec<&str>, Error> = parameters(&written).map(restore).collect();
        let query = query?.join("&");
        url.set_query(written.query().and(Some(&query)));
        if url != written {
            self.url = Some(self.url_with(url));
        }
        Ok(())
    }

    /// Puts a password into the URL, escaped as it must be there.
    pub fn set_password(&mut self, password: &str) -> Result<(), Error> {
        let url = self.server().filter(|url| !url.username().is_empty());
        let mut url = url.ok_or_else(|| {
            Error::of(
                "url",
                "must name the password's user, as in SCHEME://USER@HOST/",
            )
        })?;
        let _ = url.set_password(Some(&password.replace('%', "%25").replace(',', "%2C")));
        self.url = Some(self.url_with(url));
        Ok(())
    }

    fn may_have_credentials(&self) -> bool {
        let url = self.url.as_deref().unwrap_or_default().trim();
        match self.kind {
            Kind::Sql => !url.starts_with("sqlite:"),
            Kind::Http | Kind::Broker | Kind::Nats => true,
            Kind::Tcp | Kind::File | Kind::Push => url.contains("://") && url.contains('@'),
        }
    }

    /// None also for a URL so miswritten that there is no telling where its password is.
    fn server(&self) -> Option<Url> {
        let text = self
            .url
            .as_deref()
            .filter(|_| self.may_have_credentials())?;
        if self.kind == Kind::Nats {
            return Servers::parse(text).ok().map(|servers| servers.first);
        }
        let url = Url::parse(text.trim()).ok()?;
        let is_garbled =
            self.kind != Kind::Http && (url.path().contains('@') || url.fragment().is_some());
        (!is_garbled && !url.cannot_be_a_base()).then_some(url)
    }

    /// The rest of a list of servers, which get the credentials of the first.
    fn further_servers(&self) -> Vec<Url> {
        let list = self.url.as_deref().filter(|_| self.kind == Kind::Nats);
        let servers = list.and_then(|list| Servers::parse(list).ok());
        servers.map(|servers| servers.others).unwrap_or_default()
    }

    /// Its `url`, with `first` in place of [`server`](Self::server).
    fn url_with(&self, first: Url) -> String {
        let all = std::iter::once(first).chain(self.further_servers());
        all.map(String::from).collect::<Vec<_>>().join(",")
    }

    fn hide(&self, mut url: Url) -> Url {
        if url.password().is_some() {
            let _ = url.set_password(Some(HIDDEN));
        } else if matches!(self.kind, Kind::Http | Kind::Nats) && !url.username().is_empty() {
            // A user without a password is an API key or a token.
            let _ = url.set_username(HIDDEN);
        }
        let show = |part: &str| match self.kind == Kind::Sql && is_plain_parameter(name_of(part)) {
            true => part.to_owned(),
            false => hidden(part),
        };
        let query: Vec<String> = parameters(&url).map(show).collect();
        url.set_query((!query.is_empty()).then(|| query.join("&")).as_deref());
        url
    }
}

fn address(url: &Url) -> (&str, Option<&str>, Option<u16>) {
    (url.scheme(), url.host_str(), url.port_or_known_default())
}

/// As they are written, since a server may tell `+` from `%20`.
fn parameters(url: &Url) -> impl Iterator<Item = &str> {
    url.query().into_iter().flat_map(|query| query.split('&'))
}

/// Empty for a bare word, which may itself be the secret.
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
    fn what_is_shown_has_no_secret_and_comes_back_whole() {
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
                edit.url
            );
            edit.keep_secrets(Some(&saved)).unwrap();
            assert!(edit == saved, "{:?}", edit.url);
        }
        assert_eq!(
            config("postgres://u:12/ss@db/x", None)
                .without_secrets()
                .url,
            None
        );
    }

    #[test]
    fn a_kept_secret_goes_to_no_other_server() {
        let saved = config("https://u:p@h/f?k=1", Some("secret"));
        let edited = |url, header| {
            let mut edit = config(url, header);
            edit.keep_secrets(Some(&saved)).ok().and(edit.url)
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
    fn a_kept_secret_goes_to_no_server_that_is_added_to_a_list() {
        let with_token = |url, token: Option<&str>| SourceConfig {
            token: token.map(str::to_owned),
            ..config(url, None)
        };
        let saved = with_token("nats://a,nats://b", Some("secret"));
        let kept = |url, token| {
            let mut edit = with_token(url, token);
            edit.keep_secrets(Some(&saved)).ok().map(|()| edit.token)
        };
        assert_eq!(kept("nats://a", Some(HIDDEN)), Some(saved.token.clone()));
        assert_eq!(kept("nats://a,nats://b", None), Some(None));
        assert_eq!(kept("nats://a,nats://c", Some(HIDDEN)), None);
        let mut edit = config("nats://u:***@a,nats://c", None);
        assert!(
            edit.keep_secrets(Some(&config("nats://u:p@a", None)))
                .is_err()
        );
    }

    #[test]
    fn a_password_is_escaped() {
        let mut source = config("postgres://u@db/x", None);
        source.set_password("a/b%2F#@").unwrap();
        assert_eq!(source.url.unwrap(), "postgres://u:a%2Fb%252F%23%40@db/x");
    }
}
