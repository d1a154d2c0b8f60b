//! Finds what the chart installed, and how much of it is up.

use std::net::{IpAddr, SocketAddr};

use anyhow::{Context, Result};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Pod, PodSpec, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::api::ListParams;
use kube::core::Request;
use kube::{Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::dns::client::server_address;
use crate::ingest::cluster::{Caller, ListItems};
use crate::ingest::decode::SERVICE_NAME_LABEL;
use crate::model::scope::ServicePattern;
use crate::model::selector::Selector;
use crate::tools::wiring::inspect::Installed;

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
    let mut found: Vec<(Role, Deployment)> = Vec::new();
    each(caller, None, &labelled, |deployment: Deployment| {
        found.extend(role_of(&deployment).map(|role| (role, deployment)));
    })
    .await?;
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
        let mut part = Self {
            role,
            namespace: deployment.namespace().unwrap_or_default(),
            name: deployment.name_any(),
            release: deployment.labels().get(RELEASE_LABEL).cloned().unwrap_or_default(),
            wanted: spec.replicas.unwrap_or(1).try_into().unwrap_or(0),
            ready: 0,
            addresses: Vec::new(),
            spec: spec.template.spec.unwrap_or_default(),
        };
        let own = ListParams::default().labels(&labels.join(","));
        each(caller, Some(&part.namespace), &own, |pod: Pod| {
            let status = pod.status.unwrap_or_default();
            let mut conditions = status.conditions.iter().flatten();
            let is_ready = conditions.any(|it| it.type_ == "Ready" && it.status == "True");
            if is_ready && pod.metadata.deletion_timestamp.is_none() {
                part.ready += 1;
                let addresses = status.pod_ips.iter().flatten();
                part.addresses.extend(addresses.filter_map(|it| it.ip.parse::<IpAddr>().ok()));
            }
        })
        .await?;
        Ok(part)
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

    async fn cluster_ips(&self, caller: &Caller) -> Result<Vec<SocketAddr>> {
        let by_name = ListParams::default().fields(&format!("metadata.name={}", self.name));
        let mut addresses = Vec::new();
        each(caller, Some(&self.namespace), &by_name, |service: Service| {
            let ips = service.spec.and_then(|spec| spec.cluster_ips).unwrap_or_default();
            addresses
                .extend(ips.iter().filter_map(|ip| Some(SocketAddr::new(ip.parse().ok()?, 53))));
        })
        .await?;
        Ok(addresses)
    }

    /// Whether its Service's slices lead to one of its ready Pods.
    pub async fn is_routed(&self, caller: &Caller) -> Result<bool> {
        let own = ListParams::default().labels(&format!("{SERVICE_NAME_LABEL}={}", self.name));
        let mut is_routed = false;
        each(caller, Some(&self.namespace), &own, |slice: EndpointSlice| {
            let endpoints = slice.endpoints.iter();
            let ready =
                endpoints.filter(|it| it.conditions.as_ref().and_then(|c| c.ready) != Some(false));
            let mut addresses = ready.flat_map(|it| &it.addresses).filter_map(|it| it.parse().ok());
            is_routed |= addresses.any(|address| self.addresses.contains(&address));
        })
        .await?;
        Ok(is_routed)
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

/// Gives each item of a list to `take`. With no `namespace`, the list is of them all.
pub async fn each<K: Resource<DynamicType = ()> + DeserializeOwned>(
    caller: &Caller,
    namespace: Option<&str>,
    params: &ListParams,
    mut take: impl FnMut(K),
) -> Result<()> {
    let mut items = ListItems::default();
    let mut decode = |item: &[u8]| serde_json::from_slice(item).into_iter().for_each(&mut take);
    let request = Request::new(K::url_path(&(), namespace)).list(params);
    let listed = caller.stream(request, |chunk| items.push(chunk, &mut decode)).await;
    listed
        .and_then(|()| items.check_is_a_list())
        .with_context(|| format!("can't list {}", K::plural(&())))
}
