//! `slicedns explain` on dumps and on a server, and the routes behind it.

use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::fixtures::{list, save};
use crate::support::dns::Dns;
use crate::support::objects::{Pod, Service, Slice};
use crate::support::process::{Finished, run};
use crate::support::slicedns::{self, Slicedns};
use crate::support::{ports, shipped};
use crate::{EXAMPLE, serve_example};

fn explain(subject: &str) -> Command {
    let mut command = slicedns::command();
    command.args(["explain", subject]);
    command
}

fn of_example(subject: &str) -> Command {
    let mut command = explain(subject);
    command.arg("--from-file").arg(shipped(EXAMPLE));
    command
}

#[track_caller]
pub fn json_of(command: &mut Command) -> Value {
    let end = run(command.arg("--output=json"));
    serde_json::from_str(&end.stdout).unwrap_or_else(|_| panic!("{end:?}"))
}

/// `OBJECT ADDRESS VERDICT` for each source.
pub fn verdicts(explanation: &Value) -> Vec<String> {
    let row = |row: &Value| {
        ["object", "address", "verdict"].map(|key| row[key].as_str().unwrap()).join(" ")
    };
    explanation["sources"].as_array().unwrap().iter().map(row).collect()
}

#[test]
fn a_name_may_be_typed_in_any_case_and_with_any_of_its_suffixes() {
    for end in ["", ".svc", ".SVC.", ".svc.cluster.local", ".svc.Cluster.Local."] {
        let explanation =
            json_of(&mut of_example(&format!(" Etcd-0.etcd-discovery.clusters-demo{end}")));
        assert_eq!(explanation["name"], "etcd-0.etcd-discovery.clusters-demo.svc.cluster.local");
        assert_eq!(
            explanation["answers"][0],
            json!({"type": "A", "status": "NOERROR", "records": ["10.128.4.17"]})
        );
    }
    for address in ["10.128.0.5", "5.0.128.10.in-addr.arpa", "::ffff:10.128.0.5"] {
        let explanation = json_of(&mut of_example(address));
        assert_eq!(verdicts(&explanation), ["etcd-discovery-x7k2p 10.128.0.5 lost"], "{address}");
    }
}

#[test]
fn a_name_with_no_answer_is_told_what_is_missing() {
    let dir = TempDir::new().unwrap();
    let dump = list([
        Service::headless("n", "db").into(),
        Slice::controller("n", "db", "a")
            .unready_member("down", "10.0.0.1")
            .member("up", "10.0.0.2")
            .into(),
        Service::cluster_ip("n", "dweb", &["172.16.0.1"]).into(),
        Service::external_name("n", "dout", "example.com").into(),
    ]);
    let dump = save(dir.path(), "dump.json", &dump);
    for (subject, status, missing) in [
        ("m.dgone.n", "NXDOMAIN", "Service n/dgone doesn't exist"),
        ("m.other.n", "REFUSED", "out of scope: --service is d*"),
        ("down.db.n", "NXDOMAIN", "no ready endpoint"),
        ("new.db.n", "NXDOMAIN", "has an endpoint named new. Pods don't count"),
        ("_x._tcp.db.n", "NXDOMAIN", "no such port"),
        ("m.dweb.n", "REFUSED", "has a cluster IP"),
        ("_x._tcp.dweb.n", "NXDOMAIN", "no such port"),
        ("x.dout.n", "NXDOMAIN", "no names below it"),
        ("down.db", "NXDOMAIN", "give HOST.SERVICE.NAMESPACE"),
        ("dout.n", "REFUSED", "alias of example.com"),
        ("up.db.n.svc.other.zone", "REFUSED", "NAMESPACE.svc.cluster.local"),
        ("10.9.9.9", "REFUSED", "No Service in scope has it"),
    ] {
        let explanation =
            json_of(explain(subject).arg("--service=d*").arg("--from-file").arg(&dump));
        assert_eq!(explanation["answers"][0]["status"], status, "{subject}");
        assert!(explanation["notes"].to_string().contains(missing), "{explanation}");
    }
}

#[test]
fn a_pod_shows_as_the_winner_over_what_it_disproves_and_ahead_of_another_namespace() {
    let pod = |uid: &str| {
        let mut pod = Value::from(Pod::member("n", "db", "db-0").label("app", "db"));
        pod["metadata"]["uid"] = json!(uid);
        pod["status"] = Pod::status("Running", &["10.0.0.2"]);
        pod
    };
    let dir = TempDir::new().unwrap();
    let dump = list([
        Service::headless("n", "db").spec("selector", json!({"app": "db"})).into(),
        Slice::self_registered("n", "db", "db-0", "10.0.0.1").of_pod(&pod("old")).into(),
        pod("new"),
        Service::headless("x", "db").into(),
        Slice::controller("x", "db", "a").member("db-0", "10.0.0.2").into(),
    ]);
    let dump = save(dir.path(), "dump.json", &dump);
    let of = |subject| {
        verdicts(&json_of(explain(subject).arg("--pod-selector=app").arg("--from-file").arg(&dump)))
    };
    assert_eq!(of("db-0.db.n"), ["db-0 10.0.0.2 won", "db-self-db-0 10.0.0.1 disproved"]);
    assert_eq!(of("10.0.0.2"), ["db-0 10.0.0.2 won", "db-a 10.0.0.2 won"]);
}

#[test]
fn bad_usage_and_an_absent_server_end_with_one_line() {
    let nobody = format!("--admin={}", ports::free());
    for (args, code, cause) in [
        (&["*", &nobody][..], 2, "give a namespace"),
        (&["10.0.0.500", &nobody], 2, "not an address"),
        (&["a..b", &nobody], 2, "not a DNS name"),
        (&["a.b", "--zone=x", &nobody], 2, "cannot be used with"),
        (&["a.b", &nobody], 1, "check --admin"),
    ] {
        let Finished { status, stdout, stderr } =
            run(slicedns::command().arg("explain").args(args));
        assert_eq!(
            (status.code(), &*stdout, stderr.lines().count()),
            (Some(code), "", 1),
            "{stderr}"
        );
        assert!(stderr.contains(cause), "{stderr}");
    }
}

#[test]
fn colour_is_for_a_terminal_without_no_color_and_outside_text_stays_text() {
    let dir = TempDir::new().unwrap();
    let slice = Slice::controller("n", "db", "\x1b[2J").member("m", "10.0.0.1");
    let dump =
        save(dir.path(), "dump.json", &list([Service::headless("n", "db").into(), slice.into()]));
    let command = || {
        let mut command = explain("m.db.n");
        command.arg("--from-file").arg(&dump);
        command
    };
    let on_a_terminal = |command: &mut Command| {
        let pty = nix::pty::openpty(None, None).unwrap();
        assert!(
            command
                .stdout(pty.slave.as_fd().try_clone_to_owned().unwrap())
                .status()
                .unwrap()
                .success()
        );
        std::fs::File::from(pty.slave.try_clone().unwrap()).write_all(b"$").unwrap();
        let bytes =
            std::io::BufReader::new(std::fs::File::from(pty.master)).bytes().map(Result::unwrap);
        String::from_utf8(bytes.take_while(|byte| *byte != b'$').collect()).unwrap()
    };
    let coloured = on_a_terminal(&mut command());
    assert!(coloured.contains("\x1b[32m") && !coloured.contains("\x1b[2"), "{coloured:?}");
    for plain in [on_a_terminal(command().env("NO_COLOR", "1")), run(&mut command()).stdout] {
        assert!(plain.contains("won") && !plain.contains('\x1b'), "{plain:?}");
    }
}

#[test]
#[cfg(target_os = "linux")] // Elsewhere 127.0.0.2 is not a local address.
fn a_client_outside_admin_allow_gets_probes_and_metrics_but_no_names() {
    let server = serve_example(&["--admin-allow", "127.0.0.2"]);
    for (path, status) in [
        ("/names", 403),
        ("/status", 403),
        ("/explain?name=a.b", 403),
        ("/readyz", 200),
        ("/metrics", 200),
    ] {
        assert_eq!(server.get(path).status, status, "{path}");
    }
    let mut stream = Dns::tcp(server.admin).sending_from([127, 0, 0, 2]).connect().unwrap().0;
    stream.write_all(b"GET /names HTTP/1.0\r\n\r\n").unwrap();
    assert!(std::io::read_to_string(stream).unwrap().contains("etcd-0.etcd-discovery"));
}

#[test]
fn by_default_only_loopback_may_ask() {
    let help = run(slicedns::serve().arg("--help"))
        .stdout
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    assert!(help.contains("[default: 127.0.0.0/8 ::1/128]"), "{help}");
}

#[test]
fn names_come_in_pages_that_miss_and_repeat_nothing() {
    let dir = TempDir::new().unwrap();
    let services = (0..2500).map(|n| {
        Service::cluster_ip("n", &format!("s{n}"), &[&format!("172.16.{}.{}", n / 250, n % 250)])
            .into()
    });
    let server = Slicedns::reading(save(dir.path(), "dump.json", &list(services)), &[]);
    let mut sizes = Vec::new();
    let mut all = std::collections::BTreeSet::new();
    let mut after = Some(String::new());
    while let Some(last) = after.filter(|_| sizes.len() < 10) {
        let page: Value =
            serde_json::from_str(&server.get(&format!("/names?after={last}")).body).unwrap();
        let questions = page["questions"].as_array().unwrap();
        all.extend(questions.iter().map(Value::to_string));
        sizes.push(questions.len());
        after = page["next"].as_str().map(Into::into);
    }
    assert_eq!((sizes, all.len()), (vec![2000, 2000, 1000], 5000));
}

#[test]
fn bash_accepts_the_completions() {
    let script = run(slicedns::command().args(["completions", "bash"])).stdout;
    let completing = "COMP_WORDS=(slicedns diff --ag); COMP_CWORD=2; _slicedns slicedns --ag diff; echo $COMPREPLY";
    assert_eq!(run(Command::new("bash").arg("-c").arg(script + completing)).stdout, "--against\n");
}
