//! Tells every watch that etcd was restored from a backup, so that all of them list again.
//!
//! A watch can notice a restore only while the server's version is below its own. One that had
//! reached a lower version, or that asks later, sees nothing amiss and would keep objects that no
//! longer exist.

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
    pub async fn announce(&self, reached: u64, found: u64) -> Infallible {
        self.0.send_replace(format!("the server went back from version {reached} to {found}"));
        std::future::pending().await
    }
}
