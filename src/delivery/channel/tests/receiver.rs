//! An HTTP server on loopback that records its requests.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use axum::extract::ConnectInfo;
use axum::http::{HeaderMap, Method, Uri};
use axum::response::{IntoResponse, Response};

pub struct Received {
    pub peer: SocketAddr,
    pub method: Method,
    pub target: String,
    pub headers: HeaderMap,
    pub body: String,
}

impl Received {
    pub fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

pub struct Receiver {
    pub port: u16,
    pub url: String,
    received: Arc<Mutex<Vec<Received>>>,
    respond: Arc<Mutex<Option<Response>>>,
}

impl Receiver {
    pub async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let receiver = Self {
            port,
            url: format!("http://127.0.0.1:{port}/hooks/secret-token"),
            received: Arc::default(),
            respond: Arc::default(),
        };
        let (received, respond) = (receiver.received.clone(), receiver.respond.clone());
        let handle = async move |ConnectInfo(peer), method, uri: Uri, headers, body| {
            let target = uri.to_string();
            received.lock().unwrap().push(Received {
                peer,
                method,
                target,
                headers,
                body,
            });
            respond
                .lock()
                .unwrap()
                .take()
                .unwrap_or("ok".into_response())
        };
        let service = axum::Router::new()
            .fallback(handle)
            .into_make_service_with_connect_info::<SocketAddr>();
        tokio::spawn(axum::serve(listener, service).into_future());
        receiver
    }

    /// Sets the response to the next request. All others get 200.
    pub fn respond(&self, status: u16, headers: &[(&'static str, &str)], body: &str) {
        let mut response = Response::builder().status(status);
        for &(name, value) in headers {
            response = response.header(name, value);
        }
        *self.respond.lock().unwrap() = Some(response.body(body.to_owned().into()).unwrap());
    }

    pub fn take(&self) -> Vec<Received> {
        std::mem::take(&mut self.received.lock().unwrap())
    }

    #[track_caller]
    pub fn take_one(&self) -> Received {
        let mut received = self.take();
        assert_eq!(received.len(), 1);
        received.remove(0)
    }
}
