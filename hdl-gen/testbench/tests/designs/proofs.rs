//! Proofs of the library's streams. Each must also fail on bugs planted in the SystemVerilog.

use hdl_gen::packet::{self, Beat};
use hdl_gen::prelude::*;
use hdl_testbench::Result;
use hdl_testbench::proof::{any_sink, any_source, at_most, failure_with_bug, in_order, prove};

/// `block` loses, changes and reorders nothing, offers what it holds within `latency` cycles, and
/// is ready when it is empty.
fn buffer(
    capacity: usize,
    latency: usize,
    block: impl FnOnce(Stream<UInt>) -> Stream<UInt>,
) -> Result<Design> {
    Ok(Design::new("top", || {
        let rx = any_source::<U<2>>("rx");
        let (entering, is_refused) = (rx.tap(), rx.valid & !rx.ready);
        let tx = block(rx);
        let held = in_order("buffer", entering, tx.tap(), capacity);
        at_most(latency, true.constant(), held.any() & !tx.valid, "a payload is stuck");
        assert(held.any() | !is_refused, "an empty buffer is not ready");
        any_sink("tx", tx);
    })?)
}

#[test]
fn a_skid_buffer_passes_each_payload_once() -> Result {
    let design = buffer(1, 0, Stream::skid)?;
    prove(&design)?;
    assert_eq!(
        failure_with_bug(&design, "top", "parked ? spare : rx", "parked ? ~spare : rx"),
        "`buffer` gives a wrong payload"
    );
    prove(&buffer(2, 0, Stream::cut)?)
}

#[test]
fn a_queue_passes_each_payload_once() -> Result {
    let design = buffer(5, 1, |rx| rx.queue(4))?;
    prove(&design)?;
    assert_eq!(
        failure_with_bug(&design, "queue", "words[head]", "words[tail]"),
        "`buffer` gives a wrong payload"
    );
    assert_eq!(
        failure_with_bug(&design, "queue", "level_count != 3'd1", "level_count > 3'd2"),
        "a payload is stuck"
    );
    Ok(())
}

#[test]
fn a_queue_has_room_for_its_slack() -> Result {
    const SLACK: usize = 2;
    let design = Design::new("top", || {
        let has_room = wire_like(bool::zeros());
        let started = Flow::new(input::<bool>("start") & has_room, input::<bool>("work"));
        let finished = (0..SLACK).fold(started, |work, _| work.stage());
        let (tx, room) = finished.queue_with_slack(4, SLACK);
        has_room.set(room);
        any_sink("tx", tx);
    })?;
    prove(&design)?;
    assert_eq!(
        failure_with_bug(&design, "queue", "level_count < 3'd1", "level_count < 3'd2"),
        "a queue that cannot push back has overflowed"
    );
    Ok(())
}

#[test]
#[ignore = "a soak of over a minute"]
fn a_link_passes_each_payload_once() -> Result {
    let design = Design::new("top", || {
        let rx = any_source::<bool>("rx");
        let entering = rx.tap();
        let tx = rx.link(1);
        in_order("link", entering, tx.tap(), 9);
        any_sink("tx", tx);
    })?;
    prove(&design)?;
    assert_eq!(
        failure_with_bug(&design, "link_word", "<= word", "<= ~word"),
        "`link` gives a wrong payload"
    );
    Ok(())
}

#[test]
fn a_link_never_overflows() -> Result {
    let design = Design::new("top", || any_sink("tx", any_source::<()>("rx").link(2)))?;
    prove(&design)?;
    assert_eq!(
        failure_with_bug(&design, "queue", "level_count < 5'd11", "level_count < 5'd12"),
        "a queue that cannot push back has overflowed"
    );
    Ok(())
}

#[test]
fn round_robin_serves_each_input_in_order_and_in_its_turn() -> Result {
    const INPUTS: usize = 3;
    let design = Design::new("top", || {
        let inputs: [_; INPUTS] = std::array::from_fn(|it| any_source::<bool>(&format!("rx{it}")));
        let watched = inputs.each_ref().map(|rx| (rx.tap(), rx.valid & !rx.ready));
        let tagged = inputs.into_iter().zip(0..).map(|(rx, it)| rx.map(|bit| (uint(2, it), bit)));
        let tx = round_robin(tagged);
        let someone_passes = any(watched.map(|(entering, _)| entering.valid));
        for (index, (entering, waits)) in watched.into_iter().enumerate() {
            let leaving = tx.tap().filter(tx.payload.0.eq(index)).map(|(_, bit)| bit);
            in_order(&format!("input{index}"), entering, leaving, 1);
            at_most(INPUTS - 1, someone_passes, waits, "an input is passed over");
            assert(!waits | someone_passes | !tx.ready, "the arbiter idles");
        }
        any_sink("tx", tx);
    })?;
    prove(&design)?;
    assert_eq!(
        failure_with_bug(&design, "top", "latest_0 | latest_1", "latest_0"),
        "an input is passed over"
    );
    Ok(())
}

#[test]
fn merged_packets_never_interleave() -> Result {
    let design = Design::new("top", || {
        let packets = |index: u128| {
            let lasts = any_source::<bool>(&format!("rx{index}"));
            lasts.map(|last| packet::BeatSig {
                head: uint(2, index),
                last,
                ..Beat::<U<2>>::zeros()
            })
        };
        let tx = packet::merge([0, 1, 2].map(packets));
        let sender = tx.at_first_beat(tx.payload.head);
        assert(!tx.valid | tx.payload.head.eq(sender), "two packets interleave");
        any_sink("tx", tx.map(|beat| (beat.head, beat.last)));
    })?;
    prove(&design)?;
    assert_eq!(
        failure_with_bug(&design, "top", "<= ~merged_last", "<= merged_last"),
        "two packets interleave"
    );
    Ok(())
}
