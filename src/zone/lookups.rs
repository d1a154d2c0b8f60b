//! The questions that the zone has for the API server, and what it does with the answers.

use tokio::time::Instant;

use super::Zone;
use super::index::Index;
use super::unlabelled::UnlabelledSlice;
use crate::model::event::{Finding, Lookup, Subject};
use crate::model::object::Key;
use crate::model::selector::Selector;

/// The next lookup to make: a Pod if any is waiting, or else a Service's unlabelled slices.
/// `watched` is `--pod-selector`.
pub fn next(
    zone: &Zone,
    index: &mut Index,
    watched: Option<&Selector>,
    now: Instant,
) -> Option<Lookup> {
    // Not `while let`, which would keep the evidence locked throughout the body.
    loop {
        let Some((pod, began)) = zone.evidence().begin_read() else { break };
        if watched.is_some_and(|selector| could_be_watched(zone, &pod, selector)) {
            return Some(Lookup { subject: Subject::Pod(pod), began });
        }
        zone.evidence().skip_read(&pod);
    }
    let service = index.searches.as_mut()?.begin(now)?;
    Some(Lookup { subject: Subject::UnlabelledSlices(service), began: zone.evidence().advance() })
}

/// `finding` is `None` if the lookup failed. It is then made again.
pub fn conclude(
    zone: &Zone,
    index: &mut Index,
    lookup: Lookup,
    finding: Option<Finding>,
    now: Instant,
) {
    match (lookup.subject, finding) {
        (Subject::Pod(pod), Some(Finding::Pod { version, found })) => {
            zone.evidence().pod_read(&pod, lookup.began, version, found);
        }
        (Subject::Pod(pod), _) => zone.evidence().read_failed(&pod),
        (Subject::UnlabelledSlices(service), finding) => {
            let found = finding.map(|finding| matches!(finding, Finding::Slices { any: true }));
            let Some(searches) = &mut index.searches else { return };
            if let Some(found) = searches.end(&service, lookup.began, found, now) {
                index.set_unlabelled(&service, found.then_some(UnlabelledSlice::Likely));
            }
        }
    }
}

/// Whether a Pod is worth a read. It isn't if we never watched it, and each Service that lists it
/// has a selector which contradicts `watched`.
fn could_be_watched(zone: &Zone, pod: &Key, watched: &Selector) -> bool {
    let evidence = zone.evidence();
    if evidence.was_ever_watched(pod) {
        return true;
    }
    let services: Vec<Key> = evidence.services_naming(pod).cloned().collect();
    drop(evidence);
    services.iter().any(|service| {
        zone.sources.read(service, |sources| match sources.selection() {
            Some(selection) => !watched.excludes_all_with(&selection.selector),
            // A Service that isn't headless makes no records from its slices. One that hasn't
            // arrived yet may turn out to be headless.
            None => sources.service.is_none(),
        })
    })
}
