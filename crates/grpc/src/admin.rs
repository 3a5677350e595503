//! Google's calls for table administration.

use std::time::SystemTime;

use bytes::Bytes;
use ebla_model::{Context, Error, ErrorKind, Result, Service, TableName};
use ebla_wire::admin::messages::drop_row_range_request::Target;
use ebla_wire::admin::messages::table::View;
use ebla_wire::admin::messages::{
    CheckConsistencyRequest, CheckConsistencyResponse, DeleteTableRequest, DropRowRangeRequest,
    GenerateConsistencyTokenRequest, GenerateConsistencyTokenResponse, GetTableRequest,
    ListTablesRequest, ListTablesResponse, ModifyColumnFamiliesRequest, Table, UpdateTableRequest,
};
use ebla_wire::admin::{self as wire, describe};
use ebla_wire::decode;
use ebla_wire::google::longrunning::{GetOperationRequest, Operation};
use ebla_wire::transport::Method;
use prost::Message;

/// A page of tables or views ends once it is this large, whatever size was asked for.
pub(crate) const PAGE_BYTES: usize = 1 << 20;

#[derive(Clone, Copy)]
pub(crate) struct Admin<'a> {
    pub(crate) service: &'a dyn Service,
    pub(crate) context: &'a Context,
}

impl Admin<'_> {
    /// The serialized reply to a request.
    pub(crate) async fn answer(self, method: Method, request: Bytes) -> Result<Vec<u8>> {
        let Self { service, context } = self;
        Ok(match method {
            Method::CreateTable => self.create(&request).await?.encode_to_vec(),
            Method::GetTable => self.get(decode(request)?).await?.encode_to_vec(),
            Method::ListTables => self.list(decode(request)?).await?.encode_to_vec(),
            Method::UpdateTable => self.update(decode(request)?).await?.encode_to_vec(),
            Method::ModifyColumnFamilies => self.modify(decode(request)?).await?.encode_to_vec(),
            Method::DropRowRange => self.drop_rows(decode(request)?).await?.encode_to_vec(),
            Method::DeleteTable => {
                let DeleteTableRequest { name } = decode(request)?;
                service.delete_table(context, &name.parse()?).await?.encode_to_vec()
            }
            Method::GenerateConsistencyToken => {
                let GenerateConsistencyTokenRequest { name } = decode(request)?;
                let consistency_token = self.consistency_token(&name).await?;
                GenerateConsistencyTokenResponse { consistency_token }.encode_to_vec()
            }
            Method::CheckConsistency => self.check(decode(request)?).await?.encode_to_vec(),
            Method::CreateBackup
            | Method::CopyBackup
            | Method::GetBackup
            | Method::ListBackups
            | Method::UpdateBackup
            | Method::DeleteBackup
            | Method::RestoreTable
            | Method::UndeleteTable => self.answer_for_backups(method, request).await?,
            Method::CreateAuthorizedView => self
                .edit_view(method, wire::view::decode_create(decode(request)?)?)
                .await?
                .encode_to_vec(),
            Method::UpdateAuthorizedView => self
                .edit_view(method, wire::view::decode_update(decode(request)?)?)
                .await?
                .encode_to_vec(),
            Method::GetAuthorizedView => self.get_view(decode(request)?).await?.encode_to_vec(),
            Method::ListAuthorizedViews => self.list_views(decode(request)?).await?.encode_to_vec(),
            Method::DeleteAuthorizedView => {
                self.delete_view(decode(request)?).await?.encode_to_vec()
            }
            Method::GetOperation => {
                let GetOperationRequest { name } = decode(request)?;
                self.get_operation(&name).await?.encode_to_vec()
            }
            Method::GetIamPolicy | Method::GetInstanceIamPolicy => {
                self.get_policy(decode(request)?).await?.encode_to_vec()
            }
            Method::TestIamPermissions | Method::TestInstanceIamPermissions => {
                self.test_permissions(decode(request)?).await?.encode_to_vec()
            }
            _ if method.is_for_instances() => self.answer_for_instances(method, request).await?,
            _ => crate::native::answer(service, context, method, &request).await?,
        })
    }

    async fn create(self, request: &Bytes) -> Result<Table> {
        let (name, schema, splits) = wire::decode_create(request)?;
        let schema = self.service.create_table(self.context, &name, schema, splits).await?;
        Ok(describe(&name, &schema, View::SchemaView))
    }

    async fn get(self, request: GetTableRequest) -> Result<Table> {
        let view = wire::decode_view(request.view, View::SchemaView)?;
        self.describe(&request.name.parse()?, view).await
    }

    pub(crate) async fn describe(self, name: &TableName, view: View) -> Result<Table> {
        let mut table = describe(name, &*self.service.schema(self.context, name).await?, view);
        if let Some((_, state)) = table.cluster_states.pop_first() {
            let settings = self.settings(name.instance()).await?;
            table.cluster_states.insert(settings.cluster_id().into(), state);
        }
        Ok(table)
    }

    /// A page's token is the id of its last table.
    async fn list(self, request: ListTablesRequest) -> Result<ListTablesResponse> {
        let view = wire::decode_view(request.view, View::NameOnly)?;
        let Ok(page_size) = usize::try_from(request.page_size) else {
            return Err(Error::invalid(format!("page_size is negative: {}", request.page_size)));
        };
        let names = self.service.list_tables(self.context, &request.parent.parse()?).await?;
        let names = &names[names.partition_point(|name| name.id() <= &request.page_token[..])..];
        let (mut page, mut bytes) = (ListTablesResponse::default(), 0);
        for (index, name) in names.iter().enumerate() {
            let table = match self.describe(name, view).await {
                Err(deleted_since) if deleted_since.kind() == ErrorKind::NotFound => continue,
                table => table?,
            };
            bytes += table.encoded_len();
            page.tables.push(table);
            if (page.tables.len() == page_size || bytes >= PAGE_BYTES) && index + 1 < names.len() {
                page.next_page_token = name.id().into();
                break;
            }
        }
        Ok(page)
    }

    async fn update(self, request: UpdateTableRequest) -> Result<Operation> {
        let started = SystemTime::now();
        let (name, changes) = wire::decode_update(request)?;
        if !changes.is_empty() {
            self.service.alter_table(self.context, &name, changes).await?;
        }
        self.finished(Method::UpdateTable, name.as_str(), started).await
    }

    async fn modify(self, request: ModifyColumnFamiliesRequest) -> Result<Table> {
        let name = request.name.parse()?;
        let changes = wire::decode_modifications(request.modifications)?;
        let schema = self.service.alter_table(self.context, &name, changes).await?;
        Ok(describe(&name, &schema, View::SchemaView))
    }

    async fn drop_rows(self, request: DropRowRangeRequest) -> Result<()> {
        let name = request.name.parse()?;
        let prefix = match request.target {
            Some(Target::RowKeyPrefix(key)) if !key.is_empty() => Bytes::copy_from_slice(&key),
            Some(Target::DeleteAllDataFromTable(true)) => Bytes::new(),
            Some(Target::DeleteAllDataFromTable(false)) => {
                return self.service.schema(self.context, &name).await.map(drop);
            }
            _ => {
                let message = "give a non-empty row_key_prefix, or delete_all_data_from_table";
                return Err(Error::invalid(message));
            }
        };
        self.service.drop_rows(self.context, &name, prefix).await
    }

    /// There is one copy of the data, so a token need only say which table it is for.
    async fn consistency_token(self, name: &str) -> Result<String> {
        self.service.schema(self.context, &name.parse()?).await?;
        Ok(hex::encode(name))
    }

    async fn check(self, request: CheckConsistencyRequest) -> Result<CheckConsistencyResponse> {
        if request.consistency_token != self.consistency_token(&request.name).await? {
            return Err(Error::invalid("the consistency token was not generated for this table"));
        }
        Ok(CheckConsistencyResponse { consistent: true })
    }
}
