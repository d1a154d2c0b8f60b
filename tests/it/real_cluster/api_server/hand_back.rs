//! A replica loses the API server, with or without the CoreDNS that its refusals reach.

use std::net::{Ipv6Addr, SocketAddr};
use std::path::Path;
use std::time::Duration;

use super::fixture::*;
use crate::support::cluster::{ADMIN_TOKEN, Cluster};
use crate::support::coredns::CoreDns;
use crate::support::dns::Dns;
use crate::support::objects::{Service, Slice};
use crate::support::process::run;
use crate::support::slicedns::{self, Slicedns};
use crate::support::tcp_relay::{Network, TcpRelay};
use crate::support::{ports, wait};

/// The 65 s until a watch counts as cut off, the grace of 20 s, and some slack.
const HAND_BACK: Duration = Duration::from_secs(110);
/// The last bytes of the member's addresses, by who answers.
const OURS: &[u8] = &[2];
const STOCKS: &[u8] = &[1, 2];

/// A member whose own slice has 10.0.0.2, while the controller still says 10.0.0.1.
struct Member(&'static str);

impl Member {
    fn create(cluster: &Cluster, service: &'static str) -> Self {
        cluster.create(Service::headless("default", service));
        cluster.create(Slice::controller("default", service, "a").member("m", "10.0.0.1"));
        cluster.create(Slice::self_registered("default", service, "m", "10.0.0.2"));
        Self(service)
    }

    fn serve(&self, kubeconfig: &Path, canary: SocketAddr, fallback: Option<&CoreDns>) -> Slicedns {
        let mut serve = slicedns::serve();
        serve.arg("--kubeconfig").arg(kubeconfig).args(["--service", self.0]);
        serve.arg(format!("--canary={canary}"));
        Slicedns::start(serve.args(fallback.map(|stock| format!("--fallback={}", stock.addr))))
    }

    /// A replica behind a forwarder that passes refusals on, as OpenShift's does.
    fn behind_a_forwarder(
        &self,
        kubeconfig: &Path,
        fallback: Option<&CoreDns>,
    ) -> (CoreDns, Slicedns) {
        let addr = ports::free();
        let replica = self.serve(kubeconfig, addr, fallback);
        let corefile =
            format!(".:{} {{\nbind 127.0.0.1\nforward . {}\n}}", addr.port(), replica.addr);
        let forwarder = CoreDns::start(addr, &corefile);
        await_two_rounds(&replica);
        (forwarder, replica)
    }

    fn is_at(&self, dns: &Dns, hosts: &[u8]) -> Result<(), String> {
        let name = format!("m.{}.default.svc.cluster.local", self.0);
        let reply = dns.try_ask(&format!("{name} A")).map_err(|error| error.to_string())?;
        let mut given: Vec<_> = reply.message.answers.iter().map(|r| r.data.to_string()).collect();
        given.sort();
        let wanted: Vec<_> = hosts.iter().map(|host| format!("10.0.0.{host}")).collect();
        (given == wanted).then_some(()).ok_or(reply.to_string())
    }

    /// Keeps changing another Service meanwhile, as a busy cluster does.
    fn await_stocks_answer(&self, cluster: &Cluster, dns: &Dns) {
        wait::within(HAND_BACK, "stock's answer", || {
            cluster.delete(&cluster.create(Service::headless("default", &format!("{}-x", self.0))));
            std::thread::sleep(Duration::from_millis(500));
            self.is_at(dns, STOCKS)
        });
    }
}

/// Of the canary, which asks 16 times in each. The rule is applied more often than that.
fn await_two_rounds(replica: &Slicedns) {
    let asked = || replica.metric("slicedns_queries_total", &[("type", "TXT")]).unwrap_or(0.0);
    wait_for_metric(asked() + 2.0 * 16.0 + 1.0, asked);
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn a_replica_that_is_cut_off_keeps_its_names_only_while_no_one_else_may_know_better() {
    let cluster = Cluster::shared();
    let member = Member::create(&cluster, "cut-off");
    let mut relay = TcpRelay::start(cluster.addr, Network::Up);
    let kubeconfig = cluster.write_kubeconfig("cut-off", relay.addr, ADMIN_TOKEN);
    let current_stock = CoreDns::watching(&cluster);
    let cut_off_stock = CoreDns::watching_with(&kubeconfig);
    let [alone, in_an_outage, with_no_fallback] = std::thread::scope(|scope| {
        [Some(&current_stock), Some(&cut_off_stock), None]
            .map(|stock| (stock, &member, &kubeconfig))
            .map(|(stock, member, path)| {
                scope.spawn(move || member.behind_a_forwarder(path, stock))
            })
            .map(|starting| starting.join().unwrap())
    });
    assert_eq!(member.is_at(&alone.0.udp(), OURS), Ok(()));

    relay.set(Network::Refusing);
    member.await_stocks_answer(&cluster, &alone.0.udp());
    for (forwarder, replica) in [&in_an_outage, &with_no_fallback] {
        await_two_rounds(replica);
        assert_eq!(member.is_at(&forwarder.udp(), OURS), Ok(()));
    }

    drop(current_stock);
    wait::within(CATCH_UP, "our answer", || member.is_at(&alone.1.udp(), OURS));
}

#[test]
#[ignore = "needs a control plane and CoreDNS 1.11.4 or later: run scripts/test"]
fn the_view_form_takes_back_the_names_of_a_replica_that_alone_is_cut_off() {
    let cluster = Cluster::shared();
    let member = Member::create(&cluster, "cut-off-view");
    let mut relay = TcpRelay::start(cluster.addr, Network::Up);
    let addr = ports::free();
    // The view leaves a client at 127.0.0.1 to the stock block.
    let canary = (Ipv6Addr::LOCALHOST, addr.port()).into();
    let replica = member.serve(&kubeconfig_through(&relay, &cluster), canary, None);
    let printed = run(slicedns::command()
        .args(["wiring", "coredns", "--service", member.0])
        .args([format!("--server={}", replica.addr), format!("--port={}", addr.port())]));
    let bind = "    bind 127.0.0.1 ::1\n";
    let corefile = format!(
        "{}\n.:{} {{\n{bind}cache 30\nkubernetes cluster.local {{\nkubeconfig {:?} test\n}}\n}}",
        printed.stdout.replace("    errors\n", bind),
        addr.port(),
        cluster.kubeconfig(),
    );
    let coredns = CoreDns::start(addr, &corefile);
    let client = coredns.udp().sending_from([127, 0, 0, 2]);
    await_two_rounds(&replica);
    assert_eq!(member.is_at(&client, OURS), Ok(()));

    relay.set(Network::Refusing);
    member.await_stocks_answer(&cluster, &client);
    relay.set(Network::Up);
    wait::within(CATCH_UP * 2, "our answer", || member.is_at(&client, OURS));
}
