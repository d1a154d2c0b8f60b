//! Commands as the cluster's administrator types them, with kubectl, helm and ctr at hand.

use std::fmt::Display;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, thread};

use serde_json::Value;

use crate::support::process::{Finished, Process};
use crate::support::{programs, wait};

/// Long enough for a rollout or a plane on a small, busy machine.
pub const LIMIT: Duration = Duration::from_secs(120);

/// The node's scratch folder, which is also where commands run.
pub fn node_dir() -> PathBuf {
    env::var_os("NODE_DIR").expect("this needs the node: run it with scripts/node").into()
}

pub fn kubeconfig() -> PathBuf {
    node_dir().join("kubeconfig")
}

/// Runs a bash script that must succeed, and returns what it printed.
#[track_caller]
pub fn sh(script: &str) -> String {
    let end = try_sh(script);
    assert!(end.status.success(), "{script}\n{}{}", end.stdout, end.stderr);
    end.stdout.trim_end().to_owned()
}

#[track_caller]
pub fn try_sh(script: &str) -> Finished {
    let mut bash = programs::command("bash");
    bash.current_dir(node_dir()).args(["-euo", "pipefail", "-c", script]);
    bash.env("HOME", node_dir()).env("KUBECONFIG", kubeconfig());
    let bash = Process::spawn(&mut bash);
    wait::within(LIMIT * 2, script, || bash.exit_status().ok_or("it is still running"));
    bash.finish()
}

/// What `kubectl get WORDS` finds.
#[track_caller]
pub fn get(words: &str) -> Value {
    serde_json::from_str(&sh(&format!("kubectl get {words} -o json"))).expect("kubectl's JSON")
}

/// Retries until `attempt` succeeds, slowly enough that its commands leave the node some CPU.
#[track_caller]
pub fn until<T, E: Display>(what: &str, mut attempt: impl FnMut() -> Result<T, E>) -> T {
    wait::within(LIMIT, what, || {
        attempt().inspect_err(|_| thread::sleep(Duration::from_millis(250)))
    })
}

/// Repeats a script until it succeeds, and returns what it then printed.
#[track_caller]
pub fn sh_until(script: &str) -> String {
    until(script, || match try_sh(script) {
        end if end.status.success() => Ok(end.stdout.trim_end().to_owned()),
        end => Err(end.stdout + &end.stderr),
    })
}
