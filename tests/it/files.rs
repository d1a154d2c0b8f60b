//! `--from-file`: the shapes that kubectl prints, and edits while it runs.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::fixtures::{WEB, list, save, web_answer, web_yaml};
use crate::support::objects::{Service, Slice};
use crate::support::slicedns::Slicedns;
use crate::support::wait;

#[test]
fn several_documents_are_read_and_unrelated_kinds_ignored() {
    let dir = TempDir::new().unwrap();
    let documents = "
apiVersion: v1
kind: ConfigMap
metadata: {name: db}
data: {ports: none}
---
apiVersion: v1
kind: Service
metadata: {name: db, namespace: shop}
spec: {clusterIP: None}
---
apiVersion: v1
kind: List
items:
- apiVersion: discovery.k8s.io/v1
  kind: EndpointSlice
  metadata:
    name: db-abc
    namespace: shop
    labels: {kubernetes.io/service-name: db}
  addressType: IPv4
  endpoints:
  - addresses: [10.0.0.1]
  ports: null
";
    let server = Slicedns::reading(save(dir.path(), "objects.yaml", documents), &[]);
    server
        .udp()
        .expect("db.shop.svc.cluster.local A", "db.shop.svc.cluster.local. 5 IN A 10.0.0.1");
    server.udp().expect("db.default.svc.cluster.local A", "NXDOMAIN");
}

#[test]
fn a_json_list_is_read() {
    let dir = TempDir::new().unwrap();
    let items: [Value; 2] = [
        Service::headless("shop", "db").into(),
        Slice::controller("shop", "db", "abc").member("db-0", "fd01::1").into(),
    ];
    let list = json!({ "apiVersion": "v1", "kind": "List", "items": items });
    let server = Slicedns::reading(save(dir.path(), "objects.json", &format!("{list:#}")), &[]);
    server.udp().expect(
        "db-0.db.shop.svc.cluster.local AAAA",
        "db-0.db.shop.svc.cluster.local. 5 IN AAAA fd01::1",
    );
}

#[test]
fn a_folder_is_read_and_its_files_can_come_and_go() {
    let dir = TempDir::new().unwrap();
    let web = save(dir.path(), "web.yaml", &web_yaml("172.16.0.1"));
    save(dir.path(), "README.md", "Not: [an object");
    let server = Slicedns::reading(dir.path(), &[]);
    let dns = server.udp();
    dns.expect(WEB, &web_answer("172.16.0.1"));

    let api = Value::from(Service::cluster_ip("shop", "api", &["172.16.0.2"]));
    save(dir.path(), "api.json", &api.to_string());
    dns.eventually("api.shop.svc.cluster.local A", "api.shop.svc.cluster.local. 5 IN A 172.16.0.2");
    dns.expect(WEB, &web_answer("172.16.0.1"));

    fs::remove_file(web).unwrap();
    dns.eventually(WEB, "NXDOMAIN");
}

#[test]
fn an_edit_in_place_that_keeps_the_size_is_picked_up() {
    let dir = TempDir::new().unwrap();
    let path = save(dir.path(), "web.yaml", &web_yaml("172.16.0.1"));
    let server = Slicedns::reading(&path, &[]);

    fs::write(&path, web_yaml("172.16.0.2")).unwrap();
    server.udp().eventually(WEB, &web_answer("172.16.0.2"));
    server.udp().eventually("172.16.0.1 PTR", "REFUSED");
}

#[test]
fn a_broken_edit_is_logged_and_the_last_good_state_stays_until_it_is_mended() {
    let dir = TempDir::new().unwrap();
    let path = save(dir.path(), "web.yaml", &web_yaml("172.16.0.1"));
    let server = Slicedns::reading(path, &["--log-level", "warn"]);

    // The first document is sound, and must not be applied without the second.
    save(dir.path(), "web.yaml", &(web_yaml("172.16.0.2") + "---\nkind: [Service\n"));
    server.process.wait_for_log("web.yaml");
    server.udp().expect(WEB, &web_answer("172.16.0.1"));
    assert_eq!(server.get("/readyz").status, 200);

    save(dir.path(), "web.yaml", &web_yaml("172.16.0.3"));
    server.udp().eventually(WEB, &web_answer("172.16.0.3"));
}

#[test]
fn a_configmap_mounts_symlink_swap_is_an_edit_of_the_folder_and_of_its_file() {
    let dir = TempDir::new().unwrap();
    let at = |name: &str| dir.path().join(name);
    // The kubelet's steps: write a new folder, and point `..data` at it.
    let mount = |version: &str, address: &str| {
        fs::create_dir(at(version)).unwrap();
        fs::write(at(version).join("web.yaml"), web_yaml(address)).unwrap();
        symlink(version, at("..data_tmp")).unwrap();
        fs::rename(at("..data_tmp"), at("..data")).unwrap();
    };
    mount("..1", "172.16.0.1");
    symlink("..data/web.yaml", at("web.yaml")).unwrap();
    let servers = [at(""), at("web.yaml")].map(|path| Slicedns::reading(path, &[]));

    for (old, new, address) in [("..1", "..2", "172.16.0.2"), ("..2", "..3", "172.16.0.3")] {
        mount(new, address);
        fs::remove_dir_all(at(old)).unwrap();
        for server in &servers {
            server.udp().eventually(WEB, &web_answer(address));
        }
    }
}

#[test]
fn a_must_gather_is_read_and_followed_among_its_other_files() {
    let dir = TempDir::new().unwrap();
    let core = dir.path().join("image/namespaces/default/core");
    fs::create_dir_all(&core).unwrap();
    save(&core, "services.yaml", &web_yaml("172.16.0.1"));
    save(&core, "metrics.json", "{\"cut\": ");
    save(&core, "nameless.yaml", "kind: Service\nmetadata: {}");
    symlink("..", core.join("loop")).unwrap();
    symlink("self.yaml", core.join("self.yaml")).unwrap();
    let server = Slicedns::reading(dir.path(), &[]);
    server.udp().expect(WEB, &web_answer("172.16.0.1"));
    server.process.wait_for_log("core/metrics.json: it is cut off");
    server.process.wait_for_log("core/nameless.yaml)");

    save(&core, "services.yaml", "kind: [");
    server.process.wait_for_log("core/services.yaml: ");
    server.udp().expect(WEB, &web_answer("172.16.0.1"));
    save(&core, "services.yaml", &web_yaml("172.16.0.2"));
    server.udp().eventually(WEB, &web_answer("172.16.0.2"));
    fs::remove_file(core.join("services.yaml")).unwrap();
    server.udp().eventually(WEB, "NXDOMAIN");
}

#[test]
fn what_lies_below_a_folder_neither_replaces_nor_holds_up_its_top_level() {
    let dir = TempDir::new().unwrap();
    let outside = TempDir::new().unwrap();
    let old = dir.path().join("zz-old");
    fs::create_dir(&old).unwrap();
    save(dir.path(), "web.yaml", &web_yaml("172.16.0.1"));
    save(&old, "web.yaml", &web_yaml("172.16.0.9"));
    save(&old, "binary.json", &[0xff, 0xff, 0xff]);
    save(outside.path(), "api.yaml", &web_yaml("172.16.0.8").replace("web", "api"));
    symlink(outside.path(), dir.path().join("outside")).unwrap();
    let server = Slicedns::reading(dir.path(), &[]);
    server.udp().expect(WEB, &web_answer("172.16.0.1"));
    server.udp().expect("api.default.svc.cluster.local A", "NXDOMAIN");

    save(dir.path(), "web.yaml", &web_yaml("172.16.0.2"));
    wait::until("the edit to be served", || {
        save(&old, "log.json", "never at rest");
        let answer = server.udp().try_ask(WEB).unwrap().to_string();
        (answer == web_answer("172.16.0.2")).then_some(()).ok_or(answer)
    });
}

#[test]
fn a_backups_slices_change_nothing_in_a_namespace_that_has_slices_at_the_top() {
    let dir = TempDir::new().unwrap();
    let old = dir.path().join("old");
    fs::create_dir(&old).unwrap();
    let objects = |slice: &str, address: &str| {
        let slice = Slice::controller("n", "db", slice).member("a", address);
        list([Service::headless("n", "db").into(), slice.into()])
    };
    save(dir.path(), "dump.json", &objects("new", "10.0.0.1"));
    save(&old, "dump.json", &objects("old", "10.0.0.99"));
    let name = "a.db.n.svc.cluster.local.";
    let server = Slicedns::reading(dir.path(), &[]);
    server.udp().expect(&format!("{name} A"), &format!("{name} 5 IN A 10.0.0.1"));
}

#[test]
fn a_configmap_mounts_subfolder_is_read_through_its_link() {
    let dir = TempDir::new().unwrap();
    let at = |name: &str| dir.path().join(name);
    for (version, address) in [("..1", "172.16.0.1"), ("..2", "172.16.0.2")] {
        fs::create_dir_all(at(version).join("shop")).unwrap();
        save(&at(version).join("shop"), "web.yaml", &web_yaml(address));
    }
    symlink("..1", at("..data")).unwrap();
    symlink("..data/shop", at("shop")).unwrap();
    let server = Slicedns::reading(dir.path(), &[]);
    server.udp().expect(WEB, &web_answer("172.16.0.1"));

    symlink("..2", at("..data_tmp")).unwrap();
    fs::rename(at("..data_tmp"), at("..data")).unwrap();
    server.udp().eventually(WEB, &web_answer("172.16.0.2"));
}
