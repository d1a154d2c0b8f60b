#[derive(clap::Args, Debug)]
pub struct StatusArgs {}

pub async fn run(_: StatusArgs) -> anyhow::Result<()> {
    anyhow::bail!("status is not written yet")
}
