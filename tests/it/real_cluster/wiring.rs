//! A real CoreDNS runs the printed wiring beside its stock block, in front of two replicas.

use std::collections::HashMap;
use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;
use std::thread;

use nix::sys::signal::Signal::{SIGCONT, SIGSTOP, SIGTERM};

use crate::support::cluster::Cluster;
use crate::support::coredns::CoreDns;
use crate::support::dns::{Dns, while_asking};
use crate::support::objects::{Service, Slice, namespace};
use crate::support::process::run;
use crate::support::slicedns::{self, Slicedns};
use crate::support::{ports, wait};

struct Wired {
    coredns: CoreDns,
    replicas: Vec<Slicedns>,
    cluster: Arc<Cluster>,
    /// The test's own namespace, and the second octet of its addresses.
    space: &'static str,
    network: u8,
    /// The view form's cache of reverse names lowers it.
    pointer_ttl: u32,
}

impl Wired {
    fn start(space: &'static str, network: u8, form: &[&str]) -> Self {
        Self::start_through(space, network, form, Vec::from)
    }

    /// `servers` turns the replicas' addresses into those that the wiring is given.
    fn start_through(
        space: &'static str,
        network: u8,
        form: &[&str],
        servers: impl FnOnce([SocketAddr; 2]) -> Vec<SocketAddr>,
    ) -> Self {
        let cluster = Cluster::shared();
        let at = |host: u8| format!("10.{network}.0.{host}");
        cluster.create(namespace(space));
        for (service, host) in [("etcd-discovery", 1), ("etcd-discovery-shard", 3), ("db", 5)] {
            cluster.create(Service::headless(space, service));
            cluster.create(Slice::controller(space, service, "a").member("m", &at(host)));
            cluster.create(Slice::self_registered(space, service, "m", &at(host + 1)));
        }
        let replicas: Vec<_> = (0..2).map(|_| replica(&cluster, ports::free())).collect();
        let addr = ports::free();
        let printed = run(slicedns::command()
            .args(["wiring", "coredns", "--server"])
            .args(servers([replicas[0].addr, replicas[1].addr]).iter().map(ToString::to_string))
            .args([
                format!("--port={}", addr.port()),
                format!("--fallback-port={}", ports::free().port()),
            ])
            .args(form));
        let stock = "kubernetes cluster.local in-addr.arpa ip6.arpa";
        let corefile = format!(
            ".:{} {{\n {stock} {{\n pods insecure\n }}\n}}\n{}",
            addr.port(),
            printed.stdout
        );
        let corefile = for_a_test(&corefile, &cluster);
        let pointer_ttl = if corefile.contains("cache 1") { 1 } else { 5 };
        let coredns = CoreDns::start(addr, &corefile);
        let wired = Self { coredns, replicas, cluster, space, network, pointer_ttl };
        let (question, stock) = wired.member("db", &[5, 6]);
        wired.clients()[0].eventually(&question, &stock);
        let (question, fresh) = wired.member("etcd-discovery", &[2]);
        wired.replicas.iter().for_each(|replica| replica.udp().eventually(&question, &fresh));
        wired
    }

    /// Not from 127.0.0.1, which is the fallback's own address.
    fn clients(&self) -> [Dns; 2] {
        [self.coredns.udp(), self.coredns.tcp()].map(|dns| dns.sending_from([127, 0, 0, 2]))
    }

    fn member(&self, service: &str, hosts: &[u8]) -> (String, String) {
        let name = format!("m.{service}.{}.svc.cluster.local", self.space);
        let records =
            hosts.iter().map(|host| format!("{name}. 5 IN A 10.{}.0.{host}\n", self.network));
        (format!("{name} A"), records.collect())
    }

    fn pointer(&self, service: &str, host: u8) -> (String, String) {
        let Self { space, network, pointer_ttl, .. } = self;
        let record = format!(
            "{host}.0.{network}.10.in-addr.arpa. {pointer_ttl} IN PTR m.{service}.{space}.svc.cluster.local."
        );
        (format!("10.{network}.0.{host} PTR"), record)
    }

    #[track_caller]
    fn expect(&self, (question, answer): (String, String)) {
        self.clients().iter().for_each(|dns| dns.expect(&question, &answer));
    }

    fn survives_restarts_hangs_and_the_loss_of_every_replica(mut self) {
        let clients = self.clients();
        let other = self.member("db", &[5, 6]);
        let (etcd, fresh) = self.member("etcd-discovery", &[2]);
        let stock = self.member("etcd-discovery", &[1, 2]);
        while_asking(&clients, &other.0, &other.1, || {
            while_asking(&clients, &etcd, &fresh, || {
                for index in 0..self.replicas.len() {
                    let old = &self.replicas[index];
                    old.process.signal(SIGTERM);
                    old.process.finish();
                    self.replicas[index] = replica(&self.cluster, old.addr);
                    // CoreDNS shuns a server until a health check passes, as minReadySeconds allows for.
                    if index == 0 {
                        self.replicas[0].await_metric(
                            "slicedns_queries_total",
                            &[("type", "A")],
                            20.0..,
                        );
                    }
                }
            });

            self.replicas.pop();
            self.replicas[0].process.signal(SIGSTOP);
            // The signal takes a moment, but no query may go unanswered meanwhile.
            wait::until("stock answers", || {
                let counts = clients.map(|dns| dns.ask(&etcd).message.answers.len());
                assert!(!counts.contains(&0), "an answer was lost");
                (counts == [2, 2]).then_some(()).ok_or("they are still slicedns's")
            });
            self.replicas[0].process.signal(SIGCONT);
            clients.iter().for_each(|dns| dns.eventually(&etcd, &fresh));

            self.replicas.clear();
            self.expect(stock.clone());
            self.expect(self.pointer("etcd-discovery", 2));
        });
    }

    /// Behind `cluster_ip`, where a replica that is gone is as silent as a hung one.
    fn falls_back_only_when_both_replicas_are_silent(mut self) {
        let [udp, _] = self.clients();
        let (etcd, fresh) = self.member("etcd-discovery", &[2]);
        let (_, stock) = self.member("etcd-discovery", &[1, 2]);
        udp.expect(&etcd, &fresh);
        self.replicas.remove(0);
        udp.expect(&etcd, &fresh);
        self.replicas.clear();
        // The client waits 5 s and asks once, so this also bounds the time to fall back.
        udp.expect(&etcd, &stock);
    }

    fn sees_a_new_member_at_once(&self) {
        let question = format!("new.etcd-discovery.{}.svc.cluster.local A", self.space);
        self.expect((question.clone(), "NXDOMAIN".into()));
        self.cluster.create(Slice::self_registered(
            self.space,
            "etcd-discovery",
            "new",
            "10.200.0.1",
        ));
        let answer =
            wait::until("the first replica", || match self.replicas[0].udp().ask(&question) {
                reply if reply.message.answers.is_empty() => Err(reply.to_string()),
                reply => Ok(reply.to_string()),
            });
        self.expect((question, answer));
    }
}

/// One UDP address that keeps each client's socket with one replica, as a cluster IP does. The
/// first socket gets the first replica, and all others the second.
fn cluster_ip(replicas: [SocketAddr; 2]) -> Vec<SocketAddr> {
    let addr = ports::free();
    let front = Arc::new(UdpSocket::bind(addr).unwrap());
    thread::spawn(move || {
        let mut flows = HashMap::new();
        let mut query = [0; 512];
        while let Ok((length, client)) = front.recv_from(&mut query) {
            let replica = replicas[flows.len().min(1)];
            let flow = flows.entry(client).or_insert_with(|| {
                let back = Arc::new(UdpSocket::bind("127.0.0.1:0").unwrap());
                back.connect(replica).unwrap();
                let (front, replies) = (front.clone(), back.clone());
                thread::spawn(move || {
                    let mut reply = [0; 512];
                    while let Ok(length) = replies.recv(&mut reply) {
                        let _ = front.send_to(&reply[..length], client);
                    }
                });
                back
            });
            let _ = flow.send(&query[..length]);
        }
    });
    vec![addr]
}

/// A test's CoreDNS is in no Pod, and keeps to loopback.
fn for_a_test(corefile: &str, cluster: &Cluster) -> String {
    let adapt = |line: &str| match line.trim() {
        "bind 127.0.0.1" => String::new(),
        "pods insecure" => format!("{line}\nkubeconfig {:?} test\n", cluster.kubeconfig()),
        _ if line.ends_with('{') && !line.starts_with(' ') => format!("{line}\nbind 127.0.0.1\n"),
        _ => format!("{line}\n"),
    };
    corefile.lines().map(adapt).collect()
}

fn replica(cluster: &Cluster, addr: SocketAddr) -> Slicedns {
    let mut serve = slicedns::serve();
    serve.arg("--kubeconfig").arg(cluster.reader_kubeconfig());
    Slicedns::start_at(
        addr,
        serve.args([
            "--service=etcd-discovery",
            "--lameduck=200ms",
            "--negative-ttl=300",
            "--reverse-cidr=10.205.0.4/30",
        ]),
    )
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn the_suffix_form_hands_over_one_service_and_fails_open() {
    let wired = Wired::start("suffix", 201, &["--suffix", "--namespace", "suffix", "unused"]);
    wired.expect(wired.member("etcd-discovery", &[2]));
    wired.expect(wired.member("etcd-discovery-shard", &[3, 4]));
    wired.expect(wired.pointer("db", 5));
    wired.sees_a_new_member_at_once();
    wired.survives_restarts_hangs_and_the_loss_of_every_replica();
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn the_suffix_form_breaks_only_the_reverse_lookups_that_it_warns_of() {
    let form = ["--suffix", "--namespace", "reverse", "--pod-cidr", "10.202.0.0/30", "fd01::/47"];
    let wired = Wired::start("reverse", 202, &form);
    wired.expect(wired.pointer("etcd-discovery", 2));
    wired.expect(("10.202.0.3 PTR".into(), "REFUSED".into()));
    wired.expect(wired.pointer("etcd-discovery-shard", 4));
}

#[test]
#[ignore = "needs a control plane and CoreDNS 1.11.4 or later: run scripts/test"]
fn the_view_form_hands_over_only_what_slicedns_knows_and_fails_open() {
    let wired = Wired::start("view", 205, &["--pod-cidr", "10.204.0.0/14", "fd01::/47"]);
    wired.expect(wired.member("etcd-discovery", &[2]));
    // The wiring sends these to slicedns, which refuses or denies them.
    wired.expect(wired.member("etcd-discovery-shard", &[3, 4]));
    wired.expect(wired.pointer("db", 5));
    wired.expect(("10.205.0.99 PTR".into(), "NXDOMAIN".into()));
    wired.expect(wired.pointer("etcd-discovery", 2));
    // The second client's PTR may come from the cache.
    for (qtype, rcode, least) in [
        ("A", "REFUSED", 2.0),
        ("PTR", "REFUSED", 1.0),
        ("PTR", "NXDOMAIN", 1.0),
        ("PTR", "NOERROR", 1.0),
    ] {
        let labels = [("type", qtype), ("rcode", rcode)];
        wired.replicas[0].await_metric("slicedns_queries_total", &labels, least..=2.0);
    }
    wired.sees_a_new_member_at_once();
    wired.survives_restarts_hangs_and_the_loss_of_every_replica();
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn the_suffix_form_tries_a_second_replica_behind_one_address() {
    Wired::start_through("suffix-ip", 208, &["--suffix", "--namespace=suffix-ip"], cluster_ip)
        .falls_back_only_when_both_replicas_are_silent();
}

#[test]
#[ignore = "needs a control plane and CoreDNS 1.11.4 or later: run scripts/test"]
fn the_view_form_tries_a_second_replica_behind_one_address() {
    Wired::start_through("view-ip", 209, &[], cluster_ip)
        .falls_back_only_when_both_replicas_are_silent();
}
