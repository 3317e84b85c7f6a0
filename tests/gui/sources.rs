//! Sources that admins add: by the API, by the pages, and within their sandbox.

mod api;
mod browser;
mod editing;
mod nats;
mod pages;
mod sandbox;

use std::sync::{Arc, Mutex};

use axum::extract::Request;
use serde_json::{Value, json};
use sqlx::{AnyConnection, AssertSqlSafe, Connection, Executor};

use crate::support::{Service, until};

const DATA_FOLDER: &str = "data_folders = ['data']\n";

const GRID: &str = r#"
    CREATE TABLE machine (role TEXT, hostname TEXT, load REAL);
    INSERT INTO machine VALUES ('ce', 'ce01', 0.4), ('ce', 'ce02', 7.5), ('se', 'se01', 1.5);
    CREATE TABLE disk (hostname TEXT, mount TEXT);
    INSERT INTO disk VALUES ('ce01', '/scratch');
    CREATE VIEW machine_status AS SELECT role AS "@Role", hostname AS "@Hostname", load AS "Load" FROM machine"#;

async fn run_sql(url: &str, sql: &str) {
    sqlx::any::install_default_drivers();
    let mut connection = AnyConnection::connect(url).await.unwrap();
    connection.execute(AssertSqlSafe(sql)).await.unwrap();
    connection.close().await.unwrap();
}

fn write(service: &Service, name: &str, content: &str) {
    std::fs::create_dir_all(service.path(name).parent().unwrap()).unwrap();
    std::fs::write(service.path(name), content).unwrap();
}

async fn make_grid(service: &Service, name: &str) {
    write(service, name, "");
    run_sql(&format!("sqlite:{}", service.path(name).display()), GRID).await;
}

/// A service that may read `data`, where `grid.db` is.
async fn grid_service(configuration: &str) -> Service {
    let service = Service::start(&format!("{DATA_FOLDER}{configuration}")).await;
    make_grid(&service, "data/grid.db").await;
    service
}

fn machines(name: &str, url: &str) -> Value {
    json!({"name": name, "kind": "sql", "type": "Machine", "url": url, "view": "machine_status", "key": "@Hostname"})
}

/// Waits for a source to have this status, and returns it.
async fn wait_for_status(service: &Service, name: &str, status: &str) -> Value {
    until(&format!("{name} is {status}"), async || {
        let source = service.get(&format!("/api/v1/sources/{name}")).await.json();
        (source["status"] == status).then_some(source)
    })
    .await
}

/// Serves one view, and records each request's URL and headers.
struct Feed {
    address: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Feed {
    async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let requests = Arc::<Mutex<Vec<String>>>::default();
        let noted = requests.clone();
        let router = axum::Router::new().fallback(async move |request: Request| {
            let headers = request
                .headers()
                .values()
                .map(|value| value.to_str().unwrap());
            let headers = headers.collect::<Vec<_>>().join(" ");
            noted
                .lock()
                .unwrap()
                .push(format!("{} {headers}", request.uri()));
            "<hosts><Host name='a' load='1'/><Host name='b' load='1'/></hosts>"
        });
        tokio::spawn(async move { axum::serve(listener, router).await });
        Self { address, requests }
    }

    async fn request_for(&self, path: &str) -> String {
        until(&format!("{path} is polled"), async || {
            self.requests
                .lock()
                .unwrap()
                .iter()
                .find(|line| line.starts_with(path))
                .cloned()
        })
        .await
    }
}
