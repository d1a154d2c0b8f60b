//! `slicedns diff`: what would change if slicedns answered instead.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use anyhow::{Result, ensure};
use clap::{Args, value_parser};
use indicatif::{ProgressBar, ProgressStyle};
use ipnet::IpNet;

use super::output::Output;
use crate::cli::config::{DEFAULT_ADMIN, DEFAULT_LISTEN, values};
use crate::dns::client::Reply;
use crate::model::scope::ServicePattern;
use crate::tools::diff::{Capture, Comparison, DiffFindings, Difference, Group};
use crate::tools::wiring::{Version, default_services};
use crate::util::report::{Report, Tone, word};

/// The most unanswered questions that are named. JSON has them all.
const SHOWN: usize = 50;

#[derive(Args, Debug)]
pub struct DiffArgs {
    /// The cluster's present DNS; the port is 53 unless given
    #[arg(long, value_name = "ADDR", value_parser = values::dns_server)]
    against: SocketAddr,

    /// Where slicedns answers
    #[arg(long, value_name = "ADDR", value_parser = values::dns_server, default_value = DEFAULT_LISTEN)]
    server: SocketAddr,

    /// That slicedns's admin port
    #[arg(long, value_name = "ADDR", value_parser = values::admin_address, default_value = DEFAULT_ADMIN)]
    admin: SocketAddr,

    /// The most questions a second to ask each server
    #[arg(long, value_name = "N", default_value_t = 200, value_parser = value_parser!(u32).range(1..=1000))]
    rate: u32,

    #[command(flatten)]
    output: Output,

    #[command(flatten)]
    wiring: WiringFlags,
}

#[derive(Args, Debug)]
#[command(next_help_heading = "The wiring to check")]
struct WiringFlags {
    /// It hands over these ranges' reverse lookups [default: the server's --reverse-cidr]
    #[arg(long, value_name = "CIDR", num_args = 1.., value_delimiter = ',', value_parser = values::cidr)]
    pod_cidr: Vec<IpNet>,

    /// It hands over only these namespaces' names
    #[arg(long, value_name = "NAME", num_args = 1.., value_delimiter = ',', value_parser = values::namespace)]
    namespace: Vec<String>,

    /// It hands over these Services: a name, or a prefix ending in * [default with --pod-cidr, --namespace or --falls-back: as for `wiring`]
    #[arg(long, value_name = "PATTERN", num_args = 1.., value_delimiter = ',')]
    service: Vec<ServicePattern>,

    /// It hands over every Service
    #[arg(long, conflicts_with_all = ["namespace", "service"])]
    all_services: bool,

    /// It asks the present DNS when slicedns refuses, as the default form for CoreDNS and AKS does
    #[arg(long)]
    falls_back: bool,

    /// It is what `wiring` prints for this CoreDNS, which decides what it hands over and whether it falls back
    #[arg(long, value_name = "V", conflicts_with = "falls_back")]
    coredns_version: Option<Version>,

    /// Ranges that it leaves alone, to sweep only for the names that their PTRs give
    #[arg(long, value_name = "CIDR", num_args = 1.., value_delimiter = ',', value_parser = values::cidr)]
    search_cidr: Vec<IpNet>,

    /// The most addresses to ask about in one range; a larger range is sampled
    #[arg(long, value_name = "N", default_value_t = 65_536, value_parser = value_parser!(u32).range(1..=1 << 20))]
    sweep_limit: u32,
}

impl WiringFlags {
    fn capture(mut self) -> Capture {
        self.falls_back |= self.is_a_view() && self.coredns_version.is_some_and(Version::has_next);
        if self.is_a_view() && !self.falls_back {
            // A view that can't fall back takes no reverse lookups, so its ranges are only searched
            // for names.
            self.search_cidr.append(&mut self.pod_cidr);
        }
        Capture {
            services: self.services(),
            namespaces: self.namespace,
            ranges: self.pod_cidr,
            falls_back: self.falls_back,
            other_ranges: self.search_cidr,
        }
    }

    /// Whether the wiring routes by pattern, with CoreDNS's `view` plugin, and not by suffix.
    fn is_a_view(&self) -> bool {
        let has_view = self.coredns_version.is_some_and(Version::has_view);
        self.falls_back || (has_view && !self.all_services)
    }

    /// The Services that the wiring hands over. There are none if no flag describes a wiring.
    fn services(&self) -> Vec<ServicePattern> {
        if self.all_services {
            return vec![ServicePattern::Prefix(String::new())];
        }
        let describes_a_wiring = self.falls_back
            || self.coredns_version.is_some()
            || !self.pod_cidr.is_empty()
            || !self.namespace.is_empty()
            || !self.search_cidr.is_empty();
        if !self.service.is_empty() || !describes_a_wiring {
            return self.service.clone();
        }
        default_services(self.is_a_view())
    }
}

/// Returns why the comparison failed, if it did. An error means that it could not compare.
pub async fn run(args: DiffArgs) -> Result<Option<String>> {
    ensure!(
        args.against != args.server,
        "--against and --server are the same; give the cluster's present DNS"
    );
    // indicatif draws the bar only on a terminal, so piped output stays clean.
    let style = ProgressStyle::with_template("{msg:20} {wide_bar} {pos}/{len}, {eta} left")?;
    let progress = ProgressBar::no_length().with_style(style);
    let sweep_limit = args.wiring.sweep_limit as usize;
    let wiring = args.wiring.capture();
    let comparison =
        Comparison::new(args.server, args.against, args.admin, wiring, args.rate, progress.clone());
    let findings = comparison.await?.run(sweep_limit).await;
    progress.finish_and_clear();
    let findings = findings?;
    args.output.print(&findings, render)?;
    let unanswered = findings.unanswered.len();
    ensure!(
        unanswered == 0,
        "{unanswered} questions got no answer; check --against, or try a lower --rate"
    );
    Ok(failure(&findings))
}

/// How many differences each failing group has, and what to do about them.
fn failure(findings: &DiffFindings) -> Option<String> {
    let failing_groups = [
        (Group::WouldBreak, "lookups that would break", "hand over less, or add a fallback"),
        (
            Group::Unexplained,
            "unexplained differences",
            "`slicedns explain` shows each name's sources",
        ),
    ];
    let mut failures = Vec::new();
    for (group, what, advice) in failing_groups {
        let count = differences_in(findings, group).count();
        if count > 0 {
            failures.push(format!("{what}: {count}; {advice}"));
        }
    }
    (!failures.is_empty()).then(|| failures.join("; "))
}

fn differences_in(findings: &DiffFindings, group: Group) -> impl Iterator<Item = &Difference> {
    findings.differences.iter().filter(move |difference| difference.group == group)
}

fn render(findings: &DiffFindings, report: &mut Report) {
    for group in Group::ALL {
        render_group(findings, group, report);
    }
    let counts = Group::ALL
        .map(|group| format!("{} {}", differences_in(findings, group).count(), group.label()));
    report.line(Tone::Heading, &format!("{} questions: {}", findings.compared, counts.join(", ")));
    for sweep in findings.sweeps.iter().filter(|sweep| !sweep.complete) {
        let text = format!(
            "asked about only {} addresses of {}, so others may break; raise --sweep-limit, or give narrower ranges",
            sweep.asked, sweep.range
        );
        report.line(Tone::Warning, &text);
    }
    for question in findings.unanswered.iter().take(SHOWN) {
        report.line(
            Tone::Warning,
            &format!("no answer for {} {}", question.name, word(&question.r#type)),
        );
    }
}

fn render_group(findings: &DiffFindings, group: Group, report: &mut Report) {
    let differences: Vec<_> = differences_in(findings, group).collect();
    if differences.is_empty() {
        return;
    }
    let label = group.label();
    if group == Group::DocumentedDifference {
        report.line(Tone::Good, &format!("{label}: expected, and listed by --output json"));
        render_counts(&differences, report);
    } else {
        if group.is_failure() {
            report.line(Tone::Bad, &format!("{label}:"));
        } else {
            report.line(Tone::Warning, &format!("{label}: the controller's slices are wrong"));
        }
        let rows = differences.into_iter().map(|difference| (Tone::Plain, cells(difference)));
        report.table_under(&["NAME", "TYPE", "SLICEDNS", "PRESENT DNS"], rows);
    }
    report.gap();
}

/// One row for each type of question and pair of statuses.
fn render_counts(differences: &[&Difference], report: &mut Report) {
    let mut kinds: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    for Difference { question, slicedns, against, .. } in differences {
        let kind = (word(&question.r#type), word(&slicedns.status), word(&against.status));
        kinds.entry(kind).or_default().push(&question.name);
    }
    let rows = kinds.into_iter().map(|((qtype, ours, theirs), names)| {
        let count = names.len().to_string();
        (Tone::Plain, vec![count, qtype, ours, theirs, names[0].into()])
    });
    report.table_under(&["COUNT", "TYPE", "SLICEDNS", "PRESENT DNS", "FOR EXAMPLE"], rows);
}

fn cells(difference: &Difference) -> Vec<String> {
    let Difference { question, slicedns, against, .. } = difference;
    let ours = what_differs(slicedns, against);
    let theirs = what_differs(against, slicedns);
    vec![question.name.clone(), word(&question.r#type), ours, theirs]
}

/// Every record that the other reply lacks. Those that both have are only counted.
fn what_differs(reply: &Reply, other: &Reply) -> String {
    let (shared, own): (Vec<_>, Vec<_>) =
        reply.records.iter().cloned().partition(|record| other.records.contains(record));
    match shared.len() {
        0 => reply.to_string(),
        count if own.is_empty() => format!("{count} in common"),
        count => format!("{}, and {count} in common", own.join(", ")),
    }
}
