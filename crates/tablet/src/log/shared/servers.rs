//! What a shared store says of each server that has ever used it.
//!
//! A server publishes numbered *floors*, which say where its log begins. Two more documents have
//! fixed numbers, and stay for good: one condemns the server, and one retires its log.

use std::collections::BTreeMap;

use ebla_model::{Address, Result};
use ebla_store::{Directory, Series, Store};
use serde::{Deserialize, Serialize};

use crate::ids::ServerId;

/// Ends the server's lease, and allows anyone to seal its log.
pub(in crate::log) const CONDEMNED: u64 = u64::MAX - 1;
/// A last floor, just below the seal: no manifest needs the log any more.
pub(in crate::log) const RETIRED: u64 = u64::MAX;

/// The objects of a log from one number to another, which are one object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(in crate::log) struct Span {
    #[serde(deserialize_with = "crate::bounded::counter")]
    pub(in crate::log) first: u64,
    #[serde(deserialize_with = "crate::bounded::counter")]
    pub(in crate::log) last: u64,
}

impl Span {
    pub(in crate::log) fn single(number: u64) -> Self {
        Self { first: number, last: number }
    }

    pub(in crate::log) fn name(self, server: ServerId) -> String {
        let numbers = [server.0, self.first, self.last];
        Directory::Commits.object(&numbers[..if self.first == self.last { 2 } else { 3 }])
    }
}

/// A log is the objects that are `kept`, and then every number above `floor` up to a seal.
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::log) struct Floor {
    #[serde(deserialize_with = "crate::bounded::counter")]
    pub(in crate::log) floor: u64,
    pub(in crate::log) kept: Vec<Span>,
    /// Where the server is reached.
    pub(in crate::log) address: Option<Address>,
}

/// How far a server is on its way out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    /// It may be serving.
    Trusted,
    /// Its tablets may be taken.
    Condemned,
    /// Its lease has run out, and its log is sealed and no longer needed.
    Retired,
}

pub(in crate::log) fn series(server: &ServerId) -> Series<'_> {
    Series { directory: Directory::Servers, key: std::slice::from_ref(&server.0) }
}

/// Every server. One that starts after this call has begun may be left out.
pub async fn list(store: &Store) -> Result<BTreeMap<ServerId, Standing>> {
    let documents = store.objects.numbered(Directory::Servers, &[]).await?.into_iter();
    let standing = |[server, number]: [u64; 2]| match number {
        RETIRED => (ServerId(server), Standing::Retired),
        CONDEMNED => (ServerId(server), Standing::Condemned),
        _ => (ServerId(server), Standing::Trusted),
    };
    // In order, so each server's highest number is the one that stays.
    Ok(documents.map(standing).collect())
}

/// Where a server that has not been retired says that it is reached.
pub async fn address(store: &Store, server: ServerId) -> Result<Option<Address>> {
    Ok(super::seal::floor(store, server).await?.1.address)
}

/// Lets others take the tablets of `server`. That is safe even if it is alive and well.
pub async fn condemn(store: &Store, server: ServerId) -> Result<()> {
    store.put(&series(&server).name(CONDEMNED), &"condemned").await.map(drop)
}

pub(in crate::log) async fn is_condemned(store: &Store, server: ServerId) -> Result<bool> {
    Ok(store.objects.read(&series(&server).name(CONDEMNED)).await?.is_some())
}
