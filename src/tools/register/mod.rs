//! What `slicedns register` does: a Pod writes its own EndpointSlice, and waits to see it in DNS.

mod member;
mod offer;
mod resolver;
mod slice;
mod write;

pub use member::{Registrant, addresses_from};
pub use resolver::Resolver;
pub use write::write_slices;
