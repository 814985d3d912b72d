//! The channels between the core and the NoC: what is checked on them, and what is still owed.

use dpu_abi::hverb::{ClaimSig, HandleSig, HverbIn, HverbOut, WriteSig};
use dpu_abi::memory::{MemoryReplies, MemoryRequests};
use hdl_gen::packet::{BeatSig, Packets, byte_count};
use hdl_gen::prelude::*;

use super::holdings::Holdings;
use crate::parts::breaks_handshake;

/// What is remembered of a claim until its verdict.
#[derive(Clone, Copy, Signal)]
pub struct Errand {
    pub entry: UInt,
    pub read: Bool,
    pub finish: Bool,
    pub hands_back: Bool,
}

impl Errand {
    pub fn zeros(handles: usize) -> Self {
        let no = false.constant();
        Self { entry: uint(handles, 0), read: no, finish: no, hands_back: no }
    }
}

/// For the SRAM and for the memory, if the core has them: whether a read, and a write, is answered.
pub struct Replies {
    sram: Option<[Bool; 2]>,
    memory: Option<[Bool; 2]>,
}

pub struct Channels<'a> {
    holdings: &'a Holdings,
    is_down: Bool,
    faults: Vec<Bool>,
    /// Something of the core's is on its way to the NoC, or back.
    pending: Vec<Bool>,
}

impl<'a> Channels<'a> {
    pub fn new(holdings: &'a Holdings, is_down: Bool) -> Self {
        Self { holdings, is_down, faults: Vec::new(), pending: Vec::new() }
    }

    pub fn has_fault(&self) -> Bool {
        any(self.faults.iter().copied())
    }

    pub fn is_quiet(&self) -> Bool {
        !any(self.pending.iter().copied()).delayed()
    }

    /// Whether some of `asks` have not been `answered`, which a recovery must wait for.
    #[named]
    pub fn owe(&mut self, asks: Bool, answered: Bool) -> Bool {
        let is_owed =
            Occupancy::new(u16::MAX.into()).track(asks.delayed(), answered.delayed()).count.any();
        self.pending.push(is_owed);
        is_owed
    }

    /// Discards the answers of the SRAM and the memory during a recovery. After one, it discards the
    /// messages for handles that are gone, as their buffers return only when their QPs close.
    #[named]
    pub fn hand_over(&self, mut hverb: HverbIn, has_window: bool) -> (HverbIn, Replies) {
        let is_up = !self.is_down;
        let ends = |fires: Bool, last: Bool| fires & last;
        let sram = [ends(hverb.sram.data.fire(), hverb.sram.data.payload.last), hverb.sram.written];
        if has_window {
            let has_recovered = reg(false);
            has_recovered.set_when(self.is_down, true);
            let is_held = self.holdings.find(hverb.messages.payload.handle).any();
            let messages = hverb.messages.filter(is_up & (is_held | !has_recovered));
            hverb.messages = reset_when(self.is_down, || messages.cut());
            hverb.sram.data = hverb.sram.data.filter(is_up);
        }
        let memory = hverb.memory.as_ref();
        let memory =
            memory.map(|it| [ends(it.data.fire(), it.data.payload.last), it.written.fire()]);
        hverb.memory = hverb.memory.map(|MemoryReplies { data, written }| MemoryReplies {
            data: data.filter(is_up),
            written: written.filter(is_up),
        });
        (hverb, Replies { sram: has_window.then_some(sram), memory })
    }

    /// Watches the core's buffers, and its accesses to the SRAM and the memory.
    #[named]
    pub fn take_over(&mut self, mut posts: HverbOut, replies: Replies) -> HverbOut {
        if let Some(answers) = replies.sram {
            let buffers = self.screen(posts.buffers, |buffers| buffers.payload.handle);
            posts.buffers = buffers.map(|(buffer, _)| buffer).cut();
            (posts.sram.reads, posts.sram.writes) =
                self.accesses(posts.sram.reads, posts.sram.writes, answers);
        }
        if let Some(answers) = replies.memory {
            posts.memory = posts.memory.map(|MemoryRequests { reads, writes }| {
                let (reads, writes) = self.accesses(reads, writes, answers);
                MemoryRequests { reads, writes }
            });
        }
        posts
    }

    #[named]
    fn accesses<R: Signal>(
        &mut self,
        reads: Stream<R>,
        writes: Packets<UInt>,
        [is_read, is_written]: [Bool; 2],
    ) -> (Stream<R>, Packets<UInt>) {
        let reads = self.steady(reads).pass_when(!self.is_down);
        self.owe(reads.fire(), is_read);
        let (address, writes) = (writes.payload.head.zeroed(), self.steady(writes));
        let writes = self.seal(writes, address);
        self.owe(writes.fire() & writes.payload.last, is_written);
        (reads.cut(), writes)
    }

    /// Passes the claims of handles that the core holds.
    #[named]
    pub fn screen_claims(&mut self, claims: Stream<ClaimSig>) -> Stream<(ClaimSig, Errand)> {
        self.screen(claims, |claims| claims.payload.handle).map(|(claim, entry)| {
            let ClaimSig { read, finish, hands_back, .. } = claim;
            (claim, Errand { entry, read, finish, hands_back })
        })
    }

    /// The same for WRITEs. A final one without its page would never reach the client.
    #[named]
    pub fn screen_writes(&mut self, writes: Packets<WriteSig>) -> Packets<WriteSig> {
        let checked = self.screen(writes, |it| it.at_first_beat(it.payload.head.handle));
        let (beat, entry) = checked.payload;
        let writes = checked.with(beat);
        let is_reply = reset_when(self.is_down, || writes.at_first_beat(beat.head.is_reply));
        let finishes = beat.last & beat.head.finish;
        let lacks_page = finishes & !is_reply & !self.holdings.may_finish(entry);
        self.faults.push((writes.valid & lacks_page).delayed());
        let writes = writes.pass_when(!lacks_page);
        self.holdings.release(Flow::new(writes.fire() & finishes, entry).stage());
        writes
    }

    /// Ends a packet that a fault has cut short, with one more byte, which has `head`. Latency 1.
    #[named]
    pub fn seal<H: Signal>(&mut self, packets: Packets<H>, head: H) -> Packets<H> {
        let (is_inside, beat) = (reg(false), packets.payload);
        let ending = BeatSig { head, bytes: byte_count(1), last: true.constant(), ..beat };
        let offer = self.is_down.select((is_inside, ending), (packets.valid, beat));
        let sealed = Stream::new(offer.0, offer.1);
        packets.ready.set(sealed.ready & !self.is_down);
        is_inside.set_when(sealed.fire(), !sealed.payload.last);
        let sealed = sealed.cut();
        self.pending.push(is_inside | sealed.valid);
        sealed
    }

    /// Gives each verb the entry of its `handle`, and holds back one that has none. Latency 2.
    #[named]
    fn screen<T: Signal>(
        &mut self,
        verbs: Stream<T>,
        handle: impl FnOnce(&Stream<T>) -> HandleSig,
    ) -> Stream<(T, UInt)> {
        let verbs = self.steady(verbs);
        let found = reset_when(self.is_down, || {
            let entry = self.holdings.find(handle(&verbs));
            verbs.map(|verb| (verb, entry, entry.any())).stage()
        });
        let (verb, entry, is_held) = found.payload;
        self.holdings.touch(Flow::new(found.valid, entry));
        self.faults.push((found.valid & !is_held).delayed());
        found.pass_when(is_held & !self.is_down).with((verb, entry))
    }

    /// Checks the handshake of `stream`. Latency 1.
    #[named]
    fn steady<T: Signal>(&mut self, stream: Stream<T>) -> Stream<T> {
        reset_when(self.is_down, || {
            let offer = Flow::new(stream.valid, stream.payload);
            self.faults.push(breaks_handshake(offer, stream.ready, true.constant()));
            stream.cut()
        })
    }
}
