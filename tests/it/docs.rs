//! The manual names what the binary has, its links lead somewhere, and its examples run.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use crate::serve_example;
use crate::support::process::run;
use crate::support::shipped;
use crate::support::slicedns::{command, serve};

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
    for name in documented.iter().filter(|word| word.starts_with("slicedns_")) {
        assert!(scraped.contains(name), "{name} is in docs/operations.md, but not in a scrape");
    }
}

#[test]
fn the_configuration_page_and_the_shipped_config_have_every_flag() {
    let [page, config] = ["docs/configuration.md", "config/slicedns.yaml"]
        .map(|path| fs::read_to_string(shipped(path)).unwrap());
    let help = run(serve().arg("--help")).stdout;
    let mut flags: Vec<_> = words(&help).iter().filter_map(|w| w.strip_prefix("--")).collect();
    flags.retain(|flag| !["help", "version"].contains(flag));
    assert!(flags.contains(&"listen"), "{help}");
    for flag in flags {
        assert!(page.contains(&format!("\n| `--{flag} ")), "--{flag} has no row in the page");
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
    let paths = paths.filter(|path| path.is_file()).chain([shipped("README.md")]);
    paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    for (path, page) in pages() {
        for link in page.split("](").skip(1).filter_map(|rest| rest.split(')').next()) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_anchor = || anchors(&fs::read_to_string(&target).unwrap()).contains(anchor);
            assert!(target.exists() && (anchor.is_empty() || has_anchor()), "{link} in {path:?}");
        }
    }
}

/// Those that need no cluster are run, and must print what is shown. The rest must parse.
#[test]
fn every_slicedns_command_in_the_manual_works() {
    let mut count = 0;
    for (path, page) in pages() {
        let mut lines = page.lines().peekable();
        while let Some(line) = lines.next() {
            let typed = line.trim_start_matches("$ ");
            let args = typed
                .strip_prefix("slicedns ")
                .or(typed.split_once(" -- /slicedns ").map(|(_, args)| args));
            let Some(args) = args.and_then(|args| args.split(['>', '`', '#']).next()) else {
                continue;
            };
            let subcommand = args.split(' ').next().unwrap();
            let is_offline = match subcommand {
                "wiring" | "completions" | "example" => true,
                "explain" | "serve" | "diff" | "register" | "backfill" | "status" | "verify" => {
                    subcommand == "explain" && args.contains("config/")
                }
                _ => continue,
            };
            let mut slicedns = command();
            slicedns.current_dir(shipped("")).args(args.split_whitespace());
            let end = run(slicedns.args((!is_offline).then_some("--help")));
            assert!(end.status.success(), "{line} in {path:?}: {}", end.stderr);
            if is_offline && line.starts_with("$ ") {
                let shown = std::iter::from_fn(|| lines.next_if(|line| *line != "```"));
                assert_eq!(
                    end.stdout.lines().collect::<Vec<_>>(),
                    shown.collect::<Vec<_>>(),
                    "{line}"
                );
            }
            count += 1;
        }
    }
    assert!(count >= 10, "only {count} commands were found");
}
