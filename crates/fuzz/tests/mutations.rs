//! Runs each target on its seeds, and on seeded mutations of them.
#![cfg(test)]

use std::collections::BTreeSet;
use std::panic::catch_unwind;

use ebla_fuzz::TARGETS;

/// Numbers that a decoder is likely to mishandle.
const EXTREMES: [u64; 6] = [0, 1, u32::MAX as u64, i64::MAX as u64, u64::MAX - 1, u64::MAX];

fn mutate(input: &mut Vec<u8>, random: &mut fastrand::Rng) {
    let at = random.usize(..input.len());
    let end = (at + random.usize(1..=8)).min(input.len());
    let extreme = *random.choice(&EXTREMES).unwrap();
    match random.u8(..8) {
        0 => drop(input.drain(at.max(1)..end)),
        1 => input.extend_from_within(at..end),
        2 => input[at..end].copy_from_slice(&extreme.to_le_bytes()[..end - at]),
        3 | 4 => {
            // The next number that is written in digits.
            let start = at + input[at..].iter().take_while(|it| !it.is_ascii_digit()).count();
            let digits = input[start..].iter().take_while(|it| it.is_ascii_digit()).count();
            input.splice(start..start + digits, extreme.to_string().bytes());
        }
        5 => input[at] = random.u8(..),
        _ => input[at] ^= 1 << random.u8(..8),
    }
}

/// Counters and sizes once overflowed, and a block's size became an allocation.
#[test]
fn no_number_in_a_document_is_too_large() {
    let target = TARGETS.iter().find(|target| target.name == "document").unwrap();
    let mut fields = BTreeSet::new();
    for seed in (target.seeds)() {
        let parts: Vec<_> =
            seed[1..].chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).collect();
        for at in (1..parts.len()).filter(|&at| parts[at - 1].ends_with(b":")) {
            let field = parts[at - 1].rsplit(|&byte| byte == b'"').nth(1).map(<[u8]>::to_vec);
            if !fields.insert(field) {
                continue;
            }
            for extreme in EXTREMES {
                let (mut parts, digits) = (parts.clone(), extreme.to_string());
                parts[at] = digits.as_bytes();
                (target.run)(&[&seed[..1], &parts.concat()].concat());
            }
        }
    }
    assert!(fields.len() > 20, "{fields:?}");
}

#[test]
fn no_mutation_of_a_seed_breaks_a_decoder() {
    let rounds = std::env::var("EBLA_MUTATIONS").map_or(150, |it| it.parse().unwrap());
    let mut failures = Vec::new();
    for target in TARGETS {
        let (seeds, mut random) = ((target.seeds)(), fastrand::Rng::with_seed(1));
        seeds.iter().for_each(|seed| (target.run)(seed));
        for round in 0..rounds {
            let mut input = seeds[round % seeds.len()].clone();
            (0..random.u8(1..3)).for_each(|_| mutate(&mut input, &mut random));
            if catch_unwind(|| (target.run)(&input)).is_err() {
                failures.push((target.name, round));
            }
        }
    }
    assert_eq!(failures, []);
}
