//! Each way in which a hidden family could show, or be changed, whichever way the call goes.

use ebla_wire::data::read_rows;
use ebla_wire::transport::{Method, headers};

use crate::harness::ErrorKind::*;
use crate::harness::Right::*;
use crate::harness::*;

const OPEN_CELLS: [&str; 4] = ["a1 open:q", "a1 open:r", "b open:q", "b open:r"];

fn hidden_value() -> Filter {
    Filter::ValueRegex("hidden".into())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_read_shows_nothing_of_a_hidden_family() {
    for way in WAYS {
        let database = Database::protected(way).await;
        let reader =
            database.user("reader", [(Read, family("open")), (Write, family("secret"))]).await;
        let filtered = async |filter| reader.cells(Query::all().filter(filter)).await;
        let if_hidden = Filter::Condition {
            predicate: hidden_value().into(),
            then: Filter::PassAll.into(),
            otherwise: Filter::BlockAll.into(),
        };
        for blind in [
            hidden_value(),
            if_hidden,
            Filter::CellsPerRowOffset(2),
            Filter::FamilyRegex("s.*".into()),
        ] {
            assert_eq!(filtered(blind.clone()).await, Ok(vec![]), "{way:?} {blind:?}");
        }
        for whole in [Filter::PassAll, Filter::Sink] {
            assert_eq!(filtered(whole).await.unwrap(), OPEN_CELLS, "{way:?}");
        }

        // A hidden family is refused in the words for one that does not exist.
        let words = async |name| {
            filtered(Filter::family(name)).await.unwrap_err().message().replace(name, "?")
        };
        assert_eq!(words("secret").await, words("absent").await, "{way:?}");

        // A row with only hidden cells does not exist: not by key, in a limit or in statistics.
        assert_eq!(reader.cells(Query::keys(["a2"])).await, Ok(vec![]));
        assert_eq!(reader.cells(Query::all().limit(2)).await.unwrap(), OPEN_CELLS);
        let mut scan = reader.start(Query { wants_stats: true, ..Query::all() }).await.unwrap();
        drain(&mut *scan).await.unwrap();
        let seen = ReadStats { rows_seen: 2, rows_returned: 2, cells_seen: 4, cells_returned: 4 };
        assert_eq!(scan.stats(), seen, "{way:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_write_shows_nothing_of_a_hidden_family_and_spares_what_is_not_writable() {
    for way in WAYS {
        let database = Database::protected(way).await;
        let before = database.truth().await;
        let grants = [(Read, family("open")), (Write, Scope::Table(table()))];
        let blind = database.user("blind", grants).await;
        assert_eq!(blind.test("a1", hidden_value()).await, Ok(false), "{way:?}");
        assert_eq!(blind.test("a2", Filter::PassAll).await, Ok(false));
        assert_eq!(blind.test("a1", Filter::PassAll).await, Ok(true));
        for rule in [ModifyRule::append("secret", "q", ""), ModifyRule::increment("secret", "q", 0)]
        {
            assert_eq!(refusal(blind.modify("a1", rule).await), PermissionDenied, "{way:?}");
        }

        let grants = [(Read, Scope::Table(table())), (Write, family("open"))];
        let writer = database.user("writer", grants).await;
        let set = |family| RowMutation::new("a1").set_at("open", "q", 1, "v").set(family, "q", "v");
        for mutation in
            [set("secret"), set("absent"), RowMutation::new("a1").delete_family("secret")]
        {
            assert_eq!(refusal(writer.write(mutation).await), PermissionDenied, "{way:?}");
        }
        assert_eq!(
            refusal(writer.modify("a1", ModifyRule::append("secret", "q", "v")).await),
            PermissionDenied
        );
        let batch = vec![set("secret"), RowMutation::new("b").delete_row()];
        let outcomes = writer.service.mutate_rows(&writer.context, &table(), batch).await.unwrap();
        assert_eq!(
            outcomes.into_iter().map(|it| it.map_err(|it| it.kind())).collect::<Vec<_>>(),
            [Err(PermissionDenied), Ok(())]
        );
        writer.write(RowMutation::new("a1").delete_row()).await.unwrap();
        let spared: Vec<_> = before.into_iter().filter(|cell| cell.contains("secret")).collect();
        assert_eq!(database.truth().await, spared, "{way:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_shape_of_a_table_shows_nothing_of_a_hidden_family() {
    for way in WAYS {
        let database = Database::protected(way).await;
        let reader = database.user("reader", [(Admin, family("open"))]).await;
        let (Caller { service, context }, table) = (&reader, &table());
        let change = vec![SchemaChange::SetGcRule("open".into(), GcRule::MaxVersions(1))];
        for schema in [
            service.schema(context, table).await,
            service.alter_table(context, table, change).await,
        ] {
            let shown = format!("{:?}", schema.unwrap());
            assert!(shown.contains("open") && !shown.contains("secret"), "{way:?} {shown}");
        }
        assert_eq!(
            reader.samples().await,
            [KeySample { key: Default::default(), offset_bytes: 0 }]
        );
        assert_eq!(refusal(service.tablets(context, table).await), PermissionDenied);
        let other = table.instance().table("other").unwrap();
        database.guard.create_table(&owner(), &other, Schema::default(), Vec::new()).await.unwrap();
        assert_eq!(service.list_tables(context, &table.instance()).await, Ok(vec![table.clone()]));
        if way == Way::Alone {
            continue;
        }
        let locations = service.locate(context, table, Some("a".into())).await.unwrap();
        assert_eq!(locations.iter().map(|it| &it.range).collect::<Vec<_>>(), [&KeyRange::ALL]);
        // Nor can tablets' ends be found from where direct calls are turned away.
        let direct =
            Caller { context: Context { is_direct: true, ..Context::default() }, ..reader.clone() };
        assert_eq!(direct.cells(Query::all()).await.unwrap(), OPEN_CELLS);
        let metadata = "projects/ebla/instances/system/tables/metadata".parse().unwrap();
        assert_eq!(refusal(service.read(context, &metadata, Query::all()).await), PermissionDenied);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_long_scan_names_no_row_that_it_has_passed() {
    for way in [Way::Alone, Way::Forwarded] {
        let database = Database::protected(way).await;
        // A scan rests after some thousands of cells, and then reports where it is.
        let rows = (0..400).map(|row| {
            let row = RowMutation::new(format!("passed-{row:03}"));
            (0..100).fold(row, |row, column| row.set("open", column.to_string(), "v"))
        });
        database.guard.mutate_rows(&owner(), &table(), rows.collect()).await.unwrap();
        let mut request = Vec::new();
        read_rows::encode_request(
            &mut request,
            &table(),
            &Query::all().filter(Filter::ValueRegex("none".into())),
        )
        .unwrap();
        let features =
            ("bigtable-features", headers::encode_features(true).to_str().unwrap().to_owned());
        for (name, scope, is_told) in
            [("whole", Scope::Table(table()), true), ("part", family("open"), false)]
        {
            let headers = [bearer(&database.token(name, [(Read, scope)]).await), features.clone()];
            let reply = database.call(Method::ReadRows, &headers, &request).await.unwrap();
            assert_eq!(
                String::from_utf8_lossy(&reply).contains("passed-"),
                is_told,
                "{way:?} {name}"
            );
        }
    }
}
