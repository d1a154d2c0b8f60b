//! `slicedns serve`: start, sync, answer, and stop in good order.

use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use tokio::sync::oneshot;
use tracing::{error, info, warn};

use super::signals::Signals;
use crate::cli::config::ServeArgs;
use crate::dns::fallback::Fallback;
use crate::dns::server::{self, Answering, Server, UdpListener};
use crate::ingest::cluster::Connector;
use crate::ingest::control::{Control, Origin};
use crate::ingest::feed::{self, FeedStatus};
use crate::ingest::files::Files;
use crate::ops::admin::{self, Admin, Inspection};
use crate::ops::explain::Explainer;
use crate::ops::metrics::Metrics;
use crate::tools::verify::{Canary, HandBack};
use crate::util::health::{BEAT, Health, Phase};
use crate::util::logging;
use crate::util::text::{joined, printable};
use crate::zone::Zone;

const PROGRESS_EVERY: Duration = Duration::from_secs(2);
const RETURN_MEMORY_EVERY: Duration = Duration::from_secs(3);

pub async fn run(args: ServeArgs) -> Result<()> {
    logging::init(args.log_format, args.log_level);
    end_process_on_panic();
    let mut signals = Signals::new()?;
    let health = Arc::new(Health::default());
    let server = tokio::select! {
        server = start(&args, &health) => server?,
        result = supervise(&health) => return result,
        () = signals.next() => return Ok(()),
    };
    tokio::select! {
        result = supervise(&health) => return result,
        () = signals.next() => health.enter(Phase::Stopping),
    }
    info!(
        "stopping: unready, but answering for {:?} more; a second signal stops now",
        args.lameduck
    );
    let wind_down = async {
        tokio::time::sleep(args.lameduck).await;
        server.drain().await;
    };
    tokio::select! {
        () = wind_down => {}
        () = signals.next() => {}
    }
    Ok(())
}

/// Opens the ports, waits for the first sync, and starts to answer. Every step that a bad setting
/// can fail comes before the first log line, so that its error is all that is printed.
async fn start(args: &ServeArgs, health: &Arc<Health>) -> Result<Server> {
    let started = Instant::now();
    let scope = args.names.scope();
    let canary = args
        .canary
        .map(|against| Canary::new(against, args.canary_name.as_deref(), &scope))
        .transpose()?;
    let (origins, source) = open_origins(args).await?;
    let ports = server::reserve(&args.listen)?;
    let admin_port = server::listen(args.admin_listen, "--admin-listen")?;
    let addresses: Vec<SocketAddr> = ports.iter().map(|port| port.address).collect();
    let services =
        if scope.is_whole_zone() { "every Service".into() } else { joined(&scope.services) };
    info!(
        version = env!("CARGO_PKG_VERSION"),
        listen = %joined(&addresses),
        admin = %admin_port.local_addr()?,
        "starting to serve {services} in {} from {source}",
        scope.zone,
    );

    let control = Control::new(origins, args.names.rules(), health);
    let (zone, feeds) = (control.zone.clone(), control.feeds.clone());
    let metrics = Metrics::new(&control);
    let explainer = Explainer::new(zone.clone(), args.names.rules(), feeds.clone());
    let admin = Admin {
        health: health.clone(),
        metrics: metrics.clone(),
        feeds: feeds.clone(),
        inspection: Inspection::new(explainer, metrics.clone(), args.admin_allow.clone()),
    };
    tokio::spawn(admin::port::serve(Arc::new(admin), admin_port));
    await_first_sync(control.start()?, &zone, &feeds).await?;

    let workers = match args.workers {
        Some(workers) => usize::from(workers),
        None => std::thread::available_parallelism().map_or(1, usize::from),
    };
    let fallback = Fallback::new(&args.fallback, &scope.zone);
    let answering = Answering {
        responder: args.responder(zone.clone()),
        fallback: fallback.clone(),
        log_every: NonZeroU32::new(args.query_log),
    };
    let udp = if args.hickory_udp { UdpListener::Hickory } else { UdpListener::default() };
    let server = Server::start(ports, workers, udp, answering, &metrics.server, health)?;
    health.enter(Phase::Serving);
    if let Some(canary) = canary {
        tokio::spawn(canary.run(metrics, HandBack { zone: zone.clone(), feeds, fallback }));
    }
    tokio::spawn(keep_returning_memory());
    log_that_we_answer(args, &zone, &addresses, workers, started);
    Ok(server)
}

fn log_that_we_answer(
    args: &ServeArgs,
    zone: &Zone,
    addresses: &[SocketAddr],
    workers: usize,
    started: Instant,
) {
    let pod_selector = args.names.pod_selector.as_ref();
    let census = zone.census();
    info!(
        services = census.services,
        slices = census.slices,
        pods = pod_selector.map(|_| census.pods),
        workers,
        "answering on {} over UDP and TCP, {:.2} s after start",
        joined(addresses),
        started.elapsed().as_secs_f64(),
    );
    if let Some(selector) = pod_selector.filter(|_| census.pods == 0) {
        warn!("no Pod matches --pod-selector {selector} yet");
    }
    if args.from_file.is_some() {
        suggest_a_query(zone, args, addresses[0]);
    }
}

/// Where the objects come from, and a name for that in the log: a path, or the API server.
async fn open_origins(args: &ServeArgs) -> Result<(Vec<Origin>, String)> {
    if let Some(path) = args.from_file.clone() {
        let source = printable(&path.to_string_lossy());
        // Off this thread, so that a signal can end a long read.
        let files = tokio::task::spawn_blocking(move || Files::open(&path)).await??;
        return Ok((vec![Origin::Files(files)], source));
    }
    let connector = Connector::new(args.kubeconfig.as_deref()).await?;
    Ok((Origin::watches(&connector, &args.names.scope(), None), connector.server()))
}

/// Waits until every feed has been listed, and logs the progress at ever longer intervals.
async fn await_first_sync(
    mut synced: oneshot::Receiver<()>,
    zone: &Zone,
    feeds: &[Arc<FeedStatus>],
) -> Result<()> {
    let mut wait = PROGRESS_EVERY;
    loop {
        if let Ok(result) = tokio::time::timeout(wait, &mut synced).await {
            return result
                .context("the control thread could not start; raise the limit on open files");
        }
        let census = zone.census();
        info!(
            services = census.services,
            slices = census.slices,
            "{}",
            feed::first_sync_note(feeds)
        );
        wait = (wait + PROGRESS_EVERY / 2).min(PROGRESS_EVERY * 15);
    }
}

fn suggest_a_query(zone: &Zone, args: &ServeArgs, address: SocketAddr) {
    let Some(name) = zone.sample_name() else {
        return warn!("the files hold no Service with an address that is in scope");
    };
    let ip = if address.ip().is_unspecified() { Ipv4Addr::LOCALHOST.into() } else { address.ip() };
    info!("try: dig @{ip} -p {} +short {name}.svc.{}", address.port(), args.names.zone);
}

/// The allocator keeps what is freed in the middle of its heap, so one large object that came
/// and went would count against the Pod's memory for good.
async fn keep_returning_memory() {
    loop {
        server::sys::return_free_memory();
        tokio::time::sleep(RETURN_MEMORY_EVERY).await;
    }
}

/// Returns an error once a thread is stuck. That ends the process, which would otherwise go on
/// answering from a zone that no longer changes.
async fn supervise(health: &Health) -> Result<()> {
    loop {
        tokio::time::sleep(BEAT).await;
        if let Some(thread) = health.check() {
            bail!("the {thread} thread is stuck; exiting, to be restarted");
        }
    }
}

/// Makes a panic on any thread end the process. By default only that thread or task would end, and
/// the rest would carry on without it.
pub fn end_process_on_panic() {
    std::panic::set_hook(Box::new(|panic| {
        error!(
            "exiting after an internal error, which is a bug: {}",
            printable(&panic.to_string())
        );
        logging::flush();
        std::process::exit(super::EXIT_FAILURE.into());
    }));
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;
    use crate::util::logging::{LogFormat, LogLevel};

    /// The hook ends its process, so the test runs itself again as a child.
    #[test]
    fn a_panic_on_any_thread_is_logged_and_ends_the_process() {
        const IS_CHILD: &str = "PANIC_TEST_CHILD";
        if std::env::var_os(IS_CHILD).is_some() {
            logging::init(LogFormat::Text, LogLevel::Error);
            end_process_on_panic();
            let _ = std::thread::spawn(|| panic!("two\nlines")).join();
            return;
        }
        let child = Command::new(std::env::current_exe().unwrap())
            .arg("a_panic_on_any_thread_is_logged_and_ends_the_process")
            .env(IS_CHILD, "1")
            .output()
            .unwrap();
        assert_eq!(child.status.code(), Some(1), "{child:?}");
        assert!(String::from_utf8_lossy(&child.stderr).contains(r"two\nlines"), "{child:?}");
    }
}
