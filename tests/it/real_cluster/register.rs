//! `slicedns register`, with a ServiceAccount's token under the shipped Roles.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use http::Method;
use serde_json::{Value, json};

use crate::compatibility;
use crate::support::cluster::Cluster;
use crate::support::http_relay::{Fault, HttpRelay, Request};
use crate::support::objects::{self, SELF_REGISTERED, Service, Slice};
use crate::support::process::{Process, run};
use crate::support::shipped;
use crate::support::slicedns::{self, Slicedns};

const SERVICE: &str = "etcd-discovery";
const SLICE: &str = "etcd-discovery-self-etcd-0";
const WARNING: &str = "trying again";

fn shipped_roles() -> Vec<Value> {
    let text = fs::read_to_string(shipped("deploy/examples/register-role.yaml")).unwrap();
    serde_saphyr::from_multiple(&text).unwrap()
}

/// The API group, resource and verb of each permission in the shipped Roles.
fn permissions() -> Vec<[String; 3]> {
    let list = |value: &Value| serde_json::from_value::<Vec<String>>(value.clone()).unwrap();
    let mut all = Vec::new();
    for rule in shipped_roles().iter().flat_map(|role| role["rules"].as_array().unwrap()) {
        for group in list(&rule["apiGroups"]) {
            for resource in list(&rule["resources"]) {
                let verbs = list(&rule["verbs"]).into_iter();
                all.extend(verbs.map(|verb| [group.clone(), resource.clone(), verb]));
            }
        }
    }
    all
}

/// A namespace with HyperShift's Service and the Pod `etcd-0`. `register` calls through the relay.
struct Scene {
    namespace: String,
    service: Value,
    pod: Value,
    kubeconfig: PathBuf,
    relay: HttpRelay,
    dns: Slicedns,
    cluster: Arc<Cluster>,
}

impl Scene {
    fn new(name: &str) -> Self {
        let scene = Self::without_roles(name);
        scene.bind(shipped_roles(), &permissions());
        scene
    }

    fn without_roles(name: &str) -> Self {
        let cluster = Cluster::shared();
        let namespace = format!("register-{name}");
        cluster.create(objects::namespace(&namespace));
        let service = Service::headless(&namespace, SERVICE).port("peer", "TCP", 2380);
        let service = cluster.create(service.port("etcd-client", "TCP", 2379));
        let pod = cluster.create(pod(&namespace, "etcd-0"));
        let metadata = json!({ "namespace": namespace, "name": "etcd" });
        cluster
            .create(json!({ "apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata }));
        let token = cluster.token(&namespace, "etcd");
        let relay = HttpRelay::start(&cluster);
        let kubeconfig = cluster.write_kubeconfig_for(&namespace, &relay.url(&token), json!({}));
        let dns = Slicedns::watching(&cluster, &["--service", SERVICE]);
        Self { namespace, service, pod, kubeconfig, relay, dns, cluster }
    }

    /// Binds the roles, and waits until the permissions are in effect.
    fn bind(&self, roles: Vec<Value>, permissions: &[[String; 3]]) {
        let namespace = &self.namespace;
        for mut role in roles {
            assert_eq!(role["metadata"]["namespace"], Value::Null);
            role["metadata"]["namespace"] = json!(namespace);
            self.cluster.create(json!({
                "apiVersion": "rbac.authorization.k8s.io/v1",
                "kind": "RoleBinding",
                "metadata": role["metadata"],
                "roleRef": { "kind": "Role", "name": role["metadata"]["name"] },
                "subjects": [{ "kind": "ServiceAccount", "name": "etcd" }],
            }));
            self.cluster.create(role);
        }
        for [group, resource, verb] in permissions {
            let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
            let request = json!({
                "namespace": namespace, "group": group, "verb": verb,
                "resource": resource, "subresource": subresource,
            });
            let user = format!("system:serviceaccount:{namespace}:etcd");
            self.cluster.wait_until_allowed(&user, &request);
        }
    }

    /// `addresses` is POD_IP, or POD_IPS too if it has a comma.
    fn command(&self, pod: &str, addresses: &str) -> Command {
        let mut command = slicedns::command();
        command.arg("register").arg(format!("{pod}.{SERVICE}.{}.svc", self.namespace));
        command
            .arg("--kubeconfig")
            .arg(&self.kubeconfig)
            .arg(format!("--server={}", self.dns.addr));
        let (first, all) =
            addresses.split_once(',').map_or((addresses, ""), |(a, _)| (a, addresses));
        command.env("POD_IP", first).env("POD_IPS", all).env("NAMESPACE", &self.namespace);
        command
    }

    fn spawn(&self, addresses: &str) -> Process {
        Process::spawn(&mut self.command("etcd-0", addresses))
    }

    /// Registers `etcd-0` with no warning, and returns the methods of its writes.
    #[track_caller]
    fn register(&self, addresses: &str) -> Vec<Method> {
        let before = self.writes().len();
        let end = self.spawn(addresses).finish();
        assert!(end.status.success() && !end.stderr.contains(WARNING), "{end:?}");
        for address in addresses.split(',') {
            assert!(end.stderr.contains(&format!("A {address} from")), "{end:?}");
        }
        self.writes().split_off(before)
    }

    fn writes(&self) -> Vec<Method> {
        self.relay.requests(is_write).into_iter().map(|request| request.method).collect()
    }

    fn slices(&self) -> Vec<Value> {
        let path =
            format!("/apis/discovery.k8s.io/v1/namespaces/{}/endpointslices", self.namespace);
        self.cluster.get(&path)["items"].as_array().unwrap().clone()
    }

    /// `NAME ADDRESS` for each slice.
    fn addresses(&self) -> Vec<String> {
        let line =
            |s: &Value| format!("{} {}", s["metadata"]["name"], s["endpoints"][0]["addresses"][0]);
        self.slices().iter().map(|slice| line(slice).replace('"', "")).collect()
    }

    fn predecessor(&self, suffix: &str, address: &str) -> Value {
        let mut slice: Value =
            Slice::self_registered(&self.namespace, SERVICE, "etcd-0", address).into();
        slice["metadata"]["name"] = json!(format!("{SLICE}{suffix}"));
        self.cluster.create(slice)
    }

    fn controller_slice(&self, address: &str) -> Slice {
        Slice::controller(&self.namespace, SERVICE, "abcde").member("etcd-0", address)
    }
}

fn pod(namespace: &str, name: &str) -> Value {
    let port = |name: &str, number: u16| json!([{ "name": name, "containerPort": number }]);
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": { "namespace": namespace, "name": name },
        "spec": {
            "nodeName": "node-a",
            "containers": [{ "name": "etcd", "image": "none", "ports": port("main", 7001) }],
            "initContainers": [
                { "name": "init", "image": "none", "ports": port("ended", 7002) },
                { "name": "side", "image": "none", "ports": port("side", 7003), "restartPolicy": "Always" },
            ],
        },
    })
}

fn is_write(request: &Request) -> bool {
    request.method != Method::GET
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn it_writes_the_slice_that_hypershift_writes() {
    let scene = Scene::new("exact");
    assert_eq!(scene.register("10.9.0.1"), [Method::POST]);

    let slice = &scene.slices()[0];
    let uid = &scene.pod["metadata"]["uid"];
    let labels = json!({
        "kubernetes.io/service-name": SERVICE,
        "endpointslice.kubernetes.io/managed-by": SELF_REGISTERED,
    });
    let owners = json!([{
        "apiVersion": "v1", "kind": "Pod", "name": "etcd-0", "uid": uid,
        "controller": true, "blockOwnerDeletion": true,
    }]);
    let endpoints = json!([{
        "addresses": ["10.9.0.1"],
        "conditions": { "ready": true },
        "hostname": "etcd-0",
        "nodeName": "node-a",
        "targetRef": { "kind": "Pod", "namespace": scene.namespace, "name": "etcd-0", "uid": uid },
    }]);
    let ports = json!([
        { "name": "peer", "protocol": "TCP", "port": 2380 },
        { "name": "etcd-client", "protocol": "TCP", "port": 2379 },
    ]);
    assert_eq!(slice["metadata"]["name"], SLICE);
    assert_eq!(slice["metadata"]["labels"], labels);
    assert_eq!(slice["metadata"]["ownerReferences"], owners);
    assert_eq!(slice["addressType"], "IPv4");
    assert_eq!((&slice["endpoints"], &slice["ports"]), (&endpoints, &ports));
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn named_target_ports_come_from_the_pods_containers_and_sidecars() {
    let scene = Scene::new("ports");
    let ports = json!([
        { "name": "a", "port": 1, "targetPort": "main", "appProtocol": "https" },
        { "name": "b", "port": 2, "targetPort": "side" },
        { "name": "c", "port": 3, "targetPort": 7004 },
        { "name": "d", "port": 4, "targetPort": "ended" },
        { "name": "e", "port": 5, "targetPort": "main", "protocol": "UDP" },
    ]);
    scene.cluster.patch(&scene.service, json!({ "spec": { "ports": ports } }));
    scene.register("10.9.0.1");
    let expected = json!([
        { "name": "a", "protocol": "TCP", "port": 7001, "appProtocol": "https" },
        { "name": "b", "protocol": "TCP", "port": 7003 },
        { "name": "c", "protocol": "TCP", "port": 7004 },
    ]);
    assert_eq!(scene.slices()[0]["ports"], expected);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn each_family_has_a_slice_and_those_of_other_families_are_taken_over() {
    let scene = Scene::new("families");
    scene.predecessor("", "10.9.0.9");
    assert_eq!(scene.register("fd09::1"), [Method::DELETE, Method::POST]);
    assert_eq!(scene.addresses(), [format!("{SLICE} fd09::1")]);
    scene.register("fd09::2,10.9.0.2");
    assert_eq!(scene.addresses(), [format!("{SLICE} fd09::2"), format!("{SLICE}.ipv4 10.9.0.2")]);
    scene.register("10.9.0.3,fd09::3");
    assert_eq!(scene.addresses(), [format!("{SLICE} 10.9.0.3"), format!("{SLICE}.ipv6 fd09::3")]);
    scene.register("10.9.0.4");
    assert_eq!(scene.addresses(), [format!("{SLICE} 10.9.0.4")]);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_name_over_63_characters_is_shortened_with_a_stable_hash() {
    let scene = Scene::new("long");
    for name in ["p".repeat(43), "p".repeat(44)] {
        scene.cluster.create(pod(&scene.namespace, &name));
        let end = run(&mut scene.command(&name, "10.9.0.1"));
        assert!(end.status.success(), "{end:?}");
    }
    let expected = [
        "etcd-discovery-self-pppppppppppppppppppppppppp-f65e805c5c030528 10.9.0.1",
        "etcd-discovery-self-ppppppppppppppppppppppppppppppppppppppppppp 10.9.0.1",
    ];
    assert_eq!(scene.addresses(), expected);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn nothing_is_written_when_nothing_differs() {
    let scene = Scene::new("same");
    for ports in [json!([{ "port": 80 }]), Value::Null] {
        scene.cluster.patch(&scene.service, json!({ "spec": { "ports": ports } }));
        assert_eq!(scene.register("10.9.0.1,fd09::1").len(), 2);
        assert_eq!(scene.register("10.9.0.1,fd09::1").len(), 0);
    }
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_predecessors_slice_is_updated_in_place_and_keeps_other_labels() {
    let scene = Scene::new("heir");
    let owner = json!({ "apiVersion": "v1", "kind": "Pod", "name": "etcd-0", "uid": "old" });
    let metadata = json!({ "labels": { "team": "a" }, "ownerReferences": [owner] });
    scene.cluster.patch(&scene.predecessor("", "10.9.0.9"), json!({ "metadata": metadata }));
    assert_eq!(scene.register("10.9.0.1"), [Method::PUT]);

    let metadata = &scene.slices()[0]["metadata"];
    assert_eq!(metadata["ownerReferences"][0]["uid"], scene.pod["metadata"]["uid"]);
    assert_eq!(metadata["labels"]["team"], "a");
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn another_services_slice_of_the_same_name_is_left_alone() {
    let scene = Scene::new("clash");
    scene.cluster.create(Slice::hand_made(&scene.namespace, "etcd-discovery-self", "etcd-0"));
    scene.spawn("10.9.0.1").wait_for_log("belongs to Service etcd-discovery-self");
    assert_eq!(scene.writes().len(), 0);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_lost_race_is_retried_without_a_warning() {
    let scene = Scene::new("conflict");
    for (address, code, method) in [
        ("10.9.0.1", 409, Method::POST),
        ("10.9.0.2", 409, Method::PUT),
        ("10.9.0.3", 404, Method::PUT),
    ] {
        let mut faults = vec![Fault::Status(code, "lost a race"); 2];
        scene.relay.inject(move |request| is_write(request).then(|| faults.pop()).flatten());
        assert_eq!(scene.register(address), vec![method; 3]);
    }
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn only_not_found_leads_to_a_create_and_other_errors_are_reported_as_they_are() {
    let scene = Scene::new("errors");
    for (fault, cause) in [
        (Fault::Status(500, "etcd is down"), "HTTP 500: etcd is down"),
        (Fault::Status(403, "not for you"), "HTTP 403: not for you"),
        (Fault::Status(200, "not a slice"), "its reply can't be read"),
    ] {
        scene.relay.inject(move |request| (request.resource == SLICE).then(|| fault.clone()));
        let warning = scene.spawn("10.9.0.1").wait_for_log(WARNING);
        assert!(
            warning.contains(&format!("can't get EndpointSlice {SLICE}: {cause}")),
            "{warning}"
        );
    }
    assert_eq!(scene.writes().len(), 0);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_failed_write_warns_and_waits_past_a_predecessors_address_for_the_controller() {
    let scene = Scene::without_roles("denied");
    scene.cluster.create(scene.controller_slice("10.9.0.9"));
    let register = scene.spawn("10.9.0.1,fd09::1");
    assert!(register.wait_for_log(WARNING).contains("WARN"));
    register.wait_for_log("waiting for DNS address=10.9.0.1 answer=A 10.9.0.9");

    scene.cluster.replace(scene.controller_slice("10.9.0.1"));
    assert!(register.finish().status.success());
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_failed_write_is_tried_again() {
    let scene = Scene::without_roles("late");
    let register = scene.spawn("10.9.0.1");
    register.wait_for_log(WARNING);
    scene.bind(shipped_roles(), &[]);
    assert!(register.finish().status.success());
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_timeout_gives_the_last_answer_and_why_the_write_failed() {
    let scene = Scene::without_roles("timeout");
    scene.predecessor("", "10.9.0.9");
    let end = run(scene.command("etcd-0", "10.9.0.1").arg("--timeout=5s"));
    let message = format!(
        "slicedns: DNS did not give 10.9.0.1 for etcd-0.{SERVICE}.register-timeout.svc.cluster.local \
         within 5s; the last answer was A 10.9.0.9 from {}; \
         the slice was not written: can't get Pod etcd-0: HTTP 403",
        scene.dns.addr
    );
    assert!(end.status.code() == Some(1) && end.stderr.contains(&message), "{end:?}");
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn fields_that_it_does_not_use_cannot_block_the_write() {
    let scene = Scene::new("decode");
    // Later than any time that k8s-openapi can hold.
    let status = json!({ "conditions": [{
        "type": "Odd", "status": "True", "reason": "Odd", "message": "",
        "lastTransitionTime": "9999-12-31T23:59:59Z",
    }] });
    scene.cluster.patch_status(&scene.pod, status.clone());
    scene.cluster.patch_status(&scene.service, status);
    assert_eq!(scene.register("10.9.0.1"), [Method::POST]);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn each_verb_in_the_roles_is_needed() {
    // Only OpenShift checks the restricted one.
    let mut all = permissions();
    all.retain(|[_, resource, _]| resource != "endpointslices/restricted");
    for index in 0..all.len() {
        let scene = Scene::without_roles(&format!("verb-{index}"));
        let mut rest = all.clone();
        let [_, resource, verb] = rest.remove(index);
        let mut role = shipped_roles().remove(0);
        role["rules"] = (rest.iter())
            .map(|[g, r, v]| json!({ "apiGroups": [g], "resources": [r], "verbs": [v] }))
            .collect();
        scene.bind(vec![role], &rest);
        // One slice to update, one to delete and one to create.
        scene.predecessor("", "10.9.0.9");
        scene.predecessor(".ipv4", "10.9.0.8");

        let warning = scene.spawn("10.9.0.1,fd09::1").wait_for_log(WARNING);
        let refusal = match (&*resource, &*verb) {
            ("pods/finalizers", _) => "you can't set finalizers on".into(),
            (_, "delete") => "you can't delete".into(),
            _ => format!(r#"cannot {verb} resource "{resource}""#),
        };
        assert!(warning.contains(&refusal), "without {verb} on {resource}: {warning}");
    }
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn the_slice_that_release_0_1_0_wrote_wins_and_needs_no_rewrite() {
    let scene = Scene::new("released");
    let recorded = compatibility::fixture("slice.json");
    let slice: Value = serde_json::from_str(&recorded).unwrap();
    let recorded_uid = slice["endpoints"][0]["targetRef"]["uid"].as_str().unwrap();
    let for_this_pod = recorded
        .replace(recorded_uid, scene.pod["metadata"]["uid"].as_str().unwrap())
        .replace("clusters-demo", &scene.namespace);
    let mut slice: Value = serde_json::from_str(&for_this_pod).unwrap();
    slice["metadata"]["resourceVersion"].take();
    scene.cluster.create(scene.controller_slice("10.9.0.9"));
    scene.cluster.create(slice);

    let name = format!("etcd-0.{SERVICE}.{}.svc.cluster.local", scene.namespace);
    scene.dns.udp().eventually(&format!("{name} A"), &format!("{name}. 5 IN A 10.128.4.17"));
    let writes = scene.register("10.128.4.17");
    assert!(writes.is_empty(), "{writes:?}");
}
