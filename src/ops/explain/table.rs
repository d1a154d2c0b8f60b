//! An explanation for a terminal.

use super::{Explanation, Outcome, Row};
use crate::util::report::{Report, Tone};

pub fn render(explanation: &Explanation, report: &mut Report) {
    report.line(Tone::Heading, &explanation.name);
    report.table(
        explanation
            .answers
            .iter()
            .map(|a| (Tone::Plain, vec![a.r#type.clone(), a.reply.to_string()])),
    );
    if !explanation.notes.is_empty() {
        report.gap();
        explanation.notes.iter().for_each(|note| report.line(Tone::Warning, note));
    }
    if !explanation.sources.is_empty() {
        let head = ["MEMBER", "ADDRESS", "READY", "OBJECT", "MANAGER", "AGE", "VERDICT"];
        let rows = explanation.sources.iter().map(|row| cells(row, &explanation.name));
        report.gap();
        report.table_under(&head, rows);
    }
    if explanation.omitted > 0 {
        report.line(Tone::Plain, &format!("and {} more; ask for one member", explanation.omitted));
    }
    if !explanation.watches.is_empty() {
        let rows = explanation.watches.iter().map(|watch| {
            let tone = if watch.failure.is_some() { Tone::Bad } else { Tone::Plain };
            let state = watch.failure.clone().unwrap_or("ok".into());
            (tone, vec![watch.name.clone(), format!("{:.1} s ago", watch.staleness_seconds), state])
        });
        report.gap();
        report.table_under(&["WATCH", "LAST CURRENT", "STATE"], rows);
    }
}

fn cells(row: &Row, asked: &str) -> (Tone, Vec<String>) {
    // The rest of the name is in the heading, unless that is an address.
    let end = if asked.ends_with(".arpa") { row.name.rfind(".svc.") } else { row.name.find('.') };
    let tone = match row.verdict {
        Outcome::Won if row.ready => Tone::Good,
        Outcome::Lost | Outcome::Disproved => Tone::Bad,
        _ => Tone::Warning,
    };
    let cells = vec![
        row.name[..end.unwrap_or(row.name.len())].into(),
        row.address.to_string(),
        if row.ready { "yes" } else { "no" }.into(),
        format!("{}/{}", if row.kind == "Pod" { "pod" } else { "slice" }, row.object),
        row.manager.clone().unwrap_or("-".into()),
        row.age_seconds.map_or("-".into(), age),
        format!("{:?}", row.verdict).to_lowercase() + ": " + &row.reason,
    ];
    (tone, cells)
}

fn age(seconds: u64) -> String {
    let units = [(86_400, "d"), (3600, "h"), (60, "m")];
    let (size, unit) = units.into_iter().find(|(size, _)| seconds >= 2 * size).unwrap_or((1, "s"));
    format!("{}{unit}", seconds / size)
}
