//! The seam where the paper has Chubby: who is in the cluster, who is master, and where the root
//! tablet is.
//!
//! No data rests on any of it. A paused process outlives its membership, so fencing is the store's
//! job; a [`Coordinator`] only says when to begin it.

#![warn(clippy::disallowed_methods)]

mod in_process;

use ebla_model::{Address, Reply};
use tokio::sync::watch;

pub use in_process::InProcess;

/// One life of one node. A node that has been fenced comes back with a new id.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    /// Random, and so never reused.
    pub id: u64,
    /// Where the others reach it.
    pub address: Address,
}

/// The cluster at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Roster {
    /// In the order in which they joined.
    pub members: Vec<Member>,
    /// The node that serves the root tablet.
    pub root: Option<Address>,
}

impl Roster {
    /// The master, which is the member that has been one for longest.
    pub fn master(&self) -> Option<&Member> {
        self.members.first()
    }
}

/// Lets nodes into a cluster.
pub trait Coordinator: Send + Sync {
    /// Makes `member` one, for as long as it shows signs of life. Refuses if the coordinator
    /// belongs to a database other than `database`.
    fn join(&self, database: u64, member: Member) -> Reply<'_, Box<dyn Membership>>;
}

/// A member's standing. If it lapses, the member joins again by itself, as the youngest. Dropping
/// it only stops the signs of life.
pub trait Membership: Send + Sync {
    /// The roster as last heard. It stands still while the coordinator is out of reach.
    fn roster(&self) -> watch::Receiver<Roster>;

    /// The roster as it is now. For a while after this member had to join again it fails, since
    /// others may be on their way back too.
    fn confirm(&self) -> Reply<'_, Roster>;

    /// Publishes which node serves the root tablet.
    fn set_root(&self, node: Address) -> Reply<'_, ()>;

    /// Ends the membership at once.
    fn leave(&self) -> Reply<'_, ()>;
}
