//! `mutate_rows` across nodes, in rounds: share out what is pending, send all shares at once.
//!
//! - In a round, the entries of a row are in one share and in order. An entry is sent again only if
//!   it was refused, and no later entry of its row can have been applied.
//! - No part of a batch is sent until all of it has been checked, by a node or here.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use ebla_model::{
    Address, Context, Error, ErrorKind, Location, Query, Result, RowMutation, RowSet, Schema,
    TableName,
};
use futures_util::future::join_all;

use crate::Router;
use crate::locations::Position;
use crate::locator::consult;
use crate::retry::{Retry, is_unavailable, unavailable};
use crate::router::direct;

/// The entries that go to one node.
#[derive(Default)]
struct Share {
    /// Ascending, once the share is complete.
    indexes: Vec<usize>,
    /// The hints that led here.
    locations: Vec<Arc<Location>>,
}

pub(crate) struct Batch<'a> {
    router: &'a Router,
    context: Context,
    table: &'a TableName,
    entries: &'a [RowMutation],
    /// How each entry's last attempt ended.
    outcomes: Vec<Result<()>>,
    /// The entries to send in the next round.
    pending: Vec<usize>,
    is_checked: bool,
    /// Whether a node has answered entry by entry. If none does, the call fails as a whole.
    is_answered: bool,
    retry: Retry,
}

impl<'a> Batch<'a> {
    pub(crate) fn new(
        router: &'a Router,
        context: &Context,
        table: &'a TableName,
        entries: &'a [RowMutation],
    ) -> Self {
        Self {
            router,
            context: direct(context),
            table,
            entries,
            outcomes: vec![Ok(()); entries.len()],
            pending: (0..entries.len()).collect(),
            is_checked: false,
            is_answered: false,
            retry: router.retry(context),
        }
    }

    pub(crate) async fn apply(mut self) -> Result<Vec<Result<()>>> {
        while let Err(cause) = self.round().await {
            if let Err(error) = self.retry.pause(self.router.runtime(), cause).await {
                if self.pending.len() == self.entries.len() && !self.is_answered {
                    return Err(error);
                }
                self.pending.iter().for_each(|&index| self.outcomes[index] = Err(error.clone()));
                break;
            }
        }
        self.common_failure().cloned().map_or(Ok(self.outcomes), Err)
    }

    /// The error of the whole call, if every share has failed as a whole and in the same way.
    fn common_failure(&self) -> Option<&Error> {
        let first = self.outcomes.first().filter(|_| !self.is_answered)?.as_ref().err()?;
        let is_alike = |it: &Result<()>| it.as_ref().is_err_and(|it| it.kind() == first.kind());
        self.outcomes.iter().all(is_alike).then_some(first)
    }

    /// Sends what is pending. An error is the reason why some of it still is.
    async fn round(&mut self) -> Result<()> {
        let (shares, unlocated) = self.share_out().await?;
        let is_whole = shares.len() == 1 && unlocated.is_empty();
        if !is_whole && !self.is_checked {
            Box::pin(self.check()).await?;
            self.is_checked = true;
        }
        let replies = join_all(shares.iter().map(|(node, share)| self.send(node, share))).await;
        self.pending = unlocated;
        let mut rejected = Vec::new();
        for (share, reply) in shares.values().zip(replies) {
            if self.is_checked && reply.as_ref().is_err_and(is_invalid) {
                rejected.push(share);
            }
            self.record(share, reply);
        }
        if !rejected.is_empty() {
            Box::pin(self.sort_out(&rejected)).await;
        }
        self.pending.last().map_or(Ok(()), |&index| self.outcomes[index].clone())
    }

    /// The pending entries by node, and those that have none for now.
    async fn share_out(&mut self) -> Result<(BTreeMap<Address, Share>, Vec<usize>)> {
        let (entries, locator) = (self.entries, &self.router.0.locator);
        let (mut shares, mut unlocated) = (BTreeMap::<_, Share>::new(), Vec::new());
        // In order of key, each tablet is located once, so a row cannot get two different hints.
        self.pending.sort_unstable_by_key(|&index| (&entries[index].key, index));
        let mut rest = &self.pending[..];
        let mut gap: Option<Error> = None;
        while let Some(&first) = rest.first() {
            let key = &entries[first].key;
            let at = Position::At(key);
            let location = match gap.take() {
                // The lookup that found the gap has brought in the tablets after it.
                Some(cause) => locator.cached(self.table, at).ok_or(cause),
                None => locator.locate(&self.context, self.table, at, &mut self.retry).await,
            };
            let count = rest.partition_point(|&index| match &location {
                Ok(location) => !location.range.ends_by(&entries[index].key),
                Err(_) => entries[index].key == key,
            });
            let (taken, others) = rest.split_at(count);
            rest = others;
            match location {
                Ok(location) => {
                    let share = shares.entry(location.node.clone()).or_default();
                    share.indexes.extend(taken);
                    share.locations.push(location);
                }
                Err(cause) if is_unavailable(&cause) => {
                    taken.iter().for_each(|&index| self.outcomes[index] = Err(cause.clone()));
                    unlocated.extend(taken);
                    gap = Some(cause);
                }
                Err(error) => return Err(error),
            }
        }
        shares.values_mut().for_each(|share| share.indexes.sort_unstable());
        Ok((shares, unlocated))
    }

    /// Fails as one machine would fail the whole batch. Faults of one entry are left to its node.
    async fn check(&mut self) -> Result<()> {
        let (router, table) = (self.router, self.table);
        if let Some(schema) = router.0.schemas.get(table, router.runtime().now())
            && !schema.disabled
            && self.check_by(&schema).is_ok_and(|outcomes| outcomes.iter().all(Result::is_ok))
        {
            return Ok(());
        }
        let schema = self.fetch_schema().await?;
        if schema.disabled {
            router.check_read(&self.context, table, &Query::new(RowSet::default())).await?;
        }
        self.check_by(&schema).map(drop)
    }

    fn check_by(&self, schema: &Schema) -> Result<Vec<Result<()>>> {
        RowMutation::check_batch(self.entries, schema, &self.context.writable)
    }

    async fn fetch_schema(&mut self) -> Result<Arc<Schema>> {
        let (router, table, asked) = (self.router, self.table, self.router.runtime().now());
        let fetch = async |context| router.0.config.directory.schema(&context, table).await;
        let schema =
            consult(router.runtime(), &self.context, table, &mut self.retry, fetch).await?;
        router.0.schemas.insert(table, schema.clone(), asked);
        Ok(schema)
    }

    /// Deals with shares that were found malformed after the check here, as the schema has changed.
    ///
    /// If nothing was applied, the call fails as a whole, and names the entry by its place in the
    /// batch. Otherwise it is too late for that, and only the entries at fault fail.
    async fn sort_out(&mut self, rejected: &[&Share]) {
        let Ok(schema) = self.fetch_schema().await else { return };
        let Err(error) = self.check_by(&schema) else { return };
        if !self.is_answered && !self.outcomes.iter().any(may_have_applied) {
            self.pending.clear();
            return self.outcomes.fill(Err(error));
        }
        for &index in rejected.iter().flat_map(|share| &share.indexes) {
            self.outcomes[index] = self.entries[index].check(&schema, &self.context.writable);
            if self.outcomes[index].is_ok() {
                self.outcomes[index] = Err(unavailable("the table's schema has just changed"));
                self.pending.push(index);
            }
        }
    }

    async fn send(&self, node: &Address, share: &Share) -> Result<Vec<Result<()>>> {
        let link = self.router.0.peers.link(node).await?;
        let entries = share.indexes.iter().map(|&index| self.entries[index].clone()).collect();
        let reply = link.service().mutate_rows(&self.context, self.table, entries);
        let outcomes = link.watch(reply).await?;
        if outcomes.len() != share.indexes.len() {
            let (answered, sent) = (outcomes.len(), share.indexes.len());
            let message = format!("{node} answered for {answered} entries of {sent}");
            return Err(Error::new(ErrorKind::Unknown, message));
        }
        Ok(outcomes)
    }

    /// Notes a share's outcomes, and which of its entries are to be sent again.
    fn record(&mut self, share: &Share, reply: Result<Vec<Result<()>>>) {
        if reply.is_ok() {
            (self.is_checked, self.is_answered) = (true, true);
        }
        let outcomes = reply.unwrap_or_else(|error| vec![Err(error); share.indexes.len()]);
        let is_refused = |outcome: &Result<()>| outcome.as_ref().is_err_and(is_unavailable);
        if outcomes.iter().any(is_refused) {
            let (mut settled_rows, mut refused_rows) = (BTreeSet::new(), BTreeSet::new());
            for (&index, outcome) in share.indexes.iter().zip(&outcomes).rev() {
                let key = &self.entries[index].key;
                if may_have_applied(outcome) {
                    settled_rows.insert(key);
                } else if is_refused(outcome) && !settled_rows.contains(key) {
                    refused_rows.insert(key);
                    self.pending.push(index);
                }
            }
            for Location { range, node } in share.locations.iter().map(Arc::as_ref) {
                let first = refused_rows.range::<&Bytes, _>(&range.start..).next();
                if first.is_some_and(|key| range.contains(key)) {
                    self.router.0.locator.forget(self.table, range, node);
                }
            }
        }
        share.indexes.iter().zip(outcomes).for_each(|(&index, it)| self.outcomes[index] = it);
    }
}

fn may_have_applied(outcome: &Result<()>) -> bool {
    let kind = outcome.as_ref().err().map(Error::kind);
    matches!(kind, None | Some(ErrorKind::Unknown | ErrorKind::DeadlineExceeded))
}

fn is_invalid(error: &Error) -> bool {
    error.kind() == ErrorKind::InvalidArgument
}
