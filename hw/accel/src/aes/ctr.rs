//! Counter mode (SP 800-38A), with a counter of 128 bits as in OpenSSL.

use dpu_abi::aes::{Arguments, ArgumentsSig};
use dpu_abi::hverb::PieceSig;
use dpu_abi::raap::Status;
use dpu_abi::sizes::Sizes;
use hdl_gen::packet::{BEAT_BYTES, BeatSig, Packets};
use hdl_gen::prelude::*;

use super::cipher::{CIPHER_LATENCY, aes_cipher};
use super::keys::{KeyLoadSig, aes_keys};

const BLOCK_BYTES: usize = 16;
const LANES: usize = BEAT_BYTES / BLOCK_BYTES;
/// The beats that may be between input and output. It covers the cipher and the stages around it.
const BEATS_IN_FLIGHT: usize = (CIPHER_LATENCY + 8).next_power_of_two();

/// Encrypts, or equally decrypts, pieces of requests. Each beat may be of another connection.
/// Latency 22, full rate.
///
/// The cipher never stalls: a beat enters only if there is room for it to wait for its keystream,
/// and then there is room for the keystream too. A beat that fails leaves as zeros.
#[module]
pub fn aes_ctr(
    sizes: &Sizes,
    pieces: Packets<PieceSig<ArgumentsSig>>,
    key_loads: Stream<KeyLoadSig>,
) -> Packets<Enum<Status>> {
    let (piece, beat_index) = (pieces.payload.head, pieces.beat_index(10));
    let (mut pipe, arguments) = Pipeline::from_flow(pieces.tap().map(|_| piece.arguments));
    let is_ctr = arguments.mode.eq(Arguments::CTR) & arguments.reserved.eq(0);
    let is_ctr = pipe.hold(is_ctr);
    let first_block = piece.offset.bits(index_width(BLOCK_BYTES)..).widen(32);
    let block = first_block + (beat_index.widen(32) << index_width(LANES));

    let (connection, iv, block) = pipe.step((piece.connection, arguments.counter, block));
    let (entry, has_keys) = aes_keys(sizes, key_loads, pipe.flow(connection));
    let counters = counter_blocks(&mut pipe, iv, block);

    let keystream = aes_cipher(pipe.flow(counters), entry.key).queue(BEATS_IN_FLIGHT);
    let status = wire(Status::Ok);
    status.set_when(!entry.is_loaded, Status::NoKey);
    status.set_when(!pipe.get(is_ctr), Status::BadArguments);
    let statuses = pipe.flow(status).queue(BEATS_IN_FLIGHT);
    let inputs = pieces.pass_when(has_keys).map_head(|_| ()).queue(BEATS_IN_FLIGHT);

    let results = inputs.join(keystream.join(statuses)).map(|(input, (keystream, status))| {
        let data = status.eq(Status::Ok).select(input.data ^ keystream, 0);
        BeatSig { data, ..input.with_head(status) }
    });
    results.stage()
}

/// The counter blocks of one beat, `iv + block` and those after it, two stages on.
///
/// `block` has fewer than 32 bits, so the upper 96 bits of a counter are the IV's or one more.
#[named]
fn counter_blocks(pipe: &mut Pipeline, iv: UInt, block: UInt) -> UInt {
    let start = iv.swap_bytes();
    let (low, high) = (start.bits(..32).widen(33) + block.widen(33), start.bits(32..));
    let (low, high, next_high) = pipe.step((low, high, high + 1));
    let (high, next_high) = (high.swap_bytes(), next_high.swap_bytes());
    let counters = concat((0..LANES).map(|lane| {
        let low = low + lane;
        concat([low.top_bit().select(next_high, high), low.bits(..32).swap_bytes()])
    }));
    pipe.step(counters)
}
