//! What is logged, and that logging can't get in the way.

use std::io;

use nix::sys::signal::Signal::SIGTERM;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::fixtures::{WEB, full_stream, list, save, web_answer, web_yaml};
use crate::support::objects::Service;
use crate::support::slicedns::{Slicedns, serve};
use crate::transport::UDP_LISTENERS;
use crate::{ETCD_0, ETCD_0_ANSWER, serve_example};

#[test]
fn the_log_says_where_it_listens_and_what_to_try() {
    let server = serve_example(&[]);
    server.process.wait_for_log(&server.addr.to_string());
    server.process.wait_for_log(&server.admin.to_string());
    let suggestion = server.process.wait_for_log("dig ");
    assert!(suggestion.contains(&format!("-p {}", server.addr.port())), "{suggestion}");
    assert_eq!(server.process.stdout(), "");
}

#[test]
fn json_logs_have_one_object_on_each_line() {
    let server = serve_example(&["--log-format", "json"]);
    server.process.wait_for_log("dig ");
    for line in server.process.stderr().lines() {
        let entry: Value =
            serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"));
        assert!(entry["level"].is_string(), "{line}");
    }
}

#[test]
fn a_higher_log_level_makes_a_good_start_silent() {
    let server = serve_example(&["--log-level", "warn"]);
    server.udp().expect(ETCD_0, ETCD_0_ANSWER);
    assert_eq!(server.process.stderr(), "");
}

#[test]
fn a_flood_of_warnings_is_cut_short_and_counted_in_both_formats() {
    let dir = TempDir::new().unwrap();
    let unusable = (0..100)
        .map(|n| Service::headless("shop", &format!("s{n}")).spec("ports", json!(3)).into());
    let path = save(dir.path(), "objects.json", &list(unusable));
    for format in ["text", "json"] {
        let server = Slicedns::reading(&path, &["--log-format", format]);
        // A line from another place in the code still gets through.
        server.process.wait_for_log("answering on");
        assert_eq!(server.process.stderr().matches("skipping").count(), 20);
        server.await_metric("slicedns_log_lines_suppressed_total", &[], 80.0..=80.0);
    }
}

#[test]
fn names_values_and_paths_cannot_forge_a_line_or_steer_a_terminal_in_either_format() {
    const ODD: &str = "x\nforged\r\x1b[2J\u{202e}";
    for format in ["text", "json"] {
        let dir = TempDir::new().unwrap();
        let objects = [
            Service::headless(ODD, ODD).into(),
            Service::headless("shop", "web").spec("clusterIP", ODD.into()).into(),
        ];
        let path = save(dir.path(), ODD, &list(objects));
        let server = Slicedns::reading(path, &["--log-format", format]);
        save(dir.path(), ODD, "kind: [");
        server.process.wait_for_log("keeping the last good state");

        let log = server.process.stderr();
        assert_eq!(log.matches("skipping").count(), 2, "{log}");
        for line in log.lines() {
            let message = match format {
                "json" => {
                    let entry: Value = serde_json::from_str(line).unwrap();
                    entry["message"].as_str().unwrap().to_owned()
                }
                _ => line.to_owned(),
            };
            assert!(!message.starts_with("forged"), "{log}");
            assert!(!message.contains(|c: char| c.is_control() || c == '\u{202e}'), "{log}");
        }
    }
}

#[test]
fn a_closed_or_full_stderr_stops_neither_answers_nor_edits_nor_the_exit() {
    let (_, closed) = io::pipe().unwrap();
    let (full, _unread) = full_stream();
    for stderr in [closed.into(), full] {
        let dir = TempDir::new().unwrap();
        save(dir.path(), "web.yaml", &web_yaml("172.16.0.1"));
        let mut command = serve();
        command.arg("--lameduck=0").arg("--from-file").arg(dir.path());
        let server = Slicedns::start_with_stderr(&mut command, Some(stderr));

        save(dir.path(), "web.yaml", &web_yaml("172.16.0.2"));
        server.udp().eventually(WEB, &web_answer("172.16.0.2"));
        server.tcp().expect(WEB, &web_answer("172.16.0.2"));
        server.process.signal(SIGTERM);
        assert_eq!(server.process.finish().status.code(), Some(0));
    }
}

#[test]
fn the_query_log_is_off_by_default_and_otherwise_takes_one_query_in_n() {
    let flags = ["--query-log=3", "--workers=1", "--log-format=json", "--log-level=error"];
    for listener in UDP_LISTENERS {
        let off = serve_example(listener);
        let on = serve_example(&[&flags, listener].concat());
        for _ in 0..90 {
            for server in [&off, &on] {
                server.udp().expect("A\n\x1b.cluster.local TXT", "NXDOMAIN");
            }
        }
        let log = crate::support::wait::until("thirty lines", || {
            Some(on.process.stderr())
                .filter(|log| log.matches('\n').count() == 30)
                .ok_or("another count")
        });
        let entry: Value = serde_json::from_str(log.lines().next().unwrap()).unwrap();
        let fields = ["client", "transport", "name", "qtype", "rcode"]
            .map(|key| entry[key].as_str().unwrap());
        assert_eq!(fields, ["127.0.0.1", "udp", r"A\010\027.cluster.local", "TXT", "NXDOMAIN"]);
        assert!(!off.process.stderr().contains("rcode"));
    }
}
