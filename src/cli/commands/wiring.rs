//! `slicedns wiring`: print what to give the cluster's DNS.

use std::io::{self, IsTerminal};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, value_parser};
use ipnet::IpNet;
use serde_json::Value;

use crate::cli::config::{DEFAULT_ZONE, values};
use crate::ingest::cluster::{Caller, Connector};
use crate::model::name::DomainName;
use crate::model::object::sorted_set;
use crate::model::scope::{ServicePattern, parse_zone};
use crate::tools::wiring::cluster::{self, DnsPods};
use crate::tools::wiring::existing::{Fit, Input};
use crate::tools::wiring::{
    AKS_REMOVAL, DEFAULT_FALLBACK_PORT, Form, Platform, Version, Wiring, default_services, object,
    openshift,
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

    /// Read from this cluster whatever other flags don't say, and print the whole object for `kubectl replace -f -`
    #[arg(long, value_name = "PATH")]
    kubeconfig: Option<PathBuf>,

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

    /// Take the wiring out: print the Corefile or the object without it, or for AKS the patch that deletes it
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

    /// For OpenShift: print the whole object as it would be kept in Git, and not a patch
    #[arg(long)]
    manifest: bool,

    /// The cluster's DNS domain [default: cluster.local, or with --kubeconfig the cluster's]
    #[arg(long, value_name = "NAME", value_parser = parse_zone)]
    zone: Option<DomainName>,

    /// The port of CoreDNS's stock server block
    #[arg(long, value_name = "PORT", default_value_t = 53, value_parser = value_parser!(u16).range(1..))]
    port: u16,

    /// A free port in CoreDNS's Pods, for the plain stub zone's fallback
    #[arg(long, value_name = "PORT", default_value_t = DEFAULT_FALLBACK_PORT, value_parser = value_parser!(u16).range(1..))]
    fallback_port: u16,
}

/// The text for stdout, and the warnings that it holds as comments.
pub struct Printout {
    text: String,
    warnings: Vec<String>,
}

/// The present configuration of the cluster's DNS, as far as we were shown it.
#[derive(Default)]
struct Shown {
    corefile: Option<Input>,
    operator: Option<Value>,
    pods: DnsPods,
    /// Whether it came from the cluster, and so can be replaced there.
    is_live: bool,
}

impl WiringArgs {
    /// Works out what to print. An error is a mistake in the flags, or in the files or the cluster
    /// that they name.
    pub async fn printout(mut self) -> Result<Printout> {
        self.check_platform_flags()?;
        let mut shown = self.read_files()?;
        let Some(kubeconfig) = &self.kubeconfig else { return self.print(shown, None).await };
        let spinner = super::output::spinner();
        spinner.set_message("reading the cluster's DNS settings");
        let caller = Caller::new(Connector::new(Some(kubeconfig)).await?);
        if self.platform == Platform::Openshift {
            self.read_openshift(&caller, &mut shown).await?;
        } else {
            self.read_coredns(&caller, &mut shown).await?;
        }
        self.print(shown, Some(&caller)).await
    }

    fn read_files(&self) -> Result<Shown> {
        let mut shown = Shown::default();
        if let Some(path) = &self.corefile {
            let input = text::read_noting_mark(or_stdin(path), MAX_OBJECT_MIB)
                .and_then(|(text, has_mark)| Input::new(&text, has_mark));
            shown.corefile = Some(input.with_context(|| self.corefile_name())?);
        }
        if let Some(path) = &self.current {
            let operator =
                text::read(or_stdin(path), MAX_OBJECT_MIB).and_then(|it| openshift::read(&it));
            shown.operator =
                Some(operator.with_context(|| format!("--current {}", path.display()))?);
        }
        Ok(shown)
    }

    async fn read_openshift(&mut self, caller: &Caller, shown: &mut Shown) -> Result<()> {
        if shown.operator.is_none() {
            let operator = cluster::dns_operator(caller).await?;
            shown.operator = Some(operator.context("the cluster has no dns.operator/default, so it isn't OpenShift; use `wiring coredns`")?);
            shown.is_live = true;
        }
        let domain = shown.operator.as_ref().and_then(|it| it["status"]["clusterDomain"].as_str());
        self.zone = self.zone.take().or_else(|| parse_zone(domain?).ok());
        let has_chosen_a_form = self.standby.is_some()
            || self.all_services
            || self.suffix
            || !self.namespace.is_empty()
            || !self.service.is_empty();
        if !has_chosen_a_form && !self.remove {
            let standby = cluster::standby(caller).await;
            self.standby =
                Some(standby.context("give --standby, or do without one with --namespace")?);
        }
        Ok(())
    }

    async fn read_coredns(&mut self, caller: &Caller, shown: &mut Shown) -> Result<()> {
        let needs_version = self.coredns_version.is_none() && !self.remove;
        shown.pods = match DnsPods::read(caller).await {
            // Only the version can't be had without the Pods: the ConfigMaps have usual names.
            Err(error) if !needs_version && cluster::is_forbidden(&error) => DnsPods::default(),
            pods => pods?,
        };
        if shown.corefile.is_none() {
            let input = shown.pods.corefile(caller).await?;
            shown.corefile = Some(input.context("kube-system has no Corefile; give it with --corefile, or on OpenShift use `wiring openshift`")?);
            shown.is_live = true;
        }
        let zones = shown.corefile.as_ref().map(Input::zones).unwrap_or_default();
        if self.zone.is_none() && !zones.iter().any(|zone| zone == DEFAULT_ZONE) {
            self.zone = zones.first().and_then(|zone| parse_zone(zone).ok());
        }
        if needs_version {
            let version = shown.pods.version();
            self.coredns_version = Some(version.context("no CoreDNS Pod in kube-system has an image whose tag tells its version; give it with --coredns-version")?);
        }
        Ok(())
    }

    async fn print(&self, shown: Shown, caller: Option<&Caller>) -> Result<Printout> {
        if self.remove {
            return self.removal(shown);
        }
        let mut wiring = self.wiring(shown.operator)?;
        if let Some(caller) =
            caller.filter(|_| self.pod_cidr.is_empty() && wiring.should_take_pod_ranges())
        {
            let ranges = cluster::pod_ranges(caller, self.platform, &shown.pods).await;
            wiring.pod_cidrs =
                ranges.context("the Pod ranges weren't found; give them with --pod-cidr")?;
        }
        openshift::check(&wiring)?;
        if let Some(input) = shown.corefile {
            wiring.fit = Some(Fit::new(input, &wiring).with_context(|| self.corefile_name())?);
        }
        let text = if self.manifest {
            wiring.manifest()?
        } else if shown.is_live {
            wiring.replacement()?
        } else {
            wiring.render()
        };
        Ok(Printout { text, warnings: wiring.warnings() })
    }

    fn removal(&self, shown: Shown) -> Result<Printout> {
        let is_unwired = match (&shown.operator, &shown.corefile) {
            (Some(operator), _) => openshift::entry(operator).is_none(),
            (_, Some(input)) => input.wired_as != Some(self.platform),
            _ => false,
        };
        let original = |input: &Input| input.original().with_context(|| self.corefile_name());
        let text = match (self.platform, shown.corefile, shown.operator) {
            (_, _, Some(operator)) if self.manifest => {
                object::manifest(openshift::unwired(operator))
            }
            (_, _, Some(operator)) => object::replacement(openshift::unwired(operator)),
            (Platform::Openshift, ..) => {
                bail!("--remove needs the wired object; give --kubeconfig or --current")
            }
            (Platform::Aks, Some(input), _) if shown.is_live => {
                input.replacement(self.platform, None)?
            }
            (Platform::Aks, ..) => AKS_REMOVAL.into(),
            (_, Some(input), _) if shown.is_live => {
                input.replacement(self.platform, Some(original(&input)?))?
            }
            (_, Some(input), _) => original(&input)?,
            (_, None, _) => {
                bail!("--remove needs the wired Corefile; give --kubeconfig or --corefile")
            }
        };
        let warning = is_unwired
            .then(|| "No wiring for this platform was found, so this changes nothing.".into());
        Ok(Printout { text, warnings: warning.into_iter().collect() })
    }

    fn corefile_name(&self) -> String {
        let from_file = |path: &PathBuf| format!("--corefile {}", path.display());
        self.corefile.as_ref().map_or("the cluster's Corefile".into(), from_file)
    }

    fn reads_coredns(&self) -> bool {
        self.corefile.is_some() || self.coredns_version.is_some()
    }

    fn check_platform_flags(&self) -> Result<()> {
        if self.platform == Platform::Openshift {
            ensure!(
                !self.reads_coredns(),
                "--corefile and --coredns-version are for coredns and aks; leave them out"
            );
        } else {
            ensure!(
                self.standby.is_none() && self.current.is_none() && !self.manifest,
                "--standby, --current and --manifest are for openshift; leave them out"
            );
        }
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
        ensure!(
            self.standby.is_none_or(|standby| !self.server.contains(&standby)),
            "--standby is one of the --server addresses; give the stock CoreDNS's"
        );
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

    fn wiring(&self, operator: Option<Value>) -> Result<Wiring> {
        let form = self.form();
        let services = self.services(form)?;
        self.check_servers_and_ports()?;
        // Only a bare illustration may use the example namespace.
        let is_for_a_cluster = self.reads_coredns() || self.kubeconfig.is_some() || self.manifest;
        ensure!(
            !(is_for_a_cluster && form == Form::Suffixes && self.namespace.is_empty()),
            "the suffix form, which is the only one before CoreDNS 1.10 brought `view`, and on OpenShift with no --standby, needs each control plane's namespace; give them with --namespace"
        );
        let zone = self.zone.clone().map_or_else(|| parse_zone(DEFAULT_ZONE), Ok);
        Ok(Wiring {
            platform: self.platform,
            servers: self.server.clone(),
            zone: zone.map_err(anyhow::Error::msg)?,
            services,
            namespaces: sorted_set(self.namespace.clone()),
            pod_cidrs: self.pod_cidr.clone(),
            form,
            port: self.port,
            fallback_port: self.fallback_port,
            standby: self.standby,
            version: self.coredns_version,
            fit: None,
            operator,
        })
    }
}

fn or_stdin(path: &Path) -> &Path {
    if path == Path::new("-") { Path::new("/dev/stdin") } else { path }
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
