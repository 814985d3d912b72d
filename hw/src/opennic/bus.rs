//! Carries register accesses from the shell's 125 MHz bus to the blocks at 250 MHz.
//!
//! The shell's bus has no time-out, so an access that got no answer would hang the host.

use dpu_abi::opennic::{OWN_BYTES, PLUGIN, PORT_STRIDE};
use dpu_abi::registers::accelerator_window;
use hdl_gen::axi_lite::{MasterSig, Slave, SlaveSig};
use hdl_gen::prelude::*;

/// The bit of an address that names the port.
const PORT_BIT: usize = PORT_STRIDE.ilog2() as usize;
/// The bit that is set in the windows of all accelerators.
const ACCELERATOR_BIT: usize = accelerator_window(0).ilog2() as usize;

#[derive(Bundle, Clone, Copy)]
pub struct Access {
    is_write: bool,
    address: U<20>,
    data: u32,
}

#[derive(Bundle, Clone, Copy)]
enum Phase {
    Idle,
    Take,
    Wait,
    Respond,
}

/// Takes one access at a time from `axi`, in the domain `axil`, and responds with OKAY and the next
/// of `answers`. The two crossings add about 8 cycles of `axil`.
#[module]
pub fn bus_crossing(
    axi: MasterSig,
    answers: Flow<UInt>,
    axil: &ClockDomain,
) -> (SlaveSig, Stream<AccessSig>) {
    let fast = ClockDomain::current();
    let answers = one_at_a_time(answers).cross_to(*axil, 2);
    let (slave, accesses) = axil.run(|| {
        let (phase, is_write) = (reg(Phase::Idle), reg(false));
        let wants_write = axi.awvalid & axi.wvalid;
        let is_taken = phase.eq(Phase::Respond) & is_write.select(axi.bready, axi.rready);
        switch(phase, |state| match state {
            Phase::Idle => {
                phase.set_when(wants_write | axi.arvalid, Phase::Take);
                // Reads and writes take turns.
                is_write.set(wants_write & !(axi.arvalid & is_write));
            }
            Phase::Take => phase.set(Phase::Wait),
            Phase::Wait => phase.set_when(answers.valid, Phase::Respond),
            Phase::Respond => phase.set_when(is_taken, Phase::Idle),
        });
        let (takes, responds) = (phase.eq(Phase::Take), phase.eq(Phase::Respond));
        let address = is_write.select(axi.awaddr, axi.araddr).bits(..20);
        let access = Flow::new(takes, AccessSig { is_write, address, data: axi.wdata });
        let slave = SlaveSig {
            awready: takes & is_write,
            wready: takes & is_write,
            bvalid: responds & is_write,
            arready: takes & !is_write,
            rvalid: responds & !is_write,
            rdata: answers.accept_when(is_taken).1,
            ..Slave::zeros()
        };
        (slave, one_at_a_time(access).cross_to(fast, 2))
    });
    (slave, accesses)
}

fn one_at_a_time<T: Signal>(flow: Flow<T>) -> Stream<T> {
    let stream = Stream::new(flow.valid, flow.payload);
    assert(stream.ready | !stream.valid, "a second register access was under way");
    stream
}

/// Gives each access to its port's node, or else to the plugin's own registers, which come last.
/// Each of these targets has one of `answers`.
#[module]
pub fn bus_dispatch(
    accesses: Stream<AccessSig>,
    answers: Vec<Flow<UInt>>,
) -> (Vec<Stream<AccessSig>>, Flow<UInt>) {
    let (address, nodes) = (accesses.payload.address, answers.len() - 1);
    let own_bits = index_width(OWN_BYTES as usize);
    // A node that is alone keeps the upper half of its accelerators' windows.
    let is_second = address.bit(PORT_BIT) & (!address.bit(ACCELERATOR_BIT) | (nodes > 1));
    let offset = is_second.select(address ^ PORT_STRIDE, address);
    let is_own = offset.bits(own_bits..).eq(PLUGIN.offset >> own_bits);
    let target = is_own.select(nodes, is_second.pack().widen(2));

    let addressed = |(index, accesses): (usize, Stream<AccessSig>)| {
        accesses.map(|it| AccessSig { address: if index < nodes { offset } else { address }, ..it })
    };
    let routed = accesses.route(target, answers.len()).into_iter().enumerate().map(addressed);
    let answers = answers.into_iter().map(|it| (it.valid, it.payload));
    let answer = Flow::new(any(answers.clone().map(|it| it.0)), one_hot_select(answers)).stage();
    (routed.collect(), answer)
}

/// Holds each access until `slave`, which takes a write's address and data together, has responded.
/// It answers with zero for one that is in reset.
#[module]
pub fn bus_master(
    accesses: Stream<AccessSig>,
    slave: SlaveSig,
    is_resetting: Bool,
) -> (MasterSig, Flow<UInt>) {
    let is_sent = reg(false);
    let is_offered = accesses.valid & !is_sent;
    let (is_done, access) = accesses.accept_when(slave.bvalid | slave.rvalid | is_resetting);
    is_sent.set((is_sent | (is_offered & (slave.awready | slave.arready))) & !is_done);
    let (writes, address) = (is_offered & access.is_write, access.address.widen(32));
    let master = MasterSig {
        awvalid: writes,
        awaddr: address,
        wvalid: writes,
        wdata: access.data,
        bready: true.constant(),
        arvalid: is_offered & !access.is_write,
        araddr: address,
        rready: true.constant(),
    };
    (master, Flow::new(is_done, is_resetting.select(0, slave.rdata)))
}
