//! SMTP, mostly against aiosmtpd. `PATHBELL_TEST_PYTHON` names a Python that has it, if `python3` does not.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use super::receiver::Receiver;
use super::*;

const SIGN_IN: &str = "username = 'pathbell'\npassword = 'sésame 42'\nca_file = 'ca.pem'";

struct SmtpServer {
    folder: TempDir,
    port: u16,
    process: Child,
}

impl SmtpServer {
    fn start(arguments: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        issue_certificate(folder.path());
        let python = std::env::var_os("PATHBELL_TEST_PYTHON").unwrap_or("python3".into());
        let mut process = Command::new(python)
            .arg(concat!(
                env!("CARGO_MANIFEST_DIR"),
                "/fixtures/mail/server.py"
            ))
            .arg(folder.path())
            .args(arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .expect("Python is installed");
        let mut port = String::new();
        BufReader::new(process.stdout.take().unwrap())
            .read_line(&mut port)
            .unwrap();
        let port = port.trim().parse().expect("this Python has aiosmtpd");
        Self {
            folder,
            port,
            process,
        }
    }

    fn sender(&self, mail: &str, delivery: &str) -> Sender {
        let mail = format!("host = '127.0.0.1'\nport = {}\n{mail}", self.port);
        try_sender(&mail, delivery, self.folder.path()).unwrap()
    }

    /// The mails in order, each with the port that it came from.
    fn mails(&self) -> Vec<(String, Vec<u8>)> {
        let paths = glob::glob(self.folder.path().join("*.eml").to_str().unwrap()).unwrap();
        let read = |path: PathBuf| {
            let port = path.file_stem().unwrap().to_str().unwrap()[4..].to_owned();
            (port, std::fs::read(path).unwrap())
        };
        paths.map(Result::unwrap).map(read).collect()
    }
}

impl Drop for SmtpServer {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

async fn send(sender: &Sender, name: &str) -> String {
    let to = recipient(ChannelKind::Email, &format!("{name}@example.org"));
    describe(sender.send(&to, &single()).await)
}

#[tokio::test]
#[ignore = "needs aiosmtpd"]
async fn mail_arrives_in_each_mode_over_one_connection() {
    for (tls, found) in [
        ("starttls", "with STARTTLS"),
        ("implicit", "over TLS"),
        ("none", "without encryption"),
    ] {
        let server = SmtpServer::start(&[tls, "sésame 42"]);
        let sender = server.sender(&format!("tls = '{tls}'\n{SIGN_IN}"), "");
        let found = format!(
            "connected to 127.0.0.1 port {} {found}, and signed in",
            server.port
        );
        assert_eq!(sender.check_mail().await, Ok(found));
        assert!(server.mails().is_empty());

        assert_eq!(
            send(&sender, "ops").await,
            "delivered: 250 2.0.0 Queued as 1"
        );
        assert_eq!(
            send(&sender, "ops").await,
            "delivered: 250 2.0.0 Queued as 2"
        );
        let mails = server.mails();
        assert_eq!(mails[0].0, mails[1].0);
        let mail = mail_parser::MessageParser::default()
            .parse(&mails[1].1)
            .unwrap();
        assert_eq!(mail.message_id(), Some("pb-1@localhost"));
        assert!(mail.body_html(0).unwrap().contains("gridba2.ba.infn.it"));
    }
}

#[tokio::test]
#[ignore = "needs aiosmtpd"]
async fn only_a_refusal_of_the_recipient_is_final() {
    let server = SmtpServer::start(&["none"]);
    let sender = server.sender("tls = 'none'", "");
    let prefix = "the mail server did not take the mail";
    assert_eq!(
        send(&sender, "greylisted").await,
        format!("retry: {prefix}: 451 4.7.1 Try again later")
    );
    assert_eq!(
        send(&sender, "unknown").await,
        format!("refused: {prefix}: 550 5.1.1 No such user")
    );
    assert_eq!(
        send(&sender, "relayed").await,
        format!("retry: {prefix}: 554 5.7.1 Relay access denied")
    );
    let banned = server.sender("tls = 'none'\nfrom = 'banned@example.org'", "");
    assert_eq!(
        send(&banned, "ops").await,
        "retry: the mail server did not take the sender's address: 550 Not from you"
    );
    let outcome = send(&sender, "josé").await;
    assert!(
        outcome.starts_with("refused: ") && outcome.contains("SMTPUTF8"),
        "{outcome}"
    );
    assert_starts(&send(&sender, "ops").await, "delivered: ");
}

#[tokio::test]
#[ignore = "needs aiosmtpd"]
async fn a_wrong_password_is_retried_and_not_shown() {
    let server = SmtpServer::start(&["starttls", "another"]);
    let sender = server.sender(SIGN_IN, "");
    let prefix = "can't sign in to the mail server: 535 5.7.8 Authentication credentials invalid";
    assert_eq!(send(&sender, "ops").await, format!("retry: {prefix}"));
    assert_eq!(
        sender.check_mail().await,
        Err(format!("127.0.0.1 port {}: {prefix}", server.port))
    );
}

#[tokio::test]
#[ignore = "needs aiosmtpd"]
async fn xoauth2_keeps_a_token_renews_it_in_time_and_replaces_a_refused_one() {
    let (server, issuer) = (
        SmtpServer::start(&["starttls", "unused"]),
        Receiver::start().await,
    );
    let oauth = format!(
        "token_url = '{}', client_id = 'app', client_secret = 's&cret', scope = 'a/.default'",
        issuer.url
    );
    let sender = server.sender(
        &format!("from = 'bell@example.org'\nca_file = 'ca.pem'\noauth = {{ {oauth} }}"),
        "",
    );
    let issue = |token: &str, seconds: u32| {
        issuer.respond(
            200,
            &[],
            &json!({"access_token": token, "expires_in": seconds}).to_string(),
        );
    };
    issuer.respond(
        401,
        &[],
        r#"{"error": "invalid_client", "error_description": "s&cret has expired"}"#,
    );
    let refusal = "retry: can't get a token for the mail server: 401 Unauthorized invalid_client … has expired";
    assert_eq!(send(&sender, "ops").await, refusal);
    let form =
        "grant_type=client_credentials&client_id=app&client_secret=s%26cret&scope=a%2F.default";
    assert_eq!(issuer.take_one().body, form);

    issue("revoked", 3600);
    assert_starts(
        &send(&sender, "ops").await,
        "retry: can't sign in to the mail server: 535",
    );
    issue("good, but expired", 0);
    assert!(sender.check_mail().await.is_ok());
    issue("good", 3600);
    assert_starts(&send(&sender, "ops").await, "delivered: ");
    assert!(sender.check_mail().await.is_ok());
    assert_eq!(issuer.take().len(), 3);
}

#[tokio::test]
#[ignore = "needs aiosmtpd"]
async fn nothing_is_sent_without_the_tls_that_was_asked_for() {
    for (offered, asked, reason) in [
        ("none", "starttls", "STARTTLS is not supported"),
        ("starttls", "starttls", "the server's certificate"),
        ("implicit", "implicit", "the server's certificate"),
        ("starttls", "implicit", "can't connect"),
    ] {
        let server = SmtpServer::start(&[offered]);
        let outcome = send(&server.sender(&format!("tls = '{asked}'"), ""), "ops").await;
        assert!(
            outcome.starts_with("retry: ") && outcome.contains(reason),
            "{outcome}"
        );
        assert!(server.mails().is_empty());
    }
}

#[tokio::test]
#[ignore = "needs aiosmtpd"]
async fn a_stalled_or_closed_connection_costs_the_next_mail_nothing() {
    let server = SmtpServer::start(&["none"]);
    let sender = server.sender("tls = 'none'\ntimeout = '2s'", "");
    let silence = "retry: the mail server did not take the mail within 2s";
    assert_eq!(send(&sender, "slow").await, silence);
    assert_eq!(
        send(&sender, "last").await,
        "delivered: 250 2.0.0 Queued as 1"
    );
    assert_eq!(
        send(&sender, "ops").await,
        "delivered: 250 2.0.0 Queued as 2"
    );
}

#[tokio::test]
#[ignore = "needs aiosmtpd"]
async fn a_burst_of_mails_shares_a_few_connections() {
    let server = SmtpServer::start(&["none"]);
    let sender = server.sender("tls = 'none'", "");
    futures_util::future::join_all((0..40).map(|_| send(&sender, "ops"))).await;
    let mails = server.mails();
    let ports: std::collections::HashSet<_> = mails.iter().map(|(port, _)| port).collect();
    assert_eq!((mails.len(), ports.len()), (40, 8));
}

#[tokio::test]
async fn a_554_greeting_is_retried() {
    use tokio::io::AsyncWriteExt;

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    let mail = format!("host = '127.0.0.1'\nport = {port}\ntls = 'none'");
    let sender = try_sender(&mail, "", Path::new("unused")).unwrap();
    let greet = async {
        let (mut stream, _) = listener.accept().await.unwrap();
        stream.write_all(b"554 Closed today\r\n").await.unwrap();
    };
    let (outcome, ()) = tokio::join!(send(&sender, "ops"), greet);
    assert_eq!(
        outcome,
        "retry: can't connect to the mail server: 554 Closed today"
    );
}

#[tokio::test]
async fn a_slow_server_gets_the_mail_and_then_quit() {
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt};

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    let server = tokio::spawn(async move {
        let (reader, mut writer) = listener.accept().await.unwrap().0.into_split();
        writer.write_all(b"220 ready\r\n").await.unwrap();
        let mut lines = tokio::io::BufReader::new(reader).lines();
        let mut commands = Vec::new();
        while let Some(command) = lines.next_line().await.unwrap() {
            if command == "DATA" {
                writer.write_all(b"354 go on\r\n").await.unwrap();
                while lines.next_line().await.unwrap().unwrap() != "." {}
                tokio::time::sleep(Span::seconds(3).duration()).await;
            }
            writer.write_all(b"250 ok\r\n").await.unwrap();
            commands.push(command);
        }
        commands
    });
    let mail = format!(
        "host = '127.0.0.1'\nport = {port}\ntls = 'none'\nhello = 'bell.example.org'\nfrom = 'bell@città.example'"
    );
    let sender = try_sender(&mail, "timeout = '2s'", Path::new("unused")).unwrap();
    assert_eq!(send(&sender, "ops").await, "delivered: 250 ok");
    let commands = tokio::time::timeout(Span::minutes(1).duration(), server).await;
    assert_eq!(
        commands.unwrap().unwrap(),
        [
            "EHLO bell.example.org",
            "MAIL FROM:<bell@xn--citt-3na.example>",
            "RCPT TO:<ops@example.org>",
            "DATA",
            "QUIT"
        ]
    );
}
