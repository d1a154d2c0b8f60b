//! A mistake at start ends with one line that names it, and a non-zero exit.

use std::fs;
use std::net::{TcpListener, UdpSocket};
use std::process::Command;

use tempfile::TempDir;

use crate::EXAMPLE;
use crate::fixtures::save;
use crate::support::process::Process;
use crate::support::slicedns::{Slicedns, serve};
use crate::support::{ports, shipped};

fn example() -> Command {
    let mut command = serve();
    command.arg("--from-file").arg(shipped(EXAMPLE));
    command
}

#[track_caller]
fn fails_naming(cause: &str, command: &mut Command) {
    ended_naming(cause, &Slicedns::spawn(command).process);
}

#[track_caller]
fn ended_naming(cause: &str, process: &Process) {
    let end = process.finish();
    assert!(matches!(end.status.code(), Some(1 | 2)), "{end:?}");
    assert_eq!(end.stdout, "");
    assert_eq!(end.stderr.lines().count(), 1, "{end:?}");
    assert!(end.stderr.contains(cause), "{cause:?} is not in {end:?}");
}

#[test]
fn a_misspelt_flag_is_answered_with_the_right_one() {
    fails_naming("--negative-ttl", example().args(["--negativ-ttl", "1"]));
}

#[test]
fn a_bad_value_is_named() {
    for (flag, value) in [
        ("--allow", "10.0.0.0/33"),
        ("--reverse-cidr", "ten/8"),
        ("--ttl", "soon"),
        ("--zone", "cluster..local"),
        ("--service", "*etcd"),
        ("--log-format", "xml"),
    ] {
        fails_naming(value, example().args([flag, value]));
    }
}

#[test]
fn a_missing_or_broken_file_is_named() {
    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join("broken.yaml"), "kind: [Service\n").unwrap();
    for file in ["absent.yaml", "broken.yaml"] {
        let path = dir.path().join(file);
        fails_naming(file, serve().arg("--from-file").arg(&path));
        fails_naming(file, serve().arg("--kubeconfig").arg(&path));
        fails_naming(file, example().arg("--config").arg(&path));
    }
}

#[test]
fn an_unknown_config_key_is_given_with_its_line_and_the_nearest_key() {
    let dir = TempDir::new().unwrap();
    for (key, nearest) in
        [("negativeTTL", "negative-ttl"), ("lame_duck", "lameduck"), ("services", "service")]
    {
        let text = format!("\u{feff}# ours\r\nttl: 5\r\n---\r\n\r\n{key}: 1\r\n");
        fails_naming(
            &format!("line 5: unknown key '{key}'; the nearest valid key is '{nearest}'"),
            example().arg("--config").arg(save(dir.path(), "config.yaml", &text)),
        );
    }
}

#[test]
fn a_file_that_is_too_large_is_refused_with_the_limit() {
    let dir = TempDir::new().unwrap();
    let path = dir.path().join("sparse.yaml");
    fs::File::create(&path).unwrap().set_len((1 << 30) + 1).unwrap();
    fails_naming("limit of 1024 MiB", serve().arg("--from-file").arg(&path));
    fails_naming("limit of 1 MiB", example().arg("--config").arg(&path));
}

#[test]
fn deep_nesting_and_swelling_aliases_are_refused_with_the_limit() {
    let dir = TempDir::new().unwrap();
    let nested = |depth| format!("a: {}{}", "[".repeat(depth), "]".repeat(depth));
    let aliases = |value: &str, uses| format!("a: &a {value}\nb: [{}]", "*a,".repeat(uses));
    for (text, cause) in [
        (nested(64), "line 1: nesting is deeper than the limit of 64 levels"),
        (nested(100_000), "line 1: nesting is deeper than the limit of 64 levels"),
        (aliases("x", 50_001), "aliases pass the limit of 50000 uses"),
        (aliases(&"x".repeat(100_000), 1000), "aliases pass the limit of 64 MiB"),
        (aliases(&format!("[{}]", "[],".repeat(1000)), 1000), "limit of 1000000 parser events"),
    ] {
        let path = save(dir.path(), "odd.yaml", &text);
        fails_naming(cause, serve().arg("--from-file").arg(&path));
        fails_naming(cause, example().arg("--config").arg(&path));
    }
    let path = save(dir.path(), "odd.json", &"[".repeat(100_000));
    fails_naming("recursion limit exceeded at line 1", serve().arg("--from-file").arg(path));
}

#[test]
fn a_kubeconfig_with_no_cluster_is_named() {
    let dir = TempDir::new().unwrap();
    let path = dir.path().join("hollow.yaml");
    fs::write(&path, "apiVersion: v1\nkind: Config\n").unwrap();
    fails_naming("hollow.yaml", serve().arg("--kubeconfig").arg(&path));
}

#[test]
fn a_port_in_use_is_named() {
    let udp = ports::free();
    let tcp = ports::free();
    let _held = (UdpSocket::bind(udp).unwrap(), TcpListener::bind(tcp).unwrap());
    for (taken, listen, admin) in
        [(udp, udp, ports::free()), (tcp, tcp, ports::free()), (tcp, ports::free(), tcp)]
    {
        let flags = [format!("--listen={listen}"), format!("--admin-listen={admin}")];
        ended_naming(&taken.to_string(), &Process::spawn(example().args(flags)));
    }
}

/// With `SO_REUSEPORT` the kernel would let the two share the queries.
#[test]
fn a_second_slicedns_on_the_same_port_does_not_start() {
    let first = Slicedns::start(&mut example());
    let flags = [format!("--listen={}", first.addr), format!("--admin-listen={}", ports::free())];
    ended_naming(&first.addr.to_string(), &Process::spawn(example().args(flags)));
}

#[test]
fn an_empty_list_of_addresses_is_refused_unless_a_flag_replaces_it() {
    let dir = TempDir::new().unwrap();
    let config = save(dir.path(), "config.yaml", "listen: []\nadmin-listen: 127.0.0.1:0");
    let process = Process::spawn(example().arg("--config").arg(&config));
    ended_naming("'listen' in the config file is empty", &process);
    Slicedns::start(example().arg("--config").arg(&config));
}

#[test]
fn an_empty_zero_or_huge_value_that_means_nothing_is_refused_by_its_settings_name() {
    let dir = TempDir::new().unwrap();
    for (key, value) in [
        ("workers", "0"),
        ("workers", "1025"),
        ("ttl", "2147483648"),
        ("negative-ttl", "99999999999999999999999"),
        ("query-log", "4294967296"),
        ("lameduck", "18446744073709551615s 1000000000ns"),
        ("lameduck", "25h"),
        ("fallback", "127.0.0.1:0"),
        ("zone", " "),
        ("zone", &"a".repeat(10_000)),
        ("service", ","),
        ("pod-selector", " "),
    ] {
        fails_naming(key, example().arg(format!("--{key}={value}")));
        let variable = format!("SLICEDNS_{}", key.to_uppercase().replace('-', "_"));
        fails_naming(key, example().env(variable, value));
        let config = save(dir.path(), "config.yaml", &format!("{key}: '{value}'"));
        fails_naming(key, example().arg("--config").arg(config));
    }
}
