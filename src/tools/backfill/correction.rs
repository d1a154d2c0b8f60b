//! Turns confirmed edits into the slices to write. This is a pure function of what was just read.

use std::net::IpAddr;
use std::sync::Arc;

use foldhash::HashMap;
use serde_json::Value;

use super::fresh::Whole;
use super::plan::Edit;
use super::slice;
use crate::model::object::{Endpoint, Pod, Port, Service, Slice, Uid};
use crate::tools::pod_slice::address_type;

/// The controller's own default.
const ENDPOINTS_PER_SLICE: usize = 100;

/// An edit that the Pods, as just read, bear out.
pub struct Confirmed<'a> {
    pub edit: Edit,
    /// `None` if the edit takes the endpoint out.
    pub pod: Option<&'a Whole<Pod>>,
    /// That of the Pod's Node.
    pub zone: Option<String>,
}

/// A slice as it is to be written.
pub struct Draft {
    pub json: Value,
    /// The edits that it carries. With none, it needn't be written.
    pub edits: Vec<Edit>,
    ports: Arc<[Port]>,
    /// Whether service proxies treat it as they should, and so it can take more endpoints.
    is_fit: bool,
    gains_endpoints: bool,
}

pub struct Correction<'a> {
    pub service: &'a Whole<Service>,
    /// All of the Service's.
    pub slices: &'a [Whole<Slice>],
    /// The `managed-by` label of our own.
    pub manager: &'a str,
}

impl Correction<'_> {
    /// The controller's slices with the edits made. New ones and those that gain endpoints come first, so that a
    /// Pod which moves between two is never in neither.
    pub fn in_place(&self, edits: &[Confirmed<'_>]) -> Vec<Draft> {
        let by_endpoint: HashMap<_, _> =
            edits.iter().map(|it| ((it.edit.pod.1, it.edit.address), it)).collect();
        let controllers = self.slices.iter().filter(|slice| slice.slim.is_controllers());
        let mut drafts: Vec<Draft> =
            controllers.map(|slice| self.edited(slice, &by_endpoint)).collect();
        // A Pod that has a slice of our own goes first, since that slice can then take the others.
        let mut edits: Vec<_> = edits.iter().collect();
        edits.sort_by_key(|confirmed| self.own_slice_for(&confirmed.edit).is_none());
        for confirmed in edits {
            let Some((ports, _)) = confirmed.addition() else { continue };
            let has_it = |draft: &Draft| {
                draft.is_fit && draft.ports == *ports && draft.edits.contains(&confirmed.edit)
            };
            if !drafts.iter().any(has_it) {
                self.place(confirmed, &mut drafts);
            }
        }
        drafts.retain(|draft| !draft.edits.is_empty());
        drafts.sort_by_key(|draft| {
            (!draft.gains_endpoints, draft.json["metadata"]["resourceVersion"].is_string())
        });
        drafts
    }

    /// A slice of our own for each Pod that is to be ready.
    pub fn beside(&self, edits: &[Confirmed<'_>]) -> Vec<Draft> {
        let own_slice = |confirmed: &Confirmed<'_>| {
            let (_, pod) = confirmed.addition()?;
            let mut new = slice::own(self.service, pod, confirmed.edit.address, self.manager);
            // An earlier slice of ours for this Pod may have become the controller's, under its name.
            while let Some(taken) =
                self.named_like(&new).filter(|old| old.slim.manager != self.manager)
            {
                new["metadata"]["name"] = format!("{}-again", taken.slim.key.name()).into();
            }
            let old = self.named_like(&new);
            let mut draft = self.draft_of(new, old)?;
            self.add(confirmed, &mut draft);
            Some(draft)
        };
        edits.iter().filter_map(own_slice).collect()
    }

    fn own_slice_for(&self, edit: &Edit) -> Option<&Whole<Slice>> {
        let mut own = self.slices.iter().filter(|slice| slice.slim.manager == self.manager);
        let is_it = |e: &Endpoint| e.address == edit.address && e.pod.as_ref() == Some(&edit.pod);
        own.find(|slice| slice.slim.endpoints.iter().any(is_it))
    }

    fn named_like(&self, slice: &Value) -> Option<&Whole<Slice>> {
        self.slices.iter().find(|old| slice["metadata"]["name"] == old.slim.key.name())
    }

    /// Changes or takes out the endpoints that edits name. All else stays as it is.
    fn edited(
        &self,
        slice: &Whole<Slice>,
        edits: &HashMap<(Uid, IpAddr), &Confirmed<'_>>,
    ) -> Draft {
        let Whole { slim, json } = slice;
        let is_fit = slim.is_headless == self.service.slim.is_headless() && !slim.is_being_deleted;
        let mut draft = Draft {
            json: json.clone(),
            edits: Vec::new(),
            ports: slim.ports.clone(),
            is_fit,
            gains_endpoints: false,
        };
        let Some(endpoints) = draft.json["endpoints"].as_array_mut() else { return draft };
        endpoints.retain_mut(|endpoint| {
            let uid = endpoint["targetRef"]["uid"].as_str().map(Uid::new);
            let address = endpoint["addresses"][0].as_str().and_then(|text| text.parse().ok());
            let Some(confirmed) = uid.zip(address).and_then(|id| edits.get(&id)) else {
                return true;
            };
            draft.edits.push(confirmed.edit.clone());
            let Some((listing, pod)) = confirmed.edit.listing.as_ref().zip(confirmed.pod) else {
                return false;
            };
            endpoint["conditions"] = slice::conditions(&pod.slim, listing.ready);
            !listing.ready || listing.ports == slim.ports
        });
        draft
    }

    /// Adds an endpoint to a slice that has its family and its ports, or no endpoints yet.
    fn place(&self, confirmed: &Confirmed<'_>, drafts: &mut Vec<Draft>) {
        let Some((ports, _)) = confirmed.addition() else { return };
        let address = confirmed.edit.address;
        let has_room = |draft: &Draft| {
            draft.is_fit
                && draft.json["addressType"] == address_type(address)
                && draft.len() < ENDPOINTS_PER_SLICE
        };
        let alike = drafts.iter().position(|draft| has_room(draft) && draft.ports == *ports);
        if let Some(index) =
            alike.or_else(|| drafts.iter().position(|draft| has_room(draft) && draft.len() == 0))
        {
            return self.add(confirmed, &mut drafts[index]);
        }
        let names = drafts
            .iter()
            .map(|draft| &draft.json)
            .chain(self.slices.iter().map(|slice| &slice.json));
        let names: Vec<&str> = names.filter_map(|json| json["metadata"]["name"].as_str()).collect();
        let new = slice::controllers(self.service, address, &names);
        // A slice of our own for this Pod becomes the controller's, which takes no more of a quota.
        if let Some(mut draft) = self.draft_of(new, self.own_slice_for(&confirmed.edit)) {
            self.add(confirmed, &mut draft);
            drafts.push(draft);
        }
    }

    /// `None` if it would be a new slice for a Service that is being deleted, which the controller
    /// wouldn't create either.
    fn draft_of(&self, new: Value, old: Option<&Whole<Slice>>) -> Option<Draft> {
        let json = match old {
            Some(old) => slice::in_place_of(new, &old.json),
            None if self.service.json["metadata"]["deletionTimestamp"].is_string() => return None,
            None => new,
        };
        Some(Draft {
            json,
            edits: Vec::new(),
            ports: Arc::default(),
            is_fit: true,
            gains_endpoints: false,
        })
    }

    fn add(&self, confirmed: &Confirmed<'_>, draft: &mut Draft) {
        let Some((ports, pod)) = confirmed.addition() else { return };
        if draft.len() == 0 {
            draft.json["endpoints"] = Value::Array(Vec::new());
            draft.json["ports"] = slice::ports(self.service, ports);
            draft.ports = ports.clone();
        }
        let endpoint = slice::endpoint(
            &self.service.slim,
            pod,
            confirmed.edit.address,
            confirmed.zone.clone(),
        );
        if let Some(endpoints) = draft.json["endpoints"].as_array_mut() {
            endpoints.push(endpoint);
        }
        draft.edits.push(confirmed.edit.clone());
        draft.gains_endpoints = true;
    }
}

impl<'a> Confirmed<'a> {
    /// The ports and the Pod, if it is to be ready.
    fn addition(&self) -> Option<(&Arc<[Port]>, &'a Whole<Pod>)> {
        let listing = self.edit.listing.as_ref().filter(|listing| listing.ready)?;
        Some((&listing.ports, self.pod?))
    }
}

impl Draft {
    fn len(&self) -> usize {
        self.json["endpoints"].as_array().map_or(0, Vec::len)
    }
}
