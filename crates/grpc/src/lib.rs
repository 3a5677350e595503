//! The gRPC front door: Cloud Bigtable's data and table admin APIs over any [`Service`].
//!
//! It only translates. It sits directly on the HTTP/2 library, since a request's transport costs
//! more than its storage: a call on one row is answered by the task that read it, and the replies
//! to many calls leave in one write.

mod admin;
mod budget;
mod call;
mod connection;
mod data;
mod operations;
mod route;
mod scan;

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use ebla_model::Service;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use crate::budget::Budget;
use crate::operations::Operations;

/// How long the calls in progress have to finish at shutdown.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(3);
/// The pause after a failed accept, whose usual cause is a lack of file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

/// The settings of a front door.
#[derive(Clone, Copy, Debug)]
pub struct Config {
    /// The memory for requests and replies in flight. One request may take three quarters of it.
    pub request_bytes: usize,
}

/// What every call shares.
struct Door {
    service: Arc<dyn Service>,
    budget: Budget,
    operations: Operations,
}

/// Serves `service` on `listener` until `shutdown` completes, then gives the calls in progress a
/// few seconds to finish.
pub async fn serve(
    listener: TcpListener,
    service: Arc<dyn Service>,
    config: Config,
    shutdown: impl Future<Output = ()> + Send,
) -> io::Result<()> {
    let budget = Budget::new(config.request_bytes);
    let door = Arc::new(Door { service, budget, operations: Operations::default() });
    let (open, closing) = watch::channel(());
    let mut connections = JoinSet::new();
    let mut shutdown = pin!(shutdown);
    let mut last_warning = None;
    loop {
        tokio::select! {
            stream = accept(&listener, &mut last_warning) => {
                connections.spawn(connection::serve(stream, Arc::clone(&door), closing.clone()));
            }
            Some(_) = connections.join_next() => {}
            () = &mut shutdown => break,
        }
    }
    drop((listener, open));
    let all_closed = async { while connections.join_next().await.is_some() {} };
    if timeout(SHUTDOWN_GRACE, all_closed).await.is_err() {
        connections.shutdown().await;
    }
    Ok(())
}

/// The next connection. Failures pass, so they are waited out.
async fn accept(listener: &TcpListener, last_warning: &mut Option<Instant>) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((stream, _)) if stream.set_nodelay(true).is_ok() => return stream,
            Ok(_) => {}
            Err(error) => {
                if last_warning.is_none_or(|last| last.elapsed() >= WARNING_INTERVAL) {
                    *last_warning = Some(Instant::now());
                    tracing::warn!("cannot accept connections for now: {error}");
                }
                sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}
