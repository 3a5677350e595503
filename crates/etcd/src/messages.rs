//! The part of etcd's v3 protocol that Ebla speaks, by field number.
//!
//! Fields that are left out are skipped when read. A `oneof` is written as optional fields, which
//! is the same on the wire.

use prost::Message;

#[derive(Clone, Message)]
pub(crate) struct Header {
    #[prost(int64, tag = 3)]
    pub(crate) revision: i64,
}

#[derive(Clone, Message)]
pub(crate) struct KeyValue {
    #[prost(bytes, tag = 1)]
    pub(crate) key: Vec<u8>,
    #[prost(int64, tag = 2)]
    pub(crate) create_revision: i64,
    #[prost(bytes, tag = 5)]
    pub(crate) value: Vec<u8>,
}

#[derive(Clone, Message)]
pub(crate) struct RangeRequest {
    #[prost(string, tag = 1)]
    pub(crate) start: String,
    #[prost(string, tag = 2)]
    pub(crate) end: String,
}

#[derive(Clone, Message)]
pub(crate) struct RangeResponse {
    #[prost(message, required, tag = 1)]
    pub(crate) header: Header,
    #[prost(message, repeated, tag = 2)]
    pub(crate) entries: Vec<KeyValue>,
}

#[derive(Clone, Message)]
pub(crate) struct Put {
    #[prost(string, tag = 1)]
    pub(crate) key: String,
    #[prost(string, tag = 2)]
    pub(crate) value: String,
    /// Zero for none.
    #[prost(int64, tag = 3)]
    pub(crate) lease: i64,
}

#[derive(Clone, Message)]
pub(crate) struct Operation {
    #[prost(message, required, tag = 2)]
    pub(crate) put: Put,
}

/// A test for equality, which is the default among etcd's comparisons.
#[derive(Clone, Message)]
pub(crate) struct Condition {
    #[prost(int32, tag = 2)]
    target: i32,
    #[prost(string, tag = 3)]
    key: String,
    #[prost(int64, optional, tag = 5)]
    create_revision: Option<i64>,
    #[prost(string, optional, tag = 7)]
    value: Option<String>,
}

impl Condition {
    const TARGET_CREATE_REVISION: i32 = 1;
    const TARGET_VALUE: i32 = 3;

    pub(crate) fn is_absent(key: String) -> Self {
        Self { target: Self::TARGET_CREATE_REVISION, key, create_revision: Some(0), value: None }
    }

    /// Holds if `entry` has been put.
    pub(crate) fn holds(entry: Put) -> Self {
        let Put { key, value, .. } = entry;
        Self { target: Self::TARGET_VALUE, key, create_revision: None, value: Some(value) }
    }
}

#[derive(Clone, Message)]
pub(crate) struct TxnRequest {
    #[prost(message, required, tag = 1)]
    pub(crate) condition: Condition,
    #[prost(message, repeated, tag = 2)]
    pub(crate) then: Vec<Operation>,
}

#[derive(Clone, Message)]
pub(crate) struct TxnResponse {
    #[prost(bool, tag = 2)]
    pub(crate) succeeded: bool,
}

#[derive(Clone, Message)]
pub(crate) struct WatchRequest {
    #[prost(message, required, tag = 1)]
    pub(crate) create: WatchCreate,
}

#[derive(Clone, Message)]
pub(crate) struct WatchCreate {
    #[prost(string, tag = 1)]
    pub(crate) start: String,
    #[prost(string, tag = 2)]
    pub(crate) end: String,
    #[prost(int64, tag = 3)]
    pub(crate) start_revision: i64,
}

#[derive(Clone, Message)]
pub(crate) struct WatchResponse {
    /// Set also when the revisions asked for have been compacted away.
    #[prost(bool, tag = 4)]
    pub(crate) canceled: bool,
    #[prost(message, repeated, tag = 11)]
    pub(crate) events: Vec<Event>,
}

#[derive(Clone, Message)]
pub(crate) struct Event {
    /// An enumeration of two: put and delete.
    #[prost(bool, tag = 1)]
    pub(crate) is_delete: bool,
    #[prost(message, required, tag = 2)]
    pub(crate) entry: KeyValue,
}

#[derive(Clone, Message)]
pub(crate) struct GrantRequest {
    #[prost(int64, tag = 1)]
    pub(crate) seconds: i64,
}

/// Asks to renew a lease, or to revoke it.
#[derive(Clone, Message)]
pub(crate) struct LeaseRequest {
    #[prost(int64, tag = 1)]
    pub(crate) id: i64,
}

/// Answers a grant or a renewal.
#[derive(Clone, Message)]
pub(crate) struct LeaseResponse {
    #[prost(int64, tag = 2)]
    pub(crate) id: i64,
    /// Not positive if the lease is gone.
    #[prost(int64, tag = 3)]
    pub(crate) seconds: i64,
}

#[derive(Message)]
#[prost(skip_debug)]
pub(crate) struct LoginRequest {
    #[prost(string, tag = 1)]
    pub(crate) name: String,
    #[prost(string, tag = 2)]
    pub(crate) password: String,
}

#[derive(Message)]
#[prost(skip_debug)]
pub(crate) struct LoginResponse {
    #[prost(string, tag = 2)]
    pub(crate) token: String,
}
