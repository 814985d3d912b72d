//! A small engine on a bench.

use dpu_abi::counters::Counter;
use dpu_abi::engine::{Datagram, Datagrams, ReadData, Receive, Received, Retired, Tag, Verb, Work};
use dpu_abi::hverb::Handle;
use dpu_abi::registers::*;
use dpu_abi::rmt::Destination;
use dpu_abi::sizes::{Mtu, Sizes};
use dpu_roce::RoceIn;
use hdl_gen::packet::Beat;
use hdl_gen::prelude::*;
use hdl_testbench::{AxiLite, Bench, Input, Packet, Sink, Source};

use crate::frames::{Request, acknowledge};

const SIZES: Sizes =
    Sizes { queue_pairs: 16, replay_pages: 256, sram_bytes: 1 << 14, ..Sizes::DEFAULT };
pub const TIMEOUT: u32 = 50;
pub const POLICY: QpPolicy = QpPolicy {
    timeout: U::new(TIMEOUT as u128),
    mtu: Mtu::B256,
    retry_limit: U::new(3),
    rnr_retry_limit: U::new(7),
};
/// The QP that [`Rig::opened`] opens.
pub const QP: u32 = 0x123;

pub struct Rig {
    pub bench: Bench,
    pub rx: Source<Beat<()>>,
    pub tx: Sink<Beat<()>>,
    pub work: Source<Beat<Work>>,
    datagrams: Sink<Beat<Datagram>>,
    verdicts: Sink<bool>,
    pub read_data: Sink<Beat<ReadData>>,
    pub retired: Sink<Retired>,
    pub receives: Source<Receive>,
    pub received: Sink<Received>,
    pub urges: Source<u16>,
    pub csr: AxiLite,
    now: Input<u32>,
    time: u32,
}

impl Rig {
    pub fn new() -> Self {
        let (bench, (sources, sinks)) = Bench::new(|io| {
            let ((rx, frames), (work, posted)) = (io.source::<Beat<()>>("rx"), io.source("work"));
            let ((now, time), (csr, bus, csr_data)) = (io.input("now"), io.csr_bus("csr"));
            let ((receives, buffers), (_, from_host)) =
                (io.source("receives"), io.source::<Beat<()>>("from_host"));
            let (urges, urged) = io.source("urges");
            let (sram_user, connect_sram) = dpu_noc::sram::sram_feedback();
            let sram = dpu_noc::sram::shared_sram(&SIZES, vec![sram_user]).0.remove(0);
            let port_frames = [frames.fire() & frames.payload.last, false.constant()];
            let node = RoceIn {
                rx: frames.map_head(|()| Destination::Normal.constant()),
                turns_back: false,
                unordered_ports: 1,
                makes_atomics: false,
                port_frames,
                from_host,
                work: posted,
                receives: buffers,
                urges: urged,
                sram,
                now: time,
            };
            let out = dpu_roce::roce(&SIZES, node, bus);
            connect_sram(out.sram);
            csr_data.set(out.csr_data);
            io.sink::<Beat<()>>("to_host", out.to_host);
            let Datagrams { frames, is_good } = out.datagrams;
            let (tx, datagrams) =
                (io.sink("tx", out.tx.map_head(|_| ())), io.flow_sink("datagrams", frames));
            let ends = frames.valid & frames.payload.last;
            let is_due = (0..Datagrams::VERDICT_CYCLES).fold(ends, |it, _| it.delayed());
            assert(is_due | !is_good, "a verdict is out of step");
            let verdicts = io.flow_sink("verdicts", Flow::new(is_due, is_good));
            let datagrams = (datagrams, verdicts);
            let (read_data, retired) =
                (io.sink("read_data", out.read_data), io.sink("retired", out.retired));
            let received = io.flow_sink("received", out.received);
            ((rx, work, receives, urges, now, csr), (tx, datagrams, read_data, retired, received))
        })
        .unwrap();
        let ((rx, work, receives, urges, now, csr), (tx, datagrams, read_data, retired, received)) =
            (sources, sinks);
        let (datagrams, verdicts) = datagrams;
        // The time base wraps in every test that waits.
        let time = u32::MAX - TIMEOUT / 2;
        let mut rig = Self {
            bench,
            rx,
            tx,
            work,
            datagrams,
            verdicts,
            read_data,
            retired,
            receives,
            received,
            urges,
            csr,
            now,
            time,
        };
        rig.wait(0);
        let mac = U::new(0x0200_0000_0001);
        let network = Network { ip: 0xc000_0201, mac, enable: true, ..Network::DISABLED };
        rig.bench.write(csr, NETWORK, network).unwrap();
        rig
    }

    /// A rig on which [`QP`] is ready to send from `psn`.
    pub fn opened(psn: u32) -> Self {
        let mut rig = Self::new();
        rig.command(QpAction::Open, QP, psn, POLICY);
        rig
    }

    pub fn command(&mut self, action: QpAction, qp: u32, psn: u32, policy: QpPolicy) -> QpStatus {
        self.order(QpCommand { action, policy, ..opening(qp, psn) })
    }

    pub fn order(&mut self, command: QpCommand) -> QpStatus {
        self.bench.command(self.csr, QUEUE_PAIR, command, 1000).unwrap()
    }

    pub fn status(&mut self) -> QpStatus {
        self.command(QpAction::Query, QP, 0, POLICY)
    }

    pub fn count(&mut self, counter: Counter) -> u64 {
        self.bench.read(self.csr, counter.register()).unwrap()
    }

    /// Runs until all input is taken and nothing more comes out.
    pub fn settle(&mut self) {
        self.bench.flush(self.rx, 100_000).unwrap();
        self.bench.flush(self.work, 100_000).unwrap();
        let outputs = |rig: &Self| {
            let beats = rig.bench.received(rig.tx) + rig.bench.received(rig.read_data);
            beats + rig.bench.received(rig.datagrams) + rig.bench.received(rig.retired)
        };
        let mut before = usize::MAX;
        while before != outputs(self) {
            before = outputs(self);
            self.bench.run(200).unwrap();
        }
    }

    pub fn wait(&mut self, ticks: u32) {
        self.time = self.time.wrapping_add(ticks);
        self.bench.set(self.now, self.time);
        self.settle();
    }

    pub fn receive(&mut self, frame: &[u8]) {
        self.bench.send_packet(self.rx, (), frame);
    }

    pub fn answer(&mut self, psn: u32, syndrome: u8) {
        self.receive(&acknowledge(QP, psn, syndrome));
    }

    pub fn ack(&mut self, psn: u32) {
        self.answer(psn, 0x1f);
    }

    pub fn post(&mut self, work: Work, payload: &[u8]) {
        self.bench.send_packet(self.work, work, payload);
    }

    pub fn write(&mut self, id: u32, payload: &[u8]) {
        self.post(work(QP, Verb::Write, id, payload.len()), payload);
    }

    pub fn read(&mut self, id: u32, length: usize) {
        self.post(work(QP, Verb::Read, id, length), &[]);
    }

    pub fn sent_frames(&mut self) -> Vec<Vec<u8>> {
        self.settle();
        self.bench.take_packets(self.tx).unwrap().into_iter().map(|frame| frame.bytes).collect()
    }

    pub fn sent(&mut self) -> Vec<Request> {
        self.sent_frames().iter().map(|frame| Request::parse(frame)).collect()
    }

    pub fn sent_psns(&mut self) -> Vec<u32> {
        self.sent().iter().map(|request| request.psn).collect()
    }

    /// The head and the payload of each datagram that was found good.
    pub fn datagrams(&mut self) -> Vec<(Datagram, Vec<u8>)> {
        self.settle();
        let frames = self.bench.take_packets(self.datagrams).unwrap();
        let judged = frames.into_iter().zip(self.bench.take(self.verdicts));
        let good = judged.filter(|(_, is_good)| *is_good).map(|(frame, _)| {
            let payload = &frame.bytes[Datagrams::PAYLOAD_OFFSET..];
            (frame.last_head, payload[..frame.last_head.length.into()].to_vec())
        });
        good.collect()
    }

    pub fn delivered(&mut self) -> Vec<Packet<ReadData>> {
        self.settle();
        self.bench.take_packets(self.read_data).unwrap()
    }

    /// The id of each piece of work that has ended, and whether it failed.
    pub fn ended(&mut self) -> Vec<(u32, bool)> {
        self.settle();
        self.bench.take(self.retired).iter().map(|work| (work.tag.offset, work.failed)).collect()
    }

    /// Checks that every frame has met one fate, and that no timer runs.
    pub fn assert_idle(&mut self) {
        self.settle();
        let fates = Counter::frame_fates();
        assert_eq!(fates.map(|fate| self.count(fate)).sum::<u64>(), self.count(Counter::RxFrames));
        assert!(!self.bench.read(self.csr, NEXT_DEADLINE).unwrap().armed);
    }
}

/// Opens `qp` with `psn` as its first in both directions.
pub fn opening(qp: u32, psn: u32) -> QpCommand {
    let path = QpPath {
        number: U::new(qp.into()),
        peer_ip: 0xc000_0202,
        peer_mac: U::new(0x0200_0000_0002),
        peer_qp: U::new((qp + 0x1000).into()),
        is_datagram: false,
        qkey: 0x1111_1111,
    };
    let responder = ResponderPolicy { domain: 0, rnr_timer: U::new(12), has_receives: false };
    let psn = U::new(psn.into());
    QpCommand {
        action: QpAction::Open,
        path,
        send_psn: psn,
        policy: POLICY,
        responder,
        recv_psn: psn,
    }
}

/// Work whose every field follows from `id`.
pub fn work(qp: u32, verb: Verb, id: u32, length: usize) -> Work {
    let handle = Handle { slot: id as u16, mtu: Mtu::B256 };
    Work {
        qp: (qp % SIZES.queue_pairs) as u16,
        verb,
        address: address(id),
        rkey: 0xabc0_0000 + id,
        length: length as u16,
        immediate: !id,
        starts_send: true,
        ends_send: true,
        wants_ack: id.is_multiple_of(2),
        tag: Tag { port: U::wrapping(id.into()), handle, offset: id, notify: false },
    }
}

/// Unaligned, and so close to a multiple of 2^32 that a resumed READ carries into the upper half.
pub fn address(id: u32) -> u64 {
    (u64::from(id) << 32) + 0xffff_ff81
}
