//! A merge patch for OpenShift's `dns.operator/default`.

use std::fmt::Write;
use std::net::{IpAddr, SocketAddr};

use anyhow::{Result, bail};
use serde_json::Value;

use super::Wiring;
use crate::util::text::joined;
use crate::util::yaml;

const ENTRY_NAME: &str = "slicedns";
const HOW_TO_GET_IT: &str = "give the output of `oc get dns.operator/default -o yaml`";

/// The entries of `spec.servers` in the operator's present object, apart from ours. It refuses
/// `upstreams` that include the cluster's DNS itself.
pub fn other_servers(text: &str, upstreams: &[SocketAddr]) -> Result<Vec<Value>> {
    let documents: Vec<Value> = yaml::documents(text, HOW_TO_GET_IT)?;
    let mut objects: Vec<&Value> = Vec::new();
    for document in &documents {
        match document["items"].as_array() {
            Some(items) => objects.extend(items),
            None => objects.push(document),
        }
    }
    // The kind alone would not do: the cluster's DNS settings under config.openshift.io have it
    // too.
    let is_operators = |object: &Value| {
        let group = object["apiVersion"].as_str().unwrap_or_default();
        object["kind"] == "DNS" && group.starts_with("operator.openshift.io/")
    };
    let object = match objects[..] {
        [object] if is_operators(object) => object,
        _ => bail!("it is not one DNS object of operator.openshift.io; {HOW_TO_GET_IT}"),
    };
    let cluster_dns: Option<IpAddr> =
        object["status"]["clusterIP"].as_str().and_then(|ip| ip.parse().ok());
    if let Some(upstream) = upstreams.iter().find(|upstream| Some(upstream.ip()) == cluster_dns) {
        bail!(
            "{upstream} is the cluster's DNS itself, which would loop; give slicedns's address, and the standby's"
        );
    }
    match &object["spec"]["servers"] {
        Value::Null => Ok(Vec::new()),
        Value::Array(all) => {
            Ok(all.iter().filter(|server| server["name"] != ENTRY_NAME).cloned().collect())
        }
        _ => bail!("its spec.servers is not a list; {HOW_TO_GET_IT}"),
    }
}

/// Refuses a zone of ours that another entry has already, since CoreDNS doesn't load a file in
/// which two blocks have one zone.
pub fn check_zones(wiring: &Wiring) -> Result<()> {
    let ours = zones(wiring);
    for server in wiring.other_servers.iter().flatten() {
        let theirs = server["zones"].as_array().into_iter().flatten().filter_map(Value::as_str);
        for zone in theirs.map(|zone| zone.trim_end_matches('.').to_ascii_lowercase()) {
            if ours.contains(&zone) {
                bail!(
                    "the entry {} of spec.servers already has the zone {zone}; remove it there, or give a narrower --pod-cidr",
                    server["name"]
                );
            }
        }
    }
    Ok(())
}

pub fn patch(wiring: &Wiring) -> String {
    let mut patch = String::from("spec:\n");
    if wiring.standby.is_some() {
        patch += "  cache:\n    positiveTTL: 1s\n    negativeTTL: 1s\n";
    }
    patch += "  servers:\n";
    for server in wiring.other_servers.iter().flatten() {
        // JSON is YAML too, and keeps any text inside its quotes.
        let _ = writeln!(patch, "    - {server}");
    }
    let _ = writeln!(patch, "    - name: {ENTRY_NAME}\n      zones:");
    for zone in zones(wiring) {
        let _ = writeln!(patch, "        - {zone}");
    }
    patch += "      forwardPlugin:\n        policy: Sequential\n        upstreams:\n";
    let upstreams = match wiring.standby {
        Some(standby) => [wiring.tries(), vec![standby]].concat(),
        // With nothing to fall back on, CoreDNS goes round the list again by itself.
        None => wiring.servers.clone(),
    };
    for upstream in upstreams {
        let _ = writeln!(patch, "          - \"{upstream}\"");
    }
    patch
}

fn zones(wiring: &Wiring) -> Vec<String> {
    let mut zones = wiring.suffixes();
    if wiring.standby.is_some() && wiring.pod_cidrs.is_empty() {
        zones.extend(["in-addr.arpa".into(), "ip6.arpa".into()]);
    }
    zones
}

pub const REPLACES_SERVERS: &str = "This patch replaces spec.servers. To keep your entries there, give the present object with --current.";

pub fn warnings_with_a_standby(wiring: &Wiring) -> Vec<String> {
    let standby = joined(wiring.standby.as_slice());
    let mut warnings = vec![
        format!(
            "Every name under svc.{} goes to slicedns, so it must run with --fallback {standby} (chart value standby.enabled), or nearly all cluster DNS breaks. Run it without --reverse-cidr.",
            wiring.zone
        ),
        "The standby must be a stock CoreDNS that doesn't forward to the cluster's own DNS, which would loop. It answers while slicedns is down or hung. While it is down itself, every name but etcd's fails.".into(),
        "spec.cache applies to all of the cluster's DNS: outside names too are cached for only 1 s, which puts more load on the upstream resolvers.".into(),
    ];
    if wiring.pod_cidrs.is_empty() {
        warnings.push("Every reverse lookup goes this way, and those of outside addresses end at the standby's resolvers, not at spec.upstreamResolvers. --pod-cidr narrows that to the pod network.".into());
    }
    match wiring.other_servers.as_deref() {
        None => warnings.push(REPLACES_SERVERS.into()),
        Some([]) => {}
        Some(_) => warnings.push("The standby looks up the targets of ExternalName Services itself. If any lies in a zone of your other entries, repeat that entry in the chart value standby.servers.".into()),
    }
    warnings
}
