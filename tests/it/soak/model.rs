//! What each member's answer has been, and which of those slicedns may still give.

use std::time::{Duration, Instant};

/// How long an answer may trail a source that slicedns can reach.
const CATCH_UP: Duration = Duration::from_secs(15);

/// Where slicedns can learn of a change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    /// A slice says it, so it is due however late the Pods are.
    Slice,
    /// The slices are stale, so it is due only while the Pod watch is healthy.
    Pod,
}

struct Answer {
    text: String,
    /// Each write that gave this answer, and when the API server acknowledged it.
    written: Vec<(Source, Instant)>,
    was_served: bool,
}

#[derive(Default)]
struct Member {
    history: Vec<Answer>,
    /// The place in `history` of the latest answer that has been served.
    reached: usize,
    has_pods: bool,
}

pub struct Model {
    members: Vec<Member>,
    pub api_up_since: Option<Instant>,
    pub pods_healthy_since: Option<Instant>,
    pub writes: u32,
}

impl Model {
    pub fn new(members: usize) -> Self {
        Self {
            members: (0..members).map(|_| Member::default()).collect(),
            api_up_since: None,
            pods_healthy_since: None,
            writes: 0,
        }
    }

    /// Allows a new answer. This comes before the write, whose effect can precede its reply.
    pub fn allow(&mut self, index: usize, text: String) {
        self.members[index].history.push(Answer { text, written: Vec::new(), was_served: false });
    }

    /// Starts the time in which the member's last allowed answer must appear.
    pub fn acknowledge(&mut self, index: usize, source: Source) {
        self.writes += 1;
        let member = &mut self.members[index];
        member.has_pods |= source == Source::Pod;
        let answer = member.history.last_mut().expect("an allowed answer");
        answer.written.push((source, Instant::now()));
    }

    /// Returns how far behind the answer was, or why it is wrong.
    pub fn judge(&mut self, index: usize, asked: Instant, text: &str) -> Result<Duration, String> {
        let member = &self.members[index];
        let matching = || (0..member.history.len()).filter(|&at| member.history[at].text == text);
        let latest = matching().next_back().ok_or("it never had that answer")?;
        let lag = self.lag(&member.history[latest + 1..], asked);
        if lag > CATCH_UP {
            return Err(format!("that is {lag:?} behind"));
        }
        let forward = matching().find(|&at| at >= member.reached);
        // A relist can skip a Pod. A late slice that names it may then be newer than the Pod
        // held, and stands until that is settled. No answer that was served may ever return.
        let may_be_newer = member.has_pods && !member.history[latest].was_served;
        let place = forward.or(may_be_newer.then_some(latest)).ok_or_else(|| {
            let since: Vec<_> =
                member.history[latest..].iter().map(|a| (&a.text, &a.written)).collect();
            format!("that is a step back from number {} of {since:?}", member.reached - latest)
        })?;

        let member = &mut self.members[index];
        member.reached = member.reached.max(place);
        member.history[place].was_served = true;
        Ok(lag)
    }

    /// For how long slicedns has been able to learn of one of these later answers.
    fn lag(&self, later: &[Answer], asked: Instant) -> Duration {
        let knowable_since = |&(source, written): &(Source, Instant)| {
            let since = written.max(self.api_up_since?);
            match source {
                Source::Slice => Some(since),
                Source::Pod => Some(since.max(self.pods_healthy_since?)),
            }
        };
        let earliest = later.iter().flat_map(|answer| &answer.written).filter_map(knowable_since);
        earliest.min().map_or(Duration::ZERO, |since| asked.saturating_duration_since(since))
    }
}
