//! Backups and undeleting.

use std::time::{Duration, SystemTime};

use admin::restore_info::SourceInfo;
use admin::restore_table_request::Source;
use admin::table::View;
use ebla_wire::google::longrunning::operations_client::OperationsClient;
use ebla_wire::google::longrunning::{GetOperationRequest, Operation, operation};
use prost::Message;
use prost_types::{FieldMask, Timestamp};
use tonic::{Response, Status};

use crate::harness::*;
use crate::messages::*;

fn cluster(id: &str) -> String {
    format!("{INSTANCE}/clusters/{id}")
}

fn in_hours(hours: u64) -> Option<Timestamp> {
    let time = Timestamp::from(SystemTime::now() + Duration::from_secs(hours * 3600));
    Some(Timestamp { nanos: 0, ..time })
}

fn of_table(hours: u64) -> admin::Backup {
    admin::Backup { source_table: TABLE.into(), expire_time: in_hours(hours), ..default() }
}

impl Server {
    /// The result of an operation, which must be done, and the same when it is looked up.
    async fn result<T: Message + Default>(&self, operation: Response<Operation>) -> T {
        let operation = operation.into_inner();
        let request = GetOperationRequest { name: operation.name.clone() };
        let again = OperationsClient::new(self.channel.clone()).get_operation(request).await;
        assert_eq!(again.unwrap().into_inner(), operation);
        assert!(operation.done && operation.metadata.is_some());
        let Some(operation::Result::Response(result)) = operation.result else { panic!() };
        T::decode(&result.value[..]).unwrap()
    }

    async fn back_up(&self, id: &str, backup: admin::Backup) -> Result<admin::Backup, Status> {
        let (parent, backup_id) = (cluster("c"), id.into());
        let request = admin::CreateBackupRequest { parent, backup_id, backup: Some(backup) };
        Ok(self.result(self.admin().create_backup(request).await?).await)
    }

    /// The ids of the backups, fetched one to a page.
    async fn listed(
        &self,
        cluster_id: &str,
        filter: &str,
        order_by: &str,
    ) -> Result<String, Status> {
        let (parent, filter, order_by) = (cluster(cluster_id), filter.into(), order_by.into());
        let mut request =
            admin::ListBackupsRequest { parent, filter, order_by, page_size: 1, ..default() };
        let mut ids = String::new();
        loop {
            let page = self.admin().list_backups(request.clone()).await?.into_inner();
            ids.extend(page.backups.iter().filter_map(|it| it.name.rsplit('/').next()));
            if page.next_page_token.is_empty() {
                return Ok(ids);
            }
            request.page_token = page.next_page_token;
        }
    }
}

#[tokio::test]
async fn a_backup_is_made_copied_listed_changed_restored_and_deleted() {
    let server = Server::with_rows(&["r"]).await;
    let made = server.back_up("a", of_table(6)).await.unwrap();
    assert_eq!((made.state(), &made.source_table[..]), (admin::backup::State::Ready, TABLE));
    assert!(made.size_bytes > 0);
    server.back_up("b", of_table(7)).await.unwrap();
    let copy = admin::CopyBackupRequest {
        parent: cluster("other"),
        backup_id: "c".into(),
        source_backup: made.name.clone(),
        expire_time: in_hours(8),
    };
    let copy: admin::Backup = server.result(server.admin().copy_backup(copy).await.unwrap()).await;
    assert_eq!((&copy.source_backup, copy.start_time), (&made.name, made.start_time));
    assert_eq!(server.listed("c", "", "").await.unwrap(), "ba");
    assert_eq!(server.listed("-", "NOT name:backups/b", "expire_time desc").await.unwrap(), "ca");

    let later = admin::Backup { expire_time: in_hours(100), ..made.clone() };
    let update_mask = Some(FieldMask { paths: vec!["expire_time".into()] });
    let update = admin::UpdateBackupRequest { backup: Some(later.clone()), update_mask };
    assert_eq!(server.admin().update_backup(update).await.unwrap().into_inner(), later);
    let get = admin::GetBackupRequest { name: made.name.clone() };
    assert_eq!(server.admin().get_backup(get.clone()).await.unwrap().into_inner(), later);
    server.admin().delete_backup(admin::DeleteBackupRequest { name: made.name }).await.unwrap();
    assert_eq!(code(server.admin().get_backup(get).await), Code::NotFound);

    let source = Some(Source::Backup(copy.name.clone()));
    let restore =
        admin::RestoreTableRequest { parent: INSTANCE.into(), table_id: "t".into(), source };
    assert_eq!(code(server.admin().restore_table(restore.clone()).await), Code::AlreadyExists);
    server.delete_table().await.unwrap();
    let table: admin::Table =
        server.result(server.admin().restore_table(restore).await.unwrap()).await;
    assert_eq!(server.table(View::SchemaView).await.unwrap(), table);
    let SourceInfo::BackupInfo(info) = table.restore_info.unwrap().source_info.unwrap();
    assert_eq!(info.backup, copy.name);
}

#[tokio::test]
async fn a_bad_request_makes_no_backup() {
    let server = Server::start().await;
    let hot = admin::backup::BackupType::Hot.into();
    let far = Some(Timestamp { seconds: i64::MAX, nanos: i32::MAX });
    for (id, backup, expected) in [
        ("-b", of_table(6), Code::InvalidArgument),
        ("b", of_table(5), Code::InvalidArgument),
        ("b", of_table(366 * 24), Code::InvalidArgument),
        ("b", admin::Backup { expire_time: None, ..of_table(6) }, Code::InvalidArgument),
        ("b", admin::Backup { expire_time: far, ..of_table(6) }, Code::InvalidArgument),
        ("b", admin::Backup { source_table: format!("{TABLE}2"), ..of_table(6) }, Code::NotFound),
        ("b", admin::Backup { backup_type: hot, ..of_table(6) }, Code::Unimplemented),
    ] {
        assert_eq!(code(server.back_up(id, backup.clone()).await), expected, "{backup:?}");
    }
    assert_eq!(server.listed("-", "", "").await.unwrap(), "");
    assert_eq!(code(server.listed("-", "name:", "").await), Code::InvalidArgument);
    let page =
        admin::ListBackupsRequest { parent: cluster("-"), page_token: "ff".into(), ..default() };
    assert_eq!(code(server.admin().list_backups(page).await), Code::InvalidArgument);
}

#[tokio::test]
async fn an_undeleted_table_comes_back_protected() {
    let server = Server::start().await;
    let request = admin::UndeleteTableRequest { name: TABLE.into() };
    assert_eq!(code(server.admin().undelete_table(request.clone()).await), Code::AlreadyExists);
    let before = server.table(View::SchemaView).await.unwrap();
    server.delete_table().await.unwrap();
    let table: admin::Table =
        server.result(server.admin().undelete_table(request).await.unwrap()).await;
    assert_eq!(table, admin::Table { deletion_protection: true, ..before });
}
