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
