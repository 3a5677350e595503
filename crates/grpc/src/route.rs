//! Takes a call from its headers to the code that answers it.

use std::sync::Arc;

use ebla_model::{Context, Result};
use ebla_wire::transport::{Method, headers};
use ebla_wire::unsupported;
use h2::RecvStream;
use h2::server::SendResponse;
use http::Request;

use crate::admin::Admin;
use crate::call::{Call, Piece};
use crate::lane::Lane;
use crate::scan::Scan;
use crate::{Door, data};

/// Whether a call is over so soon that a task of its own would cost more than it gains. A read
/// gets one if it turns out to be long.
pub(crate) fn is_brief(method: Method) -> bool {
    use Method::*;
    matches!(method, ReadRows | MutateRow | CheckAndMutateRow | ReadModifyWriteRow | PingAndWarm)
}

pub(crate) async fn answer(
    door: Arc<Door>,
    method: Option<Method>,
    request: Request<RecvStream>,
    respond: SendResponse<Piece>,
) {
    let is_direct = request.headers().contains_key(headers::DIRECT);
    let lane = method.map_or(Lane::Front, |method| Lane::of(method, is_direct));
    let mut call = Call::new(Arc::clone(&door), lane, respond);
    let Some(method) = method else {
        return call.finish(Err(unsupported(request.uri().path())));
    };
    let (head, body) = request.into_parts();
    let features = head.headers.get(headers::FEATURES).cloned();
    let outcome: Result<Option<Box<Scan>>> = async {
        let deadline = call.start(head.headers)?;
        let context = &Context { deadline, is_direct, ..Context::default() };
        let message = call.receive(body, method.request_bytes_max()).await?;
        call.may_have_applied = method.may_change();
        let (service, call) = (&*door.service, &mut call);
        match method {
            Method::ReadRows => return Scan::start(&door, context, call, message).await,
            Method::MutateRow => data::mutate_row(service, context, call, message).await,
            Method::MutateRows => data::mutate_rows(service, context, call, message).await,
            Method::CheckAndMutateRow => {
                data::check_and_mutate(service, context, call, message).await
            }
            Method::ReadModifyWriteRow => {
                data::read_modify_write(service, context, call, message).await
            }
            Method::SampleRowKeys => data::sample_row_keys(service, context, call, message).await,
            Method::PingAndWarm | Method::Identify => call.reply(|_| {}).await,
            _ => {
                let admin = Admin { service, context, operations: &door.operations };
                let reply = call.wait(Box::pin(admin.answer(method, message))).await??;
                call.reply(|out| out.extend(reply)).await
            }
        }
        .map(|()| None)
    }
    .await;
    match outcome {
        Ok(Some(scan)) => {
            let scanned_keys = features.is_some_and(headers::accepts_scanned_keys);
            Arc::clone(&door).spawn(async move {
                let outcome = scan.run(&door, &mut call, scanned_keys).await;
                call.finish(outcome);
            });
        }
        outcome => call.finish(outcome.map(drop)),
    }
}
