#[derive(clap::Args, Debug)]
pub struct VerifyArgs {}

pub async fn run(_: VerifyArgs) -> anyhow::Result<Option<String>> {
    anyhow::bail!("verify is not written yet")
}
