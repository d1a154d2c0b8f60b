//! Makes one sequence of events out of several watch responses that overlap.
//!
//! Each response starts at a version that the feed has reached, and leaves nothing out. So an
//! event above the feed's version is the next one, whichever response brings it, and any other
//! has been seen.

use super::api::Failure;
use super::framing::{Events, RawEvent};
use super::position::version_of;
use crate::ingest::decode::{Format, Item};
use crate::ingest::feed::Fault;
use crate::model::event::Event;
use crate::model::object::Kind;

pub struct Merge {
    kind: Kind,
    /// The feed has every change up to here.
    pub version: u64,
    /// The version of the newest event. Every open response must bring that event, whereas a
    /// bookmark comes on one response only.
    pub last_event: u64,
}

/// How far one response has come.
#[derive(Default)]
pub struct Cursor {
    pub version: u64,
    pub events: usize,
    pub has_bookmark: bool,
}

impl Merge {
    pub fn new(kind: Kind, version: u64) -> Self {
        Self { kind, version, last_event: version }
    }

    /// For a response that starts where the feed is.
    pub fn cursor(&self) -> Cursor {
        Cursor { version: self.version, ..Cursor::default() }
    }

    /// Adds to `unseen` the events that the feed lacks. Those before an error count too.
    pub fn read<T: Item>(
        &mut self,
        cursor: &mut Cursor,
        events: &Events,
        unseen: &mut Vec<Event<T>>,
    ) -> Result<(), Failure> {
        for event in events.iter() {
            unseen.extend(self.read_event(cursor, events.format, &event?)?);
            self.version = self.version.max(cursor.version);
        }
        Ok(())
    }

    fn read_event<T: Item>(
        &mut self,
        cursor: &mut Cursor,
        format: Format,
        raw: &RawEvent<'_>,
    ) -> Result<Option<Event<T>>, Failure> {
        let event = match raw.kind {
            "ADDED" | "MODIFIED" => Event::Apply,
            "DELETED" => Event::Delete,
            "BOOKMARK" => {
                cursor.pass_bookmark(version_of(format, raw.object)?)?;
                return Ok(None);
            }
            "ERROR" => return Err(Failure::from_status_in(format, 500, raw.object)),
            other => return Err(Failure::unreadable(format_args!("unknown event type '{other}'"))),
        };
        let arrival = T::decode(self.kind, format, raw.object);
        cursor.version = match arrival.version() {
            // An object that can't be decoded still has its place in the order.
            0 => version_of(format, raw.object)?,
            version => version,
        };
        cursor.events += 1;
        if cursor.version <= self.version {
            return Ok(None);
        }
        self.last_event = cursor.version;
        Ok(Some(event(arrival)))
    }
}

impl Cursor {
    fn pass_bookmark(&mut self, version: u64) -> Result<(), Failure> {
        if version < self.version {
            let cause = format!("the server went back from version {} to {version}", self.version);
            return Err(Failure::new(Fault::Expired, cause));
        }
        self.version = version;
        self.has_bookmark = true;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::ingest::cluster::framing::EventBuffer;

    /// The versions of the events that these lines add to the feed.
    fn read(merge: &mut Merge, cursor: &mut Cursor, lines: &[(&str, u64)]) -> Vec<u64> {
        let mut text = String::new();
        for (kind, version) in lines {
            let version = version.to_string();
            let metadata = json!({ "namespace": "ns", "name": "db", "resourceVersion": version });
            text += &format!("{}\n", json!({ "type": kind, "object": { "metadata": metadata } }));
        }
        let mut unseen = Vec::new();
        let events = EventBuffer::default().push(Format::Json, text.as_bytes()).unwrap();
        merge.read(cursor, &events, &mut unseen).unwrap();
        let version = |event: &Event| match event {
            Event::Apply(arrival) | Event::Delete(arrival) => arrival.version,
            other => panic!("{other:?}"),
        };
        unseen.iter().map(version).collect()
    }

    #[test]
    fn overlapping_responses_give_each_event_once_and_in_order() {
        let mut merge = Merge::new(Kind::Service, 10);
        let mut slow = merge.cursor();
        let mut fast = merge.cursor();
        assert_eq!(read(&mut merge, &mut slow, &[("ADDED", 11)]), [11]);
        let lines = [("ADDED", 11), ("MODIFIED", 12), ("DELETED", 14), ("BOOKMARK", 20)];
        assert_eq!(read(&mut merge, &mut fast, &lines), [12, 14]);
        let lines = [("MODIFIED", 12), ("BOOKMARK", 13), ("DELETED", 14), ("ADDED", 21)];
        assert_eq!(read(&mut merge, &mut slow, &lines), [21]);
        assert_eq!(merge.version, 21);
    }
}
