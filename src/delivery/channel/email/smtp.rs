//! The mail server, and the connections kept open to it.
//!
//! lettre's own pool takes back a connection that a time limit cut off in the middle of a mail,
//! and the next mail would then be given the answers to that one. Here a connection is kept only
//! after it has delivered.

use std::net::IpAddr;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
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
use crate::delivery::channel::text::{detail, root_cause};
use crate::model::Span;

/// Servers turn away a client that opens many.
const MOST_CONNECTIONS: usize = 8;
/// After this long a firewall may have forgotten the connection, and using it would only time out.
const LONGEST_IDLE: Duration = Duration::from_secs(30);

pub(super) struct Server {
    host: String,
    port: u16,
    tls: Tls,
    /// `None` just when `tls` is.
    tls_parameters: Option<TlsParameters>,
    credentials: Option<Credentials>,
    timeout: Span,
    turns: Semaphore,
    idle: Mutex<Vec<(Instant, AsyncSmtpConnection)>>,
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
        let (tls, port) = config.tls_and_port();
        let tls_parameters = (tls != Tls::None).then(|| tls_parameters(host, config, folder));
        Ok(Self {
            host: host.to_owned(),
            port,
            tls,
            tls_parameters: tls_parameters.transpose()?,
            credentials,
            timeout,
            turns: Semaphore::new(MOST_CONNECTIONS),
            idle: Mutex::default(),
        })
    }

    pub async fn send(&self, message: &Message) -> Outcome {
        match timeout(self.timeout.duration(), self.deliver(message)).await {
            Ok(Ok(answer)) => Outcome::Delivered {
                detail: detail(&answer),
            },
            Ok(Err(failure)) if failure.is_final() => Outcome::refused(failure.describe()),
            Ok(Err(failure)) => Outcome::retry(failure.describe()),
            Err(_) => Outcome::retry(self.silence()),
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

    async fn deliver(&self, message: &Message) -> Result<String, Failure> {
        let _turn = self.turns.acquire().await;
        let mut connection = match self.reuse().await {
            Some(connection) => connection,
            None => self.connect().await?,
        };
        let answer = connection
            .send(message.envelope(), &message.formatted())
            .await;
        let answer = answer.map_err(|error| Failure(Step::Send, error))?;
        self.idle().push((Instant::now(), connection));
        Ok(format!(
            "{} {}",
            answer.code(),
            answer.first_line().unwrap_or("")
        ))
    }

    fn idle(&self) -> MutexGuard<'_, Vec<(Instant, AsyncSmtpConnection)>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn reuse(&self) -> Option<AsyncSmtpConnection> {
        self.idle()
            .retain(|(since, _)| since.elapsed() < LONGEST_IDLE);
        let (_, mut connection) = self.idle().pop()?;
        connection.test_connected().await.then_some(connection)
    }

    async fn connect(&self) -> Result<AsyncSmtpConnection, Failure> {
        let hello = ClientId::default();
        let parameters_if = |tls: Tls| self.tls_parameters.clone().filter(|_| self.tls == tls);
        let address = (self.host.as_str(), self.port);
        let implicit = parameters_if(Tls::Implicit);
        // A share of the limit, so that a name's second address gets its turn if the first is dead.
        let patience = Some(self.timeout.duration() / 2);
        let mut connection =
            AsyncSmtpConnection::connect_tokio1(address, patience, &hello, implicit, None)
                .await
                .map_err(|error| Failure(Step::Connect, error))?;
        if let Some(parameters) = parameters_if(Tls::Starttls) {
            let upgraded = connection.starttls(parameters, &hello).await;
            upgraded.map_err(|error| Failure(Step::Upgrade, error))?;
        }
        if let Some(credentials) = &self.credentials {
            let signed_in = connection.auth(DEFAULT_MECHANISMS, credentials).await;
            signed_in.map_err(|error| Failure(Step::SignIn, error))?;
        }
        Ok(connection)
    }
}

fn tls_parameters(host: &str, config: &MailConfig, folder: &Path) -> Result<TlsParameters, Error> {
    const CA_FILE: &str = "mail.ca_file";
    let unusable = |error: SmtpError| Error::new(CA_FILE, root_cause(&error));
    let mut builder = TlsParameters::builder(host.to_owned());
    for der in config::authorities(CA_FILE, config.ca_file.as_deref(), folder)? {
        builder =
            builder.add_root_certificate(Certificate::from_der(der.to_vec()).map_err(unusable)?);
    }
    builder.build().map_err(unusable)
}

impl Failure {
    /// A 5xx answer, or a mail that needs an extension which the server lacks.
    fn is_final(&self) -> bool {
        self.1.is_permanent() || (self.0 == Step::Send && self.1.is_client())
    }

    fn describe(&self) -> String {
        let Self(step, error) = self;
        let step = match step {
            Step::Connect => "can't connect to the mail server",
            Step::Upgrade => "can't start TLS with the mail server",
            Step::SignIn => "can't sign in to the mail server",
            Step::Send => "the mail server did not take the mail",
        };
        let code = error
            .status()
            .map(|code| code.to_string())
            .unwrap_or_default();
        detail(&format!("{step}: {code} {}", root_cause(error)))
    }
}
