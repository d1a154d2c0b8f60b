//! One watch request, from the wait for its response to its end, and what that end proves.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use kube::api::WatchParams;
use kube::core::Request;
use tokio::time::Instant;

use super::api::{Failure, LONGEST_QUEUE, Stream};
use super::framing::{EventBuffer, Events};
use super::link::Link;
use super::merge::Cursor;
use crate::ingest::decode::Item;
use crate::ingest::feed::Fault;

/// How late an end or an event may be on a sound connection.
pub const GRACE: Duration = Duration::from_secs(3);
/// A server sends this many events in well under a probe's time.
const SMALL_BACKLOG: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// Brings each change as it happens.
    Long,
    /// Ends soon, and so shows whether the feed is current.
    Probe,
}

pub enum Step {
    Opened,
    /// The events that a chunk completed, which may be none.
    Events(Events),
    Ended,
}

enum Response {
    Awaited(BoxFuture<'static, Result<Stream, Failure>>),
    Open(Stream),
}

pub struct WatchRequest {
    pub role: Role,
    /// How long after its start the server is to end it.
    pub length: Duration,
    pub asked: Instant,
    /// When the response began.
    pub opened: Option<Instant>,
    /// When anything last came.
    pub heard: Instant,
    pub cursor: Cursor,
    response: Response,
    buffer: EventBuffer,
}

impl WatchRequest {
    pub fn new<T: Item>(link: &Link<T>, role: Role, length: Duration, cursor: Cursor) -> Self {
        let params = WatchParams {
            label_selector: link.watch.labels.clone(),
            field_selector: link.watch.fields.clone(),
            ..WatchParams::default().timeout(length.as_secs() as u32)
        };
        let request = Request::new(link.watch.path()).watch(&params, &cursor.version.to_string());
        Self {
            role,
            length,
            asked: Instant::now(),
            opened: None,
            heard: Instant::now(),
            cursor,
            response: Response::Awaited(link.open(request, LONGEST_QUEUE).boxed()),
            buffer: EventBuffer::default(),
        }
    }

    pub fn is_open(&self, role: Role) -> bool {
        self.role == role && self.opened.is_some()
    }

    pub fn is_waiting(&self, role: Role) -> bool {
        self.role == role && self.opened.is_none()
    }

    /// Whether the response should have ended by now.
    pub fn is_overdue(&self) -> bool {
        self.opened.is_some_and(|at| at.elapsed() > self.length + GRACE)
    }

    /// Nothing is lost if this is dropped before it returns.
    pub async fn next(&mut self) -> Result<Step, Failure> {
        let body = match &mut self.response {
            Response::Open(body) => body,
            Response::Awaited(response) => {
                self.response = Response::Open(response.await?);
                self.heard = Instant::now();
                self.opened = Some(self.heard);
                return Ok(Step::Opened);
            }
        };
        let format = body.format;
        let silence = self.length + GRACE;
        let chunk = match body.next(silence.saturating_sub(self.heard.elapsed())).await {
            Ok(Some(chunk)) => chunk,
            Ok(None) => return self.end(),
            Err(failure) if failure.fault == Fault::Timeout => {
                return Err(Failure::silent(silence));
            }
            Err(failure) => return Err(failure),
        };
        self.heard = Instant::now();
        self.buffer.push(format, &chunk).map(Step::Events)
    }

    /// A server that is shutting down ends its watches early. The time counts from the request,
    /// since a response that was held up may end as soon as it begins.
    fn end(&self) -> Result<Step, Failure> {
        let is_early = self.asked.elapsed() < self.length.mul_f64(0.9);
        if is_early || self.buffer.has_part_of_an_event() {
            return Err(Failure::new(Fault::Server, "the server ended the watch early"));
        }
        Ok(Step::Ended)
    }

    /// For a response that has just ended: the feed has every change made before this moment.
    ///
    /// The end alone doesn't show that, since the server keeps to its timeout even in the middle
    /// of a backlog. It counts if neither the network nor the backlog can have held the server
    /// up. Failing that, a bookmark does: it is sent after every event that was due at the start.
    pub fn proves_current_at(&self) -> Option<Instant> {
        let opened = self.opened?;
        let is_punctual = opened.elapsed() <= self.length + GRACE / 2;
        if is_punctual && self.cursor.events < SMALL_BACKLOG {
            return Some((self.asked + self.length).clamp(opened, Instant::now()));
        }
        self.cursor.has_bookmark.then_some(opened)
    }
}
