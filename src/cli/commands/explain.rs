//! `slicedns explain`: ask a running server, or work it out from a cluster or a dump.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use clap::Args;
use tokio::task::LocalSet;
use tokio::time::Instant;

use super::output::{Output, spinner};
use crate::cli::config::{DEFAULT_ADMIN, NameArgs, values};
use crate::ingest::cluster::Connector;
use crate::ingest::files::Files;
use crate::model::event::{self, Batch};
use crate::ops::admin;
use crate::ops::explain::{self, Explainer, Explanation, Topic};
use crate::tools::survey::{Coverage, Survey};
use crate::util::logging::{self, LogFormat, LogLevel};
use crate::zone::{Writer, Zone};

#[derive(Args, Debug)]
pub struct ExplainArgs {
    /// Such as etcd-0.etcd-discovery.NAMESPACE, with or without .svc and the zone; or a whole namespace
    #[arg(value_name = "NAME|NAMESPACE|ADDRESS", value_parser = explain::name_or_address)]
    subject: String,

    /// The admin port of a running server
    #[arg(long, value_name = "ADDR", value_parser = values::admin_address, default_value = DEFAULT_ADMIN)]
    admin: SocketAddr,

    /// Read a dump instead, as `serve --from-file` would
    #[arg(long, value_name = "PATH", group = "objects", conflicts_with = "admin")]
    from_file: Option<PathBuf>,

    /// Read a cluster instead, for the chart's Services and Pods unless others are given
    #[arg(long, value_name = "PATH", group = "objects", conflicts_with = "admin")]
    kubeconfig: Option<PathBuf>,

    #[command(flatten)]
    output: Output,

    #[command(flatten, next_help_heading = "With --from-file or --kubeconfig, as for serve")]
    names: NameArgs,
}

/// Allows `serve`'s settings only where we read the objects. A running server explains by its own
/// settings, so ours would be ignored without a word.
pub fn require_objects_for_settings(command: clap::Command) -> clap::Command {
    command.mut_group("NameArgs", |settings| settings.requires("objects").conflicts_with("admin"))
}

pub async fn run(args: ExplainArgs) -> Result<()> {
    let explanation = match (&args.from_file, &args.kubeconfig) {
        (Some(path), _) => {
            explainer_of_dump(path, &args.names)?.explain(&args.subject).map_err(|e| anyhow!(e))?
        }
        (_, Some(path)) => LocalSet::new().run_until(from_cluster(path, &args)).await?,
        _ => admin::client::explain(args.admin, &args.subject).await?,
    };
    args.output.print(&explanation, explain::render)
}

fn explainer_of_dump(path: &Path, names: &NameArgs) -> Result<Explainer> {
    // Reading the dump logs a warning for each object that can't be used, which the user must see.
    logging::init(LogFormat::Text, LogLevel::Warn);
    let zone = Arc::new(Zone::default());
    let events = Files::open(path)?.into_list();
    let mut writer = Writer::new(zone.clone(), names.rules(), vec![event::Coverage::Snapshot]);
    writer.apply(Batch { feed: 0, events, received: Instant::now() });
    writer.publish(Instant::now());
    Ok(Explainer::new(zone, names.rules(), Vec::new()))
}

async fn from_cluster(kubeconfig: &Path, args: &ExplainArgs) -> Result<Explanation> {
    let (_, topic) =
        explain::parse_topic(&args.subject, &args.names.zone).map_err(|e| anyhow!(e))?;
    let mut rules = Coverage::of_the_chart()?.rules(&args.names.rules());
    // A namespace has Services in each zone. Anything else belongs to one, and by default the first.
    match &topic {
        Topic::Namespace(_) => {}
        Topic::Service { key, .. } if rules.iter().any(|it| it.scope.serves(key.name_bytes())) => {
            rules.retain(|it| it.scope.serves(key.name_bytes()));
        }
        _ => rules.truncate(1),
    }
    let connector = Connector::new(Some(kubeconfig)).await?;
    let surveys = Survey::each_of(&connector, rules, topic.namespace(), &spinner()).await?;
    let mut whole: Option<Explanation> = None;
    for Survey { zone, rules, .. } in surveys {
        let explainer = Explainer::new(zone, rules, Vec::new());
        let part = explainer.explain(&args.subject).map_err(|e| anyhow!(e))?;
        match &mut whole {
            Some(whole) => whole.absorb(part),
            None => whole = Some(part),
        }
    }
    whole.context("no Service is in scope")
}
