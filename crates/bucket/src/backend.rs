//! What differs between a cloud's bucket and a shared folder.

use futures_util::future::{self, BoxFuture};
use object_store::ObjectStore;

/// Some of the names that a listing asked for.
pub(crate) struct Page {
    pub(crate) names: Vec<String>,
    /// Where the listing goes on, unless it has ended.
    pub(crate) next: Option<String>,
}

/// The result of one request to a store.
pub(crate) type Request<'a, T> = BoxFuture<'a, object_store::Result<T>>;

/// An [`ObjectStore`], and what that trait leaves out.
pub(crate) trait Backend: Send + Sync {
    /// The store, as an error message should name it.
    fn describe(&self) -> &str;

    fn store(&self) -> &dyn ObjectStore;

    /// What each of the database's keys begins with: nothing, or a path and a slash.
    fn root(&self) -> &str;

    /// One page of the names under the root that begin with `prefix`.
    fn list<'a>(&'a self, prefix: &'a str, from: Option<String>) -> Request<'a, Page>;

    /// Whether a `NotFound` is the store's word on one key, not a sign that the store is gone.
    fn means_absent<'a>(&'a self, not_found: &'a object_store::Error) -> BoxFuture<'a, bool>;

    /// Fails if what was just created may have gone to some other place than the store.
    fn confirm(&self) -> Request<'_, ()> {
        Box::pin(future::ok(()))
    }

    /// Makes durable what is visible in a directory. A bucket shows nothing before it is durable.
    fn sync<'a>(&'a self, _directory: &'a str) -> Request<'a, ()> {
        Box::pin(future::ok(()))
    }
}
