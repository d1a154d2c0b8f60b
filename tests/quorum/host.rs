//! The network namespaces that `scripts/quorum` makes. Each stands for a Pod's network.

use std::env;
use std::ffi::OsStr;
use std::net::Ipv4Addr;
use std::process::Command;

use crate::support::process::run;
use crate::support::programs;

/// The namespace with the bridge, where the test, the management cluster and DNS run.
pub const HUB: Ipv4Addr = Ipv4Addr::new(10, 99, 0, 1);
pub const POD_NETWORK: &str = "10.99.0.0/24";

#[derive(Clone, Copy)]
pub struct Host(pub usize);

impl Host {
    /// Hosts 0 to 2 hold one generation of etcd's Pods, and hosts 3 to 5 another.
    pub const FIRST: Self = Self(0);
    pub const SPARE: Self = Self(3);
    pub const API_SERVER: Self = Self(6);

    pub fn address(self) -> Ipv4Addr {
        Ipv4Addr::new(10, 99, 0, 10 + self.0 as u8)
    }

    /// Runs a program here, with a Pod's resolv.conf.
    pub fn command(self, program: impl AsRef<OsStr>) -> Command {
        let mut command = programs::command("ip");
        command.args(["netns", "exec", &self.namespace()]).arg(program);
        command
    }

    /// Until this is called, and once the result is dropped, the host is silent like a dead Pod.
    pub fn connect(self) -> Connected {
        self.route("add");
        Connected(self)
    }

    fn namespace(self) -> String {
        format!("{}-{}", env::var("QUORUM_HOSTS").expect("run scripts/quorum"), self.0)
    }

    fn route(self, verb: &str) {
        let route = ["route", verb, POD_NETWORK, "dev", "eth0"];
        succeed(programs::command("ip").arg("-n").arg(self.namespace()).args(route));
    }
}

pub struct Connected(pub Host);

impl Drop for Connected {
    fn drop(&mut self) {
        self.0.route("delete");
    }
}

/// Runs a command that must succeed, and returns its output.
pub fn succeed(command: &mut Command) -> String {
    let finished = run(command);
    assert!(finished.status.success(), "{command:?}: {finished:?}");
    finished.stdout
}
