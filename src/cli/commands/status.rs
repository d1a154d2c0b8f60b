//! `slicedns status`: ask a running server which control planes need attention.

use std::net::SocketAddr;

use anyhow::Result;
use clap::Args;

use super::output::Output;
use crate::cli::config::{DEFAULT_ADMIN, values};
use crate::ops::{admin, status};

#[derive(Args, Debug)]
pub struct StatusArgs {
    /// The admin port of a running server
    #[arg(long, value_name = "ADDR", value_parser = values::admin_address, default_value = DEFAULT_ADMIN)]
    admin: SocketAddr,

    #[command(flatten)]
    output: Output,
}

pub async fn run(args: StatusArgs) -> Result<()> {
    args.output.print(&admin::client::status(args.admin).await?, status::render)
}
