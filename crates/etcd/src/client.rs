//! Calls to one etcd server, over one connection.
//!
//! Every call but the wait for a watch's next event ends within a bounded time. Every failure
//! names the server.

use std::sync::Arc;
use std::time::Duration;

use ebla_model::{Error, ErrorKind, Result};
use http::uri::PathAndQuery;
use parking_lot::Mutex;
use prost::Message;
use tonic::client::Grpc;
use tonic::metadata::{AsciiMetadataValue, MetadataValue};
use tonic::transport::Channel;
use tonic::{Code, Request, Status, Streaming};
use tonic_prost::ProstCodec;

use crate::messages::{
    Condition, Event, GrantRequest, LeaseRequest, LeaseResponse, LoginRequest, LoginResponse,
    Operation, Put, RangeRequest, RangeResponse, TxnRequest, TxnResponse, WatchCreate,
    WatchRequest, WatchResponse,
};
use crate::security::{Server, User};

/// Long enough for etcd to sync a slow disk.
const CALL_TIME_MAX: Duration = Duration::from_secs(2);

/// Clones share the connection, which is made at the first call.
#[derive(Clone)]
pub(crate) struct Client {
    server: Server,
    channel: Channel,
    /// What etcd gave for the user's password, until it takes that no longer.
    pass: Arc<Mutex<Option<AsciiMetadataValue>>>,
}

/// The changes to a range of keys, in order and with none left out.
pub(crate) struct Watch<'a> {
    client: &'a Client,
    responses: Streaming<WatchResponse>,
}

impl Client {
    pub(crate) fn new(server: &Server) -> Self {
        Self { server: server.clone(), channel: server.channel(), pass: Arc::default() }
    }

    /// An error about this server.
    pub(crate) fn error(&self, kind: ErrorKind, what: impl std::fmt::Display) -> Error {
        let url = self.server.uri.to_string();
        Error::new(kind, format!("etcd at {} {what}", url.trim_end_matches('/')))
    }

    /// A linearizable read of the keys from `start` up to `end`.
    pub(crate) async fn range(&self, start: &str, end: &str) -> Result<RangeResponse> {
        let request = RangeRequest { start: start.into(), end: end.into() };
        self.call("/etcdserverpb.KV/Range", request, CALL_TIME_MAX).await
    }

    /// Puts all of `entries` if `condition` holds, and returns whether it did.
    pub(crate) async fn put_if(
        &self,
        condition: Condition,
        entries: impl IntoIterator<Item = Put>,
    ) -> Result<bool> {
        let then = entries.into_iter().map(|put| Operation { put }).collect();
        let request = TxnRequest { condition, then };
        let reply: TxnResponse = self.call("/etcdserverpb.KV/Txn", request, CALL_TIME_MAX).await?;
        Ok(reply.succeeded)
    }

    /// A new lease, which etcd may have made longer than `seconds`.
    pub(crate) async fn grant(&self, seconds: i64) -> Result<LeaseResponse> {
        self.call("/etcdserverpb.Lease/LeaseGrant", GrantRequest { seconds }, CALL_TIME_MAX).await
    }

    /// Starts a lease's term anew, and returns whether it still existed.
    pub(crate) async fn renew(&self, id: i64, time_max: Duration) -> Result<bool> {
        let method = "/etcdserverpb.Lease/LeaseKeepAlive";
        let reply: LeaseResponse = self.call(method, LeaseRequest { id }, time_max).await?;
        Ok(reply.seconds > 0)
    }

    /// Ends a lease, and with it the keys under it.
    pub(crate) async fn revoke(&self, id: i64) -> Result<()> {
        self.call("/etcdserverpb.Lease/LeaseRevoke", LeaseRequest { id }, CALL_TIME_MAX).await
    }

    /// Follows the keys from `start` up to `end`, beginning after `revision`.
    pub(crate) async fn watch(&self, start: &str, end: &str, revision: i64) -> Result<Watch<'_>> {
        let start_revision = revision.saturating_add(1);
        let create = WatchCreate { start: start.into(), end: end.into(), start_revision };
        let opened = self.open("/etcdserverpb.Watch/Watch", WatchRequest { create });
        Ok(Watch { client: self, responses: self.within(CALL_TIME_MAX, opened).await? })
    }

    async fn call<Reply: Message + Default + 'static>(
        &self,
        method: &'static str,
        request: impl Message + Clone + 'static,
        time_max: Duration,
    ) -> Result<Reply> {
        let reply = async {
            let mut replies = self.open(method, request).await?;
            let reply = replies.message().await?;
            // Reading to the end spares the stream a reset.
            replies.trailers().await?;
            reply.ok_or_else(|| Status::unknown("an empty answer"))
        };
        self.within(time_max, reply).await
    }

    /// Logs in first, if there is a user and etcd has forgotten them or never heard of them.
    async fn open<Reply: Message + Default + 'static>(
        &self,
        method: &'static str,
        request: impl Message + Clone + 'static,
    ) -> Result<Streaming<Reply>, Status> {
        let Some(user) = &self.server.user else { return self.send(method, request, None).await };
        let pass = self.pass.lock().clone();
        if pass.is_some() {
            match self.send(method, request.clone(), pass).await {
                Err(refusal) if refusal.code() == Code::Unauthenticated => {}
                outcome => return outcome,
            }
        }
        let pass = Some(self.log_in(user).await?);
        self.pass.lock().clone_from(&pass);
        self.send(method, request, pass).await
    }

    async fn log_in(&self, User { name, password }: &User) -> Result<AsciiMetadataValue, Status> {
        let request = LoginRequest { name: name.clone(), password: password.clone() };
        let mut replies = self.send("/etcdserverpb.Auth/Authenticate", request, None).await?;
        let pass = replies.message().await?.and_then(|it: LoginResponse| it.token.parse().ok());
        pass.ok_or_else(|| Status::unknown("no token for the password"))
    }

    async fn send<Reply: Message + Default + 'static>(
        &self,
        method: &'static str,
        request: impl Message + 'static,
        pass: Option<AsciiMetadataValue>,
    ) -> Result<Streaming<Reply>, Status> {
        let mut request = Request::new(request);
        if let Some(pass) = pass {
            request.metadata_mut().insert("token", pass);
        }
        // A server that is cut off from its peers then says so, where it would fall silent.
        request.metadata_mut().insert("hasleader", MetadataValue::from_static("true"));
        let mut grpc = Grpc::new(self.channel.clone());
        grpc.ready().await.map_err(|error| Status::from_error(error.into()))?;
        let method = PathAndQuery::from_static(method);
        Ok(grpc.server_streaming(request, method, ProstCodec::default()).await?.into_inner())
    }

    async fn within<T>(
        &self,
        time_max: Duration,
        call: impl Future<Output = Result<T, Status>>,
    ) -> Result<T> {
        let silent =
            |_| self.error(ErrorKind::Unavailable, format!("gave no answer in {time_max:.1?}"));
        let outcome = tokio::time::timeout(time_max, call).await.map_err(silent)?;
        outcome.map_err(|status| self.failure(&status))
    }

    fn failure(&self, status: &Status) -> Error {
        use std::error::Error;
        let what = match std::iter::successors(status.source(), |&cause| cause.source()).last() {
            Some(cause) => format!("is out of reach: {cause}"),
            None => format!("answered {:?}", status.message()),
        };
        self.error(ErrorKind::Unavailable, what)
    }
}

impl Watch<'_> {
    /// The next changes. After a failure, the keys must be read anew.
    pub(crate) async fn next(&mut self) -> Result<Vec<Event>> {
        match self.responses.message().await {
            Ok(Some(response)) if !response.canceled => Ok(response.events),
            Ok(_) => Err(self.client.error(ErrorKind::Unavailable, "ended the watch")),
            Err(status) => Err(self.client.failure(&status)),
        }
    }
}
