//! Requests on one key, or on none.

use dpu_abi::hverb::{Claim, ClaimSig, RequestKind, RequestSig};
use dpu_abi::raap::{MAX_BODY_BYTES, Status};
use dpu_kv_host::abi::{
    Capacity, DIGITS, Header, HeaderSig, INLINE_ALIGNMENT, LANE_BYTES, MAX_INLINE_BYTES,
    MAX_KEY_BYTES, MAX_VALUE_BYTES, Operation, OptionsSig, TERMS_OFFSET, Terms, inline_offset,
};
use hdl_gen::packet::{BEAT_BYTES, BeatSig, LastBeat, Packets};
use hdl_gen::prelude::*;

use super::{header_in, may_reply};
use crate::rtl::commit::WaitingSig;
use crate::rtl::filler::PieceSig;
use crate::rtl::item::{Item, Value};
use crate::rtl::messages::{Action, CallerSig, ErrandSig, KeyLength, Length, Order};

const BODY_BEATS: usize = MAX_BODY_BYTES.div_ceil(BEAT_BYTES);
/// How many offsets an inline value can have.
const INLINE_OFFSETS: usize = inline_offset(MAX_KEY_BYTES) / INLINE_ALIGNMENT;

#[derive(Interface)]
pub struct Checked {
    pub orders: Stream<Order>,
    pub pieces: Packets<PieceSig>,
    pub waiting: Flow<WaitingSig>,
    /// The READs of long values. One that is answered Busy comes again as a new request.
    pub fetches: Stream<ClaimSig>,
}

/// What is wrong with a request. The first that holds is what its client is told.
#[derive(Clone, Copy, Signal)]
struct Flaws {
    header: Bool,
    key_length: Bool,
    value_length: Bool,
    body: Bool,
}

/// Where a request's value is, and where it goes.
#[derive(Clone, Copy, Signal)]
struct Route {
    is_fetched: Bool,
    /// It rides in the body, but has no room in its head.
    is_crowded: Bool,
    /// Which of its offsets an inline value has.
    position: UInt,
}

/// Latency 1 from a request's last beat. Takes a beat a cycle, unless a value of two beats leaves.
#[module]
pub fn kv_single(capacity: &Capacity, requests: Packets<RequestSig>) -> Checked {
    let (beat, passes) = (requests.payload, requests.fire());
    let index = requests.beat_index(index_width(BODY_BEATS));
    let header = requests.at_first_beat(header_in(beat));
    let route = route(capacity, beat.head, header);
    let flaws = check(beat.head, header, route, LastBeat { index, bytes: beat.bytes }.length());
    let may_insert =
        header.operation.is_any(&[Operation::Set, Operation::Add]) & !header.options.if_version;

    // No beat passes while the request before it waits, so the body stays until that has left.
    let body = concat((0..BODY_BEATS).map(|at| beat.data.sample(passes & index.eq(at))));
    let beats = requests.with((beat.head, flaws, route, may_insert, beat.last)).stage();
    let (request, flaws, route, may_insert, is_last) = beats.payload;
    let header = Header::unpack(body.bytes(..Header::BYTES));
    let errand = errand(request, header, body, flaws, may_insert);
    let key = body.bytes(Header::BYTES..Header::BYTES + MAX_KEY_BYTES);
    let key_length = header.key_length.resize(KeyLength::WIDTH);
    let offsets = (1..=INLINE_OFFSETS).map(|count| count * INLINE_ALIGNMENT);
    let windows: Vec<_> = offsets.map(|at| body.bytes(at..at + MAX_INLINE_BYTES)).collect();
    let value = Value::inline(route.position.choose(&windows), header.inline_length);

    let needs_pages = (route.is_fetched | route.is_crowded) & !flaws.pack().any();
    let (long, short) = beats.filter(is_last).split(needs_pages);
    let waiting = long.tap().map(|_| WaitingSig { errand, key, key_length });
    let (fetched, crowded) = long.split(route.is_fetched);
    let fetches = fetched.with(ClaimSig {
        handle: request.handle,
        read: true.constant(),
        read_length: request.input_length.resize(Length::WIDTH).widen(16),
        finish: true.constant(),
        hands_back: true.constant(),
        ..Claim::zeros()
    });
    let orders = short.with(Order::single(errand, Item::new(capacity, key, key_length, value)));
    Checked { orders, pieces: pieces(crowded.with(request), value).stage(), waiting, fetches }
}

#[named]
fn route(capacity: &Capacity, request: RequestSig, header: HeaderSig) -> Route {
    let number = |position: usize| uint(index_width(INLINE_OFFSETS), position as u128);
    let position = (1..INLINE_OFFSETS).fold(number(0), |earlier, position| {
        let is_beyond = header.key_length.gt(position * INLINE_ALIGNMENT - Header::BYTES);
        (is_beyond | has_terms(header.options)).select(number(position), earlier)
    });
    let crowds = |lanes: usize| {
        let room = capacity.head_bytes() - (lanes + 1) * LANE_BYTES;
        header.key_length.gt(lanes * LANE_BYTES) & header.inline_length.gt(room)
    };
    Route {
        is_fetched: header.operation.is_any(Operation::STORING) & request.input_length.any(),
        is_crowded: any((0..MAX_KEY_BYTES / LANE_BYTES).map(crowds)) & !capacity.is_in_memory,
        position,
    }
}

fn has_terms(options: OptionsSig) -> Bool {
    options.if_version | options.has_lifetime | options.has_flags
}

/// `size` is that of the body.
#[named]
fn check(request: RequestSig, header: HeaderSig, route: Route, size: UInt) -> Flaws {
    let HeaderSig { operation, key_length, inline_length, options, reserved } = header;
    let is_flush = operation.eq(Operation::Flush);
    let offset = concat([uint(index_width(INLINE_ALIGNMENT), 0), route.position + 1]);
    let ends_with_value = size.eq(offset.widen(size.width()) + inline_length.widen(size.width()));
    let ends_with_key = size.eq(key_length.widen(size.width()) + Header::BYTES);
    let may_be_inline = operation.is_any(Operation::STORING) & !route.is_fetched;
    let inline_fits = operation.is_any(Operation::COUNTING).select(
        inline_length.eq(DIGITS),
        may_be_inline.select(inline_length.le(MAX_INLINE_BYTES), !inline_length.any()),
    );
    let goes_on = inline_length.any() | has_terms(options);
    Flaws {
        header: size.lt(Header::BYTES)
            | reserved.any()
            | !operation.is_any(Operation::ALL)
            | is_flush.select(key_length.any() | options.pack().any(), !key_length.any())
            | request.kind.ne(RequestKind::Call),
        key_length: key_length.gt(MAX_KEY_BYTES),
        value_length: route.is_fetched & request.input_length.gt(MAX_VALUE_BYTES),
        body: !inline_fits | !goes_on.select(ends_with_value, ends_with_key),
    }
}

#[named]
fn errand(
    request: RequestSig,
    header: HeaderSig,
    body: UInt,
    flaws: Flaws,
    may_insert: Bool,
) -> ErrandSig {
    let is_flawed = flaws.pack().any();
    let status = wire(Status::BadArguments);
    status.set_when(flaws.value_length & !flaws.header, Status::ValueTooLong);
    status.set_when(flaws.key_length & !flaws.header, Status::KeyTooLong);
    // The cache has no use for a standing handle, and ends it.
    let is_reply = request.kind.eq(RequestKind::Call) & (may_reply(header) | is_flawed);
    ErrandSig {
        action: is_flawed.select(Action::Refuse, Action::of(header.operation)),
        status,
        caller: CallerSig { handle: request.handle, is_reply },
        connection: request.connection,
        options: header.options,
        terms: Terms::unpack(body.bytes(TERMS_OFFSET..TERMS_OFFSET + Terms::BYTES)),
        may_insert,
    }
}

/// An inline value, as a packet of one or two beats.
#[named]
fn pieces(requests: Stream<RequestSig>, value: Value) -> Packets<PieceSig> {
    let (beats, is_second, last) = requests.twice_if(value.length.gt(BEAT_BYTES));
    let head = PieceSig {
        handle: beats.payload.handle,
        starts_value: true.constant(),
        ends_value: true.constant(),
        is_broken: false.constant(),
        length: value.length,
    };
    let bytes = value.bytes.widen(2 * 8 * BEAT_BYTES);
    let data = is_second.select(bytes.bytes(BEAT_BYTES..), bytes.bytes(..BEAT_BYTES));
    // The filler writes whole words, and goes by the head's length.
    beats.with(BeatSig::full(head, data, last))
}
