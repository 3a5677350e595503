//! A large object on its way: one PUT if it fits a part, and else parts, a few at a time.
//!
//! Invariant: an upload holds one part more than it has in flight, and one that does not finish
//! takes its parts out of the store again, as far as the store can be reached.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;

use ebla_model::{Reply, Result};
use ebla_store::Upload;
use object_store::{MultipartUpload, PutPayload, PutPayloadMut};
use parking_lot::Mutex;
use tokio::task::JoinHandle;

use crate::cache::Copy;
use crate::client::{Client, LONG_REQUEST_LIMIT, limit, within};
use crate::threads;

/// S3 takes no smaller part but the last.
const PART_BYTES_MIN: usize = 5 << 20;
/// A part is made of blocks, so that a small object does not take a whole part's memory.
const BLOCK_BYTES: usize = 256 << 10;

pub(crate) struct Uploader {
    client: Arc<Client>,
    name: Arc<str>,
    part_bytes: usize,
    in_flight_max: usize,
    part: PutPayloadMut,
    in_flight: VecDeque<JoinHandle<object_store::Result<()>>>,
    /// From the first part until the last. The mutex is never locked; it only lets this be shared.
    parts: Option<Mutex<Box<dyn MultipartUpload>>>,
    copy: Option<Copy>,
}

impl Uploader {
    /// `piece_bytes` tells how much memory the server has to spare.
    pub(crate) fn new(
        client: Arc<Client>,
        name: &str,
        piece_bytes: usize,
        copy: Option<Copy>,
    ) -> Self {
        Self {
            client,
            name: name.into(),
            part_bytes: PART_BYTES_MIN.max(2 * piece_bytes),
            in_flight_max: (piece_bytes >> 20).clamp(1, 3),
            part: PutPayloadMut::new().with_block_size(BLOCK_BYTES),
            in_flight: VecDeque::new(),
            parts: None,
            copy,
        }
    }

    fn take_part(&mut self) -> PutPayload {
        mem::replace(&mut self.part, PutPayloadMut::new().with_block_size(BLOCK_BYTES)).freeze()
    }

    async fn send_part(&mut self) -> Result<()> {
        self.wait_for_all_but(self.in_flight_max - 1).await?;
        let part = self.take_part();
        let parts = match &mut self.parts {
            Some(parts) => parts,
            none => {
                let (client, name) = (self.client.clone(), self.name.clone());
                let begun = threads::run(async move { client.begin_parts(&name).await });
                none.insert(Mutex::new(begun.await?))
            }
        };
        let limit = limit(part.content_length() as u64);
        let sending = within(limit, parts.get_mut().put_part(part));
        self.in_flight.push_back(threads::handle().spawn(sending));
        Ok(())
    }

    async fn wait_for_all_but(&mut self, left: usize) -> Result<()> {
        while self.in_flight.len() > left
            && let Some(oldest) = self.in_flight.pop_front()
        {
            let sent = threads::outcome(oldest).await;
            sent.map_err(|error| self.client.failure("write", &self.name, &error))?;
        }
        Ok(())
    }

    async fn complete(mut self: Box<Self>) -> Result<()> {
        if self.parts.is_some() {
            self.send_part().await?;
            self.wait_for_all_but(0).await?;
        }
        let whole = self.take_part();
        match &mut self.parts {
            None => self.client.put(&self.name, whole).await?,
            Some(parts) => {
                let joined = within(LONG_REQUEST_LIMIT, parts.get_mut().complete()).await;
                joined.map_err(|error| self.client.failure("write", &self.name, &error))?;
                self.parts = None;
            }
        }
        if let Some(copy) = self.copy.take() {
            copy.keep().await;
        }
        Ok(())
    }
}

impl Upload for Uploader {
    fn write<'a>(&'a mut self, mut bytes: &'a [u8]) -> Reply<'a, ()> {
        Box::pin(async move {
            if let Some(copy) = &mut self.copy {
                copy.write(bytes).await;
            }
            while !bytes.is_empty() {
                // A full part waits for the next byte, so the last one is never empty.
                if self.part.content_length() == self.part_bytes {
                    self.send_part().await?;
                }
                let room = self.part_bytes - self.part.content_length();
                let (fitting, rest) = bytes.split_at(bytes.len().min(room));
                self.part.extend_from_slice(fitting);
                bytes = rest;
            }
            Ok(())
        })
    }

    fn finish(self: Box<Self>) -> Reply<'static, ()> {
        Box::pin(threads::run(self.complete()))
    }
}

impl Drop for Uploader {
    fn drop(&mut self) {
        let Some(parts) = self.parts.take() else { return };
        let in_flight = mem::take(&mut self.in_flight);
        threads::handle().spawn(async move {
            // A part that arrived after the abort would stay.
            futures_util::future::join_all(in_flight).await;
            _ = within(LONG_REQUEST_LIMIT, parts.into_inner().abort()).await;
        });
    }
}
