//! Whether the accelerators get a die of their own, and the links that then lead to it.
//!
//! ```text
//! the node's home die                    the die beside it
//! gate, NoC, control ⇄ die_links ═══ die_links ⇄ accelerators
//! ```

use dpu_abi::hverb::{Buffer, HverbIn, HverbOut};
use dpu_abi::memory::{MemoryReplies, MemoryRequests};
use dpu_abi::sizes::Sizes;
use dpu_abi::sram::{SramRead, SramReplies, SramRequests};
use hdl_gen::packet::{Beat, BeatSig};
use hdl_gen::prelude::*;
use hdl_gen::regmap::CsrBusSig;
use hdl_gen::{Border, Footprint, Region, Unplaced, back_edge_like, footprint};

use crate::{Accelerator, chain, regions};

/// Where the accelerators of a node on two dies are.
pub const ACCELERATORS: Region = Region::new("accelerators");

/// The percentage of a die's LUTs, and of each kind of its RAM, that a plugin may take. The rest is
/// for the shell and for routing.
pub const MAX_LUT_PERCENT: f64 = 50.0;
/// See [`MAX_LUT_PERCENT`].
pub const MAX_RAM_PERCENT: f64 = 70.0;
/// The least of each that a die of any board has.
const SMALLEST_DIE: Footprint = Footprint { luts: 394_080.0, bram36: 672.0, uram: 320.0 };
/// What joins the home die after the choice: the debug registers and the plugin's wrapper.
const LATER: Footprint = Footprint { luts: 12_000.0, bram36: 46.0, uram: 0.0 };

/// How many dies a node takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dies {
    One = 1,
    Two = 2,
}

impl Dies {
    /// The fewest that hold a node of this `size`.
    fn needed(size: Footprint) -> Self {
        let is_within = |of: fn(Footprint) -> f64, percent: f64| {
            of(size) + of(LATER) <= of(SMALLEST_DIE) * percent / 100.0
        };
        let fits = is_within(|it| it.luts, MAX_LUT_PERCENT)
            && is_within(|it| it.bram36, MAX_RAM_PERCENT)
            && is_within(|it| it.uram, MAX_RAM_PERCENT);
        if fits { Self::One } else { Self::Two }
    }
}

/// What a node has on its home die, and on the one beside it if it needs that.
pub(crate) type Sizing = (Footprint, Option<Footprint>);

/// What an accelerator is given.
#[derive(Interface)]
pub(crate) struct Given {
    pub hverb: HverbIn,
    pub csr: CsrBusSig,
}

/// What it gives back.
#[derive(Interface)]
pub(crate) struct Returned {
    pub verbs: HverbOut,
    pub read_data: UInt,
}

/// Describes `accelerators`, on the die of the rest of the node or on the next. `dies` says which,
/// or else the size of the whole.
#[named]
pub(crate) fn accelerators(
    accelerators: &[Box<dyn Accelerator>],
    sizes: &Sizes,
    dies: Option<Dies>,
    given: Vec<Given>,
) -> (Vec<Returned>, Sizing) {
    let home = footprint();
    let (arrived, deliver) = back_edge_like(&given);
    let (returned, blocks) = Unplaced::run(|| {
        regions::linked(accelerators, arrived, |given| chain::linked(accelerators, sizes, given))
    });
    let whole = footprint();
    if dies.unwrap_or_else(|| Dies::needed(whole)) == Dies::One {
        deliver(given);
        return (returned.into_iter().map(verb_registers).collect(), (whole, None));
    }
    blocks.place(ACCELERATORS);
    let has_window = Vec::from_iter(accelerators.iter().map(|it| it.sram_bytes(sizes) > 0));
    let (carried, returned) = die_links(&has_window, given, returned);
    deliver(carried);
    let beside = Footprint {
        luts: whole.luts - home.luts,
        bram36: whole.bram36 - home.bram36,
        uram: whole.uram - home.uram,
    };
    (returned, (home, Some(beside)))
}

/// Does for the WRITEs of a near accelerator what their link does for a far one's.
#[module]
fn verb_registers(mut returned: Returned) -> Returned {
    returned.verbs.writes = returned.verbs.writes.cut();
    returned
}

/// Carries all that passes between the accelerators and the rest. A request, a claim and a WRITE take 3
/// cycles, any other stream 4, and a register access 2 each way.
#[module]
fn die_links(
    has_window: &[bool],
    given: Vec<Given>,
    returned: Vec<Returned>,
) -> (Vec<Given>, Vec<Returned>) {
    let border = Border { from: Region::MAIN, to: ACCELERATORS };
    let carried =
        given.into_iter().zip(has_window).map(|(it, &has_window)| send(border, it, has_window));
    let carried = carried.collect();
    let brought = returned.into_iter().zip(has_window);
    (carried, brought.map(|(it, &has_window)| bring(border.back(), it, has_window)).collect())
}

#[named]
fn send(border: Border, Given { hverb, csr }: Given, has_window: bool) -> Given {
    let requests = border.urgent_stream(hverb.requests);
    let verdicts = border.stream(hverb.verdicts);
    let segments = border.stream(hverb.segments);
    let written = border.stream(hverb.written);
    let now = border.word(hverb.now);
    let mut far = HverbIn::new(requests, verdicts, segments, written).with_time(now);
    if has_window {
        let messages = border.stream(hverb.messages);
        let sram = SramReplies {
            data: border.stream(hverb.sram.data),
            written: border.flag(hverb.sram.written),
        };
        far = far.with_window(messages, sram);
    } else {
        hverb.messages.into_flow();
        hverb.sram.data.into_flow();
    }
    if let Some(MemoryReplies { data, written }) = hverb.memory {
        let memory = MemoryReplies { data: border.stream(data), written: border.stream(written) };
        far = far.with_memory(memory);
    }
    let (write, read) = (border.flag(csr.write), border.flag(csr.read));
    let (address, data) = border.word((csr.address, csr.data));
    Given { hverb: far, csr: CsrBusSig { write, read, address, data } }
}

#[named]
fn bring(border: Border, Returned { verbs, read_data }: Returned, has_window: bool) -> Returned {
    let claims = border.urgent_stream(verbs.claims);
    let writes = border.urgent_stream(verbs.writes);
    let is_blocked = border.flag(verbs.is_blocked);
    let mut near = HverbOut::new(claims, writes).blocked_when(is_blocked);
    let SramRequests { reads, writes } = verbs.sram;
    if has_window {
        near.buffers = border.stream(verbs.buffers);
        near.sram = SramRequests { reads: border.stream(reads), writes: border.stream(writes) };
    } else {
        // Without a window these are only counted as violations.
        near.buffers = border.stream(verbs.buffers.with(())).with(Buffer::zeros());
        let ends = border.stream(writes.map(|beat| beat.last));
        near.sram = SramRequests {
            reads: border.stream(reads.with(())).with(SramRead::zeros()),
            writes: ends.map(|last| BeatSig { last, ..Beat::<U<24>>::zeros() }),
        };
    }
    if let Some(MemoryRequests { reads, writes }) = verbs.memory {
        let memory = MemoryRequests { reads: border.stream(reads), writes: border.stream(writes) };
        near = near.with_memory(memory);
    }
    near.atomics = verbs.atomics.map(|atomics| border.stream(atomics));
    near.recalls = verbs.recalls.map(|recalls| border.stream(recalls));
    Returned { verbs: near, read_data: border.word(read_data) }
}
