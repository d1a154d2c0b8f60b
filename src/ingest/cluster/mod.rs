//! Follows the API server: list, watch, and recover.
//!
//! kube supplies the client and the requests. The loop is ours, since kube's
//! `watcher` can't say how current it is, takes minutes to notice a silent
//! connection, and fails a whole list for one bad object.

mod api;
mod backoff;
mod caller;
mod certificates;
mod connect;
mod envelope;
mod events;
mod framing;
mod kubeconfig;
mod link;
mod list;
mod list_items;
mod lookup;
mod proof;
mod protobuf_items;
mod proxy;
mod restores;
mod transport;
mod watcher;
mod watches;
mod watching;

pub use api::Failure;
pub use backoff::Backoff;
pub use caller::Caller;
pub use connect::Connector;
pub use framing::ListReader;
pub use list_items::ListItems;
pub use lookup::LookupClient;
pub use watcher::follow;
pub use watches::{Watch, watches_for};
