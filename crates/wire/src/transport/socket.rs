//! A byte stream that spends one system call on many HTTP/2 frames.
//!
//! The HTTP/2 library flushes after every sizeable frame and reads 8 KiB at a time. A [`Socket`]
//! ignores those flushes: [`Socket::drive`] runs a connection in turns, and sends at the end of
//! each. A turn also reads only so much, so that what has arrived is dealt with before more is
//! buffered. Between turns it keeps only the buffers that are in use, so an idle one has none.

use std::cell::RefCell;
use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};

use super::wake::absorbing_own_wakes;

const TURN_READ_BYTES: usize = 256 << 10;
/// A write that would overfill its buffer goes out at once, without a copy.
const BUFFER_BYTES: usize = 96 << 10;
/// One to read into and one to write from.
const SPARES_MAX: usize = 2;

thread_local! {
    static SPARES: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

/// Gives `buffer` its memory, if it has none.
fn equip(buffer: &mut Vec<u8>) {
    if buffer.capacity() == 0 {
        let spare = SPARES.with_borrow_mut(Vec::pop);
        *buffer = spare.unwrap_or_else(|| Vec::with_capacity(BUFFER_BYTES));
    }
}

/// Passes the memory of `buffer` on to whichever connection this thread serves next.
fn release(buffer: &mut Vec<u8>) {
    let mut spare = std::mem::take(buffer);
    spare.clear();
    if spare.capacity() > 0 {
        SPARES
            .with_borrow_mut(|spares| spares.extend((spares.len() < SPARES_MAX).then_some(spare)));
    }
}

/// A handle to the stream: one clone goes to the HTTP/2 library, and its driver keeps another.
pub struct Socket<Io>(Arc<Mutex<Buffered<Io>>>);

struct Buffered<Io> {
    io: Io,
    received: Vec<u8>,
    /// How much of `received` the library has had.
    taken: usize,
    unsent: Vec<u8>,
    turn_read_bytes: usize,
    has_read: bool,
}

impl<Io> Clone for Socket<Io> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<Io: AsyncRead + AsyncWrite + Unpin> Socket<Io> {
    /// Wraps `io`.
    pub fn new(io: Io) -> Self {
        let (received, unsent) = Default::default();
        let buffered =
            Buffered { io, received, taken: 0, unsent, turn_read_bytes: 0, has_read: false };
        Self(Arc::new(Mutex::new(buffered)))
    }

    /// Runs `work`, the only user of the stream, with each poll of it as one turn.
    pub async fn drive<T>(&self, work: impl Future<Output = T>) -> io::Result<T> {
        let mut work = pin!(work);
        absorbing_own_wakes(|context| {
            if let Poll::Ready(outcome) = work.as_mut().poll(context) {
                return Poll::Ready(Ok(outcome));
            }
            let mut socket = self.0.lock();
            if std::mem::take(&mut socket.turn_read_bytes) >= TURN_READ_BYTES {
                context.waker().wake_by_ref();
            }
            ready!(socket.poll_send(context))?;
            Poll::Pending
        })
        .await
    }

    /// Whether the peer is yet to take some of what was written.
    pub fn has_unsent(&self) -> bool {
        !self.0.lock().unsent.is_empty()
    }

    /// Whether anything has arrived since this was last asked.
    pub fn take_has_read(&self) -> bool {
        std::mem::take(&mut self.0.lock().has_read)
    }
}

impl<Io: AsyncRead + AsyncWrite + Unpin> Buffered<Io> {
    fn poll_receive(
        &mut self,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.received.is_empty() {
            if buffer.remaining() >= BUFFER_BYTES {
                return Pin::new(&mut self.io).poll_read(context, buffer);
            }
            equip(&mut self.received);
            let read = pin!(self.io.read_buf(&mut self.received)).poll(context);
            if self.received.is_empty() {
                release(&mut self.received);
                return read.map_ok(drop);
            }
        }
        let end = self.received.len().min(self.taken + buffer.remaining());
        buffer.put_slice(&self.received[self.taken..end]);
        self.taken = end;
        if end == self.received.len() {
            self.taken = 0;
            release(&mut self.received);
        }
        Poll::Ready(Ok(()))
    }

    fn poll_send(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.unsent.is_empty() {
            ready!(self.poll_send_before(context, &[]))?;
        }
        release(&mut self.unsent);
        Pin::new(&mut self.io).poll_flush(context)
    }

    /// Writes the buffer and then `more` in one call, and returns how much of `more` went.
    fn poll_send_before(
        &mut self,
        context: &mut Context<'_>,
        more: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let part = |index| more.get(index).copied().unwrap_or(IoSlice::new(&[]));
        let parts = [IoSlice::new(&self.unsent), part(0), part(1)];
        let written = ready!(Pin::new(&mut self.io).poll_write_vectored(context, &parts))?;
        if written == 0 {
            return Poll::Ready(Err(io::ErrorKind::WriteZero.into()));
        }
        let buffered = written.min(self.unsent.len());
        self.unsent.drain(..buffered);
        Poll::Ready(Ok(written - buffered))
    }
}

impl<Io: AsyncRead + AsyncWrite + Unpin> AsyncRead for Socket<Io> {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let mut socket = self.0.lock();
        if socket.turn_read_bytes >= TURN_READ_BYTES {
            return Poll::Pending;
        }
        let before = buffer.filled().len();
        ready!(socket.poll_receive(context, buffer))?;
        socket.turn_read_bytes += buffer.filled().len() - before;
        socket.has_read = true;
        Poll::Ready(Ok(()))
    }
}

impl<Io: AsyncRead + AsyncWrite + Unpin> AsyncWrite for Socket<Io> {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let mut socket = self.0.lock();
        let bytes = parts.iter().map(|part| part.len()).sum();
        while socket.unsent.len() + bytes > BUFFER_BYTES {
            let written = ready!(socket.poll_send_before(context, parts))?;
            if written > 0 {
                return Poll::Ready(Ok(written));
            }
        }
        equip(&mut socket.unsent);
        parts.iter().for_each(|part| socket.unsent.extend_from_slice(part));
        Poll::Ready(Ok(bytes))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut socket = self.0.lock();
        ready!(socket.poll_send(context))?;
        Pin::new(&mut socket.io).poll_shutdown(context)
    }
}
