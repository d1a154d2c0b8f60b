//! A reader's shell, in which every address that a command would dial is one of the test's servers.

use std::net::SocketAddr;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;

use super::examples::Example;
use crate::support::process::{Process, run};
use crate::support::slicedns::{self, Slicedns};
use crate::support::{ports, programs, shipped, wait};
use crate::{ETCD_0, ETCD_0_ANSWER};

/// The manual's addresses for the cluster's DNS and for the standby.
const CLUSTER_DNS: &str = "172.30.0.10";
const STANDBY: &str = "172.30.0.54";

pub struct Shell<'a> {
    /// Both the working folder and `HOME`.
    folder: TempDir,
    replica: &'a Slicedns,
    cluster: Option<Surroundings>,
}

/// The cluster around the replica.
pub struct Surroundings {
    pub kubeconfig: PathBuf,
    /// The cluster's DNS before it is wired to slicedns. It also serves as the standby.
    pub stock_dns: SocketAddr,
    pub wired_dns: SocketAddr,
}

impl<'a> Shell<'a> {
    pub fn new(replica: &'a Slicedns, cluster: Option<Surroundings>) -> Self {
        let folder = TempDir::new().unwrap();
        for name in ["config", "deploy"] {
            symlink(shipped(name), folder.path().join(name)).unwrap();
        }
        let bin = folder.path().join("bin");
        fs::create_dir(&bin).unwrap();
        symlink(slicedns::command().get_program(), bin.join("slicedns")).unwrap();
        if cluster.is_some() {
            symlink(programs::command("kubectl").get_program(), bin.join("kubectl")).unwrap();
        }
        Self { folder, replica, cluster }
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Runs the commands, each of which must succeed and print what the manual shows. Returns all
    /// that they printed.
    pub fn run_all(&self, examples: &[Example]) -> String {
        examples.iter().map(|example| self.run(example)).collect()
    }

    fn run(&self, example: &Example) -> String {
        let line = self.on_loopback(&example.command);
        println!("$ {line}");
        let words: Vec<_> = line.split_whitespace().collect();
        let printed = match words[..] {
            ["slicedns", "serve", ..] => self.serve(&words[1..]),
            ["slicedns", "backfill", ..] if !words.contains(&"--withdraw") => {
                self.backfill(&words[1..])
            }
            _ => {
                let end = run(self.within(programs::command("bash")).args(["-euc", &line]));
                assert!(end.status.success(), "{example:?}: {end:?}");
                end.stdout
            }
        };
        if let Some(shown) = &example.shown {
            assert_eq!(printed.trim_end(), shown.trim_end(), "{}", example.command);
        }
        printed
    }

    /// It never ends by itself, so it passes once it answers.
    fn serve(&self, args: &[&str]) -> String {
        let server = Slicedns::start(self.within(slicedns::command()).args(args));
        server.udp().expect(ETCD_0, ETCD_0_ANSWER);
        server.process.stdout()
    }

    /// It never ends by itself, so it passes once it has synced.
    fn backfill(&self, args: &[&str]) -> String {
        let admin = ports::free();
        let mut command = self.within(slicedns::command());
        command.args(args).arg(format!("--admin-listen={admin}"));
        // It has no DNS port, and only its admin port is asked.
        let backfill = Slicedns { addr: admin, admin, process: Process::spawn(&mut command) };
        backfill.await_status(wait::CHANGE, "/readyz", 200);
        backfill.process.stdout()
    }

    fn within(&self, mut command: Command) -> Command {
        let inherited = env::var_os("PATH").unwrap_or_default();
        let folders = [self.folder().join("bin")].into_iter().chain(env::split_paths(&inherited));
        command.env("PATH", env::join_paths(folders).unwrap());
        command.env("HOME", self.folder());
        command.envs(self.cluster.iter().map(|cluster| ("KUBECONFIG", &cluster.kubeconfig)));
        command.current_dir(self.folder());
        command
    }

    /// Replaces the manual's addresses and placeholders, and names the replica wherever the command
    /// would use a default address.
    fn on_loopback(&self, command: &str) -> String {
        let Slicedns { addr, admin, .. } = self.replica;
        let cluster = || self.cluster.as_ref().expect("a cluster, for this command");
        let with_flags = |command: &str, start: &str, flags: String| {
            command.replacen(start, &format!("{start} {flags}"), 1)
        };
        let words: Vec<_> = command.split_whitespace().collect();
        let line = match words[..] {
            // It only prints its addresses.
            ["slicedns", "wiring", ..] => return command.into(),
            ["slicedns", "explain", ..] if words.contains(&"--from-file") => command.into(),
            ["slicedns", subcommand @ ("explain" | "status"), ..] => {
                with_flags(command, subcommand, format!("--admin={admin}"))
            }
            ["slicedns", "verify", ..] => with_flags(command, "verify", format!("--admin={admin}"))
                .replace(CLUSTER_DNS, &cluster().wired_dns.to_string()),
            ["slicedns", "diff", ..] => {
                with_flags(command, "diff", format!("--admin={admin} --server={addr}"))
                    .replace(CLUSTER_DNS, &cluster().stock_dns.to_string())
                    // A sweep of the whole pod network takes minutes.
                    .replace("10.128.0.0/14", "10.128.0.0/28")
            }
            ["slicedns", "serve", ..] => command.replace(STANDBY, &cluster().stock_dns.to_string()),
            ["dig", ..] => {
                let without_server = command.replace(" @127.0.0.1 -p 1053", "");
                assert!(!without_server.contains('@'), "{command} names an unknown server");
                with_flags(&without_server, "dig", format!("@{} -p {}", addr.ip(), addr.port()))
            }
            _ => command.replace("NAMESPACE", "clusters-demo").replace("ACCOUNT", "etcd"),
        };
        self.expect_only_our_servers(&line);
        line
    }

    /// A new example with another address must fail here, and not dial it.
    fn expect_only_our_servers(&self, line: &str) {
        let mut ours = vec![self.replica.addr, self.replica.admin];
        ours.extend(self.cluster.iter().flat_map(|cluster| [cluster.stock_dns, cluster.wired_dns]));
        let words: Vec<_> = line.split([' ', '=']).collect();
        for pair in words.windows(2) {
            if ["--admin", "--against", "--canary", "--fallback", "--server"].contains(&pair[0]) {
                let is_ours = pair[1].parse().is_ok_and(|address| ours.contains(&address));
                assert!(is_ours, "{line} would dial {}", pair[1]);
            }
        }
    }
}
