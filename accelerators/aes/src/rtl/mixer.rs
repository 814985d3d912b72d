//! Adds the keystream to the text, and ends each GCM request with its tag or its verdict.

use dpu_abi::adapter::OutcomeSig;
use dpu_abi::raap::Status;
use dpu_aes_host::abi::{BLOCK_BYTES, GCM_TAG_BYTES};
use hdl_gen::packet::{BeatSig, Packets};
use hdl_gen::prelude::*;

use super::ghash::HashStep;
use super::orders::Operation;
use super::steps::{NoteSig, Role};

/// Gives the beats of the results, and what GCM hashes. Only text that has not failed is other than
/// zero in a result. Latency 1, full rate.
#[module]
pub fn aes_mixer(beats: Stream<(BeatSig<NoteSig>, UInt)>) -> (Packets<NoteSig>, Flow<HashStep>) {
    let (beat, keystream) = beats.payload;
    let (note, sum) = (beat.head, beat.data ^ keystream);
    let is_text = note.role.eq(Role::Text);
    let text = (is_text & note.status.eq(Status::Ok)).select(sum, 0);

    // GCM hashes ciphertext. The opening and the closing step each need one block of keystream.
    let encrypts = is_text & note.operation.eq(Operation::GcmEncrypt);
    let first = (encrypts | note.role.eq(Role::Opening)).select(sum, beat.data);
    let others = (encrypts | note.role.eq(Role::Closing)).select(sum, beat.data);
    let hashed = concat([first.bytes(..BLOCK_BYTES), others.bytes(BLOCK_BYTES..)]);
    let mixed = beats.with((BeatSig { data: text, ..beat }, hashed)).stage();

    let (beat, hashed) = mixed.payload;
    let (note, is) = (beat.head, |role: Role| beat.head.role.eq(role));
    let to_hash = mixed.tap().filter(note.operation.ne(Operation::Ctr)).map(|_| HashStep {
        opens: is(Role::Opening),
        closes: is(Role::Closing),
        starts: note.starts_input,
        slot: note.slot,
        data: hashed,
        bytes: beat.bytes,
    });
    // A part of nothing but associated data is answered with an empty packet.
    let result = BeatSig { bytes: is(Role::Text).select(beat.bytes, 0), ..beat };
    let texts = mixed.filter(is(Role::Text) | beat.last).with(result);
    (texts, to_hash)
}

/// Gives the results of a core that has only counter mode. Latency 1, full rate.
#[module]
pub fn aes_ctr_mixer(beats: Stream<(BeatSig<NoteSig>, UInt)>) -> Packets<OutcomeSig> {
    let results = beats.map(|(beat, keystream)| {
        let NoteSig { status, offset, .. } = beat.head;
        let data = status.eq(Status::Ok).select(beat.data ^ keystream, 0);
        BeatSig { data, ..beat }.with_head(OutcomeSig {
            status,
            offset,
            has_sequel: false.constant(),
        })
    });
    results.cut()
}

/// Puts each digest into its closing beat. It is the tag plus the tag to check: so it is sent when
/// encrypting, and must be zero when decrypting. A digest comes `hash_latency` cycles after its
/// beat. Latency 3, full rate.
#[module]
pub fn aes_tags(
    texts: Packets<NoteSig>,
    digests: Flow<UInt>,
    hash_latency: usize,
) -> Packets<OutcomeSig> {
    // Beats gather behind a closing one while it waits for its digest.
    let waiting = (hash_latency + 4).next_power_of_two();
    let (texts, digests) = (texts.queue(waiting), digests.queue(2 * waiting));
    let (beat, note, digest) = (texts.payload, texts.payload.head, digests.payload);
    let closes = note.role.eq(Role::Closing);
    let concludes =
        |operation: Operation| closes & note.operation.eq(operation) & note.status.eq(Status::Ok);
    let sends_tag = concludes(Operation::GcmEncrypt);
    let is_forged = concludes(Operation::GcmDecrypt) & digest.any();

    let head = OutcomeSig {
        status: is_forged.select(Status::BadTag, note.status),
        offset: note.offset,
        has_sequel: note.operation.ne(Operation::Ctr) & note.ends_input & !closes,
    };
    let front = sends_tag.select(digest, beat.data.bytes(..GCM_TAG_BYTES));
    let data = concat([front, beat.data.bytes(GCM_TAG_BYTES..)]);
    let bytes = sends_tag.select(GCM_TAG_BYTES, beat.bytes);
    let result = BeatSig { head, data, bytes, last: beat.last };
    let results = Stream::new(texts.valid & (digests.valid | !closes), result);
    texts.ready.set(results.fire());
    digests.ready.set(results.fire() & closes);
    results.cut()
}
