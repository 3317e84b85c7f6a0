//! The mail server, and the connections kept open to it.
//!
//! lettre's own pool takes back a connection that a time limit cut off in the middle of a mail,
//! and the next mail would then be given the answers to that one. Here a connection is kept only
//! after it has delivered.

use std::net::{IpAddr, Ipv4Addr};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use lettre::Message;
use lettre::transport::smtp::Error as SmtpError;
use lettre::transport::smtp::authentication::{Credentials, DEFAULT_MECHANISMS};
use lettre::transport::smtp::client::{AsyncSmtpConnection, Certificate, TlsParameters};
use lettre::transport::smtp::extension::ClientId;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::delivery::channel::Outcome;
use crate::delivery::channel::config::{self, Error, MailConfig, Tls};
use crate::delivery::channel::text::detail;
use crate::model::{Span, lock};
use crate::net::cause_of;

/// Servers turn away a client that opens many.
const MAX_CONNECTIONS: usize = 8;
/// Enough for a burst of mails to share connections.
const LONGEST_IDLE: Duration = Duration::from_secs(5);

pub(super) struct Server {
    host: String,
    port: u16,
    tls: Tls,
    /// `None` just when `tls` is.
    tls_parameters: Option<TlsParameters>,
    credentials: Option<Credentials>,
    hello: ClientId,
    /// `delivery.timeout`, for getting a connection.
    timeout: Span,
    /// `mail.timeout`, for handing a mail over.
    sending_timeout: Span,
    turns: Semaphore,
    idle: Arc<Idle>,
}

/// Connections that wait for the next mail, each with the time of its last.
#[derive(Default)]
struct Idle(Mutex<Vec<(Instant, AsyncSmtpConnection)>>);

impl Idle {
    fn take(&self) -> Option<AsyncSmtpConnection> {
        Some(lock(&self.0).pop()?.1)
    }

    /// Unless a mail takes it in time, it is ended with the `QUIT` that RFC 5321 requires.
    fn keep(self: &Arc<Self>, connection: AsyncSmtpConnection) {
        lock(&self.0).push((Instant::now(), connection));
        let idle = Arc::clone(self);
        tokio::spawn(async move {
            tokio::time::sleep(LONGEST_IDLE).await;
            let stale: Vec<_> = lock(&idle.0)
                .extract_if(.., |(since, _)| since.elapsed() >= LONGEST_IDLE)
                .collect();
            for (_, mut connection) in stale {
                timeout(LONGEST_IDLE, connection.abort()).await.ok();
            }
        });
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    Connect,
    Upgrade,
    SignIn,
    Send,
}

struct Failure(Step, SmtpError);

impl Server {
    pub fn new(
        host: &str,
        config: &MailConfig,
        timeout: Span,
        folder: &Path,
    ) -> Result<Self, Error> {
        let host = host.trim();
        if host.parse::<IpAddr>().is_err()
            && !matches!(url::Host::parse(host), Ok(url::Host::Domain(_)))
        {
            let reason = "must be a name such as smtp.example.org, without a scheme or a port";
            return Err(Error::new("mail.host", reason));
        }
        let credentials = match (&config.username, &config.password) {
            (Some(name), Some(password)) => {
                Some(Credentials::new(name.clone(), password.0.clone()))
            }
            (None, None) => None,
            (Some(_), None) => return Err(Error::new("mail.username", "needs mail.password too")),
            (None, Some(_)) => return Err(Error::new("mail.password", "needs mail.username too")),
        };
        if config.timeout == Span::ZERO {
            return Err(Error::new("mail.timeout", "must be longer than 0s"));
        }
        let (tls, port) = config.tls_and_port();
        let tls_parameters = (tls != Tls::None).then(|| tls_parameters(host, config, folder));
        Ok(Self {
            host: host.to_owned(),
            port,
            tls,
            tls_parameters: tls_parameters.transpose()?,
            credentials,
            hello: hello(config.hello.as_deref(), ClientId::default())?,
            timeout,
            sending_timeout: config.timeout,
            turns: Semaphore::new(MAX_CONNECTIONS),
            idle: Arc::default(),
        })
    }

    pub async fn send(&self, message: &Message) -> Outcome {
        let connecting = async { (self.turns.acquire().await, self.connection().await) };
        let (_turn, mut connection) = match timeout(self.timeout.duration(), connecting).await {
            Ok((turn, Ok(connection))) => (turn, connection),
            Ok((_, Err(failure))) => return failure.outcome(),
            Err(_) => return Outcome::retry(self.silence()),
        };
        let mail = message.formatted();
        let sending = connection.send(message.envelope(), &mail);
        match timeout(self.sending_timeout.duration(), sending).await {
            Ok(Ok(answer)) => {
                self.idle.keep(connection);
                let text = answer.first_line().unwrap_or("");
                Outcome::Delivered {
                    detail: detail(&format!("{} {text}", answer.code())),
                }
            }
            Ok(Err(error)) => Failure(Step::Send, error).outcome(),
            Err(_) => Outcome::retry(format!(
                "the mail server did not take the mail within {} (mail.timeout)",
                self.sending_timeout
            )),
        }
    }

    pub async fn check(&self) -> Result<String, String> {
        let visit = async {
            self.connect().await?.abort().await;
            Ok::<(), Failure>(())
        };
        let place = format!("{} port {}", self.host, self.port);
        match timeout(self.timeout.duration(), visit).await {
            Ok(Ok(())) => {}
            Ok(Err(failure)) => return Err(format!("{place}: {}", failure.describe())),
            Err(_) => return Err(format!("{place}: {}", self.silence())),
        }
        let security = match self.tls {
            Tls::Implicit => "over TLS",
            Tls::Starttls => "with STARTTLS",
            Tls::None => "without encryption",
        };
        let signed_in = if self.credentials.is_some() {
            ", and signed in"
        } else {
            ""
        };
        Ok(format!("connected to {place} {security}{signed_in}"))
    }

    fn silence(&self) -> String {
        format!(
            "no answer from the mail server within {} (delivery.timeout)",
            self.timeout
        )
    }

    async fn connection(&self) -> Result<AsyncSmtpConnection, Failure> {
        if let Some(mut connection) = self.idle.take()
            && connection.test_connected().await
        {
            return Ok(connection);
        }
        self.connect().await
    }

    async fn connect(&self) -> Result<AsyncSmtpConnection, Failure> {
        let parameters_if = |tls: Tls| self.tls_parameters.clone().filter(|_| self.tls == tls);
        let address = (self.host.as_str(), self.port);
        let implicit = parameters_if(Tls::Implicit);
        // A share of the limit, so that a name's second address gets its turn if the first is dead.
        let patience = Some(self.timeout.duration() / 2);
        let mut connection =
            AsyncSmtpConnection::connect_tokio1(address, patience, &self.hello, implicit, None)
                .await
                .map_err(|error| Failure(Step::Connect, error))?;
        if let Some(parameters) = parameters_if(Tls::Starttls) {
            let upgraded = connection.starttls(parameters, &self.hello).await;
            upgraded.map_err(|error| Failure(Step::Upgrade, error))?;
        }
        if let Some(credentials) = &self.credentials {
            let signed_in = connection.auth(DEFAULT_MECHANISMS, credentials).await;
            signed_in.map_err(|error| Failure(Step::SignIn, error))?;
        }
        Ok(connection)
    }
}

/// RFC 5321 asks for a full name or else an address, and strict servers turn a bare name away.
fn hello(configured: Option<&str>, machine: ClientId) -> Result<ClientId, Error> {
    match (
        configured.map(|name| url::Host::parse(name.trim())),
        machine,
    ) {
        (Some(Ok(url::Host::Domain(name))), _) => Ok(ClientId::Domain(name)),
        (Some(_), _) => Err(Error::new(
            "mail.hello",
            "must be a name such as alerts.example.org",
        )),
        (None, ClientId::Domain(name)) if !name.contains('.') => {
            Ok(ClientId::Ipv4(Ipv4Addr::LOCALHOST))
        }
        (None, machine) => Ok(machine),
    }
}

fn tls_parameters(host: &str, config: &MailConfig, folder: &Path) -> Result<TlsParameters, Error> {
    const CA_FILE: &str = "mail.ca_file";
    let unusable = |error: SmtpError| Error::new(CA_FILE, cause_of(&error));
    let mut builder = TlsParameters::builder(host.to_owned());
    for der in config::authorities(CA_FILE, config.ca_file.as_deref(), folder)? {
        builder =
            builder.add_root_certificate(Certificate::from_der(der.to_vec()).map_err(unusable)?);
    }
    builder.build().map_err(unusable)
}

impl Failure {
    /// Final after a 5xx answer, and for a mail that needs an extension which the server lacks.
    fn outcome(&self) -> Outcome {
        match self.1.is_permanent() || (self.0 == Step::Send && self.1.is_client()) {
            true => Outcome::refused(self.describe()),
            false => Outcome::retry(self.describe()),
        }
    }

    fn describe(&self) -> String {
        let Self(step, error) = self;
        let step = match step {
            Step::Connect => "can't connect to the mail server",
            Step::Upgrade => "can't start TLS with the mail server (mail.tls)",
            Step::SignIn => "can't sign in to the mail server",
            Step::Send => "the mail server did not take the mail",
        };
        let code = error
            .status()
            .map(|code| code.to_string())
            .unwrap_or_default();
        detail(&format!("{step}: {code} {}", cause_of(error)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_greeting_is_a_full_name_or_an_address() {
        let greeting = |configured, machine: &str| {
            hello(configured, ClientId::Domain(machine.to_owned()))
                .unwrap()
                .to_string()
        };
        assert_eq!(greeting(None, "bell.example.org"), "bell.example.org");
        assert_eq!(greeting(None, "3f2a9c1b"), "[127.0.0.1]");
        assert_eq!(greeting(Some("a.example.org"), "bell"), "a.example.org");
    }
}
