//! SECURITY.md's table of roles is what `deploy/` grants.

use std::fs;

use serde_json::Value;

use super::release::items;
use super::{chart, objects};
use crate::support::shipped;

/// A role as a row of the table.
fn row(role: &Value) -> String {
    let joined =
        |list: &Value| items(list).filter_map(Value::as_str).collect::<Vec<_>>().join(", ");
    let grants = items(&role["rules"]).map(|rule| {
        let grant = format!("{}: {}", joined(&rule["resources"]), joined(&rule["verbs"]));
        match &rule["resourceNames"] {
            Value::Null => grant,
            names => format!("{grant} (only `{}`)", joined(names)),
        }
    });
    let name = role["metadata"]["name"].as_str().unwrap();
    let reach = if role["kind"] == "ClusterRole" { "every namespace" } else { "its namespace" };
    format!("| `{name}` | {reach} | {} |", grants.collect::<Vec<_>>().join("<br>"))
}

#[test]
#[ignore = "needs helm: run scripts/test"]
fn the_security_page_lists_every_grant_and_no_other() {
    let standby = r#"standby={"enabled":true,"image":"coredns","clusterIP":"172.16.0.154"}"#;
    let mut roles = objects(&chart("slicedns", &["backfill.enabled=true", standby]));
    let examples = fs::read_to_string(shipped("deploy/examples/register-role.yaml")).unwrap();
    roles.extend(objects(&examples));
    roles.retain(|object| object["kind"] == "Role" || object["kind"] == "ClusterRole");
    let mut granted: Vec<String> = roles.iter().map(row).collect();
    granted.sort();

    let page = fs::read_to_string(shipped("SECURITY.md")).unwrap();
    let mut listed: Vec<&str> = page.lines().filter(|row| row.starts_with("| `slicedns")).collect();
    listed.sort();
    assert_eq!(listed, granted);
}
