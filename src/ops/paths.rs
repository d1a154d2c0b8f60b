//! The ways by which queries reach a running server, and leave it.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use crate::util::report::{Report, Tone};

#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Paths {
    /// `None` without `--canary`, and until its first check has ended.
    pub canary: Option<Path>,
    /// Each server of `--fallback`.
    pub fallback: Vec<Path>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Path {
    pub address: SocketAddr,
    /// `None` if it works.
    pub failure: Option<String>,
}

impl Paths {
    pub fn render(&self, report: &mut Report) {
        let canary = self.canary.iter().map(|path| path.row("canary", "it reaches slicedns"));
        let fallback = self.fallback.iter().map(|path| path.row("fallback", "it answers"));
        if self.canary.is_some() || !self.fallback.is_empty() {
            report.gap();
            report.table_under(&["PATH", "DNS SERVER", "STATE"], canary.chain(fallback));
        }
    }
}

impl Path {
    fn row(&self, name: &str, if_sound: &str) -> (Tone, Vec<String>) {
        let tone = if self.failure.is_some() { Tone::Bad } else { Tone::Plain };
        let state = self.failure.as_deref().unwrap_or(if_sound);
        (tone, vec![name.into(), self.address.to_string(), state.into()])
    }
}
