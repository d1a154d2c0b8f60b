//! Pods stand in for the EndpointSlice controller: slicedns beside the real one and CoreDNS.

mod answers;
mod changes;
mod differential;
mod inspection;
mod kept;
mod objects;
mod stage;
