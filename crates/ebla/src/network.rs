//! How a client or a node reaches the nodes of a cluster.

use std::sync::Arc;

use ebla_model::{Address, Result, Service};
use ebla_remote::Connection;
use ebla_routing::Network;

pub(crate) struct Grpc;

impl Network for Grpc {
    fn peer(&self, address: &Address) -> Result<Arc<dyn Service>> {
        Ok(Arc::new(Connection::to_node(address)?))
    }
}
