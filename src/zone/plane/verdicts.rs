//! The little that a plane remembers of each endpoint, and how that is brought up to date.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::Plane;
use super::endings::EndingIndex;
use crate::model::event::{Finding, Moment};
use crate::model::object::{Endpoint, Key, Pod, Selection, Slice, Uid};
use crate::zone::Rules;
use crate::zone::judge::{Case, Flaw, Verdict, judge, why_not_ready};

#[derive(Clone)]
pub struct HeldSlice {
    pub slice: Arc<Slice>,
    /// One for each endpoint.
    marks: Box<[Mark]>,
}

#[derive(Clone, Copy)]
struct Mark {
    arrived: Moment,
    verdict: Verdict,
}

impl HeldSlice {
    /// A slice that is rewritten for one member's sake says nothing new of the others, so their
    /// marks are carried over from `old`.
    pub(super) fn new(slice: Arc<Slice>, old: Option<&Self>, now: Moment) -> Self {
        let old = old.filter(|old| old.slice.service == slice.service);
        let old: HashMap<_, _> = (old.into_iter())
            .flat_map(|old| old.slice.endpoints.iter().zip(&old.marks))
            .map(|(endpoint, mark)| ((&endpoint.pod, endpoint.address), (endpoint, *mark)))
            .collect();
        let mark_of = |endpoint: &Endpoint| match old.get(&(&endpoint.pod, endpoint.address)) {
            Some((same, mark)) if *same == endpoint => *mark,
            Some((_, mark)) if mark.verdict.is_lasting() => Mark { arrived: now, ..*mark },
            _ => Mark { arrived: now, verdict: Verdict::Unjudged },
        };
        Self { marks: slice.endpoints.iter().map(mark_of).collect(), slice }
    }

    pub fn endpoints(&self) -> impl Iterator<Item = (&Endpoint, Verdict)> {
        self.slice.endpoints.iter().zip(self.marks.iter().map(|mark| mark.verdict))
    }

    /// The Service has changed. If a Pod now differs from its endpoint, that doesn't show that the
    /// Pod has changed.
    pub(super) fn reopen(&mut self, now: Moment) {
        for mark in self.marks.iter_mut().filter(|mark| !mark.verdict.is_lasting()) {
            *mark = Mark { arrived: now, verdict: Verdict::Unjudged };
        }
    }

    /// The Pods that `new` no longer lists. To drop one that we know to be gone is no news.
    pub(super) fn withdrawn_by<'a>(
        &'a self,
        new: Option<&'a Self>,
    ) -> impl Iterator<Item = &'a (Key, Uid)> {
        let new = new.filter(|new| new.slice.service == self.slice.service);
        let kept: HashSet<_> = new.into_iter().flat_map(|new| new.slice.pods()).collect();
        let is_gone = |verdict| matches!(verdict, Verdict::Refuted(Flaw::Replaced | Flaw::Deleted));
        let living = self.endpoints().filter(move |(_, verdict)| !is_gone(*verdict));
        let pods = living.filter_map(|(endpoint, _)| endpoint.pod.as_ref());
        pods.filter(move |pod| !kept.contains(pod))
    }
}

/// Who wrote a slice whose endpoints are judged.
enum Author<'a> {
    /// The Pod that it names.
    Pod,
    /// The controller or backfill, which copy the Pods that the Service selects.
    Copier(&'a Selection),
}

/// `None` if the watched Pods can't speak for the slice's endpoints.
fn author_of<'a>(slice: &Slice, selection: &'a Selection, rules: &Rules) -> Option<Author<'a>> {
    let watched = rules.scope.pods.as_ref()?;
    if watched.excludes_all_with(&selection.selector) {
        None
    } else if rules.is_self_registered(slice) || slice.manager == Slice::SELECTORLESS {
        Some(Author::Pod)
    } else {
        // When a Service loses its selector, the controller leaves its slices as they are. They
        // then follow no Pod, and neither may we.
        let is_copy = slice.is_controllers() || slice.manager == Slice::BACKFILL;
        (is_copy && !selection.selector.is_empty()).then_some(Author::Copier(selection))
    }
}

impl Plane {
    /// Gives every endpoint its verdict, and forgets what no longer matters.
    pub(in crate::zone) fn judge(&mut self, rules: &Rules) {
        let endings = self.endings.recall();
        for HeldSlice { slice, marks } in self.slices.values_mut() {
            let selection =
                self.services.get(&slice.service).and_then(|s| self.judged.selection_of(s));
            let author = selection.and_then(|selection| author_of(slice, selection, rules));
            for (endpoint, mark) in slice.endpoints.iter().zip(marks) {
                let case =
                    author.as_ref().zip(endpoint.pod.as_ref()).and_then(|(author, named)| {
                        let (name, uid) = named;
                        let pod = self.pods.get(name).map(Arc::as_ref);
                        // One tenant's slice must not cast doubt on another's Pod.
                        let is_local = name.namespace_bytes() == slice.key.namespace_bytes();
                        (is_local && pod.is_none_or(|pod| pod.uid.is_some())).then_some(Case {
                            endpoint,
                            uid: *uid,
                            copied_for: match author {
                                Author::Pod => None,
                                Author::Copier(selection) => Some(selection),
                            },
                            pod,
                            ending: endings.of(name, *uid, Some(endpoint.address)),
                            was_read: mark.arrived < self.read_began,
                            before: mark.verdict,
                        })
                    });
                mark.verdict = case.as_ref().map_or(Verdict::Unjudged, judge);
            }
        }
        self.review_withdrawals(&endings);
    }

    /// Keeps the withdrawals that may be the first news of a change to a Pod that we hold.
    fn review_withdrawals(&mut self, endings: &EndingIndex) {
        if self.withdrawals.is_empty() {
            return;
        }
        let slices = self.slices.values().map(|held| &held.slice).filter(|s| s.is_controllers());
        let listed: HashSet<(&Key, &Key)> =
            slices.flat_map(|slice| slice.pods().map(|(pod, _)| (&slice.service, pod))).collect();
        self.withdrawals.retain(|(service, pod), (uid, at)| {
            let selection = self.services.get(service).and_then(|service| service.selection());
            let is_explained = *at < self.read_began || endings.of(pod, *uid, None).is_some();
            !is_explained
                && !listed.contains(&(service, pod))
                && selection.zip(self.pods.get(pod)).is_some_and(|(s, pod)| is_listable(pod, s))
        });
        self.withdrawals.shrink_to_fit();
    }

    /// Whether the controller has stopped listing a Pod that, as we hold it, belongs in the Service.
    pub(in crate::zone) fn is_withdrawn(&self, service: &Key, pod: &Key) -> bool {
        !self.withdrawals.is_empty()
            && self.withdrawals.contains_key(&(service.clone(), pod.clone()))
    }

    /// The Pods whose fate a read must find out, if its list lacks them.
    pub(in crate::zone) fn named_pods(&self) -> HashSet<(Key, Uid)> {
        let endpoints = self.slices.values().flat_map(HeldSlice::endpoints);
        let open = endpoints.filter(|(_, v)| *v != Verdict::Unjudged && !v.is_lasting());
        open.filter_map(|(endpoint, _)| endpoint.pod.clone()).collect()
    }

    pub(in crate::zone) fn put_finding(&mut self, finding: Finding, began: Moment, now: Moment) {
        self.put_pods(finding.watched, began, finding.version, now);
        for HeldSlice { slice, marks } in self.slices.values_mut() {
            for (endpoint, mark) in slice.endpoints.iter().zip(marks) {
                let Some(named) = &endpoint.pod else { continue };
                if finding.gone.contains(named) {
                    mark.verdict = Verdict::Refuted(Flaw::Deleted);
                } else if finding.unwatched.contains(named) {
                    mark.verdict = Verdict::Unwatched;
                }
            }
        }
        finding.gone.iter().for_each(|(pod, uid)| self.endings.note_absent(pod, *uid));
    }

    /// Files have no past and can't be asked. They are one consistent read, and an endpoint whose
    /// Pod they lack stands.
    pub(in crate::zone) fn take_as_snapshot(&mut self, now: Moment) {
        self.endings = Default::default();
        self.withdrawals.clear();
        self.read_began = now;
        for held in self.slices.values_mut() {
            held.marks.fill(Mark { arrived: Moment::default(), verdict: Verdict::Unwatched });
        }
    }
}

pub fn is_listable(pod: &Pod, selection: &Selection) -> bool {
    pod.addresses.iter().any(|address| why_not_ready(pod, *address, selection).is_none())
}
