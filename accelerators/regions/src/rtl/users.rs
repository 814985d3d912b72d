//! Joins those who make verbs. Each has a range of the labels, all of one size.

use dpu_abi::regions::{
    DemandSig, OperandsSig, OutcomeSig, RegionReplies, RegionUser, RegionVerbSig,
};
use hdl_gen::packet::Packets;
use hdl_gen::prelude::*;

use super::messages::{Order, OrderSig, PullSig};

/// So many writes may have been asked for their bytes, which covers the time that a user takes.
const OPEN_PULLS: usize = 16;

#[derive(Interface)]
pub struct User {
    pub labels: usize,
    pub orders: Stream<(OrderSig, OperandsSig)>,
    pub payloads: Packets<()>,
}

impl User {
    /// Another accelerator.
    pub fn of(RegionUser { labels, requests }: RegionUser) -> Self {
        let orders = requests.verbs.map(|verb| {
            let RegionVerbSig { label, connection, action, region, offset, length, operands } =
                verb;
            let reach = length.widen(32);
            let order = OrderSig {
                action,
                label,
                connection,
                region,
                offset,
                length,
                reach,
                ..Order::zeros()
            };
            (order, operands)
        });
        Self { labels, orders, payloads: requests.payloads }
    }
}

#[derive(Interface)]
pub struct Users {
    pub orders: Stream<(OrderSig, OperandsSig)>,
    pub payloads: Packets<PullSig>,
    pub replies: Vec<RegionReplies>,
}

fn label_bits(users: &[User]) -> usize {
    index_width(users.iter().map(|it| it.labels).max().unwrap_or(1))
}

/// How many labels the ranges make together.
pub fn all_labels(users: &[User]) -> usize {
    users.len().next_power_of_two() << label_bits(users)
}

/// Gives each user its own `outcomes`, and asks it for the bytes of its `pulls`.
#[module]
pub fn region_users(
    users: Vec<User>,
    outcomes: Packets<OutcomeSig>,
    pulls: Stream<PullSig>,
) -> Users {
    let (bits, count) = (label_bits(&users), users.len());
    let owner = |label: UInt| label.bits(bits..).resize(index_width(count).max(1));
    let own = |label: UInt| label.bits(..bits).widen(16);

    let (mut orders, mut sources) = (Vec::new(), Vec::new());
    for (index, user) in users.into_iter().enumerate() {
        orders.push(user.orders.map(|(order, operands)| {
            (OrderSig { label: own(order.label) | index << bits, ..order }, operands)
        }));
        sources.push(user.payloads);
    }

    let (PullSig { label, length, .. }, outcome) = (pulls.payload, outcomes.payload.head);
    let (asking, asked) = pulls.fork();
    let demands = asking.with(DemandSig { label: own(label), length }).route(owner(label), count);
    let outcomes = outcomes.map_head(|it| OutcomeSig { label: own(it.label), ..it });
    let replies = outcomes.route(owner(outcome.label), count).into_iter().zip(demands);
    let replies = replies.map(|(outcomes, demands)| RegionReplies {
        outcomes: outcomes.cut(),
        demands: demands.cut(),
    });

    let asked = asked.queue(OPEN_PULLS);
    let source = owner(asked.payload.label);
    let (is_offered, beat) =
        source.choose(&Vec::from_iter(sources.iter().map(|it| (it.valid, it.payload))));
    let payloads = Stream::new(asked.valid & is_offered, beat.with_head(asked.payload));
    for (index, user) in sources.into_iter().enumerate() {
        user.ready.set(asked.valid & source.eq(index) & payloads.ready);
    }
    asked.ready.set(payloads.ends());
    Users {
        orders: round_robin(orders).skid(),
        payloads: payloads.cut(),
        replies: replies.collect(),
    }
}
