//! `slicedns diff`: what would change if slicedns answered instead.

use std::net::SocketAddr;

use anyhow::{Result, ensure};
use clap::{Args, value_parser};
use indicatif::{ProgressBar, ProgressStyle};

use super::output::Output;
use crate::cli::config::{DEFAULT_ADMIN, DEFAULT_LISTEN, values};
use crate::tools::diff::{Comparison, Difference, Findings, Group};
use crate::util::report::{Report, Tone};

/// Of each group, in the table. JSON has them all.
const SHOWN: usize = 50;
const SHOWN_RECORDS: usize = 4;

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
}

/// Returns how many differences are unexplained. An error means that it could not compare.
pub async fn run(args: DiffArgs) -> Result<usize> {
    ensure!(
        args.against != args.server,
        "--against and --server are the same; give the cluster's present DNS"
    );
    // It draws only on a terminal.
    let style = ProgressStyle::with_template("{msg:20} {wide_bar} {pos}/{len}, {eta} left")?;
    let progress = ProgressBar::no_length().with_style(style);
    let findings =
        Comparison::new(args.server, args.against, args.admin, args.rate, progress.clone())
            .run()
            .await;
    progress.finish_and_clear();
    let findings = findings?;
    args.output.print(&findings, render)?;
    let unanswered = findings.unanswered.len();
    ensure!(
        unanswered == 0,
        "{unanswered} questions got no answer; check --against, or try a lower --rate"
    );
    Ok(of(&findings, Group::Unexplained).count())
}

fn of(findings: &Findings, group: Group) -> impl Iterator<Item = &Difference> {
    findings.differences.iter().filter(move |difference| difference.group == group)
}

fn render(findings: &Findings, report: &mut Report) {
    let tone = |group| if group == Group::Unexplained { Tone::Bad } else { Tone::Good };
    for group in Group::ALL.into_iter().filter(|group| of(findings, *group).next().is_some()) {
        let rows = of(findings, group).take(SHOWN).map(
            |Difference { question, slicedns, against, .. }| {
                let [ours, theirs] = [slicedns, against].map(|reply| {
                    match reply.records.split_at_checked(SHOWN_RECORDS) {
                        Some((shown, rest @ [_, ..])) => {
                            format!("{} and {} more", shown.join(", "), rest.len())
                        }
                        _ => reply.to_string(),
                    }
                });
                (Tone::Plain, vec![question.name.clone(), question.r#type.clone(), ours, theirs])
            },
        );
        report.line(tone(group), &format!("{}:", group.label()));
        report.table_under(&["NAME", "TYPE", "SLICEDNS", "PRESENT DNS"], rows);
        if let Some(more @ 1..) = of(findings, group).count().checked_sub(SHOWN) {
            report.line(Tone::Plain, &format!("and {more} more, which --output json lists"));
        }
        report.gap();
    }
    let counts =
        Group::ALL.map(|group| format!("{} {}", of(findings, group).count(), group.label()));
    report.line(Tone::Heading, &format!("{} questions: {}", findings.compared, counts.join(", ")));
    for question in findings.unanswered.iter().take(SHOWN) {
        report.line(Tone::Warning, &format!("no answer for {} {}", question.name, question.r#type));
    }
}
