//! The reader's shell: it runs the page's blocks one at a time, and keeps its variables.

use std::net::SocketAddr;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::{env, fs};

use tempfile::TempDir;

use crate::support::cluster::Cluster;
use crate::support::process::{Finished, Process};
use crate::support::{ports, programs, shipped, wait};

/// The shell blocks under a heading of docs/deploy.md.
#[track_caller]
pub fn blocks<const COUNT: usize>(heading: &str) -> [String; COUNT] {
    let page = fs::read_to_string(shipped("docs/deploy.md")).unwrap();
    let section = page.split("\n## ").find(|section| section.lines().next() == Some(heading));
    let starts = section.expect(heading).split("```sh\n").skip(1);
    let blocks: Vec<_> = starts.map(|rest| rest.split("```").next().unwrap().to_owned()).collect();
    blocks.try_into().expect("as many blocks as the test runs")
}

/// What stands in for the page's addresses.
#[derive(Clone, Copy)]
pub struct Addresses {
    pub replica: SocketAddr,
    pub standby: SocketAddr,
    /// Where the cluster's CoreDNS listens.
    pub coredns: SocketAddr,
    /// Where its clients reach it.
    pub cluster_dns: SocketAddr,
}

pub struct Shell<'a> {
    cluster: &'a Cluster,
    folder: TempDir,
    pub replica_admin: Option<SocketAddr>,
    pub addresses: Addresses,
}

impl<'a> Shell<'a> {
    pub fn new(cluster: &'a Cluster, addresses: Addresses) -> Self {
        let folder = TempDir::new().unwrap();
        symlink(shipped("deploy"), folder.path().join("deploy")).unwrap();
        fs::write(folder.path().join("variables"), "").unwrap();
        Self { cluster, folder, replica_admin: None, addresses }
    }

    #[track_caller]
    pub fn run(&self, block: &str) -> String {
        let end = self.try_run(block);
        assert!(end.status.success(), "{block}{}{}", end.stdout, end.stderr);
        end.stdout
    }

    pub fn try_run(&self, block: &str) -> Finished {
        let script = format!(
            "source ./variables\ntrap 'declare -p IMAGE SCOPE CHECK COREDNS >variables 2>/dev/null || true' EXIT\n{}",
            self.on_loopback(block)
        );
        let helm = programs::command("helm");
        let first = [
            shipped("tests/it/real_cluster/deploy/manual/shims"),
            self.folder.path().join(".cargo/bin"),
            Path::new(helm.get_program()).parent().unwrap().into(),
        ];
        let inherited = env::var_os("PATH").unwrap_or_default();
        let path = env::join_paths(first.into_iter().chain(env::split_paths(&inherited)));

        let mut bash = programs::command("bash");
        bash.current_dir(&self.folder).args(["-euo", "pipefail", "-c", &script]);
        bash.env("PATH", path.unwrap()).env("HOME", self.folder.path());
        bash.env("KUBECONFIG", self.cluster.kubeconfig());
        bash.env("REAL_KUBECTL", programs::command("kubectl").get_program());
        bash.env("REAL_SLICEDNS", env!("CARGO_BIN_EXE_slicedns"));
        bash.env("REPLICA_DNS", self.addresses.replica.to_string());
        bash.envs(self.replica_admin.map(|admin| ("REPLICA_ADMIN", admin.to_string())));
        let bash = Process::spawn(&mut bash);
        wait::within(wait::STARTUP, block, || bash.exit_status().ok_or("it is still running"));
        bash.finish()
    }

    /// A Service's `clusterIP=` stays, since nothing dials it.
    fn on_loopback(&self, block: &str) -> String {
        let Addresses { replica, standby, coredns, cluster_dns } = self.addresses;
        let ports = format!("--port {} --fallback-port {}", coredns.port(), ports::free().port());
        let block = block
            .replace("--corefile -", &format!("--corefile - {ports}"))
            .replace("--server 172.30.0.53", &format!("--server {replica}"))
            .replace("--standby 172.30.0.54", &format!("--standby {standby}"))
            .replace("172.30.0.10", &cluster_dns.to_string())
            .replace("172.30.0.0/16", "172.30.0.48/28")
            .replace("10.128.0.0/14", "10.128.0.0/28");
        assert!(!block.contains("--against 172."), "{block}");
        block
    }
}
