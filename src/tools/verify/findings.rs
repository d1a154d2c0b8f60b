//! What `verify` found, as `--output json` gives it and as a table.

use std::fmt::Write;
use std::net::SocketAddr;

use serde::Serialize;

use crate::util::report::Report;

/// The part that is about the names which slicedns doesn't serve. Its failure is no bypass.
pub const FALLBACK: &str = "fallback";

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
    pub part: &'static str,
    pub name: String,
    pub transport: &'static str,
    pub result: Grade,
    pub seen: String,
    pub cause: Option<&'static str>,
    /// Some of its questions reached slicedns, and some didn't.
    #[serde(skip)]
    pub is_partial: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Grade {
    Ok,
    Warning,
    Failed,
}

impl Check {
    /// A warning that this part was left out.
    pub fn skipped(part: &'static str, seen: String, cause: &'static str) -> Self {
        Self {
            part,
            name: "-".into(),
            transport: "-",
            result: Grade::Warning,
            seen,
            cause: Some(cause),
            is_partial: false,
        }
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
        let reached =
            checks.iter().all(|check| check.result != Grade::Failed || check.part == FALLBACK);
        Self { against, reached, unrouted, checks }
    }

    /// The unrouted namespaces, or else the first part that failed, and why.
    pub fn failure(&self) -> Option<String> {
        let Check { part, name, transport, seen, cause, .. } =
            self.checks.iter().find(|check| check.result == Grade::Failed)?;
        let cause = cause.unwrap_or_default();
        if *part == FALLBACK {
            return Some(format!("the fallback fails ({name}: {seen}); likely {cause}"));
        }
        let what = match self.unrouted.as_slice() {
            [] => format!("for {name} over {transport}"),
            namespaces => format!("in {}", namespaces.join(", ")),
        };
        Some(format!("{} bypasses slicedns {what}; likely {cause}", self.against))
    }

    pub fn render(&self, report: &mut Report) {
        let text = &mut report.text;
        let width = self.checks.iter().map(|check| check.name.len()).max().unwrap_or(0);
        let _ = writeln!(text, "RESULT   PART      OVER  {:width$}  SEEN", "NAME");
        let mut causes = Vec::new();
        for Check { part, name, transport, result, seen, cause, .. } in &self.checks {
            let result = format!("{result:?}").to_lowercase();
            let _ = writeln!(text, "{result:7}  {part:8}  {transport:4}  {name:width$}  {seen}");
            let line = cause.map(|cause| format!("{result}: {cause}."));
            if let Some(line) = line
                && !causes.contains(&line)
            {
                causes.push(line);
            }
        }
        let verdict = match (self.reached, self.failure()) {
            (false, _) => "bypasses slicedns",
            (true, Some(_)) => "reaches slicedns, but the fallback fails",
            (true, None) => "reaches slicedns",
        };
        causes.push(format!("{} {verdict}.", self.against));
        let _ = writeln!(text, "\n{}", causes.join("\n"));
    }
}
