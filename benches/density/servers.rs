//! The servers that race, each on the server's core with one worker.

use std::fmt::Write;
use std::fs;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use clap::ValueEnum;
use hickory_proto::rr::Name;
use nix::sys::signal::Signal::SIGTERM;
use serde::Serialize;
use tempfile::TempDir;

use crate::fleet::{Fleet, Member};
use crate::machine::{self, on_server_core};
use crate::planes::{Plane, SELF_REGISTERED};
use crate::questions::{Check, full_name};
use crate::support::coredns::CoreDns;
use crate::support::dns::Dns;
use crate::support::process::{self, Process};
use crate::support::slicedns::{self, Slicedns};
use crate::support::{ports, programs};

/// Where queries come from. The wiring leaves those from 127.0.0.1 to stock CoreDNS.
pub const CLIENT: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 2);
const CHART_SERVICES: &str = "--service=etcd-discovery,etcd-discovery-*,etcd-client,etcd-client-*";
const CHART_PODS: &str = "--pod-selector=statefulset.kubernetes.io/pod-name";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, ValueEnum)]
pub enum Kind {
    WholeZone,
    EtcdOnly,
    EtcdAndPods,
    /// With the flags of the chart's defaults.
    Chart,
    /// `Chart`, with hickory-server's UDP listener in place of our loop.
    ChartOnHickory,
    /// `Chart` for a fleet with no shards, so that the API server can filter by name.
    ExactNames,
    CoreDns,
    CoreDnsCached,
    Knot,
    Nsd,
    Echo,
    /// `CoreDnsCached` with the default wiring, in front of `Chart`.
    WholePath,
    /// Cached, and blind to self-registered slices, as if nobody wrote them.
    CoreDnsStock,
}

impl Kind {
    pub const RACERS: [Self; 11] = [
        Self::WholeZone,
        Self::EtcdOnly,
        Self::EtcdAndPods,
        Self::Chart,
        Self::ChartOnHickory,
        Self::CoreDns,
        Self::CoreDnsCached,
        Self::Knot,
        Self::Nsd,
        Self::Echo,
        Self::WholePath,
    ];

    pub fn label(self) -> &'static str {
        match self {
            Self::WholeZone => "slicedns, whole zone",
            Self::EtcdOnly => "slicedns, etcd only",
            Self::EtcdAndPods => "slicedns, etcd and Pods",
            Self::Chart => "slicedns, as the chart runs it",
            Self::ChartOnHickory => "slicedns on hickory-server",
            Self::ExactNames => "slicedns, with exact Service names",
            Self::CoreDns => "CoreDNS",
            Self::CoreDnsCached => "CoreDNS with cache",
            Self::Knot => "Knot",
            Self::Nsd => "NSD",
            Self::Echo => "UDP echo",
            Self::WholePath => "CoreDNS wired to slicedns",
            Self::CoreDnsStock => "stock CoreDNS",
        }
    }

    /// Whether it is slicedns as users run it on Linux, and so is held to the targets.
    pub fn is_ours(self) -> bool {
        matches!(self, Self::WholeZone | Self::EtcdOnly | Self::EtcdAndPods | Self::Chart)
    }

    pub fn watches(self) -> bool {
        !matches!(self, Self::Knot | Self::Nsd | Self::Echo)
    }

    pub fn check(self) -> Check {
        match self {
            Self::EtcdOnly
            | Self::EtcdAndPods
            | Self::Chart
            | Self::ChartOnHickory
            | Self::ExactNames => Check::MissesRefused,
            Self::Echo => Check::Echo,
            _ => Check::Strict,
        }
    }
}

pub struct Server {
    pub kind: Kind,
    pub addr: SocketAddr,
    /// From its start to its first answers.
    pub sync_seconds: f64,
    /// What the API server and its etcd spent meanwhile.
    pub api_cpu_seconds: f64,
    pub slicedns: Option<Slicedns>,
    peer: Option<Process>,
    _dir: TempDir,
}

impl Server {
    pub fn start(kind: Kind, fleet: &Fleet) -> Self {
        let dir = TempDir::new().unwrap();
        let free = ports::free();
        if matches!(kind, Kind::Knot | Kind::Nsd) {
            write_zones(dir.path(), fleet);
        }
        let api_cpu_before = fleet.api_cpu_seconds();
        let started = Instant::now();
        let slicedns = slicedns_flags(kind).map(|flags| {
            let mut serve = slicedns::serve();
            serve.arg("--kubeconfig").arg(fleet.cluster.kubeconfig());
            Slicedns::spawn(&mut on_server_core(
                serve.args(["--workers=1", "--lameduck=0"]).args(flags),
            ))
        });
        let upstream = slicedns.as_ref().map(|slicedns| slicedns.addr);
        let peer = peer_command(kind, fleet, free, upstream, dir.path());
        let peer = peer.map(|command| Process::spawn(&mut on_server_core(&command)));
        let addr = upstream.filter(|_| peer.is_none()).unwrap_or(free);
        let mut server =
            Self { kind, addr, sync_seconds: 0.0, api_cpu_seconds: 0.0, slicedns, peer, _dir: dir };
        server.wait_until_synced(fleet);
        server.sync_seconds = started.elapsed().as_secs_f64();
        server.api_cpu_seconds = fleet.api_cpu_seconds() - api_cpu_before;
        server
    }

    /// CoreDNS answers while it syncs, but denies nothing until it has.
    fn wait_until_synced(&self, fleet: &Fleet) {
        let last = fleet.members().last().unwrap();
        self.wait_until_answering(self.dns(), last);
        if let (Kind::WholePath, Some(slicedns)) = (self.kind, &self.slicedns) {
            // Either may answer for the other until both have synced.
            self.wait_until_answering(Dns::udp(self.addr), last);
            self.wait_until_answering(slicedns.udp(), last);
        }
    }

    fn wait_until_answering(&self, dns: Dns, last: Member) {
        self.processes().next().unwrap().wait_until_ready(|| {
            let [known, absent] = [full_name(last), format!("x{}", full_name(last))]
                .map(|name| dns.try_ask(&format!("{name} A")).map_err(|error| error.to_string()));
            let known = known?;
            let absent = absent?;
            let is_synced = !known.message.answers.is_empty() && absent.to_string() == "NXDOMAIN";
            (is_synced || self.kind == Kind::Echo).then_some(()).ok_or(format!("{known}, {absent}"))
        });
    }

    pub fn dns(&self) -> Dns {
        Dns::udp(self.addr).sending_from(CLIENT)
    }

    pub fn addresses(&self, member: Member) -> Vec<IpAddr> {
        let reply = self.dns().try_ask(&format!("{} A", full_name(member)));
        reply
            .iter()
            .flat_map(|reply| &reply.message.answers)
            .filter_map(|r| r.data.ip_addr())
            .collect()
    }

    pub fn is_right_alone(&self, fleet: &Fleet, member: Member) -> bool {
        self.addresses(member) == [fleet.address(member)]
    }

    fn processes(&self) -> impl Iterator<Item = &Process> {
        self.peer.iter().chain(self.slicedns.iter().map(|slicedns| &slicedns.process))
    }

    /// Over both processes of the whole path.
    pub fn total(&self, of: impl Fn(u32) -> f64) -> f64 {
        self.processes().map(|process| of(process.id())).sum()
    }

    /// What `work` returns, and the CPU time that the server used meanwhile.
    pub fn using_cpu<T>(&self, work: impl FnOnce() -> T) -> (T, f64) {
        let before = self.total(machine::cpu_seconds);
        (work(), self.total(machine::cpu_seconds) - before)
    }
}

impl Drop for Server {
    /// Killing NSD would leave its children.
    fn drop(&mut self) {
        if let Some(nsd) =
            self.peer.as_ref().filter(|peer| self.kind == Kind::Nsd && peer.exit_status().is_none())
        {
            nsd.signal(SIGTERM);
            nsd.finish();
        }
    }
}

fn slicedns_flags(kind: Kind) -> Option<&'static [&'static str]> {
    match kind {
        Kind::WholeZone => Some(&[]),
        Kind::EtcdOnly => Some(&["--service=etcd-discovery"]),
        Kind::EtcdAndPods => Some(&["--service=etcd-discovery", "--pod-selector=app=etcd"]),
        Kind::Chart | Kind::WholePath => Some(&[CHART_SERVICES, CHART_PODS]),
        Kind::ExactNames => Some(&["--service=etcd-discovery,etcd-client", CHART_PODS]),
        Kind::ChartOnHickory => Some(&[CHART_SERVICES, CHART_PODS, "--hickory-udp"]),
        _ => None,
    }
}

fn peer_command(
    kind: Kind,
    fleet: &Fleet,
    addr: SocketAddr,
    upstream: Option<SocketAddr>,
    dir: &Path,
) -> Option<Command> {
    let port = addr.port();
    let folder = dir.display();
    let kubeconfig = fleet.cluster.kubeconfig();
    let coredns = |plugins: String| {
        ("coredns", "-conf", format!(".:{port} {{\nbind 127.0.0.1\n{plugins}\n}}\n"))
    };
    let kubernetes = |options: &str, cache: &str| {
        coredns(format!(
            "kubernetes cluster.local in-addr.arpa ip6.arpa {{\nkubeconfig {kubeconfig:?} test\npods insecure\nttl 30\n{options}\n}}\n{cache}"
        ))
    };
    let (program, flags, config) = match kind {
        Kind::WholeZone
        | Kind::EtcdOnly
        | Kind::EtcdAndPods
        | Kind::Chart
        | Kind::ExactNames
        | Kind::ChartOnHickory => return None,
        Kind::Echo => {
            let mut echo = Command::new(std::env::current_exe().unwrap());
            echo.arg(format!("--echo={addr}"));
            return Some(echo);
        }
        Kind::CoreDns => kubernetes("", ""),
        Kind::CoreDnsCached => kubernetes("", "cache 30"),
        Kind::CoreDnsStock => kubernetes(
            &format!("labels endpointslice.kubernetes.io/managed-by notin ({SELF_REGISTERED})"),
            "cache 30",
        ),
        Kind::WholePath => {
            let (program, flags, stock) = kubernetes("", "cache 30");
            (program, flags, wired(&stock, upstream?, fleet, dir))
        }
        Kind::Knot => (
            "knotd",
            "-c",
            format!(
                "server:\n listen: 127.0.0.1@{port}\n rundir: {folder}\n udp-workers: 1\n tcp-workers: 1\n background-workers: 1\n\
             database:\n storage: {folder}\ntemplate:\n - id: default\n   storage: {folder}\n\
             zone:\n - domain: cluster.local\n - domain: 10.in-addr.arpa\n"
            ),
        ),
        Kind::Nsd => (
            "nsd",
            "-d -c",
            format!(
                "server:\n ip-address: 127.0.0.1@{port}\n server-count: 1\n username: \"\"\n database: \"\"\n rrl-ratelimit: 0\n\
             zonesdir: {folder}\n pidfile: pid\n xfrdfile: xfrd\n zonelistfile: zones\n xfrdir: {folder}\n\
             remote-control:\n control-enable: no\n\
             zone:\n name: cluster.local\n zonefile: %s.zone\nzone:\n name: 10.in-addr.arpa\n zonefile: %s.zone\n"
            ),
        ),
    };
    fs::write(dir.join("config"), config).unwrap();
    let mut command = programs::command(program);
    command.args(flags.split(' ')).arg(dir.join("config"));
    Some(command)
}

/// A Corefile with the wiring that `slicedns wiring` gives it by default.
fn wired(corefile: &str, slicedns: SocketAddr, fleet: &Fleet, dir: &Path) -> String {
    let path = dir.join("stock");
    fs::write(&path, corefile).unwrap();
    let version = CoreDns::version();
    let mut wiring = slicedns::command();
    wiring.args(["wiring", "coredns", "--coredns-version", &version]);
    wiring.arg(format!("--server={slicedns}")).arg("--corefile").arg(path);
    let numbers: Vec<u32> = version.split('.').filter_map(|part| part.parse().ok()).collect();
    if numbers[..] >= [1, 11, 4][..] {
        wiring.arg("--pod-cidr=10.0.0.0/8");
    } else {
        eprintln!("CoreDNS {version} is too old for the default wiring; using suffix zones");
        wiring.arg("--suffix").arg(format!("--fallback-port={}", ports::free().port()));
        wiring.args((0..fleet.planes).map(|n| format!("--namespace={}", Plane(n).namespace())));
    }
    let printed = process::run(&mut wiring);
    assert!(printed.status.success(), "{}", printed.stderr);
    printed.stdout
}

/// Only etcd's names.
fn write_zones(dir: &Path, fleet: &Fleet) {
    let apex = "$TTL 5\n@ SOA ns.dns.cluster.local. hostmaster.cluster.local. 1 7200 1800 86400 1\n@ NS ns.invalid.\n";
    let mut forward = apex.to_owned();
    let mut reverse = apex.to_owned();
    for member in fleet.members() {
        let name = full_name(member);
        let address = fleet.address(member);
        writeln!(forward, "{name}. A {address}").unwrap();
        writeln!(reverse, "{} PTR {name}.", Name::from(address)).unwrap();
    }
    fs::write(dir.join("cluster.local.zone"), forward).unwrap();
    fs::write(dir.join("10.in-addr.arpa.zone"), reverse).unwrap();
}
