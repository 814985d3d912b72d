//! The cache on a pool of nodes.
//!
//! A key has one home, and no other node ever stands in for it. So there is never a second copy that
//! could differ. What is left is a change that fails while its node keeps the old value, and
//! [`coherence`] sees to that.

mod coherence;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use dpu_client_core::connection::addresses;
use dpu_client_core::connection::pool::{self, Link, Members, PoolOptions, Posted, Roaming};
use dpu_client_core::{Ack, CallError, ConnectError, ConnectionError, Request, Status};
use hdl_gen::Bundle;

use crate::abi::{self, Header, Operation};
use crate::client::{self, Calls, Item};
use coherence::Coherence;

/// Sends the cache's requests to their keys' homes, and all others to the least busy node.
pub struct Pool {
    nodes: pool::Pool,
    coherence: Arc<Coherence>,
}

/// A request on its way.
#[expect(clippy::large_enum_variant, reason = "a box would cost each request an allocation")]
enum Flight<'a> {
    Anywhere(Roaming<'a>),
    /// To each of these nodes, which is one unless it is a flush. An `Err` has ended already.
    Homes(Vec<(usize, Result<Posted, Box<Ack>>)>, Effect),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Effect {
    /// Its failure can stand for a miss.
    Read,
    Batch,
    Change,
}

impl Pool {
    pub fn connect(
        list: &str,
        credentials: &Path,
        options: &PoolOptions,
    ) -> Result<Self, ConnectError> {
        let coherence = Arc::new(Coherence::new(addresses(list).count()));
        let shared = coherence.clone();
        // Other processes may be reading already what this one has failed to replace.
        let on_return =
            move |nodes: &Members, node| drop(shared.admit(nodes, node, Instant::now()));
        let nodes = pool::Pool::connect(list, credentials, options, Box::new(on_return))?;
        Ok(Self { nodes, coherence })
    }

    pub fn nodes(&self) -> &Members {
        &self.nodes
    }

    /// Looks up any number of keys, each of which can fail by itself.
    pub fn fetch_each(&self, keys: &[&[u8]]) -> Vec<Result<Option<Item>, CallError>> {
        client::fetch_each(self, keys, |key| self.nodes.home_of(key))
    }

    /// How many times it has flushed a node which may have missed a change.
    pub fn flushes(&self, node: usize) -> u64 {
        self.coherence.flushes(node)
    }

    /// The nodes that a request of the cache is for, unless it is a batch whose keys have several.
    fn homes_of(&self, body: &[u8]) -> Result<Vec<usize>, CallError> {
        if is_flush(body) {
            return Ok(Vec::from_iter(0..self.nodes.count()));
        }
        let homes = BTreeSet::from_iter(abi::keys_of(body).iter().map(|it| self.nodes.home_of(it)));
        if homes.len() == 1 { Ok(Vec::from_iter(homes)) } else { Err(Status::BadArguments.into()) }
    }

    /// `links` has the nodes that this call has been admitted to.
    fn post(
        &self,
        request: Request,
        links: &mut [Option<Result<Arc<Link>, CallError>>],
        called_at: Instant,
    ) -> Flight<'_> {
        if request.accelerator() != abi::NAME {
            return Flight::Anywhere(self.nodes.post_anywhere(request));
        }
        let (request, effect) = effect_of(request);
        let homes = match self.homes_of(request.given_body()) {
            Ok(homes) => homes,
            Err(error) => {
                return Flight::Homes(vec![(0, Err(request.refuse(error).into()))], effect);
            }
        };
        let requests = [request].into_iter().chain(std::iter::repeat_with(client::flush));
        let posts = homes.into_iter().zip(requests).map(|(node, request)| {
            let admit = || self.coherence.admit(&self.nodes, node, called_at);
            match links[node].get_or_insert_with(admit) {
                Ok(link) if is_flush(request.given_body()) => {
                    (node, Err(coherence::flush(&self.nodes, node, link, request).into()))
                }
                Ok(link) => (node, Ok(link.post(request))),
                Err(error) => (node, Err(request.refuse(error.clone()).into())),
            }
        });
        Flight::Homes(posts.collect(), effect)
    }

    /// Adds the nodes that have `missed` a change.
    fn finish(&self, flight: Flight, missed: &mut BTreeSet<usize>) -> Ack {
        let (posts, effect) = match flight {
            Flight::Anywhere(roaming) => return roaming.finish(),
            Flight::Homes(posts, effect) => (posts, effect),
        };
        let acks = posts.into_iter().map(|(node, posted)| {
            let mut ack = posted.map_or_else(|ack| *ack, Posted::finish);
            match (&ack.result, effect) {
                (Err(error), Effect::Change) if is_outage(error) => _ = missed.insert(node),
                (Err(error), Effect::Read) if self.takes_for_miss(error) => {
                    ack.result = Err(Status::NotFound.into());
                }
                _ => {}
            }
            ack
        });
        let whole = acks.reduce(|mut whole, ack| {
            whole.result = whole.result.and(ack.result);
            whole
        });
        whole.expect("a request has a node")
    }

    fn takes_for_miss(&self, error: &CallError) -> bool {
        let is_closed = matches!(error, CallError::NotSent(ConnectionError::Closed));
        is_outage(error) && !is_closed && !self.nodes.options().reports_outages
    }
}

impl Calls for Pool {
    fn call_all(&self, requests: Vec<Request>) -> Vec<Ack> {
        let (mut links, called_at) = (vec![None; self.nodes.count()], Instant::now());
        let flights = requests.into_iter().map(|it| self.post(it, &mut links, called_at));
        let (flights, mut missed) = (Vec::from_iter(flights), BTreeSet::new());
        let acks = flights.into_iter().map(|flight| self.finish(flight, &mut missed)).collect();
        self.coherence.discredit(&self.nodes, &missed);
        acks
    }

    fn fetch_many(&self, keys: &[&[u8]]) -> Result<Vec<Option<Item>>, CallError> {
        let forgive = |error| if self.takes_for_miss(&error) { Ok(None) } else { Err(error) };
        self.fetch_each(keys).into_iter().map(|found| found.or_else(forgive)).collect()
    }
}

/// Whether a request has failed for want of its node.
pub fn is_outage(error: &CallError) -> bool {
    matches!(error, CallError::NotSent(_) | CallError::OutcomeUnknown(_))
}

fn is_flush(body: &[u8]) -> bool {
    Header::from_bytes(body).is_some_and(|it| it.operation == Operation::Flush)
}

fn effect_of(request: Request) -> (Request, Effect) {
    let header = Header::from_bytes(request.given_body());
    let (request, renews) = client::renews(request);
    let renews = renews || header.is_some_and(|it| it.options.has_lifetime);
    let effect = match header.map(|it| it.operation) {
        Some(Operation::GetMany) => Effect::Batch,
        Some(Operation::Get | Operation::Touch) if !renews => Effect::Read,
        _ => Effect::Change,
    };
    (request, effect)
}
