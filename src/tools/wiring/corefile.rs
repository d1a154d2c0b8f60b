//! CoreDNS server blocks. None caches a member's forward name, which would keep a denial or an old
//! address for seconds after the right slice was written.

use super::existing::Hop;
use super::{Form, Wiring};
use crate::model::scope::ServicePattern;

/// The fallback asks CoreDNS itself, from this address. Leaving those queries to
/// the stock block is what stops a loop.
const NOT_THE_FALLBACK: &str = "client_ip() != '127.0.0.1'";

/// Stops that loop when the stock block listens on another address. A query to one of the host's
/// own addresses comes from that address, or from loopback.
const NOT_FROM_ITSELF: &str = "client_ip() not in ['127.0.0.1', '::1', server_ip()]";

/// Most reverse lookups are of other Pods, and take two hops more than before. A second of caching
/// spares a repeated one those, and is as long as slicedns lets a denial be kept anyway. A Corefile
/// with no cache of its own gets none, since a new member's PTR would then come later than before.
const REVERSE_CACHE: &str = "    cache 1 {\n        servfail 0\n    }\n";

pub fn blocks(wiring: &Wiring) -> String {
    if wiring.form != Form::View {
        return stub_zone(wiring);
    }
    let not_the_fallback = loop_guard(wiring);
    let quick_test = quick_test(wiring);
    let pattern = pattern(wiring);
    let names = format!("{quick_test}name() matches '{pattern}' && {not_the_fallback}");
    let mut blocks =
        view(wiring, copied(wiring), &[wiring.view_zone()], &names, "REFUSED SERVFAIL");
    let zones = wiring.reverse_zones();
    if !zones.is_empty() {
        // Reverse lookups fall back on NXDOMAIN too. slicedns gives that for any unknown address in
        // `--reverse-cidr`, and stock CoreDNS may have a name for it.
        let copied = wiring.fit.as_ref().map_or(copied(wiring), |fit| &fit.copied_for_reverse);
        let caches = wiring.fit.as_ref().is_none_or(|fit| fit.caches_reverse);
        let copied = &format!("{copied}{}", if caches { REVERSE_CACHE } else { "" });
        blocks += &view(wiring, copied, &zones, not_the_fallback, "REFUSED SERVFAIL NXDOMAIN");
    }
    blocks
}

/// Where the fallback asks the stock block.
fn stock_address(wiring: &Wiring) -> String {
    let port = port(wiring);
    match wiring.fit.as_ref().map(|fit| &fit.hop) {
        // CoreDNS takes brackets around either family, and a variable may hold either.
        Some(Hop::Own(host)) => format!("[{host}]:{port}"),
        _ => format!("127.0.0.1:{port}"),
    }
}

/// The condition of a view that leaves the fallback's own queries to the stock block.
fn loop_guard(wiring: &Wiring) -> &'static str {
    match wiring.fit.as_ref().map(|fit| &fit.hop) {
        Some(Hop::Own(_)) => NOT_FROM_ITSELF,
        _ => NOT_THE_FALLBACK,
    }
}

fn view(
    wiring: &Wiring,
    copied: &str,
    zones: &[String],
    condition: &str,
    fall_back_on: &str,
) -> String {
    let keys = keys(zones, &port(wiring));
    let servers = servers(wiring);
    let max_fails = max_fails(wiring);
    let stock = stock_address(wiring);
    let ending = if wiring.has_next() {
        format!("        next {fall_back_on}\n    }}\n    forward . {stock}")
    } else {
        "    }".into()
    };
    format!(
        "\
{keys} {{
{copied}    view slicedns {{
        expr {condition}
    }}
    forward . {servers} {stock} {{
        policy sequential
        max_fails {max_fails}
{ending}
}}
"
    )
}

/// Without `view`, asking CoreDNS's own port again would loop, so the fallback has another.
fn stub_zone(wiring: &Wiring) -> String {
    let Wiring { zone, fallback_port, .. } = wiring;
    let keys = keys(&wiring.suffixes(), &port(wiring));
    let servers = servers(wiring);
    let max_fails = max_fails(wiring);
    let copied = copied(wiring);
    let usual =
        format!("    kubernetes {zone} in-addr.arpa ip6.arpa {{\n        pods insecure\n    }}\n");
    let kubernetes = wiring.fit.as_ref().map_or(&usual, |fit| &fit.kubernetes);
    format!(
        "\
{keys} {{
{copied}    forward . {servers} 127.0.0.1:{fallback_port} {{
        policy sequential
        max_fails {max_fails}
    }}
}}
.:{fallback_port} {{
    bind 127.0.0.1
{kubernetes}}}
"
    )
}

/// The directives that each of our blocks starts with.
fn copied(wiring: &Wiring) -> &str {
    wiring.fit.as_ref().map_or("    errors\n", |fit| &fit.copied)
}

fn port(wiring: &Wiring) -> String {
    wiring.fit.as_ref().map_or_else(|| wiring.port.to_string(), |fit| fit.port.clone())
}

/// Every query in the zone goes through the view. This spares most of them the pattern, by first
/// looking for the text that all of the Services' names start with.
fn quick_test(wiring: &Wiring) -> String {
    let starts = wiring.services.iter().map(|service| match service {
        ServicePattern::Exact(start) | ServicePattern::Prefix(start) => start.as_str(),
    });
    let shared = starts.reduce(|shared, start| {
        let len = shared.bytes().zip(start.bytes()).take_while(|(a, b)| a == b).count();
        &shared[..len]
    });
    match shared {
        None | Some("") => String::new(),
        Some(shared) => format!("name() contains '{shared}' && "),
    }
}

/// A regular expression for the Services' own names, their members' and their ports'. Labels hold
/// nothing that needs escaping.
fn pattern(wiring: &Wiring) -> String {
    let services = wiring.services.iter().map(|service| match service {
        ServicePattern::Exact(name) => name.clone(),
        ServicePattern::Prefix(start) => format!("{start}[^.]*"),
    });
    let services = services.collect::<Vec<_>>().join("|");
    let namespaces = match &wiring.namespaces[..] {
        [] => "[^.]+".into(),
        names => format!("({})", names.join("|")),
    };
    let zone = wiring.zone.to_string().replace('.', "[.]");
    format!("^([^.]+[.]){{0,2}}({services})[.]{namespaces}[.]svc[.]{zone}[.]$")
}

/// The Services and the namespaces of an expression that [`pattern`] made.
pub fn read_pattern(pattern: &str) -> Option<(Vec<ServicePattern>, Vec<String>)> {
    let (services, rest) = pattern.strip_prefix("^([^.]+[.]){0,2}(")?.split_once(")[.]")?;
    let services = services.split('|').map(|service| service.replace("[^.]*", "*").parse().ok());
    let namespaces = rest.strip_prefix('(').and_then(|rest| rest.split_once(')'));
    let namespaces = namespaces.iter().flat_map(|(names, _)| names.split('|'));
    Some((services.collect::<Option<_>>()?, namespaces.map(Into::into).collect()))
}

fn keys(zones: &[String], port: &str) -> String {
    zones.iter().map(|zone| format!("{zone}:{port}")).collect::<Vec<_>>().join(",\n")
}

fn servers(wiring: &Wiring) -> String {
    wiring.tries().iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")
}

/// CoreDNS skips an upstream once more than this many health checks in a row have failed. Behind a
/// cluster IP each check meets a replica at random, so two in a row often meet the same faulty one.
fn max_fails(wiring: &Wiring) -> u8 {
    if wiring.servers.len() == 1 { 2 } else { 1 }
}
