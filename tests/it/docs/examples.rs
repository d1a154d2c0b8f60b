//! The commands in the manual's `sh` and `console` blocks, and what becomes of each.

use std::fs;
use std::path::Path;

use super::pages;
use crate::support::shipped;
use Needs::{Cluster, Dig, Nothing};
use Plan::{NotRun, Run, RunBy};

/// How the manual runs the binary inside a replica. The tests run the local one in its place.
const EXEC_PREFIXES: [&str; 2] = [
    "kubectl -n slicedns exec deploy/slicedns -- /",
    "kubectl -n slicedns exec -it deploy/slicedns -- /",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Needs {
    Nothing,
    Dig,
    /// An API server, kubectl and CoreDNS.
    Cluster,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Plan {
    Run(Needs),
    /// A file, and the test or step in it that runs the command.
    RunBy(&'static str, &'static str),
    /// The reason.
    NotRun(&'static str),
}

/// The plan for the commands of this page that aren't run here. Those for OpenShift are run nowhere.
const INSTALL: (&str, Plan) =
    ("docs/install.md", RunBy("tests/node/harness/manual.rs", "docs/install.md"));

/// By how the command starts. The first match counts.
const PLANS: &[(&str, Plan)] = &[
    ("slicedns wiring coredns --server ", Run(Nothing)),
    ("slicedns explain ", Run(Nothing)),
    ("slicedns status", Run(Nothing)),
    ("slicedns completions ", Run(Nothing)),
    ("mkdir -p ~/", Run(Nothing)),
    ("dig ", Run(Dig)),
    ("slicedns check ", RunBy("tests/node/first_day.rs", "check")),
    ("slicedns serve ", Run(Cluster)),
    ("slicedns backfill ", Run(Cluster)),
    ("slicedns diff ", Run(Cluster)),
    ("slicedns verify ", Run(Cluster)),
    ("kubectl get ", Run(Cluster)),
    ("kubectl -n NAMESPACE ", Run(Cluster)),
    (
        "cargo run --release -- serve ",
        RunBy("tests/it/usage.rs", "the_readmes_first_command_gives_the_fresh_address_alone"),
    ),
    ("scripts/test", NotRun("it is what runs this test")),
    (".ci/run", NotRun("it is what runs this test")),
    ("cargo test", NotRun("it is what runs this test")),
    ("scripts/bench", NotRun("a benchmark takes minutes, and needs an idle machine")),
    ("cargo bench ", NotRun("a benchmark takes minutes, and needs an idle machine")),
    ("scripts/soak", NotRun("it takes 15 minutes")),
    ("scripts/fuzz", NotRun("it takes 10 minutes, and needs cargo-fuzz")),
    ("scripts/valgrind", NotRun("it needs valgrind")),
    ("helm template ", RunBy("tests/it/real_cluster/deploy/monitoring.rs", "fn rule_file")),
    ("sudo ", NotRun("it needs root")),
    ("podman ", NotRun("it needs base images and a registry")),
    ("cargo install ", RunBy("scripts/check-install", "cargo install")),
    ("oc ", NotRun("it needs OpenShift")),
];

#[derive(Debug)]
pub struct Example {
    page: String,
    pub command: String,
    /// The output that a `console` block shows.
    pub shown: Option<String>,
}

impl Example {
    fn new(page: &str, typed: &str) -> Self {
        let uncommented = typed.split(" #").next().unwrap().trim();
        let in_a_replica = EXEC_PREFIXES.iter().find_map(|prefix| uncommented.strip_prefix(prefix));
        Self { page: page.into(), command: in_a_replica.unwrap_or(uncommented).into(), shown: None }
    }

    /// The command without the `NAME=value` words before it.
    fn without_variables(&self) -> String {
        let words = self.command.split_whitespace().skip_while(|word| word.contains('='));
        words.collect::<Vec<_>>().join(" ")
    }

    fn plan(&self) -> Option<Plan> {
        let command = self.without_variables();
        let of_command = PLANS.iter().find(|(start, _)| command.starts_with(start));
        of_command.or(Some(&INSTALL).filter(|(page, _)| *page == self.page)).map(|(_, plan)| *plan)
    }
}

/// The commands to run that have these needs, in the order of their pages' lines.
pub fn needing(needs: Needs) -> Vec<Example> {
    let mut examples = all();
    examples.retain(|example| example.plan() == Some(Run(needs)));
    assert!(!examples.is_empty(), "no command was found that needs {needs:?}");
    examples
}

fn all() -> Vec<Example> {
    let mut examples = Vec::new();
    for (path, text) in pages() {
        let page = path.strip_prefix(shipped("")).unwrap().to_str().unwrap();
        for block in text.split("```").skip(1).step_by(2) {
            if let Some(script) = block.strip_prefix("sh\n") {
                examples.extend(in_script(page, script));
            } else if let Some(transcript) = block.strip_prefix("console") {
                examples.extend(in_transcript(page, transcript));
            }
        }
    }
    examples
}

fn in_script(page: &str, script: &str) -> Vec<Example> {
    let joined = script.replace("\\\n", "");
    let lines = joined.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.map(|line| Example::new(page, line)).collect()
}

/// Each command follows a prompt, and its output follows it.
fn in_transcript(page: &str, transcript: &str) -> Vec<Example> {
    let with_output = |exchange: &str| {
        let (typed, output) = exchange.split_once('\n').unwrap_or((exchange, ""));
        Example { shown: Some(output.into()), ..Example::new(page, typed) }
    };
    transcript.split("\n$ ").skip(1).map(with_output).collect()
}

#[test]
fn every_command_is_run_or_has_a_reason_not_to_be() {
    for example in all() {
        match example.plan() {
            None => panic!("{example:?} needs a row in PLANS"),
            Some(Run(_)) => {}
            Some(RunBy(file, name)) => {
                let text = fs::read_to_string(shipped(file)).unwrap();
                assert!(text.contains(name), "{file} no longer has {name}");
            }
            Some(NotRun(reason)) => println!("not run, as {reason}: {}", example.command),
        }
        let words = example.command.split_whitespace();
        for script in words.filter(|word| Path::new(word).starts_with("scripts")) {
            assert!(shipped(script).is_file(), "{example:?} names a script that is gone");
        }
    }
}
