//! The time from sending a slice write to its answer. Most of it is the API server's, and varies
//! widely, so every server is timed on the very same writes.

use std::thread;
use std::time::{Duration, Instant};

use crate::fleet::Fleet;
use crate::results::Table;
use crate::servers::{Kind, Server};
use crate::support::wait;

const POLL: Duration = Duration::from_micros(300);

pub fn measure(fleet: &Fleet, servers: &[Server], writes: usize, table: &mut Table) {
    eprintln!("timing {writes} writes");
    let members = fleet.members().collect::<Vec<_>>();
    let mut rng = fastrand::Rng::with_seed(1);
    for &member in members.iter().cycle().take(writes) {
        // With a cache, the answer waits for that to expire. The incident shows it.
        let mut waiting: Vec<_> =
            servers.iter().filter(|s| s.kind.is_ours() || s.kind == Kind::CoreDns).collect();
        rng.shuffle(&mut waiting);
        fleet.advance(member);
        // The old Pod is Ready at its old address, and would rightly refute the slice.
        fleet.runtime.block_on(fleet.replace_pod(member));
        let address = fleet.address(member).into();
        let started = Instant::now();
        thread::scope(|scope| {
            scope.spawn(|| fleet.runtime.block_on(fleet.write_own_slice(member)));
            while let Some(first) = waiting.first() {
                assert!(started.elapsed() < wait::CHANGE, "{} missed a write", first.kind.label());
                thread::sleep(POLL);
                // The new address counts, alone or not.
                for server in
                    waiting.extract_if(.., |server| server.addresses(member).contains(&address))
                {
                    let row = table.entry(server.kind).or_default();
                    row.write_to_answer_ms.add(started.elapsed().as_secs_f64() * 1e3);
                }
            }
        });
    }
    // Later parts expect every Pod to be Ready.
    let moved = members.into_iter().take(writes);
    fleet.for_each("moving the Pods", moved, |member| fleet.report_address(member));
}
