//! Turns parts into the steps that the cipher and the hash take, one a cycle.

use dpu_abi::adapter::PartSig;
use dpu_abi::raap::Status;
use dpu_aes_host::abi::{BLOCK_BYTES, GCM_TAG_BYTES, Omitted};
use hdl_gen::packet::{BeatSig, COUNT_BITS, OFFSET_BITS, Packets, odd_bytes, whole_beats};
use hdl_gen::prelude::*;

use super::orders::{Operation, OrderSig, text_start};

/// GCM's counter for the first block of text. The one before it masks the tag.
const FIRST_TEXT_COUNTER: u128 = 2;

/// What a step is for. Counter mode has only text.
#[derive(Bundle, Clone, Copy)]
pub enum Role {
    /// Starts a part. Its first block is zero, and so is its counter: their sum is the hash key.
    Opening,
    Associated,
    Text,
    /// Ends a request. Its blocks are the two lengths, and the tag to check.
    Closing,
}

/// What travels beside a step's bytes.
#[derive(Bundle, Clone, Copy)]
pub struct Note {
    pub role: Role,
    pub operation: Operation,
    pub status: Status,
    pub slot: u16,
    pub starts_input: bool,
    pub ends_input: bool,
    /// Where its result goes.
    pub offset: u32,
}

#[derive(Clone, Copy, Signal)]
pub struct Step {
    pub beat: BeatSig<NoteSig>,
    pub connection: UInt,
    pub starts_part: Bool,
    /// The counter block of its first lane is `iv + block`.
    pub iv: UInt,
    pub block: UInt,
}

/// A step for each beat, and for GCM the opening and closing ones, while `may_enter` holds.
/// Latency 2.
#[module]
pub fn aes_steps(
    omitted: &Omitted,
    parts: Packets<PartSig<OrderSig>>,
    may_enter: Bool,
) -> Flow<Step> {
    let mut beat = parts.payload;
    if omitted.gcm {
        beat.head.arguments.operation = Operation::Ctr.constant();
    }
    let part = beat.head;
    let is_gcm = part.arguments.is_gcm();
    // A beat stays on offer for the steps before and after its own.
    let (has_begun, closes) = (reg(false), reg(false));
    let starts_part = parts.is_first() & !has_begun;
    let opens = is_gcm & starts_part;
    let closes_next = is_gcm & beat.last & part.ends_input & !opens & !closes;
    let (goes, stays) = (parts.valid & may_enter, opens | closes_next);
    parts.ready.set(may_enter & !stays);
    when(goes, || {
        has_begun.set(stays);
        closes.set(closes_next);
    });

    let in_part = parts.beat_index(10).widen(17) << OFFSET_BITS;
    let position = part.offset + (in_part + closes.select(beat.bytes, 0).widen(17)).widen(32);
    let (mut pipe, beat) = Pipeline::from_flow(Flow::new(goes, beat));
    let associated_length = part.arguments.associated_length();
    let start = text_start(associated_length);
    step!(pipe, position, associated_length, start, starts_part, opens, closes);

    let in_text = position.widen(33) - start;
    let has_padding = whole_beats(position).eq(whole_beats(associated_length));
    step!(pipe, in_text, has_padding, beat, starts_part, opens, closes);

    let role = wire(in_text.top_bit().select(Role::Associated, Role::Text));
    role.set_when(opens, Role::Opening);
    role.set_when(closes, Role::Closing);
    let offset = in_text.top_bit().select(0, in_text.bits(..32));
    let (iv, block) = counter(beat.head.arguments, role, offset);
    let (connection, beat) = (beat.head.connection, contents(beat, role, offset, has_padding));
    pipe.flow(Step { beat, connection, starts_part, iv, block })
}

/// The closing step's second lane gets counter 1, beside the tag.
#[named]
fn counter(order: OrderSig, role: Enum<Role>, offset: UInt) -> (UInt, UInt) {
    let is_text = role.eq(Role::Text);
    let first = is_text.select(uint(32, FIRST_TEXT_COUNTER), 0).swap_bytes();
    let gcm = concat([role.eq(Role::Opening).select(0, order.iv()), first]);
    let block = is_text.select(offset >> index_width(BLOCK_BYTES), 0);
    (order.is_gcm().select(gcm, order.start), block)
}

/// The bytes that a step works on. For the closing one, `offset` is the length of the text.
#[named]
fn contents(
    beat: BeatSig<PartSig<OrderSig>>,
    role: Enum<Role>,
    offset: UInt,
    has_padding: Bool,
) -> BeatSig<NoteSig> {
    const CLOSING_BYTES: usize = BLOCK_BYTES + GCM_TAG_BYTES;
    let (part, order) = (beat.head, beat.head.arguments);
    let (opens, closes) = (role.eq(Role::Opening), role.eq(Role::Closing));
    let in_bits = |length: UInt| (length.widen(64) << 3).swap_bytes();
    let closing = concat([in_bits(order.associated_length()), in_bits(offset), order.tag]);
    let front = closes.select(closing, opens.select(0, beat.data.bytes(..CLOSING_BYTES)));

    let bytes = wire(beat.bytes);
    let before_padding = odd_bytes(order.associated_length());
    bytes.set_when(role.eq(Role::Associated) & has_padding, before_padding.widen(COUNT_BITS));
    bytes.set_when(opens, BLOCK_BYTES);
    bytes.set_when(closes, CLOSING_BYTES);
    let head = NoteSig {
        role,
        operation: order.operation,
        status: Status::Ok.constant(),
        slot: part.slot,
        starts_input: part.offset.eq(0),
        ends_input: part.ends_input,
        offset,
    };
    let data = concat([front, beat.data.bytes(CLOSING_BYTES..)]);
    BeatSig { head, data, bytes, last: beat.last & !opens }
}
