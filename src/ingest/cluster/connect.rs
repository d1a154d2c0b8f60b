//! Finds the API server and our credentials.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use kube::{Client, Config};

use super::restores::Restores;
use super::{certificates, kubeconfig, transport};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Gives a client with no old connections.
type Dial = Box<dyn Fn() -> BoxFuture<'static, Result<Client>> + Send + Sync>;

pub struct Connector {
    /// The server's address, for the log.
    server: String,
    own_namespace: String,
    dial: Dial,
    pub(super) restores: Restores,
}

impl Connector {
    /// Fails on a bad configuration. It doesn't contact the server.
    pub async fn new(kubeconfig: Option<&Path>) -> Result<Arc<Self>> {
        let config = load(kubeconfig)?;
        // The kubeconfig is read again for its credentials, unless it is a pipe, which can be read
        // only once.
        let can_reload = kubeconfig.is_none_or(Path::is_file);
        let (path, last_good) = (kubeconfig.map(PathBuf::from), Mutex::new(config.clone()));
        let dial = move || {
            let mut last_good = last_good.lock().unwrap_or_else(PoisonError::into_inner);
            if can_reload && let Ok(config) = load(path.as_deref()) {
                *last_good = config;
            }
            let config = last_good.clone();
            // A credential plugin runs here, and may be slow.
            let client = tokio::task::spawn_blocking(|| transport::client(config));
            async { client.await?.map_err(certificates::refused_in_setup) }.boxed()
        };
        let connector = Self::dialling(&config, Box::new(dial));
        let first = connector.client().await;
        first.context("can't use the kubeconfig's credentials (check them with kubectl)")?;
        Ok(connector)
    }

    pub fn dialling(config: &Config, dial: Dial) -> Arc<Self> {
        let url = &config.cluster_url;
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        let (scheme, host) = (url.scheme_str().unwrap_or("https"), url.host().unwrap_or_default());
        Arc::new(Self {
            server: format!("{scheme}://{host}{port}"),
            own_namespace: config.default_namespace.clone(),
            dial,
            restores: Restores::default(),
        })
    }

    pub fn server(&self) -> String {
        self.server.clone()
    }

    /// This Pod's, or that of the kubeconfig's context.
    pub fn own_namespace(&self) -> String {
        self.own_namespace.clone()
    }

    /// A client with no old connections, and with the credentials as they are now.
    pub async fn client(&self) -> Result<Client> {
        (self.dial)().await
    }
}

fn load(path: Option<&Path>) -> Result<Config> {
    let mut config = match path {
        Some(path) => kubeconfig::load(&[path.into()])?,
        None => Config::incluster().or_else(|_| {
            let paths = kubeconfig::default_paths();
            ensure!(
                !paths.is_empty(),
                "no cluster found: not in a Pod with a token, and no file at $KUBECONFIG or \
                 ~/.kube/config; pass --kubeconfig PATH"
            );
            kubeconfig::load(&paths)
        })?,
    };
    config.connect_timeout = Some(CONNECT_TIMEOUT);
    // Our callers pace their own retries.
    config.default_retry = false;
    Ok(config)
}
