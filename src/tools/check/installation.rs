//! Finds what the chart installed, and how much of it is up.

use std::net::{IpAddr, SocketAddr};

use anyhow::{Context, Result};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::PodSpec;
use kube::ResourceExt;
use kube::api::ListParams;
use serde::Serialize;

use crate::dns::client::server_address;
use crate::ingest::cluster::Caller;
use crate::ingest::decode::{SERVICE_NAME_LABEL, decode};
use crate::model::object::{Kind, Object};
use crate::model::scope::ServicePattern;
use crate::model::selector::Selector;
use crate::tools::api;
use crate::tools::wiring::inspect::Installed;
use crate::tools::wiring::object::{items, text};

const NAME_LABEL: &str = "app.kubernetes.io/name";
const RELEASE_LABEL: &str = "app.kubernetes.io/instance";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Server,
    /// It writes the endpoints of the server's Service.
    Selectorless,
    Standby,
    Backfill,
}

/// One of the chart's Deployments.
#[derive(Debug, Serialize)]
pub struct Part {
    pub role: Role,
    pub namespace: String,
    pub name: String,
    pub release: String,
    pub wanted: usize,
    /// Counted from the Pods. A Deployment's status is the work of the same late controller manager.
    pub ready: usize,
    #[serde(skip)]
    addresses: Vec<IpAddr>,
    #[serde(skip)]
    spec: PodSpec,
}

/// The parts of every release, sorted by role.
pub async fn parts(caller: &Caller) -> Result<Vec<Part>> {
    // A fleet has too many Deployments to be read from etcd, and the server's cache filters cheaply.
    let labelled =
        ListParams::default().labels(&format!("{NAME_LABEL},{RELEASE_LABEL}")).match_any();
    let with_role = |item: &[u8]| {
        let deployment: Deployment = serde_json::from_slice(item).ok()?;
        Some((role_of(&deployment)?, deployment))
    };
    let found =
        api::list(caller, "deployments", "/apis/apps/v1/deployments", labelled, with_role).await?;
    let is_standby_of = |standby: &Deployment, (role, server): &(Role, Deployment)| {
        *role == Role::Server && release_of(standby) == release_of(server)
    };
    let mut parts = Vec::new();
    for (role, deployment) in &found {
        if *role != Role::Standby || found.iter().any(|other| is_standby_of(deployment, other)) {
            parts.push(Part::read(caller, *role, deployment).await?);
        }
    }
    parts.sort_by_key(|part| part.role);
    Ok(parts)
}

fn pod_spec(deployment: &Deployment) -> Option<&PodSpec> {
    deployment.spec.as_ref()?.template.spec.as_ref()
}

fn args_of(spec: &PodSpec) -> &[String] {
    spec.containers.first().and_then(|container| container.args.as_deref()).unwrap_or_default()
}

fn release_of(deployment: &Deployment) -> (Option<String>, Option<&String>) {
    (deployment.namespace(), deployment.labels().get(RELEASE_LABEL))
}

/// By its arguments, since users choose the names.
fn role_of(deployment: &Deployment) -> Option<Role> {
    let args = args_of(pod_spec(deployment)?);
    let has = |flag: &str| args.iter().any(|arg| arg.starts_with(flag));
    match args.first()?.as_str() {
        "serve" if has("--admin-listen=") && has("--lameduck=") => Some(Role::Server),
        "backfill" if has("--selectorless") => Some(Role::Selectorless),
        "backfill" if has("--lease-name=") => Some(Role::Backfill),
        "-conf" if deployment.name_any().ends_with("-standby") => Some(Role::Standby),
        _ => None,
    }
}

impl Part {
    async fn read(caller: &Caller, role: Role, deployment: &Deployment) -> Result<Self> {
        let spec = deployment.spec.clone().unwrap_or_default();
        let labels = spec.selector.match_labels.iter().flatten();
        let labels: Vec<String> = labels.map(|(key, value)| format!("{key}={value}")).collect();
        let namespace = deployment.namespace().unwrap_or_default();
        let path = format!("/api/v1/namespaces/{namespace}/pods");
        let own = ListParams::default().labels(&labels.join(","));
        let if_ready = |item: &[u8]| match decode(Kind::Pod, item).object? {
            Object::Pod(pod) if pod.is_serving() => Some(pod.addresses.to_vec()),
            _ => None,
        };
        let ready = api::list(caller, "pods", &path, own, if_ready).await?;
        Ok(Self {
            role,
            namespace,
            name: deployment.name_any(),
            release: deployment.labels().get(RELEASE_LABEL).cloned().unwrap_or_default(),
            wanted: spec.replicas.unwrap_or(1).try_into().unwrap_or(0),
            ready: ready.len(),
            addresses: ready.concat(),
            spec: spec.template.spec.unwrap_or_default(),
        })
    }

    /// The values of a flag, however they are written: after `=` or a space, or joined by commas.
    fn values_of(&self, flag: &str) -> Vec<&str> {
        let words = args_of(&self.spec).iter().flat_map(|arg| arg.split(['=', ',']));
        let mut current = "";
        let mut values = Vec::new();
        for word in words {
            if word.starts_with("--") {
                current = word;
            } else if current == flag {
                values.push(word);
            }
        }
        values
    }

    pub fn services(&self) -> Vec<ServicePattern> {
        self.values_of("--service").iter().filter_map(|it| it.parse().ok()).collect()
    }

    pub fn pod_selector(&self) -> Option<Selector> {
        args_of(&self.spec).iter().find_map(|arg| arg.strip_prefix("--pod-selector=")?.parse().ok())
    }

    /// The primary one is first, which the slim Service doesn't tell.
    async fn cluster_ips(&self, caller: &Caller) -> Result<Vec<SocketAddr>> {
        let path = format!("/api/v1/namespaces/{}/services", self.namespace);
        let by_name = ListParams::default().fields(&format!("metadata.name={}", self.name));
        let ips = api::from_json(|service| service["spec"]["clusterIPs"].clone());
        let ips = api::list(caller, "services", &path, by_name, ips).await?;
        Ok(ips.iter().flat_map(items).filter_map(|ip| server_address(text(ip)).ok()).collect())
    }

    /// Whether its Service's slices lead to one of its ready Pods.
    pub async fn is_routed(&self, caller: &Caller) -> Result<bool> {
        let path =
            format!("/apis/discovery.k8s.io/v1/namespaces/{}/endpointslices", self.namespace);
        let own = ListParams::default().labels(&format!("{SERVICE_NAME_LABEL}={}", self.name));
        let leads_here = |item: &[u8]| {
            let Object::Slice(slice) = decode(Kind::EndpointSlice, item).object? else {
                return None;
            };
            Some(slice.endpoints.iter().any(|it| it.ready && self.addresses.contains(&it.address)))
        };
        Ok(api::list(caller, "endpointslices", &path, own, leads_here).await?.contains(&true))
    }

    /// Of a server: what the wiring must agree with.
    pub async fn as_installed(&self, standby: Option<&Self>, caller: &Caller) -> Result<Installed> {
        let mut servers = self.cluster_ips(caller).await?;
        let listen =
            self.values_of("--listen").first().and_then(|it| it.parse::<SocketAddr>().ok());
        if let Some(listen) = listen.filter(|_| self.spec.host_network == Some(true)) {
            servers.extend(self.addresses.iter().map(|ip| SocketAddr::new(*ip, listen.port())));
        }
        let mut fallback: Vec<SocketAddr> = self
            .values_of("--fallback")
            .into_iter()
            .filter_map(|it| server_address(it).ok())
            .collect();
        if let Some(standby) = standby.filter(|standby| standby.wanted == 0) {
            let stopped = standby.cluster_ips(caller).await?;
            fallback.retain(|address| !stopped.contains(address));
        }
        let zone = self.values_of("--zone").last().copied().unwrap_or("cluster.local");
        Ok(Installed {
            servers,
            fallback,
            services: self.services(),
            zone: zone.parse().map_err(anyhow::Error::msg).context("the server's --zone")?,
        })
    }
}
