//! The manual names what the binary has, its links lead somewhere, and its examples run.

mod examples;
mod real_cluster;
mod reference;
mod shell;

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use crate::serve_example;
use crate::support::process::run;
use crate::support::shipped;
use crate::support::slicedns::serve;
use examples::Needs;
use shell::Shell;

pub fn words(text: &str) -> BTreeSet<&str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c)).collect()
}

#[test]
fn the_operations_page_has_every_metric_and_no_other() {
    let page = fs::read_to_string(shipped("docs/operations.md")).unwrap();
    let scrape = serve_example(&[]).get("/metrics").body;
    let documented = words(&page);
    for line in scrape.lines().filter_map(|line| line.strip_prefix("# TYPE ")) {
        let (family, kind) = line.split_once(' ').unwrap();
        let name = format!("{family}{}", if kind == "counter" { "_total" } else { "" });
        assert!(documented.contains(&*name), "{name} is not in docs/operations.md");
    }
    let scraped = words(&scrape);
    // Backfill's are held to the page in `real_cluster/backfill/commands`.
    let is_serves = |word: &&&str| word.starts_with("slicedns_") && !word.contains("_backfill_");
    for name in documented.iter().filter(is_serves) {
        assert!(scraped.contains(name), "{name} is in docs/operations.md, but not in a scrape");
    }
}

#[test]
fn the_shipped_config_has_every_flag() {
    let config = fs::read_to_string(shipped("config/slicedns.yaml")).unwrap();
    let help = run(serve().arg("--help")).stdout;
    let mut flags: Vec<_> = words(&help).iter().filter_map(|w| w.strip_prefix("--")).collect();
    flags.retain(|flag| !["help", "version"].contains(flag));
    assert!(flags.contains(&"listen"), "{help}");
    for flag in flags {
        let has_key = config.contains(&format!("\n{flag}:"));
        assert!(has_key || flag == "config", "{flag} is not in config/slicedns.yaml");
    }
}

/// Of a page's headings.
pub fn anchors(page: &str) -> BTreeSet<String> {
    let headings = page.lines().filter(|line| line.starts_with('#'));
    let anchor = |line: &str| line.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
    headings
        .map(|line| anchor(line).replace(|c: char| !c.is_alphanumeric() && c != '-', ""))
        .collect()
}

fn pages() -> impl Iterator<Item = (PathBuf, String)> {
    let paths = fs::read_dir(shipped("docs")).unwrap().map(|entry| entry.unwrap().path());
    let paths =
        paths.filter(|path| path.is_file()).chain(["README.md", "CONTRIBUTING.md"].map(shipped));
    paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let others =
        ["SECURITY.md", "CHANGELOG.md", "tests/it/real_cluster/differential/differences.md"];
    let others = others.map(|path| (shipped(path), fs::read_to_string(shipped(path)).unwrap()));
    for (path, page) in pages().chain(others) {
        for link in page.split("](").skip(1).filter_map(|rest| rest.split(')').next()) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_anchor = || anchors(&fs::read_to_string(&target).unwrap()).contains(anchor);
            assert!(target.exists() && (anchor.is_empty() || has_anchor()), "{link} in {path:?}");
        }
    }
}

#[test]
fn the_readme_links_to_every_page() {
    let readme = fs::read_to_string(shipped("README.md")).unwrap();
    for (path, _) in pages().filter(|(path, _)| !path.ends_with("README.md")) {
        let link = format!("]({})", path.strip_prefix(shipped("")).unwrap().display());
        assert!(readme.contains(&link), "the README has no link to {path:?}");
    }
}

#[test]
fn the_commands_that_need_no_other_program_work() {
    let replica = serve_example(&[]);
    let shell = Shell::new(&replica, None);
    let printed = shell.run_all(&examples::needing(Needs::Nothing));

    assert!(printed.contains("forward . 172.30.0.53"), "no wiring in {printed}");
    assert!(printed.contains("1 with a late controller"), "no status in {printed}");
    let written = |path| fs::read_to_string(shell.folder().join(path)).unwrap();
    assert!(written(".local/share/bash-completion/completions/slicedns").contains("--from-file"));
}

#[test]
#[ignore = "needs dig: run scripts/test"]
fn the_lookups_work_with_dig() {
    let replica = serve_example(&[]);
    let printed = Shell::new(&replica, None).run_all(&examples::needing(Needs::Dig));
    assert!(printed.contains("\"replica="), "no marker in {printed}");
}
