//! How a client or a node reaches the nodes of a cluster.

use std::sync::Arc;

use ebla_model::{Address, Result, Service};
use ebla_remote::{Connection, Security};
use ebla_routing::Network;

pub(crate) struct Grpc(pub(crate) Security);

impl Network for Grpc {
    fn peer(&self, address: &Address) -> Result<Arc<dyn Service>> {
        Ok(Arc::new(Connection::to_node(address, self.0.clone())?))
    }
}
