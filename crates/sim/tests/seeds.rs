//! The seeds that every change must pass. `cargo xtask sim` runs any others.

fn run(seeds: std::ops::Range<u64>) {
    seeds.for_each(|seed| _ = ebla_sim::run(seed));
}

#[test]
fn the_first_hundred_seeds_keep_every_promise() {
    run(0..100);
}

#[test]
fn the_second_hundred_seeds_keep_every_promise() {
    run(100..200);
}

#[test]
fn a_seed_gives_the_same_trace_twice_and_another_does_not() {
    let traces = || (200..220).map(ebla_sim::run).collect::<Vec<_>>();
    let first = traces();
    assert_eq!(first, traces());
    assert!(first.windows(2).all(|pair| pair[0] != pair[1]));
}
