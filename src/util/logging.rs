//! Logs go to stderr, at a bounded rate, from a thread of their own: neither a
//! flood nor a full pipe can hold up an answer.

use std::io::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use tracing::callsite::Identifier;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

use crate::util::report::wants_colour;

/// The target of the query log's lines, which show at every level.
pub const QUERY_LOG: &str = "slicedns::queries";
/// Each place in the code may log this many lines in a window.
const LINES_PER_WINDOW: u32 = 20;
const QUERIES_PER_WINDOW: u32 = 1000;
const DEBUG_LINES_PER_WINDOW: u32 = 200;
const WINDOW: Duration = Duration::from_secs(10);
const QUEUED_LINES: usize = 1024;
const FLUSH_LIMIT: Duration = Duration::from_secs(1);

static QUEUE: OnceLock<SyncSender<Queued>> = OnceLock::new();
static SUPPRESSED: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Copy, Debug)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, Debug)]
pub enum LogLevel {
    Error,
    Warn,
    Info,
    Debug,
}

enum Queued {
    Line(Vec<u8>),
    /// The sender is dropped when its turn comes, which tells [`flush`] that the earlier lines are
    /// written.
    Flush(mpsc::Sender<()>),
}

pub fn init(format: LogFormat, level: LogLevel) {
    let (queue, entries) = mpsc::sync_channel(QUEUED_LINES);
    QUEUE.get_or_init(|| queue);
    std::thread::spawn(move || {
        for entry in entries {
            match entry {
                Queued::Line(line) => drop(io::stderr().write_all(&line)),
                Queued::Flush(done) => drop(done),
            }
        }
    });
    let level = match level {
        LogLevel::Error => LevelFilter::ERROR,
        LogLevel::Warn => LevelFilter::WARN,
        LogLevel::Info => LevelFilter::INFO,
        LogLevel::Debug => LevelFilter::DEBUG,
    };
    // Only our own lines are logged. Our libraries' would repeat each failure that we report,
    // without the context, and might hold credentials.
    let targets = Targets::new().with_target("slicedns", level);
    let lines = tracing_subscriber::fmt::layer().with_writer(|| QueuedStderr).with_target(false);
    let lines = match format {
        LogFormat::Text => lines.with_ansi(wants_colour(&io::stderr())).boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    let _ = tracing_subscriber::registry()
        .with(lines)
        .with(RateLimit::default())
        .with(targets.with_target(QUERY_LOG, LevelFilter::INFO))
        .try_init();
}

/// Writes a bare line. Once there is a queue it joins that, so a full pipe can't block an exit.
pub fn write_line(line: &str) {
    let line = format!("{line}\n");
    let _ = match QUEUE.get() {
        Some(_) => QueuedStderr.write_all(line.as_bytes()),
        None => io::stderr().write_all(line.as_bytes()),
    };
}

/// Waits briefly for queued lines to be written.
pub fn flush() {
    let (done, written) = mpsc::channel();
    if QUEUE.get().is_some_and(|queue| queue.try_send(Queued::Flush(done)).is_ok()) {
        let _ = written.recv_timeout(FLUSH_LIMIT);
    }
}

pub fn suppressed_lines() -> u64 {
    SUPPRESSED.load(Relaxed)
}

struct QueuedStderr;

impl Write for QueuedStderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if QUEUE.get().is_none_or(|queue| queue.try_send(Queued::Line(line.into())).is_err()) {
            SUPPRESSED.fetch_add(1, Relaxed);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Drops the lines of each place in the code that has had its share for the window.
#[derive(Default)]
struct RateLimit(Mutex<HashMap<Identifier, Window>>);

struct Window {
    began: Instant,
    lines: u32,
}

impl<S: Subscriber> Layer<S> for RateLimit {
    fn event_enabled(&self, event: &Event<'_>, _: Context<'_, S>) -> bool {
        let now = Instant::now();
        let mut windows = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let fresh = || Window { began: now, lines: 0 };
        let window = windows.entry(event.metadata().callsite()).or_insert_with(fresh);
        if now - window.began > WINDOW {
            *window = fresh();
        }
        window.lines = window.lines.saturating_add(1);
        let limit = if event.metadata().target() == QUERY_LOG {
            QUERIES_PER_WINDOW
        } else if *event.metadata().level() == Level::DEBUG {
            DEBUG_LINES_PER_WINDOW
        } else {
            LINES_PER_WINDOW
        };
        let is_allowed = window.lines <= limit;
        if !is_allowed {
            SUPPRESSED.fetch_add(1, Relaxed);
        }
        is_allowed
    }
}
