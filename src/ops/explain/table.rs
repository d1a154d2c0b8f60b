//! An explanation for a terminal.

use super::{Explanation, Row, RowVerdict, ServiceRow, WatchHealth};
use crate::model::object::Kind;
use crate::ops::late::LateMemberRow;
use crate::util::report::{Report, Tone, word};
use crate::util::text::{age, joined};

pub fn render(explanation: &Explanation, report: &mut Report) {
    report.line(Tone::Heading, &explanation.name);
    let answers = explanation.answers.iter();
    report.table(
        answers.map(|answer| (Tone::Plain, vec![word(&answer.r#type), answer.reply.to_string()])),
    );
    if !explanation.services.is_empty() {
        let rows = explanation.services.iter().map(service_cells);
        report.gap();
        report.table_under(&["SERVICE", "KIND", "ANSWER"], rows);
    }
    if !explanation.notes.is_empty() {
        report.gap();
        explanation.notes.iter().for_each(|note| report.line(Tone::Warning, note));
    }
    if !explanation.sources.is_empty() {
        let head = ["MEMBER", "ADDRESS", "READY", "OBJECT", "MANAGER", "AGE", "VERDICT"];
        let rows = explanation.sources.iter().map(|row| source_cells(row, explanation));
        report.gap();
        report.table_under(&head, rows);
    }
    if explanation.omitted > 0 {
        report.line(Tone::Plain, &format!("and {} more; ask for one member", explanation.omitted));
    }
    // For a headless Service the verdicts say it all. A cluster IP's clients get no such help.
    let misrouted = || explanation.late.iter().filter(|member| !member.headless);
    if misrouted().next().is_some() {
        report.gap();
        report.table_under(&LateMemberRow::HEAD, misrouted().map(|it| (Tone::Bad, it.cells())));
    }
    if !explanation.watches.is_empty() {
        report.gap();
        render_watches(&explanation.watches, report);
    }
    explanation.paths.render(report);
}

pub fn render_watches(watches: &[WatchHealth], report: &mut Report) {
    let rows = watches.iter().map(|watch| {
        let (tone, state) = match &watch.failure {
            Some(failure) => (Tone::Bad, failure.as_str()),
            None if watch.is_late() => (Tone::Warning, "late"),
            None => (Tone::Plain, "ok"),
        };
        let last_current = format!("{:.1} s ago", watch.staleness_seconds);
        (tone, vec![watch.name.clone(), last_current, state.into()])
    });
    report.table_under(&["WATCH", "LAST CURRENT", "STATE"], rows);
}

fn service_cells(service: &ServiceRow) -> (Tone, Vec<String>) {
    let mut answer = joined(&service.records);
    if service.address_count > service.records.len() {
        answer += &format!(" and {} more", service.address_count - service.records.len());
    }
    let mut tone = Tone::Plain;
    if answer.is_empty() {
        tone = Tone::Bad;
        answer = "none".into();
    }
    (tone, vec![service.name.clone(), word(&service.kind), answer])
}

/// A member's name without the part that the heading already shows. The heading for an address
/// shows none of it, so there only `.svc.ZONE` is cut.
fn short_name<'a>(row: &'a Row, explanation: &Explanation) -> &'a str {
    let asked = &explanation.name;
    let is_namespace = !explanation.services.is_empty();
    let end = if asked.ends_with(".arpa") {
        row.name.rfind(".svc.")
    } else if is_namespace {
        row.name.len().checked_sub(asked.len() + 1)
    } else {
        row.name.find('.')
    };
    end.and_then(|end| row.name.get(..end)).unwrap_or(&row.name)
}

fn source_cells(row: &Row, explanation: &Explanation) -> (Tone, Vec<String>) {
    let tone = match row.verdict {
        RowVerdict::Won if row.ready => Tone::Good,
        RowVerdict::Lost | RowVerdict::Disproved => Tone::Bad,
        _ => Tone::Warning,
    };
    let cells = vec![
        short_name(row, explanation).into(),
        row.address.to_string(),
        if row.ready { "yes" } else { "no" }.into(),
        format!("{}/{}", if row.kind == Kind::Pod { "pod" } else { "slice" }, row.object),
        row.manager.clone().unwrap_or("-".into()),
        row.age_seconds.map_or("-".into(), age),
        format!("{}: {}", word(&row.verdict), row.reason),
    ];
    (tone, cells)
}
