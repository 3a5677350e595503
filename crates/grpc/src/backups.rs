//! Google's calls for backups, and for undeleting a table.

use std::time::SystemTime;

use bytes::Bytes;
use ebla_model::{Backup, BackupName, BackupRequest, Error, Result, SchemaChange, UndeleteRequest};
use ebla_wire::admin::messages::restore_table_metadata::SourceInfo;
use ebla_wire::admin::messages::table::View;
use ebla_wire::admin::messages::{
    BackupInfo, CopyBackupMetadata, CreateBackupMetadata, DeleteBackupRequest, GetBackupRequest,
    ListBackupsRequest, ListBackupsResponse, OperationProgress, RestoreSourceType,
    RestoreTableMetadata, UndeleteTableMetadata, UndeleteTableRequest,
};
use ebla_wire::admin::{BackupQuery, backup as wire, describe};
use ebla_wire::transport::Method;
use ebla_wire::{decode, native};
use prost::Message;
use prost_types::{Any, Timestamp};

use crate::admin::Admin;
use crate::operations::pack;

/// About half a megabyte.
const PAGE_BACKUPS_MAX: usize = 1000;

impl Admin<'_> {
    /// The serialized reply to a request.
    pub(crate) async fn answer_for_backups(
        self,
        method: Method,
        request: Bytes,
    ) -> Result<Vec<u8>> {
        let started = SystemTime::now();
        let now = wire::decode_time(started.into());
        let subject = match method {
            Method::CreateBackup => {
                self.backup(wire::decode_create(decode(request)?, now)?).await?.name.to_string()
            }
            Method::CopyBackup => {
                self.backup(wire::decode_copy(decode(request)?, now)?).await?.name.to_string()
            }
            Method::RestoreTable => {
                let (name, table) = wire::decode_restore(decode(request)?)?;
                self.backup(BackupRequest::Restore { name, table: table.clone() }).await?;
                table.to_string()
            }
            Method::UndeleteTable => self.undelete(decode(request)?).await?,
            Method::ListBackups => {
                return Ok(self.list_backups(decode(request)?).await?.encode_to_vec());
            }
            Method::DeleteBackup => {
                let DeleteBackupRequest { name } = decode(request)?;
                return self.backup(BackupRequest::Delete(name.parse()?)).await.map(|_| Vec::new());
            }
            Method::UpdateBackup => {
                let backup = self.backup(wire::decode_update(decode(request)?, now)?).await?;
                return Ok(wire::describe(&backup).encode_to_vec());
            }
            _ => {
                let GetBackupRequest { name } = decode(request)?;
                let backup = self.backup(BackupRequest::Get(name.parse()?)).await?;
                return Ok(wire::describe(&backup).encode_to_vec());
            }
        };
        Ok(self.finished(method, &subject, started).await?.encode_to_vec())
    }

    async fn backup(self, request: BackupRequest) -> Result<Backup> {
        Backup::only(self.service.backups(self.context, request).await?)
    }

    /// The table comes back protected, as it does in Cloud Bigtable.
    async fn undelete(self, UndeleteTableRequest { name }: UndeleteTableRequest) -> Result<String> {
        let (Self { service, context }, table) = (self, name.parse()?);
        service.deleted_tables(context, UndeleteRequest::Undelete(name.parse()?)).await?;
        service
            .alter_table(context, &table, vec![SchemaChange::SetDeletionProtection(true)])
            .await?;
        Ok(name)
    }

    /// A page's token is its last backup, so that deleting some between pages skips none.
    async fn list_backups(self, request: ListBackupsRequest) -> Result<ListBackupsResponse> {
        let (instance, cluster) = wire::decode_parent(&request.parent)?;
        let query = BackupQuery::parse(&request.filter, &request.order_by)?;
        let read_token = |token| {
            let last = hex::decode(token).ok().and_then(|it| native::decode_json(&it.into()).ok());
            last.ok_or_else(|| Error::invalid("page_token is not one that this call has given"))
        };
        let token = Some(&request.page_token).filter(|token| !token.is_empty());
        let last: Option<Backup> = token.map(read_token).transpose()?;

        let mut backups = self.service.backups(self.context, BackupRequest::List(instance)).await?;
        backups.retain(|backup| {
            (cluster == "-" || backup.name.cluster() == cluster)
                && query.shows(backup)
                && last.as_ref().is_none_or(|last| query.compare(last, backup).is_lt())
        });
        backups.sort_by(|a, b| query.compare(a, b));
        let size = usize::try_from(request.page_size).ok().filter(|&size| size > 0);
        let size = size.unwrap_or(usize::MAX).min(PAGE_BACKUPS_MAX);
        let mut token = Vec::new();
        if backups.len() > size {
            native::encode_json(&mut token, &backups[size - 1]);
        }
        let backups = backups.iter().take(size).map(wire::describe).collect();
        Ok(ListBackupsResponse { backups, next_page_token: hex::encode(token) })
    }

    /// The metadata and the response of an operation that has made or brought back `subject`.
    pub(crate) async fn backup_operation(
        self,
        method: Method,
        subject: &str,
        [start_time, end_time]: [Option<Timestamp>; 2],
    ) -> Result<(Any, Any)> {
        let name = subject.to_owned();
        let progress = Some(OperationProgress { progress_percent: 100, start_time, end_time });
        if matches!(method, Method::CreateBackup | Method::CopyBackup) {
            let backup = self.backup(BackupRequest::Get(subject.parse()?)).await?;
            let metadata = if method == Method::CreateBackup {
                let source_table = backup.table.to_string();
                let metadata = CreateBackupMetadata { name, source_table, start_time, end_time };
                pack("CreateBackupMetadata", metadata)
            } else {
                let source = backup.copy_of.as_ref().map(BackupName::to_string).unwrap_or_default();
                let source_backup = String::new();
                let source = BackupInfo { backup: source, source_backup, ..wire::info(&backup) };
                let source_backup_info = Some(source);
                pack(
                    "CopyBackupMetadata",
                    CopyBackupMetadata { name, source_backup_info, progress },
                )
            };
            return Ok((metadata, pack("Backup", wire::describe(&backup))));
        }
        let table = subject.parse()?;
        let schema = self.service.schema(self.context, &table).await?;
        let metadata = if method == Method::RestoreTable {
            let metadata = RestoreTableMetadata {
                name,
                source_type: RestoreSourceType::Backup.into(),
                optimize_table_operation_name: String::new(),
                progress,
                source_info: schema
                    .restored_from
                    .as_deref()
                    .map(wire::info)
                    .map(SourceInfo::BackupInfo),
            };
            pack("RestoreTableMetadata", metadata)
        } else {
            pack("UndeleteTableMetadata", UndeleteTableMetadata { name, start_time, end_time })
        };
        Ok((metadata, pack("Table", describe(&table, &schema, View::SchemaView))))
    }
}
