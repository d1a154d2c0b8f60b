//! Random objects, and the answer rules stated again as naively as possible.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use fastrand::Rng;
use serde_json::{Value, json};

use super::fixture::*;

pub const NAMESPACES: [&str; 2] = ["n", "x"];
pub const SERVICES: [&str; 2] = ["s", "t"];
pub const HOSTS: [&str; 4] = ["a", "b", "10-0-0-1", "fd00--1"];
pub const ADDRESSES: [&str; 6] =
    ["10.0.0.1", "10.0.0.2", "10.0.0.3", "fd00::1", "fd00::2", "fd00::3"];

fn pick<T: Copy>(rng: &mut Rng, items: &[T]) -> T {
    items[rng.usize(..items.len())]
}

const PODS: [&str; 4] = ["s.a", "s.a.twin", "s.b", "t.a"];
const UIDS: [Option<&str>; 5] = [Some("one"), Some("one"), Some("two"), Some("two"), None];

/// Few names and few addresses, so that objects collide.
pub fn random_object(rng: &mut Rng, version: u64) -> Value {
    let id = format!("{}/{}", pick(rng, &NAMESPACES), pick(rng, &SERVICES));
    match rng.u8(..28) {
        0 => cluster_ip(&id, &[pick(rng, &ADDRESSES)]),
        1 => headless(&id),
        2..=5 => {
            let mut service = selecting(&id);
            service["spec"]["publishNotReadyAddresses"] = json!(rng.bool());
            service["spec"]["ipFamilies"] =
                json!(pick(rng, &[&[][..], &["IPv6", "IPv4"], &["IPv4"], &["IPv6"]]));
            service
        }
        6..=13 => random_pod(rng, version),
        _ => random_slice(rng, &id, version),
    }
}

fn random_pod(rng: &mut Rng, version: u64) -> Value {
    let id = format!("{}/{}", pick(rng, &NAMESPACES), pick(rng, &PODS));
    let addresses = [pick(rng, &ADDRESSES[..3]), pick(rng, &ADDRESSES[3..])];
    let mut pod = pod(&id, &addresses[..pick(rng, &[0, 1, 2, 2, 2])].join(" "));
    pod["metadata"]["uid"] = json!(pick(rng, &UIDS));
    pod["metadata"]["resourceVersion"] = json!(version.to_string());
    pod["metadata"]["creationTimestamp"] = json!(format!("202{}-01-01T00:00:00Z", rng.u8(..3)));
    for (pointer, value) in [
        ("/metadata/labels/app", json!("other")),
        ("/metadata/labels/tier", json!("other")),
        ("/metadata/deletionTimestamp", json!("2025-01-01T00:00:00Z")),
        ("/spec/subdomain", json!(pick(rng, &[Some("s"), Some("t"), None]))),
        ("/spec/hostNetwork", json!(true)),
        ("/status/phase", json!(pick(rng, &["Pending", "Succeeded", "Failed"]))),
        ("/status/conditions/0/status", json!("False")),
    ] {
        if rng.u8(..7) == 0 {
            pod = with(pod, pointer, value);
        }
    }
    pod
}

fn random_slice(rng: &mut Rng, service: &str, version: u64) -> Value {
    let family = pick(rng, &[&ADDRESSES[..3], &ADDRESSES[3..]]);
    let parts = [&["a=", "b=", ""][..], family, &[" ", " ", " ", "! "]];
    let endpoints: String = (0..rng.u8(..4)).flat_map(|_| parts.map(|p| pick(rng, p))).collect();
    let id = format!("{service}.{}", rng.u8(..4));
    let mut slice = slice(&id, pick(rng, &[OWN, CONTROLLER]), version, &endpoints);
    for endpoint in slice["endpoints"].as_array_mut().unwrap() {
        let namespace = pick(rng, &[None, None, Some("n")]);
        endpoint["targetRef"] =
            json!({"namespace": namespace, "name": pick(rng, &PODS), "uid": pick(rng, &UIDS)});
    }
    slice
}

pub fn identity(object: &Value) -> String {
    format!("{} {} {}", object["kind"], object["metadata"]["namespace"], object["metadata"]["name"])
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Those that [`WITNESS`] selects.
fn pods(objects: &[Value]) -> impl Iterator<Item = &Value> {
    objects.iter().filter(|o| o["kind"] == "Pod" && o["metadata"]["labels"]["app"] == "etcd")
}

fn has_finished(pod: &Value) -> bool {
    matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed")
}

fn version(object: &Value) -> u64 {
    text(&object["metadata"]["resourceVersion"]).parse().unwrap()
}

/// The highest wins.
fn pod_rank(pod: &Value) -> (bool, &str, u64) {
    let metadata = &pod["metadata"];
    (metadata["deletionTimestamp"].is_null(), text(&metadata["creationTimestamp"]), version(pod))
}

/// The watched Pod that an endpoint names, if both have a UID and one namespace.
fn named_pod<'a>(objects: &'a [Value], slice: &Value, endpoint: &Value) -> Option<&'a Value> {
    let target = &endpoint["targetRef"];
    let namespace = target["namespace"].as_str().unwrap_or(text(&slice["metadata"]["namespace"]));
    pods(objects).find(|pod| {
        pod["metadata"]["namespace"] == namespace
            && slice["metadata"]["namespace"] == namespace
            && pod["metadata"]["name"] == target["name"]
            && !pod["metadata"]["uid"].is_null()
            && !target["uid"].is_null()
    })
}

fn is_own(slice: &Value) -> bool {
    slice["metadata"]["labels"]["endpointslice.kubernetes.io/managed-by"] == OWN
}

/// What one object says of a member.
struct Claim<'a> {
    host: String,
    address: IpAddr,
    ready: bool,
    object: &'a Value,
    /// `None` for an endpoint that no watched Pod speaks for.
    agrees: Option<bool>,
}

/// Whether a controller that is on time lists the address, and whether as ready.
fn listing(spec: &Value, pod: &Value, address: &str) -> Option<bool> {
    let family = if address.contains(':') { "IPv6" } else { "IPv4" };
    let families: Vec<_> = items(&spec["ipFamilies"]).map(text).collect();
    let is_listed = pod["metadata"]["labels"]["tier"] == spec["selector"]["tier"]
        && !has_finished(pod)
        && items(&pod["status"]["podIPs"]).any(|entry| entry["ip"] == address)
        && (families.is_empty() || families.contains(&family));
    let is_serving = is_ready(pod) && pod["metadata"]["deletionTimestamp"].is_null();
    is_listed.then_some(is_serving || spec["publishNotReadyAddresses"] == true)
}

fn is_ready(pod: &Value) -> bool {
    pod["status"]["conditions"][0]["status"] == "True"
}

/// `None` if it is refuted. Files are one consistent read, so nothing is in doubt.
fn of_endpoint<'a>(
    objects: &[Value],
    spec: &Value,
    slice: &'a Value,
    endpoint: &Value,
) -> Option<Claim<'a>> {
    let address = text(&endpoint["addresses"][0]);
    let ready = endpoint["conditions"]["ready"] != false;
    let is_judged = is_own(slice) || !spec["selector"].is_null();
    let agrees = match named_pod(objects, slice, endpoint).filter(|_| is_judged) {
        None => None,
        Some(pod) if pod["metadata"]["uid"] != endpoint["targetRef"]["uid"] => return None,
        Some(pod) if has_finished(pod) => return None,
        Some(pod) if is_own(slice) => {
            let is_there = items(&pod["status"]["podIPs"]).any(|entry| entry["ip"] == address);
            Some((is_there || !is_ready(pod)).then_some(is_there)?)
        }
        Some(pod) => Some((listing(spec, pod, address) == Some(ready)).then_some(true)?),
    };
    let host = endpoint["hostname"].as_str().map_or(address.replace(['.', ':'], "-"), Into::into);
    Some(Claim { host, address: address.parse().unwrap(), ready, object: slice, agrees })
}

fn wins(claim: &Claim<'_>, all: &[Claim<'_>]) -> bool {
    let rivals = || {
        all.iter()
            .filter(|c| c.host == claim.host && c.address.is_ipv4() == claim.address.is_ipv4())
    };
    let own = rivals().filter(|c| is_own(c.object)).max_by_key(|c| version(c.object));
    let of_own: Vec<_> = rivals().filter(|c| Some(c.object) == own.map(|own| own.object)).collect();
    if claim.object["kind"] == "Pod" {
        let best = rivals().filter(|c| c.object["kind"] == "Pod").map(|c| pod_rank(c.object)).max();
        let is_best = claim.host.contains('-') || best == Some(pod_rank(claim.object));
        return is_best && of_own.iter().all(|own| own.agrees == Some(false));
    }
    let is_beside_own = claim.agrees.is_some() && of_own.iter().all(|own| own.agrees.is_some());
    own.is_none_or(|own| own.object == claim.object) || is_beside_own
}

/// The ready members of a headless Service, or `None` if it isn't one.
fn members(
    objects: &[Value],
    namespace: &str,
    service: &str,
) -> Option<BTreeMap<String, BTreeSet<IpAddr>>> {
    let local = || objects.iter().filter(|object| object["metadata"]["namespace"] == namespace);
    let spec = &local()
        .find(|o| o["metadata"]["name"] == service && o["spec"]["clusterIP"] == "None")?["spec"];
    let mut claims = Vec::new();
    for slice in
        local().filter(|o| o["metadata"]["labels"]["kubernetes.io/service-name"] == service)
    {
        claims.extend(
            items(&slice["endpoints"]).filter_map(|e| of_endpoint(objects, spec, slice, e)),
        );
    }
    for pod in pods(objects).filter(|pod| pod["metadata"]["namespace"] == namespace) {
        let addresses = items(&pod["status"]["podIPs"]).map(|entry| text(&entry["ip"]));
        for address in addresses.filter(|address| listing(spec, pod, address) == Some(true)) {
            let host = match pod["spec"]["subdomain"] == service {
                true => text(&pod["spec"]["hostname"]).into(),
                false => address.replace(['.', ':'], "-"),
            };
            let address = address.parse().unwrap();
            claims.push(Claim { host, address, ready: true, object: pod, agrees: Some(true) });
        }
    }
    let mut members = BTreeMap::<String, BTreeSet<IpAddr>>::new();
    for claim in claims.iter().filter(|claim| claim.ready && wins(claim, &claims)) {
        members.entry(claim.host.clone()).or_default().insert(claim.address);
    }
    Some(members)
}

/// Questions on every headless Service, with their answers as `Core::ask` writes them.
pub fn expected_answers(objects: &[Value]) -> Vec<(String, String)> {
    let mut answers = Vec::new();
    for (namespace, service) in NAMESPACES.into_iter().flat_map(|n| SERVICES.map(|s| (n, s))) {
        let Some(members) = members(objects, namespace, service) else { continue };
        let name = format!("{service}.{namespace}");
        let all: BTreeSet<IpAddr> = members.values().flatten().copied().collect();
        let hosts = HOSTS
            .map(|host| (format!("{host}.{name}"), members.get(host).cloned().unwrap_or_default()));
        for (name, addresses) in hosts.into_iter().chain([(name.clone(), all)]) {
            for (qtype, v4) in [("A", true), ("AAAA", false)] {
                let found: Vec<_> =
                    addresses.iter().filter(|a| a.is_ipv4() == v4).map(IpAddr::to_string).collect();
                let denial = if addresses.is_empty() { "NXDOMAIN" } else { "NODATA" };
                answers.push((
                    format!("{name} {qtype}"),
                    if found.is_empty() { denial.into() } else { found.join(", ") },
                ));
            }
        }
        let records =
            members.keys().map(|host| format!("0 {} 2380 {host}.{name}", 100 / members.len()));
        let name = &name;
        let glue = members
            .iter()
            .flat_map(|(host, all)| all.iter().map(move |a| format!("+ {host}.{name} {a}")));
        let srv = records.chain(glue).collect::<Vec<_>>().join(", ");
        answers.push((
            format!("_peer._tcp.{name} SRV"),
            if srv.is_empty() { "NXDOMAIN".into() } else { srv },
        ));
    }
    answers
}
