//! A status for a terminal.

use super::{DETAILED_PLANES, Plane, Status};
use crate::ops::explain::render_watches;
use crate::util::report::{Report, Tone};
use crate::util::text::{age, joined, or_none};

pub fn render(status: &Status, report: &mut Report) {
    render_watches(&status.watches, report);
    report.gap();
    let late: Vec<&Plane> =
        status.planes.iter().filter(|plane| plane.age_seconds.is_some()).collect();
    let empty: Vec<&Plane> =
        status.planes.iter().filter(|plane| !plane.no_ready_member.is_empty()).collect();
    let refused: Vec<&Plane> =
        status.planes.iter().filter(|plane| !plane.refused.is_empty()).collect();
    let mut counts = format!(
        "Planes: {} healthy, {} with a late controller, {} with no ready member",
        status.healthy_planes,
        late.len(),
        empty.len()
    );
    if !refused.is_empty() {
        counts += &format!(", {} left to stock CoreDNS", refused.len());
    }
    let is_well = status.planes.is_empty() && status.unjudged_members == 0;
    report.line(if is_well { Tone::Good } else { Tone::Heading }, &counts);
    if status.unjudged_members > 0 {
        let note = format!(
            "Members not judged, since a watch of ours is late and the controller may not be: {}",
            status.unjudged_members
        );
        report.line(Tone::Warning, &note);
    }
    section(report, &["NAMESPACE", "MEMBER", "CONTROLLER", "SERVED", "FOR"], &late, late_rows);
    section(report, &["NAMESPACE", "NO READY MEMBER IN"], &empty, |plane| {
        vec![(Tone::Bad, vec![plane.namespace.clone(), joined(&plane.no_ready_member)])]
    });
    section(report, &["NAMESPACE", "LEFT TO STOCK COREDNS"], &refused, |plane| {
        vec![(Tone::Warning, vec![plane.namespace.clone(), joined(&plane.refused)])]
    });
    let unchecked: Vec<&Plane> =
        status.planes.iter().filter(|plane| !plane.unchecked_slices.is_empty()).collect();
    let head = ["NAMESPACE", "OWN SLICE WITH NO UID THAT CONTRADICTS ITS LIVE POD"];
    section(report, &head, &unchecked, |plane| {
        vec![(Tone::Bad, vec![plane.namespace.clone(), joined(&plane.unchecked_slices)])]
    });
    let backfilled: Vec<&Plane> =
        status.planes.iter().filter(|plane| !plane.backfill_slices.is_empty()).collect();
    section(report, &["NAMESPACE", "SLICES OF BACKFILL'S OWN"], &backfilled, |plane| {
        vec![(Tone::Warning, vec![plane.namespace.clone(), joined(&plane.backfill_slices)])]
    });
}

type Rows = Vec<(Tone, Vec<String>)>;

fn section(report: &mut Report, head: &[&str], planes: &[&Plane], rows: fn(&Plane) -> Rows) {
    if planes.is_empty() {
        return;
    }
    report.gap();
    report.table_under(head, planes.iter().take(DETAILED_PLANES).flat_map(|plane| rows(plane)));
    if planes.len() > DETAILED_PLANES {
        let more = planes.len() - DETAILED_PLANES;
        report.line(Tone::Plain, &format!("and {more} more planes; --output json lists them all"));
    }
}

fn late_rows(plane: &Plane) -> Rows {
    let mut rows = Rows::new();
    for member in &plane.members {
        let cells = vec![
            plane.namespace.clone(),
            member.name.clone(),
            member.controller.map_or("missing".into(), |address| address.to_string()),
            or_none(member.served),
            age(member.age_seconds),
        ];
        rows.push((Tone::Warning, cells));
    }
    let more = (plane.wrong + plane.missing).saturating_sub(rows.len());
    if more > 0 {
        let mut cells = vec![plane.namespace.clone(), format!("and {more} more")];
        // Pad the row to the five columns of the table.
        cells.resize(5, String::new());
        rows.push((Tone::Plain, cells));
    }
    rows
}
