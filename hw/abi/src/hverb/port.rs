//! The channels between an accelerator and the NoC. More may be added.

use hdl_gen::packet::{Beat, Packets};
use hdl_gen::prelude::*;

use super::{
    AtomicSig, Buffer, BufferSig, ClaimSig, HandleSig, Message, MessageSig, RequestSig, SegmentSig,
    Verdict, WriteSig, WrittenSig,
};
use crate::chain::Links;
use crate::memory::{MemoryReplies, MemoryRequests};
use crate::regions::{RegionReplies, RegionRequests, RegionUser, idle};
use crate::sram::{SramRead, SramReadSig, SramReplies, SramRequests};

/// What an accelerator receives from the NoC.
#[derive(Interface)]
#[non_exhaustive]
pub struct HverbIn {
    pub requests: Packets<RequestSig>,
    pub verdicts: Stream<Enum<Verdict>>,
    pub segments: Packets<SegmentSig>,
    pub written: Stream<WrittenSig>,
    pub messages: Stream<MessageSig>,
    pub sram: SramReplies,
    /// Only for an accelerator that has a window of memory.
    pub memory: Option<MemoryReplies>,
    /// Only for an accelerator that uses regions.
    pub regions: Option<RegionReplies>,
    /// Only for the one that serves them.
    #[doc(hidden)]
    pub region_users: Vec<RegionUser>,
    /// The node's time in ticks of 256 cycles: 32 bits, which wrap around. It may jump ahead.
    pub now: UInt,
    /// Only for a chain and its steps.
    #[doc(hidden)]
    pub links: Links,
}

impl HverbIn {
    /// A port on which no message arrives, nothing comes from the SRAM, and time stands still.
    #[track_caller]
    pub fn new(
        requests: Packets<RequestSig>,
        verdicts: Stream<Enum<Verdict>>,
        segments: Packets<SegmentSig>,
        written: Stream<WrittenSig>,
    ) -> Self {
        let sram = SramReplies { data: idle::<Beat<()>>(), written: false.constant() };
        Self {
            requests,
            verdicts,
            segments,
            written,
            messages: idle::<Message>(),
            sram,
            memory: None,
            regions: None,
            region_users: Vec::new(),
            now: u32::zeros(),
            links: Links::default(),
        }
    }

    /// The same port, with a time base.
    #[must_use]
    pub fn with_time(self, now: UInt) -> Self {
        Self { now, ..self }
    }

    /// The same port, with the answers that an accelerator with an SRAM window gets.
    #[must_use]
    pub fn with_window(self, messages: Stream<MessageSig>, sram: SramReplies) -> Self {
        Self { messages, sram, ..self }
    }

    /// The same port, with the answers that an accelerator with a window of memory gets.
    #[must_use]
    pub fn with_memory(self, memory: MemoryReplies) -> Self {
        Self { memory: Some(memory), ..self }
    }

    /// The same port, whose channels need no consumer: one that gets none discards what it carries.
    /// `Accelerator::build` is given such a port. A `#[module]` that takes a whole one calls this.
    #[must_use]
    #[track_caller]
    pub fn ignorable(self) -> Self {
        Self {
            requests: ignorable(self.requests),
            verdicts: ignorable(self.verdicts),
            segments: ignorable(self.segments),
            written: ignorable(self.written),
            messages: ignorable(self.messages),
            sram: SramReplies { data: ignorable(self.sram.data), ..self.sram },
            memory: self.memory.map(|MemoryReplies { data, written }| MemoryReplies {
                data: ignorable(data),
                written: ignorable(written),
            }),
            regions: self.regions.map(|RegionReplies { outcomes, demands }| RegionReplies {
                outcomes: ignorable(outcomes),
                demands: ignorable(demands),
            }),
            region_users: self.region_users,
            now: self.now,
            links: self.links,
        }
    }
}

/// What an accelerator posts to the NoC. `buffers` and `sram` need an SRAM window.
#[derive(Interface)]
#[non_exhaustive]
pub struct HverbOut {
    pub claims: Stream<ClaimSig>,
    pub writes: Packets<WriteSig>,
    pub buffers: Stream<BufferSig>,
    /// Addresses count from the start of the window. An access that is too long or not wholly
    /// inside it is answered like any other, but writes nothing, or reads as zeros.
    pub sram: SramRequests,
    /// Only for an accelerator that has a window of memory.
    pub memory: Option<MemoryRequests>,
    /// Only for an accelerator that uses regions.
    pub regions: Option<RegionRequests>,
    /// Only for the one that serves them.
    #[doc(hidden)]
    pub region_users: Vec<RegionReplies>,
    /// Only for an accelerator that makes atomics: one for each claim that is one, in their order.
    pub atomics: Option<Stream<AtomicSig>>,
    /// Only for an accelerator that recalls requests: calls that it holds, and has been given all of.
    /// Each is delivered once more, so the accelerator need not store the body of one that must wait.
    pub recalls: Option<Stream<HandleSig>>,
    /// Holds while the accelerator can serve nobody else until the clients that it waits for answer.
    /// If others wait for it meanwhile, the node gives a silent client up early.
    pub is_blocked: Bool,
    /// Only for a chain and its steps.
    #[doc(hidden)]
    pub links: Links,
}

impl HverbOut {
    /// The two channels that it takes to answer a request. The others are idle.
    #[track_caller]
    pub fn new(claims: Stream<ClaimSig>, writes: Packets<WriteSig>) -> Self {
        let sram = SramRequests { reads: idle::<SramRead>(), writes: idle::<Beat<U<24>>>() };
        let (buffers, is_blocked) = (idle::<Buffer>(), false.constant());
        Self {
            claims,
            writes,
            buffers,
            sram,
            memory: None,
            regions: None,
            region_users: Vec::new(),
            atomics: None,
            recalls: None,
            is_blocked,
            links: Links::default(),
        }
    }

    /// Also tells when it [is blocked](Self::is_blocked). A guard does that for its core.
    #[must_use]
    pub fn blocked_when(self, is_blocked: Bool) -> Self {
        Self { is_blocked, ..self }
    }

    /// Also posts receives.
    #[must_use]
    pub fn with_buffers(self, buffers: Stream<BufferSig>) -> Self {
        Self { buffers, ..self }
    }

    /// Also uses its window of memory.
    #[must_use]
    pub fn with_memory(self, memory: MemoryRequests) -> Self {
        Self { memory: Some(memory), ..self }
    }

    /// Also uses regions.
    #[must_use]
    pub fn with_regions(self, regions: RegionRequests) -> Self {
        Self { regions: Some(regions), ..self }
    }

    /// Also makes [atomics](Self::atomics).
    #[must_use]
    pub fn with_atomics(self, atomics: Stream<AtomicSig>) -> Self {
        Self { atomics: Some(atomics), ..self }
    }

    /// Also [recalls](Self::recalls) requests.
    #[must_use]
    pub fn with_recalls(self, recalls: Stream<HandleSig>) -> Self {
        Self { recalls: Some(recalls), ..self }
    }

    /// Also reads its window.
    #[must_use]
    pub fn with_sram_reads(self, reads: Stream<SramReadSig>) -> Self {
        Self { sram: SramRequests { reads, ..self.sram }, ..self }
    }

    /// Also writes its window. Each packet's head is its offset, 24 bits wide.
    #[must_use]
    pub fn with_sram_writes(self, writes: Packets<UInt>) -> Self {
        Self { sram: SramRequests { writes, ..self.sram }, ..self }
    }
}

/// `stream`, ready unless a consumer says otherwise.
#[track_caller]
fn ignorable<T: Signal>(stream: Stream<T>) -> Stream<T> {
    let ready = wire(true);
    stream.ready.set(ready);
    Stream { ready, ..stream }
}
