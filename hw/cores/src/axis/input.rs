//! A core's input stream.

use hdl_gen::axi_stream::Word;
use hdl_gen::prelude::*;

use super::Pins;

/// The deepest pipeline that is flushed.
const MAX_FLUSH_WORDS: usize = 4096;

/// Whether words of zeros follow the input, to push the result out of a pipeline that moves only while
/// it is fed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flush {
    Never,
    Always,
    /// Only if the core turns out to need more than one start.
    IfRepeating,
}

#[derive(Clone, Copy)]
pub(super) struct Offered {
    /// For each of the request's words that the core takes, whether it was the last. If zeros complete
    /// its last frame, the last of those stands for the request's.
    pub takes: Flow<Bool>,
    /// With each of `takes`: whether it began a frame, and whether it ended one and was full.
    pub begins_frame: Bool,
    pub completes_frame: Bool,
    /// Holds in the first cycle in which a frame is on offer.
    pub announces_frame: Bool,
    /// The core has been offered more than the input.
    pub is_flushed: Bool,
}

/// Gives `words` to the core. They must be zeros after the last.
///
/// Zeros complete a frame that is cut short. A reset within a frame is no cure, since HLS tools leave
/// static variables, such as a convolution's place in its image, out of it.
#[named]
pub(super) fn offer(pins: &Pins, words: Stream<Word<()>>, is_repeating: Bool) -> Offered {
    let (core, word, is_taken) = (pins.0, words.payload, pins.is_high("s_axis_tready"));
    words.ready.set(is_taken);

    let frame_words = core.framing.input_bytes.map_or(1, |it| it as usize / core.input_bytes);
    let (position, was_cut) = (counter(frame_words), reg(false));
    let ends_frame = position.eq(frame_words - 1) & core.framing.input_bytes.is_some();
    let is_padding = was_cut & (frame_words > 1);
    let (is_own, has_ended) = (words.valid | is_padding, word.last | is_padding);
    let (passes, is_last) = (is_own & is_taken, has_ended & (ends_frame | (frame_words == 1)));
    was_cut.set_when(passes, has_ended & !ends_frame);
    if frame_words > 1 {
        position.set_when(passes, ends_frame.select(0, position + 1));
    }
    let announces_frame = is_own & !position.any() & !(is_own & !is_taken).delayed();

    let (is_fed, is_flushed, is_spent) = (reg(false), reg(false), reg(false));
    let pushes = counter(MAX_FLUSH_WORDS);
    is_fed.set_when(passes & is_last, true);
    is_flushed.set(is_fed & (is_repeating | (core.flush == Flush::Always)));
    let is_flushed = is_flushed & (core.flush != Flush::Never);
    let is_pushing = is_flushed & !is_spent;
    when(is_pushing & is_taken, || (pushes, is_spent).set((pushes + 1, pushes.all())));

    pins.set("s_axis_tdata", word.data);
    pins.set("s_axis_tkeep", word.keep);
    pins.set("s_axis_tstrb", word.keep);
    pins.set("s_axis_tlast", (is_last | ends_frame) & !is_flushed);
    pins.set("s_axis_tvalid", is_own | is_pushing);
    let facts = (is_last, !position.any(), ends_frame & word.keep.top_bit() & !is_padding);
    let taken = Flow::new(passes & (is_last | !has_ended | !position.any()), facts).stage();
    let (_, begins_frame, completes_frame) = taken.payload;
    let takes = taken.map(|it| it.0);
    Offered { takes, begins_frame, completes_frame, announces_frame, is_flushed }
}
