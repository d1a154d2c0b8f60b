//! Reads from a cluster what the flags of `wiring` would otherwise say. No request grows with the
//! number of control planes.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};

use anyhow::{Result, anyhow, bail};
use ipnet::IpNet;
use kube::api::ListParams;
use serde_json::{Value, json};

use super::existing::{CUSTOM_CONFIG_MAP, Input};
use super::object::{items, text};
use super::{Platform, Version};
use crate::ingest::cluster::Caller;
use crate::tools::api::{from_json, get, list, status_of};

const SYSTEM: &str = "/api/v1/namespaces/kube-system";
const OPERATORS: &str = "/apis/operator.openshift.io/v1";

/// The cluster's CoreDNS Pods.
#[derive(Default)]
pub struct DnsPods(Vec<Value>);

impl DnsPods {
    pub async fn read(caller: &Caller) -> Result<Self> {
        let labelled = ListParams::default().labels("k8s-app in (kube-dns,coredns)");
        let mut pods = system_pods(caller, labelled, Value::clone).await?;
        // An evicted Pod stays listed, with the image and the address that it once had.
        pods.retain(|pod| !matches!(pod["status"]["phase"].as_str(), Some("Failed" | "Succeeded")));
        Ok(Self(pods))
    }

    /// The oldest that runs, since during a rollout every one of them loads the wiring. `None` if
    /// any image's tag doesn't say.
    pub fn version(&self) -> Option<Version> {
        let is_coredns = |container: &&Value| {
            ["name", "image"].iter().any(|field| text(&container[field]).contains("coredns"))
        };
        let containers = self.0.iter().flat_map(|pod| items(&pod["spec"]["containers"]));
        let versions = containers.filter(is_coredns).map(|it| text(&it["image"]).parse().ok());
        versions.min().flatten()
    }

    /// The Corefile and the files beside it: every ConfigMap that the Pods mount. `None` if none of
    /// them has a Corefile.
    pub async fn corefile(&self, caller: &Caller) -> Result<Option<Input>> {
        let volumes = self.0.iter().flat_map(|pod| items(&pod["spec"]["volumes"]));
        let mut names: BTreeSet<_> =
            volumes.filter_map(|volume| volume["configMap"]["name"].as_str()).collect();
        if names.is_empty() {
            names = ["coredns", CUSTOM_CONFIG_MAP].into();
        }
        let mut config_maps = Vec::new();
        for name in names {
            let config_map = config_map(caller, name).await?;
            // An optional ConfigMap that is absent is mounted as an empty folder.
            config_maps.push(config_map.unwrap_or_else(|| json!({"metadata": {"name": name}})));
        }
        let has_corefile = config_maps.iter().any(|it| it["data"]["Corefile"].is_string());
        has_corefile.then(|| Input::from_config_maps(config_maps)).transpose()
    }

    fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        let on_pod_network = self.0.iter().filter(|pod| pod["spec"]["hostNetwork"] != true);
        let addresses = on_pod_network.flat_map(|pod| items(&pod["status"]["podIPs"]));
        addresses.filter_map(|address| text(&address["ip"]).parse().ok())
    }
}

/// OpenShift's `dns.operator/default`, or `None` on any other cluster.
pub async fn dns_operator(caller: &Caller) -> Result<Option<Value>> {
    // Anyone may read an API's description. Asking for the object itself would give a user with
    // few rights a 403, even where there is no such API.
    if get(caller, OPERATORS, OPERATORS).await?.is_none() {
        return Ok(None);
    }
    get(caller, "dnses.operator.openshift.io", &format!("{OPERATORS}/dnses/default")).await
}

/// The cluster IP of CoreDNS's Service, where that has its usual label.
pub async fn dns_address(caller: &Caller) -> Result<Option<IpAddr>> {
    let labelled = ListParams::default().labels("k8s-app=kube-dns").match_any();
    let path = format!("{SYSTEM}/services");
    let services = list(caller, "services", &path, labelled, from_json(Value::clone)).await?;
    // A Service for CoreDNS's metrics can have the label too.
    let has_dns = |service: &&Value| items(&service["spec"]["ports"]).any(|it| it["port"] == 53);
    Ok(services.iter().filter(has_dns).find_map(cluster_ip))
}

fn cluster_ip(service: &Value) -> Option<IpAddr> {
    text(&service["spec"]["clusterIP"]).parse().ok()
}

/// The address of the standby that the chart runs.
pub async fn standby(caller: &Caller) -> Result<SocketAddr> {
    let labelled =
        ListParams::default().labels("app.kubernetes.io/name=slicedns-standby").match_any();
    match list(caller, "services", "/api/v1/services", labelled, from_json(cluster_ip)).await?[..] {
        [Some(ip)] => Ok(SocketAddr::new(ip, 53)),
        ref found => bail!("{} Services are a standby (chart value standby.enabled)", found.len()),
    }
}

/// The ranges that Pods get their addresses from.
///
/// Kubernetes has no one place for them, and a network plugin may ignore what kubeadm and the Nodes
/// say. So this takes the first source whose ranges hold the DNS Pods' own addresses.
pub async fn pod_ranges(caller: &Caller, platform: Platform, dns: &DnsPods) -> Result<Vec<IpNet>> {
    let sources = match platform {
        Platform::Openshift => &[Source::Openshift][..],
        _ => &[Source::Calico, Source::Cilium, Source::Kubeadm, Source::KubeProxy, Source::Nodes],
    };
    let mut denial = None;
    for source in sources {
        match source.ranges(caller).await {
            Ok(ranges) => {
                let is_held = |ip: IpAddr| ranges.iter().any(|range| range.contains(&ip));
                if !ranges.is_empty() && dns.addresses().all(is_held) {
                    return Ok(IpNet::aggregate(&ranges));
                }
            }
            Err(error) if is_forbidden(&error) => denial = Some(error),
            // The cluster lacks this source's resource.
            Err(error) if status_of(&error) == Some(404) => {}
            Err(error) => return Err(error),
        }
    }
    Err(denial.unwrap_or_else(|| anyhow!("the cluster doesn't state them")))
}

enum Source {
    Openshift,
    Calico,
    Cilium,
    Kubeadm,
    /// Its flags, which is where AKS states the ranges.
    KubeProxy,
    Nodes,
}

impl Source {
    async fn ranges(&self, caller: &Caller) -> Result<Vec<IpNet>> {
        let ranges = match self {
            Self::Openshift => {
                let path = "/apis/config.openshift.io/v1/networks/cluster";
                let network = get(caller, "networks.config.openshift.io", path).await?;
                let network = network.unwrap_or_default();
                let entries = items(&network["status"]["clusterNetwork"]);
                entries.map(|entry| cidrs(text(&entry["cidr"]))).collect()
            }
            Self::Calico => {
                let path = "/apis/crd.projectcalico.org/v1/ippools";
                let range = from_json(|pool| cidrs(text(&pool["spec"]["cidr"])));
                list(caller, "ippools.crd.projectcalico.org", path, ListParams::default(), range)
                    .await?
            }
            Self::Cilium => {
                let config = config_map(caller, "cilium-config").await?.unwrap_or_default();
                let keys = ["cluster-pool-ipv4-cidr", "cluster-pool-ipv6-cidr"];
                keys.map(|key| cidrs(text(&config["data"][key]))).into()
            }
            Self::Kubeadm => {
                let config = config_map(caller, "kubeadm-config").await?.unwrap_or_default();
                let lines = text(&config["data"]["ClusterConfiguration"]).lines();
                lines.filter_map(|line| line.trim().strip_prefix("podSubnet:")).map(cidrs).collect()
            }
            Self::KubeProxy => {
                let any_one = ListParams::default().labels("component=kube-proxy").limit(1);
                system_pods(caller, any_one, cluster_cidr_flag).await?
            }
            Self::Nodes => {
                let cached = ListParams::default().match_any();
                list(caller, "nodes", "/api/v1/nodes", cached, from_json(around)).await?
            }
        };
        Ok(ranges.concat())
    }
}

fn cluster_cidr_flag(pod: &Value) -> Vec<IpNet> {
    let containers = items(&pod["spec"]["containers"]);
    let words = containers.flat_map(|it| items(&it["command"]).chain(items(&it["args"])));
    words.filter_map(|word| text(word).strip_prefix("--cluster-cidr=")).flat_map(cidrs).collect()
}

/// A Node's ranges, widened to a /16 or a /48. The exact ones would give a zone for each Node, and
/// miss the next Node to join. Too wide a range is safe, as an unknown address falls back.
fn around(node: &Value) -> Vec<IpNet> {
    let widened = |range: IpNet| {
        let bits = range.prefix_len().min(if range.addr().is_ipv4() { 16 } else { 48 });
        IpNet::new(range.addr(), bits).map_or(range, |wide| wide.trunc())
    };
    items(&node["spec"]["podCIDRs"]).flat_map(|range| cidrs(text(range))).map(widened).collect()
}

fn cidrs(list: &str) -> Vec<IpNet> {
    list.split([',', ' ', '"', '\'']).filter_map(|word| word.parse().ok()).collect()
}

async fn config_map(caller: &Caller, name: &str) -> Result<Option<Value>> {
    get(caller, "configmaps in kube-system", &format!("{SYSTEM}/configmaps/{name}")).await
}

async fn system_pods<T>(
    caller: &Caller,
    params: ListParams,
    take: fn(&Value) -> T,
) -> Result<Vec<T>> {
    list(caller, "pods in kube-system", &format!("{SYSTEM}/pods"), params, from_json(take)).await
}

pub fn is_forbidden(error: &anyhow::Error) -> bool {
    status_of(error) == Some(403)
}
