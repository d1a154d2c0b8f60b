//! The process itself, under the names that every Prometheus client uses.

use std::{fmt, fs};

use super::page::Page;

/// USER_HZ, which Linux fixes for user space.
const TICKS_PER_SECOND: f64 = 100.0;

pub fn write(page: &mut Page<'_>) -> fmt::Result {
    page.gauge(
        "slicedns_build_info",
        "The running version.",
        [([("version", env!("CARGO_PKG_VERSION"))], 1.0)],
    )?;
    page.counter(
        "slicedns_log_lines_suppressed",
        "Log lines left out.",
        [([], crate::util::logging::suppressed_lines())],
    )?;
    page.counter(
        "process_cpu_seconds",
        "User and system CPU time.",
        cpu_seconds().map(|value| ([], value)),
    )?;
    page.gauge(
        "process_resident_memory_bytes",
        "Resident memory.",
        resident_bytes().map(|value| ([], value)),
    )
}

fn cpu_seconds() -> Option<f64> {
    let stat = fs::read_to_string("/proc/self/stat").ok()?;
    // The command's name is in parentheses and may hold spaces, so fields are counted from its
    // end. The 12th and 13th after it are the user and the system time.
    let (_, after_name) = stat.rsplit_once(") ")?;
    let times = after_name.split(' ').skip(11).take(2);
    let ticks = times.map(|ticks| ticks.parse::<f64>().ok()).sum::<Option<f64>>()?;
    Some(ticks / TICKS_PER_SECOND)
}

fn resident_bytes() -> Option<f64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kib = status.split_once("VmRSS:")?.1.split_whitespace().next()?;
    Some(kib.parse::<f64>().ok()? * 1024.0)
}
