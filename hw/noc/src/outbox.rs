//! Where a WRITE waits until each of its packets is whole.

use dpu_abi::hverb::{Handle, WriteSig};
use dpu_abi::raap::{Completion, Status};
use dpu_abi::sizes::Mtu;
use hdl_gen::packet::{BEAT_BYTES, Packets, odd_bytes};
use hdl_gen::prelude::*;

/// Four of the longest packets: one fills while another passes the ledger and a third drains.
const BEATS: usize = 4 * Mtu::B4096.bytes() / BEAT_BYTES;
const PIECES: usize = 64;
/// A long WRITE asks for an ACK this often, so that its pages return while it goes on.
const ACK_BEATS: usize = 16 * 1024 / BEAT_BYTES;

/// As much of a WRITE or a SEND as one packet carries.
#[derive(Bundle, Clone, Copy)]
pub struct Piece {
    pub handle: Handle,
    pub offset: u32,
    pub length: u16,
    pub status: Status,
    pub finish: bool,
    pub wants_ack: bool,
    pub notify: bool,
    pub framing: Framing,
    /// It is part of a reply.
    pub is_reply: bool,
    /// It is no piece, but the claim that goes ahead of a reply of `length` bytes.
    pub is_claim: bool,
}

/// What matters of a piece only if its handle is a standing one.
#[derive(Bundle, Clone, Copy)]
pub struct Framing {
    pub is_send: bool,
    /// Whether it is the first piece of its WRITE or SEND, and the last.
    pub starts: bool,
    pub ends: bool,
    pub has_immediate: bool,
    pub immediate: u32,
}

/// Cuts WRITEs into pieces of at most their MTU, and offers each once all its data is stored. So
/// an accelerator that stalls in mid-packet never holds the shared link.
///
/// The data is whole beats: none for an empty piece. Latency 2 from a piece's last beat, full rate,
/// but for a cycle that a reply's claim takes. Logic reads `writes` at once, and drives their `ready`.
#[module]
pub fn outbox(writes: Packets<WriteSig>) -> (Stream<PieceSig>, Stream<UInt>) {
    let (cuts, beats) = cut_at_mtu(writes);
    let (piece, reply_length) = cuts.payload;
    let (openings, cuts) = cuts.fork();
    let (handle, length, yes) = (piece.handle, reply_length.widen(16), true.constant());
    let claim = PieceSig { handle, length, is_reply: yes, is_claim: yes, ..Piece::zeros() };
    let claims = openings.filter(piece.is_reply & piece.framing.starts).with(claim);
    let pieces = make_way_for_receipt(place(cuts.with(piece)));
    let pieces = ahead_of(claims, pieces).queue_through(PIECES);
    let data = beats.queue(BEATS);
    (pieces, data)
}

/// Merges two streams, of which `first` always goes first. Latency 0; a queue must follow.
#[named]
fn ahead_of(first: Stream<PieceSig>, second: Stream<PieceSig>) -> Stream<PieceSig> {
    let payload = first.valid.select(first.payload, second.payload);
    let merged = Stream::new(first.valid | second.valid, payload);
    first.ready.set(merged.ready);
    second.ready.set(merged.ready & !first.valid);
    merged
}

/// Parts the pieces from their data. Each has its WRITE's offset and not yet its own, and beside it
/// its `reply_length`. Latency 1.
#[named]
fn cut_at_mtu(writes: Packets<WriteSig>) -> (Stream<(PieceSig, UInt)>, Stream<UInt>) {
    let (beat, write) = (writes.payload, writes.payload.head);
    let (handle, offset, is_send) =
        writes.at_first_beat((write.handle, write.offset, write.is_send));
    let (is_reply, reply_length) = writes.at_first_beat((write.is_reply, write.reply_length));
    let index = writes.beat_index(index_width(ACK_BEATS));

    // Even a code that names no MTU gives a piece that fits the outbox.
    let doublings = Mtu::ALL[1..].iter().map(|mtu| handle.mtu.pack().ge(mtu.code()).pack());
    let mtu_mask = concat([uint(2, 0b11)].into_iter().chain(doublings));
    let earlier_beats = index.resize(mtu_mask.width()) & mtu_mask;
    let ends_piece = beat.last | earlier_beats.eq(mtu_mask);
    let starts_write = reg(true);
    starts_write.set_when(writes.fire() & ends_piece, beat.last);

    let is_full = beat.bytes.top_bit() | !beat.last;
    let whole_beats = earlier_beats.widen(10).increment_if(is_full);
    let piece = PieceSig {
        handle,
        offset,
        length: concat([is_full.select(0, odd_bytes(beat.bytes)), whole_beats]),
        status: beat.last.select(write.status, Status::Ok),
        finish: beat.last & write.finish,
        wants_ack: index.all() | (beat.last & !write.more),
        notify: beat.last & write.notify,
        framing: FramingSig {
            is_send,
            starts: starts_write,
            ends: beat.last,
            has_immediate: beat.last & write.has_immediate,
            immediate: write.immediate,
        },
        is_reply,
        is_claim: false.constant(),
    };
    let (ends, beats) = writes.fork();
    let cuts = ends.filter(ends_piece).with((piece, reply_length)).stage();
    (cuts, beats.filter(is_full | beat.bytes.any()).with(beat.data))
}

/// Gives each piece its offset. Beside it go where it ends, and whether it finishes a result that
/// needs a receipt, and has bytes itself. Latency 1.
#[named]
fn place(cuts: Stream<PieceSig>) -> Stream<(PieceSig, UInt, Bool)> {
    let placed = cuts.stage_with(|go, piece| {
        let end = reg_like(piece.offset);
        let offset = piece.framing.starts.select(piece.offset, end);
        end.set_when(go, saturate(end_of(offset, piece.length)));
        let near_end = offset.bits(..14).widen(16) + piece.length;
        let is_long = offset.bits(14..).any() | near_end.ge(Completion::SEE_RECEIPT);
        let is_crowded = piece.finish & piece.length.any() & is_long;
        (PieceSig { offset, ..piece }.sample(go), end, is_crowded.sample(go))
    });
    placed.skid()
}

/// The final WRITE of a long result carries the receipt, so its data goes ahead as a plain piece.
#[named]
fn make_way_for_receipt(placed: Stream<(PieceSig, UInt, Bool)>) -> Stream<PieceSig> {
    let (piece, end, is_crowded) = placed.payload;
    let (pieces, data_has_gone, _) = placed.twice_if(is_crowded);
    let no = false.constant();
    let plain = PieceSig { finish: no, wants_ack: no, notify: no, ..piece };
    let empty = PieceSig { offset: end, length: uint(16, 0), ..piece };
    pieces.with(data_has_gone.select(empty, is_crowded.select(plain, piece)))
}

/// Where `length` bytes from `offset` end, in 33 bits.
pub fn end_of(offset: UInt, length: UInt) -> UInt {
    offset.widen(33) + length.widen(33)
}

/// An [`end_of`] in 32 bits: the largest offset, if it is beyond them all.
pub fn saturate(end: UInt) -> UInt {
    end.top_bit().select(u32::MAX, end.bits(..32))
}
