//! `slicedns register`: write the slice, and wait until DNS gives our own address.

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use clap::Args;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tracing::{info, warn};

use super::signals::Signals;
use crate::cli::config::{DEFAULT_ZONE, values};
use crate::ingest::cluster::{Backoff, Connector, Failure};
use crate::model::name::DomainName;
use crate::model::scope::parse_zone;
use crate::tools::register::{Registrant, Resolver, addresses_from, write_slices};
use crate::util::logging::{self, LogFormat, LogLevel};
use crate::util::text::{joined, printable};

/// The longest that one try at writing the slices may take.
const WRITE_LIMIT: Duration = Duration::from_secs(10);
const FIRST_POLL: Duration = Duration::from_millis(20);
const LONGEST_POLL: Duration = Duration::from_secs(1);
const REPORT_EVERY: Duration = Duration::from_secs(10);

#[derive(Args, Debug)]
pub struct RegisterArgs {
    /// POD.SERVICE.NAMESPACE.svc, with or without the zone
    #[arg(value_name = "NAME")]
    member: Registrant,

    /// The cluster to write to [default: in-cluster, then $KUBECONFIG or ~/.kube/config]
    #[arg(long, value_name = "PATH")]
    kubeconfig: Option<PathBuf>,

    /// The DNS server to wait for [default: those in /etc/resolv.conf]
    #[arg(long, value_name = "ADDR", value_parser = values::dns_server)]
    server: Option<SocketAddr>,

    /// The cluster's DNS domain [default: that of NAME, then of the search path, then cluster.local]
    #[arg(long, value_name = "NAME", value_parser = parse_zone)]
    zone: Option<DomainName>,

    /// How long to take in all
    #[arg(long, value_name = "DURATION", value_parser = values::duration, default_value = "60s")]
    timeout: Duration,

    #[arg(skip)]
    addresses: Vec<IpAddr>,
}

impl RegisterArgs {
    /// Reads the variables, and checks that everything agrees.
    pub fn complete(&mut self) -> Result<()> {
        let variable = |name: &str| {
            let value = std::env::var_os(name)?.to_string_lossy().trim().to_owned();
            (!value.is_empty()).then_some(value)
        };
        let Registrant { namespace, zone, .. } = &self.member;
        if let Some(other) = variable("NAMESPACE")
            && !other.eq_ignore_ascii_case(namespace)
        {
            bail!("NAME is in namespace '{namespace}', but NAMESPACE is '{other}'; correct one");
        }
        if let (Some(named), Some(flag)) = (zone, &self.zone)
            && named != flag
        {
            bail!("NAME is in zone '{named}', but --zone is '{flag}'; correct one");
        }
        if self.timeout.is_zero() {
            bail!("--timeout is 0, which leaves no time to write; give a duration such as 60s");
        }
        self.addresses =
            addresses_from(variable("POD_IP").as_deref(), variable("POD_IPS").as_deref())?;
        Ok(())
    }
}

/// How far the writing of the slices has come. `Trying` lasts until the first try has ended.
#[derive(Clone, Debug, PartialEq)]
enum WriteState {
    Trying,
    Failed(String),
    Done,
}

pub async fn run(args: RegisterArgs) -> Result<()> {
    logging::init(LogFormat::Text, LogLevel::Info);
    // The kernel ignores SIGTERM for a container's first process, unless that process handles it.
    let mut signals = Signals::new()?;
    let resolver = match args.server {
        Some(server) => Resolver::at(server),
        None => Resolver::of_this_pod()?,
    };
    let known_zone = args.member.zone.as_ref().or(args.zone.as_ref()).or(resolver.zone.as_ref());
    let zone: DomainName = match known_zone {
        Some(zone) => zone.clone(),
        None => DEFAULT_ZONE.parse().map_err(|error: String| anyhow!(error))?,
    };
    let name = args.member.name_in(&zone);
    info!(%name, addresses = %joined(&args.addresses), "registering");

    let (write, written) = watch::channel(WriteState::Trying);
    let mut seen = String::from("none");
    let ending = tokio::select! {
        result = await_answer(&args, &name, resolver, written, &mut seen) => return result,
        never = keep_writing(&args, &write) => match never {},
        () = sleep(args.timeout) => format!("within {:?}", args.timeout),
        () = signals.next() => "before a signal came".into(),
    };
    let advice = match &*write.borrow() {
        WriteState::Failed(cause) => format!("the slice was not written: {cause}"),
        _ => "check that the server reads EndpointSlices and that the Service is headless".into(),
    };
    bail!(
        "DNS did not give {} for {name} {ending}; the last answer was {seen}; {advice}",
        joined(&args.addresses)
    )
}

/// Tries until the slices are written. A role or a Service may yet appear, so no failure is final.
async fn keep_writing(args: &RegisterArgs, state: &watch::Sender<WriteState>) -> Infallible {
    let mut backoff = Backoff::default();
    // Half of the timeout at most, so that a hung first try leaves time to ask DNS.
    let limit = WRITE_LIMIT.min(args.timeout / 2);
    loop {
        let attempt = timeout(limit, async {
            let client = Connector::new(args.kubeconfig.as_deref()).await?.client().await?;
            write_slices(client, &args.member, &args.addresses).await
        });
        let result = attempt.await.with_context(|| format!("the API server took over {limit:?}"));
        let Err(error) = result.flatten() else {
            state.send_replace(WriteState::Done);
            return std::future::pending().await;
        };
        let cause = printable(&format!("{error:#}"));
        let failed = WriteState::Failed(cause.clone());
        let previous = state.send_replace(failed.clone());
        if previous != failed {
            warn!(%cause, "the write failed; trying again, and waiting for DNS in case the controller catches up");
        }
        let retry_after = error.downcast_ref::<Failure>().map(|failure| failure.retry_after);
        sleep(backoff.next_wait().max(retry_after.unwrap_or_default())).await;
    }
}

/// Asks DNS until it gives each of our addresses. `last_seen` keeps the latest wrong answer, for
/// the error if time runs out.
async fn await_answer(
    args: &RegisterArgs,
    name: &str,
    mut resolver: Resolver,
    mut written: watch::Receiver<WriteState>,
    last_seen: &mut String,
) -> Result<()> {
    // Wait for the first try at writing to end. A question before it could put a denial into a
    // cache, and a right answer before it would end the command with no slice written.
    written.wait_for(|state| *state != WriteState::Trying).await?;
    for (index, &address) in args.addresses.iter().enumerate() {
        let mut poll = FIRST_POLL;
        let mut reported = Instant::now();
        // The first address is always awaited. The second is awaited only if we wrote its slice,
        // since the controller may never publish a second address family.
        while index == 0 || *written.borrow() == WriteState::Done {
            match resolver.look_for(name, address).await {
                Ok(seen) => {
                    info!(%name, answer = %seen, "the name resolves");
                    break;
                }
                Err(seen) if seen != *last_seen || reported.elapsed() >= REPORT_EVERY => {
                    info!(%address, answer = %seen, "waiting for DNS");
                    *last_seen = seen;
                    reported = Instant::now();
                }
                Err(_) => {}
            }
            sleep(poll).await;
            poll = (poll * 2).min(LONGEST_POLL);
        }
    }
    Ok(())
}
