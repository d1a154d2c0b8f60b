//! The HTTP server behind an admin port, whichever command's routes it has.

use std::convert::Infallible;
use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use http::header::{ALLOW, CONTENT_TYPE};
use http::{HeaderValue, Method, Request, Response, StatusCode, Uri};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;

use crate::dns::server::connections::Connections;

const MAX_CONNECTIONS: usize = 64;
const MAX_HEAD_BYTES: usize = 16 << 10;
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
const TEXT: &str = "text/plain; charset=utf-8";
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub trait Routes: Send + Sync + 'static {
    fn get(&self, uri: Uri, client: IpAddr) -> impl Future<Output = Response<String>> + Send;
}

/// Answers requests on `listener` until the process ends.
pub async fn serve(routes: Arc<impl Routes>, listener: TcpListener) {
    let connections = Connections::new(MAX_CONNECTIONS);
    loop {
        let (socket, peer, place) = connections.accept(&listener).await;
        let routes = routes.clone();
        tokio::spawn(async move {
            let service = hyper::service::service_fn(|request| {
                place.note_activity();
                answer(&*routes, request, peer.ip()).map(Ok::<_, Infallible>)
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

async fn answer(
    routes: &impl Routes,
    request: Request<Incoming>,
    client: IpAddr,
) -> Response<String> {
    if !matches!(*request.method(), Method::GET | Method::HEAD) {
        let mut response = text(StatusCode::METHOD_NOT_ALLOWED, "every route is read-only");
        response.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
        return response;
    }
    routes.get(request.uri().clone(), client).await
}

pub fn metrics(page: Result<String, fmt::Error>) -> Response<String> {
    match page {
        Ok(body) => respond(StatusCode::OK, OPEN_METRICS, body),
        Err(_) => text(StatusCode::INTERNAL_SERVER_ERROR, "can't encode the metrics"),
    }
}

/// The reply to a liveness or readiness probe, which fails if there is a problem.
pub fn probe(problem: Option<String>) -> Response<String> {
    match problem {
        None => text(StatusCode::OK, "ok"),
        Some(problem) => text(StatusCode::SERVICE_UNAVAILABLE, &problem),
    }
}

pub fn text(status: StatusCode, line: &str) -> Response<String> {
    respond(status, TEXT, format!("{line}\n"))
}

pub fn respond(status: StatusCode, content_type: &'static str, body: String) -> Response<String> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
