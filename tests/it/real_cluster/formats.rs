//! The two decoders give the same result for random objects, as the API server itself writes them.

use fastrand::Rng;
use serde_json::{Value, json};
use slicedns::testing::read_list;

use crate::support::cluster::Cluster;
use crate::support::objects::{CONTROLLER, Pod, Service, Slice, namespace};

const NAMESPACE: &str = "formats";
const OBJECTS: usize = 30;

fn pick(rng: &mut Rng, choices: Value) -> Value {
    rng.choice(choices.as_array().unwrap()).unwrap().clone()
}

/// Up to three.
fn some(rng: &mut Rng, mut make: impl FnMut(&mut Rng, usize) -> Value) -> Vec<Value> {
    (0..rng.usize(..4)).map(|index| make(rng, index)).collect()
}

fn protocol(rng: &mut Rng) -> Value {
    pick(rng, json!(["TCP", "UDP", "SCTP"]))
}

fn labels(rng: &mut Rng) -> Value {
    pick(rng, json!([{}, {"app": "formats"}, {"empty": "", "example.com/tier": "db"}]))
}

fn create_service(cluster: &Cluster, rng: &mut Rng, name: &str) {
    let mut service = match rng.u8(..4) {
        0 => Service::external_name(NAMESPACE, name, "db.example.com"),
        1 => Service::headless(NAMESPACE, name).spec("clusterIP", Value::Null),
        _ => Service::headless(NAMESPACE, name),
    };
    let mut ports = some(rng, |rng, index| {
        json!({
            "name": format!("p{index}"), "port": rng.u16(1000..), "protocol": protocol(rng),
            "targetPort": pick(rng, json!([null, 80, 65535, "named"])),
        })
    });
    ports.push(json!({"name": "always", "port": 1}));
    service = service.spec("ports", json!(ports));
    let mut service = Value::from(service);
    if service["spec"]["type"].is_null() {
        service["spec"]["selector"] = labels(rng);
        service["spec"]["publishNotReadyAddresses"] = json!(rng.bool());
        service["spec"]["ipFamilies"] = pick(rng, json!([["IPv4"], ["IPv6"], ["IPv6", "IPv4"]]));
        let is_dual = service["spec"]["ipFamilies"][1].is_string();
        service["spec"]["ipFamilyPolicy"] =
            json!(if is_dual { "RequireDualStack" } else { "SingleStack" });
    }
    cluster.create(service);
}

fn create_slice(cluster: &Cluster, rng: &mut Rng, name: &str) {
    let addresses =
        pick(rng, json!([["10.6.0.1"], ["10.6.0.2", "10.6.0.3"], ["fd06::1"], ["a.example.com"]]));
    let endpoints = some(rng, |rng, _| {
        json!({
            "addresses": addresses,
            "hostname": pick(rng, json!([null, "a", "etcd-0"])),
            "conditions": {"ready": pick(rng, json!([null, true, false])), "serving": rng.bool()},
            "targetRef": pick(rng, json!([
                null,
                {"kind": "Pod", "name": "a", "uid": "1"},
                {"kind": "Node", "name": "a", "uid": "1"},
                {"namespace": "other", "name": "b", "uid": "ü"},
                {"kind": "Pod", "name": "a"},
            ])),
        })
    });
    let slice = Slice::hand_made(NAMESPACE, "absent", name);
    let mut slice = Value::from(endpoints.into_iter().fold(slice, Slice::endpoint));
    slice["ports"] = json!(some(rng, |rng, index| {
        let name = ["", "a", "b"][index];
        json!({"name": name, "port": pick(rng, json!([null, 443])), "protocol": protocol(rng)})
    }));
    let labels = &mut slice["metadata"]["labels"];
    match rng.u8(..4) {
        0 => *labels = json!({}),
        1 => labels["endpointslice.kubernetes.io/managed-by"] = json!(CONTROLLER),
        _ => {}
    }
    cluster.create(slice);
}

fn create_pod(cluster: &Cluster, rng: &mut Rng, name: &str) {
    let container = |rng: &mut Rng, name: String| {
        let ports = some(rng, |rng, index| {
            let name = pick(rng, json!([null, format!("{name}-{index}")]));
            json!({"name": name, "containerPort": rng.u16(1..), "protocol": protocol(rng)})
        });
        json!({"name": name, "image": "none", "ports": ports})
    };
    let mut pod = Value::from(Pod::member(NAMESPACE, "absent", name));
    pod["metadata"]["labels"] = labels(rng);
    // It keeps a deleted Pod, with its grace period over.
    pod["metadata"]["finalizers"] = json!(["example.com/keep"]);
    pod["spec"]["subdomain"] = pick(rng, json!([null, "absent"]));
    pod["spec"]["hostNetwork"] = json!(rng.bool());
    pod["spec"]["containers"] = json!([container(rng, "main".into())]);
    pod["spec"]["initContainers"] = json!(some(rng, |rng, index| {
        let mut init = container(rng, format!("init{index}"));
        init["restartPolicy"] = pick(rng, json!([null, "Always"]));
        init
    }));
    let pod = cluster.create(pod);
    let phase = rng.choice(["Pending", "Running", "Succeeded", "Failed"]).unwrap();
    let addresses = &["10.6.1.1", "fd06::2"][..rng.usize(..3)];
    cluster.patch_status(&pod, Pod::status(phase, addresses));
    if rng.u8(..3) == 0 {
        cluster.delete(&pod);
    }
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn protobuf_and_json_mean_the_same_and_damaged_protobuf_is_survived() {
    // Its own, since some of these objects would show as unusable in other tests.
    let cluster = Cluster::start();
    cluster.create(namespace(NAMESPACE));
    let rng = &mut Rng::with_seed(1);
    for index in 0..OBJECTS {
        for create in [create_service, create_slice, create_pod] {
            create(&cluster, rng, &format!("o{index}"));
        }
    }
    for (kind, root, resource) in [
        ("Service", "/api/v1", "services"),
        ("EndpointSlice", "/apis/discovery.k8s.io/v1", "endpointslices"),
        ("Pod", "/api/v1", "pods"),
    ] {
        let path = format!("{root}/namespaces/{NAMESPACE}/{resource}");
        let json = cluster.get_as("application/json", &path);
        let protobuf = cluster.get_as("application/vnd.kubernetes.protobuf", &path);
        let (expected, version) = read_list(kind, false, [&json[..]]).unwrap();
        assert_eq!(expected.len(), OBJECTS);
        for size in [1, 7, 1000, protobuf.len()] {
            let (objects, later_version) = read_list(kind, true, protobuf.chunks(size)).unwrap();
            assert_eq!(objects, expected, "{kind} in chunks of {size}");
            assert!(later_version >= version);
        }
        for _ in 0..200 {
            // The last four bytes are empty fields of the wrapper, after the list.
            let cut = rng.usize(..protobuf.len() - 4);
            assert_eq!(read_list(kind, true, [&protobuf[..cut]]), None, "{kind} cut at {cut}");
            let mut damaged = protobuf.clone();
            damaged[cut] = rng.u8(..);
            let whole = read_list(kind, true, [&damaged[..]]);
            assert_eq!(read_list(kind, true, damaged.chunks(100)), whole, "{kind} at {cut}");
        }
    }
}
