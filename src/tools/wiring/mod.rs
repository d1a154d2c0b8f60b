//! What to give the cluster's DNS so that it hands etcd's names to slicedns.
//!
//! The *stock block* is the server block of the cluster's Corefile that has the `kubernetes`
//! plugin. Our blocks take some names away from it, and fall back to stock answers when slicedns
//! gives none.

pub mod cluster;
mod corefile;
pub mod existing;
pub mod inspect;
pub mod object;
pub mod openshift;
mod remedy;
mod reverse_zones;
mod version;
mod warnings;

use std::net::SocketAddr;

use anyhow::Result;
use ipnet::IpNet;

use crate::model::name::DomainName;
use crate::model::scope::ServicePattern;
use existing::{Fit, PASTE_AT_THE_TOP};
use reverse_zones::reverse_zones;
pub use version::Version;

pub const DEFAULT_FALLBACK_PORT: u16 = 5354;
const EXAMPLE_NAMESPACE: &str = "clusters-example";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Platform {
    Coredns,
    Aks,
    Openshift,
}

pub struct Wiring {
    pub platform: Platform,
    pub servers: Vec<SocketAddr>,
    pub zone: DomainName,
    pub services: Vec<ServicePattern>,
    /// An empty list means every namespace. The suffix form can't say that, and prints an example.
    pub namespaces: Vec<String>,
    pub pod_cidrs: Vec<IpNet>,
    pub form: Form,
    /// The port on which CoreDNS takes its clients' queries.
    pub port: u16,
    /// The port of the extra server block that a suffix form falls back on.
    pub fallback_port: u16,
    /// On OpenShift: a stock CoreDNS that answers when slicedns can't.
    pub standby: Option<SocketAddr>,
    /// On OpenShift: `dns.operator/default` as it is now, if we were shown it.
    pub operator: Option<serde_json::Value>,
    /// CoreDNS's version, if we were told it.
    pub version: Option<Version>,
    /// How the blocks join the cluster's Corefile, if we were shown it.
    pub fit: Option<Fit>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// Routes by pattern, and falls back on REFUSED where CoreDNS can.
    View,
    /// Each Service's own suffix, in the namespaces named.
    Suffixes,
    /// The suffix of every Service.
    AllServices,
}

/// etcd's two Services. A shard has both too, with a dash and its own name after them, which
/// only a view can match.
pub fn default_services(is_a_view: bool) -> Vec<ServicePattern> {
    let mut services = Vec::new();
    for name in ["etcd-discovery", "etcd-client"] {
        services.push(ServicePattern::Exact(name.into()));
        if is_a_view {
            services.push(ServicePattern::Prefix(format!("{name}-")));
        }
    }
    services
}

impl Wiring {
    pub fn render(&self) -> String {
        if let Some(fit) = self.fit.as_ref().filter(|_| self.platform == Platform::Coredns) {
            let blocks = self.warning_comments() + &corefile::blocks(self);
            return fit.input.wired(&blocks, fit.add_loopback_at);
        }
        let (steps, body) = match self.platform {
            Platform::Coredns => (PASTE_AT_THE_TOP, corefile::blocks(self)),
            Platform::Aks => (
                "Apply with: kubectl -n kube-system patch configmap coredns-custom --type merge --patch-file FILE",
                aks_config_map(&corefile::blocks(self)),
            ),
            Platform::Openshift => (
                "Apply with: oc patch dns.operator/default --type merge --patch-file FILE",
                openshift::patch(self),
            ),
        };
        format!("# {steps}\n{}{body}", self.warning_comments())
    }

    /// The whole object that holds the wiring, for `kubectl replace`.
    pub fn replacement(&self) -> Result<String> {
        let Some(Fit { input, .. }) = &self.fit else {
            return Ok(self.warning_comments() + &object::replacement(self.wired_operator()?));
        };
        if self.platform == Platform::Coredns {
            return input.replacement(self.platform, Some(self.render()));
        }
        Ok(self.warning_comments()
            + &input.replacement(self.platform, Some(corefile::blocks(self)))?)
    }

    /// OpenShift's whole object, for a Git repository.
    pub fn manifest(&self) -> Result<String> {
        Ok(self.warning_comments() + &object::manifest(self.wired_operator()?))
    }

    fn wired_operator(&self) -> Result<serde_json::Value> {
        openshift::wired(self, self.operator.clone().unwrap_or_else(openshift::bare_operator))
    }

    /// Whether the Pod ranges' reverse lookups belong in the wiring unasked. They do where an
    /// unknown address falls back, unless the owner hands over only some namespaces.
    pub fn should_take_pod_ranges(&self) -> bool {
        let falls_back = self.standby.is_some() || (self.form == Form::View && self.has_next());
        falls_back && self.namespaces.is_empty()
    }

    fn warning_comments(&self) -> String {
        self.warnings().iter().map(|text| comment(&format!("WARNING: {text}"))).collect()
    }

    /// The upstreams that CoreDNS tries, in order, before it falls back.
    ///
    /// A lone address is usually a cluster IP, which gives each socket to one replica. CoreDNS
    /// tries an upstream once, so one faulty replica would send the query to the fallback. Naming
    /// the address again gives a second try, on another socket and with a health check of its own.
    /// A third would lose queries when all replicas hang: each try waits 2 s, and CoreDNS starts
    /// none after 5 s, which is also how long a client waits.
    fn tries(&self) -> Vec<SocketAddr> {
        match self.servers[..] {
            [lone] => vec![lone; 2],
            _ => self.servers.clone(),
        }
    }

    /// Whether CoreDNS can pass a refused query on to the next upstream. We assume so unless told
    /// its version.
    fn has_next(&self) -> bool {
        self.version.is_none_or(Version::has_next)
    }

    fn is_a_view_without_next(&self) -> bool {
        self.form == Form::View && !self.has_next()
    }

    /// The reverse zones that are handed over. A view without `next` takes none, since lookups of
    /// the addresses that slicedns doesn't know would break.
    fn reverse_zones(&self) -> Vec<String> {
        if self.is_a_view_without_next() {
            return Vec::new();
        }
        reverse_zones(&self.pod_cidrs)
    }

    /// A view costs every query of its zone, so this leaves out the search path's other misses.
    fn view_zone(&self) -> String {
        format!("svc.{}", self.zone)
    }

    /// The zones of our server blocks.
    fn zones(&self) -> Vec<String> {
        match self.form {
            Form::View => [vec![self.view_zone()], self.reverse_zones()].concat(),
            Form::Suffixes | Form::AllServices => self.suffixes(),
        }
    }

    /// The zones of a form that routes by suffix, reverse ones included.
    fn suffixes(&self) -> Vec<String> {
        let zone = &self.zone;
        let example = [EXAMPLE_NAMESPACE.to_owned()];
        let namespaces = if self.namespaces.is_empty() { &example[..] } else { &self.namespaces };
        let own = namespaces.iter().flat_map(|namespace| {
            self.services.iter().map(move |service| format!("{service}.{namespace}.svc.{zone}"))
        });
        let forward = if self.form == Form::AllServices {
            vec![format!("svc.{zone}")]
        } else {
            own.collect()
        };
        [forward, reverse_zones(&self.pod_cidrs)].concat()
    }
}

/// The patch that deletes our key from AKS's `coredns-custom`.
pub const AKS_REMOVAL: &str = "\
# Apply with: kubectl -n kube-system patch configmap coredns-custom --type merge --patch-file FILE
data:
  slicedns.server: null
";

fn aks_config_map(blocks: &str) -> String {
    let indented: String = blocks.lines().map(|line| format!("    {line}\n")).collect();
    format!(
        "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: coredns-custom\n  \
         namespace: kube-system\ndata:\n  slicedns.server: |\n{indented}"
    )
}

/// Wrapped `#` lines, which both a Corefile and YAML skip.
fn comment(text: &str) -> String {
    let mut lines = vec![String::from("#")];
    for word in text.split(' ') {
        match lines.last_mut().filter(|line| line.len() + word.len() < 100) {
            Some(line) => *line += &format!(" {word}"),
            None => lines.push(format!("#   {word}")),
        }
    }
    lines.join("\n") + "\n"
}
