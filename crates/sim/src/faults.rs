//! What goes wrong. Each seed favours a few kinds of fault, so that rare ones meet each other.

use std::sync::Arc;
use std::time::Duration;

use ebla_runtime::Runtime;
use ebla_store::{Directory, SimulatedDisk};

use crate::world::{Deployment, Host, Party, Weather, World, folder_of};

/// Most outlast a lease.
const FAULT_DURATION_MAX: Duration = Duration::from_secs(7);

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    Restart,
    Pause,
    JumpClock,
    BlackOut,
    /// Copies the store of a dead database between a folder and a bucket.
    Migrate,
    Boot,
    Cut,
    /// Cuts a node off from all but its clients.
    Isolate,
    StopBucket,
    LoseLease,
    StopEtcd,
    WipeEtcd,
    /// At some coming call to the disk.
    CutPower,
    FillDisk,
    FailSync,
}

fn possible(deployment: &Deployment) -> &'static [Fault] {
    use Fault::*;
    match deployment {
        Deployment::Folder(_) => &[
            Kill, Kill, Restart, JumpClock, BlackOut, Migrate, CutPower, CutPower, CutPower,
            FillDisk, FailSync,
        ],
        Deployment::Bucket(_) => {
            &[Kill, Restart, Pause, JumpClock, Migrate, Boot, Boot, Isolate, StopBucket]
        }
        Deployment::Cluster(_) => &[
            Kill, Kill, Restart, Pause, Pause, JumpClock, BlackOut, Migrate, Boot, Cut, Cut,
            Isolate, Isolate, StopBucket, LoseLease, LoseLease, StopEtcd, WipeEtcd,
        ],
    }
}

/// Causes faults until `end`.
pub(crate) async fn inject(world: &Arc<World>, end: Duration) {
    let odds =
        |most: f64| if world.chance(0.5) { 0.0 } else { most * world.random(fastrand::Rng::f64) };
    let (bucket_errors, bucket_delays, broken_calls) = (odds(0.08), odds(0.05), odds(0.02));
    let directories =
        [Directory::Manifests, Directory::Manifests, Directory::Commits, Directory::Servers];
    let slow_directory = world.random(|random| directories.get(random.usize(..10)).copied());
    *world.weather.lock() = Weather {
        bucket_errors,
        bucket_delays,
        slow_directory,
        broken_calls,
        ..Weather::default()
    };
    let (favoured, interval) =
        world.random(|random| (random.u32(..), Duration::from_secs(1 << random.u32(1..5))));
    loop {
        world.sleep(world.some_time(interval).min(end - world.now())).await;
        if world.now() >= end {
            return;
        }
        let faults = possible(&world.deployment());
        let fault = faults[world.random(|random| random.usize(..faults.len()))];
        if favoured & 1 << fault as u32 != 0 || world.chance(0.2) {
            cause(world, fault);
        }
    }
}

/// The master and the root tablet's server get more than their share.
fn victim(world: &World) -> &Host {
    let notable = world.etcd.notables().into_iter().flatten().find(|_| world.chance(0.25));
    let running: Vec<_> = world.hosts.iter().filter(|host| host.process().is_some()).collect();
    let any = world.random(|random| random.choice(running)).unwrap_or(&world.hosts[0]);
    match (notable, world.deployment()) {
        (Some(address), Deployment::Cluster(_)) => world.host_at(&address),
        _ => any,
    }
}

fn after(world: &Arc<World>, delay: Duration, act: impl FnOnce(&Arc<World>) + Send + 'static) {
    let later = world.clone();
    world.outside.spawn(Box::pin(async move {
        later.sleep(delay).await;
        act(&later);
    }));
}

fn cause(world: &Arc<World>, fault: Fault) {
    let host = victim(world);
    let duration = FAULT_DURATION_MAX.mul_f64(world.random(fastrand::Rng::f64));
    let (now, party, index) = (world.now(), Party::Host(host.index), host.index);
    tracing::warn!("at {now:?}: {fault:?} on host {index}, for {duration:?}");
    let mut weather = world.weather.lock();
    weather.calm_from = weather.calm_from.max(now + duration);
    drop(weather);
    let cut = |a, b| world.weather.lock().cuts.push((a, b, now + duration));
    let hosts = || (0..world.hosts.len()).map(Party::Host);
    let disk = || match world.deployment() {
        Deployment::Folder(disk) => disk,
        _ => SimulatedDisk::default(),
    };
    match fault {
        Fault::Kill => {
            host.kill(world);
            after(world, world.some_time(duration), move |world| reboot(world, index));
        }
        Fault::Restart => host.restart(world),
        Fault::Pause => {
            let Some(process) = host.process() else { return };
            world.scheduler.set_paused(process.group, true);
            if world.chance(0.3) {
                world.etcd.revoke(&host.address);
            }
            after(world, duration, move |world| world.scheduler.set_paused(process.group, false));
        }
        Fault::JumpClock => {
            let jump = world.random(|random| random.i64(-20_000_000..20_000_000));
            host.process().inspect(|process| process.jump_clock(jump));
        }
        Fault::BlackOut => black_out(world),
        Fault::Migrate => {
            world.black_out();
            let copy = world.copy_of_store();
            let next = match world.deployment() {
                Deployment::Folder(_) => Deployment::Cluster(copy),
                _ => Deployment::Folder(folder_of(&copy).expect("a working disk")),
            };
            *world.deployment.lock() = next;
            world.etcd.wipe();
            world.boot_all();
        }
        Fault::Boot => {
            world.hosts[world.random(|random| random.usize(..world.hosts.len()))].boot(world)
        }
        Fault::Cut => {
            let others = hosts().chain([Party::Clients, Party::Bucket, Party::Etcd]);
            others
                .filter(|&other| other != party && world.chance(0.4))
                .for_each(|other| cut(party, other));
        }
        Fault::Isolate => {
            let others = hosts().chain([Party::Bucket, Party::Etcd]);
            others.filter(|&other| other != party).for_each(|other| cut(party, other));
            if world.chance(0.6) {
                world.etcd.revoke(&host.address);
            }
        }
        Fault::StopBucket => hosts().for_each(|host| cut(host, Party::Bucket)),
        Fault::LoseLease => world.etcd.revoke(&host.address),
        Fault::StopEtcd => world.etcd.stop_until(now + duration),
        Fault::WipeEtcd => world.etcd.wipe(),
        Fault::CutPower => {
            disk().fail_after(world.random(|random| random.u64(..30)));
            after(world, duration / 8, black_out);
        }
        Fault::FillDisk => {
            let disk = disk();
            disk.set_full(true);
            after(world, duration / 2, move |_| disk.set_full(false));
        }
        Fault::FailSync => {
            disk().fail_next_sync(world.random(|random| random.u64(..)));
            after(world, duration / 4, black_out);
        }
    }
}

fn black_out(world: &Arc<World>) {
    world.black_out();
    world.boot_all();
}

/// A folder has one host, whichever it had when the fault began.
fn reboot(world: &Arc<World>, index: usize) {
    let is_folder = matches!(world.deployment(), Deployment::Folder(_));
    world.hosts[if is_folder { 0 } else { index }].boot(world);
}

/// Lets no new fault begin. Those that have begun end by themselves.
pub(crate) fn heal(world: &World) {
    let weather = &mut *world.weather.lock();
    (weather.bucket_errors, weather.bucket_delays, weather.broken_calls) = (0.0, 0.0, 0.0);
    weather.slow_directory = None;
}

/// Waits until every fault has ended.
pub(crate) async fn outlast(world: &Arc<World>) {
    let calm_from = world.weather.lock().calm_from;
    world.sleep(calm_from.saturating_sub(world.now())).await;
}
