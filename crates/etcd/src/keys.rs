//! What Ebla keeps in etcd. All of it is text, and all can be made again by the running nodes.
//!
//! | Key | Value | Lasts |
//! |---|---|---|
//! | `/ebla/database` | the database's id, in hexadecimal | for good |
//! | `/ebla/members/ID` | the member's address | as long as its lease |
//! | `/ebla/root` | the address of the root tablet's node | until replaced |

use std::collections::BTreeMap;

use ebla_coordinator::{Member, Roster};
use ebla_model::{Address, Result};

use crate::client::{Client, Watch};
use crate::messages::{Event, KeyValue, Put};

pub(crate) const PREFIX: &str = "/ebla/";
/// The first key past all that begin with [`PREFIX`].
const PREFIX_END: &str = "/ebla0";
const DATABASE: &str = "/ebla/database";
const MEMBERS: &str = "/ebla/members/";
const ROOT: &str = "/ebla/root";

pub(crate) fn database(id: u64) -> Put {
    Put { key: DATABASE.into(), value: format!("{id:016x}"), lease: 0 }
}

pub(crate) fn member(member: &Member) -> Put {
    let key = format!("{MEMBERS}{:016x}", member.id);
    Put { key, value: member.address.to_string(), lease: 0 }
}

pub(crate) fn root(node: &Address) -> Put {
    Put { key: ROOT.into(), value: node.to_string(), lease: 0 }
}

/// A copy of Ebla's keys.
pub(crate) struct Keys {
    entries: BTreeMap<Vec<u8>, KeyValue>,
    read_at_revision: i64,
}

impl Keys {
    pub(crate) async fn read(client: &Client) -> Result<Self> {
        let reply = client.range(PREFIX, PREFIX_END).await?;
        let entries = reply.entries.into_iter().map(|entry| (entry.key.clone(), entry)).collect();
        Ok(Self { entries, read_at_revision: reply.header.revision })
    }

    /// The changes since the keys were read.
    pub(crate) async fn watch<'a>(&self, client: &'a Client) -> Result<Watch<'a>> {
        client.watch(PREFIX, PREFIX_END, self.read_at_revision).await
    }

    pub(crate) fn apply(&mut self, events: Vec<Event>) {
        for Event { is_delete, entry } in events {
            if is_delete {
                self.entries.remove(&entry.key);
            } else {
                self.entries.insert(entry.key.clone(), entry);
            }
        }
    }

    pub(crate) fn holds(&self, put: &Put) -> bool {
        self.entries.get(put.key.as_bytes()).is_some_and(|it| it.value == put.value.as_bytes())
    }

    /// Passes over keys that it does not know, which a newer version may have put.
    pub(crate) fn roster(&self) -> Roster {
        let address = |entry: &KeyValue| str::from_utf8(&entry.value).ok().map(Address::from);
        let member = |entry: &KeyValue| {
            let id = str::from_utf8(&entry.key).ok()?.strip_prefix(MEMBERS)?;
            Some(Member { id: u64::from_str_radix(id, 16).ok()?, address: address(entry)? })
        };
        let mut oldest_first: Vec<_> = self.entries.values().collect();
        oldest_first.sort_by_key(|entry| entry.create_revision);
        Roster {
            members: oldest_first.into_iter().filter_map(member).collect(),
            root: self.entries.get(ROOT.as_bytes()).and_then(address),
        }
    }
}
