//! Objects in a line each, and replies as zone text.

use hickory_proto::op::{Edns, Message, Query, ResponseCode};
use hickory_proto::rr::{Name, RData, Record, RecordType};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::model::event::Event;
use crate::testing::{Core, Transport};

pub const OWN: &str = "etcd-self-register.hypershift.openshift.io";
pub const CONTROLLER: &str = "endpointslice-controller.k8s.io";

fn metadata(id: &str) -> Value {
    let (namespace, name) = id.split_once('/').unwrap();
    json!({"namespace": namespace, "name": name})
}

pub fn service(id: &str, spec: Value) -> Value {
    json!({"kind": "Service", "metadata": metadata(id), "spec": spec})
}

pub fn headless(id: &str) -> Value {
    service(id, json!({"clusterIP": "None"}))
}

pub fn cluster_ip(id: &str, addresses: &[&str]) -> Value {
    service(
        id,
        json!({"clusterIPs": addresses, "ports": [{"name": "https", "port": 443}, {"port": 80}]}),
    )
}

pub fn alias(id: &str, target: &str) -> Value {
    service(id, json!({"type": "ExternalName", "externalName": target}))
}

/// `id` is `NAMESPACE/SERVICE.ANYTHING`. An endpoint is `[HOST=]ADDRESS`, with `!` if it isn't ready.
pub fn slice(id: &str, manager: &str, version: u64, endpoints: &str) -> Value {
    let mut metadata = metadata(id);
    let service = metadata["name"].as_str().unwrap().split('.').next().unwrap().to_owned();
    metadata["resourceVersion"] = json!(version.to_string());
    metadata["labels"] = json!({"kubernetes.io/service-name": service, "endpointslice.kubernetes.io/managed-by": manager});
    let family = if endpoints.contains(':') { "IPv6" } else { "IPv4" };
    let endpoints = endpoints.split_whitespace().map(|text| {
        let (host, address) = text.split_once('=').map_or((None, text), |(h, a)| (Some(h), a));
        let ready = address.ends_with('!').then_some(false);
        json!({"hostname": host, "addresses": [address.trim_end_matches('!')], "conditions": {"ready": ready}})
    });
    json!({
        "kind": "EndpointSlice", "metadata": metadata, "addressType": family,
        "endpoints": endpoints.collect::<Vec<_>>(), "ports": [{"name": "peer", "port": 2380}],
    })
}

/// For [`slice`]: the members `m0`, `m1` and so on, in `10.NETWORK.0.0/16`.
pub fn endpoints(count: usize, network: u8) -> String {
    (0..count).map(|n| format!("m{n}=10.{network}.{}.{} ", n / 256, n % 256)).collect()
}

pub const WITNESS: &[&str] = &["--pod-selector", "app=etcd"];

/// A headless Service that selects what [`pod`] makes.
pub fn selecting(id: &str) -> Value {
    let ports = json!([{"name": "peer", "port": 2380}]);
    service(id, json!({"clusterIP": "None", "selector": {"tier": "db"}, "ports": ports}))
}

/// A ready Pod with the UID `live`. `id` is `NAMESPACE/SUBDOMAIN.HOSTNAME[.ANYTHING]`.
pub fn pod(id: &str, addresses: &str) -> Value {
    let mut metadata = metadata(id);
    metadata["uid"] = json!("live");
    metadata["labels"] = json!({"app": "etcd", "tier": "db"});
    let parts: Vec<_> = id.split(['/', '.']).collect();
    let addresses: Vec<_> = addresses.split_whitespace().map(|ip| json!({"ip": ip})).collect();
    json!({
        "kind": "Pod", "metadata": metadata, "spec": {"subdomain": parts[1], "hostname": parts[2]},
        "status": {"phase": "Running", "podIPs": addresses, "conditions": [{"type": "Ready", "status": "True"}]},
    })
}

/// `object` with the field at a JSON pointer set.
pub fn with(mut object: Value, pointer: &str, value: Value) -> Value {
    *pointer.split('/').skip(1).fold(&mut object, |at, step| match step.parse::<usize>() {
        Ok(index) => &mut at[index],
        Err(_) => &mut at[step],
    }) = value;
    object
}

pub fn core(objects: &[Value], flags: &[&str]) -> Core {
    Core::new(&json!(objects).to_string(), flags).unwrap()
}

pub fn apply(object: &Value) -> Event {
    Event::Apply(crate::ingest::files::parse(&object.to_string()).unwrap().remove(0))
}

pub fn delete(object: &Value) -> Event {
    Event::Delete(crate::ingest::files::parse(&object.to_string()).unwrap().remove(0))
}

/// `NAME TYPE`, where a name without a final dot is under `svc.cluster.local.`; or an address.
pub fn question(text: &str) -> Message {
    let (name, qtype) = text.split_once(' ').unwrap_or((text, "PTR"));
    let name = match name.parse::<std::net::IpAddr>() {
        Ok(address) => address.into(),
        Err(_) if name.ends_with('.') => Name::from_ascii(name).unwrap(),
        Err(_) => Name::from_ascii(format!("{name}.svc.cluster.local.")).unwrap(),
    };
    let qtype = qtype.parse::<u16>().map_or_else(|_| qtype.parse().unwrap(), RecordType::from);
    let mut message = Message::query();
    message.metadata.id = 7;
    message.add_query(Query::query(name, qtype));
    message
}

pub fn with_edns(mut message: Message, payload: u16) -> Message {
    let mut edns = Edns::new();
    edns.set_max_payload(payload);
    message.set_edns(edns);
    message
}

impl Core {
    /// As when a file is edited.
    pub fn reload(&mut self, objects: &[Value]) {
        let objects = crate::ingest::files::parse(&json!(objects).to_string()).unwrap();
        self.feed(0, crate::ingest::files::as_list(objects));
    }

    /// When each member that the controller has wrong or lacks was first seen to be so.
    pub fn late_since(&self) -> Vec<Instant> {
        let mut times = Vec::new();
        let zone = &self.responder.zone;
        zone.each_plane(|_, plane| times.extend(plane.account.late.iter().map(|late| late.since)));
        times
    }

    pub fn reply_bytes(&self, query: &[u8], transport: Transport) -> Vec<u8> {
        let mut reply = Vec::new();
        self.respond(query, transport, &mut reply);
        reply
    }

    pub fn exchange(&self, query: &Message, transport: Transport) -> Message {
        Message::from_vec(&self.reply_bytes(&query.to_vec().unwrap(), transport)).unwrap()
    }

    /// The records' data and then `+ GLUE`, or the kind of denial, without `.svc.cluster.local.`.
    pub fn ask(&self, text: &str) -> String {
        let reply = self.exchange(&question(text), Transport::Tcp);
        let is_error =
            matches!(reply.metadata.response_code, ResponseCode::Refused | ResponseCode::ServFail);
        assert_eq!(reply.metadata.authoritative, !is_error, "{text}");
        let has_soa = matches!(reply.authorities[..], [Record { data: RData::SOA(_), .. }]);
        let mut parts: Vec<String> =
            reply.answers.iter().map(|record| record.data.to_string()).collect();
        parts.extend(reply.additionals.iter().map(|glue| format!("+ {} {}", glue.name, glue.data)));
        match (reply.metadata.response_code, has_soa) {
            (ResponseCode::NoError, false) if !parts.is_empty() => {}
            (ResponseCode::NoError, true) => parts.push("NODATA".into()),
            (ResponseCode::NXDomain, true) => parts.push("NXDOMAIN".into()),
            (ResponseCode::Refused, false) => parts.push("REFUSED".into()),
            (ResponseCode::ServFail, false) => parts.push("SERVFAIL".into()),
            _ => panic!("{text}: {reply}"),
        }
        parts.join(", ").replace(".svc.cluster.local.", "")
    }

    /// Each line is `QUESTION => ANSWER`.
    #[track_caller]
    pub fn expect(&self, table: &str) {
        for line in table.lines().map(str::trim).filter(|line| !line.is_empty()) {
            let (question, expected) = line.split_once("=>").unwrap();
            assert_eq!(self.ask(question.trim()), expected.trim(), "{}", question.trim());
        }
    }
}
