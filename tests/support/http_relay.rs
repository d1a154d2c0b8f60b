//! Plain HTTP in front of the API server. It records each request, and spoils those that a
//! test picks. The token in the client's URL is passed on, so RBAC applies.

use std::error::Error;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use http::Method;
use http::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE};
use http_body_util::BodyExt;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::cluster::{Cluster, READER_TOKEN, client_without_a_token};
use super::{ports, wait};

#[derive(Clone, Debug)]
pub enum Fault {
    /// This code, with a `Status` that has this message.
    Status(u16, &'static str),
    /// This code, with a Retry-After header of so many seconds.
    RetryAfter(u16, u64),
    /// 200, then an ERROR event with this code: how a watch is usually told 410.
    ErrorEvent(u16),
    /// No response, on a connection that stays open.
    Hang,
    /// The real response up to this text, then silence.
    HangAt(&'static str),
    /// The real response up to this text, then a closed connection.
    CutAt(&'static str),
    /// The real response, with the first text replaced by the second.
    Replace(&'static str, &'static str),
    /// The real response to the request with this `limit`.
    PageSize(u32),
    /// The real response to a watch with this `timeoutSeconds`.
    EndAfter(u32),
    /// The request waits this long before the server sees it, as in the server's own queues.
    Delay(Duration),
    /// The real response, at so many bytes a second.
    Trickle(usize),
    /// The real response: its head at once, and each line when the gate lets it through.
    Gate(Gate),
}

/// Holds back the lines of responses. A watch event is one line, and so is a page of a list.
/// Clones are the same gate. It starts open.
#[derive(Clone, Debug, Default)]
pub struct Gate(watch::Sender<Passage>);

#[derive(Debug, Default)]
struct Passage {
    /// How many more lines may pass. `None` is all.
    allowed: Option<usize>,
    waiting: usize,
}

impl Gate {
    pub fn held() -> Self {
        let gate = Self::default();
        gate.hold();
        gate
    }

    pub fn hold(&self) {
        self.0.send_modify(|passage| passage.allowed = Some(0));
    }

    /// Lets so many more lines through, bookmarks included, and holds the rest.
    pub fn let_through(&self, lines: usize) {
        self.0.send_modify(|passage| passage.allowed = Some(passage.allowed.unwrap_or(0) + lines));
    }

    pub fn release(&self) {
        self.0.send_modify(|passage| passage.allowed = None);
    }

    /// Whether a line has come from the server and is being held.
    pub fn is_holding(&self) -> bool {
        let passage = self.0.borrow();
        passage.waiting > 0 && passage.allowed == Some(0)
    }

    async fn pass(&self) {
        let mut changes = self.0.subscribe();
        self.0.send_modify(|passage| passage.waiting += 1);
        let take_a_turn = |passage: &mut Passage| {
            if passage.allowed == Some(0) {
                return false;
            }
            passage.allowed = passage.allowed.map(|lines| lines - 1);
            passage.waiting -= 1;
            true
        };
        while !self.0.send_if_modified(take_a_turn) {
            let _ = changes.changed().await;
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    /// Across all namespaces. Each page is one.
    List,
    /// In one namespace, or a sample of all. From `serve`, that is a read of a namespace's Pods, or
    /// a list made only to learn a version.
    Check,
    Watch,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub at: Instant,
    pub method: Method,
    pub verb: Verb,
    /// The end of the path, such as `endpointslices`.
    pub resource: String,
    pub uri: String,
    pub fault: Option<Fault>,
    content_type: String,
    body: Vec<u8>,
}

impl Request {
    pub fn is(&self, verb: Verb, resource: &str) -> bool {
        self.verb == verb && self.resource == resource
    }

    /// A short watch, which `serve` makes beside its long one to learn whether it is current.
    pub fn is_probe(&self) -> bool {
        self.param("timeoutSeconds") == Some("3")
    }

    /// A query parameter, still percent-encoded.
    pub fn param(&self, name: &str) -> Option<&str> {
        self.uri.split(['?', '&']).find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    }

    fn new(method: Method, uri: &str) -> Self {
        let path = uri.split('?').next().unwrap_or_default();
        let is_sample = uri.split(['?', '&']).any(|pair| pair == "limit=25");
        let verb = match (uri.contains("watch=true"), is_sample || path.contains("/namespaces/")) {
            (true, _) => Verb::Watch,
            (false, true) => Verb::Check,
            (false, false) => Verb::List,
        };
        let resource = path.rsplit('/').next().unwrap_or_default().into();
        let at = Instant::now();
        let body = Vec::new();
        let content_type = "application/json".into();
        Self { at, method, verb, resource, uri: uri.into(), fault: None, content_type, body }
    }
}

type Rule = Box<dyn FnMut(&Request) -> Option<Fault> + Send>;
type Outcome<T = ()> = Result<T, Box<dyn Error + Send + Sync>>;

pub struct HttpRelay {
    pub addr: SocketAddr,
    /// For the reader, by way of this relay.
    pub kubeconfig: PathBuf,
    runtime: Runtime,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    rule: Option<Rule>,
    requests: Vec<Request>,
    connections: JoinSet<Outcome>,
}

impl HttpRelay {
    pub fn start(cluster: &Cluster) -> Self {
        let mut relay = Self::in_front_of(&cluster.kubeconfig());
        let name = format!("relay-{}", relay.addr.port());
        relay.kubeconfig = cluster.write_kubeconfig_for(&name, &relay.url(READER_TOKEN), json!({}));
        relay
    }

    /// For any API server. It has no reader, so the caller makes a kubeconfig from [`Self::url`].
    pub fn in_front_of(kubeconfig: &Path) -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = runtime.expect("start a runtime");
        let addr = ports::free();
        let listener = runtime.block_on(TcpListener::bind(addr)).expect("bind the relay's port");
        let upstream = runtime.block_on(client_without_a_token(kubeconfig));
        let state = Arc::new(Mutex::new(State::default()));
        let shared = state.clone();
        runtime.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let serving = serve(client, upstream.clone(), shared.clone());
                shared.lock().unwrap().connections.spawn(serving);
            }
        });
        Self { addr, kubeconfig: PathBuf::new(), runtime, state }
    }

    /// The `server` of a kubeconfig whose requests are passed on with this token.
    pub fn url(&self, token: &str) -> String {
        url(self.addr, token)
    }

    /// Asks `rule` about each request from now on, in place of any earlier rule.
    pub fn inject(&self, rule: impl FnMut(&Request) -> Option<Fault> + Send + 'static) {
        self.state.lock().unwrap().rule = Some(Box::new(rule));
    }

    pub fn heal(&self) {
        self.inject(|_| None);
    }

    /// Closes the open connections, so that the watches on them meet the rule at once.
    pub fn disconnect(&self) {
        let mut open = std::mem::take(&mut self.state.lock().unwrap().connections);
        self.runtime.block_on(open.shutdown());
    }

    /// The requests so far that match, oldest first.
    pub fn requests(&self, matches: impl Fn(&Request) -> bool) -> Vec<Request> {
        self.state.lock().unwrap().requests.iter().filter(|r| matches(r)).cloned().collect()
    }

    /// Waits until at least `count` requests match.
    #[track_caller]
    pub fn wait_for(&self, count: usize, matches: impl Fn(&Request) -> bool) -> Vec<Request> {
        wait::within(wait::CHANGE * 3, &format!("{count} such requests"), || {
            let found = self.requests(&matches);
            if found.len() >= count { Ok(found) } else { Err(format!("{found:#?}")) }
        })
    }
}

/// The token is the start of the path, since no client sends credentials without TLS.
fn url(addr: SocketAddr, token: &str) -> String {
    format!("http://{addr}/{token}")
}

/// One request to a connection.
async fn serve(mut client: TcpStream, upstream: kube::Client, state: Arc<Mutex<State>>) -> Outcome {
    client.set_nodelay(true)?;
    let (mut request, authorization) = read_request(&mut client).await?;
    {
        let mut state = state.lock().unwrap();
        request.fault = state.rule.as_mut().and_then(|rule| rule(&request));
        state.requests.push(request.clone());
    }
    let (code, headers, body) = match request.fault {
        Some(Fault::Hang) => std::future::pending().await,
        Some(Fault::Status(code, message)) => (code, String::new(), status(code, message)),
        Some(Fault::RetryAfter(code, seconds)) => {
            (code, format!("Retry-After: {seconds}\r\n"), status(code, "try again later"))
        }
        Some(Fault::ErrorEvent(code)) => {
            (200, String::new(), json!({ "type": "ERROR", "object": status(code, "injected") }))
        }
        _ => return forward(client, upstream, request, authorization).await,
    };
    write_head(&mut client, code, &headers).await?;
    write_chunk(&mut client, &format!("{body}\n")).await?;
    write_chunk(&mut client, "").await
}

async fn forward(
    mut client: TcpStream,
    upstream: kube::Client,
    request: Request,
    authorization: String,
) -> Outcome {
    if let Some(Fault::Delay(delay)) = request.fault {
        sleep(delay).await;
    }
    let uri = match (&request.fault, request.param("limit")) {
        (Some(Fault::PageSize(size)), Some(limit)) => {
            request.uri.replace(&format!("limit={limit}"), &format!("limit={size}"))
        }
        (Some(Fault::EndAfter(seconds)), _) => {
            let asked = format!("timeoutSeconds={}", request.param("timeoutSeconds").unwrap_or(""));
            request.uri.replace(&asked, &format!("timeoutSeconds={seconds}"))
        }
        _ => request.uri,
    };
    let outgoing = (http::Request::builder().method(request.method).uri(uri))
        .header(AUTHORIZATION, authorization)
        .header(CONTENT_TYPE, request.content_type);
    let mut response = upstream.send(outgoing.body(request.body.into())?).await?;
    write_head(&mut client, response.status().as_u16(), "").await?;
    let mut pending = Vec::new();
    while let Some(frame) = response.body_mut().frame().await {
        pending.extend(frame?.into_data().unwrap_or_default());
        // Whole lines, so that a fault's text can't be split. Every JSON body ends with one.
        let Some(last) = memchr::memrchr(b'\n', &pending) else { continue };
        let mut lines = String::from_utf8(pending.drain(..=last).collect())?;
        match request.fault {
            Some(Fault::Replace(from, to)) => lines = lines.replace(from, to),
            Some(Fault::CutAt(text) | Fault::HangAt(text)) => {
                if let Some((before, _)) = lines.split_once(text) {
                    write_chunk(&mut client, before).await?;
                    if matches!(request.fault, Some(Fault::HangAt(_))) {
                        std::future::pending::<()>().await;
                    }
                    return Ok(());
                }
            }
            _ => {}
        }
        write_lines(&mut client, &lines, request.fault.as_ref()).await?;
    }
    write_chunk(&mut client, "").await
}

/// At the pace that the fault sets.
async fn write_lines(client: &mut TcpStream, lines: &str, fault: Option<&Fault>) -> Outcome {
    match fault {
        Some(Fault::Gate(gate)) => {
            for line in lines.split_inclusive('\n') {
                gate.pass().await;
                write_chunk(client, line).await?;
            }
        }
        Some(Fault::Trickle(rate)) => {
            for piece in lines.as_bytes().chunks(rate.div_ceil(10)) {
                sleep(Duration::from_secs_f64(piece.len() as f64 / *rate as f64)).await;
                write_chunk(client, piece).await?;
            }
        }
        _ => write_chunk(client, lines).await?,
    }
    Ok(())
}

/// The request, and the Authorization header to pass it on with.
async fn read_request(client: &mut TcpStream) -> Outcome<(Request, String)> {
    let mut lines = BufReader::new(client).lines();
    let first = lines.next_line().await?.unwrap_or_default();
    let (method, rest) = first.split_once(' ').ok_or("no request line")?;
    let target = rest.split(' ').next().unwrap_or_default();
    let (token, path) = target.trim_start_matches('/').split_once('/').ok_or("no token")?;
    let mut request = Request::new(method.parse()?, &format!("/{path}"));
    let authorization = format!("Bearer {token}");
    while let Some((name, value)) = lines.next_line().await?.unwrap_or_default().split_once(": ") {
        if CONTENT_TYPE == name {
            request.content_type = value.into();
        } else if CONTENT_LENGTH == name {
            request.body.resize(value.parse()?, 0);
        }
    }
    lines.into_inner().read_exact(&mut request.body).await?;
    Ok((request, authorization))
}

async fn write_head(client: &mut TcpStream, code: u16, headers: &str) -> Outcome {
    let head = format!(
        "HTTP/1.1 {code} \r\nContent-Type: application/json\r\n\
         Transfer-Encoding: chunked\r\nConnection: close\r\n{headers}\r\n"
    );
    Ok(client.write_all(head.as_bytes()).await?)
}

/// An empty chunk ends the body.
async fn write_chunk(client: &mut TcpStream, data: impl AsRef<[u8]>) -> Outcome {
    let data = data.as_ref();
    let size = format!("{:x}\r\n", data.len());
    Ok(client.write_all(&[size.as_bytes(), data, b"\r\n"].concat()).await?)
}

fn status(code: u16, message: &str) -> Value {
    json!({ "apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "message": message })
}
