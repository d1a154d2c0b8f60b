//! OpenShift's `dns.operator/default`: our entry in it, as a merge patch or in the whole object.

use std::fmt::Write;
use std::net::IpAddr;

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::Wiring;
use super::object::{self, items, remove_keys, text};
use crate::util::text::joined;
use crate::util::yaml;

const ENTRY_NAME: &str = "slicedns";
const HOW_TO_GET_IT: &str = "give the output of `oc get dns.operator/default -o yaml`";

/// The operator's object, from what the owner saved.
pub fn read(saved: &str) -> Result<Value> {
    // The kind alone would not do: the cluster's DNS settings under config.openshift.io have it
    // too.
    let is_operators = |object: &Value| {
        object["kind"] == "DNS" && text(&object["apiVersion"]).starts_with("operator.openshift.io/")
    };
    let object = match &object::read(saved, HOW_TO_GET_IT)?[..] {
        [object] if is_operators(object) => object.clone(),
        _ => bail!("it is not one DNS object of operator.openshift.io; {HOW_TO_GET_IT}"),
    };
    let servers = &object["spec"]["servers"];
    ensure!(
        servers.is_null() || servers.is_array(),
        "its spec.servers is not a list; {HOW_TO_GET_IT}"
    );
    for field in ["metadata", "spec"] {
        let value = &object[field];
        ensure!(value.is_null() || value.is_object(), "its {field} is not a map; {HOW_TO_GET_IT}");
    }
    Ok(object)
}

pub fn bare_operator() -> Value {
    json!({"apiVersion": "operator.openshift.io/v1", "kind": "DNS", "metadata": {"name": "default"}})
}

/// The cluster IP of the DNS that the operator runs.
pub fn dns_address(operator: &Value) -> Option<IpAddr> {
    text(&operator["status"]["clusterIP"]).parse().ok()
}

/// Our entry of `spec.servers`.
pub fn entry(operator: &Value) -> Option<&Value> {
    items(&operator["spec"]["servers"]).find(|server| server["name"] == ENTRY_NAME)
}

fn other_servers(operator: &Value) -> impl Iterator<Item = &Value> {
    items(&operator["spec"]["servers"]).filter(|server| server["name"] != ENTRY_NAME)
}

/// The object as [`patch`] would leave it.
pub fn wired(wiring: &Wiring, mut operator: Value) -> Result<Value> {
    let patches: Vec<Value> = yaml::documents(&patch(wiring), "report this")?;
    for (field, value) in patches.iter().filter_map(|patch| patch["spec"].as_object()).flatten() {
        operator["spec"][field] = value.clone();
    }
    Ok(operator)
}

/// Whether [`patch`] would change nothing that it sets. The API server adds defaults beside those.
pub fn is_current(wiring: &Wiring) -> bool {
    let effect = |operator: &Value| {
        let entry = entry(operator).unwrap_or(&Value::Null);
        let forward = &entry["forwardPlugin"];
        json!([entry["zones"], forward["policy"], forward["upstreams"], operator["spec"]["cache"]])
    };
    let is_unchanged = |operator: &Value| {
        wired(wiring, operator.clone()).is_ok_and(|today| effect(&today) == effect(operator))
    };
    wiring.operator.as_ref().is_some_and(is_unchanged)
}

/// The object without our entry, and without the short cache that came with a standby.
pub fn unwired(mut operator: Value) -> Value {
    let takes_every_service =
        |entry: &Value| items(&entry["zones"]).any(|zone| text(zone).starts_with("svc."));
    if entry(&operator).is_some_and(takes_every_service)
        && operator["spec"]["cache"] == short_cache()
    {
        remove_keys(&mut operator["spec"], &["cache"]);
    }
    operator["spec"]["servers"] = other_servers(&operator).cloned().collect();
    operator
}

fn short_cache() -> Value {
    json!({"positiveTTL": "1s", "negativeTTL": "1s"})
}

/// Refuses an upstream that is the cluster's DNS itself. Refuses too a zone of ours that another
/// entry has already, since CoreDNS doesn't load a file in which two blocks have one zone.
pub fn check(wiring: &Wiring) -> Result<()> {
    let Some(operator) = &wiring.operator else { return Ok(()) };
    let cluster_dns = dns_address(operator);
    let mut upstreams = wiring.servers.iter().chain(&wiring.standby);
    if let Some(upstream) = upstreams.find(|upstream| Some(upstream.ip()) == cluster_dns) {
        bail!(
            "{upstream} is the cluster's DNS itself, which would loop; give slicedns's address, and the standby's"
        );
    }
    let ours = zones(wiring);
    for server in other_servers(operator) {
        let theirs = items(&server["zones"]).map(text);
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
    for server in wiring.operator.iter().flat_map(other_servers) {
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

pub const REPLACES_SERVERS: &str = "This replaces spec.servers. To keep your entries there, give the present object with --current.";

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
    let Some(operator) = &wiring.operator else {
        warnings.push(REPLACES_SERVERS.into());
        return warnings;
    };
    if other_servers(operator).next().is_some() {
        warnings.push("The standby looks up the targets of ExternalName Services itself. If any lies in a zone of your other entries, repeat that entry in the chart value standby.servers.".into());
    }
    // The API server fills in 0s, which means the default.
    let cache = &operator["spec"]["cache"];
    if ["positiveTTL", "negativeTTL"]
        .iter()
        .any(|ttl| !["", "0s", "1s"].contains(&text(&cache[ttl])))
    {
        warnings.push(format!(
            "This replaces your spec.cache, {cache}. --remove doesn't bring it back."
        ));
    }
    warnings
}
