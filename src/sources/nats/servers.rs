//! The `url` of a `nats` source: one server, or a comma-separated list of one cluster's servers.

use url::Url;

use crate::sources::Error;

pub(super) struct Servers {
    /// Includes the user and password, which apply to all servers.
    pub first: Url,
    /// Without credentials.
    pub others: Vec<Url>,
}

impl Servers {
    /// Errors don't quote the text, since a malformed password may be anywhere in it.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let server = |text: &str| {
            let url = Url::parse(text.trim()).ok().filter(|url| {
                matches!(url.scheme(), "nats" | "tls")
                    && url.has_host()
                    && matches!(url.path(), "" | "/")
                    && url.query().or(url.fragment()).is_none()
            });
            url.ok_or_else(|| {
                let cause = "write nats://HOST:PORT or tls://HOST:PORT, with commas between several; in a password, percent-encode , / ? and #";
                Error::of("url", cause)
            })
        };
        let mut others: Vec<Url> = text.split(',').map(server).collect::<Result<_, _>>()?;
        let first = others.remove(0);
        for other in &mut others {
            if ![("", None), login(&first)].contains(&login(other)) {
                let cause = "the user and password of the first server serve for all";
                return Err(Error::of("url", cause));
            }
            *other = without_login(other);
        }
        Ok(Self { first, others })
    }

    /// All servers' URLs, without credentials.
    pub fn addresses(&self) -> Vec<String> {
        let all = std::iter::once(&self.first).chain(&self.others);
        all.map(|url| without_login(url).into()).collect()
    }

    /// The percent-decoded user and password. A user without a password is a token.
    pub fn login(&self) -> Option<(String, Option<String>)> {
        let (user, password) = login(&self.first);
        (!user.is_empty()).then(|| (decoded(user), password.map(decoded)))
    }
}

fn login(url: &Url) -> (&str, Option<&str>) {
    (url.username(), url.password())
}

fn without_login(url: &Url) -> Url {
    let mut url = url.clone();
    // The setters fail only for a URL without a host.
    let _ = (url.set_username(""), url.set_password(None));
    url
}

fn decoded(text: &str) -> String {
    let field = text.replace('+', "%2B").replace('&', "%26");
    let pairs = url::form_urlencoded::parse(field.as_bytes());
    pairs.map(|(name, _)| name).collect()
}
