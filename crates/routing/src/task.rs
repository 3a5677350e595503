//! Tasks that never outlive their owner.

use std::pin::pin;

use ebla_runtime::Runtime;
use futures_util::future::{self, Either};
use tokio::sync::oneshot;

/// Runs `work` by itself until it ends, or until the receiver of its result is dropped.
pub(crate) fn spawn_owned<T: Send + 'static>(
    runtime: &dyn Runtime,
    work: impl Future<Output = T> + Send + 'static,
) -> oneshot::Receiver<T> {
    let (mut sender, receiver) = oneshot::channel();
    runtime.spawn(Box::pin(async move {
        let result = match future::select(pin!(sender.closed()), pin!(work)).await {
            Either::Left(_) => return,
            Either::Right((result, _)) => result,
        };
        _ = sender.send(result);
    }));
    receiver
}
