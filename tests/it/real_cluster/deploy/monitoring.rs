//! The chart's alerts and dashboard.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::release::spawn_writer;
use super::standby::with_standby;
use super::{chart, helm_template, object, output};
use crate::docs::{anchors, words};
use crate::support::cluster::Cluster;
use crate::support::slicedns::{self, Slicedns};
use crate::support::{ports, programs, shipped, wait};

/// A plain rule file, made as docs/operations.md says: what follows `spec:`.
fn rule_file() -> String {
    let settings = ["alerts.enabled=true", "backfill.enabled=true", r#"fallback=["192.0.2.1"]"#];
    let mut helm = helm_template("slicedns", "dns", &settings);
    let object = output(helm.arg("--show-only=templates/prometheusrule.yaml"));
    object.split_once("\nspec:\n").unwrap().1.into()
}

fn rules() -> Value {
    serde_saphyr::from_str(&rule_file()).unwrap()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn panel_queries() -> Vec<String> {
    let config_map = object(&chart("dns", &["dashboard.enabled=true"]), "ConfigMap");
    assert_eq!(config_map["metadata"]["labels"]["grafana_dashboard"], "1");
    let dashboard: Value =
        serde_json::from_str(config_map["data"]["slicedns.json"].as_str().unwrap()).unwrap();
    let targets = items(&dashboard["panels"]).iter().flat_map(|panel| items(&panel["targets"]));
    targets
        .map(|target| target["expr"].as_str().unwrap().replace("$__rate_interval", "5m"))
        .collect()
}

fn promtool(rule_file: &str, args: [&str; 3]) {
    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join("rules.yaml"), rule_file).unwrap();
    fs::write(dir.path().join("alerts.yaml"), include_str!("alerts.yaml")).unwrap();
    output(programs::command("promtool").current_dir(dir.path()).args(args));
}

#[test]
#[ignore = "needs helm and promtool: run scripts/test"]
fn each_alert_fires_for_its_fault_and_links_to_its_section_with_promtool() {
    promtool(&rule_file(), ["test", "rules", "alerts.yaml"]);
    for rule in items(&rules()["groups"][0]["rules"]) {
        let (page, anchor) =
            rule["annotations"]["runbook_url"].as_str().unwrap().split_once('#').unwrap();
        let page = fs::read_to_string(shipped(page)).unwrap();
        assert!(
            anchors(&page).contains(anchor) && page.contains(rule["alert"].as_str().unwrap()),
            "{rule}"
        );
    }
}

#[test]
#[ignore = "needs helm and promtool: run scripts/test"]
fn every_panel_has_valid_queries_with_promtool() {
    let rules: Vec<_> = panel_queries()
        .iter()
        .enumerate()
        .map(|(n, expr)| json!({"record": format!("panel{n}"), "expr": expr}))
        .collect();
    assert!(rules.len() > 10);
    promtool(
        &json!({"groups": [{"name": "panels", "rules": rules}]}).to_string(),
        ["check", "rules", "rules.yaml"],
    );
}

#[test]
#[ignore = "needs a control plane and helm: run scripts/test"]
fn every_metric_in_a_rule_or_a_panel_is_in_a_real_scrape() {
    let cluster = Cluster::shared();
    let mut backfill = slicedns::command();
    backfill.args(["backfill", "--dry-run", "--service=none", "--pod-selector=none"]);
    let backfill = spawn_writer(backfill.arg("--kubeconfig").arg(cluster.reader_kubeconfig()));
    let canary = format!("--canary={}", ports::free());
    let scrape = Slicedns::watching(&cluster, &[&canary]).get("/metrics").body
        + &backfill.await_status(wait::STARTUP, "/metrics", 200);
    let scraped = words(&scrape);
    let rules = rules();
    let alerts = items(&rules["groups"][0]["rules"])
        .iter()
        .map(|rule| rule["expr"].as_str().unwrap().to_owned());
    for query in alerts.chain(panel_queries()) {
        // Every metric here has a selector.
        let pieces: Vec<_> = query.split('{').collect();
        assert!(pieces.len() > 1, "{query}");
        for piece in &pieces[..pieces.len() - 1] {
            let metric = piece.rsplit([' ', '(']).next().unwrap();
            assert!(scraped.contains(metric), "{metric} is in {query}, but not in a scrape");
        }
    }
}

#[test]
#[ignore = "needs helm: run scripts/test"]
fn a_part_that_is_off_has_no_alert() {
    let bare = chart("dns", &["alerts.enabled=true", "service.selectorless=false"]);
    let full = with_standby("dns", &["alerts.enabled=true", "backfill.enabled=true"]);
    for alert in ["NoUsableFallback", "BackfillInactive", "BackfillWriting", "SelectorlessInactive"]
    {
        assert!(full.contains(alert) && !bare.contains(alert), "{alert}");
    }
}
