//! Takes the events of watch responses to the feed, each once and in order.
//!
//! Responses may overlap. Each starts at a version that the feed has reached, and leaves nothing
//! out. So an event above the feed's version is the next one, whichever response brings it, and any
//! other has been seen.

use std::cell::Cell;
use std::time::Duration;

use kube::api::WatchParams;
use kube::core::Request;
use tokio::time::Instant;

use super::api::{Failure, LONGEST_QUEUE, Stream};
use super::envelope::version_of;
use super::framing::{EventBuffer, RawEvent};
use super::link::Link;
use crate::ingest::decode::{Format, decode_as};
use crate::ingest::feed::Fault;
use crate::model::event::Event;

pub struct Events<'a> {
    pub link: &'a Link,
    /// The feed has every change up to here.
    pub version: Cell<u64>,
    pub awaited: Cell<Awaited>,
}

/// What a feed whose list may have been old must reach, to be as new as a consistent one.
#[derive(Clone, Copy, PartialEq)]
pub enum Awaited {
    Nothing,
    /// etcd's version at some time after the list began, which we have yet to learn.
    Unknown,
    Version(u64),
}

/// One watch's response.
pub struct Response {
    pub body: Body,
    /// Apart from the body, so that it can be looked at while that is being read.
    pub seen: Cell<Seen>,
}

pub struct Body {
    stream: Stream,
    buffer: EventBuffer,
    /// How long after its start the server is to end it.
    length: Duration,
}

/// What a response has brought so far.
#[derive(Clone, Copy)]
pub struct Seen {
    pub opened: Instant,
    /// When the last event or bookmark came.
    pub heard: Option<Instant>,
    pub version: u64,
    /// The version of its newest event. Every open response must bring that event, whereas a
    /// bookmark comes on one response only.
    pub last_event: u64,
    pub events: usize,
}

impl Events<'_> {
    /// The event that says so, once, when the feed has reached what was awaited.
    pub fn caught_up(&self) -> Option<Event> {
        let Awaited::Version(version) = self.awaited.get() else { return None };
        (self.version.get() >= version).then(|| {
            self.awaited.set(Awaited::Nothing);
            Event::CaughtUp
        })
    }

    /// Asks for a watch from where the feed is, which the server is to end after `length`.
    pub async fn open(&self, length: Duration) -> Result<Response, Failure> {
        let (watch, version) = (&self.link.watch, self.version.get());
        let params = WatchParams {
            label_selector: watch.labels.clone(),
            field_selector: watch.fields.clone(),
            ..WatchParams::default().timeout(length.as_secs() as u32)
        };
        let request = Request::new(watch.path()).watch(&params, &version.to_string());
        let stream = self.link.open(request, LONGEST_QUEUE).await?;
        let seen = Seen { opened: Instant::now(), heard: None, version, last_event: 0, events: 0 };
        Ok(Response {
            body: Body { stream, buffer: EventBuffer::default(), length },
            seen: seen.into(),
        })
    }

    /// Reads a response to its end. Nothing is lost if this is dropped, and then called again.
    pub async fn deliver(&self, body: &mut Body, seen: &Cell<Seen>) -> Result<(), Failure> {
        loop {
            // The place is taken first, so that there is no wait between reading and sending.
            let place = self.link.feed.reserve().await;
            let Some(chunk) = body.stream.next(body.length + LONGEST_QUEUE).await? else { break };
            let arrived = body.buffer.push(body.stream.format, &chunk)?;
            let mut unseen = Vec::new();
            let result = arrived.iter().try_for_each(|raw| {
                unseen.extend(self.take(arrived.format, &raw?, seen)?);
                Ok(())
            });
            unseen.extend(self.caught_up());
            place.send(unseen);
            result?;
        }
        if body.buffer.has_part_of_an_event() {
            return Err(Failure::new(Fault::Server, "the watch ended within an event"));
        }
        Ok(())
    }

    /// `None` for a bookmark, and for an event that the feed has had.
    fn take(
        &self,
        format: Format,
        raw: &RawEvent<'_>,
        seen: &Cell<Seen>,
    ) -> Result<Option<Event>, Failure> {
        let decode = || decode_as(self.link.watch.kind, format, &raw.object);
        let event = match &*raw.kind {
            "ADDED" | "MODIFIED" => Some(Event::Apply(decode())),
            "DELETED" => Some(Event::Delete(decode())),
            "BOOKMARK" => None,
            "ERROR" => return Err(Failure::from_status_in(format, 500, &raw.object)),
            other => return Err(Failure::unreadable(format_args!("unknown event type '{other}'"))),
        };
        let version = version_of(format, &raw.object)?;
        let before = seen.get();
        if version < before.version && event.is_none() {
            let cause =
                format!("the server went back from version {} to {version}", before.version);
            return Err(Failure::new(Fault::Expired, cause));
        }
        seen.set(Seen {
            heard: Some(Instant::now()),
            version,
            last_event: if event.is_some() { version } else { before.last_event },
            events: before.events + usize::from(event.is_some()),
            ..before
        });
        self.link.feed.status.mark_alive();
        let is_news = version > self.version.get();
        self.version.update(|reached| reached.max(version));
        Ok(event.filter(|_| is_news))
    }
}
