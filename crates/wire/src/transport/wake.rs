//! Keeps a connection's task from waking itself through the scheduler.
//!
//! Queueing a reply makes the HTTP/2 library wake the very task that queued it. The scheduler takes
//! that for a yield and rouses a second thread, which costs more than the request did.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::AcqRel;
use std::task::{Context, Poll, Wake, Waker};

use futures_util::task::AtomicWaker;

/// A task that is still busy after this many polls in a row gives way to others.
const POLLS_MAX: usize = 2;
const POLLING: u8 = 1;
const WOKEN: u8 = 2;

#[derive(Default)]
struct Relay {
    state: AtomicU8,
    task: AtomicWaker,
}

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.state.fetch_or(WOKEN, AcqRel) & POLLING == 0 {
            self.task.wake();
        }
    }
}

/// Like [`poll_fn`], but a wake that comes during a poll is answered on the spot, by another poll.
pub(super) fn absorbing_own_wakes<T>(
    mut poll: impl FnMut(&mut Context<'_>) -> Poll<T>,
) -> impl Future<Output = T> {
    let relay = Arc::new(Relay::default());
    let waker = Waker::from(Arc::clone(&relay));
    poll_fn(move |task| {
        relay.task.register(task.waker());
        for _ in 0..POLLS_MAX {
            relay.state.swap(POLLING, AcqRel);
            let outcome = poll(&mut Context::from_waker(&waker));
            if relay.state.swap(0, AcqRel) & WOKEN == 0 || outcome.is_ready() {
                return outcome;
            }
        }
        task.waker().wake_by_ref();
        Poll::Pending
    })
}
