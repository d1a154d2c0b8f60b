//! A real CoreDNS, as a forwarder in front of slicedns or as the peer to compare with.

use std::fs;
use std::net::SocketAddr;
use std::path::Path;

use tempfile::NamedTempFile;

use super::cluster::Cluster;
use super::dns::Dns;
use super::process::{Process, run};
use super::{ports, programs, shipped};

pub struct CoreDns {
    pub addr: SocketAddr,
    pub process: Process,
    corefile: NamedTempFile,
}

impl CoreDns {
    /// Runs `config/Corefile` with only its two ports changed.
    pub fn forwarding_to(slicedns: SocketAddr) -> Self {
        let corefile =
            fs::read_to_string(shipped("config/Corefile")).expect("read config/Corefile");
        // Otherwise the test would talk to whatever holds the default ports.
        assert!(
            corefile.contains(":1054") && corefile.contains("127.0.0.1:1053"),
            "config/Corefile no longer has the ports that the tests replace"
        );
        let addr = ports::free();
        let corefile = corefile
            .replace("127.0.0.1:1053", &slicedns.to_string())
            .replace(":1054", &format!(":{}", addr.port()));
        Self::start(addr, &corefile)
    }

    /// Runs the `kubernetes` plugin as a cluster would, but with no cache and no upstream.
    pub fn watching(cluster: &Cluster) -> Self {
        Self::watching_with(&cluster.kubeconfig())
    }

    pub fn watching_with(kubeconfig: &Path) -> Self {
        let addr = ports::free();
        let port = addr.port();
        let corefile = format!(
            ".:{port} {{
                bind 127.0.0.1
                kubernetes cluster.local in-addr.arpa ip6.arpa {{
                    kubeconfig \"{}\" test
                    pods insecure
                }}
            }}",
            kubeconfig.display()
        );
        let coredns = Self::start(addr, &corefile);
        // It turns denials into SERVFAIL until its watches have synced.
        coredns.udp().eventually("absent.default.svc.cluster.local A", "NXDOMAIN");
        coredns
    }

    /// Runs any Corefile that listens on `addr`.
    pub fn start(addr: SocketAddr, text: &str) -> Self {
        let corefile = NamedTempFile::new().expect("create a Corefile");
        fs::write(&corefile, text).expect("write the Corefile");
        let process =
            Process::spawn(programs::command("coredns").arg("-conf").arg(corefile.path()));
        for dns in [Dns::tcp(addr), Dns::udp(addr)] {
            process.wait_until_ready(|| dns.try_ask("dns-version.cluster.local TXT"));
        }
        Self { addr, process, corefile }
    }

    /// Such as `1.8.4`.
    pub fn version() -> String {
        let banner = run(programs::command("coredns").arg("-version")).stdout;
        let version = banner.split_whitespace().find_map(|word| word.strip_prefix("CoreDNS-"));
        version.expect("CoreDNS's version").to_owned()
    }

    pub fn udp(&self) -> Dns {
        Dns::udp(self.addr)
    }

    pub fn tcp(&self) -> Dns {
        Dns::tcp(self.addr)
    }
}
