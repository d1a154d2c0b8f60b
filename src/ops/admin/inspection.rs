//! The routes behind `status`, `explain` and `diff`. They list every tenant's names, so only
//! clients within `--admin-allow` may ask.

use std::net::IpAddr;
use std::sync::Arc;

use http::{Response, StatusCode, Uri};
use ipnet::IpNet;
use tokio::sync::Mutex;

use super::{respond, text};
use crate::ops::explain::Explainer;
use crate::ops::metrics::Metrics;
use crate::ops::paths::Paths;
use crate::ops::status::{self, Status};
use crate::util::text::printable;

pub struct Inspection {
    /// Locked for each request, so that together they take at most one thread.
    explainer: Arc<Mutex<Explainer>>,
    metrics: Arc<Metrics>,
    allow: Vec<IpNet>,
}

impl Inspection {
    pub fn new(explainer: Explainer, metrics: Arc<Metrics>, allow: Vec<IpNet>) -> Self {
        Self { explainer: Arc::new(Mutex::new(explainer)), metrics, allow }
    }

    pub(super) fn allows(&self, client: IpAddr) -> bool {
        let client = client.to_canonical();
        self.allow.iter().any(|cidr| cidr.contains(&client))
    }

    /// The work runs on a blocking thread, so that a large reply doesn't keep the probes waiting.
    pub(super) async fn route(&self, uri: Uri) -> Response<String> {
        let explainer = self.explainer.clone().lock_owned().await;
        let paths = self.metrics.paths();
        let work = tokio::task::spawn_blocking(move || json_for(&explainer, paths, &uri));
        match work.await {
            Ok(Ok(json)) => respond(StatusCode::OK, "application/json", json + "\n"),
            Ok(Err(advice)) => text(StatusCode::BAD_REQUEST, &printable(&advice)),
            Err(_) => text(StatusCode::SERVICE_UNAVAILABLE, "shutting down"),
        }
    }
}

/// The body of a reply, or advice on what is wrong with the request.
fn json_for(explainer: &Explainer, paths: Paths, uri: &Uri) -> Result<String, String> {
    let query = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    let parameter = |name: &str| query.clone().find(|(key, _)| key == name).map(|(_, value)| value);
    let json = match uri.path() {
        "/status" => serde_json::to_string(&Status {
            paths,
            ..status::gather(explainer.zone(), explainer.feeds())
        }),
        "/names" => serde_json::to_string(&explainer.names(parameter("after").as_deref())),
        _ => {
            let name = parameter("name").ok_or("add ?name=NAME")?;
            serde_json::to_string(&explainer.explain(&name)?.with_paths(paths))
        }
    };
    json.map_err(|error| error.to_string())
}
