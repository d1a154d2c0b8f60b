//! Finds the API server and our credentials.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kube::{Client, Config};

use super::restores::Restores;
use super::{certificates, kubeconfig};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Connector {
    kubeconfig: Option<PathBuf>,
    last_good: Mutex<Config>,
    pub(super) restores: Restores,
    /// Stands in for the network in the simulation.
    #[cfg(test)]
    simulated: Option<Client>,
}

impl Connector {
    /// Fails on a bad configuration. It doesn't contact the server.
    pub async fn new(kubeconfig: Option<&Path>) -> Result<Arc<Self>> {
        let config = load(kubeconfig)?;
        let connector = Self {
            kubeconfig: kubeconfig.map(Into::into),
            last_good: Mutex::new(config),
            restores: Restores::default(),
            #[cfg(test)]
            simulated: None,
        };
        connector
            .client()
            .await
            .context("can't use the kubeconfig's credentials (check them with kubectl)")?;
        Ok(Arc::new(connector))
    }

    #[cfg(test)]
    pub fn simulated(client: Client) -> Arc<Self> {
        let config = Config::new(http::Uri::from_static("https://simulated.invalid"));
        Arc::new(Self {
            kubeconfig: None,
            last_good: Mutex::new(config),
            restores: Restores::default(),
            simulated: Some(client),
        })
    }

    pub fn server(&self) -> String {
        let url = self.config().cluster_url;
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        format!(
            "{}://{}{port}",
            url.scheme_str().unwrap_or("https"),
            url.host().unwrap_or_default()
        )
    }

    /// This Pod's, or that of the kubeconfig's context.
    pub fn own_namespace(&self) -> String {
        self.config().default_namespace
    }

    /// A client with no old connections, and with the credentials as they are now.
    pub async fn client(&self) -> Result<Client> {
        #[cfg(test)]
        if let Some(client) = &self.simulated {
            return Ok(client.clone());
        }
        // The kubeconfig is read again for its credentials, unless it is a pipe, which can be read
        // only once.
        let can_reload = self.kubeconfig.as_deref().is_none_or(Path::is_file);
        if can_reload && let Ok(config) = load(self.kubeconfig.as_deref()) {
            *self.last_good.lock().unwrap_or_else(PoisonError::into_inner) = config;
        }
        let config = self.config();
        // A credential plugin runs here, and may be slow.
        let client = tokio::task::spawn_blocking(|| Client::try_from(config)).await?;
        client.map_err(certificates::refused_in_setup)
    }

    fn config(&self) -> Config {
        self.last_good.lock().unwrap_or_else(PoisonError::into_inner).clone()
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
