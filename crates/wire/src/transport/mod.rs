//! What gRPC adds to HTTP/2, for both ends of a connection.

pub mod frame;
pub mod headers;
mod method;
mod socket;
pub mod status;
mod wake;

pub use method::Method;
pub use socket::Socket;
