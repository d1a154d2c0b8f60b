//! Just enough of an API server to list and watch Services, slices and Pods, with no selectors. A
//! real one would take far longer to store a huge object than slicedns takes to apply it, and so
//! hide what we time.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

/// An object's JSON, cut where its version goes. Making it is no part of what is timed.
#[derive(Clone)]
pub struct Prepared {
    /// The end of its collection's path.
    resource: &'static str,
    name: String,
    halves: Arc<(String, String)>,
}

impl Prepared {
    pub fn new(object: impl Into<Value>) -> Self {
        let mut object: Value = object.into();
        object["metadata"]["resourceVersion"] = json!("VERSION");
        let text = object.to_string();
        let (before, after) = text.split_once("VERSION").unwrap();
        Self {
            resource: match object["kind"].as_str() {
                Some("Service") => "/services",
                Some("Pod") => "/pods",
                _ => "/endpointslices",
            },
            name: format!("{}/{}", object["metadata"]["namespace"], object["metadata"]["name"]),
            halves: Arc::new((before.into(), after.into())),
        }
    }

    fn at(&self, version: usize) -> String {
        format!("{}{version}{}", self.halves.0, self.halves.1)
    }
}

/// Every write so far. A write's version is its place here, counted from 1.
#[derive(Default)]
struct Log {
    writes: Mutex<Vec<(&'static str, Prepared)>>,
    grown: Condvar,
}

pub struct MockApi {
    addr: SocketAddr,
    log: Arc<Log>,
}

impl MockApi {
    /// Its first list has `objects`. It serves until the process ends.
    pub fn start(objects: &[Prepared]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let api = Self { addr: listener.local_addr().unwrap(), log: Arc::default() };
        objects.iter().for_each(|object| api.write(object));
        let log = Arc::downgrade(&api.log);
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Some(log) = log.upgrade() else { return };
                std::thread::spawn(move || respond(client, &log));
            }
        });
        api
    }

    pub fn kubeconfig(&self, dir: &Path) -> PathBuf {
        let config = json!({
            "current-context": "mock",
            "clusters": [{"name": "mock", "cluster": {"server": format!("http://{}", self.addr)}}],
            "contexts": [{"name": "mock", "context": {"cluster": "mock"}}],
        });
        let path = dir.join("kubeconfig");
        std::fs::write(&path, config.to_string()).unwrap();
        path
    }

    pub fn write(&self, object: &Prepared) {
        self.append("MODIFIED", object);
    }

    pub fn delete(&self, object: &Prepared) {
        self.append("DELETED", object);
    }

    fn append(&self, event: &'static str, object: &Prepared) {
        self.log.writes.lock().unwrap().push((event, object.clone()));
        self.log.grown.notify_all();
    }
}

fn respond(mut client: TcpStream, log: &Log) -> io::Result<()> {
    client.set_nodelay(true)?;
    let lines = BufReader::new(&client).lines().map_while(Result::ok);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let target = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default();
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let params: HashMap<_, _> = form_urlencoded::parse(query.as_bytes()).collect();
    let number = |name: &str| params.get(name).and_then(|text| text.parse::<usize>().ok());

    // A list in one namespace only asks for the version.
    let is_wanted =
        |object: &Prepared| !path.contains("/namespaces/") && path.ends_with(object.resource);
    client.write_all(b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n")?;
    client.write_all(b"Connection: close\r\n\r\n")?;
    if !params.contains_key("watch") {
        // Only a sample has a limit here, and it never asks for the next page.
        let limit = number("limit").unwrap_or(usize::MAX);
        return list(log, is_wanted, limit, BufWriter::new(client));
    }
    let end = Instant::now() + Duration::from_secs(number("timeoutSeconds").unwrap_or(0) as u64);
    let mut sent = number("resourceVersion").unwrap_or(0);
    while let Some(left) = end.checked_duration_since(Instant::now()) {
        let writes = log.writes.lock().unwrap();
        let (writes, _) = log.grown.wait_timeout_while(writes, left, |w| w.len() <= sent).unwrap();
        let news = writes[sent..].to_vec();
        drop(writes);
        for (event, object) in news {
            sent += 1;
            if is_wanted(&object) {
                let line = format!("{{\"type\":\"{event}\",\"object\":{}}}\n", object.at(sent));
                client.write_all(line.as_bytes())?;
            }
        }
    }
    Ok(())
}

fn list(
    log: &Log,
    is_wanted: impl Fn(&Prepared) -> bool,
    limit: usize,
    mut client: impl Write,
) -> io::Result<()> {
    let writes = log.writes.lock().unwrap();
    let mut current = HashMap::new();
    for (index, (event, object)) in writes.iter().enumerate().filter(|(_, w)| is_wanted(&w.1)) {
        match *event {
            "DELETED" => current.remove(&object.name),
            _ => current.insert(&object.name, (index + 1, object)),
        };
    }
    // A list of Pods is hundreds of megabytes, so it is sent as it is made, without the lock.
    let items: Vec<_> =
        current.into_values().take(limit).map(|(at, it)| (at, it.clone())).collect();
    let version = writes.len();
    drop(writes);
    write!(client, r#"{{"metadata":{{"resourceVersion":"{version}"}},"items":["#)?;
    for (index, (version, object)) in items.iter().enumerate() {
        write!(client, "{}{}", if index == 0 { "" } else { "," }, object.at(*version))?;
    }
    client.write_all(b"]}")?;
    client.flush()
}
