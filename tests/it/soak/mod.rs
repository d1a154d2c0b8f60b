//! Pods churn for a long time while the real EndpointSlice controller stops and resumes, and each
//! answer is compared with a real CoreDNS's: `scripts/soak`.
//!
//! One replica talks protobuf to the API server. The other is behind a relay that makes its Pod
//! watch late, and which carries only JSON.

mod churn;
mod compare;
mod faults;

use std::thread;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use self::churn::{PLANES, Truth, World};
use self::compare::{Comparison, Replica, data_of};
use self::faults::{Faults, PodFault};
use crate::support::chart;
use crate::support::cluster::Cluster;

/// A round has four parts of this length.
const PART: Duration = Duration::from_secs(10);
/// This paces the load; nothing waits on it for a result.
const PACE: Duration = Duration::from_millis(10);

/// After each change, compares the plane that it was in, and two others.
fn churn(cluster: &Cluster, world: &mut World, comparison: &mut Comparison) {
    let started = Instant::now();
    while started.elapsed() < PART {
        let planes = [world.change(cluster), fastrand::usize(..PLANES), fastrand::usize(..PLANES)];
        for truth in planes.into_iter().flat_map(|plane| world.truths_of(plane)) {
            comparison.compare(cluster, &truth);
        }
        thread::sleep(PACE);
    }
}

/// Kills and starts the API server, which must change no record.
fn restart(cluster: &mut Cluster, truths: &[Truth], comparison: &mut Comparison) {
    thread::scope(|scope| {
        let restarting = scope.spawn(|| cluster.restart_apiserver());
        for truth in truths.iter().cycle().take_while(|_| !restarting.is_finished()) {
            for Replica { label, server, .. } in &comparison.replicas {
                let given = data_of(&server.udp().ask(&truth.question));
                assert_eq!(given, truth.records, "{label}: {}", truth.question);
            }
            thread::sleep(PACE);
        }
    });
    for index in 0..comparison.replicas.len() {
        comparison.await_slices(cluster, index);
    }
}

#[test]
#[ignore = "takes 15 minutes: run scripts/soak"]
fn no_right_answer_of_stock_is_missing_and_memory_stays_flat() {
    let minutes: u64 =
        std::env::var("SOAK_MINUTES").map_or(15, |text| text.parse().expect("whole minutes"));
    let mut cluster = chart::cluster();
    let controller = cluster.start_controllers(&["endpointslice-controller"]);
    let mut world = World::create(&cluster);
    let faults = Faults::start(&cluster);
    let direct = Replica::new("direct", chart::replica(&cluster.reader_kubeconfig()));
    let late = Replica::new("late-Pods", chart::replica(&faults.relay.kubeconfig));
    let mut comparison = Comparison::new(&cluster, [direct, late]);
    comparison.await_controller(&world.truths());

    let end = Instant::now() + Duration::from_secs(60 * minutes);
    for fault in PodFault::ALL.into_iter().cycle().take_while(|_| Instant::now() < end) {
        println!("a round with a {fault:?} Pod watch");
        churn(&cluster, &mut world, &mut comparison);

        controller.signal(Signal::SIGSTOP);
        churn(&cluster, &mut world, &mut comparison);
        faults.begin(fault);
        churn(&cluster, &mut world, &mut comparison);
        // The Pods alone must be enough, with the controller still stopped.
        comparison.replicas[0].await_truth(&world.truths());

        controller.signal(Signal::SIGCONT);
        churn(&cluster, &mut world, &mut comparison);
        faults.end(fault);

        let truths = world.truths();
        comparison.await_controller(&truths);
        world.forget_old_addresses();
        comparison.replicas.iter().for_each(|replica| replica.await_truth(&truths));
        restart(&mut cluster, &truths, &mut comparison);
        for replica in &mut comparison.replicas {
            let resident = replica.server.metric("process_resident_memory_bytes", &[]).unwrap();
            replica.resident_kib.push(resident as u64 / 1024);
        }
    }

    let Comparison { replicas, compared, stock_wrong, .. } = &comparison;
    println!(
        "{} changes, {compared} answers compared, {stock_wrong} wrong in stock",
        world.changes
    );
    for Replica { label, tally, resident_kib, .. } in replicas {
        println!("{label} replica: {tally:?}, resident KiB after each round: {resident_kib:?}");
    }
    for Replica { label, tally, resident_kib, .. } in replicas {
        assert_eq!(tally.missing, 0, "the {label} replica lacked right answers of stock's");
        let warm = resident_kib[resident_kib.len() / 4];
        let last = resident_kib[resident_kib.len() - 1];
        assert!(last <= warm + warm / 20, "the {label} replica grew from {warm} to {last} KiB");
    }
}
