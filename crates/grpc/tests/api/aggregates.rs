//! Aggregate families and idempotency tokens.

use std::time::{Duration, SystemTime};

use admin::r#type::aggregate::Aggregator;
use admin::r#type::{Aggregate, Kind};
use data::read_modify_write_rule::Rule as Modify;
use data::value::Kind as Value;
use ebla_model::limits::ROW_SKETCHES_MAX;
use ebla_model::{Counted, Sketch};

use crate::harness::*;
use crate::messages::*;

fn aggregating(aggregator: Aggregator, input: Kind) -> admin::ColumnFamily {
    let input_type = Some(admin::Type { kind: Some(input) }.into());
    let aggregate = Aggregate { input_type, state_type: None, aggregator: Some(aggregator) };
    let value_type = Some(admin::Type { kind: Some(Kind::AggregateType(aggregate.into())) });
    admin::ColumnFamily { gc_rule: None, value_type }
}

fn of_int64(aggregator: Aggregator) -> admin::ColumnFamily {
    aggregating(aggregator, Kind::Int64Type(default()))
}

async fn start() -> Server {
    Server::with(table_of([
        ("max", of_int64(Aggregator::Max(default()))),
        ("min", of_int64(Aggregator::Min(default()))),
        ("plain", family(None)),
        ("sum", of_int64(Aggregator::Sum(default()))),
        ("unique", of_int64(Aggregator::HllppUniqueCount(default()))),
    ]))
    .await
}

fn merge_input(family: &str, time: i64, input: Option<Value>) -> data::mutation::MergeToCell {
    let value = |kind| Some(data::Value { r#type: None, kind });
    data::mutation::MergeToCell {
        family_name: family.into(),
        column_qualifier: value(Some(Value::RawValue(bytes("q")))),
        timestamp: value(Some(Value::RawTimestampMicros(time))),
        input: value(input),
    }
}

fn merge_to(family: &str, input: Option<Value>) -> data::Mutation {
    mutation(Change::MergeToCell(merge_input(family, 0, input)))
}

fn add(family: &str, time: i64, amount: i64) -> data::Mutation {
    let data::mutation::MergeToCell { family_name, column_qualifier, timestamp, input } =
        merge_input(family, time, Some(Value::IntValue(amount)));
    let add = data::mutation::AddToCell { family_name, column_qualifier, timestamp, input };
    mutation(Change::AddToCell(add))
}

async fn numbers(server: &Server) -> Vec<i64> {
    let cells = merge(server.replies(read_all()).await.unwrap());
    cells.into_iter().map(|cell| i64::from_be_bytes(cell.value.try_into().unwrap())).collect()
}

#[tokio::test]
async fn each_timestamp_folds_its_own_inputs() {
    let server = start().await;
    for input in [-3, -7, -5] {
        server.write("r", ["max", "min", "sum"].map(|it| add(it, 0, input))).await.unwrap();
    }
    server.write("r", [add("sum", 1000, 1)]).await.unwrap();
    assert_eq!(numbers(&server).await, [-3, -7, 1, -15]);
    server.write("r", [delete_row(), add("max", 0, -9)]).await.unwrap();
    assert_eq!(numbers(&server).await, [-9]);
}

#[tokio::test]
async fn a_merge_takes_a_state_in_any_form_and_ignores_a_null() {
    let server = start().await;
    let state = || bytes(10_i64.to_be_bytes());
    let inputs = [Value::RawValue(state()), Value::BytesValue(state()), Value::IntValue(1)];
    server.write("r", inputs.map(|input| merge_to("sum", Some(input)))).await.unwrap();
    server.write("r", [merge_to("sum", None), merge_to("min", None)]).await.unwrap();
    assert_eq!(numbers(&server).await, [21]);
}

async fn estimates(server: &Server) -> Vec<i64> {
    let cells = merge(server.replies(read_all()).await.unwrap());
    let sketch = |value: &[u8]| Sketch::from_bytes(value, Counted::Numbers).unwrap();
    cells.iter().map(|cell| sketch(&cell.value).estimate()).collect()
}

#[tokio::test]
async fn a_sketch_counts_distinct_inputs_since_the_last_delete() {
    let server = start().await;
    let mut other = Sketch::new(Counted::Numbers);
    (2..6).for_each(|number| _ = other.add_number(number));
    server.write("r", [1, 2, 1].map(|number| add("unique", 0, number))).await.unwrap();
    let state = Some(Value::RawValue(other.to_bytes().into()));
    server.write("r", [merge_to("unique", state), add("unique", 1000, 1)]).await.unwrap();
    assert_eq!(estimates(&server).await, [1, 5]);
    server.write("r", [add("unique", 1000, 7), delete_row(), add("unique", 0, 1)]).await.unwrap();
    assert_eq!(estimates(&server).await, [1]);
}

#[tokio::test]
async fn a_write_that_no_sketch_can_take_changes_nothing() {
    let server = start().await;
    let malformed = merge_to("unique", Some(Value::RawValue(bytes([8, 112, 16]))));
    let cells = (0..=ROW_SKETCHES_MAX as i64).map(|cell| add("unique", 1000 * cell, 1));
    for (mutations, cause) in [
        (vec![add("unique", 0, 1), malformed], "not a valid HLL++ sketch: it ends within a field"),
        (cells.collect(), "past the limit of 256"),
    ] {
        let status = server.write("r", mutations).await.unwrap_err();
        assert!(
            status.code() == Code::InvalidArgument && status.message().contains(cause),
            "{status}"
        );
    }
    assert!(server.cells().await.is_empty());
}

#[tokio::test]
async fn plain_and_aggregate_writes_do_not_mix() {
    let server = start().await;
    for mutation in [
        set("sum:q", 0, [0; 8]),
        add("plain", 0, 1),
        add("sum", -1, 1),
        add("sum", 1, 1),
        merge_to("sum", Some(Value::RawValue(bytes("short")))),
        merge_to("sum", Some(Value::StringValue("12345678".into()))),
        mutation(Change::AddToCell(default())),
    ] {
        assert_eq!(code(server.write("r", [mutation]).await), Code::InvalidArgument);
    }
    let increment = crate::writes::modify(&server, [("sum:q", Some(Modify::IncrementAmount(1)))]);
    assert_eq!(code(increment.await), Code::InvalidArgument);
    assert!(server.cells().await.is_empty());
}

#[tokio::test]
async fn an_aggregate_type_is_echoed_with_its_state_and_cannot_change() {
    let server = start().await;
    let sum = server.table(default()).await.unwrap().column_families.remove("sum").unwrap();
    let Some(Kind::AggregateType(echoed)) = sum.value_type.unwrap().kind else { panic!() };
    assert_eq!(echoed.input_type.unwrap().kind, Some(Kind::Int64Type(default())));
    assert!(matches!(echoed.state_type.unwrap().kind, Some(Kind::Int64Type(_))));

    let update = step("sum", Mod::Update(of_int64(Aggregator::Max(default()))));
    let refused = server.modify([Modification { update_mask: mask(&["value_type"]), ..update }]);
    let status = refused.await.unwrap_err();
    assert!(status.message().contains("Immutable fields 'value_type.aggregate_type'"));
    for (family, expected) in [
        (
            aggregating(Aggregator::HllppUniqueCount(default()), Kind::BoolType(default())),
            Code::InvalidArgument,
        ),
        (
            aggregating(Aggregator::Sum(default()), Kind::BytesType(default())),
            Code::InvalidArgument,
        ),
    ] {
        assert_eq!(code(server.modify([step("new", Mod::Create(family))]).await), expected);
    }
}

#[tokio::test]
async fn a_token_makes_a_repeat_do_nothing() {
    let server = start().await;
    let add_once = async |token: &str, age_minutes: u64| {
        let start_time = Some((SystemTime::now() - Duration::from_secs(60 * age_minutes)).into());
        let idempotency = Some(data::Idempotency { token: bytes(token), start_time });
        let request =
            data::MutateRowRequest { idempotency, ..write_request("r", [add("sum", 0, 1)]) };
        server.data().mutate_row(request).await
    };
    for token in ["token-one", "token-two", "token-one"] {
        add_once(token, 1).await.unwrap();
    }
    assert_eq!(code(add_once("token-old", 16).await), Code::FailedPrecondition);
    assert_eq!(code(add_once("short", 0).await), Code::InvalidArgument);
    assert_eq!(numbers(&server).await, [2]);
}
