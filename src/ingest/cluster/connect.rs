//! Finds the API server and our credentials.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

use super::restores::Restores;
use crate::util::text;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_KUBECONFIG_MIB: u64 = 16;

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
        let config = load(kubeconfig).await?;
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
        if let Ok(config) = load(self.kubeconfig.as_deref()).await {
            *self.last_good.lock().unwrap_or_else(PoisonError::into_inner) = config;
        }
        let config = self.config();
        // A credential plugin runs here, and may be slow.
        Ok(tokio::task::spawn_blocking(|| Client::try_from(config)).await??)
    }

    fn config(&self) -> Config {
        self.last_good.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

async fn load(kubeconfig: Option<&Path>) -> Result<Config> {
    let options = KubeConfigOptions::default();
    let mut config = match kubeconfig {
        Some(path) => {
            let name = || format!("kubeconfig {}", path.display());
            // For its limit and its plainer errors. kube reads the file again, to resolve relative paths.
            text::read(path, MAX_KUBECONFIG_MIB).with_context(name)?;
            let read = async { Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await };
            read.await.map_err(|error| {
                // The lines after the first quote the file, which holds secrets.
                let cause = error.to_string();
                let cause = cause.lines().next().unwrap_or_default();
                anyhow!("{}: {cause}; check it with `kubectl config view --minify`", name())
            })?
        }
        None => match Config::incluster() {
            Ok(config) => config,
            Err(_) => Config::from_kubeconfig(&options).await.map_err(|error| {
                let cause = error.to_string();
                let cause = cause.lines().next().unwrap_or_default();
                anyhow!("no cluster found: not in a Pod with a token, and {cause}; pass --kubeconfig PATH")
            })?,
        },
    };
    config.connect_timeout = Some(CONNECT_TIMEOUT);
    // Our callers pace their own retries.
    config.default_retry = false;
    Ok(config)
}
