//! A status for a terminal.

use super::{DETAILED_PLANES, Fleet, Plane, Status};
use crate::ops::explain::render_watches;
use crate::ops::late::{LateMemberRow, seconds_since};
use crate::util::report::{Report, Tone};
use crate::util::text::{age, joined};

type Rows = Vec<(Tone, Vec<String>)>;

pub fn render(status: &Status, report: &mut Report) {
    render_watches(&status.watches, report);
    status.paths.render(report);
    report.gap();
    render_fleet(&status.fleet, report);
}

pub fn render_fleet(fleet: &Fleet, report: &mut Report) {
    let count = |is_so: fn(&Plane) -> bool| fleet.planes.iter().filter(|it| is_so(it)).count();
    let mut counts = format!(
        "Planes: {} healthy, {} with a late controller, {} with no ready member",
        fleet.healthy_planes,
        count(Plane::is_late),
        count(|plane| !plane.no_ready_member.is_empty()),
    );
    if let refused @ 1.. = count(|plane| !plane.refused.is_empty()) {
        counts += &format!(", {refused} left to stock CoreDNS");
    }
    let is_well = fleet.planes.is_empty() && fleet.unjudged_members == 0;
    report.line(if is_well { Tone::Good } else { Tone::Heading }, &counts);
    if fleet.unjudged_members > 0 {
        let note = format!(
            "Members not judged, since the controller's word may still be on its way to us: {}",
            fleet.unjudged_members
        );
        report.line(Tone::Warning, &note);
    }
    section(report, fleet, &LateMemberRow::HEAD, late_rows);
    let mut list = |head: &str, tone: Tone, cell: fn(&Plane) -> String| {
        section(report, fleet, &[head], |plane| {
            Some(cell(plane))
                .filter(|it| !it.is_empty())
                .map(|it| (tone, vec![it]))
                .into_iter()
                .collect()
        });
    };
    list("CORRECTED BY BACKFILL", Tone::Warning, |plane| {
        plane.corrected.map(|at| format!("{} ago", age(seconds_since(at)))).unwrap_or_default()
    });
    list("NO READY MEMBER IN", Tone::Bad, |plane| joined(&plane.no_ready_member));
    list("LEFT TO STOCK COREDNS", Tone::Warning, |plane| joined(&plane.refused));
    list("OWN SLICE WITH NO UID THAT CONTRADICTS ITS LIVE POD", Tone::Bad, |plane| {
        joined(&plane.unchecked_slices)
    });
    list("SLICES OF BACKFILL'S OWN", Tone::Warning, |plane| joined(&plane.backfill_slices));
}

/// A table of the planes that have rows in it, each row after its plane's namespace.
fn section(report: &mut Report, fleet: &Fleet, head: &[&str], rows_of: impl Fn(&Plane) -> Rows) {
    let planes = fleet.planes.iter().map(|plane| (&plane.namespace, rows_of(plane)));
    let mut planes: Vec<_> = planes.filter(|(_, rows)| !rows.is_empty()).collect();
    if planes.is_empty() {
        return;
    }
    let more = planes.len().saturating_sub(DETAILED_PLANES);
    planes.truncate(DETAILED_PLANES);
    let rows = planes.into_iter().flat_map(|(namespace, rows)| {
        rows.into_iter().map(|(tone, cells)| (tone, [vec![namespace.clone()], cells].concat()))
    });
    report.gap();
    report.table_under(&[&["NAMESPACE"], head].concat(), rows);
    if more > 0 {
        report.line(Tone::Plain, &format!("and {more} more planes; --output json lists them all"));
    }
}

fn late_rows(plane: &Plane) -> Rows {
    let mut rows: Rows =
        plane.members.iter().map(|member| (Tone::Warning, member.cells())).collect();
    if let more @ 1.. = (plane.wrong + plane.missing).saturating_sub(rows.len()) {
        let mut cells = vec![format!("and {more} more")];
        cells.resize(LateMemberRow::HEAD.len(), String::new());
        rows.push((Tone::Plain, cells));
    }
    rows
}
