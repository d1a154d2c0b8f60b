//! A real control plane: etcd and kube-apiserver, with no kubelet.
//!
//! No controller runs unless asked for, so a slice stays as stale as it was written.

use std::fs;
use std::net::{SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use http::{Method, Request, header};
use kube::config::{AuthInfo, KubeConfigOptions, Kubeconfig};
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use super::process::{Process, run};
use super::{ports, programs, wait};

pub const ADMIN_TOKEN: &str = "admin-token";
/// The token of the user `reader`, who may only list and watch Services and EndpointSlices.
pub const READER_TOKEN: &str = "reader-token";

pub struct Cluster {
    client: kube::Client,
    runtime: Runtime,
    pub addr: SocketAddr,
    // Dropped in this order, so that nothing writes to the folder as it is removed.
    apiserver: Option<Process>,
    etcd: Option<Process>,
    etcd_addr: SocketAddr,
    flags: &'static [&'static str],
    dir: TempDir,
}

impl Cluster {
    pub fn start() -> Self {
        let cluster = Self::start_from(None, &[]);
        cluster.add_reader();
        cluster
    }

    /// With a copy of what [`Self::save`] left, more flags for the API server, and no reader.
    pub fn start_from(saved: Option<&Path>, flags: &'static [&'static str]) -> Self {
        let _turn = take_turn_to_start();
        let dir = TempDir::new().expect("create the cluster's folder");
        saved.inspect(|saved| copy_folder(saved, &dir.path().join("etcd")));
        let etcd_addr = ports::free();
        let addr = ports::free();
        let etcd = Some(start_etcd(dir.path(), etcd_addr));
        let apiserver = start_apiserver(dir.path(), addr, etcd_addr, flags);

        let admin = json!({ "token": ADMIN_TOKEN });
        let kubeconfig = write_kubeconfig(dir.path(), "admin", &format!("https://{addr}"), admin);
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .expect("start a runtime");
        let client = runtime.block_on(async { load(&kubeconfig).await.try_into() });
        let client = client.expect("build a client");
        let cluster =
            Self { client, runtime, addr, apiserver: Some(apiserver), etcd, etcd_addr, flags, dir };
        cluster.wait_until_ready();
        cluster
    }

    /// Stops the cluster, and keeps its etcd's data in a new folder.
    pub fn save(mut self, folder: &Path) {
        self.stop_apiserver();
        let etcd = self.etcd.take().expect("a running etcd");
        etcd.signal(Signal::SIGTERM);
        etcd.finish();
        let draft = folder.with_extension("draft");
        let _ = fs::remove_dir_all(&draft);
        copy_folder(&self.dir.path().join("etcd"), &draft);
        fs::rename(draft, folder).expect("name the saved data");
    }

    pub fn process_ids(&self) -> Vec<u32> {
        self.apiserver.iter().chain(&self.etcd).map(Process::id).collect()
    }

    /// One cluster for all the tests that hold it at once. Each must keep to names of its own.
    pub fn shared() -> Arc<Self> {
        static SHARED: Mutex<Weak<Cluster>> = Mutex::new(Weak::new());
        let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
        let cluster = shared.upgrade().unwrap_or_else(|| Arc::new(Self::start()));
        *shared = Arc::downgrade(&cluster);
        cluster
    }

    /// Kills the API server. etcd stays.
    pub fn stop_apiserver(&mut self) {
        self.apiserver = None;
    }

    /// Starts the API server again at the same address, and waits until it is ready.
    pub fn restart_apiserver(&mut self) {
        let _turn = take_turn_to_start();
        self.stop_apiserver();
        self.apiserver =
            Some(start_apiserver(self.dir.path(), self.addr, self.etcd_addr, self.flags));
        self.wait_until_ready();
    }

    /// As if etcd were restored from a backup of the new cluster: objects go, and versions go back.
    pub fn restore_empty_etcd(&mut self) {
        self.stop_apiserver();
        self.etcd = None;
        fs::remove_dir_all(self.dir.path().join("etcd")).expect("remove etcd's data");
        self.etcd = Some(start_etcd(self.dir.path(), self.etcd_addr));
        self.restart_apiserver();
        self.add_reader();
    }

    fn wait_until_ready(&self) {
        let apiserver = self.apiserver.as_ref().expect("a running API server");
        // The default namespace appears a moment after readiness.
        for path in ["/readyz", "/api/v1/namespaces/default"] {
            apiserver.wait_until_ready(|| self.request(Method::GET, path, None));
        }
    }

    /// The kubeconfig of an administrator.
    pub fn kubeconfig(&self) -> PathBuf {
        self.dir.path().join("admin.kubeconfig")
    }

    /// The kubeconfig for [`READER_TOKEN`].
    pub fn reader_kubeconfig(&self) -> PathBuf {
        self.dir.path().join("reader.kubeconfig")
    }

    /// The path and query of each request that the reader has made, from the audit log.
    pub fn reader_requests(&self) -> Vec<String> {
        let log = fs::read_to_string(self.dir.path().join("audit.log")).unwrap_or_default();
        log.lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok())
            .filter_map(|event| Some(event["requestURI"].as_str()?.to_owned()))
            .collect()
    }

    /// Writes a kubeconfig for another token, or for a relay in front of the API server.
    pub fn write_kubeconfig(&self, name: &str, server: SocketAddr, token: &str) -> PathBuf {
        self.write_kubeconfig_for(name, &format!("https://{server}"), json!({ "token": token }))
    }

    /// The same for any URL and any `user` entry, such as a `tokenFile`.
    pub fn write_kubeconfig_for(&self, name: &str, url: &str, user: Value) -> PathBuf {
        write_kubeconfig(self.dir.path(), name, url, user)
    }

    /// A new token of a ServiceAccount.
    pub fn token(&self, namespace: &str, account: &str) -> String {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
        let reply = self.json(Method::POST, &path, Some(&json!({ "spec": {} })));
        reply["status"]["token"].as_str().expect("a token").into()
    }

    /// Runs the named controllers, such as `endpointslice-controller`, until the result is dropped.
    #[must_use]
    pub fn start_controllers(&self, controllers: &[&str]) -> Process {
        self.start_controllers_with(controllers, &[])
    }

    #[must_use]
    pub fn start_controllers_with(&self, controllers: &[&str], flags: &[&str]) -> Process {
        Process::spawn(
            programs::command("kube-controller-manager")
                .arg(format!("--kubeconfig={}", self.kubeconfig().display()))
                .arg(format!("--controllers={}", controllers.join(",")))
                .args(["--leader-elect=false", "--secure-port=0"])
                .args(flags),
        )
    }

    /// Creates an object, and returns it as stored.
    #[track_caller]
    pub fn create(&self, object: impl Into<Value>) -> Value {
        let object = object.into();
        self.json(Method::POST, &collection_path(&object), Some(&object))
    }

    #[track_caller]
    pub fn replace(&self, object: impl Into<Value>) -> Value {
        let object = object.into();
        self.json(Method::PUT, &object_path(&object), Some(&object))
    }

    /// Applies a JSON merge patch.
    #[track_caller]
    pub fn patch(&self, object: &Value, patch: Value) -> Value {
        self.json(Method::PATCH, &object_path(object), Some(&patch))
    }

    /// Sets fields of an object's status, as a kubelet would for a Pod.
    #[track_caller]
    pub fn patch_status(&self, object: &Value, status: Value) -> Value {
        let path = format!("{}/status", object_path(object));
        self.json(Method::PATCH, &path, Some(&json!({ "status": status })))
    }

    #[track_caller]
    pub fn delete(&self, object: &Value) {
        self.json(Method::DELETE, &object_path(object), None);
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.json(Method::GET, path, None)
    }

    /// Any request as the administrator. Returns the body of a successful response.
    pub fn request(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> kube::Result<String> {
        let content_type = match method {
            Method::PATCH => "application/merge-patch+json",
            _ => "application/json",
        };
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(header::CONTENT_TYPE, content_type)
            .body(body.map(Value::to_string).unwrap_or_default().into_bytes())
            .expect("a valid request");
        self.runtime
            .block_on(async {
                tokio::time::timeout(wait::STARTUP, self.client.request_text(request)).await
            })
            .unwrap_or_else(|_| panic!("the API server did not answer for {path}"))
    }

    /// The body of a response in this media type.
    pub fn get_as(&self, media_type: &str, path: &str) -> Vec<u8> {
        let request = Request::get(path).header(header::ACCEPT, media_type);
        let request = request.body(Vec::new().into()).expect("a valid request");
        self.runtime.block_on(async {
            let response = self.client.send(request).await.expect("a response");
            assert_eq!(response.headers()[header::CONTENT_TYPE], media_type);
            response.into_body().collect_bytes().await.expect("a whole body").into()
        })
    }

    fn add_reader(&self) {
        self.write_kubeconfig("reader", self.addr, READER_TOKEN);
        self.create(json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRole",
            "metadata": { "name": "reader" },
            "rules": [
                { "apiGroups": [""], "resources": ["services"], "verbs": ["list", "watch"] },
                { "apiGroups": ["discovery.k8s.io"], "resources": ["endpointslices"], "verbs": ["list", "watch"] },
            ],
        }));
        self.bind_cluster_role("reader", "reader", json!({ "kind": "User", "name": "reader" }));
        self.wait_until_allowed("reader", &json!({ "verb": "list", "resource": "services" }));
    }

    #[track_caller]
    fn json(&self, method: Method, path: &str, body: Option<&Value>) -> Value {
        match self.request(method.clone(), path, body) {
            Ok(text) => serde_json::from_str(&text).expect("JSON from the API server"),
            Err(error) => panic!("{method} {path}: {error}"),
        }
    }
}

/// An API server that is starting takes all the CPU it can. Several would starve other tests.
fn take_turn_to_start() -> MutexGuard<'static, ()> {
    static STARTING: Mutex<()> = Mutex::new(());
    STARTING.lock().unwrap_or_else(PoisonError::into_inner)
}

fn copy_folder(from: &Path, to: &Path) {
    let copied = run(programs::command("cp").arg("-R").args([from, to]));
    assert!(copied.status.success(), "{}", copied.stderr);
}

fn start_etcd(dir: &Path, addr: SocketAddr) -> Process {
    let peer = ports::free();
    let etcd = Process::spawn(
        programs::command("etcd")
            .arg(format!("--data-dir={}/etcd", dir.display()))
            .arg(format!("--listen-client-urls=http://{addr}"))
            .arg(format!("--advertise-client-urls=http://{addr}"))
            .arg(format!("--listen-peer-urls=http://{peer}"))
            .arg(format!("--initial-advertise-peer-urls=http://{peer}"))
            .arg(format!("--initial-cluster=default=http://{peer}"))
            .args(["--unsafe-no-fsync", "--log-level=error"]),
    );
    etcd.wait_until_ready(|| TcpStream::connect(addr));
    etcd
}

fn start_apiserver(dir: &Path, addr: SocketAddr, etcd: SocketAddr, flags: &[&str]) -> Process {
    let tokens =
        format!("{ADMIN_TOKEN},admin,admin,system:masters\n{READER_TOKEN},reader,reader\n");
    fs::write(dir.join("tokens.csv"), tokens).expect("write the token file");
    let audit = json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["ResponseStarted", "ResponseComplete"],
        "rules": [{ "level": "Metadata", "users": ["reader"] }],
    });
    fs::write(dir.join("audit.json"), audit.to_string()).expect("write the audit policy");
    let dir = dir.display();
    let apiserver = Process::spawn(
        programs::command("kube-apiserver")
            .arg(format!("--etcd-servers=http://{etcd}"))
            .arg(format!("--secure-port={}", addr.port()))
            .arg(format!("--cert-dir={dir}"))
            .arg(format!("--token-auth-file={dir}/tokens.csv"))
            .arg(format!("--audit-policy-file={dir}/audit.json"))
            .arg(format!("--audit-log-path={dir}/audit.log"))
            // It makes this key for TLS before it reads these flags, which spares us openssl.
            .arg(format!("--service-account-key-file={dir}/apiserver.key"))
            .arg(format!("--service-account-signing-key-file={dir}/apiserver.key"))
            .arg(format!("--service-account-issuer=https://{addr}"))
            .args(flags)
            .args([
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                "--endpoint-reconciler-type=none",
                "--service-cluster-ip-range=172.16.0.0/12,fd02::/112",
                "--authorization-mode=RBAC",
                "--disable-admission-plugins=ServiceAccount",
                // As on OpenShift.
                "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
            ]),
    );
    apiserver.wait_until_ready(|| TcpStream::connect(addr));
    apiserver
}

fn write_kubeconfig(dir: &Path, name: &str, url: &str, user: Value) -> PathBuf {
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "test",
        "contexts": [{ "name": "test", "context": { "cluster": "test", "user": "test" } }],
        "users": [{ "name": "test", "user": user }],
        "clusters": [{ "name": "test", "cluster": {
            "server": url,
            "certificate-authority": dir.join("apiserver.crt"),
        } }],
    });
    let path = dir.join(format!("{name}.kubeconfig"));
    fs::write(&path, config.to_string()).expect("write a kubeconfig");
    path
}

pub async fn load(kubeconfig: &Path) -> kube::Config {
    let kubeconfig = Kubeconfig::read_from(kubeconfig).expect("read the kubeconfig");
    let mut config =
        kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default())
            .await
            .expect("load the kubeconfig");
    config.proxy_url = None;
    config
}

/// For a relay, which passes on its client's token and every failure.
pub async fn client_without_a_token(kubeconfig: &Path) -> kube::Client {
    let mut config = load(kubeconfig).await;
    config.auth_info = AuthInfo::default();
    config.default_retry = false;
    config.try_into().expect("build a client")
}

pub fn collection_path(object: &Value) -> String {
    let version = object["apiVersion"].as_str().expect("an apiVersion");
    let root = if version == "v1" { "api" } else { "apis" };
    let kind = object["kind"].as_str().expect("a kind").to_lowercase();
    let plural = match kind.strip_suffix('y') {
        Some(stem) => format!("{stem}ies"),
        None => format!("{kind}s"),
    };
    match object["metadata"]["namespace"].as_str() {
        Some(namespace) => format!("/{root}/{version}/namespaces/{namespace}/{plural}"),
        None => format!("/{root}/{version}/{plural}"),
    }
}

pub fn object_path(object: &Value) -> String {
    let name = object["metadata"]["name"].as_str().expect("a name");
    format!("{}/{name}", collection_path(object))
}
