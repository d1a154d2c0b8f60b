//! The connection to the API server.

use std::time::Duration;

use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::Builder;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{ConfigExt, RustlsTlsError};
use kube::{Client, Config};
use tower::{BoxError, ServiceBuilder};

/// A connection that has been quiet this long gets a ping.
const PING_AFTER: Duration = Duration::from_secs(5);
/// As long as client-go waits, so that a stalled server costs us no watch that stock would keep.
const WAIT_FOR_PONG: Duration = Duration::from_secs(15);
/// The largest frame, and how much of a list may wait to be decoded. With hyper's frames of 16 KiB,
/// sending a list costs the API server as much again as writing it. A larger one adds to our peak memory.
const BUFFER_BYTES: u32 = 1 << 20;

/// kube's own client speaks only HTTP/1, on which a dead connection looks like a quiet watch. So
/// this one offers HTTP/2, and pings. Through a proxy we take kube's, and leave that to the checks.
pub fn client(config: Config) -> kube::Result<Client> {
    if config.proxy_url.is_some() {
        return Client::try_from(config);
    }
    let mut tls = HttpsConnectorBuilder::new()
        .with_tls_config(config.rustls_client_config()?)
        .https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        let name = name.try_into().map_err(RustlsTlsError::InvalidServerName);
        tls = tls.with_server_name_resolver(FixedServerNameResolver::new(
            name.map_err(kube::Error::RustlsTls)?,
        ));
    }
    let mut connector = TimeoutConnector::new(tls.enable_all_versions().build());
    connector.set_connect_timeout(config.connect_timeout);
    let http = Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .pool_timer(TokioTimer::new())
        .http2_keep_alive_interval(PING_AFTER)
        .http2_keep_alive_timeout(WAIT_FOR_PONG)
        .http2_max_frame_size(BUFFER_BYTES)
        .http2_initial_stream_window_size(BUFFER_BYTES)
        .build(connector);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(Client::new(service, config.default_namespace))
}
