//! A hosted control plane as HyperShift shapes it: three etcd members, and a client of theirs.

use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{fs, thread};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::cluster_dns;
use super::shell::{LIMIT, get, node_dir, sh, sh_until, try_sh, until};
use crate::support::shipped;

/// The only namespace that the wiring covers with an old CoreDNS.
pub const NAMESPACE: &str = "clusters-demo";
pub const MEMBERS: [&str; 3] = ["etcd-0", "etcd-1", "etcd-2"];

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// Whether `etcd-client` has a cluster IP. Otherwise it is headless.
    pub cluster_ip: bool,
    /// Whether each member writes its own slice, with `slicedns register`.
    pub register: bool,
}

impl Shape {
    /// HyperShift through 4.22.
    pub const OLD: Self = Self { cluster_ip: false, register: false };
    /// HyperShift from 4.23.
    pub const NEW: Self = Self { cluster_ip: true, register: true };
}

/// Its objects are deleted on drop. If the thread is panicking, its Pods' logs are printed first.
pub struct Plane {
    pub namespace: &'static str,
    /// When its StatefulSet was created.
    pub created: Instant,
    /// Every Pod has it at `/plane`. It holds the certificates and the members' data.
    volume: TempDir,
}

impl Plane {
    pub fn create(shape: Shape) -> Self {
        Self::create_in(NAMESPACE, shape)
    }

    pub fn create_in(namespace: &'static str, shape: Shape) -> Self {
        let volume = TempDir::new_in(node_dir()).unwrap();
        let mut plane = Self { namespace, created: Instant::now(), volume };
        plane.write_certificates();
        plane.apply(&json!({
            "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": namespace },
        }));
        let role = shipped("deploy/examples/register-role.yaml");
        plane.kubectl(&format!("apply -f '{}'", role.display()));

        let mut objects = plane.template(include_str!("plane.yaml"));
        let [.., client_service, members] = &mut objects[..] else { unreachable!() };
        if !shape.cluster_ip {
            client_service["spec"]["clusterIP"] = json!("None");
        }
        if shape.register {
            members["spec"]["template"]["spec"]["initContainers"] = json!([register_container()]);
        }
        plane.created = Instant::now();
        plane.apply(&json!({ "apiVersion": "v1", "kind": "List", "items": objects }));
        plane
    }

    /// Starts a client Pod, and waits until it has stored a key. `None` is not within `limit`.
    pub fn try_store(&self, key: &str, limit: Duration) -> Option<Instant> {
        let deadline = Instant::now() + limit;
        self.apply(&self.template(&include_str!("client.yaml").replace("{key}", key))[0]);
        while !self.file(&format!("stored-{key}")).exists() {
            if Instant::now() > deadline {
                return None;
            }
            thread::sleep(Duration::from_millis(20));
        }
        Some(Instant::now())
    }

    /// A client Pod stores a key through `etcd-client`, and every member then has it.
    #[track_caller]
    pub fn store(&self, key: &str) {
        assert!(self.try_store(key, LIMIT).is_some(), "no client stored {key} within {LIMIT:?}");
        self.expect_key(key);
    }

    /// Waits until each member gives the key. A member can do that only as part of a quorum.
    #[track_caller]
    pub fn expect_key(&self, key: &str) {
        for address in self.addresses() {
            sh_until(&format!(
                "etcdctl --endpoints {address}:2379 --command-timeout 2s get {key} | grep -x stored"
            ));
        }
    }

    /// Waits until the cluster's DNS gives each member's name its present address and no other.
    #[track_caller]
    pub fn expect_names(&self) {
        for (member, address) in MEMBERS.iter().zip(self.addresses()) {
            cluster_dns::await_addresses(
                &self.name(&format!("{member}.etcd-discovery")),
                &[address],
            );
        }
    }

    /// The full name of something in the plane, such as `etcd-0.etcd-discovery`.
    pub fn name(&self, relative: &str) -> String {
        format!("{relative}.{}.svc.cluster.local", self.namespace)
    }

    /// In the order of [`MEMBERS`], once each has one.
    #[track_caller]
    pub fn addresses(&self) -> Vec<String> {
        until("every member to have an address", || {
            let listed =
                self.kubectl("get pods -l app=etcd -o 'jsonpath={.items[*].status.podIP}'");
            let addresses: Vec<_> = listed.split_whitespace().map(String::from).collect();
            if addresses.len() == MEMBERS.len() { Ok(addresses) } else { Err(listed) }
        })
    }

    /// Deletes every member's Pod. The StatefulSet makes new ones, which keep the data.
    pub fn replace_members(&self) {
        self.kubectl("delete pods -l app=etcd");
    }

    /// Ends a member's sandbox, as a node's reboot does. The Pod stays, and gets a new address.
    pub fn restart_sandbox(&self, member: &str) {
        let field = |path| self.kubectl(&format!("get pod {member} -o jsonpath={{{path}}}"));
        let (uid, old) = (field(".metadata.uid"), field(".status.podIP"));
        let sandbox = sh(&format!(
            r#"ctr -n k8s.io containers list --quiet \
               'labels."io.kubernetes.pod.uid"=={uid},labels."io.cri-containerd.kind"==sandbox'"#
        ));
        sh(&format!("ctr -n k8s.io tasks kill --signal KILL {sandbox}"));
        until("a new address", || match field(".status.podIP") {
            new if new != old && !new.is_empty() => Ok(()),
            other => Err(other),
        });
    }

    #[track_caller]
    pub fn kubectl(&self, words: &str) -> String {
        sh(&format!("kubectl -n {} {words}", self.namespace))
    }

    #[track_caller]
    pub fn get(&self, words: &str) -> Value {
        get(&format!("-n {} {words}", self.namespace))
    }

    fn file(&self, name: &str) -> PathBuf {
        self.volume.path().join(name)
    }

    fn template(&self, yaml: &str) -> Vec<Value> {
        let volume = self.volume.path().to_str().unwrap();
        let yaml = yaml.replace("{namespace}", self.namespace).replace("{volume}", volume);
        serde_saphyr::from_multiple(&yaml).expect("the plane's YAML")
    }

    #[track_caller]
    fn apply(&self, object: &Value) {
        let path = self.file("object.json");
        fs::write(&path, object.to_string()).unwrap();
        self.kubectl(&format!("apply --validate=false -f '{}'", path.display()));
    }

    /// The peers' certificate has only wildcard names, so etcd checks a peer by its address's PTR.
    fn write_certificates(&self) {
        let wildcard = format!("DNS:*.etcd-discovery.{}.svc", self.namespace);
        let create = "openssl req -x509 -days 1 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256";
        sh(&format!(
            "cd '{}'
             {create} -subj /CN=ca -keyout ca.key -out ca.crt
             {create} -subj /CN=peer -keyout peer.key -out peer.crt -CA ca.crt -CAkey ca.key \
                 -addext basicConstraints=CA:FALSE -addext extendedKeyUsage=serverAuth,clientAuth \
                 -addext 'subjectAltName={wildcard},{wildcard}.cluster.local'",
            self.volume.path().display()
        ));
    }
}

impl Drop for Plane {
    fn drop(&mut self) {
        let kubectl = format!("kubectl -n {}", self.namespace);
        if thread::panicking() {
            let state = try_sh(&format!(
                "{kubectl} get pods,endpointslices -o wide
                 {kubectl} logs -l app --all-containers --prefix --ignore-errors --tail 8"
            ));
            eprintln!("---- the plane ----\n{}{}", state.stdout, state.stderr);
        }
        // The namespace stays, since deleting one takes several seconds more.
        try_sh(&format!("{kubectl} delete statefulsets,services,pods,endpointslices --all"));
    }
}

/// The init container of the shipped example, with the node's image.
fn register_container() -> Value {
    let example = fs::read_to_string(shipped("deploy/examples/register-statefulset.yaml")).unwrap();
    let objects: Vec<Value> = serde_saphyr::from_multiple(&example).expect("the example's YAML");
    let members = objects.iter().find(|it| it["kind"] == "StatefulSet").expect("a StatefulSet");
    let mut container = members["spec"]["template"]["spec"]["initContainers"][0].clone();
    container["image"] = json!("example.invalid/slicedns:test");
    container
}
