//! Long-running operations. Each is done when it is returned, and none is stored.
//!
//! An operation's name holds its call, its subject and its times. To look one up is to read the
//! subject again, as the caller. So every node finds it, and shows it only to those who may see that.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use ebla_model::{Error, ErrorKind, Result};
use ebla_wire::admin::messages::authorized_view::ResponseView;
use ebla_wire::admin::messages::table::View;
use ebla_wire::admin::messages::{
    CreateAuthorizedViewMetadata, CreateInstanceMetadata, UpdateAppProfileMetadata,
    UpdateAuthorizedViewMetadata, UpdateInstanceMetadata, UpdateTableMetadata,
};
use ebla_wire::google::longrunning::{Operation, operation};
use ebla_wire::transport::{Method, status};
use prost::Message;
use prost_types::{Any, Timestamp};

use crate::admin::Admin;

/// Google's clients expect the subject between these words.
const PREFIX: &str = "operations/";
const INFIX: &str = "/operations/";

/// A call that has succeeded.
struct Done<'a> {
    method: Method,
    /// The name of what it made or changed.
    subject: &'a str,
    /// When it began and ended, in microseconds since 1970.
    times: [u64; 2],
}

impl<'a> Done<'a> {
    fn name(&self) -> String {
        let Self { method, subject, times: [start, end] } = self;
        format!("{PREFIX}{subject}{INFIX}{method:?}-{start}-{end}")
    }

    fn parse(name: &'a str) -> Option<Self> {
        let (subject, id) = name.strip_prefix(PREFIX)?.rsplit_once(INFIX)?;
        let [method, start, end] = id.splitn(3, '-').collect::<Vec<_>>()[..] else { return None };
        let method = *Method::ALL.iter().find(|known| format!("{known:?}") == method)?;
        Some(Self { method, subject, times: [start.parse().ok()?, end.parse().ok()?] })
    }
}

impl Admin<'_> {
    /// The operation of a call that began at `started`, and has made or changed `subject`.
    pub(crate) async fn finished(
        self,
        method: Method,
        subject: &str,
        started: SystemTime,
    ) -> Result<Operation> {
        let since_1970 = |time: SystemTime| time.duration_since(UNIX_EPOCH).unwrap_or_default();
        let times = [started, SystemTime::now()].map(|time| since_1970(time).as_micros() as u64);
        self.operation(Done { method, subject, times }).await
    }

    pub(crate) async fn get_operation(self, name: &str) -> Result<Operation> {
        self.operation(Done::parse(name).ok_or_else(|| not_found(name))?).await
    }

    async fn operation(self, done: Done<'_>) -> Result<Operation> {
        let (name, subject) = (done.name(), done.subject);
        let [start_time, end_time] = done.times.map(|micros| {
            UNIX_EPOCH.checked_add(Duration::from_micros(micros)).map(Timestamp::from)
        });
        let (request_time, finish_time) = (start_time, end_time);
        let instance = async || -> Result<Any> {
            Ok(pack("Instance", self.settings(subject.parse()?).await?.instance()))
        };
        let (metadata, response) = match done.method {
            Method::UpdateTable => (
                pack(
                    "UpdateTableMetadata",
                    UpdateTableMetadata { name: subject.into(), start_time, end_time },
                ),
                pack("Table", self.describe(&subject.parse()?, View::SchemaView).await?),
            ),
            Method::CreateAuthorizedView => (
                pack(
                    "CreateAuthorizedViewMetadata",
                    CreateAuthorizedViewMetadata {
                        original_request: None,
                        request_time,
                        finish_time,
                    },
                ),
                pack("AuthorizedView", self.view(subject, ResponseView::Full).await?),
            ),
            Method::UpdateAuthorizedView => (
                pack(
                    "UpdateAuthorizedViewMetadata",
                    UpdateAuthorizedViewMetadata {
                        original_request: None,
                        request_time,
                        finish_time,
                    },
                ),
                pack("AuthorizedView", self.view(subject, ResponseView::Full).await?),
            ),
            Method::CreateInstance => (
                pack(
                    "CreateInstanceMetadata",
                    CreateInstanceMetadata { original_request: None, request_time, finish_time },
                ),
                instance().await?,
            ),
            Method::PartialUpdateInstance => (
                pack(
                    "UpdateInstanceMetadata",
                    UpdateInstanceMetadata { original_request: None, request_time, finish_time },
                ),
                instance().await?,
            ),
            Method::UpdateAppProfile => (
                pack("UpdateAppProfileMetadata", UpdateAppProfileMetadata {}),
                pack("AppProfile", self.profile(subject).await?),
            ),
            Method::CreateBackup
            | Method::CopyBackup
            | Method::RestoreTable
            | Method::UndeleteTable => {
                self.backup_operation(done.method, subject, [start_time, end_time]).await?
            }
            _ => return Err(not_found(&name)),
        };
        let result = Some(operation::Result::Response(response));
        Ok(Operation { name, metadata: Some(metadata), done: true, result })
    }
}

pub(crate) fn pack(type_name: &str, message: impl Message) -> Any {
    status::pack(&format!("google.bigtable.admin.v2.{type_name}"), &message)
}

fn not_found(name: &str) -> Error {
    Error::new(ErrorKind::NotFound, format!("no operation {name:?}"))
}
