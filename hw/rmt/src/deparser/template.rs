//! The headers that a frame pushes.

use dpu_abi::rmt::{BlankSig, PutSig, TEMPLATES, Template, TemplateSig};
use hdl_gen::prelude::*;

use crate::control::side_of;
use crate::words::{LANE_BITS, LANES, WORD_BITS, checksum_of, lay, rotate, sum};

/// What a frame has for a template.
#[derive(Clone, Copy, Signal)]
pub struct Filling {
    pub template: UInt,
    pub metadata: [UInt; 4],
    pub is_egress: Bool,
    /// The frame's bytes, in egress.
    pub length: UInt,
}

/// A cycle after a frame, takes the words at which its splice starts and ends, and gives the length
/// of its template. After two, gives the template, filled in and moved to the splice.
#[module]
pub fn template_filler(
    frames: Flow<Filling>,
    splice_start: UInt,
    splice_end: UInt,
    switches: Bool,
    writes: Flow<PutSig<TemplateSig>>,
) -> (UInt, UInt) {
    let (mut pipe, filling) = Pipeline::from_flow(frames);
    let wanted = concat([filling.template, filling.is_egress.pack()]);
    let template = pipe.ask(|| template_table(pipe.flow(wanted), switches, writes));
    let sums = filling.metadata.map(|it| it.bits(..16).widen(17) + it.bits(16..).widen(17));

    meet!(
        pipe,
        template,
        sums,
        metadata = filling.metadata,
        length = filling.length,
        is_egress = filling.is_egress
    );
    let blanks =
        [template.metadata_0, template.metadata_1, template.metadata_2, template.metadata_3];
    let words = template.words;
    let rest = length + (words.widen(16) << 1) - (splice_end.widen(16) << 1);
    let lengths = [
        (template.ip_length, rest - template.ip_length_less.widen(16)),
        (template.udp_length, rest - template.udp_length_less.widen(16)),
    ]
    .map(|(blank, length)| (BlankSig { is_used: blank.is_used & is_egress, ..blank }, length));
    let filled = blanks.into_iter().zip(metadata).chain(lengths);
    let bytes = filled.fold(template.bytes, |bytes, (blank, value)| {
        bytes ^ lay(value.swap_bytes(), blank.at, blank.is_used, false.constant())
    });
    let term =
        |(blank, value): (BlankSig, UInt)| (blank.is_used & blank.is_summed).select(value, 0);
    let early = sum(blanks.into_iter().zip(sums).map(term).chain([template.sum]));
    let at = splice_start + template.checksum.at.widen(splice_start.width());
    let place = Flow::new(template.checksum.is_used & at.lt(LANES), at.bits(..LANE_BITS));

    step!(
        pipe,
        bytes,
        early,
        place,
        lengths = lengths.map(term),
        turn = splice_start.bits(..LANE_BITS)
    );
    let checksum = checksum_of(sum([early, lengths[0], lengths[1]])).swap_bytes();
    let checksum = lay(checksum, place.payload, place.valid, false.constant());
    let pushed = rotate(bytes, turn, WORD_BITS) ^ checksum;
    (words, pushed)
}

/// The template that `wanted` names by its number and direction, a cycle later.
#[named]
fn template_table(
    wanted: Flow<UInt>,
    switches: Bool,
    writes: Flow<PutSig<TemplateSig>>,
) -> TemplateSig {
    let (templates, bank) = (Ram::<Template>::distributed(4 * TEMPLATES), reg(false));
    bank.set_when(switches, !bank);
    let PutSig { place, value } = writes.payload;
    let address =
        concat([place.index.bits(..index_width(TEMPLATES)), side_of(place), (!bank).pack()]);
    templates.write(writes.valid & place.index.lt(TEMPLATES), address, value);
    templates.read(wanted.valid, concat([wanted.payload, bank.pack()]))
}
