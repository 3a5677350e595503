//! Ebla's own service. [`ebla_wire::native`] defines its messages.

use bytes::Bytes;
use ebla_model::{Context, Result, Service};
use ebla_wire::native::{
    decode_json, decode_key, decode_payload, decode_splits, decode_table, encode_json,
    encode_payload,
};
use ebla_wire::transport::Method;
use ebla_wire::unsupported;

/// The serialized reply to a request.
pub(crate) async fn answer(
    service: &dyn Service,
    context: &Context,
    method: Method,
    request: &Bytes,
) -> Result<Vec<u8>> {
    let table = || decode_table(request);
    let mut reply = Vec::new();
    let out = &mut reply;
    match method {
        Method::CreateWithSchema => {
            let (table, schema, splits) =
                (table()?, decode_json(request)?, decode_splits(request)?);
            encode_json(out, &service.create_table(context, &table, schema, splits).await?);
        }
        Method::GetSchema => encode_json(out, &service.schema(context, &table()?).await?),
        Method::AlterSchema => {
            encode_json(
                out,
                &service.alter_table(context, &table()?, decode_json(request)?).await?,
            );
        }
        Method::Compact => service.compact(context, &table()?).await?,
        Method::GetStatus => encode_json(out, &service.status(context).await?),
        Method::ListTablets => encode_json(out, &service.tablets(context, &table()?).await?),
        Method::Split => {
            service.split(context, &table()?, decode_key(request)?.unwrap_or_default()).await?;
        }
        Method::Drain => service.drain(context, decode_json(request)?).await?,
        Method::ListMembers => encode_json(out, &service.members(context).await?),
        Method::Locate => {
            encode_json(out, &service.locate(context, &table()?, decode_key(request)?).await?);
        }
        Method::Backups => {
            encode_json(out, &service.backups(context, decode_json(request)?).await?)
        }
        Method::DeletedTables => {
            encode_json(out, &service.deleted_tables(context, decode_json(request)?).await?);
        }
        Method::GetAccess => encode_json(out, &service.access(context).await?),
        Method::ChangeAccess => service.change_access(context, decode_json(request)?).await?,
        Method::PeerCall => {
            encode_payload(out, &service.peer_call(context, decode_payload(request)?).await?);
        }
        _ => return Err(unsupported(method.path())),
    }
    Ok(reply)
}
