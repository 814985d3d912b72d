//! Checks each request, and sends it on its way.

use dpu_abi::hverb::{Claim, ClaimSig, RequestKind, RequestSig};
use dpu_abi::raap::{MAX_BODY_BYTES, Status};
use dpu_kv_host::abi::{
    Header, HeaderSig, INLINE_ALIGNMENT, MAX_INLINE_BYTES, MAX_KEY_BYTES, MAX_VALUE_BYTES,
    Operation, inline_offset,
};
use hdl_gen::packet::{BEAT_BYTES, BeatSig, LastBeat, Packets, low_bytes_mask};
use hdl_gen::prelude::*;

use crate::rtl::commit::WaitingSig;
use crate::rtl::filler::PieceSig;
use crate::rtl::messages::{Action, CallerSig, KeyLength, KeySig, Length, Order, OrderSig};

const BODY_BEATS: usize = MAX_BODY_BYTES.div_ceil(BEAT_BYTES);
/// How many offsets an inline value can have.
const INLINE_OFFSETS: usize = inline_offset(MAX_KEY_BYTES) / INLINE_ALIGNMENT;

#[derive(Interface)]
pub struct Sorted {
    /// GETs, DELETEs and refusals.
    pub orders: Stream<OrderSig>,
    /// The values of small SETs.
    pub pieces: Packets<PieceSig>,
    /// The READs of large SETs. One that is answered Busy comes again as a new request.
    pub claims: Stream<ClaimSig>,
    /// The key of every SET.
    pub waiting: Flow<WaitingSig>,
}

/// What is wrong with a request. The first that holds is what its client is told.
#[derive(Clone, Copy, Signal)]
struct Flaws {
    header: Bool,
    key_length: Bool,
    value_length: Bool,
    body: Bool,
}

/// Latency 1 from a request's last beat. Takes a beat a cycle, unless a value of two beats leaves.
#[module]
pub fn kv_intake(requests: Packets<RequestSig>) -> Sorted {
    let (beat, passes) = (requests.payload, requests.fire());
    let index = requests.beat_index(index_width(BODY_BEATS));
    let header = requests.at_first_beat(Header::unpack(beat.data.bytes(..Header::BYTES)));
    let size = LastBeat { index, bytes: beat.bytes }.length();
    let flaws = check(beat.head, header, size);
    let is_set = header.operation.eq(Operation::Set);
    let is_fetched = beat.head.input_length.any();

    // No beat passes while the request before it waits, so the body stays until that has left.
    let body = concat((0..BODY_BEATS).map(|at| beat.data.sample(passes & index.eq(at))));
    let checked = (beat.head, flaws, is_set, is_fetched, inline_position(header));
    let beats = requests.with((checked, beat.last)).stage();
    let ((request, flaws, is_set, is_fetched, position), is_last) = beats.payload;
    let complete = beats.filter(is_last);
    let header = Header::unpack(body.bytes(..Header::BYTES));
    let length = header.key_length.resize(KeyLength::WIDTH);
    let bytes = body.bytes(Header::BYTES..Header::BYTES + MAX_KEY_BYTES) & low_bytes_mask(length);
    let key = KeySig { bytes, length };

    let is_flawed = flaws.pack().any();
    let (sets, others) = complete.split(is_set & !is_flawed);
    let RequestSig { handle, connection, .. } = request;
    let waiting = sets.tap().map(|_| WaitingSig { slot: handle.slot, connection, key });
    let (large, small) = sets.split(is_fetched);
    let claims = large.with(ClaimSig {
        handle,
        read: true.constant(),
        read_length: request.input_length.resize(Length::WIDTH).widen(16),
        finish: true.constant(),
        hands_back: true.constant(),
        ..Claim::zeros()
    });
    let pieces = inline_value(small.with(request), header, position, body).skid();

    let action = wire(Action::Get);
    action.set_when(header.operation.eq(Operation::Delete), Action::Delete);
    action.set_when(is_flawed, Action::Refuse);
    let status = wire(Status::BadArguments);
    status.set_when(flaws.value_length & !flaws.header, Status::ValueTooLong);
    status.set_when(flaws.key_length & !flaws.header, Status::KeyTooLong);
    let caller = CallerSig { handle, is_standing: request.kind.ne(RequestKind::Call) };
    let orders =
        others.with(OrderSig { action, caller, connection, status, key, ..Order::zeros() });
    Sorted { orders, pieces, claims, waiting }
}

/// `size` is that of the body.
#[named]
fn check(request: RequestSig, header: HeaderSig, size: UInt) -> Flaws {
    let HeaderSig { operation, key_length, inline_length, reserved } = header;
    let (is_set, is_inline) = (operation.eq(Operation::Set), inline_length.any());
    let offset = concat([uint(index_width(INLINE_ALIGNMENT), 0), inline_position(header) + 1]);
    let inline_fits = inline_length.le(MAX_INLINE_BYTES)
        & size.eq(offset.widen(size.width()) + inline_length.widen(size.width()));
    let may_be_inline = is_set & !request.input_length.any();
    let ends_with_key = size.eq(key_length.widen(size.width()) + Header::BYTES);
    Flaws {
        header: size.le(Header::BYTES)
            | reserved.any()
            | !operation.is_any(Operation::ALL)
            | !key_length.any()
            | request.kind.ne(RequestKind::Call),
        key_length: key_length.gt(MAX_KEY_BYTES),
        value_length: is_set & request.input_length.gt(MAX_VALUE_BYTES),
        body: !is_inline.select(may_be_inline & inline_fits, ends_with_key),
    }
}

/// Which of its offsets an inline value has.
fn inline_position(header: HeaderSig) -> UInt {
    let number = |position: usize| uint(index_width(INLINE_OFFSETS), position as u128);
    (1..INLINE_OFFSETS).fold(number(0), |earlier, position| {
        let is_beyond = header.key_length.gt(position * INLINE_ALIGNMENT - Header::BYTES);
        is_beyond.select(number(position), earlier)
    })
}

/// The value in `body`, as a packet of one or two beats.
#[named]
fn inline_value(
    requests: Stream<RequestSig>,
    header: HeaderSig,
    position: UInt,
    body: UInt,
) -> Packets<PieceSig> {
    let offsets = (1..=INLINE_OFFSETS).map(|count| count * INLINE_ALIGNMENT);
    let windows: Vec<_> = offsets.map(|at| body.bytes(at..at + MAX_INLINE_BYTES)).collect();
    let value = position.choose(&windows).widen(2 * 8 * BEAT_BYTES);
    let length = header.inline_length;
    let (beats, is_second, last) = requests.twice_if(length.gt(BEAT_BYTES));
    let head = PieceSig {
        handle: beats.payload.handle,
        starts_value: true.constant(),
        ends_value: true.constant(),
        is_broken: false.constant(),
        length: length.widen(Length::WIDTH),
    };
    let data = is_second.select(value.bytes(BEAT_BYTES..), value.bytes(..BEAT_BYTES));
    // The filler writes whole words, and goes by the head's length.
    beats.with(BeatSig::full(head, data, last))
}
