//! `slicedns backfill`: correct the slices that the controller is late with, or withdraw our own.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::{Args, value_parser};
use tokio::task::LocalSet;
use tracing::info;

use super::serve::end_process_on_panic;
use super::signals::Signals;
use crate::cli::config::values;
use crate::dns::server;
use crate::ingest::cluster::{Caller, Connector};
use crate::model::scope::ServicePattern;
use crate::model::selector::Selector;
use crate::ops::admin::port;
use crate::tools::backfill::{BackfillRoutes, Lease, Reconciler, Sender, Settings, withdraw};
use crate::util::logging::{self, LogFormat, LogLevel};
use crate::util::text::joined;

#[derive(Args, Debug)]
pub struct BackfillArgs {
    /// The Services to fill in: a name, or a prefix ending in *
    #[arg(long, value_name = "PATTERN", required_unless_present = "withdraw", num_args = 1.., value_delimiter = ',')]
    service: Vec<ServicePattern>,

    /// The Pods to watch, as a label selector. Others are left to the controller
    #[arg(long, value_name = "SELECTOR", required_unless_present = "withdraw")]
    pod_selector: Option<Selector>,

    /// Work in this namespace alone [default: all]
    #[arg(long, value_name = "NAME", value_parser = values::namespace)]
    namespace: Option<String>,

    /// How long the controller may have an endpoint wrong
    #[arg(long, value_name = "DURATION", value_parser = values::duration, default_value = "5s")]
    grace: Duration,

    /// The most writes a second
    #[arg(long, value_name = "N", default_value_t = 50, value_parser = value_parser!(u32).range(1..=1000))]
    rate: u32,

    /// Give a named Service that has no selector exactly the ready Pods of --pod-selector
    #[arg(long, requires = "namespace")]
    selectorless: bool,

    /// Print each write as a line of JSON, and make none
    #[arg(long)]
    dry_run: bool,

    /// Delete the slices of backfill's own, and exit
    #[arg(long)]
    withdraw: bool,

    /// Where the replicas' Lease is [default: --namespace, then this Pod's or the kubeconfig's]
    #[arg(long, value_name = "NAME", value_parser = values::namespace)]
    lease_namespace: Option<String>,

    /// Its name [default: slicedns-backfill, or slicedns-selectorless]
    #[arg(long, value_name = "NAME", value_parser = values::object_name)]
    lease_name: Option<String>,

    /// The cluster to write to [default: in-cluster, then $KUBECONFIG or ~/.kube/config]
    #[arg(long, value_name = "PATH")]
    kubeconfig: Option<PathBuf>,

    /// Where to serve /healthz, /readyz and /metrics
    #[arg(long, value_name = "ADDR", value_parser = values::socket_address, default_value = "127.0.0.1:9154")]
    admin_listen: SocketAddr,

    /// How to write log lines
    #[arg(long, value_name = "FORMAT", value_enum, ignore_case = true, default_value = "text")]
    log_format: LogFormat,

    /// The least severe lines to log
    #[arg(long, value_name = "LEVEL", value_enum, ignore_case = true, default_value = "info")]
    log_level: LogLevel,
}

impl BackfillArgs {
    fn settings(&self) -> Settings {
        Settings {
            services: self.service.clone(),
            pods: self.pod_selector.clone(),
            namespace: self.namespace.clone(),
            grace: self.grace,
            rate: self.rate,
            selectorless: self.selectorless,
            dry_run: self.dry_run,
        }
    }
}

pub async fn run(args: BackfillArgs) -> Result<()> {
    logging::init(args.log_format, args.log_level);
    end_process_on_panic();
    let mut signals = Signals::new()?;
    let connector = Connector::new(args.kubeconfig.as_deref()).await?;
    let sender = Sender::new(Caller::new(connector.clone()), &args.settings());
    if !args.withdraw {
        return LocalSet::new().run_until(keep_filling(&args, &connector, &sender, signals)).await;
    }
    let settings = args.settings();
    tokio::select! {
        result = withdraw(&sender, &settings) => result,
        () = signals.next() => bail!("a signal came before every slice was withdrawn; run it again"),
    }
}

/// Runs until a signal comes. What we corrected is the controller's, so there is nothing to clean up.
async fn keep_filling(
    args: &BackfillArgs,
    connector: &Arc<Connector>,
    sender: &Sender,
    mut signals: Signals,
) -> Result<()> {
    let settings = args.settings();
    let pods = args.pod_selector.as_ref().context("give --pod-selector")?;
    let admin_port = server::listen(args.admin_listen, "--admin-listen")?;
    info!(
        version = env!("CARGO_PKG_VERSION"),
        admin = %admin_port.local_addr()?,
        "starting to backfill {} with the Pods of {pods}, at {}",
        joined(&settings.services),
        connector.server(),
    );
    let lease_name = args.lease_name.clone().unwrap_or_else(|| settings.manager().into());
    let given_namespace = args.lease_namespace.clone().or_else(|| args.namespace.clone());
    let lease_namespace = given_namespace.unwrap_or_else(|| connector.own_namespace());

    let reconciler = Reconciler::start(connector, settings, sender);
    let status = reconciler.status();
    tokio::spawn(port::serve(Arc::new(BackfillRoutes(status.clone())), admin_port));
    let mut lease =
        Lease::new(Caller::new(connector.clone()), &lease_namespace, lease_name, status);
    tokio::select! {
        never = reconciler.run(sender) => match never {},
        never = lease.keep_competing(), if !args.dry_run => match never {},
        () = signals.next() => {}
    }
    lease.release().await;
    Ok(())
}
