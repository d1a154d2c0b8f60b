//! What worked with release 0.1.0 still does. `scripts/record-release` wrote the fixtures.
//!
//! What needs a cluster is in `real_cluster`: stored chart values in `deploy/compatibility`, the
//! slice that `register` wrote in `register`, and those of 0.2.0's backfill in `backfill/own_slices`.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use crate::docs::words;
use crate::support::process::run;
use crate::support::shipped;
use crate::support::slicedns::{Slicedns, command, serve};
use crate::{ETCD_0, ETCD_0_ANSWER};

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// JSON fields that hold a time or a sentence for people, of which only the type is promised.
const FREE_FIELDS: [&str; 2] = ["staleness_seconds", "reason"];

fn fixture_path(name: &str) -> PathBuf {
    shipped("tests/it/compatibility/0.1.0").join(name)
}

pub fn fixture(name: &str) -> String {
    fs::read_to_string(fixture_path(name)).unwrap()
}

/// The paths at which `new` lacks something of `old`. It may have more fields, and more items.
pub fn losses(path: &str, old: &Value, new: &Value) -> Vec<String> {
    let is_free = FREE_FIELDS.iter().any(|field| path.ends_with(&format!("/{field}")));
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => (old.iter())
            .flat_map(|(key, old)| match new.get(key) {
                Some(new) => losses(&format!("{path}/{key}"), old, new),
                None => vec![format!("{path}/{key} is gone")],
            })
            .collect(),
        (Value::Array(old), Value::Array(new)) => (old.iter())
            .flat_map(|old| {
                let candidates = new.iter().map(|new| losses(path, old, new));
                let closest = candidates.min_by_key(Vec::len);
                closest.unwrap_or_else(|| vec![format!("{path} is empty")])
            })
            .collect(),
        (Value::Number(_), Value::Number(_)) | (Value::String(_), Value::String(_)) if is_free => {
            Vec::new()
        }
        _ if old == new => Vec::new(),
        _ => vec![format!("{path} was {old}, and is {new}")],
    }
}

fn serve_released_files(flags: &[&str]) -> Slicedns {
    let mut serve = serve();
    serve.arg("--config").arg(fixture_path("config.yaml"));
    serve.arg("--from-file").arg(fixture_path("objects.yaml"));
    Slicedns::start(serve.args(flags))
}

#[track_caller]
fn printed_by(arguments: &str) -> String {
    let end = run(command().args(arguments.split(' ')));
    assert!(end.status.success(), "{arguments}: {end:?}");
    end.stdout
}

#[test]
fn its_config_file_and_its_objects_load() {
    serve_released_files(&[]).udp().expect(ETCD_0, ETCD_0_ANSWER);
}

#[test]
fn every_command_keeps_its_flags() {
    let flags = fixture("flags.txt");
    assert!(flags.contains("serve --listen\n"));
    for line in flags.lines() {
        let (subcommand, flag) = line.split_once(' ').unwrap();
        let help = printed_by(&format!("{subcommand} --help"));
        assert!(words(&help).contains(flag), "{line} is gone");
    }
}

#[test]
fn every_metric_keeps_its_type_and_its_labels() {
    let scrape = serve_released_files(&[]).get("/metrics").body;
    let types = scrape.lines().filter(|line| line.starts_with("# TYPE "));
    let series = scrape.lines().filter_map(|line| Some(line.rsplit_once(' ')?.0));
    let present: BTreeSet<&str> = types.chain(series).collect();

    let released = fixture("metrics.txt").replace("\"0.1.0\"", &format!("{VERSION:?}"));
    let gone: Vec<&str> = released.lines().filter(|line| !present.contains(line)).collect();
    assert!(released.contains("slicedns_queries_total{") && gone.is_empty(), "{gone:#?}");
}

#[test]
fn json_keeps_its_fields_and_their_values() {
    let server = serve_released_files(&[]);
    let stock = serve_released_files(&["--self-registered-by=nobody"]);
    let flags = format!("--admin={} --output=json", server.admin);
    let name = "etcd-0.etcd-discovery.clusters-demo";
    let diff = format!("diff --server={} --against={} {flags}", server.addr, stock.addr);
    for (file, json) in [
        ("names.json", server.get("/names").body),
        ("explain.json", server.get(&format!("/explain?name={name}")).body),
        ("explain.json", printed_by(&format!("explain {name} {flags}"))),
        ("diff.json", printed_by(&diff)),
    ] {
        let old: Value = serde_json::from_str(&fixture(file)).unwrap();
        let new: Value = serde_json::from_str(&json).unwrap();
        assert_eq!(losses(file, &old, &new), [""; 0]);
    }
}

/// CHANGELOG.md has the differences: more Services by default, a view's quick test and zone, a
/// second try at a lone server, and a cache for reverse names.
#[test]
fn wiring_command_lines_run_and_print_the_same_for_the_same_services() {
    let recorded = fixture("wiring.txt");
    let cases: Vec<_> = recorded.split("$ ").filter_map(|case| case.split_once('\n')).collect();
    assert!(!cases.is_empty());
    for (arguments, released) in cases {
        printed_by(arguments);

        let names_services = ["--service", "--all-services"].iter().any(|f| arguments.contains(f));
        let former_default = match (names_services, released.contains("view slicedns")) {
            (true, _) => "",
            (false, true) => " --service=etcd-discovery,etcd-discovery-*",
            (false, false) => " --service=etcd-discovery",
        };
        let printed = printed_by(&format!("{arguments}{former_default}"));
        let printed = printed.replace("name() contains 'etcd-discovery' && ", "");
        let printed = printed.replace("172.30.0.53:53 172.30.0.53:53", "172.30.0.53:53");
        let printed = printed.replace("max_fails 2", "max_fails 1");
        let printed = if released.contains("view slicedns") {
            printed.replace("\nsvc.", "\n").replace("\n    svc.", "\n    ")
        } else {
            printed
        };
        let mut lines: Vec<&str> = printed.lines().filter(|line| !line.starts_with('#')).collect();
        if let Some(cache) = lines.iter().position(|line| line.trim() == "cache 1 {") {
            lines.drain(cache..cache + 3);
        }
        assert_eq!(lines.join("\n"), released.trim_end(), "{arguments}");
    }
}
