//! `slicedns explain`: ask a running server, or work it out from a dump.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow};
use clap::Args;
use tokio::time::Instant;

use super::output::Output;
use crate::cli::config::{DEFAULT_ADMIN, NameArgs, values};
use crate::cli::parts;
use crate::ingest::files::Files;
use crate::model::event::{Batch, Coverage};
use crate::ops::admin;
use crate::ops::explain::{self, Explainer};
use crate::util::logging::{self, LogFormat, LogLevel};
use crate::zone::Zone;

#[derive(Args, Debug)]
pub struct ExplainArgs {
    /// Such as etcd-0.etcd-discovery.NAMESPACE, with or without .svc and the zone; or a whole namespace
    #[arg(value_name = "NAME|NAMESPACE|ADDRESS", value_parser = explain::name_or_address)]
    subject: String,

    /// The admin port of a running server
    #[arg(long, value_name = "ADDR", value_parser = values::admin_address, default_value = DEFAULT_ADMIN)]
    admin: SocketAddr,

    /// Read a dump instead, as `serve --from-file` would
    #[arg(long, value_name = "PATH", conflicts_with = "admin")]
    from_file: Option<PathBuf>,

    #[command(flatten)]
    output: Output,

    #[command(flatten, next_help_heading = "With --from-file, as for serve")]
    names: NameArgs,
}

/// Allows `serve`'s settings only with `--from-file`. A running server explains by its own
/// settings, so ours would be ignored without a word.
pub fn require_a_dump_for_settings(command: clap::Command) -> clap::Command {
    command.mut_group("NameArgs", |settings| settings.requires("from_file").conflicts_with("admin"))
}

pub async fn run(args: ExplainArgs) -> Result<()> {
    let explanation = match &args.from_file {
        Some(path) => {
            explainer_of_dump(path, &args.names)?.explain(&args.subject).map_err(|e| anyhow!(e))?
        }
        None => admin::client::explain(args.admin, &args.subject).await?,
    };
    args.output.print(&explanation, explain::render)
}

fn explainer_of_dump(path: &Path, names: &NameArgs) -> Result<Explainer> {
    // Reading the dump logs a warning for each object that can't be used, which the user must see.
    logging::init(LogFormat::Text, LogLevel::Warn);
    let zone = Arc::new(Zone::default());
    let events = Files::open(path)?.into_list();
    let mut writer = parts::writer(names, &zone, vec![Coverage::Snapshot]);
    writer.apply(Batch { feed: 0, events, received: Instant::now() });
    writer.publish(Instant::now());
    Ok(parts::explainer(names, &zone, Vec::new()))
}
