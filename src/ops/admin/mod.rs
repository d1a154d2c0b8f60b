//! The admin port: probes, metrics and explanations, over HTTP.

pub mod client;
mod inspection;

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use http::header::{ALLOW, CONTENT_TYPE};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;

use crate::dns::server::connections::Connections;
use crate::ingest::feed::{self, FeedStatus};
use crate::ops::health::{Health, Phase};
use crate::ops::metrics::Metrics;

pub use inspection::Inspection;

const MAX_CONNECTIONS: usize = 64;
const MAX_HEAD_BYTES: usize = 16 << 10;
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
const TEXT: &str = "text/plain; charset=utf-8";
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub struct Admin {
    pub health: Arc<Health>,
    pub metrics: Arc<Metrics>,
    pub feeds: Vec<Arc<FeedStatus>>,
    pub inspection: Inspection,
}

impl Admin {
    /// Never returns.
    pub async fn serve(self, listener: TcpListener) {
        let (admin, connections) = (Arc::new(self), Connections::new(MAX_CONNECTIONS));
        loop {
            let (socket, peer, place) = connections.accept(&listener).await;
            let admin = admin.clone();
            tokio::spawn(async move {
                let service = hyper::service::service_fn(|request| {
                    place.note_activity();
                    admin.route(request, peer.ip()).map(Ok::<_, Infallible>)
                });
                let connection = http1::Builder::new()
                    .timer(TokioTimer::new())
                    .header_read_timeout(HEAD_TIMEOUT)
                    .max_buf_size(MAX_HEAD_BYTES)
                    .serve_connection(TokioIo::new(socket), service);
                place.hold(async { drop(connection.await) }).await;
            });
        }
    }

    async fn route(&self, request: Request<Incoming>, client: IpAddr) -> Response<String> {
        if !matches!(*request.method(), Method::GET | Method::HEAD) {
            let mut response = text(StatusCode::METHOD_NOT_ALLOWED, "every route is read-only");
            response.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
            return response;
        }
        let stuck = || self.health.stuck().map(|thread| format!("the {thread} thread is stuck"));
        let syncing = || format!("waiting for the first sync: {}", feed::awaited(&self.feeds));
        match request.uri().path() {
            "/healthz" => probe(stuck()),
            "/readyz" => probe(match self.health.phase() {
                Phase::Syncing => Some(syncing()),
                Phase::Serving => stuck(),
                Phase::Stopping => Some("shutting down".into()),
            }),
            "/explain" | "/names" => match self.health.phase() {
                _ if !self.inspection.allows(client) => text(
                    StatusCode::FORBIDDEN,
                    "this client is outside --admin-allow; use kubectl exec or port-forward",
                ),
                Phase::Syncing => probe(Some(syncing())),
                _ => self.inspection.route(request.uri().clone()).await,
            },
            "/metrics" => match self.metrics.render() {
                Ok(body) => respond(StatusCode::OK, OPEN_METRICS, body),
                Err(_) => text(StatusCode::INTERNAL_SERVER_ERROR, "can't encode the metrics"),
            },
            _ => {
                text(StatusCode::NOT_FOUND, "try /healthz, /readyz, /metrics or /explain?name=NAME")
            }
        }
    }
}

fn probe(problem: Option<String>) -> Response<String> {
    problem.map_or_else(
        || text(StatusCode::OK, "ok"),
        |problem| text(StatusCode::SERVICE_UNAVAILABLE, &problem),
    )
}

fn text(status: StatusCode, line: &str) -> Response<String> {
    respond(status, TEXT, format!("{line}\n"))
}

fn respond(status: StatusCode, content_type: &'static str, body: String) -> Response<String> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
