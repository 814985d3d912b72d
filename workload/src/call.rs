//! Sends one input through any stream accelerator: once, or again and again.

use std::sync::{Arc, OnceLock};

use dpu_client_core::{Buffer, Control, Request};

use crate::{Caller, Load, Site, Tally, WorkloadError};

/// Requests that are all alike.
#[derive(Clone, Debug)]
pub struct Calls {
    pub accelerator: String,
    /// What each client does first.
    pub controls: Vec<Control>,
    pub arguments: Vec<u8>,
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
        let Calls { accelerator, arguments, input, .. } = self.calls;
        let request = Request::new(accelerator.clone()).body(arguments.clone());
        (request.input(Buffer::read_only(input.clone())), ())
    }

    fn judge(&mut self, (): (), result: &mut [u8]) -> (usize, bool) {
        (result.len(), self.first.get_or_init(|| result.to_vec()) == result)
    }
}
