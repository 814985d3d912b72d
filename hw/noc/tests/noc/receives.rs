//! `hw_post_recv`.

use dpu_abi::counters::Counter;
use dpu_abi::engine::{Receive, Received};
use dpu_abi::hverb::{Buffer, Handle, Message};
use dpu_abi::sizes::Mtu;
use hdl_testbench::Result;

use crate::rig::*;

/// How the engine ends `receive`, with fields that follow from its offset.
pub fn completion(Receive { tag, .. }: Receive) -> Received {
    let Message { length, immediate, has_immediate, is_write, failed, .. } =
        message(tag.handle, tag.offset);
    Received { tag, length, immediate, has_immediate, is_write, failed }
}

/// What the accelerator is to hear of a [`completion`].
pub fn message(handle: Handle, offset: u32) -> Message {
    let [has_immediate, is_write, failed] = [1, 2, 4].map(|bit| offset & bit != 0);
    Message {
        handle,
        offset,
        length: offset * 3,
        immediate: !offset,
        has_immediate,
        is_write,
        failed,
    }
}

fn refusal(Buffer { handle, offset, .. }: Buffer) -> Message {
    Message { length: 0, immediate: 0, offset, ..message(handle, 4) }
}

#[test]
fn a_bad_buffer_fails_and_never_reaches_the_engine() -> Result {
    let mut rig = Rig::new(1, 0.2)?;
    let (port, length) = (rig.ends.ports[2], WANTED[2]);
    let handle = rig.bind(2, 0, 1, Mtu::B256)?.handle;
    let (call, foreign) = (rig.admit(2, 1, 2, Mtu::B256)?, rig.bind(0, 2, 3, Mtu::B256)?);
    let ended = rig.bind(2, 3, 4, Mtu::B256)?.handle;
    rig.post(2, last(ended, 0), &[]);
    rig.bench.receive_one(rig.ends.released, PATIENCE)?;

    let outside = [(0, length + 1), (length, 1), (u32::MAX, 2), (1 << 24, 1), (1, u32::MAX)];
    let outside = outside.map(|(offset, capacity)| Buffer { handle, offset, capacity });
    let unfit = [call.handle, foreign.handle, ended, Handle { slot: 50, ..handle }];
    let unfit = unfit.map(|handle| Buffer { handle, offset: 8, capacity: 8 });
    for buffer in outside.into_iter().chain(unfit) {
        rig.bench.send(port.buffers, buffer);
        assert_eq!(rig.bench.receive_one(port.messages, PATIENCE)?, refusal(buffer));
    }
    assert_eq!(rig.count(Counter::WindowViolations)?, 5);
    assert_eq!(rig.count(Counter::VerbViolations)?, 4);

    rig.bench.send(port.buffers, Buffer { handle, offset: 0, capacity: length });
    let receive = rig.bench.receive_one(rig.ends.receives, PATIENCE)?;
    assert_eq!(
        (receive.address.get(), receive.capacity.get()),
        (window(2).base.into(), length.into())
    );
    assert_eq!(rig.bench.received(port.verdicts), 0);
    rig.expect_idle()
}

#[test]
fn a_port_that_ignores_its_messages_stalls_only_itself_and_loses_none() -> Result {
    const POSTS: u32 = 1500;
    let mut rig = Rig::new(2, 0.0)?;
    let (deaf, other) =
        (rig.bind(0, 0, 1, Mtu::B256)?.handle, rig.bind(3, 1, 2, Mtu::B256)?.handle);
    let port = rig.ends.ports[0];
    // Every third is refused, and so meets the engine's completions at the queue.
    let capacity = |offset: u32| if offset.is_multiple_of(3) { WANTED[0] + 1 } else { 1 };
    let buffer = |offset| Buffer { handle: deaf, offset, capacity: capacity(offset) };
    let serve = |rig: &mut Rig, cycles| {
        (0..cycles).try_for_each(|_| {
            let receives = rig.bench.take(rig.ends.receives);
            rig.bench.send_all(rig.ends.received, receives.into_iter().map(completion));
            rig.bench.step()
        })
    };
    rig.bench.set_backpressure(port.messages, 1.0);
    rig.bench.send_all(port.buffers, (0..POSTS).map(buffer));
    serve(&mut rig, 1000)?;
    assert_eq!(rig.bench.unsent(port.buffers), POSTS as usize - 512);
    rig.bench.send(rig.ends.ports[3].buffers, Buffer { handle: other, offset: 3, capacity: 9 });
    serve(&mut rig, 40)?;
    assert_eq!(rig.bench.take(rig.ends.ports[3].messages), [message(other, 3)]);

    rig.bench.set_backpressure(port.messages, 0.0);
    serve(&mut rig, 2000)?;
    let mut messages = rig.bench.take(port.messages);
    messages.sort_by_key(|message| message.offset);
    let expected = |at| if capacity(at) == 1 { message(deaf, at) } else { refusal(buffer(at)) };
    assert!(messages.into_iter().eq((0..POSTS).map(expected)));
    Ok(())
}
