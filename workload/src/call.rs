//! Sends one input through any stream accelerator: once, or again and again.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use dpu_client_core::{ArgumentValue, Buffer, Control, Request};

use crate::{Caller, Load, Site, Tally, WorkloadError};

/// Requests that are all alike.
#[derive(Clone, Debug)]
pub struct Calls {
    pub accelerator: String,
    /// What each client does first.
    pub controls: Vec<Control>,
    pub arguments: Vec<u8>,
    /// Further arguments, whose places the client learns from the node. `STEP.NAME` is one of a
    /// chain's step.
    pub named: Vec<(String, ArgumentValue)>,
    /// The name and the arguments of some steps of a chain.
    pub steps: Vec<(String, Vec<u8>)>,
    pub input: Arc<[u8]>,
    /// The bytes in each result's buffer.
    pub capacity: usize,
}

impl Calls {
    /// Gives the first result too. Those that differ from it are the mismatches.
    pub fn run(&self, mut load: Load, site: Site) -> Result<(Tally, Vec<u8>), WorkloadError> {
        if let Site::Running(_) = site {
            // A client without a request would only use up its tenant's quota.
            load.clients = load.clients.min(load.requests);
        }
        let first = OnceLock::new();
        let tally = load.run(site, || Repeater { calls: self, first: &first })?;
        Ok((tally, first.into_inner().unwrap_or_default()))
    }

    /// One of them, without its buffers.
    fn request(&self) -> Request {
        let of = |name: &str, body: &[u8]| Request::new(name.to_owned()).body(body);
        let mut request = of(&self.accelerator, &self.arguments);
        let mut steps = BTreeMap::from_iter(self.steps.iter().map(|it| (&*it.0, of(&it.0, &it.1))));
        for (name, value) in &self.named {
            if let Some((step, name)) = name.rsplit_once('.') {
                let so_far = steps.remove(step).unwrap_or_else(|| of(step, &[]));
                steps.insert(step, so_far.argument(name, value.clone()));
            } else {
                request = request.argument(name, value.clone());
            }
        }
        steps.into_values().fold(request, Request::step)
    }
}

struct Repeater<'a> {
    calls: &'a Calls,
    first: &'a OnceLock<Vec<u8>>,
}

impl Caller for Repeater<'_> {
    type Ticket = ();

    fn controls(&self) -> Vec<Control> {
        self.calls.controls.clone()
    }

    fn buffers(&self) -> (Arc<[u8]>, usize) {
        (self.calls.input.clone(), self.calls.capacity)
    }

    fn request(&mut self) -> (Request, ()) {
        (self.calls.request().input(Buffer::read_only(self.calls.input.clone())), ())
    }

    fn judge(&mut self, (): (), result: &mut [u8]) -> (usize, bool) {
        (result.len(), self.first.get_or_init(|| result.to_vec()) == result)
    }
}
