//! A request that any node can serve.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::{Link, Members, Posted};
use crate::client::Recipe;
use crate::{Ack, CallError, ConnectionError, Request};

/// It has been posted to the least busy node, or has failed for want of one.
#[must_use]
pub struct Roaming<'a> {
    members: &'a Members,
    state: Result<Posted, Box<Ack>>,
    recipe: Option<Recipe>,
    /// The nodes that it has been posted to.
    tried: Vec<usize>,
}

impl Members {
    pub fn post_anywhere(&self, request: Request) -> Roaming<'_> {
        let (recipe, mut tried) = (request.recipe(), Vec::new());
        let state = match self.least_busy(request.accelerator(), &mut tried) {
            Ok(link) => Ok(link.post(request)),
            Err(cause) => Err(request.refuse(CallError::NotSent(cause)).into()),
        };
        Roaming { members: self, state, recipe, tried }
    }

    /// Chooses among the nodes that have not been `tried`, and adds its choice to those.
    fn least_busy(
        &self,
        accelerator: &str,
        tried: &mut Vec<usize>,
    ) -> Result<Arc<Link>, ConnectionError> {
        let first = self.turn.fetch_add(1, Relaxed) % self.count();
        let nodes = (first..self.count()).chain(0..first).filter(|node| !tried.contains(node));
        let mut obstacle = ConnectionError::Closed;
        let usable = nodes.filter_map(|node| {
            let link = self.link(node).and_then(|link| {
                let lack = "it has not loaded the pool's keys";
                let lack = || ConnectionError::node_down(self.address(node), &lack);
                self.is_current(&link).then_some(link).ok_or_else(lack)
            });
            link.map(|link| (node, link)).map_err(|cause| obstacle = cause).ok()
        });
        // If no node has the accelerator, any of them says so.
        let lacks = |link: &Link| link.connection.accelerators().iter().all(|it| it != accelerator);
        let best = usable.min_by_key(|(_, link)| (lacks(link), link.load.load(Relaxed)));
        let (node, link) = best.ok_or(obstacle)?;
        tried.push(node);
        Ok(link)
    }
}

impl Roaming<'_> {
    /// Waits for its ack. If its node is lost, it goes to each other in turn for as long as that is safe.
    pub fn finish(self) -> Ack {
        let Self { members, state, recipe, mut tried } = self;
        let mut ack = state.map_or_else(|ack| *ack, Posted::finish);
        let Some(recipe) = recipe else { return ack };
        let (name, mut doubt) = (recipe.accelerator(), None);
        let is_repeatable =
            members.options.repeatable.iter().any(|it| it == name) && recipe.spares_input();
        loop {
            match &ack.result {
                Err(CallError::NotSent(_)) => {}
                Err(error @ CallError::OutcomeUnknown(_)) if is_repeatable => {
                    doubt = Some(error.clone());
                }
                _ => return ack,
            }
            let link = members.least_busy(name, &mut tried).ok();
            match link.and_then(|link| Some(link.post(recipe.remake(&mut ack)?))) {
                Some(posted) => ack = posted.finish(),
                // That the last attempt was not sent says nothing of those before.
                None => return Ack { result: doubt.map_or(ack.result, Err), ..ack },
            }
        }
    }
}
