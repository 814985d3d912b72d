//! A stream stage and a state machine with a memory, as a user would write and test them.

use hdl_gen::prelude::*;
use hdl_testbench::{Bench, Result};

use crate::tools::check_portable;

#[derive(Bundle, Clone, Copy, Debug, PartialEq)]
struct Bth {
    psn: U<24>,
    ack_req: bool,
}

#[module]
fn psn_filter(rx: Stream<BthSig>) -> Stream<BthSig> {
    let expected = reg(U::<24>::ZERO);
    let in_order = rx.payload.psn.eq(expected);
    when(rx.fire() & in_order, || expected.set(expected + 1));
    rx.filter(in_order).stage()
}

#[derive(Bundle, Clone, Copy)]
enum Phase {
    Clear,
    Idle,
    Reply,
}

#[module]
fn next_psn(qpn: Stream<UInt>) -> Stream<UInt> {
    let (phase, slot) = (reg(Phase::Clear), reg(U::<10>::ZERO));
    let (asked, wanted) = qpn.accept_when(phase.eq(Phase::Idle));
    let psns = Ram::<U<24>>::block(1024);
    let reply = Stream::new(phase.eq(Phase::Reply), psns.read(asked, wanted));
    let clearing = phase.eq(Phase::Clear);
    psns.write(clearing | reply.fire(), slot, clearing.select(0, reply.payload + 1));
    switch(phase, |p| match p {
        Phase::Clear => {
            slot.set(slot + 1);
            phase.set_when(slot.eq(1023), Phase::Idle)
        }
        Phase::Idle => {
            slot.set(wanted);
            phase.set_when(asked, Phase::Reply)
        }
        Phase::Reply => phase.set_when(reply.ready, Phase::Idle),
    });
    reply
}

#[test]
fn the_examples_work_under_stalls() -> Result {
    let (mut bench, (rx, tx, qpn, psn)) = Bench::new(|io| {
        let ((rx, headers), (qpn, qpns)) = (io.source::<Bth>("rx"), io.source::<U<10>>("qpn"));
        (
            rx,
            io.sink::<Bth>("tx", psn_filter(headers)),
            qpn,
            io.sink::<U<24>>("psn", next_psn(qpns)),
        )
    })?;
    bench.stall_all(0.4);

    let header = |psn| Bth { psn: U::new(psn), ack_req: psn % 2 == 1 };
    bench.send_all(rx, [0, 2, 1, 1, 0, 2, 9, 3].map(header));
    assert_eq!(bench.receive(tx, 4, 100)?, [0, 1, 2, 3].map(header));

    bench.send_all(qpn, [5, 1023, 5, 0, 5, 1023].map(U::new));
    assert_eq!(bench.receive(psn, 6, 1200)?, [0, 0, 1, 0, 2, 1].map(U::new));
    assert_eq!(bench.take(tx), []);
    check_portable(bench.design())
}
