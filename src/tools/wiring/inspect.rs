//! Whether a cluster's DNS is wired, and whether that wiring fits the slicedns that is installed.

use std::net::{IpAddr, SocketAddr};

use anyhow::Result;
use ipnet::IpNet;
use serde_json::Value;

use super::cluster::{self, DnsPods};
use super::existing::{Fit, Input};
use super::object::{items, text};
use super::remedy::{flag, flags_to_mend, service_flag};
use super::reverse_zones::range_of;
use super::{DEFAULT_FALLBACK_PORT, Form, Platform, Version, Wiring, corefile, openshift};
use crate::ingest::cluster::{Caller, Failure};
use crate::model::name::DomainName;
use crate::model::scope::{ServicePattern, parse_zone};
use crate::util::text::joined;

pub struct Installed {
    /// Where slicedns answers: its Service's cluster IPs, and host-network replicas.
    pub servers: Vec<SocketAddr>,
    /// The running servers that it relays other names to.
    pub fallback: Vec<SocketAddr>,
    /// An empty list means every Service.
    pub services: Vec<ServicePattern>,
    pub zone: DomainName,
}

pub struct Inspection {
    /// `None` for a DNS that we don't recognise.
    pub platform: Option<Platform>,
    pub is_wired: bool,
    /// The cluster's domain, if its DNS tells.
    pub zone: Option<DomainName>,
    /// The cluster IP of its DNS, if that can be found.
    pub address: Option<IpAddr>,
    /// Each is a sentence with the cause and the fix.
    pub problems: Vec<String>,
    /// What to do first about them, if a command can do it.
    pub remedy: Option<Remedy>,
}

pub enum Remedy {
    /// The flags for `wiring`, quoted for a shell. They keep the choices of the present wiring.
    Wire(String),
    Unwire,
    ServeZone(DomainName),
    RunStandby,
}

impl Platform {
    /// The shell pipeline that applies what `wiring` prints. The caller quotes the arguments.
    pub fn pipeline(self, kubeconfig: &str, flags: &str) -> String {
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
    let (platform, is_wired, zones) = match &dns {
        Dns::Openshift(operator) => {
            let zone = text(&operator["status"]["clusterDomain"]).into();
            (Some(Platform::Openshift), openshift::entry(operator).is_some(), vec![zone])
        }
        Dns::Coredns(_, input) => {
            (Some(platform_of(input)), input.wired_as.is_some(), input.zones())
        }
        Dns::Unknown(_) => (None, false, Vec::new()),
    };
    let zones: Vec<DomainName> = zones.iter().filter_map(|zone| parse_zone(zone).ok()).collect();
    let zone = zones.first().cloned();
    let address = match &dns {
        Dns::Openshift(operator) => openshift::dns_address(operator),
        _ => cluster::dns_address(caller).await?,
    };
    let (problems, remedy) = match (installed, dns) {
        (None, _) if is_wired => lone(
            "The cluster's DNS is wired to slicedns, which isn't running, so lookups wait or fail.",
            Some(Remedy::Unwire),
        ),
        (None, _) => (Vec::new(), None),
        (Some(_), Dns::Unknown(cause)) => lone(
            &format!(
                "The cluster's DNS isn't recognised, so its wiring wasn't checked: {cause}. Give its Corefile to `slicedns wiring --corefile`."
            ),
            None,
        ),
        (Some(installed), _) if zone.is_some() && !zones.contains(&installed.zone) => lone(
            &format!(
                "slicedns serves the zone {}, but the cluster's is {}.",
                installed.zone, zones[0]
            ),
            zone.clone().map(Remedy::ServeZone),
        ),
        (Some(installed), Dns::Openshift(_)) if !is_wired && installed.fallback.is_empty() => lone(
            "The cluster's DNS isn't wired, and on OpenShift that takes a standby.",
            Some(Remedy::RunStandby),
        ),
        (Some(installed), dns) if !is_wired => {
            let standby = installed.fallback.first().filter(|_| matches!(dns, Dns::Openshift(_)));
            let flags = flag("server", installed.servers.first())
                + &match standby {
                    Some(_) => flag("standby", standby),
                    None => service_flag(&installed.services, Form::View),
                };
            lone(
                "The cluster's DNS isn't wired, so no lookup reaches slicedns.",
                Some(Remedy::Wire(flags)),
            )
        }
        (Some(installed), Dns::Openshift(operator)) => {
            let wiring = wiring_in_operator(operator, installed);
            problems(caller, wiring, &DnsPods::default(), installed).await
        }
        (Some(installed), Dns::Coredns(pods, input)) => {
            let wiring = wiring_in_corefile(*input, pods.version());
            problems(caller, wiring, &pods, installed).await
        }
    };
    Ok(Inspection { platform, is_wired, zone, address, problems, remedy })
}

fn lone(problem: &str, remedy: Option<Remedy>) -> (Vec<String>, Option<Remedy>) {
    (vec![problem.into()], remedy)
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
fn wiring_in_corefile(input: Input, version: Option<Version>) -> Result<Wiring, String> {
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
    Ok(wiring)
}

fn wiring_in_operator(operator: Value, installed: &Installed) -> Result<Wiring, String> {
    let entry = openshift::entry(&operator).ok_or(UNREADABLE)?;
    let zones: Vec<String> = items(&entry["zones"]).map(|zone| text(zone).into()).collect();
    let upstreams = items(&entry["forwardPlugin"]["upstreams"]).map(text);
    let mut servers: Vec<SocketAddr> = upstreams.filter_map(|it| it.parse().ok()).collect();
    let standby = servers.pop_if(|last| installed.fallback.contains(last));
    let wiring = from_zones(Platform::Openshift, servers, &zones, None).ok_or(UNREADABLE)?;
    Ok(Wiring { standby, operator: Some(operator), ..wiring })
}

/// Whether the present wiring does what we would print today for the same choices.
fn is_current(wiring: &Wiring) -> bool {
    match &wiring.fit {
        Some(fit) => fit.input.present.does_the_same_as(&corefile::blocks(wiring)),
        None => openshift::is_current(wiring),
    }
}

const UNREADABLE: &str = "The wiring isn't one that `slicedns wiring` prints; wire again.";

fn from_zones(
    platform: Platform,
    mut servers: Vec<SocketAddr>,
    zones: &[String],
    pattern: Option<&str>,
) -> Option<Wiring> {
    servers.dedup();
    let first = zones.first()?;
    let (form, zone, (services, namespaces)) = match (pattern, first.strip_prefix("svc.")) {
        (Some(pattern), zone) => {
            (Form::View, zone.unwrap_or(first), corefile::read_pattern(pattern)?)
        }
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
    found: Result<Wiring, String>,
    pods: &DnsPods,
    installed: &Installed,
) -> (Vec<String>, Option<Remedy>) {
    let mut wiring = match found {
        Ok(wiring) => wiring,
        Err(problem) => return (vec![problem], None),
    };
    if wiring.form == Form::AllServices
        && !installed.services.is_empty()
        && installed.fallback.is_empty()
    {
        let problem = format!(
            "The wiring hands over every Service, but slicedns serves only {}, and has no running standby to relay the others to, so their names fail.",
            joined(&installed.services)
        );
        return (vec![problem], Some(Remedy::RunStandby));
    }
    let mut problems = disagreements(&wiring, installed);
    if wiring.should_take_pod_ranges() {
        // Ranges that we can't learn are no finding: the owner may well have given the right ones.
        let mut ranges =
            cluster::pod_ranges(caller, wiring.platform, pods).await.unwrap_or_default();
        let covered = IpNet::aggregate(&wiring.pod_cidrs);
        ranges.retain(|range| !covered.iter().any(|ours| ours.contains(range)));
        if !ranges.is_empty() {
            problems.push(format!("The wiring leaves out reverse lookups in the Pod range {}, by which etcd checks its peers; wire again.", joined(&ranges)));
        }
        wiring.pod_cidrs.extend(ranges);
    }
    let remedy = (!problems.is_empty()).then(|| Remedy::Wire(flags_to_mend(&wiring, installed)));
    (problems, remedy)
}

fn disagreements(wiring: &Wiring, installed: &Installed) -> Vec<String> {
    let mut problems = Vec::new();
    let strays: Vec<_> =
        wiring.servers.iter().filter(|it| !installed.servers.contains(it)).collect();
    if !strays.is_empty() {
        problems.push(format!("The wiring sends queries to {}, but slicedns answers at {}; wire again with that --server.", joined(&strays), joined(&installed.servers)));
    }
    if wiring.zone != installed.zone {
        problems.push(format!(
            "The wiring hands over the zone {}, but slicedns serves {}; wire again.",
            wiring.zone, installed.zone
        ));
    }
    // A stray address may be a former standby, and then we can't tell what was chosen.
    if strays.is_empty() {
        problems.extend(service_disagreements(wiring, installed));
        if !is_current(wiring) {
            problems.push("The wiring is outdated: slicedns, CoreDNS or its configuration has changed since it was made; wire again.".into());
        }
    }
    problems
}

fn service_disagreements(wiring: &Wiring, installed: &Installed) -> Vec<String> {
    let mut problems = Vec::new();
    if installed.services.is_empty() || wiring.form == Form::AllServices {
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::tools::wiring::default_services;

    const WIRED: &str =
        include_str!("../../../tests/it/compatibility/corefile-0.2.0/wired.Corefile");
    const OLDEST: &str = include_str!("../../../tests/it/compatibility/0.1.0/wiring.txt");

    fn installed() -> Installed {
        Installed {
            servers: vec!["172.30.0.53:53".parse().unwrap()],
            fallback: vec!["172.30.0.54:53".parse().unwrap()],
            services: default_services(true),
            zone: "cluster.local".parse().unwrap(),
        }
    }

    /// What `wiring` prints today for the choices in `corefile`.
    fn rewired(corefile: &str) -> String {
        found_in(corefile, "1.13.1").unwrap().render()
    }

    fn found_in(corefile: &str, version: &str) -> Result<Wiring, String> {
        wiring_in_corefile(Input::new(corefile, false).unwrap(), version.parse().ok())
    }

    #[track_caller]
    fn expect(wiring: &Wiring, installed: &Installed, causes: &[&str]) {
        let problems = disagreements(wiring, installed);
        assert_eq!(problems.len(), causes.len(), "{problems:?}");
        assert!(problems.iter().zip(causes).all(|(it, cause)| it.contains(cause)), "{problems:?}");
    }

    #[test]
    fn a_wiring_is_outdated_when_it_does_something_else_than_todays() {
        let stock = ".:53 {\nkubernetes cluster.local\n}";
        let oldest = |case| {
            format!(
                "{}{stock}",
                OLDEST.split("$ wiring").nth(case).unwrap().split_once('\n').unwrap().1
            )
        };
        let current = rewired(WIRED);
        for (corefile, version, causes) in [
            (current.clone(), "1.13.1", &[][..]),
            (current.clone(), "unknown", &[]),
            (current.replace("cache 30", "acl"), "1.13.1", &["outdated"]),
            (found_in(WIRED, "1.11.3").unwrap().render(), "unknown", &[]),
            (found_in(WIRED, "1.11.3").unwrap().render(), "1.13.1", &["outdated"]),
            (WIRED.into(), "1.13.1", &["outdated"]),
            (oldest(1), "1.13.1", &["serves etcd-client, etcd-client-*, which", "outdated"]),
            (rewired(&oldest(2)), "1.13.1", &["serves etcd-client, which"]),
            (rewired(&oldest(4)), "1.13.1", &[]),
        ] {
            expect(&found_in(&corefile, version).unwrap(), &installed(), causes);
        }
        let refusal = found_in(&current.replace("cache 30", "dnssec"), "1.13.1").err().unwrap();
        assert!(refusal.contains("`dnssec`"), "{refusal}");
    }

    #[test]
    fn a_wiring_is_compared_with_the_server() {
        let narrowed = rewired(WIRED).replace("[.][^.]+[.]svc", "[.](a|b)[.]svc");
        let wiring = found_in(&narrowed, "1.13.1").unwrap();
        assert!(!wiring.should_take_pod_ranges());
        let serving = |patterns: &[&str]| Installed {
            services: patterns.iter().map(|pattern| pattern.parse().unwrap()).collect(),
            ..installed()
        };
        expect(&wiring, &serving(&[]), &[]);
        expect(
            &wiring,
            &serving(&["etcd-discovery*"]),
            &["over etcd-client, etcd-client-*,", "serves etcd-discovery*"],
        );
        let moved = Installed { servers: vec!["172.30.0.9:53".parse().unwrap()], ..installed() };
        expect(&wiring, &moved, &["to 172.30.0.53:53, but slicedns answers at 172.30.0.9:53"]);
        assert_eq!(
            flags_to_mend(&wiring, &Installed { services: serving(&["kafka*"]).services, ..moved }),
            " --server 172.30.0.9:53 --service 'kafka*' --namespace 'a,b' --pod-cidr 10.128.0.0/14"
        );
        let renamed = Installed { zone: "fleet.example".parse().unwrap(), ..installed() };
        expect(&wiring, &renamed, &["serves fleet.example"]);
    }

    #[test]
    fn openshifts_entry_is_compared_too() {
        let [server, standby] = ["172.30.0.53:53", "172.30.0.54:53"];
        for (upstreams, ttl, causes) in [
            (json!([server, server, standby]), "1s", &[][..]),
            (json!([server, standby]), "1s", &["outdated"]),
            (json!([server, server, standby]), "0s", &["outdated"]),
            (json!([server, server, "172.30.0.9:53"]), "1s", &["to 172.30.0.9:53"]),
        ] {
            let entry = json!({
                "name": "slicedns", "zones": ["svc.cluster.local", "in-addr.arpa", "ip6.arpa"],
                // The API server fills in the defaults.
                "forwardPlugin": {"policy": "Sequential", "upstreams": upstreams, "protocolStrategy": ""},
            });
            let cache = json!({"positiveTTL": ttl, "negativeTTL": ttl});
            let operator = json!({"spec": {"servers": [entry], "cache": cache}});
            expect(&wiring_in_operator(operator, &installed()).unwrap(), &installed(), causes);
        }
    }
}
