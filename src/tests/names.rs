use serde_json::{Value, json};

use super::fixture::*;

fn cluster() -> Vec<Value> {
    let other_ports =
        json!([{"name": "peer", "port": 2381}, {"name": "dns", "port": 53, "protocol": "UDP"}, {}]);
    vec![
        headless("n/etcd"),
        slice("n/etcd.a", CONTROLLER, 1, "a=10.0.0.1 10.0.0.2 down=10.0.0.3!"),
        with(slice("n/etcd.b", CONTROLLER, 1, "fd00::"), "/ports", other_ports),
        headless("n/empty"),
        slice("n/orphan.a", CONTROLLER, 1, "a=10.0.0.7"),
        cluster_ip("n/web", &["fd02::1", "172.30.0.1"]),
        slice("n/web.a", CONTROLLER, 1, "a=10.0.0.8"),
        alias("n/inside", "Web.N.svc.cluster.local."),
        alias("n/twice", "inside.n.svc.cluster.local"),
        alias("n/dangling", "gone.n.svc.cluster.local"),
        alias("n/outside", "example.com"),
        alias("n/loop", "loop.n.svc.cluster.local"),
    ]
}

#[test]
fn a_headless_service_has_its_ready_members() {
    core(&cluster(), &[]).expect(
        "etcd.n A => 10.0.0.1, 10.0.0.2
         etcd.n AAAA => fd00::
         etcd.n TXT => NODATA
         a.etcd.n A => 10.0.0.1
         a.etcd.n AAAA => NODATA
         a.etcd.n SRV => NODATA
         x.a.etcd.n A => NXDOMAIN
         10-0-0-2.etcd.n A => 10.0.0.2
         10-0-0-1.etcd.n A => NXDOMAIN
         fd00--0.etcd.n AAAA => fd00::
         down.etcd.n A => NXDOMAIN
         empty.n A => NXDOMAIN
         empty.n SRV => NXDOMAIN
         a.orphan.n A => NXDOMAIN",
    );
}

#[test]
fn any_gives_one_record_set_of_each_kind_of_name() {
    let core = core(&cluster(), &["--reverse-cidr", "10.0.0.0/8"]);
    for (name, qtype) in [
        ("etcd.n", "A"),
        ("web.n", "A"),
        ("a.etcd.n", "A"),
        ("fd00--0.etcd.n", "AAAA"),
        ("_peer._tcp.etcd.n", "SRV"),
        ("10.0.0.1", "PTR"),
        ("cluster.local.", "SOA"),
        ("10.in-addr.arpa.", "SOA"),
        ("dns-version.cluster.local.", "TXT"),
        ("_slicedns.etcd.n", "TXT"),
        ("_slicedns.gone.n", "TXT"),
        ("_slicedns.1.0.0.10.in-addr.arpa.", "TXT"),
        ("twice.n", "CNAME"),
        ("outside.n", "CNAME"),
        ("loop.n", "CNAME"),
    ] {
        let records = core.ask(&format!("{name} {qtype}"));
        assert!(!["NODATA", "NXDOMAIN", "REFUSED"].contains(&&*records), "{name}");
        assert_eq!(core.ask(&format!("{name} 255")), records, "{name}");
    }
    core.expect(
        "_tcp.etcd.n 255 => NODATA
         n 255 => NODATA
         gone.n 255 => NXDOMAIN
         a.web.n 255 => REFUSED
         example.com. 255 => REFUSED",
    );
}

#[test]
fn srv_records_take_each_members_ports_from_its_slice() {
    core(&cluster(), &[]).expect(
        "_peer._tcp.etcd.n SRV => 0 33 2380 10-0-0-2.etcd.n, 0 33 2380 a.etcd.n, 0 33 2381 fd00--0.etcd.n, \
            + 10-0-0-2.etcd.n 10.0.0.2, + a.etcd.n 10.0.0.1, + fd00--0.etcd.n fd00::
         _dns._udp.etcd.n SRV => 0 100 53 fd00--0.etcd.n, + fd00--0.etcd.n fd00::
         _dns._tcp.etcd.n SRV => NXDOMAIN
         _peer._tcp.etcd.n A => NODATA
         _tcp.etcd.n SRV => NODATA
         _sctp.etcd.n SRV => NXDOMAIN
         x._peer._tcp.etcd.n SRV => NXDOMAIN",
    );
}

#[test]
fn a_cluster_ip_service_has_its_own_addresses_and_no_opinion_on_endpoints() {
    core(&cluster(), &[]).expect(
        "web.n A => 172.30.0.1
         web.n AAAA => fd02::1
         web.n SRV => 0 50 80 web.n, 0 50 443 web.n, + web.n 172.30.0.1, + web.n fd02::1
         _https._tcp.web.n SRV => 0 100 443 web.n, + web.n 172.30.0.1, + web.n fd02::1
         _._tcp.web.n SRV => NXDOMAIN
         _nope._tcp.web.n SRV => NXDOMAIN
         a.web.n A => REFUSED
         10.0.0.8 => REFUSED",
    );
}

#[test]
fn an_alias_is_followed_only_within_the_zone() {
    core(&cluster(), &[]).expect(
        "inside.n A => web.n, 172.30.0.1
         inside.n CNAME => web.n
         inside.n TXT => web.n, NODATA
         twice.n SRV => inside.n, web.n, 0 50 80 web.n, 0 50 443 web.n, + web.n 172.30.0.1, + web.n fd02::1
         dangling.n A => gone.n, NXDOMAIN
         outside.n CNAME => example.com.
         outside.n A => REFUSED
         loop.n A => SERVFAIL
         x.inside.n A => NXDOMAIN",
    );
}

#[test]
fn the_top_of_the_zone_exists_and_the_outside_is_refused() {
    core(&cluster(), &["--negative-ttl", "3"]).expect(
        "cluster.local. SOA => ns.dns.cluster.local. hostmaster.cluster.local. 1 7200 1800 86400 3
         cluster.local. NS => ns.dns.cluster.local.
         cluster.local. A => NODATA
         cluster.local. 252 => REFUSED
         cluster.local. 251 => REFUSED
         dns-version.cluster.local. TXT => 1.1.0
         dns-version.cluster.local. A => NODATA
         svc.cluster.local. A => NODATA
         n A => NODATA
         nowhere A => NXDOMAIN
         other.cluster.local. A => NXDOMAIN
         10-0-0-1.n.pod.cluster.local. A => REFUSED
         ns.dns.cluster.local. A => REFUSED
         local. A => REFUSED
         xcluster.local. A => REFUSED
         . NS => REFUSED",
    );
    core(&cluster(), &["--zone", "Example.ORG."])
        .expect("web.n.svc.example.org. A => 172.30.0.1\nweb.n A => REFUSED");
}

#[test]
fn names_outside_the_service_patterns_are_refused() {
    core(&cluster(), &["--service", "et*", "inside"]).expect(
        "a.etcd.n A => 10.0.0.1
         etcd-shard.n A => NXDOMAIN
         etcd.elsewhere A => NXDOMAIN
         web.n A => REFUSED
         inside.n A => REFUSED
         inside-out.n A => REFUSED
         172.30.0.1 => REFUSED
         n A => NODATA
         elsewhere A => REFUSED",
    );
}

#[test]
fn what_we_could_not_read_is_never_denied() {
    let objects = [
        headless("n/fqdn"),
        with(slice("n/fqdn.a", "someone", 1, "a=example.com"), "/addressType", json!("FQDN")),
        headless("n/typo"),
        slice("n/typo.a", CONTROLLER, 1, "a=10.0.0.1 b=010.0.0.2"),
        headless("n/garbled"),
        with(slice("n/garbled.a", CONTROLLER, 1, ""), "/endpoints", json!(7)),
        cluster_ip("n/bad", &["not an address"]),
        service("n/worse", json!([])),
    ];
    let core = core(&objects, &[]);
    core.expect(
        "fqdn.n A => REFUSED
         a.fqdn.n A => REFUSED
         a.typo.n A => 10.0.0.1
         a.typo.n AAAA => REFUSED
         b.typo.n A => REFUSED
         garbled.n A => REFUSED
         bad.n A => REFUSED
         worse.n A => REFUSED",
    );
    assert_eq!(core.responder.zone.census().unusable, 4);
}

#[test]
fn behind_a_stale_watch_only_names_that_may_be_new_fail() {
    let whole = core(&cluster(), &[]);
    let narrow = core(&cluster(), &["--service", "etcd"]);
    whole.responder.zone.set_cut_off(true);
    narrow.responder.zone.set_cut_off(true);
    whole.expect(
        "a.etcd.n A => 10.0.0.1
         a.etcd.n AAAA => NODATA
         new.etcd.n A => SERVFAIL
         empty.n A => SERVFAIL
         etcd.new A => NXDOMAIN
         a.etcd.n.svc.n A => NXDOMAIN
         _nope._tcp.web.n SRV => NXDOMAIN",
    );
    narrow.expect("etcd.new A => SERVFAIL\nweb.n A => REFUSED");
}

#[test]
fn names_that_are_handed_back_are_all_refused_but_the_marker() {
    let core = core(&cluster(), &[]);
    core.responder.zone.set_handed_back(true);
    core.expect(
        "a.etcd.n A => REFUSED
         new.etcd.n A => REFUSED
         web.n A => REFUSED
         10.0.0.1 PTR => REFUSED",
    );
    assert!(core.ask("_slicedns.etcd.n TXT").contains("replica="));
}
