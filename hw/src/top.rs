//! The top module.
//!
//! ```text
//! s_axis_rx ───►                     ┌─ datagrams ─► gate ─ requests ─┐
//! m_axis_tx ◄─── port ⇄ rmt ⇄┐       │                ⇅               ▼
//!                            ├─⇄ roce ◄────────────► noc ◄───► accelerators
//! s_axis_host ─► port ⇄──────┘       └─⇄ shared SRAM ⇄┘
//! m_axis_host ◄─                     m_axi_memory ⇄ memory_port ⇄┘
//! s_axil ⇄ control ⇄ every block's registers; debug watches the streams between them
//! ```

use dpu_abi::engine::{Receive, Work};
use dpu_abi::hverb::Handle;
use dpu_abi::rmt::{Destination, Origin, OriginSig, RmtSizes};
use dpu_abi::sizes::Sizes;
use dpu_noc::sharing::{Addressed, AddressedSig, merge};
use dpu_noc::sram::{shared_sram, sram_feedback};
use dpu_noc::{NocIn, atomics, noc, posts_feedback};
use dpu_rmt::RmtOut;
use dpu_roce::{RoceIn, roce};
use hdl_gen::axi_lite::Master;
use hdl_gen::packet::{Beat, BeatSig, Packets};
use hdl_gen::prelude::*;
use hdl_gen::regmap::CsrBusSig;
use hdl_gen::{StreamEdge, axi_stream, reset_tree};

use crate::accelerator::{inbox, single_tenant};
use crate::control::{Identity, control};
use crate::debug::{AcceleratorTaps, EngineTaps, GateTaps, Trace, debug, loopback_tester, waits};
use crate::dies::{self, Dies, Given, Returned, Sizing};
use crate::gate::gate;
use crate::memory::MemoryUsers;
use crate::port::port;
use crate::{Accelerator, chain, regions};

/// Describes the body of `dpu_node`. `wanted` is the bytes of SRAM that each accelerator asks for.
#[named]
pub fn node(
    sizes: &Sizes,
    rmt_sizes: Option<&RmtSizes>,
    accelerators: &[Box<dyn Accelerator>],
    builtins: usize,
    wanted: &[u32],
    hash: u64,
    dies: Option<Dies>,
) -> Sizing {
    let block_data = back_edge::<u32>();
    let window_data: Vec<_> = accelerators.iter().map(|_| back_edge::<u32>()).collect();
    let blocks_ready = back_edge::<bool>();
    let outward = back_edge::<Stream<Beat<Origin>>>();
    let work = back_edge::<Stream<Beat<Work>>>();
    let receives = back_edge::<Stream<Receive>>();
    let urges = back_edge::<Stream<u16>>();
    let released = back_edge::<Flow<u16>>();
    let repeats = back_edge::<Stream<Addressed<Handle>>>();

    let (rx, tx) = frame_port("s_axis_rx", "m_axis_tx");
    let (from_host, to_host) = frame_port("s_axis_host", "m_axis_host");

    let names = accelerators.iter().map(|it| it.name()).collect();
    let driven =
        (builtins..accelerators.len()).filter(|&it| accelerators[it].host_half().is_some());
    let host_halves = driven.fold(0, |mask, index| mask | 1 << index);
    let single_tenant = single_tenant(accelerators);
    let identity = Identity { sizes, names, single_tenant, host_halves, hash };
    let axi = input::<Master>("s_axil");
    let control = control(&identity, axi, blocks_ready, vec![block_data], window_data.clone());
    output("s_axil", control.axi);

    // The engine is the SRAM's first user, and each accelerator with a window is another.
    let users = 1 + wanted.iter().filter(|&&bytes| bytes > 0).count();
    let (sram_requests, sram_inlets): (Vec<_>, Vec<_>) =
        (0..users).map(|_| sram_feedback()).unzip();
    let (mut sram, sram_ready) = shared_sram(sizes, sram_requests);

    let (from_host, tester_data) = loopback_tester(from_host, rx.tap(), control.csr);
    let work_waits = waits(&work.stream());
    let arrives = rx.ends();
    let rmt = pipeline(rmt_sizes, rx, outward.stream(), control.csr);
    let port_frames = [arrives, rmt.to_wire.ends()];
    let heard = RoceIn {
        rx: rmt.inward,
        turns_back: rmt_sizes.is_some(),
        unordered_ports: unordered_ports(accelerators),
        makes_atomics: accelerators.iter().any(|it| it.makes_atomics()),
        port_frames,
        from_host,
        work: work.stream(),
        receives: receives.stream(),
        urges: urges.stream(),
        sram: sram.remove(0),
        now: control.now,
    };
    let roce = roce(sizes, heard, control.csr);
    let engine_taps = EngineTaps::of(&roce, work_waits);
    outward.set(roce.tx);
    tx.set(rmt.to_wire);
    to_host.set(roce.to_host);

    let gate =
        gate(sizes, accelerators.len(), roce.datagrams, released, repeats.stream(), control.csr);
    let gate_taps = GateTaps::of(&gate, released);

    let (posts, connectors): (Vec<_>, Vec<_>) =
        accelerators.iter().map(|_| posts_feedback()).unzip();
    let heard = NocIn {
        admitted: gate.admitted,
        refused: gate.refused,
        requests: gate.requests,
        posts,
        read_data: roce.read_data,
        retired: roce.retired,
        received: roce.received,
        liveness: roce.liveness,
        sram,
    };
    let inboxes: Vec<_> = accelerators.iter().map(|it| inbox(&**it, sizes)).collect();
    let kin =
        Vec::from_iter(chain::kin(accelerators).into_iter().chain(regions::kin(accelerators)));
    let noc = noc(sizes, wanted, &inboxes, &kin, heard, control.csr);
    let mut trace = Trace::new(gate.admitted, &noc.work);
    let (mut all_work, mut all_repeats) = (noc.work, vec![noc.repeats]);
    receives.set(noc.receives);
    urges.set(noc.urges);
    released.set(noc.released);
    for (connect, requests) in sram_inlets.into_iter().zip([roce.sram].into_iter().chain(noc.sram))
    {
        connect(requests);
    }
    blocks_ready.set(sram_ready & gate.ready & noc.ready);

    let mut memory = MemoryUsers::new(accelerators);
    let watchers = Vec::from_iter(noc.ports.iter().map(AcceleratorTaps::of));
    let mut given = Vec::new();
    for (index, hverb) in noc.ports.into_iter().enumerate() {
        trace.watch_requests(&hverb);
        let hverb = memory.offer(&*accelerators[index], hverb.with_time(control.now));
        given.push(Given { hverb, csr: control.windows[index] });
    }
    let (returned, sizing) = dies::accelerators(accelerators, sizes, dies, given);
    let mut taps = Vec::new();
    for (index, ((returned, watch), connect)) in
        returned.into_iter().zip(watchers).zip(connectors).enumerate()
    {
        let Returned { mut verbs, read_data } = returned;
        memory.collect(&*accelerators[index], &mut verbs);
        taps.push(watch(&verbs));
        trace.watch_writes(&verbs);
        if let Some(operands) = verbs.atomics.take() {
            (verbs.claims, all_work) = atomics(index, verbs.claims, operands, all_work);
        }
        let port = uint(5, index as u128);
        all_repeats
            .extend(verbs.recalls.take().map(|it| it.map(|item| AddressedSig { port, item })));
        connect(verbs);
        window_data[index].set(read_data);
    }
    work.set(all_work);
    repeats.set(match all_repeats.len() {
        1 => all_repeats.remove(0),
        _ => merge::<Addressed<Handle>>(all_repeats),
    });
    memory.export();
    trace.export();
    let debug_data = debug(sizes, engine_taps, gate_taps, taps, control.now, control.csr);
    let data_path = rmt.csr_data | roce.csr_data | gate.read_data | noc.read_data;
    block_data.set(data_path | tester_data | debug_data);
    reset_tree();
    sizing
}

/// A bit for each accelerator whose verbs may take stripes.
fn unordered_ports(accelerators: &[Box<dyn Accelerator>]) -> u32 {
    let ports = (0..accelerators.len()).filter(|&it| accelerators[it].allows_reordering());
    ports.fold(0, |mask, port| mask | 1 << port)
}

/// The match-action pipeline, or wires in a node that has none.
fn pipeline(
    sizes: Option<&RmtSizes>,
    rx: Packets<()>,
    outward: Packets<OriginSig>,
    csr: CsrBusSig,
) -> RmtOut {
    match sizes {
        Some(sizes) => dpu_rmt::rmt(sizes, rx, outward, csr),
        None => RmtOut {
            inward: rx.map_head(|()| Destination::Normal.constant()),
            to_wire: outward.map_head(|_| ()),
            csr_data: u32::zeros(),
        },
    }
}

/// Declares a pair of AXI-Streams. Gives the frames that arrive, and the way out.
fn frame_port(inward: &str, outward: &str) -> (Packets<()>, StreamEdge<BeatSig<()>>) {
    let leaving = back_edge::<Stream<Beat<()>>>();
    let (arriving, transfers) = port(axi_stream::input_port(inward), leaving.stream());
    axi_stream::output_port(outward, transfers);
    (arriving, leaving)
}
