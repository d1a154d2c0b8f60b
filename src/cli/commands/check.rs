//! `slicedns check`: read a cluster, and say what is wrong and what to do next.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::Args;
use tokio::task::LocalSet;

use super::output::{Output, spinner};
use crate::cli::config::NameArgs;
use crate::ingest::cluster::Connector;
use crate::tools::check::{self, Checkup};

#[derive(Args, Debug)]
pub struct CheckArgs {
    /// The cluster to read [default: in-cluster, then $KUBECONFIG or ~/.kube/config]
    #[arg(long, value_name = "PATH")]
    kubeconfig: Option<PathBuf>,

    #[command(flatten)]
    output: Output,

    #[command(
        flatten,
        next_help_heading = "As for serve, but with the chart's Services and Pods by default"
    )]
    names: NameArgs,
}

/// Returns the trouble, if there is any.
pub async fn run(args: CheckArgs) -> Result<Option<String>> {
    let checkup = LocalSet::new().run_until(look(&args)).await?;
    args.output.print(&checkup, Checkup::render)?;
    if let Some(cause) = &checkup.unchecked {
        bail!("{cause}");
    }
    Ok(checkup.trouble())
}

async fn look(args: &CheckArgs) -> Result<Checkup> {
    let connector = Connector::new(args.kubeconfig.as_deref()).await?;
    let kubeconfig = for_a_shell(args.kubeconfig.as_deref())?;
    check::run(connector, &args.names.rules(), &kubeconfig, &spinner()).await
}

fn for_a_shell(kubeconfig: Option<&Path>) -> Result<String> {
    Ok(match kubeconfig {
        Some(path) => shlex::try_quote(&path.to_string_lossy())?.into(),
        None => r#""${KUBECONFIG:-$HOME/.kube/config}""#.into(),
    })
}
