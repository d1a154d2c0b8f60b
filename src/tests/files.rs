use crate::ingest::files::parse;
use crate::testing::Core;

const SPEC: &str = r#""metadata": {"name": "web"}, "spec": {"clusterIP": "10.0.0.1"}"#;

#[test]
fn every_shape_that_kubectl_or_the_api_prints_gives_the_same_service() {
    let object = format!(r#"{{"apiVersion": "v1", "kind": "Service", {SPEC}}}"#);
    let knative = r#"{"apiVersion": "serving.knative.dev/v1", "kind": "Service", "metadata": {"name": "web"}}"#;
    let deployment = r#"{"kind": "Deployment", "metadata": {"name": "web"}, "spec": {"ports": 3}}"#;
    for text in [
        object.clone(),
        format!("{object}\n{knative}{deployment}"),
        format!("[{object}, null]"),
        format!(r#"{{"items": ["a", 1], "kind": "Other"}} {{"kind": " service", {SPEC}}}"#),
        format!(r#"{{"items": [{deployment}, {object}], "kind": "List"}}"#),
        format!(r#"{{"items": [{{{SPEC}}}], "kind": "ServiceList", "apiVersion": "v1"}}"#),
        format!("{object} # a comment\n---\n---\n{{\"kind\": \"List\", \"items\": null}}\n...\n"),
        "---\r\n# nothing\r\n---\r\nkind: Service\r\nmetadata:\r\n  name: Web\r\n  resourceVersion: 5\r\nspec:\r\n  <<: {clusterIP: 10.0.0.1}\r\n".into(),
    ] {
        let core = Core::new(&text, &[]).unwrap_or_else(|error| panic!("{text}: {error}"));
        assert_eq!(core.ask("web.default A"), "10.0.0.1", "{text}");
        assert_eq!(core.responder.zone.census().unusable, 0, "{text}");
    }
}

#[test]
fn text_that_holds_no_objects_is_an_error_that_says_where() {
    let laughs: String =
        (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    for (text, expected) in [
        ("kind: Service\nmetadata:\n  name: [\n".into(), "line 3"),
        ("{\"kind\": \"Service\",\n\"metadata\": ".into(), "line 2"),
        ("NAME TYPE CLUSTER-IP\nweb ClusterIP 10.0.0.1\n".into(), "not a Kubernetes object"),
        ("error: You must be logged in to the server (Unauthorized)".into(), "no `kind`"),
        (format!("{{{SPEC}}}"), "no `kind`"),
        (format!("a: {}{}", "[".repeat(100), "]".repeat(100)), "limit"),
        ("[".repeat(100_000), "limit"),
        (format!("a0: &a0 [x]\n{laughs}"), "limit"),
    ] {
        let error = parse(&text).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn the_last_of_a_repeated_key_stands() {
    let text = "
kind: ConfigMap
data: {a: 1, a: 2}
---
kind: List
items: [{kind: Service, metadata: {name: gone}, spec: {clusterIP: 10.0.0.3}}]
items:
- {kind: Service, metadata: {name: web}, spec: {clusterIP: 10.0.0.2, clusterIP: 10.0.0.1}}
---
kind: Other
items: [true, -1, 1.5]
";
    let core = Core::new(text, &[]).unwrap();
    assert_eq!(core.ask("web.default A"), "10.0.0.1");
    assert_eq!(core.ask("gone.default A"), "NXDOMAIN");
}

#[test]
fn yes_and_no_are_booleans_only_in_a_booleans_place() {
    let text = |yes: &str, no: &str| {
        format!(
            "
kind: Service
metadata: {{name: no}}
spec: {{clusterIP: None, selector: {{ready: no}}, publishNotReadyAddresses: {yes}}}
---
items:
- metadata: {{name: a, labels: {{kubernetes.io/service-name: no}}}}
  addressType: IPv4
  endpoints:
  - {{addresses: [10.0.0.1], hostname: on, conditions: {{ready: {yes}}}}}
  - {{addresses: [10.0.0.2], hostname: n, conditions: {{ready: {no}}}}}
kind: EndpointSliceList
"
        )
    };
    for (yes, no) in [("yes", "no"), ("On", "OFF"), ("Y", "n")] {
        assert_eq!(parse(&text(yes, no)).unwrap(), parse(&text("true", "false")).unwrap());
        let core = Core::new(&text(yes, no), &[]).unwrap();
        assert_eq!(core.ask("on.no.default A"), "10.0.0.1");
        assert_eq!(core.ask("n.no.default A"), "NXDOMAIN");
    }
}

#[test]
fn a_leading_zero_makes_a_port_octal() {
    let service = |port: &str| {
        let spec = format!("{{clusterIP: 10.0.0.1, ports: [{{name: a, port: {port}}}]}}");
        parse(&format!("kind: Service\nmetadata: {{name: web}}\nspec: {spec}")).unwrap()
    };
    assert_eq!(service("0120"), service("80"));
    assert_eq!(service("08080"), service("8080"));
}

#[test]
fn json_that_ends_early_is_called_cut_off() {
    let whole = format!(r#"{{"items": [{{{SPEC}}}], "kind": "ServiceList"}}"#);
    for end in 1..whole.len() {
        let error = parse(&format!("{}\n", &whole[..end])).unwrap_err().to_string();
        assert!(error.starts_with("it is cut off"), "{error}");
    }
}

#[test]
fn a_label_that_yaml_reads_as_a_number_is_text() {
    let service = |version: &str| {
        let metadata = format!("{{name: web, labels: {{version: {version}}}}}");
        let spec = format!("{{clusterIP: None, selector: {{version: {version}}}}}");
        parse(&format!("kind: Service\nmetadata: {metadata}\nspec: {spec}")).unwrap()
    };
    for number in ["1.5", "-1", "7"] {
        assert_eq!(service(number), service(&format!("'{number}'")));
    }
}
