//! What `wiring --corefile` accepts and refuses. CoreDNS runs it in `real_cluster/wiring_corefile`.

use std::fs;

use serde_json::json;
use tempfile::NamedTempFile;

use crate::support::process::{Finished, run};
use crate::support::slicedns::command;

const CURRENT: &str = "coredns --server 10.0.0.53 --coredns-version 1.13.1";

pub fn wiring(args: &str, corefile: &str) -> Finished {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, corefile).unwrap();
    run(command().arg("wiring").args(args.split(' ')).arg("--corefile").arg(file.path()))
}

fn stock(extra: &str) -> String {
    format!(
        "# Ours {{\n.:53 {{\n  {extra}\n  kubernetes cluster.local in-addr.arpa {{ pods insecure }}\n  \
         log . \"{{remote}} # \\\" }}\"\n  cache 30 # short\n}}"
    )
}

#[test]
fn wiring_twice_changes_nothing_and_removal_gives_back_every_byte() {
    for plain in ["", "bind eth0", "bind {$POD_IP}", "import custom/*.override"].map(stock) {
        for original in [plain.replace('\n', "\r\n"), format!("\u{feff}{plain}\n\n"), plain] {
            let wired = wiring(CURRENT, &original).stdout;
            assert!(wired.contains("view slicedns"), "{original}");
            assert_eq!(wired.matches("log . \"{remote} # \\\" }\"").count(), 2, "{wired}");
            assert_eq!(wired.matches("cache 30").count(), 1, "{wired}");
            assert_eq!(wiring(CURRENT, &wired).stdout, wired);
            assert_eq!(wiring("coredns --remove", &wired).stdout, original);
        }
    }
}

#[test]
fn a_wiring_is_found_after_its_comments_were_stripped() {
    let strip = |text: &str| -> String {
        let lines = text.lines().map(|line| line.split('#').next().unwrap().trim_end());
        lines.filter(|line| !line.is_empty()).map(|line| format!("{line}\n")).collect()
    };
    // The owner's own stub zone looks much like the suffix form's.
    let stub = "db.a.svc.cluster.local {\nforward . 192.0.2.1 {\npolicy sequential\n}\n}\n";
    for (bind, form) in
        [("", "--pod-cidr=10.128.0.0/15"), ("bind eth0", "--port=53"), ("", "--suffix")]
    {
        let original = strip(&format!("{stub}.:53 {{\n{bind}\nkubernetes cluster.local\n}}"));
        let args = format!("{CURRENT} --namespace a {form}");
        let wired = wiring(&args, &original).stdout;
        assert!(wired.contains("10.0.0.53"), "{form}");
        assert_eq!(wiring("coredns --remove", &strip(&wired)).stdout, original);
        assert_eq!(wiring(&args, &strip(&wired)).stdout, wired);
    }
}

#[test]
fn what_only_looks_like_a_wiring_is_left_alone() {
    let federated = "svc.other.local:53 {\nforward . 192.0.2.1 127.0.0.1:5400 {\npolicy sequential\nmax_fails 1\n}\n}\n\
        .:5400 {\nbind 127.0.0.1\nkubernetes other.local\n}\n";
    let bound = "example:53 {\nbind 127.0.0.1\nbind 10.0.0.10\nwhoami\n}\n";
    for original in [federated.to_owned() + &stock(""), bound.to_owned() + &stock("bind 10.0.0.10")]
    {
        assert_eq!(wiring("coredns --remove", &wiring(CURRENT, &original).stdout).stdout, original);
    }
}

#[test]
fn addresses_that_leave_a_reverse_stub_zone_keep_its_treatment() {
    let corefile = "10.in-addr.arpa {\nlog\nhosts\nforward . 192.0.2.1\n}\n".to_owned()
        + &stock("template IN PTR in-addr.arpa {\nrcode NXDOMAIN\n}");
    let args = format!("{CURRENT} --pod-cidr 10.244.0.0/16 --namespace a");
    let wired = wiring(&args, &corefile).stdout;
    let reverse_block =
        wired.split("244.10.in-addr.arpa:53 {").nth(1).unwrap().split("\n}").next().unwrap();
    let copied = ["log", "hosts", "template"].map(|name| reverse_block.contains(name));
    assert_eq!(copied, [true, false, false], "{wired}");
    // That form can't fall back on the stub.
    assert!(wiring(&format!("{args} --suffix"), &corefile).stderr.contains("takes names"));
}

#[test]
fn the_blocks_that_0_1_0_printed_are_removed() {
    let cases = include_str!("compatibility/0.1.0/wiring.txt").split("$ wiring ");
    let cases: Vec<_> =
        cases.filter_map(|case| case.strip_prefix("coredns")?.split_once('\n')).collect();
    assert_eq!(cases.len(), 4);
    for (_, blocks) in cases {
        let heading =
            "# Add this at the top of the Corefile. To roll back, remove it.\n# WARNING: x\n";
        let pasted = format!("{heading}{blocks}{}", stock(""));
        assert_eq!(wiring("coredns --remove", &pasted).stdout, stock(""));
    }
}

#[test]
fn a_config_map_that_something_will_revert_is_warned_of() {
    for (metadata, reverter) in [
        (
            json!({"labels": {"addonmanager.kubernetes.io/mode": "Reconcile"}}),
            Some("add-on manager"),
        ),
        (json!({"labels": {"addonmanager.kubernetes.io/mode": "EnsureExists"}}), None),
        (json!({"annotations": {"objectset.rio.cattle.io/owner-name": "coredns"}}), Some("k3s")),
        (json!({"labels": {"app.kubernetes.io/managed-by": "Helm"}}), Some("Helm")),
    ] {
        let config_map = json!({"metadata": metadata, "data": {"Corefile": stock("")}});
        let warnings = wiring(CURRENT, &config_map.to_string()).stderr;
        assert_eq!(warnings.contains("reverts"), reverter.is_some(), "{warnings}");
        assert!(warnings.contains(reverter.unwrap_or_default()), "{warnings}");
    }
}

#[test]
fn the_wiring_that_0_2_0_stored_is_replaced_or_removed() {
    let stored = include_str!("compatibility/corefile-0.2.0/wired.Corefile");
    let original = include_str!("compatibility/corefile-0.2.0/stock.Corefile");
    assert_eq!(wiring("coredns --remove", stored).stdout, original);
    let replaced = wiring(CURRENT, stored).stdout;
    assert!(replaced.contains("forward . 10.0.0.53:53 10.0.0.53:53 127.0.0.1:53 {"), "{replaced}");
    assert_eq!(replaced, wiring(CURRENT, original).stdout);
}

#[test]
fn a_config_map_is_read_as_its_corefile() {
    let corefile = stock("ready") + "\n";
    let indented = corefile.replace('\n', "\n    ");
    let yaml = format!("apiVersion: v1\ndata:\n  Corefile: |\n    {indented}\nkind: ConfigMap\n");
    let expected = wiring(CURRENT, &corefile).stdout;
    assert!(expected.ends_with(&corefile));
    for object in [yaml, json!({"data": {"Corefile": corefile}}).to_string()] {
        assert_eq!(wiring(CURRENT, &object).stdout, expected);
    }
}

#[test]
fn the_version_decides_the_form() {
    for (version, has_view, has_next) in [
        ("1.9.4", false, false),
        ("1.10", true, false),
        ("1.11.3-8", true, false),
        ("v1.11.4-eksbuild.2", true, true),
        ("registry.example:5000/coredns:v1.13.1@sha256:ab", true, true),
    ] {
        let args = format!("coredns --server 10.0.0.53 --namespace a --coredns-version {version}");
        let wired = wiring(&args, &stock("")).stdout;
        let form = ["view slicedns", "next REFUSED", ".:5354"].map(|text| wired.contains(text));
        assert_eq!(form, [has_view, has_next, !has_view], "{version}");
    }
}

#[test]
fn what_cannot_work_is_refused_by_name() {
    let with_option = |option| stock("").replace("pods insecure", option);
    for (corefile, cause) in [
        (stock("rewrite name db.example m.etcd-discovery.a.svc.cluster.local"), "`rewrite"),
        (stock("rewrite name suffix .corp. .svc.cluster.local."), "`rewrite"),
        (stock("rewrite stop {\nname regex (.*)\\.corp {1}.a.svc.cluster.local\n}"), "`rewrite"),
        (stock("rewrite name regex ^etcd-client\\.a\\.svc web.a.svc.cluster.local"), "`rewrite"),
        (
            stock("")
                + "\nexample {\nrewrite name db.example etcd-client.a.svc.cluster.local\nforward . 127.0.0.1\n}",
            "`rewrite",
        ),
        (stock("").replace(".:53", ".:5353") + "\n.:53 {\nforward . 127.0.0.1:5353\n}", "bypassed"),
        (stock("autopath @kubernetes"), "`autopath"),
        (stock("homegrown svc.cluster.local"), "`homegrown"),
(stock("rewrite name substring etcd-client.a web.b"), "`rewrite"),
(stock("rewrite name substring old new"), "`rewrite"),
        (stock("acl {\nallow net 10.0.0.0/8\nblock\n}"), "allow net 127.0.0.1"),
        (with_option("namespaces a"), "`namespaces"),
        (with_option("noendpoints"), "`noendpoints"),
        (stock("").replace("cluster.local", "corp.example"), "--zone"),
        (stock("") + "\nsvc.cluster.local {\nwhoami\n}", "`svc.cluster.local`"),
        (format!("(a) {{\ndnssec\n}}\n{}", stock("import a")), "`dnssec"),
        (format!("(a) {{\nimport a\n}}\n{}", stock("import a")), "cycle"),
        (stock("hosts {"), "never closed"),
        (
            json!({"data": {"Corefile": stock("import custom/*.override"), "a.override": "log\ndnssec"}}).to_string(),
            "key a.override, line 2: `dnssec`",
        ),
        (" \n".into(), "is empty"),
        ("data:\n\u{a0} Corefile: x".into(), "line 2 is indented with a no-break space"),
        ("{\"data\": {} // ours\n}".into(), "line 1: JSON can't have comments"),
        ("/* ours */\n{\"data\": {}}".into(), "line 1: JSON can't have comments"),
        ("```json\n{\"data\": {}}\n```".into(), "code fence"),
        (format!("```\n{}\n```", stock("")), "code fence"),
    ] {
        let finished = wiring(CURRENT, &corefile);
        assert_eq!((finished.status.code(), &*finished.stdout), (Some(2), ""), "{corefile}");
        assert!(finished.stderr.contains(cause), "{corefile}: {}", finished.stderr);
    }
}

#[test]
fn rules_and_blocks_for_other_names_are_accepted() {
    for corefile in [
        stock("rewrite name www.example web.a.svc.cluster.local"),
        stock("rewrite name regex (.*)\\.corp\\.example\\.$ ingress.a.svc.cluster.local"),
        stock("rewrite name suffix corp.local corp.example.com"),
        stock("rewrite name substring shop.example ingress.a.svc.cluster.local"),
        stock("rewrite name suffix shop.example ingress.a.svc.cluster.local"),
        stock("k8s_gateway shop.example\nalternate NXDOMAIN . 192.0.2.1\ndnssec shop.example"),
        stock("").replace("pods insecure", "apiserver_qps 50\nhomegrown"),
        stock("").replace(' ', "\u{a0}"),
        stock("acl {\nallow type AXFR net 10.0.0.0/8\nblock type AXFR\n}"),
        stock("acl {\nallow net 10.0.0.0/8 127.0.0.1\nblock\n}"),
        stock("") + "\nconsul.example:53,\ndb.a.svc.cluster.local {\nhomegrown\n}",
        stock("").replace(".:53", "cluster.local") + "\n. {\nwhoami\n}",
    ] {
        let finished = wiring(CURRENT, &corefile);
        assert!(finished.stdout.contains("view slicedns"), "{corefile}: {}", finished.stderr);
    }
}

#[test]
fn aks_imports_are_read_if_given_and_warned_of_if_not() {
    let args = CURRENT.replacen("coredns", "aks", 1);
    let corefile = stock("import custom/*.override") + "\nimport custom/*.server\n";
    let alone = wiring(&args, &corefile);
    assert!(alone.stdout.contains("slicedns.server: |"), "{alone:?}");
    assert!(alone.stderr.contains("*.override") && alone.stderr.contains("*.server"));

    let custom = json!({"data": {"a.override": "bind 0.0.0.0"}});
    let both = json!({"items": [{"data": {"Corefile": corefile}}, custom]});
    assert!(wiring(&args, &both.to_string()).stdout.contains("bind 0.0.0.0"));

    let empty = json!({"metadata": {"name": "coredns-custom"}});
    let both = json!({"items": [{"data": {"Corefile": corefile}}, empty]});
    let finished = wiring(&args, &both.to_string());
    assert!(
        finished.status.success() && !finished.stderr.contains("weren't given"),
        "{finished:?}"
    );
    assert!(wiring(&args, &stock("")).stderr.contains("would never load"));
}

#[test]
fn removal_never_prints_a_file_with_no_server_block() {
    for text in ["", "error: not found\n"] {
        assert_eq!(wiring("coredns --remove", text).status.code(), Some(2), "{text}");
    }
}

#[test]
fn reverse_names_are_cached_only_where_they_were_before() {
    let args = format!("{CURRENT} --pod-cidr 10.128.0.0/16");
    assert!(wiring(&args, &stock("")).stdout.contains("cache 1"));
    let uncached = wiring(&args, &stock("").replace("cache 30", "")).stdout;
    assert!(
        uncached.contains("128.10.in-addr.arpa") && !uncached.contains("cache 1"),
        "{uncached}"
    );
}
