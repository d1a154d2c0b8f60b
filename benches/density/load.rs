//! The load generator: as fast as the server answers, or on a fixed schedule.

use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use serde::Serialize;

use crate::link::Link;
use crate::questions::{Check, Question, RUN};

/// Queries in flight at full load. It fits a socket's default buffer, so none need be lost.
const WINDOW: usize = 128;
/// On a schedule, queries go in bursts only above this rate.
const BURSTS_PER_SECOND: f64 = 5000.0;
const LOST_AFTER: Duration = Duration::from_secs(2);

#[derive(Clone, Default, Serialize)]
pub struct Outcome {
    pub seconds: f64,
    pub answered: u64,
    pub lost: u64,
    pub wrong: u64,
    pub p50_us: f64,
    pub p99_us: f64,
    pub p999_us: f64,
}

pub struct Load<'a, L> {
    link: L,
    questions: &'a [Question],
    check: Check,
    /// By query id: its question, and when it was due to be sent.
    in_flight: Vec<Option<(usize, Instant)>>,
    waiting: usize,
    sent: usize,
    packets: Vec<u8>,
    latencies: Histogram<u64>,
    outcome: Outcome,
}

impl<'a, L: Link> Load<'a, L> {
    pub fn new(link: L, questions: &'a [Question], check: Check) -> Self {
        let in_flight = vec![None; 1 << 16];
        let latencies = Histogram::new(3).unwrap();
        let (packets, outcome) = Default::default();
        Self { link, questions, check, in_flight, waiting: 0, sent: 0, packets, latencies, outcome }
    }

    pub fn at_full_speed(mut self, length: Duration) -> Outcome {
        let started = Instant::now();
        let mut heard = started;
        while started.elapsed() < length {
            let now = Instant::now();
            while self.waiting + RUN <= WINDOW {
                self.send(RUN, now);
            }
            // Spinning, since waking us would be work for the server's core.
            if self.receive() {
                heard = now;
            } else if now - heard > LOST_AFTER {
                self.give_up();
            }
        }
        self.finish(started)
    }

    /// A query's time runs from when it was due, however late it was sent.
    pub fn at_rate(mut self, per_second: f64, is_over: impl Fn(Duration) -> bool) -> Outcome {
        let burst = ((per_second / BURSTS_PER_SECOND).ceil() as usize).next_power_of_two().min(RUN);
        let started = Instant::now();
        let gap = Duration::from_secs_f64(burst as f64 / per_second);
        let mut due = started;
        while !is_over(due - started) {
            if let Some(early) = due.checked_duration_since(Instant::now()) {
                self.link.wait(early);
            }
            if Instant::now() >= due {
                self.send(burst, due);
                due += gap;
            }
            self.receive();
        }
        self.finish(started)
    }

    fn send(&mut self, count: usize, due: Instant) {
        self.packets.clear();
        for _ in 0..count {
            let id = self.sent as u16;
            let index = self.sent % self.questions.len();
            self.packets.extend(id.to_be_bytes());
            self.packets.extend_from_slice(&self.questions[index].bytes[2..]);
            match self.in_flight[usize::from(id)].replace((index, due)) {
                Some(_) => self.outcome.lost += 1,
                None => self.waiting += 1,
            }
            self.sent += 1;
        }
        self.link.send(&self.packets, self.packets.len() / count);
    }

    /// Whether anything came.
    fn receive(&mut self) -> bool {
        let before = self.waiting;
        let is_open = self.link.receive(&mut |reply, arrived| {
            let slot = &mut self.in_flight[usize::from(u16::from_be_bytes([reply[0], reply[1]]))];
            // Otherwise it is to a query that was given up.
            let Some((index, due)) = slot.take_if(|(n, _)| self.questions[*n].is_echoed_by(reply))
            else {
                return;
            };
            self.waiting -= 1;
            self.outcome.answered += 1;
            self.outcome.wrong += u64::from(!self.questions[index].accepts(reply, self.check));
            let taken = arrived - due;
            self.latencies.record(taken.as_nanos() as u64).unwrap();
        });
        if !is_open {
            self.ask_again();
        }
        self.waiting < before
    }

    /// Some servers close a connection after so many queries (RFC 7766 §6.2.4).
    fn ask_again(&mut self) {
        let recent = (1..=self.sent.min(1 << 16)).map(|back| (self.sent - back) as u16);
        let open = recent.filter_map(|id| Some((id, self.in_flight[usize::from(id)]?.0)));
        for (id, index) in open.take(self.waiting) {
            let query = [&id.to_be_bytes(), &self.questions[index].bytes[2..]].concat();
            self.link.send(&query, query.len());
        }
    }

    fn give_up(&mut self) {
        self.outcome.lost += std::mem::take(&mut self.waiting) as u64;
        self.in_flight.fill(None);
    }

    fn finish(mut self, started: Instant) -> Outcome {
        let seconds = started.elapsed().as_secs_f64();
        let deadline = Instant::now() + LOST_AFTER;
        while self.waiting > 0 && Instant::now() < deadline {
            if !self.receive() {
                self.link.wait(Duration::from_millis(1));
            }
        }
        self.give_up();
        let [p50_us, p99_us, p999_us] =
            [0.5, 0.99, 0.999].map(|q| self.latencies.value_at_quantile(q) as f64 / 1e3);
        Outcome { seconds, p50_us, p99_us, p999_us, ..self.outcome }
    }
}
