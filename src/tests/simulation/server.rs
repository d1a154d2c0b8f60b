//! The API server, as a transport for kube's client: it admits requests and carries the
//! frames of their responses, through each replica's own faults.

use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, StreamExt};
use http_body_util::StreamBody;
use hyper::body::Frame;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout_at};

use super::link::{Fault, Lane, Link};
use super::request::Request;
use super::response::{Response, status};
use super::seen::Seen;
use super::store::Store;

type Body = StreamBody<BoxStream<'static, io::Result<Frame<Bytes>>>>;

/// After this long, the client's pings end a silent connection.
const PING_LIMIT: Duration = Duration::from_secs(20);

/// The server's side of one replica.
#[derive(Default)]
pub struct Peer {
    pub links: [Link; Lane::ALL.len()],
    pub seen: Seen,
}

impl Peer {
    pub fn link(&self, lane: Lane) -> &Link {
        &self.links[lane as usize]
    }

    pub fn was_ever_disturbed(&self) -> bool {
        self.links.iter().any(|link| link.was_ever_disturbed)
    }
}

#[derive(Default)]
pub struct State {
    pub store: Store,
    pub peers: [Peer; 2],
    /// Counts requests and frames, to tell when the replicas have come to rest.
    pub traffic: usize,
}

#[derive(Default)]
pub struct Server {
    state: Mutex<State>,
    changed: Notify,
}

impl Server {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state());
        self.changed.notify_waiters();
    }

    pub fn client(self: &Arc<Self>, replica: usize) -> kube::Client {
        let server = self.clone();
        let service = tower::service_fn(move |request: http::Request<kube::client::Body>| {
            server.clone().serve(replica, Request::parse(request.uri()))
        });
        kube::Client::new(service, "default")
    }

    async fn serve(
        self: Arc<Self>,
        replica: usize,
        request: Request,
    ) -> io::Result<http::Response<Body>> {
        match self.receive(replica, &request) {
            Some(Fault::Outage) => return Err(ErrorKind::ConnectionRefused.into()),
            Some(Fault::Throttle) => return Ok(too_many_requests()),
            Some(Fault::Queue(seconds)) => sleep(Duration::from_secs(seconds)).await,
            _ => {}
        }
        let state = self.state();
        let link = state.peers[replica].link(request.lane());
        let connection = Connection {
            server: self.clone(),
            replica,
            earlier_breaks: link.breaks.len(),
            response: Response::new(request, &state.store, link),
            last_frame_at: Instant::now(),
            frames: 0,
            unanswered_ping_at: None,
        };
        let frames = stream::unfold(connection, |mut connection| async {
            let frame = connection.next().await?;
            Some((frame.map(Frame::data), connection))
        });
        Ok(http::Response::new(StreamBody::new(frames.fuse().boxed())))
    }

    /// Returns the fault that the request meets.
    fn receive(&self, replica: usize, request: &Request) -> Option<Fault> {
        let State { peers, traffic, .. } = &mut *self.state();
        *traffic += 1;
        let Peer { links, seen } = &mut peers[replica];
        let link = &links[request.lane() as usize];
        let held = seen.reach(request.resource).held;
        if request.is_full_list() && held > 0 && !link.was_ever_disturbed {
            seen.needless_list = Some(request.resource);
        }
        if let Some(position) = request.position().filter(|_| request.is_watch()) {
            seen.hold(request.resource, position);
        }
        link.admission
    }
}

fn too_many_requests() -> http::Response<Body> {
    let frame = Frame::data(Bytes::from(status(429, "too many requests").to_string()));
    let body = StreamBody::new(stream::iter([Ok(frame)]).boxed());
    http::Response::builder().status(429).header("Retry-After", "1").body(body).unwrap()
}

/// A frame counts as seen only when the replica reads it.
struct Connection {
    server: Arc<Server>,
    replica: usize,
    earlier_breaks: usize,
    response: Response,
    last_frame_at: Instant,
    frames: usize,
    unanswered_ping_at: Option<Instant>,
}

enum Turn {
    Give(Option<io::Result<Bytes>>),
    WaitUntil(Instant),
    WaitForChange,
}

impl Connection {
    async fn next(&mut self) -> Option<io::Result<Bytes>> {
        let server = self.server.clone();
        loop {
            let changed = server.changed.notified();
            let turn = self.turn(&mut server.state());
            match turn {
                Turn::Give(frame) => return frame,
                Turn::WaitUntil(due) => drop(timeout_at(due, changed).await),
                Turn::WaitForChange => changed.await,
            }
        }
    }

    fn turn(&mut self, State { store, peers, traffic }: &mut State) -> Turn {
        if self.response.is_over() {
            return Turn::Give(None);
        }
        let Peer { links, seen } = &mut peers[self.replica];
        let link = &mut links[self.response.request.lane() as usize];
        let is_watch = self.response.request.is_watch();
        match link.breaks.get(self.earlier_breaks) {
            Some(Fault::Cut) => return Turn::Give(Some(Err(ErrorKind::ConnectionReset.into()))),
            Some(Fault::Silence) => {
                let noticed = *self.unanswered_ping_at.get_or_insert(Instant::now() + PING_LIMIT);
                if noticed > Instant::now() {
                    return Turn::WaitUntil(noticed);
                }
                return Turn::Give(Some(Err(ErrorKind::TimedOut.into())));
            }
            Some(Fault::Expire) if is_watch => self.response.expire(),
            _ => {}
        }
        let sent = self.response.next_frame_at(store, link);
        let due = match link.flow {
            Some(Fault::Stall) => return Turn::WaitForChange,
            Some(Fault::StallAfterOne) if self.frames > 0 => return Turn::WaitForChange,
            Some(Fault::Delay(seconds)) => sent + Duration::from_secs(seconds),
            Some(Fault::Trickle(seconds)) => {
                sent.max(self.last_frame_at + Duration::from_secs(seconds))
            }
            _ => sent,
        };
        if due > Instant::now() {
            return Turn::WaitUntil(due);
        }
        *traffic += 1;
        self.frames += 1;
        self.last_frame_at = Instant::now();
        let frame = self.response.take_frame(store, link, seen);
        if self.response.is_over() && self.response.request.is_long_watch() {
            link.note_end_of_watch();
        }
        Turn::Give(Some(Ok(frame.into())))
    }
}
