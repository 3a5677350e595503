//! A coordinator in memory.

use ebla_model::{Address, Reply};
use tokio::sync::watch;

use crate::{Coordinator, Member, Membership, Roster};

/// The coordinator of nodes that are all in one process, as a node with no etcd is. Clones share it.
#[derive(Clone, Default)]
pub struct InProcess(watch::Sender<Roster>);

struct Seat {
    roster: watch::Sender<Roster>,
    id: u64,
}

impl Coordinator for InProcess {
    fn join(&self, _: u64, member: Member) -> Reply<'_, Box<dyn Membership>> {
        let seat = Seat { roster: self.0.clone(), id: member.id };
        self.0.send_modify(|roster| roster.members.push(member));
        Box::pin(async { Ok(Box::new(seat) as _) })
    }
}

impl Seat {
    fn vacate(&self) {
        self.roster.send_modify(|roster| roster.members.retain(|member| member.id != self.id));
    }
}

impl Membership for Seat {
    fn roster(&self) -> watch::Receiver<Roster> {
        self.roster.subscribe()
    }

    fn confirm(&self) -> Reply<'_, Roster> {
        Box::pin(async { Ok(self.roster.borrow().clone()) })
    }

    fn set_root(&self, node: Address) -> Reply<'_, ()> {
        self.roster.send_modify(|roster| roster.root = Some(node));
        Box::pin(async { Ok(()) })
    }

    fn leave(&self) -> Reply<'_, ()> {
        self.vacate();
        Box::pin(async { Ok(()) })
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.vacate();
    }
}
