//! `echo`, against a model of HVerb that checks its every verb.

use std::collections::{BTreeMap, VecDeque};

use dpu_abi::hverb::{
    Buffer, Claim, Handle, HverbIn, Message, Request, RequestKind, Segment, Verdict, Write, Written,
};
use dpu_abi::raap::Status;
use dpu_abi::sizes::{Mtu, PAGE_BYTES, Sizes};
use dpu_abi::sram::{MAX_ACCESS_BYTES, SramRead, SramReplies};
use dpu_echo::rtl;
use hdl_gen::packet::Beat;
use hdl_gen::prelude::*;
use hdl_testbench::{Bench, Options, Packet, Result, Sink, Source};

const SIZES: Sizes = Sizes { slots: 64, ..Sizes::DEFAULT };
const LANES: u16 = 8;
const PEER_BYTES: usize = 60_000;
const PATIENCE: u64 = 50_000;

/// What passes between a peer and the node.
#[derive(Clone, Debug, PartialEq)]
enum Verb {
    Send(Vec<u8>, Option<u32>),
    WriteWithImmediate(u32),
}

/// One handle, and its peer.
#[derive(Default)]
struct Qp {
    is_call: bool,
    buffers: VecDeque<Buffer>,
    /// What the peer will send as buffers allow, and what it has been sent.
    to_send: VecDeque<Verb>,
    heard: Vec<Verb>,
    memory: Vec<u8>,
    /// What a call has been given back.
    result: Vec<u8>,
    pages: usize,
    may_finish: bool,
    is_busy: bool,
    has_failed: bool,
    ending: Option<Status>,
}

struct Ends {
    requests: Source<Beat<Request>>,
    verdicts: Source<Verdict>,
    segments: Source<Beat<Segment>>,
    messages: Source<Message>,
    sram_data: Source<Beat<()>>,
    claims: Sink<Claim>,
    writes: Sink<Beat<Write>>,
    buffers: Sink<Buffer>,
    sram_reads: Sink<SramRead>,
}

struct Model {
    bench: Bench,
    ends: Ends,
    qps: BTreeMap<u16, Qp>,
    window: Vec<u8>,
}

impl Model {
    fn new(seed: u64, chance: f64) -> Result<Self> {
        let (mut bench, ends) = Bench::with_options(Options::seeded(seed), |io| {
            let (requests, arriving) = io.source::<Beat<Request>>("requests");
            let (verdicts, answers) = io.source::<Verdict>("verdicts");
            let (segments, fetched) = io.source::<Beat<Segment>>("segments");
            let (messages, received) = io.source::<Message>("messages");
            let (sram_data, data) = io.source::<Beat<()>>("sram_data");
            let written = io.source::<Written>("written").1;
            let hverb = HverbIn::new(arriving, answers, fetched, written)
                .with_window(received, SramReplies { data, written: false.constant() });
            let out = rtl::echo_core(&SIZES, hverb);
            out.sram.writes.into_flow();
            let (claims, writes) = (io.sink("claims", out.claims), io.sink("writes", out.writes));
            let buffers = io.sink("buffers", out.buffers);
            let sram_reads = io.sink("sram_reads", out.sram.reads);
            Ends {
                requests,
                verdicts,
                segments,
                messages,
                sram_data,
                claims,
                writes,
                buffers,
                sram_reads,
            }
        })?;
        bench.stall_all(chance);
        let window = vec![0; rtl::window_bytes(&SIZES) as usize];
        Ok(Self { bench, ends, qps: BTreeMap::new(), window })
    }

    fn admit(&mut self, slot: u16, kind: RequestKind, peer_bytes: usize) -> &mut Qp {
        let handle = Handle { slot, mtu: Mtu::ALL[usize::from(slot) % Mtu::ALL.len()] };
        let (input_length, output_capacity) = (peer_bytes as u32, peer_bytes as u32);
        let request = Request { handle, connection: slot, input_length, output_capacity, kind };
        let is_call = kind == RequestKind::Call;
        self.bench.send_packet(
            self.ends.requests,
            request,
            &[1; 150][..150 * usize::from(is_call)],
        );
        self.qps.insert(slot, Qp { is_call, memory: pattern(slot, peer_bytes), ..Qp::default() });
        self.qp(slot)
    }

    fn bind(&mut self, slot: u16) -> &mut Qp {
        self.admit(slot, RequestKind::BoundRc, PEER_BYTES)
    }

    fn qp(&mut self, slot: u16) -> &mut Qp {
        self.qps.get_mut(&slot).unwrap()
    }

    fn live(&mut self, handle: Handle) -> &mut Qp {
        let qp = self.qp(handle.slot);
        assert_eq!(qp.ending, None, "{handle:?} is used after its end");
        qp
    }

    #[track_caller]
    fn run_until(&mut self, is_done: impl Fn(&BTreeMap<u16, Qp>) -> bool) -> Result {
        let start = self.bench.cycle();
        while !is_done(&self.qps) {
            assert!(self.bench.cycle() - start < PATIENCE, "echo is stuck");
            self.step()?;
        }
        Ok(())
    }

    fn run(&mut self, cycles: u64) -> Result {
        (0..cycles).try_for_each(|_| self.step())
    }

    fn step(&mut self) -> Result {
        self.bench.step()?;
        for buffer in self.bench.take(self.ends.buffers) {
            self.live(buffer.handle).buffers.push_back(buffer);
        }
        self.deliver();
        self.bench.take(self.ends.claims).into_iter().for_each(|claim| self.judge(claim));
        for SramRead { address, length } in self.bench.take(self.ends.sram_reads) {
            assert!(usize::from(length) <= MAX_ACCESS_BYTES);
            let bytes = &self.window[address.get() as usize..][..length.into()];
            self.bench.send_packet(self.ends.sram_data, (), bytes);
        }
        self.bench.take_packets(self.ends.writes)?.into_iter().for_each(|write| self.post(write));
        Ok(())
    }

    /// Fills each buffer as soon as it is offered, which spoils one that is offered too early.
    fn deliver(&mut self) {
        for qp in self.qps.values_mut().filter(|qp| qp.has_failed || !qp.to_send.is_empty()) {
            let Some(Buffer { handle, offset, capacity }) = qp.buffers.pop_front() else {
                continue;
            };
            let failed = qp.has_failed;
            let (length, immediate, is_write) = match qp.to_send.pop_front() {
                Some(Verb::Send(bytes, immediate)) => {
                    let buffer = &mut self.window[offset as usize..][..capacity as usize];
                    buffer[..bytes.len()].copy_from_slice(&bytes);
                    (bytes.len() as u32, immediate, false)
                }
                Some(Verb::WriteWithImmediate(immediate)) => (100_000, Some(immediate), true),
                None => (0, None, false),
            };
            let (has_immediate, immediate) = (immediate.is_some(), immediate.unwrap_or(0xbad));
            let message =
                Message { handle, offset, length, immediate, has_immediate, is_write, failed };
            self.bench.send(self.ends.messages, message);
        }
    }

    fn judge(&mut self, claim: Claim) {
        let qp = self.live(claim.handle);
        // Room that a failed READ left unspent makes its connection busy.
        let is_busy = qp.is_busy || (qp.has_failed && qp.pages > 0);
        if !is_busy {
            qp.pages += usize::from(claim.write_pages);
            qp.may_finish |= claim.finish;
        }
        self.bench.send(self.ends.verdicts, if is_busy { Verdict::Busy } else { Verdict::Granted });
        if claim.read && !is_busy {
            self.fetch(claim);
        }
    }

    fn fetch(&mut self, Claim { handle, read_offset, read_length, label, .. }: Claim) {
        let qp = &self.qps[&handle.slot];
        let (start, mtu) = (read_offset as usize, handle.mtu.bytes());
        let end = start + usize::from(read_length);
        let whole = Segment {
            handle,
            offset: read_offset,
            length: read_length,
            ends_read: true,
            failed: true,
            label,
        };
        if qp.has_failed {
            return self.bench.send_packet(self.ends.segments, whole, &[]);
        }
        for offset in (start..end.max(start + 1)).step_by(mtu) {
            let bytes = &qp.memory[offset..end.min(offset + mtu)];
            let (length, ends_read) = (bytes.len() as u16, offset + mtu >= end);
            let segment = Segment {
                handle,
                offset: offset as u32,
                length,
                ends_read,
                failed: false,
                ..whole
            };
            self.bench.send_packet(self.ends.segments, segment, bytes);
        }
    }

    fn post(&mut self, Packet { head: write, last_head, bytes, .. }: Packet<Write>) {
        assert_eq!(write, last_head);
        let qp = self.live(write.handle);
        if qp.is_call {
            assert!(qp.has_failed || write.offset as usize == qp.result.len());
            assert!(qp.may_finish || !write.finish);
            let pages = bytes.len().div_ceil(PAGE_BYTES);
            qp.pages = qp.pages.checked_sub(pages).expect("a write without room");
            qp.result.extend(bytes);
            qp.ending = write.finish.then_some(write.status);
        } else if write.finish {
            assert!(bytes.is_empty() && qp.buffers.is_empty());
            qp.ending = Some(write.status);
        } else if write.status == Status::Ok {
            let pages = bytes.len().div_ceil(PAGE_BYTES).max(1);
            qp.pages = qp.pages.checked_sub(pages).expect("a write without room");
            if write.is_send {
                assert!(!write.more);
                qp.heard.push(Verb::Send(bytes, write.has_immediate.then_some(write.immediate)));
            } else {
                qp.memory[write.offset as usize..][..bytes.len()].copy_from_slice(&bytes);
                qp.heard.extend(
                    write.has_immediate.then_some(Verb::WriteWithImmediate(write.immediate)),
                );
            }
        }
    }
}

fn pattern(salt: u16, length: usize) -> Vec<u8> {
    (0..length).map(|at| (at * 7 + at / 251 + usize::from(salt) * 13) as u8).collect()
}

fn sends(salt: u16) -> Vec<Verb> {
    let send = |(length, count): (usize, u16)| {
        let immediate = (count % 2 == salt % 2).then_some(u32::from(salt) << 20 | u32::from(count));
        Verb::Send(pattern(salt + count, length), immediate)
    };
    [0, 1, 64, 4097, 65, 8192, 4096, 257, 0, 4095].into_iter().zip(0..).map(send).collect()
}

#[test]
fn the_rtl_passes_lint() -> Result {
    Model::new(0, 0.0)?.bench.lint()
}

#[test]
fn every_qp_gets_its_own_messages_back_in_order() -> Result {
    for (seed, chance) in [(1, 0.0), (2, 0.4)] {
        let mut model = Model::new(seed, chance)?;
        (0..LANES).for_each(|slot| model.bind(slot).to_send.extend(sends(slot)));
        model.run_until(|qps| {
            qps.values().all(|qp| qp.heard.len() == 10 && qp.buffers.len() == 4)
        })?;
        for (&slot, qp) in &model.qps {
            assert!(qp.heard == sends(slot) && qp.pages == 0, "slot {slot}");
        }
    }
    Ok(())
}

#[test]
fn a_write_with_immediate_copies_the_start_of_the_peers_buffer() -> Result {
    let mut model = Model::new(3, 0.3)?;
    let lengths = [0, 1, 256, 8191, 8192, 8193, 20_000, PEER_BYTES / 2];
    let verbs =
        |length: usize| [Verb::WriteWithImmediate(length as u32), Verb::Send(vec![5], None)];
    (0..).zip(lengths).for_each(|(slot, length)| model.bind(slot).to_send.extend(verbs(length)));
    model.run_until(|qps| qps.values().all(|qp| qp.heard.len() == 2))?;
    for ((&slot, qp), length) in model.qps.iter().zip(lengths) {
        let mut expected = pattern(slot, PEER_BYTES);
        expected.copy_within(..length, length);
        assert_eq!((&qp.heard[..], qp.pages), (&verbs(length)[..], 0));
        assert!(qp.memory == expected, "{length} bytes");
    }
    Ok(())
}

#[test]
fn a_copy_that_does_not_fit_is_skipped() -> Result {
    let mut model = Model::new(4, 0.2)?;
    let send = Verb::Send(vec![1, 2], None);
    for (slot, peer_bytes, length) in [(0, 0, 0), (1, 99, 50), (2, 99, 1 << 31)] {
        let verbs = [Verb::WriteWithImmediate(length), send.clone()];
        model.admit(slot, RequestKind::BoundRc, peer_bytes).to_send.extend(verbs);
    }
    model.run(500)?;
    assert!(model.qps.values().all(|qp| qp.heard == [send.clone()] && qp.buffers.len() == 4));
    Ok(())
}

#[test]
fn busy_connections_hold_up_no_other() -> Result {
    let mut model = Model::new(5, 0.1)?;
    (10..60).for_each(|slot| model.admit(slot, RequestKind::Call, 0).is_busy = slot < 59);
    for slot in 0..LANES {
        let qp = model.admit(slot, RequestKind::BoundUd, 0);
        qp.to_send.extend(sends(slot));
        qp.is_busy = slot != 7;
    }
    model.run_until(|qps| qps[&7].heard == sends(7) && qps[&59].ending.is_some())?;
    assert!(
        model.qps.values().all(|qp| !qp.is_busy || (qp.heard.is_empty() && qp.ending.is_none()))
    );

    model.qps.values_mut().for_each(|qp| qp.is_busy = false);
    model.run_until(|qps| qps.values().all(|qp| qp.heard.len() == 10 || qp.ending.is_some()))?;
    assert!((0..LANES).all(|slot| model.qps[&slot].heard == sends(slot)));
    assert!((10..60).all(|slot| model.qps[&slot].ending == Some(Status::Ok)));
    Ok(())
}

#[test]
fn calls_of_any_length_get_their_input_back_beside_a_qp_that_copies() -> Result {
    let mut model = Model::new(7, 0.2)?;
    model.bind(0).to_send.push_back(Verb::WriteWithImmediate(20_000));
    for (slot, length) in (1..).zip([0, 1, 257, 16_383, 16_384, 16_385, 70_000]) {
        model.admit(slot, RequestKind::Call, length);
    }
    model.run_until(|qps| qps.values().all(|qp| qp.ending.is_some() || !qp.heard.is_empty()))?;
    for qp in model.qps.values().filter(|qp| qp.is_call) {
        assert!(qp.result == qp.memory, "{} bytes", qp.memory.len());
        assert_eq!((qp.ending, qp.pages), (Some(Status::Ok), 0));
    }
    Ok(())
}

#[test]
fn a_qp_too_many_is_ended_and_a_failed_one_makes_way() -> Result {
    let mut model = Model::new(6, 0.2)?;
    for slot in 0..=LANES {
        model.bind(slot);
    }
    model.run(300)?;
    assert!(model.qps.iter().all(|(&slot, qp)| qp.ending.is_some() == (slot == LANES)));

    // Each round fails a QP at another point of its work.
    for round in 0..40 {
        let slot = round % LANES;
        let pair = [Verb::Send(vec![7; 300], None), Verb::WriteWithImmediate(9000)];
        model.qp(slot).to_send.extend(pair.iter().cycle().take(6).cloned());
        model.run(u64::from(round) * 11)?;
        model.qp(slot).has_failed = true;
        model.run_until(|qps| qps[&slot].ending.is_some())?;

        let send = Verb::Send(pattern(round, 100), Some(round.into()));
        model.bind(slot).to_send.push_back(send.clone());
        model.run_until(|qps| qps[&slot].heard == [send.clone()])?;
    }
    Ok(())
}
