//! Joins the accelerators that use regions to the one that serves them.

use dpu_abi::regions::{MAX_LABELS, RegionReplies, RegionRequests, RegionUser};
use hdl_gen::back_edge_like;

use crate::Accelerator;
use crate::dies::{Given, Returned};

type Accelerators = [Box<dyn Accelerator>];

fn server(accelerators: &Accelerators) -> Option<usize> {
    accelerators.iter().position(|it| it.serves_regions())
}

fn users(accelerators: &Accelerators) -> impl Iterator<Item = usize> {
    (0..accelerators.len()).filter(|&index| accelerators[index].region_labels() > 0)
}

/// Why accelerator `index` cannot use regions. The `catalogue` has those that a node could have.
pub fn fault(
    accelerators: &Accelerators,
    index: usize,
    catalogue: &Accelerators,
) -> Option<String> {
    let labels = accelerators[index].region_labels();
    // The server is a user too, and each gets as many labels as the greediest.
    let shares = (users(accelerators).count() + 1).next_power_of_two();
    if labels > 0 && server(accelerators).is_none() {
        let name = server(catalogue).map_or("their server", |place| catalogue[place].name());
        Some(format!("it uses regions, so `builtin` must name `{name}`"))
    } else if labels > MAX_LABELS / shares {
        Some(format!("beside the others it may have {} verbs under way", MAX_LABELS / shares))
    } else {
        None
    }
}

/// A bit for the server and for each user, if there are any. Whoever calls one may be waiting for
/// an owner that the server waits for.
pub fn kin(accelerators: &Accelerators) -> Option<u32> {
    Some(users(accelerators).fold(1 << server(accelerators)?, |mask, user| mask | 1 << user))
}

/// Lets `describe` make the accelerators, and joins them.
pub fn linked(
    accelerators: &Accelerators,
    mut given: Vec<Given>,
    describe: impl FnOnce(Vec<Given>) -> Vec<Returned>,
) -> Vec<Returned> {
    let Some(server) = server(accelerators) else { return describe(given) };
    let mut connectors = Vec::new();
    for user in users(accelerators) {
        let (requests, ask) = back_edge_like(&RegionRequests::idle());
        let (replies, answer) = back_edge_like(&RegionReplies::idle());
        let labels = accelerators[user].region_labels();
        given[server].hverb.region_users.push(RegionUser { labels, requests });
        given[user].hverb.regions = Some(replies);
        connectors.push((user, ask, answer));
    }

    let mut returned = describe(given);
    let replies = std::mem::take(&mut returned[server].verbs.region_users);
    for ((user, ask, answer), replies) in connectors.into_iter().zip(replies) {
        ask(returned[user].verbs.regions.take().unwrap_or_else(RegionRequests::idle));
        answer(replies);
    }
    returned
}
