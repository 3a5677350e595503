//! Damages each file of a small database in turn, and holds servers, `check` and `repair` to their
//! promises.
#![cfg(test)]

use std::sync::Arc;
use std::time::Duration;

use ebla_cluster::check::{Report, check};
use ebla_model::{Context, KeyRange, Query, Row, RowMutation, Service};
use ebla_specimen::{Kind, Medium, Size, Specimen, listing, read, run, table};
use ebla_store::{ALIGNMENT, Access, Directory, Objects, Upload};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Harm {
    Flip(usize),
    Truncate(usize),
    Remove,
}

fn harmed(whole: &Specimen, name: &str, harm: Harm) -> Specimen {
    let mut specimen = whole.clone();
    let mut bytes = specimen.files.remove(name).unwrap().to_vec();
    match harm {
        Harm::Flip(at) => bytes[at] ^= 1 << (at % 8),
        Harm::Truncate(length) => bytes.truncate(length),
        Harm::Remove => return specimen,
    }
    specimen.files.insert(name.into(), bytes.into());
    specimen
}

/// A flip in each of `count` stretches of what a file holds other than padding, and three more.
fn harms(bytes: &[u8], count: usize, random: &mut fastrand::Rng) -> Vec<Harm> {
    let used: Vec<_> = (0..bytes.len()).filter(|&at| bytes[at] != 0).collect();
    let stretches = used.chunks(used.len().div_ceil(count));
    let flips = stretches.map(|stretch| Harm::Flip(*random.choice(stretch).unwrap()));
    flips.chain([Harm::Truncate(used[used.len() / 2]), Harm::Truncate(0), Harm::Remove]).collect()
}

/// Whether `harm` leaves a log as a crash might have, so that nothing can tell.
fn passes_for_a_crash(whole: &Specimen, name: &str, harm: Harm) -> bool {
    let last_frame = || whole.files[name].iter().rposition(|&byte| byte != 0).unwrap() / ALIGNMENT;
    match (name.split('/').next().unwrap(), harm) {
        ("log", Harm::Flip(at)) => at / ALIGNMENT == last_frame(),
        ("log", _) | ("commits", Harm::Remove) => true,
        _ => false,
    }
}

fn affected(report: &Report) -> Vec<KeyRange> {
    let rows = report.damage.iter().filter_map(|damage| damage.rows.get(table().as_str()));
    rows.flatten().cloned().collect()
}

fn outside(rows: &[Row], ranges: &[KeyRange]) -> String {
    let is_spared = |row: &&Row| !ranges.iter().any(|range| range.contains(row.key()));
    listing(&rows.iter().filter(is_spared).cloned().collect::<Vec<_>>())
}

/// Returns whether the check noticed.
fn suffer(whole: &Specimen, rows: &[Row], name: &str, harm: Harm) -> bool {
    let (specimen, case) = (harmed(whole, name, harm), format!("{name} {harm:?}"));
    let answer = specimen.rows().map(|found| listing(&found));
    let report = match specimen.check() {
        Ok(report) => report,
        Err(error) => {
            assert!(error.message().starts_with("EBLA uses format"), "{case}: {error}");
            return true;
        }
    };
    let is_hidden = passes_for_a_crash(whole, name, harm);
    if report.damage.is_empty() {
        assert!(is_hidden || answer == Ok(listing(rows)), "{case} went unnoticed: {answer:?}");
        return false;
    }
    assert!(is_hidden || answer.iter().all(|it| *it == listing(rows)), "{case}: another answer");
    let is_named = report.damage.iter().any(|it| name.starts_with(it.file.trim_end_matches('*')));
    assert!(is_named, "{case}: {report:?}");

    if report.damage.iter().any(|damage| damage.needs_copy()) {
        assert!(specimen.repaired().is_err(), "{case}");
        return true;
    }
    let repaired = specimen.repaired().unwrap_or_else(|error| panic!("{case}: {error}"));
    let is_in_opening = matches!(harm, Harm::Flip(..21)) && name.starts_with("sstables/");
    let left = repaired.check().unwrap().damage;
    assert!(left.iter().all(|it| is_in_opening && it.rows.is_empty()), "{case}: {left:?}");
    let found = repaired.serve(async |node| {
        let found = read(node, Query::all()).await?;
        node.compact(&Context::default(), &table()).await?;
        assert_eq!(listing(&read(node, Query::all()).await?), listing(&found), "{case}");
        Ok(found)
    });
    let (found, ranges) =
        (found.unwrap_or_else(|error| panic!("{case}: {error}")), affected(&report));
    assert_eq!(outside(&found, &ranges), outside(rows, &ranges), "{case}: {report:?}");
    true
}

/// `EBLA_FLIPS` asks for more flips in each file.
fn damage_each_file(kind: Kind, flips: usize) {
    let flips = std::env::var("EBLA_FLIPS").map_or(flips, |it| it.parse().unwrap());
    let (whole, rows) = Specimen::make(kind, Size::Small);
    let report = whole.check().unwrap();
    assert!(report.damage.is_empty(), "{report:?}");
    let mut random = fastrand::Rng::with_seed(1);
    for (name, bytes) in &whole.files {
        let harms = harms(bytes, flips, &mut random).into_iter();
        let unnoticed: Vec<_> = harms.filter(|&harm| !suffer(&whole, &rows, name, harm)).collect();
        // A file may keep sections that have been replaced, and nothing may rest on a split's record.
        let is_excused = |&harm: &Harm| {
            report.litter.contains_key(name)
                || passes_for_a_crash(&whole, name, harm)
                || (name.starts_with("sstables/")
                    && !matches!(harm, Harm::Remove | Harm::Truncate(0)))
                || (name.ends_with("-ffffffffffffffff.manifest") && harm == Harm::Remove)
        };
        assert!(unnoticed.iter().all(is_excused), "{name}: {unnoticed:?}");
    }
}

#[test]
fn damage_to_a_folder_is_named_and_never_served() {
    damage_each_file(Kind::Folder, 8);
}

#[test]
fn damage_to_a_bucket_is_named_and_never_served() {
    damage_each_file(Kind::Bucket, 3);
}

#[test]
fn a_repair_keeps_the_log_after_the_damage() {
    for (kind, size, directory) in
        [(Kind::Folder, Size::Small, "log/"), (Kind::Bucket, Size::Full, "commits/")]
    {
        let (whole, _) = Specimen::make(kind, size);
        let names: Vec<_> = whole.files.keys().filter(|name| name.starts_with(directory)).collect();
        let specimen = harmed(&whole, names[names.len() / 2], Harm::Flip(50));
        assert!(specimen.rows().is_err());
        let rows = specimen.repaired().unwrap().rows().unwrap();
        assert!(listing(&rows).contains("the last write"), "{kind:?}");
    }
}

#[test]
fn a_repair_refuses_a_store_whose_node_comes_back() {
    let (whole, _) = Specimen::make(Kind::Bucket, Size::Small);
    let name = whole.files.keys().rfind(|name| name.starts_with("sstables/")).unwrap();
    let Medium::Objects(objects) = harmed(&whole, name, Harm::Remove).copy() else { panic!() };
    let refusal = run(5, async |runtime| {
        let (medium, restarts) = (Medium::Objects(objects.clone()), runtime.clone());
        tokio::spawn(async move {
            while let Ok(node) = medium.open(restarts.clone()).await {
                node.superseded().await;
            }
        });
        let store = ebla_store::Store::shared(runtime.clone(), Arc::new(objects));
        ebla_cluster::check::repair(runtime, store).await.unwrap_err()
    });
    assert!(refusal.message().contains("stop every node"), "{refusal}");
}

/// A store that takes its time over each read, so that much happens between two.
struct Slow(Arc<dyn Objects>);

async fn slowly<T>(read: impl Future<Output = T>) -> T {
    tokio::time::sleep(Duration::from_millis(150)).await;
    read.await
}

impl Objects for Slow {
    fn describe(&self) -> String {
        self.0.describe()
    }

    fn create<'a>(&'a self, name: &'a str, _: bytes::Bytes) -> ebla_model::Reply<'a, ()> {
        panic!("a check created {name}")
    }

    fn upload<'a>(&'a self, name: &'a str, _: usize) -> ebla_model::Reply<'a, Box<dyn Upload>> {
        panic!("a check uploaded {name}")
    }

    fn read<'a>(&'a self, name: &'a str) -> ebla_model::Reply<'a, Option<bytes::Bytes>> {
        Box::pin(slowly(self.0.read(name)))
    }

    fn read_span<'a>(
        &'a self,
        name: &'a str,
        span: std::ops::Range<u64>,
        access: Access,
    ) -> ebla_model::Reply<'a, bytes::Bytes> {
        Box::pin(slowly(self.0.read_span(name, span, access)))
    }

    fn list<'a>(
        &'a self,
        prefix: &'a str,
    ) -> futures_util::stream::BoxStream<'a, ebla_model::Result<Vec<String>>> {
        self.0.list(prefix)
    }

    fn delete(&self, names: Vec<String>) -> ebla_model::Reply<'_, ()> {
        panic!("a check deleted {names:?}")
    }

    fn sync(&self, directory: Directory) -> ebla_model::Reply<'_, ()> {
        panic!("a check synced {directory:?}")
    }
}

#[test]
fn a_store_in_use_is_not_called_damaged() {
    for kind in [Kind::Folder, Kind::Bucket] {
        let medium = Specimen::make(kind, Size::Small).0.copy();
        run(6, async |runtime| {
            let node = medium.open(runtime.clone()).await.unwrap();
            let objects = Arc::new(Slow(match &medium {
                Medium::Objects(objects) => Arc::new(objects.clone()),
                Medium::Disk(disk) => {
                    Arc::new(ebla_store::Folder::unlocked(runtime.clone(), Arc::new(disk.clone())))
                }
            }));
            let churn = async {
                let (context, mut random) = (Context::default(), fastrand::Rng::with_seed(1));
                for round in 0.. {
                    let key = random.lowercase().to_string();
                    let write = RowMutation::new(key.clone()).set_at("plain", "", round, "churn");
                    node.mutate_row(&context, &table(), write).await.unwrap();
                    match random.u8(..8) {
                        0 => node.split(&context, &table(), key.into()).await.unwrap(),
                        1 => node.compact(&context, &table()).await.unwrap(),
                        _ => node.flush(&table()).await.unwrap(),
                    }
                    tokio::time::sleep(Duration::from_millis(random.u64(..600))).await;
                }
            };
            let checks = async {
                for _ in 0..4 {
                    let report = check(runtime.clone(), objects.clone()).await.unwrap();
                    assert!(report.damage.is_empty(), "{kind:?}: {:?}", report.damage);
                }
            };
            tokio::select! { biased; () = checks => {}, () = churn => {} }
        });
    }
}
