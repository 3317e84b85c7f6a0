//! Authentication and permissions on NATS, mostly through `pathbell check`.

use async_nats::ConnectOptions;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};

use super::*;

/// The prefix of every secret here. It is long so that the random folder name in the output cannot
/// contain it.
const SECRET: &str = "never-to-be-shown";

/// The line that `pathbell check` prints for the source.
fn check_line(url: &str, keys: &str) -> String {
    let output = Service::new(&source(url, keys)).run(&["check"]);
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(!printed.contains(SECRET), "{printed}");
    let line = printed.lines().find(|line| line.contains("source "));
    line.expect(&printed).to_owned()
}

async fn server_with_auth(configuration: &str, options: ConnectOptions) -> Nats {
    let nats = Nats::start_with(configuration, options).await;
    nats.add_stream("HOSTS", &["hosts.*"]).await;
    publish_load(&nats, "a", 9).await;
    nats
}

const WORKS: &str = "ok      source hosts: 1 event of type Host, the first with the key \"a\"";

#[tokio::test]
#[ignore = "needs nats-server"]
async fn a_password_applies_to_every_listed_server() {
    let password = format!("{SECRET},c/r+t");
    let access = format!("authorization {{ user: u, password: '{password}' }}");
    let nats = server_with_auth(
        &access,
        ConnectOptions::with_user_and_password("u".into(), password),
    )
    .await;
    let down = Nats::start().await;
    down.kill();
    let url = |ending| {
        let first = down.url().replace("//", &format!("//u:{SECRET}{ending}@"));
        format!("{first}, {}", nats.url())
    };
    assert_eq!(check_line(&url("%2Cc%2Fr+t"), SUBJECTS), WORKS);
    let refusal = check_line(&url(""), SUBJECTS);
    assert!(refusal.contains("authorization violation"), "{refusal}");
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn a_token_is_a_key_or_the_user_of_the_url() {
    let nats = server_with_auth(
        &format!("authorization {{ token: '{SECRET}' }}"),
        ConnectOptions::with_token(SECRET.into()),
    )
    .await;
    assert_eq!(
        check_line(&nats.url(), &format!("{SUBJECTS}\ntoken = '{SECRET}'")),
        WORKS
    );
    assert_eq!(
        check_line(&nats.url().replace("//", &format!("//{SECRET}@")), SUBJECTS),
        WORKS
    );
    assert!(check_line(&nats.url(), SUBJECTS).starts_with("FAILED"));
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn mutual_tls_works_with_a_private_authority() {
    drop(client()); // installs the provider
    let folder = tempfile::tempdir().unwrap();
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params
        .distinguished_name
        .push(rcgen::DnType::CommonName, "authority");
    let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let params = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    let (ca, both) = (folder.path().join("ca.pem"), folder.path().join("both.pem"));
    std::fs::write(&ca, authority.pem()).unwrap();
    let certificate = params.signed_by(&key, &authority).unwrap();
    std::fs::write(&both, certificate.pem() + &key.serialize_pem()).unwrap();

    let tls =
        format!("tls {{ ca_file: {ca:?}, cert_file: {both:?}, key_file: {both:?}, verify: true }}");
    let options = ConnectOptions::new().add_root_certificates(ca.clone());
    let nats = server_with_auth(
        &tls,
        options.add_client_certificate(both.clone(), both.clone()),
    )
    .await;
    let (trusting, showing) = (format!("ca_file = {ca:?}"), format!("cert_file = {both:?}"));
    let with = |keys: &str| check_line(&nats.url(), &format!("{SUBJECTS}\n{keys}"));
    assert_eq!(with(&format!("{trusting}\n{showing}")), WORKS);
    for file in [&ca, &both] {
        let pem = std::fs::read_to_string(file).unwrap();
        std::fs::write(file, format!("\u{feff}{}", pem.replace('\n', "\r\n"))).unwrap();
    }
    assert_eq!(with(&format!("{trusting}\n{showing}")), WORKS);
    assert!(with(&format!("cert_file = {ca:?}")).contains("cert_file: must hold"));
    assert!(with(&trusting).starts_with("FAILED"));
    assert!(with(&showing).starts_with("FAILED"));
    assert!(with("ca_file = 'absent.pem'").contains("ca_file: "));
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn a_check_names_what_is_wrong_and_makes_no_consumer() {
    let nats = server().await;
    nats.add_stream("MORE", &["more.*"]).await;
    nats.publish("more.a", "no XML").await;
    for (keys, finding) in [
        (SUBJECTS, "the stream holds no message"),
        (
            "subjects = ['more.*']",
            "the last message would be set aside",
        ),
        (
            "subjects = ['*.a']",
            "*.a: is in the streams HOSTS and MORE",
        ),
        (
            "subjects = ['a']\nstream = 'MORE'",
            "a: stream MORE: takes only more.*",
        ),
        ("subjects = ['a']\nstream = 'NONE'", "stream not found"),
        (
            "subjects = ['a']\ncredentials_file = 'pathbell.toml'",
            "credentials_file: must hold",
        ),
    ] {
        let line = check_line(&nats.url(), keys);
        assert!(line.contains(finding), "{line}");
    }
    assert_eq!(nats.call("INFO", Value::Null).await["consumers"], 0);
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn the_documented_permissions_are_enough() {
    let page = include_str!("../../../docs/nats.md").replace("GRID", "HOSTS");
    let allowed: Vec<&str> = page
        .lines()
        .filter(|line| line.starts_with("$JS"))
        .collect();
    let limited = format!("permissions: {{ publish: {allowed:?}, subscribe: ['_INBOX.>'] }}");
    let users = format!("[{{ user: root, password: p }}, {{ user: u, password: p, {limited} }}]");
    for retention in ["limits", "workqueue"] {
        let root = ConnectOptions::with_user_and_password("root".into(), "p".into());
        let nats = Nats::start_with(&format!("authorization {{ users: {users} }}"), root).await;
        let stream = json!({"subjects": ["hosts.*"], "retention": retention});
        nats.add_stream_with("HOSTS", stream).await;
        publish_load(&nats, "a", 9).await;
        let url = nats.url().replace("//", "//u:p@");
        let mut service = Service::start(&source(&url, SUBJECTS)).await;
        wait_for_sequence(&service, 1).await;
        service.kill();
        service.launch().await;
        wait_for_sequence(&service, publish_load(&nats, "a", 1).await).await;
    }
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn a_missing_permission_gives_the_servers_own_error() {
    for (action, denied, named) in [
        ("publish", "$JS.API.STREAM.NAMES", "$JS.API.STREAM.NAMES"),
        ("publish", "$JS.API.CONSUMER.MSG.>", "MSG.NEXT.HOSTS"),
        ("publish", "$JS.ACK.>", "$JS.ACK.HOSTS"),
        ("subscribe", "_INBOX.>", "_INBOX."),
    ] {
        let limited = format!("permissions: {{ {action}: {{ deny: ['{denied}'] }} }}");
        let users =
            format!("[{{ user: root, password: p }}, {{ user: u, password: p, {limited} }}]");
        let root = ConnectOptions::with_user_and_password("root".into(), "p".into());
        let nats = Nats::start_with(&format!("authorization {{ users: {users} }}"), root).await;
        let stream = json!({"subjects": ["hosts.*"], "retention": "workqueue"});
        nats.add_stream_with("HOSTS", stream).await;
        publish_load(&nats, "a", 9).await;
        let url = nats.url().replace("//", "//u:p@");
        let is_explained =
            |text: &str| text.contains("Permissions Violation") && text.contains(named);
        let service = Service::start(&source(&url, SUBJECTS)).await;
        wait_for_source(&service, |source| {
            is_explained(&source["error"].to_string())
        })
        .await;
        if action == "subscribe" {
            let line = check_line(&url, SUBJECTS);
            assert!(is_explained(&line), "{line}");
        }
    }
}
