//! Values that are text, typed so that Helm reads them as numbers or booleans.

use std::fs;

use serde_json::json;
use tempfile::NamedTempFile;

use super::standby::STANDBY_IP;
use super::{chart, helm_template, object, output};
use crate::support::process::run;

/// Every place that takes free text. Addresses and fixed choices can't look like a number.
const TEXTS: [&str; 29] = [
    "image.repository",
    "image.tag",
    "image.pullSecrets[0]",
    "podLabels.weight",
    "podAnnotations.a",
    "services[0]",
    "podSelector",
    "zone",
    "extraArgs[0]",
    "nodeSelector.a",
    "tolerations[0].value",
    "affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution[0].preference.matchExpressions[0].values[0]",
    "priorityClassName",
    "standby.image",
    "standby.servers[0].zones[0]",
    "standby.relayFrom[0].podSelector.matchLabels.a",
    "standby.nodeSelector.a",
    "standby.tolerations[0].value",
    "standby.affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution[0].topologyKey",
    "backfill.services[0]",
    "backfill.podSelector",
    "backfill.extraArgs[0]",
    "service.annotations.a",
    "networkPolicy.dnsFrom[0].podSelector.matchLabels.a",
    "networkPolicy.adminFrom[0].podSelector.matchLabels.a",
    "podMonitor.labels.a",
    "alerts.labels.a",
    "alerts.runbookUrl",
    "dashboard.labels.a",
];

/// Every part of the chart, with `typed` given to each of `paths` by the helm flag `flag`.
fn rendered(flag: &str, paths: &[&str], typed: &str) -> String {
    let mut helm = helm_template("dns", "dns", &[]);
    let parts = ["standby", "backfill", "podMonitor", "alerts", "dashboard"];
    helm.args(parts.map(|part| format!("--set={part}.enabled=true")));
    helm.arg(format!("--set=standby.clusterIP={STANDBY_IP}"));
    helm.arg("--set=standby.servers[0].upstreams[0]=192.0.2.1");
    output(helm.args(paths.iter().map(|path| format!("{flag}={path}={typed}"))))
}

#[test]
#[ignore = "needs helm: run scripts/test"]
fn a_number_or_a_boolean_renders_as_its_text_does() {
    for typed in ["20261229", "0", "true", "false"] {
        let mut paths = TEXTS.to_vec();
        // A name starts with a letter.
        if typed.parse::<bool>().is_ok() {
            paths.extend(["nameOverride", "fullnameOverride"]);
        }
        let expected = rendered("--set-string", &paths, typed);
        assert!(expected.contains(&format!("image: \"{typed}:{typed}\"")), "{expected}");
        // --set gives integers, and --set-json gives floats, as a values file does.
        for flag in ["--set", "--set-json"] {
            assert_eq!(rendered(flag, &paths, typed), expected, "{flag} with {typed}");
        }
    }
}

#[test]
#[ignore = "needs helm: run scripts/test"]
fn a_values_files_number_keeps_its_digits_or_is_refused() {
    let with_tag = |tag: &str| {
        let values = NamedTempFile::new().unwrap();
        fs::write(&values, format!("image:\n  tag: {tag}\n")).unwrap();
        run(helm_template("dns", "dns", &[]).arg("--values").arg(values.path()))
    };
    for tag in ["20261229", "20261229235959"] {
        let helm = with_tag(tag);
        assert!(helm.stdout.contains(&format!("/slicedns:{tag}\"")), "{helm:?}");
    }
    let helm = with_tag("20261229235959123");
    assert!(helm.stderr.contains("image.tag is a number too long"), "{helm:?}");
    let helm = with_tag("1.10");
    assert!(helm.stderr.contains("image.tag is a fraction"), "{helm:?}");
}

#[test]
#[ignore = "needs helm: run scripts/test"]
fn the_integers_among_the_texts_stay_integers() {
    let affinity = json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 5}]}});
    let toleration = r#"tolerations=[{"value":1,"tolerationSeconds":60}]"#;
    let manifest = chart("dns", &[toleration, &format!("affinity={affinity}")]);
    let pod = &object(&manifest, "Deployment")["spec"]["template"]["spec"];
    assert_eq!(pod["tolerations"], json!([{"value": "1", "tolerationSeconds": 60}]));
    assert_eq!(pod["affinity"], affinity);
}
