//! RoCE's invariant CRC, checked and inserted by stream stages that know nothing of the engine.
//!
//! A whole beat goes into the CRC each cycle, with zeros in place of the bytes that it does not
//! cover. The checker expects a residue that allows for those zeros; the inserter winds them back.

use dpu_abi::crc32;
use dpu_abi::wire::{
    ETHERTYPE_IPV4, Ethernet, ICRC_BYTES, Ipv4, PROTOCOL_UDP, ROCE_PORT, RoceHeaders,
    RoceHeadersSig, header_at,
};
use hdl_gen::packet::{BEAT_BYTES, BeatSig, Packets, low_bytes_mask, odd_bytes, whole_beats};
use hdl_gen::prelude::*;

/// Gives the last beat of each frame a head that says whether the frame is RoCEv2 and has a valid
/// ICRC where its IP length says. Latency 5, one beat a cycle.
#[module]
pub fn check_icrc(frames: Packets<()>) -> Packets<Bool> {
    let (mut pipe, crc) = running_crc(frames, 0);
    let residues =
        Rom::new((0..WORDS).map(|word| crc32::advanced(crc32::RESIDUE, 8 * zeros(word))));
    let matches = crc.register.eq(residues.at(crc.end_word));

    // Ethernet padding can put the end of the frame in a later beat.
    let matched_earlier = reg(false);
    let is_valid = matched_earlier | (crc.ends_here & matches);
    matched_earlier.set_when(pipe.fire(), is_valid & !crc.beat.last);
    step!(pipe, checked = crc.beat.with_head(is_valid));
    pipe.finish(checked)
}

/// Writes the ICRC into the last four bytes of each RoCEv2 frame's IP packet, and passes other
/// frames unchanged. Latency 7, one beat a cycle.
#[module]
pub fn insert_icrc(frames: Packets<()>) -> Packets<()> {
    let (mut pipe, crc) = running_crc(frames, ICRC_BYTES);

    // The zeros number 2, and 4 more for each word after `end_word`: its complement, in binary.
    let rewind_by = |register: UInt, end_word: UInt, bit: usize| {
        end_word.bit(bit).select(register, crc32::rewind(register, 4 << bit))
    };
    let mut register = crc.register;
    for bits in [[3, 2], [1, 0]] {
        let (ends_here, end_word) = pipe.get((crc.ends_here, crc.end_word));
        let rewound = bits.into_iter().fold(register, |r, bit| rewind_by(r, end_word, bit));
        meet!(pipe, rewound = pipe.ask(|| rewound.sample(pipe.fire() & ends_here)));
        register = rewound;
    }
    let icrc = !crc32::rewind(register, 2);

    // The ICRC straddles two words, and the second may be the first of the next beat.
    let RunningCrc { beat, ends_here, end_word, .. } = pipe.get(crc);
    let spills = reg(false);
    spills.set_when(pipe.fire(), ends_here & end_word.all() & !beat.last);
    let place = uint(48, 0xffff_ffff_0000).widen(8 * BEAT_BYTES) << concat([uint(5, 0), end_word]);
    let place = ends_here.select(place, spills.pack().repeat(16).widen(8 * BEAT_BYTES));
    let pattern = concat([icrc.bits(16..), icrc.bits(..16)]).repeat(WORDS);
    step!(pipe, sealed = BeatSig { data: (beat.data & !place) | (pattern & place), ..beat });
    pipe.finish_with_skid(sealed)
}

/// The 32-bit words in a beat.
const WORDS: usize = BEAT_BYTES / 4;

/// The zeros that follow the covered bytes in their last beat. An IP packet of whole words, behind
/// a 14-byte Ethernet header, ends in the middle of a word.
const fn zeros(end_word: usize) -> usize {
    BEAT_BYTES - 4 * end_word - 2
}

#[derive(Clone, Copy, Signal)]
struct RunningCrc {
    beat: BeatSig<()>,
    /// The CRC register after this beat.
    register: UInt,
    /// Whether the frame is RoCEv2 and its covered bytes end in this beat.
    ends_here: Bool,
    /// The word of the beat in which they end.
    end_word: UInt,
}

/// Four stages that run the CRC over each frame, up to `short_by` bytes before its IP packet ends.
#[named]
fn running_crc(frames: Packets<()>, short_by: usize) -> (Pipeline, RunningCrc) {
    let (is_first, index) = (frames.is_first(), frames.beat_index(10));
    let (mut pipe, beat) = Pipeline::new(frames);
    let headers = header_at::<RoceHeaders>(beat.data, 0);
    let end = headers.ip.length + (Ethernet::BYTES - short_by);
    let (is_roce, end) = pipe.ask(|| (is_roce(headers), end).sample(pipe.fire() & is_first));
    meet!(pipe, is_roce, end, beat, is_first, index);

    let (ends_here, end_word) = (is_roce & index.eq(whole_beats(end)), odd_bytes(end).bits(2..));
    let data = is_first.select(invariant(beat.data), beat.data);
    let covered = ends_here.select(data & low_bytes_mask(concat([uint(2, 2), end_word])), data);
    step!(pipe, covered);
    step!(pipe, is_first, of_beat = crc32::of_data(covered));

    let register = pipe.ask(|| {
        let register = reg_like(of_beat);
        let carried = is_first.select(0, crc32::advance(register, BEAT_BYTES));
        register.set_when(pipe.fire(), carried ^ of_beat);
        register
    });
    meet!(pipe, register, beat, ends_here, end_word);
    (pipe, RunningCrc { beat, register, ends_here, end_word })
}

/// Whether these are the headers of a RoCEv2 packet that is whole, and whole words long.
fn is_roce(headers: RoceHeadersSig) -> Bool {
    let RoceHeadersSig { ethernet, ip, udp, .. } = headers;
    all([
        ethernet.ethertype.eq(ETHERTYPE_IPV4),
        ip.format.eq(Ipv4::FORMAT),
        ip.protocol.eq(PROTOCOL_UDP),
        !ip.more_fragments & ip.fragment_offset.eq(0),
        ip.length.bits(..2).eq(0),
        udp.destination_port.eq(ROCE_PORT),
    ])
}

/// A frame's first beat as the ICRC sees it, for a register that starts at zero.
fn invariant(data: UInt) -> UInt {
    let mut headers = header_at::<RoceHeaders>(data, 0);
    let RoceHeadersSig { ip, udp, bth, .. } = &mut headers;
    let may_change_on_the_way = [
        &mut ip.dscp,
        &mut ip.ecn,
        &mut ip.time_to_live,
        &mut ip.checksum,
        &mut udp.checksum,
        &mut bth.congestion,
    ];
    for field in may_change_on_the_way {
        *field = !field.zeroed();
    }
    // Eight bytes of ones stand for the link header. The usual start value cancels the first four.
    let link_header = concat([uint(8 * (Ethernet::BYTES - 4), 0), !uint(32, 0)]);
    let from_ip = headers.pack_big_endian().bytes(Ethernet::BYTES..);
    concat([link_header, from_ip, data.bytes(RoceHeaders::BYTES..)])
}
