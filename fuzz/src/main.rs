//! Hands libFuzzer's inputs to the target that `EBLA_FUZZ_TARGET` names.
//!
//! With `EBLA_FUZZ_SEEDS` instead, it writes each target's seeds under that folder, and lists the
//! targets.
#![no_main]

use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs, io, process};

use ebla_fuzz::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("EBLA_FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|target| target.name == name).expect("EBLA_FUZZ_TARGET names a target")
});

fn write_seeds(root: &Path) -> io::Result<()> {
    for target in TARGETS {
        let folder = root.join(target.name);
        fs::create_dir_all(&folder)?;
        for (number, seed) in (target.seeds)().iter().enumerate() {
            fs::write(folder.join(format!("seed-{number}")), seed)?;
        }
        println!("{}", target.name);
    }
    Ok(())
}

libfuzzer_sys::fuzz_target!(
    init: if let Some(root) = env::var_os("EBLA_FUZZ_SEEDS") {
        write_seeds(root.as_ref()).expect("the seeds can be written");
        process::exit(0);
    },
    |input: &[u8]| (TARGET.run)(input)
);
