//! Spreads the news that etcd was restored from a backup.
//!
//! A watch can tell only while the server's version is below its own. One that held an older
//! version, or asks later, sees nothing amiss and would keep objects that no longer exist.

use std::convert::Infallible;

use tokio::sync::watch;

#[derive(Default)]
pub struct Restores(watch::Sender<String>);

impl Restores {
    /// Changes with each restore, to the words that describe it.
    pub fn subscribe(&self) -> watch::Receiver<String> {
        self.0.subscribe()
    }

    /// Never returns: `follow` drops the work of every watch, the caller's included.
    pub async fn announce(&self, held: u64, found: u64) -> Infallible {
        self.0.send_replace(format!("the server went back from version {held} to {found}"));
        std::future::pending().await
    }
}
