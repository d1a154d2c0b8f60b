//! CoreDNS server blocks. None has `cache`, which would keep a denial or an old
//! address for seconds after the right slice was written.

use super::{Form, Wiring, reverse_zones};
use crate::model::scope::ServicePattern;

/// The fallback asks CoreDNS itself, from this address. Leaving those queries to
/// the stock block is what stops a loop.
const NOT_THE_FALLBACK: &str = "client_ip() != '127.0.0.1'";

pub fn blocks(wiring: &Wiring) -> String {
    if wiring.form != Form::View {
        return stub_zone(wiring);
    }
    let names = format!("name() matches '{}' && {NOT_THE_FALLBACK}", pattern(wiring));
    let mut blocks = view(wiring, &[wiring.zone.to_string()], &names, "REFUSED SERVFAIL");
    if !wiring.pod_cidrs.is_empty() {
        // NXDOMAIN comes only from `--reverse-cidr`, and stock CoreDNS may know better.
        let zones = reverse_zones(&wiring.pod_cidrs);
        blocks += &view(wiring, &zones, NOT_THE_FALLBACK, "REFUSED SERVFAIL NXDOMAIN");
    }
    blocks
}

fn view(wiring: &Wiring, zones: &[String], condition: &str, fall_back_on: &str) -> String {
    let (keys, servers, port) = (keys(zones, wiring.port), servers(wiring), wiring.port);
    format!(
        "\
{keys} {{
    errors
    view slicedns {{
        expr {condition}
    }}
    forward . {servers} 127.0.0.1:{port} {{
        policy sequential
        max_fails 1
        next {fall_back_on}
    }}
    forward . 127.0.0.1:{port}
}}
"
    )
}

/// Without `view`, asking CoreDNS's own port again would loop, so the fallback has another.
fn stub_zone(wiring: &Wiring) -> String {
    let Wiring { zone, fallback_port, .. } = wiring;
    let (keys, servers) = (keys(&wiring.suffixes(), wiring.port), servers(wiring));
    format!(
        "\
{keys} {{
    errors
    forward . {servers} 127.0.0.1:{fallback_port} {{
        policy sequential
        max_fails 1
    }}
}}
.:{fallback_port} {{
    bind 127.0.0.1
    kubernetes {zone} in-addr.arpa ip6.arpa {{
        pods insecure
    }}
}}
"
    )
}

/// A Service's name, its members' and its ports'. Labels hold nothing that needs escaping.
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

fn keys(zones: &[String], port: u16) -> String {
    zones.iter().map(|zone| format!("{zone}:{port}")).collect::<Vec<_>>().join(",\n")
}

fn servers(wiring: &Wiring) -> String {
    wiring.servers.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")
}
