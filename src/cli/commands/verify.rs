//! `slicedns verify`: ask the cluster's DNS for names that only slicedns has.

use std::net::SocketAddr;

use anyhow::Result;
use clap::Args;

use super::output::Output;
use crate::cli::config::{DEFAULT_ADMIN, values};
use crate::model::scope::ServicePattern;
use crate::tools::verify::{Verifier, VerifyFindings, VerifyPlan};

#[derive(Args, Debug)]
pub struct VerifyArgs {
    /// The cluster's DNS; the port is 53 unless given
    #[arg(long, value_name = "ADDR", value_parser = values::dns_server)]
    against: SocketAddr,

    /// The admin port of a running server
    #[arg(long, value_name = "ADDR", value_parser = values::admin_address, default_value = DEFAULT_ADMIN)]
    admin: SocketAddr,

    /// The Services that must be routed, as for wiring [default: those that are served]
    #[arg(long, value_name = "PATTERN", num_args = 1.., value_delimiter = ',')]
    service: Vec<ServicePattern>,

    /// The namespaces that must be routed, as for wiring [default: all that have a member]
    #[arg(long, value_name = "NAME", num_args = 1.., value_delimiter = ',', value_parser = values::namespace)]
    namespace: Vec<String>,

    /// Fail, and don't only warn, if a member's reverse lookup isn't routed
    #[arg(long)]
    require_reverse: bool,

    #[command(flatten)]
    output: Output,
}

/// Returns why slicedns is bypassed, if it is.
pub async fn run(args: VerifyArgs) -> Result<Option<String>> {
    let verifier = Verifier {
        against: args.against,
        plan: VerifyPlan::make(args.admin, &args.service, &args.namespace, args.require_reverse)
            .await?,
        expects_every_namespace: args.namespace.is_empty(),
        requires_reverse: args.require_reverse,
    };
    let findings = verifier.run().await?;
    args.output.print(&findings, VerifyFindings::render)?;
    Ok(findings.failure())
}
