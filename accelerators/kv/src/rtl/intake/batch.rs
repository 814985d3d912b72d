//! Takes a batch apart.

use dpu_abi::hverb::{Handle, RequestSig};
use dpu_abi::raap::Status;
use dpu_kv_host::abi::{
    Capacity, Header, LANE_BYTES, MAX_BATCH_BYTES, MAX_BATCH_KEYS, MAX_KEY_BYTES, Options,
    OptionsSig, Record,
};
use hdl_gen::packet::{BEAT_BYTES, BeatSig, Packets};
use hdl_gen::prelude::*;

use super::header_in;
use crate::rtl::item::{Item, LANE_BITS, Value};
use crate::rtl::messages::{
    Action, BatchingSig, CallerSig, Errand, ErrandSig, KeyLength, Order, Room,
};

/// The bits that number a byte in its lane.
const BYTE_BITS: usize = index_width(LANE_BYTES);
const BEAT_LANES: usize = BEAT_BYTES / LANE_BYTES;
const KEY_LANES: usize = MAX_KEY_BYTES / LANE_BYTES;

/// What the first beat says of all keys.
#[derive(Bundle, Clone, Copy)]
struct Batch {
    common: Common,
    last_key: U<{ index_width(MAX_BATCH_KEYS) }>,
    lengths: [u8; MAX_BATCH_KEYS],
    is_flawed: bool,
}

/// What the keys of a batch have in common.
#[derive(Bundle, Clone, Copy)]
struct Common {
    handle: Handle,
    connection: u16,
    room: Room,
}

#[derive(Bundle, Clone, Copy)]
struct Lane {
    bytes: u64,
    is_last: bool,
    /// The body does not have all of it, or is malformed as a whole.
    is_flawed: bool,
}

/// Gives a GET for each key, at a cycle for each of its lanes. A batch that turns out to be malformed
/// ends with a refusal. Latency 3.
#[module]
pub fn kv_batch(capacity: &Capacity, requests: Packets<RequestSig>) -> Stream<Order> {
    let (lanes, batch, is_first) = lanes(requests);
    let lane = lanes.payload;

    // The lengths of the keys that are still to come move down, so the present one is the lowest.
    let (later, later_keys, key_lane) =
        (reg_like(batch.lengths), reg_like(batch.last_key), counter(KEY_LANES));
    let (lengths, keys_left) =
        is_first.select((batch.lengths, batch.last_key), (later, later_keys));
    let length = lengths.bytes(..1);
    let ends_key = (length.resize(index_width(MAX_KEY_BYTES)) - 1).bits(BYTE_BITS..).eq(key_lane);
    when(lanes.fire(), || {
        later.set(ends_key.select(lengths >> 8, lengths));
        later_keys.set(keys_left.decrement_if(ends_key));
        key_lane.set((ends_key | lane.is_last).select(0, key_lane + 1));
    });
    let placed =
        lanes.with((lane, batch.common, length, key_lane, ends_key, !keys_left.any())).cut();

    let ((lane, common, length, key_lane, ends_key, is_last_key), was_flawed) =
        (placed.payload, reg(false));
    let has_bad_length = !length.any() | length.gt(MAX_KEY_BYTES);
    let is_flawed =
        was_flawed | lane.is_flawed | has_bad_length | lane.is_last.ne(ends_key & is_last_key);
    was_flawed.set_when(placed.fire(), is_flawed & !lane.is_last);
    let keys = placed.stage_with(|go, _| {
        let key = concat((0..KEY_LANES).map(|at| lane.bytes.sample(go & key_lane.eq(at))));
        let is_due = lane.is_last | (ends_key & !is_flawed);
        (key, (common, length, is_due, is_flawed, lane.is_last).sample(go))
    });

    let (key, (CommonSig { handle, connection, room }, length, is_due, is_flawed, is_last)) =
        keys.payload;
    let errand = ErrandSig {
        action: is_flawed.select(Action::Refuse, Action::Get),
        status: Status::BadArguments.constant(),
        caller: CallerSig { handle, is_reply: false.constant() },
        connection,
        options: OptionsSig { wants_record: true.constant(), ..Options::zeros() },
        ..Errand::zeros()
    };
    let item = Item::new(capacity, key, length.resize(KeyLength::WIDTH), Value::none());
    let batching = BatchingSig { is_batched: true.constant(), goes_on: !is_last, room };
    keys.filter(is_due).with(Order { errand, item, batching })
}

/// The lanes of each body that hold keys, the batch that they are of, and whether this is its first.
#[named]
fn lanes(requests: Packets<RequestSig>) -> (Stream<LaneSig>, BatchSig, Bool) {
    let is_first = requests.is_first();
    let beats = requests.stage_with(|go, beat| {
        let span = span(beat, is_first);
        ((beat.data, beat.last, span).sample(go), batch_in(beat).sample(go & is_first))
    });
    let ((data, ends_body, (first, last_index, is_cut)), batch) = beats.payload;
    let (lanes, index, ends_beat) = beats.repeat(BEAT_LANES, |index| index.eq(last_index));
    let lane = LaneSig {
        bytes: (first + index).choose(&data.chunks(LANE_BITS)),
        is_last: ends_body & ends_beat,
        is_flawed: is_cut | batch.is_flawed,
    };
    let is_first = reg(true);
    is_first.set_when(lanes.fire(), lane.is_last);
    (lanes.with(lane), batch, is_first)
}

/// The output must have room for every key's record.
#[named]
fn batch_in(beat: BeatSig<RequestSig>) -> BatchSig {
    let (header, request) = (header_in(beat), beat.head);
    let last_key = header.key_length - 1;
    let is_long = request.output_capacity.bits(index_width(MAX_BATCH_BYTES)..).any();
    let lanes = request.output_capacity.bits(BYTE_BITS..index_width(MAX_BATCH_BYTES));
    let lanes = is_long.select(MAX_BATCH_BYTES / LANE_BYTES, lanes.widen(Room::WIDTH + 1));
    let count = header.key_length.resize(index_width(MAX_BATCH_KEYS + 1)).widen(lanes.width());
    let room = (0..Record::BYTES / LANE_BYTES).fold(lanes, |left, _| left - count);
    let has_options = (header.inline_length, header.options, header.reserved).pack().any();
    BatchSig {
        common: CommonSig {
            handle: request.handle,
            connection: request.connection,
            room: room.resize(Room::WIDTH),
        },
        last_key: last_key.resize(index_width(MAX_BATCH_KEYS)),
        lengths: beat.data.bytes(Header::BYTES..Header::BYTES + MAX_BATCH_KEYS),
        is_flawed: last_key.ge(MAX_BATCH_KEYS) | has_options | room.top_bit(),
    }
}

/// The first lane of a beat that holds a key, how many follow it, and whether the body ends too soon for that.
#[named]
fn span(beat: BeatSig<RequestSig>, is_first: Bool) -> (UInt, UInt, Bool) {
    let bits = index_width(BEAT_LANES);
    let count =
        header_in(beat).key_length.resize(index_width(MAX_BATCH_KEYS + 1)).widen(BYTE_BITS + bits);
    let first = is_first.select((count + (Header::BYTES + LANE_BYTES - 1)).bits(BYTE_BITS..), 0);
    let whole_lanes = beat.bytes.bits(BYTE_BITS..);
    let is_cut = beat.bytes.bits(..BYTE_BITS).any() | whole_lanes.le(first.widen(bits + 1));
    (first, is_cut.select(0, whole_lanes.resize(bits) + !first), is_cut)
}
