//! Merging streams.

use super::lanes::{LANE_BITS, Lanes, in_lanes};
use crate::error::{ErrorKind, fail};
use crate::prelude::*;

/// Of `requests`, only the first that holds.
#[track_caller]
pub fn first_of(requests: &[Bool]) -> Vec<Bool> {
    let mut earlier = false.constant();
    let grant = |&request: &Bool| {
        let granted = request & !earlier;
        earlier = earlier | request;
        granted
    };
    requests.iter().map(grant).collect()
}

/// The option whose condition holds. Of several it is the last, and of none the first.
#[track_caller]
pub fn one_hot_select<T: Signal>(options: impl IntoIterator<Item = (Bool, T)>) -> T {
    let mut options = options.into_iter();
    let Some((_, first)) = options.next() else {
        fail(ErrorKind::Misuse, "there is nothing to choose from")
    };
    options.fold(first, |others, (chosen, option)| chosen.select(option, others))
}

/// Merges `inputs`, always preferring the earliest. Latency 1, full rate.
#[track_caller]
#[named]
pub fn priority<T: Signal>(inputs: impl IntoIterator<Item = Stream<T>>) -> Stream<T> {
    let inputs: Vec<_> = inputs.into_iter().collect();
    let grants = first_of(&inputs.iter().map(|input| input.valid).collect::<Vec<_>>());
    // Each `valid` selects by itself, as it is more often a register than its grant.
    let first = one_hot_select(inputs.iter().rev().map(|input| (input.valid, input.payload)));
    let merged = merge(inputs, &grants).with(first);
    if first.width() <= LANE_BITS {
        return merged.stage();
    }
    // No lane can have a `valid` of its own here, so all but the first load without asking for it.
    let (is_full, has_room) = (reg(false), wire_of::<bool>());
    is_full.set_when(has_room, merged.valid);
    let load = |fire, payload| {
        Lanes::map(payload, |lane, part: T| part.sample(if lane == 0 { fire } else { has_room }))
    };
    let staged = merged.stage_with(load);
    has_room.set(staged.ready | !is_full);
    staged
}

/// Merges `inputs`, which take turns. Latency 1, full rate.
#[track_caller]
pub fn round_robin<T: Signal>(inputs: impl IntoIterator<Item = Stream<T>>) -> Stream<T> {
    take_turns(inputs.into_iter().collect(), |_| true.constant())
}

/// Round robin in which a turn lasts until a payload for which `ends_turn` holds.
#[track_caller]
pub(super) fn take_turns<T: Signal>(
    inputs: Vec<Stream<T>>,
    ends_turn: impl Fn(T) -> Bool,
) -> Stream<T> {
    let endings = Vec::from_iter(inputs.iter().map(|input| ends_turn(input.payload)));
    if inputs.first().is_some_and(|first| first.payload.width() > LANE_BITS) {
        return in_lanes(inputs, |lane| rotate(lane, &endings));
    }
    rotate(inputs, &endings)
}

/// `endings` tell for each input whether its payload ends a turn.
#[track_caller]
#[named]
fn rotate<T: Signal>(inputs: Vec<Stream<T>>, endings: &[Bool]) -> Stream<T> {
    let count = inputs.len();
    let latest: Vec<Bool> = (0..count).map(|_| reg(false)).collect();
    let in_turn = reg(false);

    // Those after the latest winner come first; then the search wraps around.
    let after_latest = (0..count).map(|i| inputs[i].valid & any(latest[..i].iter().copied()));
    let requests: Vec<_> = after_latest.chain(inputs.iter().map(|input| input.valid)).collect();
    let winners = first_of(&requests);
    let grants: Vec<Bool> =
        (0..count).map(|i| in_turn.select(latest[i], winners[i] | winners[count + i])).collect();

    let merged = merge(inputs, &grants);
    when(merged.fire(), || {
        in_turn.set(!one_hot_select(grants.iter().copied().zip(endings.iter().copied())));
        latest.iter().zip(&grants).for_each(|(latest, &grant)| latest.set(grant));
    });
    merged.stage()
}

#[track_caller]
#[named]
fn merge<T: Signal>(inputs: Vec<Stream<T>>, grants: &[Bool]) -> Stream<T> {
    let granted = || grants.iter().copied().zip(&inputs);
    let valid = any(granted().map(|(grant, input)| grant & input.valid));
    let winner = Stream::new(valid, one_hot_select(granted().map(|(grant, i)| (grant, i.payload))));
    granted().for_each(|(grant, input)| input.ready.set(grant & winner.ready));
    winner
}
