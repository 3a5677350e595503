//! The gRPC front door: Cloud Bigtable's data and table admin APIs over any [`Service`].
//!
//! It only translates. It sits directly on the HTTP/2 library, since a request's transport costs
//! more than its storage: a call on one row is answered by the task that read it, and the replies
//! to many calls leave in one write.

mod admin;
mod backups;
mod budget;
mod call;
mod closing;
mod connection;
mod crowd;
mod data;
mod iam;
mod instances;
mod lane;
pub mod limits;
mod listener;
mod native;
mod operations;
mod route;
mod scan;
mod views;
mod window;

use std::fmt::Display;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use ebla_model::Service;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use crate::closing::{CALL_GRACE, Closing};
use crate::crowd::{Crowd, REFUSALS_MAX};
use crate::lane::Budgets;
pub use crate::listener::Listener;
use crate::listener::greet;

/// The pause after a failed accept, whose usual cause is a lack of file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// More than a listener's queue holds, so that clients who keep coming cannot hold up a shutdown.
const QUEUED_CONNECTIONS_MAX: usize = 4096;
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

/// The settings of a front door.
#[derive(Clone, Copy, Debug)]
pub struct Config {
    /// The memory for requests and replies in flight. It also sets how many connections are served.
    pub request_bytes: usize,
    /// Whether calls are forwarded to other nodes, and come from them. The memory is then shared
    /// out, so that one request may take 9/32 of it rather than three quarters.
    pub is_in_cluster: bool,
}

/// What every call shares.
struct Door {
    service: Arc<dyn Service>,
    budgets: Budgets,
    closing: Closing,
}

impl Door {
    /// Gives a call a task of its own, which a shutdown ends in time.
    fn spawn(self: &Arc<Self>, call: impl Future<Output = ()> + Send + 'static) {
        let door = Arc::clone(self);
        tokio::spawn(async move {
            tokio::select! {
                biased;
                () = call => {}
                () = door.closing.after(CALL_GRACE) => {}
            }
        });
    }
}

/// Serves `service` on `listener` until `shutdown` completes, then gives the calls that clients
/// have sent a few seconds to finish. Long scans end sooner, with a status that clients resume from.
pub async fn serve(
    listener: impl Into<Listener>,
    service: Arc<dyn Service>,
    config: Config,
    shutdown: impl Future<Output = ()> + Send,
) -> io::Result<()> {
    let Listener { tcp: listener, tls } = listener.into();
    let door = Arc::new(Door {
        service,
        budgets: Budgets::new(config.request_bytes, config.is_in_cluster),
        closing: Closing::default(),
    });
    let serve = |stream| connection::serve(greet(tls.clone(), stream), Arc::clone(&door));
    let crowd = Crowd::new(config.request_bytes);
    let (mut connections, mut refusals) = (JoinSet::new(), JoinSet::new());
    let mut shutdown = pin!(shutdown);
    let mut last_warning = None;
    loop {
        tokio::select! {
            biased;
            () = &mut shutdown => break,
            Some(_) = connections.join_next() => {}
            Some(_) = refusals.join_next() => {}
            stream = accept(&listener, &mut last_warning), if refusals.len() < REFUSALS_MAX => {
                if connections.len() < crowd.connections_max {
                    connections.spawn(serve(stream));
                } else {
                    warn_seldom(&mut last_warning, &crowd.refusal);
                    refusals.spawn(crowd.refuse(greet(tls.clone(), stream)));
                }
            }
        }
    }
    for stream in close(listener) {
        connections.spawn(serve(stream));
    }
    door.closing.begin();
    while connections.join_next().await.is_some() {}
    Ok(())
}

/// Stops listening, and returns the connections that were queued, which may already carry calls.
fn close(listener: TcpListener) -> Vec<TcpStream> {
    let Ok(listener) = listener.into_std() else { return Vec::new() };
    let adopt = |stream: std::net::TcpStream| {
        stream.set_nonblocking(true).and_then(|()| TcpStream::from_std(stream)).ok()
    };
    // The listener does not block, so the queue ends with an error.
    listener
        .incoming()
        .take(QUEUED_CONNECTIONS_MAX)
        .map_while(Result::ok)
        .filter_map(adopt)
        .collect()
}

/// The next connection. Failures pass, so they are waited out.
async fn accept(listener: &TcpListener, last_warning: &mut Option<Instant>) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((stream, _)) if crowd::tune(&stream).is_ok() => return stream,
            Ok(_) => {}
            Err(error) => {
                warn_seldom(last_warning, error);
                sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

fn warn_seldom(last_warning: &mut Option<Instant>, cause: impl Display) {
    if last_warning.is_none_or(|last| last.elapsed() >= WARNING_INTERVAL) {
        *last_warning = Some(Instant::now());
        tracing::warn!("cannot accept connections for now: {cause}");
    }
}
