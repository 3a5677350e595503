//! A client's contact with its cluster: the nodes that it knows of, and one that answers.
//!
//! No node is special. The list is renewed from whichever answers, so the client outlives every
//! node that it began with.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use ebla_model::{
    Address, Context, Error, ErrorKind, Location, Reply, Result, Schema, Service, TableName,
};
use ebla_runtime::Runtime;
use futures_util::StreamExt;
use futures_util::future::{self, Either};
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;

use crate::retry::{repeatable, unavailable};
use crate::router::direct;
use crate::{Directory, Network};

/// How long a node may be silent before another is asked as well.
const SILENCE_MAX: Duration = Duration::from_millis(250);
/// How long one search for a node that answers may take.
const SEARCH_MAX: Duration = Duration::from_secs(1);

/// A node that has answered.
#[derive(Clone)]
pub(super) struct Contact {
    pub(super) address: Address,
    service: Arc<dyn Service>,
}

struct State {
    /// The master first.
    known: Vec<Address>,
    contact: Option<Contact>,
}

pub(super) struct Members {
    runtime: Arc<dyn Runtime>,
    network: Arc<dyn Network>,
    /// The last resort: its address may be a name that leads to new nodes.
    seed: Arc<dyn Service>,
    state: Mutex<State>,
}

impl Members {
    pub(super) fn new(
        runtime: Arc<dyn Runtime>,
        network: Arc<dyn Network>,
        seed: Arc<dyn Service>,
        known: Vec<Address>,
    ) -> Self {
        Self { runtime, network, seed, state: Mutex::new(State { known, contact: None }) }
    }

    /// A node that answers now, and the members as it tells them.
    pub(super) async fn renew(&self) -> Result<(Contact, Vec<Address>)> {
        let found = self.search().await;
        if found.is_err()
            && let Some(Ok(members)) =
                self.runtime.within(SILENCE_MAX, self.seed.members(&Context::default())).await
            && !members.is_empty()
        {
            self.state.lock().known = members;
        }
        found
    }

    /// As [`Self::renew`], but only until the deadline of a call.
    pub(super) async fn find_contact(&self, context: &Context) -> Result<Contact> {
        let now = self.runtime.now();
        let left = context.deadline.map_or(SEARCH_MAX * 2, |it| it.saturating_duration_since(now));
        let found = self.runtime.within(left, self.renew()).await;
        Ok(found.ok_or_else(|| unavailable("no node of the cluster answered in time"))??.0)
    }

    /// Asks the known nodes for the members, one more whenever one fails or all are silent.
    pub(super) async fn search(&self) -> Result<(Contact, Vec<Address>)> {
        let mut cause = unavailable("none answers");
        let race = async {
            let (mut candidates, mut asked) = (self.candidates(), FuturesUnordered::new());
            loop {
                asked.extend(candidates.pop().map(|address| self.probe(address)));
                match self.runtime.within(SILENCE_MAX, asked.next()).await {
                    Some(Some(Ok(found))) => return Some(found),
                    Some(Some(Err(error))) => cause = error,
                    Some(None) => return None,
                    None => {}
                }
            }
        };
        let found = self.runtime.within(SEARCH_MAX, race).await.flatten();
        let (contact, members) = found.ok_or_else(|| match cause.kind() {
            ErrorKind::Unauthenticated => cause,
            _ => unavailable(format!("no node of the cluster is in reach: {cause}")),
        })?;
        *self.state.lock() = State { known: members.clone(), contact: Some(contact.clone()) };
        Ok((contact, members))
    }

    /// The nodes to ask, the best last: the contact, then others from a random one on, and the
    /// master only after them, since it has other work.
    fn candidates(&self) -> Vec<Address> {
        let state = self.state.lock();
        let mut candidates = state.known.clone();
        if let Some(others) = candidates.get_mut(1..).filter(|others| !others.is_empty()) {
            others.rotate_left(self.runtime.random() as usize % others.len());
            others.sort_by_key(|address| state.contact_at(address).is_some());
        }
        candidates
    }

    async fn probe(&self, address: Address) -> Result<(Contact, Vec<Address>)> {
        let connected = self.state.lock().contact_at(&address).map(|it| it.service.clone());
        let service = connected.map_or_else(|| self.network.peer(&address), Ok)?;
        // Direct, so that the connection itself does not keep trying a node that is dead.
        let members = service.members(&direct(&Context::default())).await?;
        if members.is_empty() {
            return Err(unavailable(format!("{address} is in no cluster")));
        }
        Ok((Contact { address, service }, members))
    }

    /// Has the next call look for a contact anew, if the fault may lie with the one at `address`.
    pub(super) fn note_failure(&self, address: &Address, error: &Error) {
        if matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::DeadlineExceeded) {
            self.state.lock().contact.take_if(|contact| contact.address == *address);
        }
    }

    /// One attempt at a call that changes nothing, and that any node can answer.
    pub(super) async fn ask<T, F: Future<Output = Result<T>>>(
        &self,
        context: &Context,
        call: impl FnOnce(Arc<dyn Service>) -> F,
    ) -> Result<T> {
        let contact = self.state.lock().contact.clone();
        let Contact { address, service } = match contact {
            Some(contact) => contact,
            None => self.find_contact(context).await?,
        };
        let outcome = match future::select(pin!(call(service)), pin!(self.lose(&address))).await {
            Either::Left((outcome, _)) => outcome.map_err(repeatable),
            Either::Right(_) => Err(unavailable(format!("{address} does not answer"))),
        };
        outcome.inspect_err(|error| self.note_failure(&address, error))
    }

    /// Ends once `address` is silent. A node that is only slow still tells its members promptly.
    async fn lose(&self, address: &Address) {
        loop {
            self.runtime.sleep(SILENCE_MAX).await;
            let answer = self.runtime.within(SILENCE_MAX * 2, self.probe(address.clone())).await;
            if !matches!(answer, Some(Ok(_))) {
                return;
            }
        }
    }
}

impl State {
    fn contact_at(&self, address: &Address) -> Option<&Contact> {
        self.contact.as_ref().filter(|contact| contact.address == *address)
    }
}

impl Directory for Members {
    fn locate<'a>(
        &'a self,
        context: &'a Context,
        table: &'a TableName,
        key: Option<Bytes>,
    ) -> Reply<'a, Vec<Location>> {
        Box::pin(async move {
            let answer =
                self.ask(context, async |node| node.locate(context, table, key).await).await?;
            // Tablets may move to new nodes, and the old ones leave, before the list is renewed.
            let known = &mut self.state.lock().known;
            for Location { node, .. } in &answer {
                if !known.contains(node) {
                    known.push(node.clone());
                }
            }
            Ok(answer)
        })
    }

    fn members<'a>(&'a self) -> Reply<'a, Vec<Address>> {
        Box::pin(async { Ok(self.renew().await?.1) })
    }

    fn schema<'a>(&'a self, context: &'a Context, table: &'a TableName) -> Reply<'a, Arc<Schema>> {
        Box::pin(self.ask(context, async |node| node.schema(context, table).await))
    }
}
