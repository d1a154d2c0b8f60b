//! What `verify` found, as `--output json` gives it and as a table.

use std::fmt::Write;
use std::net::SocketAddr;

use serde::Serialize;

use crate::dns::wire::Transport;
use crate::util::report::{Report, Tone, word};
use crate::util::text::printable;

#[derive(Serialize)]
pub struct VerifyFindings {
    against: SocketAddr,
    reached: bool,
    /// Real namespaces that the wiring leaves out, while it routes others.
    unrouted: Vec<String>,
    checks: Vec<Check>,
}

#[derive(Clone, Serialize)]
pub struct Check {
    pub part: Part,
    pub name: String,
    pub transport: &'static str,
    pub result: Grade,
    pub seen: String,
    pub cause: Option<&'static str>,
    /// Some of its questions reached slicedns, and some didn't.
    #[serde(skip)]
    pub is_partial: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Part {
    Marker,
    Member,
    /// The marker below a member's reverse name.
    Reverse,
    Ptr,
    /// The names that slicedns doesn't serve. Its failure is no bypass.
    Fallback,
    /// One of the replica's watches. Nor is its failure a bypass.
    Watch,
}

impl Part {
    /// What is wrong if it fails, unless that is a bypass.
    fn trouble(self) -> Option<&'static str> {
        match self {
            Self::Fallback => Some("the fallback fails"),
            Self::Watch => Some("a watch is down"),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Grade {
    Ok,
    Warning,
    Failed,
}

impl Check {
    /// It has failed if there is a `cause`.
    pub fn new(
        part: Part,
        name: &str,
        over: Transport,
        seen: &str,
        cause: Option<&'static str>,
    ) -> Self {
        Self {
            part,
            name: printable(name),
            transport: over.label(),
            result: if cause.is_some() { Grade::Failed } else { Grade::Ok },
            seen: printable(seen),
            cause,
            is_partial: false,
        }
    }

    /// A warning that this part was left out.
    pub fn skipped(part: Part, seen: &str, cause: &'static str) -> Self {
        let check = Self::new(part, "-", Transport::Udp, seen, Some(cause));
        Self { transport: "-", result: Grade::Warning, ..check }
    }

    pub fn is_ok(&self) -> bool {
        self.result == Grade::Ok
    }

    /// Whether at least one DNS Pod routes the name.
    pub fn is_routed(&self) -> bool {
        self.is_ok() || self.is_partial
    }

    /// Gives a check that didn't pass this grade and this cause, for a caller that knows better
    /// what the miss means. A partial miss keeps its own cause.
    pub fn if_missed(&mut self, result: Grade, cause: &'static str) {
        if !self.is_routed() {
            self.cause = Some(cause);
        }
        if !self.is_ok() {
            self.result = result;
        }
    }
}

impl VerifyFindings {
    pub(super) fn new(against: SocketAddr, checks: Vec<Check>, unrouted: Vec<String>) -> Self {
        let reached = checks
            .iter()
            .all(|check| check.result != Grade::Failed || check.part.trouble().is_some());
        Self { against, reached, unrouted, checks }
    }

    /// The unrouted namespaces, or else the first part that failed, and why.
    pub fn failure(&self) -> Option<String> {
        let Check { part, name, transport, seen, cause, .. } =
            self.checks.iter().find(|check| check.result == Grade::Failed)?;
        let cause = cause.unwrap_or_default();
        if let Some(trouble) = part.trouble() {
            return Some(format!("{trouble} ({name}: {seen}); likely {cause}"));
        }
        let what = match self.unrouted.as_slice() {
            [] => format!("for {name} over {transport}"),
            namespaces => format!("in {}", namespaces.join(", ")),
        };
        Some(format!("{} bypasses slicedns {what}; likely {cause}", self.against))
    }

    pub fn render(&self, report: &mut Report) {
        let rows =
            self.checks.iter().map(|Check { part, name, transport, result, seen, .. }| {
                let cells: [&str; 5] = [&word(result), &word(part), *transport, name, seen];
                (Tone::Plain, cells.map(String::from).into())
            });
        report.table_under(&["RESULT", "PART", "OVER", "NAME", "SEEN"], rows);
        let mut causes = Vec::new();
        for Check { result, cause, .. } in &self.checks {
            let line = cause.map(|cause| format!("{}: {cause}.", word(result)));
            causes.extend(line.filter(|line| !causes.contains(line)));
        }
        let failed = self.checks.iter().find(|check| check.result == Grade::Failed);
        let verdict = match failed.and_then(|check| check.part.trouble()) {
            _ if !self.reached => "bypasses slicedns".into(),
            Some(trouble) => format!("reaches slicedns, but {trouble}"),
            None => "reaches slicedns".into(),
        };
        causes.push(format!("{} {verdict}.", self.against));
        let _ = writeln!(report.text, "\n{}", causes.join("\n"));
    }
}
