//! An arbiter for wide payloads, whose sources cannot spare the logic levels of a common one.

use hdl_gen::prelude::*;

/// Takes a payload in each cycle in which it `is_open`, and the source whose turn it is has one. A
/// turn lasts until a payload for which `ends_turn` holds. Latency 0.
#[named]
pub fn in_turns<T: Signal>(
    sources: Vec<Stream<T>>,
    ends_turn: impl Fn(T) -> Bool,
    is_open: Bool,
) -> Flow<T> {
    let (is_held, is_under_way) = (back_edge::<bool>(), reg(false));
    let turn = turn(&Vec::from_iter(sources.iter().map(|source| source.valid)), is_held);
    let offers = sources.into_iter().enumerate().map(|(number, source)| {
        source.ready.set(turn.eq(number) & is_open);
        Flow::new(source.valid, source.payload)
    });
    let taken = by_bits(turn, offers.collect()).filter(is_open);
    let goes_on = taken.valid.select(!ends_turn(taken.payload), is_under_way);
    is_under_way.set(goes_on);
    is_held.set(goes_on | !is_open);
    taken
}

/// Gives one source after another the turn, a cycle after its wish, unless the turn `is_held`.
/// So a register selects the payloads. While nobody wishes for it the first has it, and need not wait.
#[named]
fn turn(wishes: &[Bool], is_held: Bool) -> UInt {
    let (count, turn) = (wishes.len(), counter(wishes.len()));
    let after = |present: usize| {
        let in_line = (1..=count).map(|step| (present + step) % count);
        in_line.rev().fold(turn.zeroed(), |later, source| wishes[source].select(source, later))
    };
    turn.set_when(!is_held, turn.choose(&Vec::from_iter((0..count).map(after))));
    turn
}

/// As `choose`, but each bit of `index` selects by itself, so no logic has all the payload as its load.
fn by_bits<T: Signal>(index: UInt, mut options: Vec<T>) -> T {
    for bit in 0..index.width() {
        let pairs =
            options.chunks(2).map(|pair| index.bit(bit).select(pair[pair.len() - 1], pair[0]));
        options = pairs.collect();
    }
    options[0]
}
