//! Asks a running server's admin port.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use http::header::HOST;
use http::{Request, StatusCode};
use http_body_util::{BodyExt, Limited};
use hyper_util::rt::TokioIo;
use serde::de::DeserializeOwned;
use tokio::net::TcpStream;

use crate::ops::explain::{Explanation, NamesPage};
use crate::ops::status::Status;

const TIMEOUT: Duration = Duration::from_secs(20);
const MAX_BODY_BYTES: usize = 64 << 20;

pub async fn explain(admin: SocketAddr, name: &str) -> Result<Explanation> {
    get(admin, "/explain", &[("name", name)]).await
}

pub async fn status(admin: SocketAddr) -> Result<Status> {
    get(admin, "/status", &[]).await
}

pub async fn names(admin: SocketAddr, after: Option<&str>) -> Result<NamesPage> {
    get(admin, "/names", &[("after", after.unwrap_or_default())]).await
}

async fn get<T: DeserializeOwned>(
    admin: SocketAddr,
    path: &str,
    parameters: &[(&str, &str)],
) -> Result<T> {
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(parameters).finish();
    let target = format!("{path}?{query}");
    let in_time = tokio::time::timeout(TIMEOUT, fetch(admin, target)).await;
    let response = in_time.context("no response in 20 s").flatten();
    let (status, body) = response.with_context(|| {
        format!("can't reach slicedns's admin port at {admin} (check --admin, or use kubectl exec or port-forward)")
    })?;
    ensure!(
        status.is_success(),
        "{admin} says {status}: {}",
        String::from_utf8_lossy(&body).trim()
    );
    serde_json::from_slice(&body)
        .with_context(|| format!("{admin} is not slicedns's admin port (check --admin)"))
}

/// One GET, on a connection of its own.
async fn fetch(admin: SocketAddr, target: String) -> Result<(StatusCode, Bytes)> {
    let stream = TokioIo::new(TcpStream::connect(admin).await?);
    let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
    tokio::spawn(connection);
    let request = Request::get(target).header(HOST, admin.to_string()).body(String::new())?;
    let (head, body) = sender.send_request(request).await?.into_parts();
    let body =
        Limited::new(body, MAX_BODY_BYTES).collect().await.map_err(|error| anyhow!(error))?;
    Ok((head.status, body.to_bytes()))
}
