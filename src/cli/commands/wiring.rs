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
use crate::tools::wiring::existing::{Fit, Input};
use crate::tools::wiring::{
    AKS_REMOVAL, Form, Platform, Version, Wiring, default_services, openshift,
};
use crate::util::{logging, text};

/// CoreDNS's `forward` takes at most 15 upstreams, and we need one of them for the fallback.
const MAX_SERVERS: usize = 14;
const MAX_OBJECT_MIB: u64 = 2;

#[derive(Args, Debug)]
pub struct WiringArgs {
    /// What runs the cluster's DNS
    #[arg(value_enum, ignore_case = true)]
    platform: Platform,

    /// slicedns's Service, or each of its host-network replicas; the port is 53 unless given
    #[arg(long, value_name = "IP", required_unless_present = "remove", num_args = 1.., value_delimiter = ',', value_parser = values::dns_server)]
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

    /// The cluster's Corefile, or its ConfigMap as kubectl prints it; - is stdin. For coredns, the whole new file is printed
    #[arg(long, value_name = "PATH")]
    corefile: Option<PathBuf>,

    /// CoreDNS's version, as in 1.13.1, or its image's name. It decides the form
    #[arg(long, value_name = "V")]
    coredns_version: Option<Version>,

    /// Take the wiring out: print the Corefile without it, or for AKS the patch that deletes it
    #[arg(long)]
    remove: bool,

    /// Plain stub zones, for a CoreDNS older than 1.10. OpenShift has no other form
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

/// The text for stdout, and the warnings that it holds as comments.
pub struct Printout {
    text: String,
    warnings: Vec<String>,
}

impl WiringArgs {
    /// Works out what to print. Any error is a mistake in the flags or in the files that they name.
    pub fn printout(self) -> Result<Printout> {
        let reads_coredns = self.corefile.is_some() || self.coredns_version.is_some();
        ensure!(
            self.platform != Platform::Openshift || !(reads_coredns || self.remove),
            "--corefile, --coredns-version and --remove are for coredns and aks; leave them out"
        );
        if self.remove {
            let text = match (self.platform, &self.corefile) {
                (Platform::Aks, _) => AKS_REMOVAL.into(),
                (_, Some(path)) => with_corefile(path, |input| input.original())?,
                (_, None) => bail!("--remove needs the wired Corefile; give it with --corefile"),
            };
            return Ok(Printout { text, warnings: Vec::new() });
        }
        let corefile = self.corefile.clone();
        let mut wiring = self.into_wiring()?;
        ensure!(
            !(reads_coredns && wiring.form == Form::Suffixes && wiring.namespaces.is_empty()),
            "the suffix form, which is the only one before CoreDNS 1.10 brought `view`, needs each control plane's namespace; give them with --namespace"
        );
        if let Some(path) = corefile {
            wiring.fit = Some(with_corefile(&path, |input| Fit::new(input, &wiring))?);
        }
        Ok(Printout { text: wiring.render(), warnings: wiring.warnings() })
    }

    fn check_openshift_flags(&self) -> Result<()> {
        ensure!(
            self.platform == Platform::Openshift
                || (self.standby.is_none() && self.current.is_none()),
            "--standby and --current are for openshift; leave them out"
        );
        ensure!(
            self.standby.is_none_or(|standby| !self.server.contains(&standby)),
            "--standby is one of the --server addresses; give the stock CoreDNS's"
        );
        Ok(())
    }

    fn form(&self) -> Form {
        let lacks_view = self.coredns_version.is_some_and(|version| !version.has_view());
        if self.all_services || self.standby.is_some() {
            Form::AllServices
        } else if self.suffix || self.platform == Platform::Openshift || lacks_view {
            Form::Suffixes
        } else {
            Form::View
        }
    }

    fn services(&self, form: Form) -> Result<Vec<ServicePattern>> {
        let mut services: Vec<ServicePattern> = sorted_set(self.service.clone());
        if services.is_empty() {
            services = default_services(form == Form::View);
        }
        let prefix = services.iter().find(|service| matches!(service, ServicePattern::Prefix(_)));
        if let Some(prefix) = prefix.filter(|_| form != Form::View) {
            bail!("a suffix zone can't match '{prefix}'; name each Service");
        }
        Ok(services)
    }

    fn check_servers_and_ports(&self) -> Result<()> {
        let Self { port, fallback_port, .. } = *self;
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
        Ok(())
    }

    fn into_wiring(self) -> Result<Wiring> {
        self.check_openshift_flags()?;
        let form = self.form();
        let services = self.services(form)?;
        self.check_servers_and_ports()?;
        let upstreams: Vec<SocketAddr> = self.server.iter().copied().chain(self.standby).collect();
        let other_servers = self.current.map(|path| read_other_servers(&path, &upstreams));
        let wiring = Wiring {
            platform: self.platform,
            servers: self.server,
            zone: self.zone,
            services,
            namespaces: sorted_set(self.namespace),
            pod_cidrs: self.pod_cidr,
            form,
            port: self.port,
            fallback_port: self.fallback_port,
            standby: self.standby,
            version: self.coredns_version,
            fit: None,
            other_servers: other_servers.transpose()?,
        };
        openshift::check_zones(&wiring)?;
        Ok(wiring)
    }
}

fn or_stdin(path: &Path) -> &Path {
    if path == Path::new("-") { Path::new("/dev/stdin") } else { path }
}

/// Reads the Corefile for `work`, and names the file in any error.
fn with_corefile<T>(path: &Path, work: impl FnOnce(Input) -> Result<T>) -> Result<T> {
    text::read_noting_mark(or_stdin(path), MAX_OBJECT_MIB)
        .and_then(|(text, has_mark)| work(Input::new(&text, has_mark)?))
        .with_context(|| format!("--corefile {}", path.display()))
}

fn read_other_servers(path: &Path, upstreams: &[SocketAddr]) -> Result<Vec<serde_json::Value>> {
    let servers = text::read(or_stdin(path), MAX_OBJECT_MIB)
        .and_then(|text| openshift::other_servers(&text, upstreams));
    servers.with_context(|| format!("--current {}", path.display()))
}

pub fn run(printout: &Printout) -> Result<()> {
    // The warnings are comments in the output. Nobody reads those when it goes to a file or a pipe,
    // so they are then repeated on stderr.
    if !io::stdout().is_terminal() {
        for text in &printout.warnings {
            logging::write_line(&format!("warning: {text}"));
        }
    }
    super::output::print(&printout.text)
}
