//! The SMTP client and its connection pool.
//!
//! lettre's own pool reuses a connection that timed out in the middle of a mail, so the next mail
//! would read the replies to that one. This pool keeps a connection only after a successful send.

use std::net::{IpAddr, Ipv4Addr};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use lettre::transport::smtp::Error as SmtpError;
use lettre::transport::smtp::client::{AsyncSmtpConnection, Certificate, TlsParameters};
use lettre::transport::smtp::commands::{Data, Mail, Rcpt};
use lettre::transport::smtp::extension::{ClientId, Extension, MailBodyParameter, MailParameter};
use lettre::transport::smtp::response::Response;
use lettre::{Address, Message};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::refusal::{self, SmtpStep};
use super::sign_in::SignIn;
use crate::delivery::channel::config::{MailConfig, SettingError, Tls};
use crate::delivery::channel::outcome::SendOutcome;
use crate::delivery::channel::text::detail;
use crate::model::{Span, lock};
use crate::net::{cause_of, read_authorities};

/// Mail servers reject a client that opens many connections.
const MAX_CONNECTIONS: usize = 8;
/// Long enough for a burst of mails to share connections.
const IDLE_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct SmtpClient {
    host: String,
    port: u16,
    tls: Tls,
    /// `None` if `tls` is `Tls::None`.
    tls_parameters: Option<TlsParameters>,
    sign_in: Option<SignIn>,
    hello: ClientId,
    /// `delivery.timeout`, for getting a connection.
    timeout: Span,
    /// `mail.timeout`, for transferring one mail.
    send_timeout: Span,
    permits: Semaphore,
    idle: Arc<IdleConnections>,
}

/// Open connections, each with the time at which it became idle.
#[derive(Default)]
struct IdleConnections(Mutex<Vec<(Instant, AsyncSmtpConnection)>>);

impl IdleConnections {
    fn take(&self) -> Option<AsyncSmtpConnection> {
        Some(lock(&self.0).pop()?.1)
    }

    /// Pools a connection. If it stays idle, it is closed with the `QUIT` that RFC 5321 requires.
    fn keep(self: &Arc<Self>, connection: AsyncSmtpConnection) {
        lock(&self.0).push((Instant::now(), connection));
        let idle = Arc::clone(self);
        tokio::spawn(async move {
            tokio::time::sleep(IDLE_TIMEOUT).await;
            let stale: Vec<_> = lock(&idle.0)
                .extract_if(.., |(since, _)| since.elapsed() >= IDLE_TIMEOUT)
                .collect();
            for (_, mut connection) in stale {
                timeout(IDLE_TIMEOUT, connection.abort()).await.ok();
            }
        });
    }
}

enum SmtpFailure {
    Step(SmtpStep, SmtpError),
    /// Why there is no token for XOAUTH2.
    Token(String),
}

impl SmtpClient {
    pub fn new(
        host: &str,
        config: &MailConfig,
        from: &Address,
        timeout: Span,
        folder: &Path,
    ) -> Result<Self, SettingError> {
        let host = host.trim();
        if host.parse::<IpAddr>().is_err()
            && !matches!(url::Host::parse(host), Ok(url::Host::Domain(_)))
        {
            let reason = "must be a name such as smtp.example.org, without a scheme or a port";
            return Err(SettingError::new("mail.host", reason));
        }
        let sign_in = SignIn::new(config, from, timeout, folder)?;
        if config.timeout == Span::ZERO {
            return Err(SettingError::new("mail.timeout", "must be longer than 0s"));
        }
        let (tls, port) = config.tls_and_port();
        let tls_parameters = (tls != Tls::None).then(|| tls_parameters(host, config, folder));
        Ok(Self {
            host: host.to_owned(),
            port,
            tls,
            tls_parameters: tls_parameters.transpose()?,
            sign_in,
            hello: hello(config.hello.as_deref(), ClientId::default())?,
            timeout,
            send_timeout: config.timeout,
            permits: Semaphore::new(MAX_CONNECTIONS),
            idle: Arc::default(),
        })
    }

    pub async fn send(&self, message: &Message) -> SendOutcome {
        let connecting = async { (self.permits.acquire().await, self.connection().await) };
        let (_permit, mut connection) = match timeout(self.timeout.duration(), connecting).await {
            Ok((permit, Ok(connection))) => (permit, connection),
            Ok((_, Err(failure))) => return failure.outcome(),
            Err(_) => return SendOutcome::retry(self.timeout_detail()),
        };
        if needs_utf8(message)
            && !connection
                .server_info()
                .supports_feature(Extension::SmtpUtfEight)
        {
            self.idle.keep(connection);
            let reason = "the address is not ASCII, and the mail server lacks SMTPUTF8";
            return SendOutcome::refused(reason.to_owned());
        }
        let sending = transfer(&mut connection, message);
        match timeout(self.send_timeout.duration(), sending).await {
            Ok(Ok(reply)) => {
                self.idle.keep(connection);
                let text = reply.first_line().unwrap_or("");
                SendOutcome::Delivered {
                    detail: detail(&format!("{} {text}", reply.code())),
                }
            }
            Ok(Err(failure)) => {
                timeout(IDLE_TIMEOUT, connection.abort()).await.ok();
                failure.outcome()
            }
            Err(_) => SendOutcome::retry(format!(
                "the mail server did not take the mail within {}",
                self.send_timeout
            )),
        }
    }

    pub async fn check(&self) -> Result<String, String> {
        let probe = async {
            self.connect().await?.abort().await;
            Ok::<(), SmtpFailure>(())
        };
        let endpoint = format!("{} port {}", self.host, self.port);
        match timeout(self.timeout.duration(), probe).await {
            Ok(Ok(())) => {}
            Ok(Err(failure)) => return Err(format!("{endpoint}: {}", failure.describe())),
            Err(_) => return Err(format!("{endpoint}: {}", self.timeout_detail())),
        }
        let security = match self.tls {
            Tls::Implicit => "over TLS",
            Tls::Starttls => "with STARTTLS",
            Tls::None => "without encryption",
        };
        let signed_in = if self.sign_in.is_some() {
            ", and signed in"
        } else {
            ""
        };
        Ok(format!("connected to {endpoint} {security}{signed_in}"))
    }

    fn timeout_detail(&self) -> String {
        format!("no answer from the mail server within {}", self.timeout)
    }

    async fn connection(&self) -> Result<AsyncSmtpConnection, SmtpFailure> {
        if let Some(mut connection) = self.idle.take()
            && connection.test_connected().await
        {
            return Ok(connection);
        }
        self.connect().await
    }

    async fn connect(&self) -> Result<AsyncSmtpConnection, SmtpFailure> {
        let parameters_if = |tls: Tls| self.tls_parameters.clone().filter(|_| self.tls == tls);
        let address = (self.host.as_str(), self.port);
        let implicit = parameters_if(Tls::Implicit);
        // Half the timeout, so that the host's second IP address is tried if the first is down.
        let connect_timeout = Some(self.timeout.duration() / 2);
        let mut connection = AsyncSmtpConnection::connect_tokio1(
            address,
            connect_timeout,
            &self.hello,
            implicit,
            None,
        )
        .await
        .map_err(|error| SmtpFailure::Step(SmtpStep::Connect, error))?;
        if let Some(parameters) = parameters_if(Tls::Starttls) {
            let upgraded = connection.starttls(parameters, &self.hello).await;
            upgraded.map_err(|error| SmtpFailure::Step(SmtpStep::Upgrade, error))?;
        }
        if let Some(sign_in) = &self.sign_in {
            let (mechanisms, credentials) =
                sign_in.credentials().await.map_err(SmtpFailure::Token)?;
            if let Err(error) = connection.auth(mechanisms, &credentials).await {
                sign_in.forget_token().await;
                return Err(SmtpFailure::Step(SmtpStep::SignIn, error));
            }
        }
        Ok(connection)
    }
}

fn needs_utf8(message: &Message) -> bool {
    let envelope = message.envelope();
    let mut addresses = envelope.to().iter().chain(envelope.from());
    addresses.any(|address| !address.to_string().is_ascii())
}

/// Sends one mail. lettre's own `send` does not say which command was refused.
async fn transfer(
    connection: &mut AsyncSmtpConnection,
    message: &Message,
) -> Result<Response, SmtpFailure> {
    let at = |step| move |error| SmtpFailure::Step(step, error);
    let (envelope, mail) = (message.envelope(), message.formatted());
    let mut parameters = Vec::from_iter(needs_utf8(message).then_some(MailParameter::SmtpUtfEight));
    if !mail.is_ascii() {
        parameters.push(MailParameter::Body(MailBodyParameter::EightBitMime));
    }
    let sender = Mail::new(envelope.from().cloned(), parameters);
    connection
        .command(sender)
        .await
        .map_err(at(SmtpStep::Sender))?;
    for address in envelope.to() {
        let recipient = Rcpt::new(address.clone(), Vec::new());
        connection
            .command(recipient)
            .await
            .map_err(at(SmtpStep::Recipient))?;
    }
    connection.command(Data).await.map_err(at(SmtpStep::Data))?;
    connection
        .message(&mail)
        .await
        .map_err(at(SmtpStep::Message))
}

/// The name for `EHLO`. RFC 5321 requires a fully qualified name or an address, and strict servers
/// reject a bare host name.
fn hello(configured: Option<&str>, machine: ClientId) -> Result<ClientId, SettingError> {
    match (
        configured.map(|name| url::Host::parse(name.trim())),
        machine,
    ) {
        (Some(Ok(url::Host::Domain(name))), _) => Ok(ClientId::Domain(name)),
        (Some(_), _) => Err(SettingError::new(
            "mail.hello",
            "must be a name such as alerts.example.org",
        )),
        (None, ClientId::Domain(name)) if !name.contains('.') => {
            Ok(ClientId::Ipv4(Ipv4Addr::LOCALHOST))
        }
        (None, machine) => Ok(machine),
    }
}

fn tls_parameters(
    host: &str,
    config: &MailConfig,
    folder: &Path,
) -> Result<TlsParameters, SettingError> {
    const CA_FILE: &str = "mail.ca_file";
    let unusable = |error: SmtpError| SettingError::new(CA_FILE, cause_of(&error));
    let mut builder = TlsParameters::builder(host.to_owned());
    let authorities = (config.ca_file.as_ref()).map(|path| read_authorities(&folder.join(path)));
    let authorities = authorities
        .transpose()
        .map_err(|cause| SettingError::new(CA_FILE, cause))?;
    for der in authorities.iter().flatten() {
        builder =
            builder.add_root_certificate(Certificate::from_der(der.to_vec()).map_err(unusable)?);
    }
    builder.build().map_err(unusable)
}

impl SmtpFailure {
    fn outcome(&self) -> SendOutcome {
        let Self::Step(step, error) = self else {
            return SendOutcome::retry(self.describe());
        };
        let is_final = |code| refusal::is_final(*step, u16::from(code), &cause_of(error));
        match error.status().is_some_and(is_final) {
            true => SendOutcome::refused(self.describe()),
            false => SendOutcome::retry(self.describe()),
        }
    }

    fn describe(&self) -> String {
        let (step, error) = match self {
            Self::Step(step, error) => (step, error),
            Self::Token(cause) => {
                return detail(&format!("can't get a token for the mail server: {cause}"));
            }
        };
        let step = match step {
            SmtpStep::Connect => "can't connect to the mail server",
            SmtpStep::Upgrade => "can't start TLS with the mail server",
            SmtpStep::SignIn => "can't sign in to the mail server",
            SmtpStep::Sender => "the mail server did not take the sender's address",
            SmtpStep::Recipient | SmtpStep::Data | SmtpStep::Message => {
                "the mail server did not take the mail"
            }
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
