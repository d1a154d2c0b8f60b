use super::fixture::*;
use crate::testing::Transport;

#[test]
fn each_namespace_that_claims_an_address_gives_its_hostnames_or_else_one_dashed_name() {
    let claim =
        |id, manager, version, host: &str| slice(id, manager, version, &format!("{host}10.0.0.1"));
    let cases = [
        (
            "a hostname beats a dashed name",
            [claim("n/a.1", OWN, 9, ""), claim("n/b.1", CONTROLLER, 1, "h=")],
            "h.b.n",
        ),
        (
            "then self-registered",
            [claim("n/a.1", CONTROLLER, 9, "h="), claim("n/b.1", OWN, 1, "h=")],
            "h.b.n, h.a.n",
        ),
        (
            "then by name",
            [claim("n/a.1", CONTROLLER, 1, "H="), claim("n/b.1", CONTROLLER, 9, "h=")],
            "h.a.n, h.b.n",
        ),
        (
            "one of two dashed names",
            [claim("n/a.1", CONTROLLER, 1, ""), claim("n/b.1", CONTROLLER, 9, "")],
            "10-0-0-1.a.n",
        ),
        (
            "own claims lead",
            [claim("n/a.1", CONTROLLER, 9, "h="), claim("x/a.1", OWN, 1, "h=")],
            "h.a.x, h.a.n",
        ),
        (
            "then the latest",
            [claim("n/a.1", CONTROLLER, 9, "h="), claim("x/a.1", CONTROLLER, 10, "h=")],
            "h.a.x, h.a.n",
        ),
        (
            "a cluster IP stands alone",
            [claim("n/a.1", OWN, 9, "h="), cluster_ip("x/web", &["10.0.0.1"])],
            "web.x",
        ),
    ];
    for (case, claims, expected) in cases {
        let objects = [&[headless("n/a"), headless("n/b"), headless("x/a")], &claims[..]].concat();
        assert_eq!(core(&objects, &[]).ask("10.0.0.1"), expected, "{case}");
    }
}

#[test]
fn unknown_addresses_are_denied_only_inside_a_reverse_range() {
    let objects = [cluster_ip("n/web", &["10.129.0.1", "fd01::1"])];
    core(&objects, &[]).expect(
        "fd01::1 => web.n
         10.129.0.1 A => NODATA
         10.129.0.2 => REFUSED
         129.10.in-addr.arpa. PTR => REFUSED
         01.0.129.10.in-addr.arpa. PTR => REFUSED
         257.0.129.10.in-addr.arpa. PTR => REFUSED",
    );
    let core = core(&objects, &["--reverse-cidr", "10.128.0.0/14,fd01::/47"]);
    core.expect(
        "10.129.0.1 => web.n
         10.129.0.2 => NXDOMAIN
         10.132.0.2 => REFUSED
         fd01:0:1::2 => NXDOMAIN
         fd01:0:2::2 => REFUSED
         0.129.10.in-addr.arpa. PTR => NODATA
         x.1.0.129.10.in-addr.arpa. PTR => NXDOMAIN
         129.10.in-addr.arpa. NS => ns.dns.cluster.local.
         10.in-addr.arpa. PTR => REFUSED",
    );
    let denial = core.exchange(&question("10.129.0.2"), Transport::Udp);
    assert_eq!(denial.authorities[0].name.to_string(), "129.10.in-addr.arpa.");
}
