//! A state machine whose SystemVerilog is checked in.

use expect_test::expect_file;
use hdl_gen::prelude::*;
use hdl_testbench::{Bench, Result};

use crate::tools::check_portable;

#[derive(Bundle, Clone, Copy)]
enum State {
    /// The line is high, and a byte is welcome.
    Idle,
    Start,
    Data,
    Stop,
}

/// Sends each byte between a start and a stop bit, lowest bit first. A bit lasts `divisor` cycles.
#[module]
fn uart_tx(bytes: Stream<UInt>, divisor: usize) -> Bool {
    let state = reg(State::Idle);
    let timer = reg(uint(index_width(divisor), 0));
    /// The bits that are yet to be sent.
    let shift = reg(uint(8, 0));
    let bit = reg(uint(3, 0));
    let tick = timer.eq(divisor - 1);
    timer.set(tick.select(0, timer + 1));
    bytes.ready.set(state.eq(State::Idle));
    switch(state, |it| match it {
        State::Idle => {
            when(bytes.valid, || {
                shift.set(bytes.payload);
                timer.set(0);
                state.set(State::Start);
            });
        }
        State::Start => state.set_when(tick, State::Data),
        State::Data => {
            when(tick, || {
                shift.set(shift >> 1);
                bit.set(bit + 1);
                state.set_when(bit.eq(7), State::Stop);
            });
        }
        State::Stop => state.set_when(tick, State::Idle),
    });
    !state.eq(State::Start) & (!state.eq(State::Data) | shift.bit(0))
}

#[test]
fn the_uart_sends_a_byte_and_matches_its_snapshot() -> Result {
    let (mut bench, (bytes, line)) = Bench::new(|io| {
        let (bytes, stream) = io.source::<u8>("bytes");
        (bytes, io.output::<bool>("tx", uart_tx(stream, 4)))
    })?;
    expect_file!["snapshots/uart_tx.sv"].assert_eq(&bench.design().files()[0].text);
    bench.send_all(bytes, [0b0100_1101]);
    let mut levels = String::new();
    for _ in 0..48 {
        levels.push(if bench.get(line) { '1' } else { '0' });
        bench.run(1)?;
    }
    let expected: String = "010110010".chars().flat_map(|level| [level; 4]).collect();
    assert_eq!(levels.trim_matches('1'), expected);
    check_portable(bench.design())
}
