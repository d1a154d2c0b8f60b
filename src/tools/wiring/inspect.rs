//! Whether a cluster's DNS is wired, and whether that wiring fits the slicedns that is installed.

use std::net::SocketAddr;

use anyhow::Result;
use ipnet::IpNet;
use serde_json::Value;

use super::cluster::{self, DnsPods};
use super::existing::{Fit, Input};
use super::object::{items, text};
use super::reverse_zones::range_of;
use super::{DEFAULT_FALLBACK_PORT, Form, Platform, Version, Wiring, corefile, openshift};
use crate::ingest::cluster::{Caller, Failure};
use crate::model::name::DomainName;
use crate::model::scope::ServicePattern;
use crate::util::text::joined;

pub struct Installed {
    /// Every address at which slicedns answers: its Service's cluster IPs, and host-network replicas.
    pub servers: Vec<SocketAddr>,
    pub standby: Option<SocketAddr>,
    /// An empty list means every Service.
    pub services: Vec<ServicePattern>,
    pub zone: DomainName,
}

pub struct Inspection {
    /// `None` for a DNS that we don't recognise.
    pub platform: Option<Platform>,
    pub is_wired: bool,
    /// Each is a sentence with the cause and the fix.
    pub problems: Vec<String>,
}

impl Platform {
    /// The shell pipeline that wires this platform. The arguments go in as they are, so the caller
    /// quotes them.
    pub fn apply_command(self, kubeconfig: &str, server: &str) -> String {
        self.pipeline(kubeconfig, &format!("--server {server}"))
    }

    pub fn remove_command(self, kubeconfig: &str) -> String {
        self.pipeline(kubeconfig, "--remove")
    }

    fn pipeline(self, kubeconfig: &str, flags: &str) -> String {
        let (name, client) = match self {
            Self::Coredns => ("coredns", "kubectl"),
            Self::Aks => ("aks", "kubectl"),
            Self::Openshift => ("openshift", "oc"),
        };
        let cluster = format!("--kubeconfig {kubeconfig}");
        format!("slicedns wiring {name} {cluster} {flags} | {client} {cluster} replace -f -")
    }
}

/// Fails only if the cluster can't be asked.
pub async fn inspect(caller: &Caller, installed: Option<&Installed>) -> Result<Inspection> {
    let dns = Dns::read(caller).await?;
    let (platform, is_wired) = match &dns {
        Dns::Openshift(operator) => {
            (Some(Platform::Openshift), openshift::entry(operator).is_some())
        }
        Dns::Coredns(_, input) => (Some(platform_of(input)), input.wired_as.is_some()),
        Dns::Unknown(_) => (None, false),
    };
    let problems = match (installed, dns) {
        (None, _) if is_wired => vec!["The cluster's DNS is wired to slicedns, which isn't installed, so lookups wait or fail; install it, or take the wiring out with `slicedns wiring --remove`.".into()],
        (None, _) => Vec::new(),
        (Some(_), Dns::Unknown(cause)) => vec![format!("The cluster's DNS isn't recognised, so its wiring wasn't checked: {cause}. Give its Corefile to `slicedns wiring --corefile`.")],
        (Some(_), _) if !is_wired => vec!["The cluster's DNS isn't wired, so no lookup reaches slicedns; apply what `slicedns wiring` prints.".into()],
        (Some(installed), Dns::Openshift(operator)) => {
            let wiring = wiring_in_operator(operator, installed);
            problems(caller, wiring, &DnsPods::default(), installed).await
        }
        (Some(installed), Dns::Coredns(pods, input)) => {
            let wiring = wiring_in_corefile(*input, pods.version());
            problems(caller, wiring, &pods, installed).await
        }
    };
    Ok(Inspection { platform, is_wired, problems })
}

enum Dns {
    Openshift(Value),
    Coredns(DnsPods, Box<Input>),
    Unknown(String),
}

impl Dns {
    async fn read(caller: &Caller) -> Result<Self> {
        if let Some(operator) = cluster::dns_operator(caller).await? {
            return Ok(Self::Openshift(operator));
        }
        let pods = DnsPods::read(caller).await?;
        match pods.corefile(caller).await {
            Ok(Some(input)) => Ok(Self::Coredns(pods, input.into())),
            Ok(None) => Ok(Self::Unknown("kube-system has no Corefile".into())),
            Err(error) if error.is::<Failure>() => Err(error),
            Err(error) => Ok(Self::Unknown(format!("{error:#}"))),
        }
    }
}

/// A Corefile that imports server blocks belongs to the platform, which reverts edits to it.
fn platform_of(input: &Input) -> Platform {
    let unwired = if input.imports_servers() { Platform::Aks } else { Platform::Coredns };
    input.wired_as.unwrap_or(unwired)
}

/// The choices that the present wiring was made with. An error is a problem that hides the others.
fn wiring_in_corefile(input: Input, version: Option<Version>) -> Result<Found, String> {
    let present = &input.present;
    let wiring =
        from_zones(platform_of(&input), present.servers(), &present.zones(), present.pattern());
    let mut wiring = wiring.ok_or(UNREADABLE)?;
    wiring.port = present.port().unwrap_or(wiring.port);
    if wiring.form != Form::View {
        wiring.fallback_port = present.fallback_port().unwrap_or(wiring.fallback_port);
    }
    // Where the image doesn't tell the version, we trust whoever wired it.
    wiring.version = version.or((!present.has_next()).then_some(Version::BEFORE_NEXT));
    let fit = Fit::new(input, &wiring);
    wiring.fit =
        Some(fit.map_err(|error| format!("The Corefile no longer fits the wiring: {error:#}."))?);
    let blocks = corefile::blocks(&wiring);
    let is_current = wiring.fit.iter().all(|fit| fit.input.present.does_the_same_as(&blocks));
    Ok(Found { wiring, is_current })
}

fn wiring_in_operator(operator: Value, installed: &Installed) -> Result<Found, String> {
    let entry = openshift::entry(&operator).ok_or(UNREADABLE)?;
    let zones: Vec<String> = items(&entry["zones"]).map(|zone| text(zone).into()).collect();
    let upstreams = items(&entry["forwardPlugin"]["upstreams"]).map(text);
    let mut servers: Vec<SocketAddr> = upstreams.filter_map(|it| it.parse().ok()).collect();
    let standby = servers.pop_if(|last| Some(*last) == installed.standby);
    let wiring = from_zones(Platform::Openshift, servers, &zones, None).ok_or(UNREADABLE)?;
    let wiring = Wiring { standby, ..wiring };
    let is_current = openshift::wired(&wiring, operator.clone()).is_ok_and(|today| {
        openshift::entry(&today) == Some(entry)
            && today["spec"]["cache"] == operator["spec"]["cache"]
    });
    Ok(Found { wiring, is_current })
}

const UNREADABLE: &str = "The wiring isn't one that `slicedns wiring` prints; wire again.";

struct Found {
    wiring: Wiring,
    /// Whether it does what we would print today for the same choices.
    is_current: bool,
}

fn from_zones(
    platform: Platform,
    mut servers: Vec<SocketAddr>,
    zones: &[String],
    pattern: Option<&str>,
) -> Option<Wiring> {
    servers.dedup();
    let first = zones.first()?;
    let (form, zone, (services, namespaces)) = match (pattern, first.strip_prefix("svc.")) {
        (Some(pattern), _) => (Form::View, first.as_str(), corefile::read_pattern(pattern)?),
        (None, Some(zone)) => (Form::AllServices, zone, Default::default()),
        (None, None) => (Form::Suffixes, first.split_once(".svc.")?.1, read_suffixes(zones)),
    };
    Some(Wiring {
        platform,
        servers,
        zone: zone.parse().ok()?,
        services,
        namespaces,
        pod_cidrs: zones.iter().filter_map(|zone| range_of(zone)).collect(),
        form,
        port: 53,
        fallback_port: DEFAULT_FALLBACK_PORT,
        standby: None,
        operator: None,
        version: None,
        fit: None,
    })
}

/// The Services and the namespaces of zones such as `etcd-client.a.svc.cluster.local`.
fn read_suffixes(zones: &[String]) -> (Vec<ServicePattern>, Vec<String>) {
    let pairs = || zones.iter().filter_map(|zone| zone.split_once(".svc.")?.0.split_once('.'));
    let mut namespaces: Vec<String> = pairs().map(|(_, namespace)| namespace.into()).collect();
    namespaces.dedup();
    let in_first = pairs().filter(|(_, namespace)| *namespace == namespaces[0]);
    (in_first.filter_map(|(service, _)| service.parse().ok()).collect(), namespaces)
}

async fn problems(
    caller: &Caller,
    found: Result<Found, String>,
    pods: &DnsPods,
    installed: &Installed,
) -> Vec<String> {
    let Found { wiring, is_current } = match found {
        Ok(found) => found,
        Err(problem) => return vec![problem],
    };
    let mut problems = disagreements(&wiring, installed);
    if !is_current && problems.is_empty() {
        problems.push("The wiring is outdated: slicedns, CoreDNS or its configuration has changed since it was made; wire again, with the same flags.".into());
    }
    if wiring.should_take_pod_ranges() {
        // Ranges that we can't learn are no finding: the owner may well have given the right ones.
        let mut ranges =
            cluster::pod_ranges(caller, wiring.platform, pods).await.unwrap_or_default();
        let covered = IpNet::aggregate(&wiring.pod_cidrs);
        ranges.retain(|range| !covered.iter().any(|ours| ours.contains(range)));
        if !ranges.is_empty() {
            problems.push(format!("The wiring leaves out reverse lookups in the Pod range {}, by which etcd checks its peers; wire again.", joined(&ranges)));
        }
    }
    problems
}

fn disagreements(wiring: &Wiring, installed: &Installed) -> Vec<String> {
    let mut problems = Vec::new();
    let strays: Vec<_> =
        wiring.servers.iter().filter(|it| !installed.servers.contains(it)).collect();
    if !strays.is_empty() {
        problems.push(format!("The wiring sends queries to {}, but slicedns answers at {}; wire again with that --server.", joined(&strays), joined(&installed.servers)));
    }
    if wiring.zone != installed.zone {
        problems.push(format!("The wiring hands over the zone {}, but slicedns serves {}; make the chart value zone and the wiring's --zone the cluster's domain.", wiring.zone, installed.zone));
    }
    if installed.services.is_empty() {
        return problems;
    }
    if wiring.form == Form::AllServices {
        if wiring.standby.is_none() {
            problems.push(format!("The wiring hands over every Service with no standby, but slicedns serves only {}; empty the chart value services, or wire again.", joined(&installed.services)));
        }
        return problems;
    }
    let unserved = uncovered(&wiring.services, &installed.services);
    if !unserved.is_empty() {
        problems.push(format!("The wiring hands over {}, which slicedns doesn't serve; add that to the chart value services, or wire again with --service.", joined(&unserved)));
    }
    let mut unwired = uncovered(&installed.services, &wiring.services);
    // A suffix can't match a prefix, and whoever chose that form was told so.
    unwired.retain(|it| wiring.form == Form::View || matches!(it, ServicePattern::Exact(_)));
    if !unwired.is_empty() {
        problems.push(format!("slicedns serves {}, which the wiring doesn't hand over; wire again, with --service if that isn't one of etcd's.", joined(&unwired)));
    }
    problems
}

/// The patterns that match some Service that none of `others` matches.
fn uncovered<'a>(
    patterns: &'a [ServicePattern],
    others: &[ServicePattern],
) -> Vec<&'a ServicePattern> {
    let covers = |other: &ServicePattern, pattern: &ServicePattern| match pattern {
        ServicePattern::Exact(name) => other.matches(name.as_bytes()),
        ServicePattern::Prefix(start) => {
            matches!(other, ServicePattern::Prefix(_)) && other.matches(start.as_bytes())
        }
    };
    patterns.iter().filter(|pattern| !others.iter().any(|other| covers(other, pattern))).collect()
}
