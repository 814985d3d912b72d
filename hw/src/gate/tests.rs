//! The gate under Verilator.

use dpu_abi::counters::Counter;
use dpu_abi::engine::{Datagram, Datagrams};
use dpu_abi::hverb::{Handle, Request, RequestKind};
use dpu_abi::raap::{MAX_BODY_BYTES, RemoteBuffer, RequestHeader, Status, VERSION};
use dpu_abi::registers::{
    BIND, BUSY_SLOTS, BindCommand, RESET_SLOT, WHITELIST, WhitelistCommand, WhitelistEntry,
};
use dpu_abi::sizes::{Mtu, Sizes};
use dpu_noc::sharing::Addressed;
use dpu_noc::{Admitted, Refusal};
use hdl_gen::packet::Beat;
use hdl_gen::prelude::*;
use hdl_testbench::{AxiLite, Bench, Options, Result, Sink, Source};

const SIZES: Sizes = Sizes { queue_pairs: 8, slots: 256, ..Sizes::DEFAULT };
const ACCELERATORS: usize = 3;
const PATIENCE: u64 = 5000;
const CONNECTION: u16 = 5;
/// It may call accelerators 0 and 1, and one that the node does not have.
const CLIENT: WhitelistEntry = WhitelistEntry {
    token: 0x0123_4567_89ab_cdef,
    source_ip: 0xc000_0202,
    accelerators: 0b1011,
    first_slot: 20,
    credits: 220,
    receipts_address: 0x7_ffff_fff8,
    receipts_rkey: 0x77,
    source_qp: U::new(0x123),
    mtu: Mtu::B1024,
};
const FATES: [Counter; 6] = [
    Counter::Requests,
    Counter::WhitelistDrops,
    Counter::RuntRequests,
    Counter::CreditDrops,
    Counter::DuplicateRequests,
    Counter::BusySlotDrops,
];

/// A frame's head, and whether it passes the engine's checks.
#[derive(Bundle, Clone, Copy)]
struct Judged {
    datagram: Datagram,
    is_good: bool,
}

struct Rig {
    bench: Bench,
    ends: Ends,
}

struct Ends {
    datagrams: Source<Beat<Judged>>,
    repeats: Source<Addressed<Handle>>,
    released: Source<u16>,
    admitted: Sink<Admitted>,
    refused: Sink<Refusal>,
    requests: Vec<Sink<Beat<Request>>>,
    cpu: AxiLite,
}

impl Rig {
    fn new(chance: f64) -> Result<Self> {
        let (mut bench, (ends, ready)) = Bench::with_options(Options::seeded(1), |io| {
            let (datagrams, arriving) = io.flow_source::<Beat<Judged>>("datagrams");
            let good_ends = arriving.filter(arriving.payload.last & arriving.payload.head.is_good);
            let arriving = Datagrams {
                frames: arriving.map(|beat| beat.with_head(beat.head.datagram)),
                is_good: good_ends.delayed_by(Datagrams::VERDICT_CYCLES).valid,
            };
            let (repeats, again) = io.source::<Addressed<Handle>>("repeats");
            let (released, releases) = io.flow_source::<u16>("released");
            let (cpu, bus, read_data) = io.csr_bus("cpu");
            let out = super::gate(&SIZES, ACCELERATORS, arriving, releases, again, bus);
            read_data.set(out.read_data);
            let requests = out.requests.into_iter().enumerate();
            let requests = requests.map(|(i, it)| io.sink(&format!("requests_{i}"), it)).collect();
            let admitted = io.flow_sink("admitted", out.admitted);
            let refused = io.sink("refused", out.refused);
            let ends = Ends { datagrams, repeats, released, admitted, refused, requests, cpu };
            (ends, io.output::<bool>("ready", out.ready))
        })?;
        bench.run_until(PATIENCE, |bench| bench.get(ready))?;
        bench.stall_all(chance);
        let mut rig = Self { bench, ends };
        rig.whitelist(CONNECTION.into(), CLIENT)?;
        Ok(rig)
    }

    fn whitelist(&mut self, connection: u32, entry: WhitelistEntry) -> Result {
        let command = WhitelistCommand { connection, entry };
        self.bench.command(self.ends.cpu, WHITELIST, command, PATIENCE)
    }

    fn send_bytes(&mut self, bytes: &[u8]) {
        self.send_frame(&frame_of(bytes), bytes.len(), true);
    }

    fn send_frame(&mut self, frame: &[u8], length: usize, is_good: bool) {
        let WhitelistEntry { source_ip, source_qp, .. } = CLIENT;
        let datagram = Datagram { source_ip, source_qp, length: length as u16 };
        self.bench.send_packet(self.ends.datagrams, Judged { datagram, is_good }, frame);
    }

    fn send(&mut self, header: RequestHeader, body: &[u8]) {
        self.send_bytes(&[&header.to_bytes(), body].concat());
    }

    fn release(&mut self, credit: u16) -> Result {
        self.bench.send(self.ends.released, handle(credit).slot);
        self.bench.flush(self.ends.released, PATIENCE)
    }

    /// Whether the binding is carried out.
    fn bind(&mut self, command: BindCommand) -> Result<bool> {
        Ok(!self.bench.command(self.ends.cpu, BIND, command, PATIENCE)?)
    }

    fn counts(&mut self, counters: &[Counter]) -> Result<Vec<u64>> {
        counters.iter().map(|it| self.bench.read(self.ends.cpu, it.register())).collect()
    }

    fn fates(&mut self) -> Result<Vec<u64>> {
        self.counts(&FATES)
    }

    /// The one counter that rises for the datagram that `send` sends.
    #[track_caller]
    fn fate(&mut self, send: impl FnOnce(&mut Self)) -> Result<Counter> {
        let before = self.fates()?;
        send(self);
        self.bench.run(100)?;
        let after = self.fates()?;
        assert_eq!(after.iter().sum::<u64>(), before.iter().sum::<u64>() + 1);
        Ok(FATES[(0..FATES.len()).find(|&i| after[i] > before[i]).unwrap()])
    }

    fn fate_of(&mut self, header: RequestHeader) -> Result<Counter> {
        self.fate(|rig| rig.send(header, &[9; 100]))
    }
}

fn frame_of(payload: &[u8]) -> Vec<u8> {
    [&[0xa5; Datagrams::PAYLOAD_OFFSET], payload, &[0xc5; 4]].concat()
}

fn header(credit: u16, sequence: u32) -> RequestHeader {
    let buffer = |n: u32| RemoteBuffer { address: u64::MAX / u64::from(n), rkey: n, length: n + 1 };
    RequestHeader {
        version: VERSION,
        connection: CONNECTION,
        credit,
        sequence,
        token: CLIENT.token,
        input: buffer(1000 + u32::from(credit)),
        output: buffer(2000 + u32::from(credit)),
        ..RequestHeader::default()
    }
}

fn handle(credit: u16) -> Handle {
    Handle { slot: CLIENT.first_slot + credit, mtu: CLIENT.mtu }
}

fn binding(slot: u16) -> BindCommand {
    let rkey = 0x5000 + u32::from(slot);
    BindCommand {
        slot,
        connection: slot % 5,
        peer_buffer: RemoteBuffer { address: u64::MAX / u64::from(rkey), rkey, length: 3 * rkey },
        accelerator: 2,
        mtu: Mtu::ALL[usize::from(slot % 4)],
        is_datagram: slot.is_multiple_of(3),
    }
}

fn body(length: u16) -> Vec<u8> {
    (0..length).map(|index| (index * 7 + length) as u8 | 1).collect()
}

#[test]
fn the_rtl_passes_lint() -> Result {
    Rig::new(0.0)?.bench.lint()
}

#[test]
fn a_body_of_every_length_arrives_once_however_often_it_is_sent() -> Result {
    let mut rig = Rig::new(0.3)?;
    let credits = 0..=MAX_BODY_BYTES as u16;
    for sequence in 0..3 {
        for credit in credits.clone() {
            let header =
                RequestHeader { accelerator: credit as u8 % 2, ..header(credit, sequence) };
            rig.send(header, &body(credit));
            rig.send(header, &[0xee; MAX_BODY_BYTES]);
        }
        for credit in credits.clone() {
            let (port, sent) = (usize::from(credit % 2), header(credit, sequence));
            let request = rig.bench.receive_packet(rig.ends.requests[port], PATIENCE)?;
            let (handle, connection) = (handle(credit), CONNECTION);
            let (input_length, output_capacity) = (sent.input.length, sent.output.length);
            let kind = RequestKind::Call;
            let head = Request { handle, connection, input_length, output_capacity, kind };
            assert_eq!(
                (request.head, request.last_head, request.bytes),
                (head, head, body(credit))
            );
            let admitted = Admitted {
                handle,
                port: U::new(port as u128),
                connection,
                credit: U::new(credit.into()),
                input: sent.input,
                output: sent.output,
                receipt_address: CLIENT.receipts_address + 8 * u64::from(credit),
                receipt_rkey: CLIENT.receipts_rkey,
                turn: sequence % 2 == 0,
                kind,
            };
            assert_eq!(rig.bench.receive_one(rig.ends.admitted, 0)?, admitted);
            rig.release(credit)?;
        }
    }
    rig.bench.run(100)?;
    assert_eq!(rig.fates()?, [603, 0, 0, 0, 603, 0]);
    assert_eq!(rig.bench.read(rig.ends.cpu, BUSY_SLOTS)?, 0);
    Ok(())
}

#[test]
fn zeros_follow_a_body() -> Result {
    let mut rig = Rig::new(0.0)?;
    rig.send(header(0, 0), &[0xff; 11]);
    let beat = rig.bench.receive_one(rig.ends.requests[0], 30)?;
    assert_eq!((&beat.data[..11], &beat.data[11..]), (&[0xff; 11][..], &[0; 53][..]));
    Ok(())
}

#[test]
fn a_stranger_is_counted_and_changes_nothing() -> Result {
    let mut rig = Rig::new(0.2)?;
    let good = header(0, 0);
    for header in [
        RequestHeader { token: good.token ^ 1 << 63, ..good },
        RequestHeader { connection: CONNECTION + 1, ..good },
        RequestHeader { connection: CONNECTION + SIZES.queue_pairs as u16, ..good },
        RequestHeader { accelerator: 2, ..good },
        RequestHeader { accelerator: 3, ..good },
        RequestHeader { accelerator: 32, ..good },
        RequestHeader { token: 0, version: 9, ..good },
    ] {
        assert_eq!(rig.fate_of(header)?, Counter::WhitelistDrops, "{header:?}");
    }
    for entry in [
        WhitelistEntry { source_ip: CLIENT.source_ip + 1, ..CLIENT },
        WhitelistEntry { source_qp: U::new(0x124), ..CLIENT },
        WhitelistEntry { credits: 0, ..CLIENT },
    ] {
        rig.whitelist(CONNECTION.into(), entry)?;
        assert_eq!(rig.fate_of(good)?, Counter::WhitelistDrops);
    }
    rig.whitelist(u32::from(CONNECTION) + SIZES.queue_pairs, CLIENT)?;
    assert_eq!(rig.fate_of(good)?, Counter::WhitelistDrops);
    assert_eq!(rig.counts(&Counter::WHITELIST_CAUSES)?, [2, 2, 1, 1, 2, 3]);

    rig.whitelist(CONNECTION.into(), CLIENT)?;
    for length in [0, 23] {
        let fate = rig.fate(|rig| rig.send_bytes(&good.to_bytes()[..length]))?;
        assert_eq!(fate, Counter::RuntRequests);
    }
    assert_eq!(rig.fate_of(header(CLIENT.credits, 0))?, Counter::CreditDrops);
    rig.whitelist(CONNECTION.into(), WhitelistEntry { credits: 1000, ..CLIENT })?;
    assert_eq!(rig.fate_of(header(236, 0))?, Counter::CreditDrops, "the node has no such slot");

    assert_eq!(rig.bench.received(rig.ends.admitted) + rig.bench.received(rig.ends.refused), 0);
    assert_eq!(rig.fate_of(good)?, Counter::Requests);
    Ok(())
}

#[test]
fn a_slot_takes_only_its_next_sequence_number_and_only_when_free() -> Result {
    let mut rig = Rig::new(0.2)?;
    let reset = |rig: &mut Rig| rig.bench.command(rig.ends.cpu, RESET_SLOT, handle(3).slot, 100);
    assert_eq!(rig.fate_of(header(3, 1))?, Counter::DuplicateRequests);
    assert_eq!(rig.fate_of(header(3, 0))?, Counter::Requests);
    assert_eq!(rig.fate_of(header(3, 1))?, Counter::BusySlotDrops);
    assert_eq!(rig.bench.read(rig.ends.cpu, BUSY_SLOTS)?, 1);
    assert!(reset(&mut rig)?, "it is busy");
    rig.release(3)?;
    assert_eq!(rig.fate_of(header(3, 0))?, Counter::DuplicateRequests);
    assert!(!reset(&mut rig)?);
    assert_eq!(rig.fate_of(header(3, 0))?, Counter::Requests);
    let turns: Vec<_> = rig.bench.take(rig.ends.admitted).iter().map(|it| it.turn).collect();
    assert_eq!(turns, [true, false]);
    Ok(())
}

#[test]
fn a_known_clients_malformed_request_is_refused_once() -> Result {
    let mut rig = Rig::new(0.2)?;
    let at_the_top = |length| RemoteBuffer { address: u64::MAX - 9, rkey: 0, length };
    let cases = [
        (RequestHeader { version: 2, flags: 1, ..header(0, 0) }, 56, Status::UnsupportedVersion),
        (RequestHeader { flags: 1, ..header(1, 0) }, 56, Status::Malformed),
        (RequestHeader { reserved: 1, ..header(2, 0) }, 56, Status::Malformed),
        (RequestHeader { input: at_the_top(11), ..header(3, 0) }, 56, Status::Malformed),
        (RequestHeader { output: at_the_top(11), ..header(4, 0) }, 56, Status::Malformed),
        (header(5, 0), 24, Status::Malformed),
        (header(6, 0), 55, Status::Malformed),
        (header(7, 0), 257, Status::Malformed),
        (header(8, 0), 4096 + 60, Status::Malformed),
    ];
    for (header, length, status) in cases {
        let mut bytes = header.to_bytes();
        bytes.resize(length, 1);
        rig.send_bytes(&bytes);
        rig.send_bytes(&bytes);
        let refusal = rig.bench.receive_one(rig.ends.refused, PATIENCE)?;
        assert_eq!(refusal, Refusal { handle: handle(header.credit), status });
        let admitted = rig.bench.receive_one(rig.ends.admitted, 0)?;
        assert_eq!(admitted.port.get(), ACCELERATORS as u128);
        assert_eq!(admitted.output, RemoteBuffer::default());
    }
    rig.send(RequestHeader { input: at_the_top(10), ..header(9, 0) }, &[]);
    assert_eq!(rig.bench.receive_packet(rig.ends.requests[0], PATIENCE)?.head.handle, handle(9));
    assert_eq!(rig.bench.received(rig.ends.refused), 0);
    assert_eq!(rig.bench.read(rig.ends.cpu, Counter::MalformedRequests.register())?, 9);
    assert_eq!(rig.counts(&Counter::REQUEST_FLAWS)?, [1, 4, 2, 2]);
    Ok(())
}

#[test]
fn a_stuck_accelerator_holds_up_neither_datagrams_nor_its_neighbour() -> Result {
    let mut rig = Rig::new(0.0)?;
    rig.bench.set_backpressure(rig.ends.requests[0], 1.0);
    (0..200).for_each(|credit| rig.send(header(credit, 0), &body(200)));
    rig.bench.flush(rig.ends.datagrams, 200 * 6 + 1)?;
    rig.send(RequestHeader { accelerator: 1, ..header(200, 0) }, b"next door");
    assert_eq!(rig.bench.receive_packet(rig.ends.requests[1], 30)?.bytes, b"next door");

    rig.bench.set_backpressure(rig.ends.requests[0], 0.0);
    for credit in 0..200 {
        let request = rig.bench.receive_packet(rig.ends.requests[0], PATIENCE)?;
        assert_eq!((request.head.handle, request.bytes), (handle(credit), body(200)));
    }
    Ok(())
}

#[test]
fn a_request_of_three_beats_and_a_release_take_three_cycles() -> Result {
    let mut rig = Rig::new(0.0)?;
    (0..200).for_each(|credit| rig.send(header(credit, 0), &body(24)));
    let start = rig.bench.cycle();
    for _ in 0..200 {
        let request = rig.bench.receive_packet(rig.ends.requests[0], PATIENCE)?;
        rig.bench.send(rig.ends.released, request.head.handle.slot);
    }
    assert!(rig.bench.cycle() - start <= 3 * 200 + 25);
    Ok(())
}

#[test]
fn bindings_slip_between_datagrams_and_releases() -> Result {
    for chance in [0.0, 0.3] {
        let mut rig = Rig::new(chance)?;
        (0..200).for_each(|credit| rig.send(header(credit, 0), &body(credit)));
        for slot in 0..10 {
            let done = rig.bench.take(rig.ends.admitted);
            let calls = done.iter().filter(|it| it.kind == RequestKind::Call);
            rig.bench.send_all(rig.ends.released, calls.map(|it| it.handle.slot));
            assert!(slot > 2 || rig.bench.unsent(rig.ends.datagrams) > 0);

            let BindCommand { connection, peer_buffer, mtu, is_datagram, .. } = binding(slot);
            assert!(rig.bind(binding(slot))?);
            let kind = if is_datagram { RequestKind::BoundUd } else { RequestKind::BoundRc };
            let (handle, length) = (Handle { slot, mtu }, peer_buffer.length);
            let request = rig.bench.receive_packet(rig.ends.requests[2], PATIENCE)?;
            let head =
                Request { handle, connection, input_length: length, output_capacity: length, kind };
            assert_eq!((request.head, request.bytes), (head, vec![]));
        }
        for credit in 0..200 {
            let request = rig.bench.receive_packet(rig.ends.requests[0], PATIENCE)?;
            assert_eq!((request.head.handle, request.bytes), (handle(credit), body(credit)));
        }
        assert_eq!(rig.fates()?, [200, 0, 0, 0, 0, 0]);
    }
    Ok(())
}

#[test]
fn a_binding_needs_a_free_slot_and_what_the_node_has() -> Result {
    let mut rig = Rig::new(0.2)?;
    let good = binding(handle(2).slot);
    for command in [
        BindCommand { slot: good.slot + SIZES.slots as u16, ..good },
        BindCommand { connection: SIZES.queue_pairs as u16, ..good },
        BindCommand { accelerator: ACCELERATORS as u8, ..good },
        BindCommand { accelerator: 32, ..good },
    ] {
        assert!(!rig.bind(command)?, "{command:?}");
    }
    for turn in [true, false] {
        assert!(rig.bind(good)?);
        assert!(!rig.bind(good)?);
        assert_eq!(rig.fate_of(header(2, 0))?, Counter::BusySlotDrops);
        assert_eq!(rig.bench.read(rig.ends.cpu, BUSY_SLOTS)?, 1);
        let [admitted] = rig.bench.take(rig.ends.admitted)[..] else { panic!("not bound once") };
        assert_eq!((admitted.input, admitted.output), (good.peer_buffer, good.peer_buffer));
        assert_eq!((admitted.port.get(), admitted.connection), (2, good.connection));
        assert_eq!((admitted.kind, admitted.turn), (RequestKind::BoundRc, turn));
        rig.release(2)?;
    }
    assert_eq!(rig.bench.take(rig.ends.requests[2]).len(), 2);
    assert_eq!(rig.fate_of(header(2, 0))?, Counter::Requests);
    assert!(!rig.bind(good)?);
    Ok(())
}

#[test]
fn a_request_reaches_an_idle_accelerator_seven_cycles_after_its_last_beat() -> Result {
    let mut rig = Rig::new(0.0)?;
    for length in [0, 6, 7, 64, 70, 71, 200] {
        rig.send(header(length, 0), &body(length));
        rig.bench.flush(rig.ends.datagrams, PATIENCE)?;
        let end = rig.bench.cycle();
        rig.bench.run_until(PATIENCE, |bench| bench.received(rig.ends.requests[0]) > 0)?;
        assert_eq!(rig.bench.cycle() - end, 7);
        assert_eq!(rig.bench.receive_packet(rig.ends.requests[0], 3)?.bytes, body(length));
    }
    Ok(())
}

#[test]
fn a_frame_that_fails_its_checks_leaves_no_trace() -> Result {
    for chance in [0.0, 0.3] {
        let mut rig = Rig::new(chance)?;
        for credit in 0..200 {
            let token = CLIENT.token + u64::from(credit % 3 / 2);
            let forged = RequestHeader { token, flags: credit % 2, ..header(credit, 0) };
            let mut frame = frame_of(&forged.to_bytes());
            frame.resize(65 + 2 * usize::from(credit), 0xee);
            rig.send_frame(&frame, usize::from(credit * 37 % 300), false);
            rig.send(header(credit, 0), &body(credit));
        }
        for credit in 0..200 {
            let request = rig.bench.receive_packet(rig.ends.requests[0], PATIENCE)?;
            assert_eq!((request.head.handle, request.bytes), (handle(credit), body(credit)));
        }
        assert_eq!(rig.fates()?, [200, 0, 0, 0, 0, 0]);
        assert_eq!(rig.bench.received(rig.ends.refused), 0);
    }
    Ok(())
}

#[test]
fn a_request_that_was_taken_back_is_delivered_again_among_new_ones() -> Result {
    for chance in [0.0, 0.3] {
        let mut rig = Rig::new(chance)?;
        let port = |credit: u16| usize::from(credit % 2);
        for credit in 0..200 {
            let accelerator = port(credit) as u8;
            rig.send(RequestHeader { accelerator, ..header(credit, 0) }, &body(credit));
        }
        let mut seen = vec![Vec::new(); 200];
        for turn in 0..600 {
            let request = rig.bench.receive_packet(rig.ends.requests[turn % 2], PATIENCE)?;
            let (item, port) = (request.head.handle, U::new(turn as u128 % 2));
            let seen = &mut seen[usize::from(item.slot - CLIENT.first_slot)];
            seen.push(request);
            if seen.len() < 3 {
                rig.bench.send(rig.ends.repeats, Addressed { port, item });
            }
        }
        for (credit, seen) in (0..).zip(seen) {
            assert_eq!(seen[0].bytes, body(credit));
            assert_eq!(seen, [seen[0].clone(), seen[0].clone(), seen[0].clone()]);
        }
    }
    Ok(())
}
