//! The faults between one replica and the API server.

use std::time::Duration;

use tokio::time::Instant;

use super::objects::Resource;
use super::store::Position;

/// A replica has this long to recover once its faults end.
const HEALING: Duration = Duration::from_secs(45);

/// Requests that share their faults.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lane {
    Services,
    Slices,
    /// Lists and watches.
    Pods,
    /// Lists within one plane.
    Reads,
}

impl Lane {
    pub const ALL: [Self; 4] = [Self::Services, Self::Slices, Self::Pods, Self::Reads];

    pub fn of(resource: Resource) -> Self {
        match resource {
            Resource::Services => Self::Services,
            Resource::Slices => Self::Slices,
            Resource::Pods => Self::Pods,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// Ends the lasting faults, which are those down to `StuckCache`.
    Heal,
    /// Every reply and event takes this many seconds to arrive.
    Delay(u64),
    /// Each response carries one event in this many seconds.
    Trickle(u64),
    /// Responses begin, and carry nothing.
    Stall,
    /// Each watch gives one event, and stalls.
    StallAfterOne,
    /// New requests wait this many seconds. Open watches are not affected.
    Queue(u64),
    /// New requests get 429. Open watches are not affected.
    Throttle,
    /// Connections break, and new ones fail.
    Outage,
    /// Short watches get 410. Long ones are not affected.
    ExpireProbes,
    /// The server's cache takes no more writes. Watches still end cleanly.
    StuckCache,
    /// Open connections break.
    Cut,
    /// Open connections never carry anything again. New ones work.
    Silence,
    /// Open watches, and new ones from a version before this moment, get 410.
    Expire,
}

#[derive(Default)]
pub struct Link {
    /// The lasting fault of response bodies.
    pub flow: Option<Fault>,
    /// The lasting fault of new requests.
    pub admission: Option<Fault>,
    /// Each hits the responses that were open at the time.
    pub breaks: Vec<Fault>,
    pub cache: Option<Position>,
    pub oldest_version: Position,
    last_fault_ended: Option<Instant>,
    /// Since it last healed, something gave the replica an excuse to be behind.
    disturbed: bool,
    throttled: bool,
    /// It hasn't healed since it was faulty at the replica's start.
    delayed_start: bool,
    /// Every fault so far.
    history: Vec<Fault>,
    pub was_ever_disturbed: bool,
}

impl Link {
    pub fn suffer(&mut self, fault: Fault, head: Position) {
        if self.has_healed() {
            self.disturbed = false;
            self.throttled = false;
            self.delayed_start = false;
        }
        if fault != Fault::Heal || self.has_lasting_fault() {
            self.last_fault_ended = Some(Instant::now());
        }
        match fault {
            Fault::Heal => {
                self.flow = None;
                self.admission = None;
                self.cache = None;
            }
            Fault::Delay(_) | Fault::Trickle(_) | Fault::Stall | Fault::StallAfterOne => {
                self.flow = Some(fault);
            }
            Fault::Queue(_) | Fault::Throttle | Fault::ExpireProbes => self.admission = Some(fault),
            Fault::Outage => {
                self.admission = Some(fault);
                self.breaks.push(Fault::Cut);
            }
            Fault::StuckCache => self.cache = self.cache.or(Some(head)),
            Fault::Cut | Fault::Silence => self.breaks.push(fault),
            Fault::Expire => {
                self.oldest_version = head;
                self.breaks.push(fault);
            }
        }
        self.throttled |= fault == Fault::Throttle;
        self.history.push(fault);
        let spares_open_watches =
            matches!(fault, Fault::Heal | Fault::Queue(_) | Fault::Throttle | Fault::ExpireProbes);
        self.disturb_if(!spares_open_watches);
    }

    /// Queueing and 429 do delay a replica that has no watch open yet.
    pub fn note_start(&mut self) {
        self.delayed_start |= !self.has_healed();
        self.disturb_if(!self.has_healed());
    }

    /// Whether the replica has had the chance to learn how old its first list was.
    pub fn could_date_first_list(&self) -> bool {
        !self.delayed_start || self.has_healed()
    }

    /// 429 may have kept the replica from opening a successor.
    pub fn note_end_of_watch(&mut self) {
        self.disturb_if(self.throttled);
    }

    fn disturb_if(&mut self, is_so: bool) {
        self.disturbed |= is_so;
        self.was_ever_disturbed |= is_so;
    }

    pub fn had_stuck_cache(&self) -> bool {
        self.history.contains(&Fault::StuckCache)
    }

    fn has_lasting_fault(&self) -> bool {
        self.flow.is_some() || self.admission.is_some() || self.cache.is_some()
    }

    pub fn has_healed(&self) -> bool {
        !self.has_lasting_fault() && self.last_fault_ended.is_none_or(|at| at.elapsed() >= HEALING)
    }

    /// Whether every write must reach the replica at once.
    pub fn must_be_current(&self) -> bool {
        !self.disturbed || self.has_healed()
    }
}
