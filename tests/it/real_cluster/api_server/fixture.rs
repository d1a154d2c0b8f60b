//! A headless Service that is one test's own, and ways to watch slicedns serve it.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use crate::support::cluster::Cluster;
use crate::support::http_relay::{HttpRelay, Verb};
use crate::support::objects::{Service, Slice};
use crate::support::slicedns::{self, Slicedns};
use crate::support::tcp_relay::TcpRelay;
use crate::support::{cluster, wait};

pub const SLICES: &str = "endpointslices";
/// How soon answers must be right once the API server is back.
pub const CATCH_UP: Duration = Duration::from_secs(15);
/// By when a check has begun and ended, and its watch has been replaced.
pub const NEXT_CHECK: Duration = Duration::from_secs(50);

/// A Service's name. Its member `mN` has the address 10.0.0.N, in a slice of its own.
#[derive(Clone, Copy)]
pub struct Headless(&'static str);

impl Headless {
    pub fn create(cluster: &Cluster, name: &'static str, members: &[u8]) -> Self {
        cluster.create(Service::headless("default", name));
        for &member in members {
            cluster.create(Self(name).slice(member));
        }
        Self(name)
    }

    pub fn slice(self, member: u8) -> Slice {
        let hostname = format!("m{member}");
        Slice::controller("default", self.0, &hostname)
            .member(&hostname, &format!("10.0.0.{member}"))
    }

    /// Serves this Service alone, so that other tests' objects don't count.
    pub fn serve(self, kubeconfig: &Path) -> Command {
        let mut command = slicedns::serve();
        command.arg("--kubeconfig").arg(kubeconfig).args(["--service", self.0]);
        command
    }

    pub fn question(self, member: u8) -> String {
        format!("m{member}.{}.default.svc.cluster.local A", self.0)
    }

    pub fn answer(self, member: u8) -> String {
        format!("m{member}.{}.default.svc.cluster.local. 5 IN A 10.0.0.{member}", self.0)
    }

    #[track_caller]
    pub fn expect(self, slicedns: &Slicedns, member: u8) {
        slicedns.udp().expect(&self.question(member), &self.answer(member));
    }

    /// Waits until the Service's name has just these members.
    #[track_caller]
    pub fn wait_for(self, slicedns: &Slicedns, members: &[u8], limit: Duration) {
        let name = format!("{}.default.svc.cluster.local", self.0);
        let records: Vec<_> =
            members.iter().map(|member| format!("{name}. 5 IN A 10.0.0.{member}")).collect();
        let started = Instant::now();
        wait::within(limit, &format!("{name} to have {members:?}"), || {
            let reply = slicedns.udp().try_ask(&format!("{name} A")).map_err(|e| e.to_string())?;
            (reply.to_string() == records.join("\n")).then_some(()).ok_or(reply.to_string())
        });
        println!("{name} had {members:?} after {:.1?}", started.elapsed());
    }
}

pub fn kubeconfig_through(relay: &TcpRelay, cluster: &Cluster) -> std::path::PathBuf {
    let name = format!("relay-{}", relay.addr.port());
    cluster.write_kubeconfig(&name, relay.addr, cluster::READER_TOKEN)
}

/// Waits until /readyz is 503 with this text, and returns its body.
#[track_caller]
pub fn wait_until_unready_with(slicedns: &Slicedns, text: &str) -> String {
    wait::within(wait::CHANGE * 2, &format!("/readyz to say {text:?}"), || {
        match slicedns.try_get("/readyz") {
            Ok(response) if response.status == 503 && response.body.contains(text) => {
                Ok(response.body)
            }
            other => Err(format!("{other:?}")),
        }
    })
}

/// Waits until `read` gives at least `least`, more slowly than `wait` polls: a scrape has a cost.
#[track_caller]
pub fn wait_for_metric(least: f64, read: impl Fn() -> f64) {
    wait::within(wait::STARTUP, &format!("a metric to reach {least}"), || {
        let value = read();
        if value >= least {
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(100));
        Err(value)
    });
}

/// Of the watch on slices, as are the next two.
pub fn errors(slicedns: &Slicedns, reason: &str) -> f64 {
    let labels = [("watch", SLICES), ("reason", reason)];
    slicedns.metric("slicedns_watch_errors_total", &labels).expect("the error count")
}

pub fn relists(slicedns: &Slicedns) -> f64 {
    slicedns.metric("slicedns_watch_relists_total", &[("watch", SLICES)]).expect("the relist count")
}

pub fn staleness(slicedns: &Slicedns) -> f64 {
    slicedns.metric("slicedns_watch_staleness_seconds", &[("watch", SLICES)]).expect("staleness")
}

/// It is checked every 30 s.
#[track_caller]
pub fn wait_until_current(slicedns: &Slicedns) {
    wait::within(NEXT_CHECK, "the watch to be current", || {
        let seconds = staleness(slicedns);
        if seconds < 10.0 { Ok(()) } else { Err(seconds) }
    });
}

/// How many watches on slices were asked for, probes aside.
pub fn long_watches(relay: &HttpRelay) -> usize {
    relay.requests(|request| request.is(Verb::Watch, SLICES) && !request.is_probe()).len()
}
