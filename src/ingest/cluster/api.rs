//! One request to the API server, with a deadline on every wait and its failures sorted by kind.

use std::error::Error;
use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER, USER_AGENT};
use http::{HeaderValue, Request};
use http_body_util::{BodyExt, Limited};
use kube::Client;
use kube::client::Body;
use tokio::time::{Instant, timeout};
use tracing::debug;

use super::certificates;
use super::envelope::{ApiStatus, unwrap_object};
use crate::ingest::decode::Format;
use crate::ingest::feed::Fault;
use crate::util::text::printable;

/// How long to wait for a response that may be in the server's queues. It is also longer than
/// the minute between the bookmarks of a sound watch.
pub const LONGEST_QUEUE: Duration = Duration::from_secs(65);
const PROTOBUF: &[u8] = b"application/vnd.kubernetes.protobuf";
const MAX_ERROR_BYTES: usize = 64 << 10;
/// A longer Retry-After is taken for a mistake.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(120);

#[derive(Debug)]
pub struct Failure {
    pub fault: Fault,
    /// The HTTP status, if the server gave one.
    pub code: Option<u16>,
    pub cause: String,
    pub retry_after: Duration,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)
    }
}

impl Error for Failure {}

impl Failure {
    pub fn new(fault: Fault, cause: impl AsRef<str>) -> Self {
        Self { fault, code: None, cause: printable(cause.as_ref()), retry_after: Duration::ZERO }
    }

    pub fn unreadable(error: impl fmt::Display) -> Self {
        Self::new(Fault::Unreadable, format!("its reply can't be read: {error}"))
    }

    pub fn unreachable(error: &(dyn Error + 'static)) -> Self {
        let causes = std::iter::successors(Some(error), |error| (*error).source());
        let causes: Vec<String> = causes.map(ToString::to_string).collect();
        let root = causes.last().map_or("", String::as_str);
        let is_to_proxy = causes.iter().any(|cause| cause.starts_with("tunnel error"));
        let refusal = certificates::refused_in_handshake(root, is_to_proxy);
        let cause = refusal.as_deref().unwrap_or(root);
        Self::new(Fault::Unreachable, format!("the connection failed: {cause}"))
    }

    pub fn silent(waited: Duration) -> Self {
        Self::new(Fault::Timeout, format!("nothing came for {} s", waited.as_secs()))
    }

    /// From an error's body or a watch's ERROR event: usually a `Status` object.
    pub fn from_status(http_code: u16, body: &[u8]) -> Self {
        Self::from_status_in(Format::Json, http_code, body)
    }

    pub fn from_status_in(format: Format, http_code: u16, body: &[u8]) -> Self {
        // Any other body, such as a proxy's error page, becomes the message.
        let status = format.read(body).unwrap_or_else(|_| ApiStatus {
            message: String::from_utf8_lossy(body).trim().into(),
            ..ApiStatus::default()
        });
        let code = status.code.try_into().ok().filter(|code| *code != 0).unwrap_or(http_code);
        let fault = match code {
            401 => Fault::Unauthorized,
            403 => Fault::Forbidden,
            410 => Fault::Expired,
            429 => Fault::Throttled,
            // We are ahead of the server, as after a restore of its etcd.
            _ if status.message.contains("Too large resource version") => Fault::Expired,
            _ => Fault::Server,
        };
        let failure = Self::new(fault, format!("HTTP {code}: {}", status.message));
        Self { code: Some(code), ..failure }
            .not_before(status.details.unwrap_or_default().retry_after_seconds)
    }

    pub fn from_kube(error: &kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => {
                Self::from_status(status.code, &serde_json::to_vec(status).unwrap_or_default())
            }
            kube::Error::SerdeError(error) => Self::unreadable(error),
            other => Self::unreachable(other),
        }
    }

    /// Whether the connection failed, as opposed to the server saying no.
    pub fn is_lost(&self) -> bool {
        matches!(self.fault, Fault::Unreachable | Fault::Timeout)
    }

    /// The server's Retry-After, with jitter so that replicas don't return in step.
    pub fn least_wait(&self) -> Duration {
        self.retry_after.mul_f64(1.0 + fastrand::f64() / 4.0)
    }

    /// Raises `retry_after` to `seconds`, within its limit.
    fn not_before(self, seconds: u64) -> Self {
        Self {
            retry_after: Duration::from_secs(seconds).clamp(self.retry_after, MAX_RETRY_AFTER),
            ..self
        }
    }
}

/// The body of a successful response.
pub struct Stream {
    body: Body,
    pub format: Format,
}

/// Protobuf costs the server a fraction of what JSON does. A server that has no protobuf sends JSON.
pub fn ask_for_protobuf(request: &mut Request<Vec<u8>>) {
    let formats = "application/vnd.kubernetes.protobuf, application/json";
    request.headers_mut().insert(ACCEPT, HeaderValue::from_static(formats));
}

/// Sends a request, and waits up to `patience` for the response to begin.
pub async fn open(
    client: &Client,
    mut request: Request<Vec<u8>>,
    patience: Duration,
) -> Result<Stream, Failure> {
    let agent = HeaderValue::from_static(concat!("slicedns/", env!("CARGO_PKG_VERSION")));
    request.headers_mut().insert(USER_AGENT, agent);
    // This is all that is logged of a request, since its headers and body may hold secrets.
    let target = format!("{} {}", request.method(), request.uri());
    let asked = Instant::now();
    debug!(request = %target, "asking the API server");
    let exchange = async {
        let response =
            client.send(request.map(Body::from)).await.map_err(|e| Failure::unreachable(&e))?;
        let (head, body) = response.into_parts();
        debug!(status = head.status.as_u16(), waited = ?asked.elapsed(), request = %target, "the API server responds");
        let content_type = head.headers.get(CONTENT_TYPE).map(HeaderValue::as_bytes);
        let is_protobuf = content_type.is_some_and(|name| name.starts_with(PROTOBUF));
        let format = if is_protobuf { Format::Protobuf } else { Format::Json };
        if head.status.is_success() {
            return Ok(Stream { body, format });
        }
        let body = Limited::new(body, MAX_ERROR_BYTES).collect().await;
        let body = body.map(|collected| collected.to_bytes()).unwrap_or_default();
        let retry_after =
            head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let status = unwrap_object(&body).unwrap_or_else(|| body.into());
        let failure = Failure::from_status_in(format, head.status.as_u16(), &status);
        Err(failure.not_before(retry_after.unwrap_or(0)))
    };
    timeout(patience, exchange).await.map_err(|_| Failure::silent(patience))?
}

impl Stream {
    /// `None` once the server has ended the body cleanly.
    pub async fn next(&mut self, patience: Duration) -> Result<Option<Bytes>, Failure> {
        match timeout(patience, self.body.frame()).await.map_err(|_| Failure::silent(patience))? {
            Some(Ok(frame)) => Ok(Some(frame.into_data().unwrap_or_default())),
            Some(Err(error)) => Err(Failure::unreachable(&error)),
            None => Ok(None),
        }
    }
}
