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

/// The source, and then what decides within it. The highest wins.
type Rank<'a> = (u8, bool, &'a str, u64);

fn pod_rank(pod: &Value) -> Rank<'_> {
    let metadata = &pod["metadata"];
    (1, metadata["deletionTimestamp"].is_null(), text(&metadata["creationTimestamp"]), version(pod))
}

/// The watched Pod that an endpoint names, if both have a UID.
fn named_pod<'a>(objects: &'a [Value], slice: &Value, endpoint: &Value) -> Option<&'a Value> {
    let target = &endpoint["targetRef"];
    let namespace = target["namespace"].as_str().unwrap_or(text(&slice["metadata"]["namespace"]));
    pods(objects).find(|pod| {
        pod["metadata"]["namespace"] == namespace
            && pod["metadata"]["name"] == target["name"]
            && !pod["metadata"]["uid"].is_null()
            && !target["uid"].is_null()
    })
}

fn is_own(slice: &Value) -> bool {
    slice["metadata"]["labels"]["endpointslice.kubernetes.io/managed-by"] == OWN
}

fn endpoints(objects: &[Value]) -> impl Iterator<Item = (&Value, &Value)> {
    objects.iter().flat_map(|slice| items(&slice["endpoints"]).map(move |end| (slice, end)))
}

#[derive(PartialEq)]
enum Judged {
    Stands,
    /// It stands, and the address in the Pod's status doesn't.
    AheadOfStatus,
    Disproved,
}

fn judge(objects: &[Value], slice: &Value, endpoint: &Value) -> Judged {
    let Some(pod) = named_pod(objects, slice, endpoint) else { return Judged::Stands };
    if pod["metadata"]["uid"] != endpoint["targetRef"]["uid"] || has_finished(pod) {
        return Judged::Disproved;
    }
    let address = text(&endpoint["addresses"][0]);
    let reported = items(&pod["status"]["podIPs"])
        .map(|entry| text(&entry["ip"]))
        .find(|ip| ip.contains(':') == address.contains(':'));
    // The versions of the ordinary slices that give the Pod this address.
    let listings = |address: Option<&str>| -> Vec<u64> {
        let found = endpoints(objects).filter(|(other, listed)| {
            !is_own(other)
                && other["metadata"]["namespace"] == pod["metadata"]["namespace"]
                && named_pod(objects, other, listed) == Some(pod)
                && listed["targetRef"]["uid"] == pod["metadata"]["uid"]
                && listed["addresses"][0].as_str() == address
        });
        found.map(|(other, _)| version(other)).collect()
    };
    let was_listed_earlier = pod["status"]["conditions"][0]["status"] != "True"
        && listings(reported).iter().any(|listed| *listed < version(slice));
    match reported {
        Some(reported) if reported == address => Judged::Stands,
        // The controller had it from the Pod's status, which has moved on.
        _ if !listings(Some(address)).is_empty() => Judged::Disproved,
        None if is_own(slice) => Judged::Stands,
        Some(_) if is_own(slice) && was_listed_earlier => Judged::AheadOfStatus,
        _ => Judged::Disproved,
    }
}

/// The Pods whose status no slice of their namespace is ahead of.
fn current_pods(objects: &[Value]) -> impl Iterator<Item = &Value> {
    pods(objects).filter(|pod| {
        !endpoints(objects).any(|(slice, endpoint)| {
            slice["metadata"]["namespace"] == pod["metadata"]["namespace"]
                && named_pod(objects, slice, endpoint) == Some(pod)
                && judge(objects, slice, endpoint) == Judged::AheadOfStatus
        })
    })
}

/// Whether a Pod's own slice gives it this address before its status does.
fn is_news(objects: &[Value], address: &str) -> bool {
    endpoints(objects).any(|(slice, endpoint)| {
        let lacks_it = |pod: &Value| items(&pod["status"]["podIPs"]).all(|e| e["ip"] != address);
        endpoint["addresses"][0] == address
            && named_pod(objects, slice, endpoint).is_some_and(lacks_it)
            && judge(objects, slice, endpoint) != Judged::Disproved
    })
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
    let offers = |pod: &Value, address: &str| {
        let is_ready = pod["status"]["conditions"][0]["status"] == "True"
            && pod["metadata"]["deletionTimestamp"].is_null();
        let family = if address.contains(':') { "IPv6" } else { "IPv4" };
        let families: Vec<_> = items(&spec["ipFamilies"]).map(text).collect();
        pod["metadata"]["labels"]["tier"] == spec["selector"]["tier"]
            && !has_finished(pod)
            && (is_ready || spec["publishNotReadyAddresses"] == true)
            && (families.is_empty() || families.contains(&family))
    };
    // Each claim has a rank, and the highest for its member stand.
    let mut claims: Vec<(String, IpAddr, bool, Rank<'_>)> = Vec::new();
    for slice in
        local().filter(|o| o["metadata"]["labels"]["kubernetes.io/service-name"] == service)
    {
        let rank = if is_own(slice) { (2, true, "", version(slice)) } else { Rank::default() };
        for endpoint in items(&slice["endpoints"]) {
            let address = text(&endpoint["addresses"][0]);
            let host =
                endpoint["hostname"].as_str().map_or(address.replace(['.', ':'], "-"), Into::into);
            let ready = endpoint["conditions"]["ready"] != false;
            let gives_way = ready
                && !is_own(slice)
                && !spec["selector"].is_null()
                && named_pod(objects, slice, endpoint).is_some_and(|pod| !offers(pod, address));
            if judge(objects, slice, endpoint) != Judged::Disproved && !gives_way {
                claims.push((host, address.parse().unwrap(), ready, rank));
            }
        }
    }
    for pod in current_pods(objects).filter(|pod| pod["metadata"]["namespace"] == namespace) {
        for address in items(&pod["status"]["podIPs"]).map(|entry| text(&entry["ip"])) {
            let host = match pod["spec"]["subdomain"] == service {
                true => text(&pod["spec"]["hostname"]).into(),
                false => address.replace(['.', ':'], "-"),
            };
            if offers(pod, address) {
                claims.push((host, address.parse().unwrap(), true, pod_rank(pod)));
            }
        }
    }
    let mut members = BTreeMap::<String, BTreeSet<IpAddr>>::new();
    for (host, address, ready, rank) in &claims {
        let is_beaten = claims
            .iter()
            .any(|c| c.0 == *host && c.1.is_ipv4() == address.is_ipv4() && c.3 > *rank);
        if *ready && !is_beaten {
            members.entry(host.clone()).or_default().insert(*address);
        }
    }
    Some(members)
}

/// If a live Pod holds the address, how any PTR answer must end: the Pod's own name if
/// that leads to the address, and else its namespace.
pub fn owner_suffix(objects: &[Value], address: &str) -> Option<String> {
    if objects.iter().any(|object| object["spec"]["clusterIPs"][0] == address)
        || is_news(objects, address)
    {
        return None;
    }
    let pod = current_pods(objects)
        .filter(|pod| !has_finished(pod) && pod["spec"]["hostNetwork"] != true)
        .filter(|pod| items(&pod["status"]["podIPs"]).any(|entry| entry["ip"] == address))
        .max_by_key(|pod| pod_rank(pod))?;
    let [host, service] = ["hostname", "subdomain"].map(|field| text(&pod["spec"][field]));
    let namespace = text(&pod["metadata"]["namespace"]);
    let served = members(objects, namespace, service).and_then(|mut all| all.remove(host));
    Some(match served.is_some_and(|all| all.contains(&address.parse().unwrap())) {
        true => format!("{host}.{service}.{namespace}"),
        false => format!(".{namespace}"),
    })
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
