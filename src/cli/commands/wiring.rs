//! `slicedns wiring`: print what to give the cluster's DNS.

use std::io::{self, IsTerminal};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, value_parser};
use ipnet::IpNet;

use crate::cli::config::{DEFAULT_ZONE, values};
use crate::model::name::DomainName;
use crate::model::object::sorted_set;
use crate::model::scope::{ServicePattern, parse_zone};
use crate::tools::wiring::{Form, Platform, Wiring, openshift};
use crate::util::{logging, text};

/// `forward` takes 15 upstreams, and one is the fallback.
const MAX_SERVERS: usize = 14;
const MAX_OBJECT_MIB: u64 = 2;
/// A shard has both, with a dash and its own name after them.
const ETCD_SERVICES: [&str; 2] = ["etcd-discovery", "etcd-client"];

#[derive(Args, Debug)]
pub struct WiringArgs {
    /// What runs the cluster's DNS
    #[arg(value_enum, ignore_case = true)]
    platform: Platform,

    /// slicedns's Service, or each of its host-network replicas; the port is 53 unless given
    #[arg(long, value_name = "IP", required = true, num_args = 1.., value_delimiter = ',', value_parser = values::dns_server)]
    server: Vec<SocketAddr>,

    /// The pod network, whose reverse lookups etcd's peer TLS depends on
    #[arg(long, value_name = "CIDR", num_args = 1.., value_delimiter = ',', value_parser = values::cidr)]
    pod_cidr: Vec<IpNet>,

    /// Hand over only these namespaces' names
    #[arg(long, value_name = "NAME", num_args = 1.., value_delimiter = ',', value_parser = values::namespace)]
    namespace: Vec<String>,

    /// Hand over these Services: a name, or a prefix ending in * [default: etcd-discovery and etcd-client, and their shards where a pattern can be used]
    #[arg(long, value_name = "PATTERN", num_args = 1.., value_delimiter = ',')]
    service: Vec<ServicePattern>,

    /// Plain stub zones, for a CoreDNS older than 1.11.4. OpenShift has no other form
    #[arg(long)]
    suffix: bool,

    /// One plain stub zone for every Service. This breaks some names; the output says which
    #[arg(long, conflicts_with_all = ["namespace", "service"])]
    all_services: bool,

    /// For OpenShift: a stock CoreDNS to fall back on. One entry then covers every control plane
    #[arg(long, value_name = "IP", value_parser = values::dns_server, conflicts_with_all = ["namespace", "service"])]
    standby: Option<SocketAddr>,

    /// For OpenShift: dns.operator/default as it is now, whose other servers are kept; - is stdin
    #[arg(long, value_name = "PATH")]
    current: Option<PathBuf>,

    /// The cluster's DNS domain
    #[arg(long, value_name = "NAME", value_parser = parse_zone, default_value = DEFAULT_ZONE)]
    zone: DomainName,

    /// The port of CoreDNS's stock server block
    #[arg(long, value_name = "PORT", default_value_t = 53, value_parser = value_parser!(u16).range(1..))]
    port: u16,

    /// A free port in CoreDNS's Pods, for the plain stub zone's fallback
    #[arg(long, value_name = "PORT", default_value_t = 5354, value_parser = value_parser!(u16).range(1..))]
    fallback_port: u16,
}

impl WiringArgs {
    pub fn checked(self) -> Result<Wiring> {
        let Self { platform, zone, port, fallback_port, .. } = self;
        ensure!(
            platform == Platform::Openshift || (self.standby.is_none() && self.current.is_none()),
            "--standby and --current are for openshift; leave them out"
        );
        ensure!(
            self.standby.is_none_or(|standby| !self.server.contains(&standby)),
            "--standby is one of the --server addresses; give the stock CoreDNS's"
        );
        let form = match () {
            _ if self.all_services || self.standby.is_some() => Form::AllServices,
            _ if self.suffix || platform == Platform::Openshift => Form::Suffixes,
            _ => Form::View,
        };
        let mut services: Vec<ServicePattern> = sorted_set(self.service);
        if services.is_empty() {
            for name in ETCD_SERVICES {
                services.push(ServicePattern::Exact(name.into()));
                if form == Form::View {
                    services.push(ServicePattern::Prefix(format!("{name}-")));
                }
            }
        }
        let prefix = services.iter().find(|service| matches!(service, ServicePattern::Prefix(_)));
        if let Some(prefix) = prefix.filter(|_| form != Form::View) {
            bail!("a suffix zone can't match '{prefix}'; name each Service");
        }
        ensure!(self.server.len() <= MAX_SERVERS, "give at most {MAX_SERVERS} servers");
        ensure!(
            port != fallback_port,
            "--port and --fallback-port are equal, which would loop; change one"
        );
        let is_coredns = |server: &&SocketAddr| {
            server.ip().to_canonical().is_loopback()
                && [port, fallback_port].contains(&server.port())
        };
        if let Some(server) = self.server.iter().find(is_coredns) {
            bail!("{server} is CoreDNS itself, which would loop; give slicedns's address");
        }
        let (servers, pod_cidrs, namespaces) =
            (self.server, self.pod_cidr, sorted_set(self.namespace));
        let wiring = Wiring {
            platform,
            servers,
            zone,
            services,
            namespaces,
            pod_cidrs,
            form,
            port,
            fallback_port,
            standby: self.standby,
            other_servers: self.current.as_deref().map(read_other_servers).transpose()?,
        };
        openshift::check_zones(&wiring)?;
        Ok(wiring)
    }
}

fn read_other_servers(path: &Path) -> Result<Vec<serde_json::Value>> {
    let source = if path == Path::new("-") { Path::new("/dev/stdin") } else { path };
    let servers =
        text::read(source, MAX_OBJECT_MIB).and_then(|text| openshift::other_servers(&text));
    servers.with_context(|| format!("--current {}", path.display()))
}

pub fn run(wiring: &Wiring) -> Result<()> {
    // They are in the output too, but that may be going straight into a file.
    if !io::stdout().is_terminal() {
        wiring.warnings().iter().for_each(|text| logging::write_line(&format!("warning: {text}")));
    }
    super::output::print(&wiring.render())
}
