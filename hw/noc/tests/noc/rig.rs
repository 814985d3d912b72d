//! One NoC of four ports, which every test shares.

use dpu_abi::counters::Counter;
use dpu_abi::engine::{ReadData, Receive, Received, Retired, Verb, Work};
use dpu_abi::hverb::{
    Buffer, Claim, Handle, HverbOut, Message, Request, RequestKind, Segment, Verdict, Write,
    Written,
};
use dpu_abi::raap::{Completion, RemoteBuffer, Status};
use dpu_abi::registers::{CONNECTION, ConnectionCommand, FREE_PAGES, SramWindow, sram_window};
use dpu_abi::sizes::{Mtu, Sizes};
use dpu_abi::sram::{SramRead, SramReplies};
use dpu_noc::sharing::Addressed;
use dpu_noc::sram::{shared_sram, sram_feedback};
use dpu_noc::{Admitted, NocIn, Refusal, noc};
use hdl_gen::packet::Beat;
use hdl_gen::prelude::*;
use hdl_testbench::{AxiLite, Bench, Io, Options, Output, Packet, Result, Sink, Source};

pub const SIZES: Sizes = Sizes {
    queue_pairs: 8,
    slots: 64,
    replay_pages: 256,
    inbox_pages: 128,
    sram_bytes: 1 << 16,
    ..Sizes::DEFAULT
};
/// With the NoC's own port, more than one arbiter takes.
pub const PORTS: usize = 4;
/// The window that each port wants.
pub const WANTED: [u32; PORTS] = [10_000, 0, 20_000, 15_000];
pub const MAX_READS: u8 = 4;
pub const BUFFER_BYTES: u32 = 100_000;
/// The cycles that any one answer is given.
pub const PATIENCE: u64 = 5000;

#[derive(Clone, Copy)]
pub struct Port {
    pub claims: Source<Claim>,
    pub writes: Source<Beat<Write>>,
    pub verdicts: Sink<Verdict>,
    pub segments: Sink<Beat<Segment>>,
    pub written: Sink<Written>,
    pub buffers: Source<Buffer>,
    pub messages: Sink<Message>,
    pub sram_reads: Source<SramRead>,
    pub sram_writes: Source<Beat<U<24>>>,
    pub sram_data: Sink<Beat<()>>,
    pub sram_written: Sink<bool>,
}

#[derive(Clone, Copy)]
pub struct Ends {
    pub admitted: Source<Admitted>,
    pub refused: Source<Refusal>,
    pub read_data: Source<Beat<ReadData>>,
    pub retired: Source<Retired>,
    pub work: Sink<Beat<Work>>,
    pub receives: Sink<Receive>,
    pub received: Source<Received>,
    pub released: Sink<u16>,
    pub repeats: Sink<Addressed<Handle>>,
    pub ports: [Port; PORTS],
    ready: Output<bool>,
    pub cpu: AxiLite,
}

fn describe(io: &mut Io) -> Ends {
    let (admitted, admissions) = io.flow_source::<Admitted>("admitted");
    let (refused, refusals) = io.source::<Refusal>("refused");
    let (read_data, responses) = io.source::<Beat<ReadData>>("read_data");
    let (retired, retirements) = io.source::<Retired>("retired");
    let (received, completions) = io.flow_source::<Received>("received");
    let (cpu, bus, bus_data) = io.csr_bus("cpu");
    let (mut sources, mut posts, mut requests) = (Vec::new(), Vec::new(), Vec::new());
    for port in 0..PORTS {
        let claims = io.source::<Claim>(&format!("claims_{port}"));
        let writes = io.source::<Beat<Write>>(&format!("writes_{port}"));
        let buffers = io.source::<Buffer>(&format!("buffers_{port}"));
        let reads = io.source::<SramRead>(&format!("sram_reads_{port}"));
        let stores = io.source::<Beat<U<24>>>(&format!("sram_writes_{port}"));
        sources.push((claims.0, writes.0, buffers.0, reads.0, stores.0));
        let posted = HverbOut::new(claims.1, writes.1).with_buffers(buffers.1);
        posts.push(posted.with_sram_reads(reads.1).with_sram_writes(stores.1));
        requests.push(Stream::new(false.constant(), Beat::<Request>::zeros()));
    }
    let users = WANTED.iter().filter(|&&bytes| bytes > 0).map(|_| sram_feedback());
    let (users, connectors): (Vec<_>, Vec<_>) = users.unzip();
    let (sram, is_zeroed) = shared_sram(&SIZES, users);
    let heard = NocIn {
        admitted: admissions,
        refused: refusals,
        requests,
        posts,
        read_data: responses,
        retired: retirements,
        received: completions,
        liveness: Flow::new(false.constant(), (u16::zeros(), dpu_abi::engine::Liveness::zeros())),
        sram,
    };
    let inboxes = [dpu_noc::Inbox { pages: SIZES.inbox_pages, is_stored: true }; PORTS];
    let out = noc(&SIZES, &WANTED, &inboxes, &[], heard, bus);
    connectors.into_iter().zip(out.sram).for_each(|(connect, asked)| connect(asked));
    bus_data.set(out.read_data);
    assert(!out.urges.into_flow().valid, "a connection that is not silent is urged");
    let mut given = out.ports.into_iter();
    let ports = std::array::from_fn(|port| {
        let (claims, writes, buffers, sram_reads, sram_writes) = sources[port];
        let given = given.next().unwrap().ignorable();
        let SramReplies { data, written } = given.sram;
        Port {
            claims,
            writes,
            verdicts: io.sink(&format!("verdicts_{port}"), given.verdicts),
            segments: io.sink(&format!("segments_{port}"), given.segments),
            written: io.sink(&format!("written_{port}"), given.written),
            buffers,
            messages: io.sink(&format!("messages_{port}"), given.messages),
            sram_reads,
            sram_writes,
            sram_data: io.sink(&format!("sram_data_{port}"), data),
            sram_written: io
                .flow_sink(&format!("sram_written_{port}"), Flow::new(written, written)),
        }
    });
    let (work, released) = (io.sink("work", out.work), io.flow_sink("released", out.released));
    let receives = io.sink("receives", out.receives);
    let repeats = io.sink("repeats", out.repeats);
    let ready = io.output("ready", out.ready & is_zeroed);
    Ends {
        admitted,
        refused,
        read_data,
        retired,
        work,
        receives,
        received,
        released,
        repeats,
        ports,
        ready,
        cpu,
    }
}

pub struct Rig {
    pub bench: Bench,
    pub ends: Ends,
    turns: Vec<bool>,
}

impl Rig {
    /// A NoC whose connections are all set up, and whose streams stall by `chance`.
    pub fn new(seed: u64, chance: f64) -> Result<Self> {
        let (mut bench, ends) = Bench::with_options(Options::seeded(seed), describe)?;
        bench.run_until(PATIENCE, |bench| bench.get(ends.ready))?;
        bench.stall_all(chance);
        let mut rig = Self { bench, ends, turns: vec![false; SIZES.slots as usize] };
        for connection in 0..SIZES.queue_pairs as u16 {
            assert!(rig.configure(connection)?);
        }
        for port in 0..PORTS {
            rig.set_window(port, window(port))?;
        }
        Ok(rig)
    }

    /// Whether the `CONNECTION` command is carried out.
    pub fn configure(&mut self, connection: u16) -> Result<bool> {
        self.allow_reads(connection, MAX_READS)
    }

    pub fn allow_reads(&mut self, connection: u16, max_reads: u8) -> Result<bool> {
        let command = ConnectionCommand { connection, max_reads };
        Ok(!self.bench.command(self.ends.cpu, CONNECTION, command, PATIENCE)?)
    }

    pub fn set_window(&mut self, port: usize, window: SramWindow) -> Result {
        self.bench.write(self.ends.cpu, sram_window(port as u32), window)
    }

    /// Admits a call.
    pub fn admit(&mut self, port: usize, slot: u16, connection: u16, mtu: Mtu) -> Result<Admitted> {
        self.admit_as(RequestKind::Call, port, Handle { slot, mtu }, connection)
    }

    /// Gives `port` a standing handle for an RC QP.
    pub fn bind(&mut self, port: usize, slot: u16, connection: u16, mtu: Mtu) -> Result<Admitted> {
        self.admit_as(RequestKind::BoundRc, port, Handle { slot, mtu }, connection)
    }

    /// Admits a request whose every field differs from other slots'.
    pub fn admit_as(
        &mut self,
        kind: RequestKind,
        port: usize,
        Handle { slot, mtu }: Handle,
        connection: u16,
    ) -> Result<Admitted> {
        let turn = &mut self.turns[usize::from(slot)];
        *turn = !*turn;
        // Each buffer straddles a multiple of 2^32, so that addresses must carry.
        let buffer = |kind: u32| {
            let rkey = kind << 16 | u32::from(slot);
            RemoteBuffer { address: (u64::from(rkey) << 32) - 301, rkey, length: BUFFER_BYTES }
        };
        let request = Admitted {
            handle: Handle { slot, mtu },
            port: U::new(port as u128),
            connection,
            credit: U::new(4095 - u128::from(slot)),
            input: buffer(1),
            output: buffer(2),
            receipt_address: buffer(3).address,
            receipt_rkey: buffer(3).rkey,
            turn: *turn,
            kind,
        };
        self.bench.send(self.ends.admitted, request);
        self.bench.flush(self.ends.admitted, PATIENCE)?;
        Ok(request)
    }

    pub fn ask(&mut self, port: usize, claim: Claim) -> Result<Verdict> {
        self.bench.send(self.ends.ports[port].claims, claim);
        self.bench.receive_one(self.ends.ports[port].verdicts, PATIENCE)
    }

    #[track_caller]
    pub fn obtain(&mut self, port: usize, claim: Claim) -> Result {
        assert_eq!(self.ask(port, claim)?, Verdict::Granted);
        Ok(())
    }

    pub fn post(&mut self, port: usize, write: Write, bytes: &[u8]) {
        self.bench.send_packet(self.ends.ports[port].writes, write, bytes);
    }

    #[track_caller]
    pub fn next_work(&mut self) -> Result<Packet<Work>> {
        let packet = self.bench.receive_packet(self.ends.work, PATIENCE)?;
        let carried = if packet.head.verb == Verb::Read { 0 } else { packet.head.length };
        assert_eq!((packet.bytes.len(), packet.last_head), (carried.into(), packet.head));
        Ok(packet)
    }

    /// The next work, which the client acknowledges at once.
    #[track_caller]
    pub fn acknowledge(&mut self) -> Result<Packet<Work>> {
        let packet = self.next_work()?;
        self.retire(packet.head, false);
        Ok(packet)
    }

    pub fn retire(&mut self, Work { qp, verb, length, tag, .. }: Work, failed: bool) {
        let retired = Retired { qp, is_read: verb == Verb::Read, length, failed, tag };
        self.bench.send(self.ends.retired, retired);
    }

    /// Answers `read` with the bytes of [`pattern`], and retires it.
    pub fn respond(&mut self, read: Work) {
        let (mtu, total) = (read.tag.handle.mtu.bytes(), usize::from(read.length));
        for position in (0..total.max(1)).step_by(mtu) {
            let length = mtu.min(total - position);
            let head = ReadData {
                tag: read.tag,
                label: read.immediate as u16,
                position: position as u16,
                length: length as u16,
                ends_read: position + length == total,
                failed: false,
            };
            let bytes = pattern(read.address + position as u64, length);
            self.bench.send_packet(self.ends.read_data, head, &bytes);
        }
        self.retire(read, false);
    }

    pub fn free_pages(&mut self) -> Result<u32> {
        self.bench.run(100)?;
        self.bench.read(self.ends.cpu, FREE_PAGES)
    }

    pub fn count(&mut self, counter: Counter) -> Result<u64> {
        self.bench.read(self.ends.cpu, counter.register())
    }

    /// Checks that no more work comes, and that nobody holds a page.
    #[track_caller]
    pub fn expect_idle(&mut self) -> Result {
        self.bench.flush(self.ends.retired, PATIENCE)?;
        assert_eq!(self.free_pages()?, SIZES.replay_pages);
        assert_eq!(self.bench.received(self.ends.work), 0);
        for connection in 0..SIZES.queue_pairs as u16 {
            assert!(self.configure(connection)?, "connection {connection} holds pages");
        }
        Ok(())
    }
}

/// The ports' windows lie side by side, from an odd address on.
pub fn window(port: usize) -> SramWindow {
    SramWindow { base: 77 + WANTED[..port].iter().sum::<u32>(), length: WANTED[port] }
}

/// What a client's memory holds at `address`.
pub fn pattern(address: u64, length: usize) -> Vec<u8> {
    let byte = |address: u64| (address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8;
    (address..).take(length).map(byte).collect()
}

pub fn room(handle: Handle, write_pages: u16, finish: bool) -> Claim {
    Claim {
        handle,
        read: false,
        read_offset: 0,
        read_length: 0,
        write_pages,
        finish,
        hands_back: false,
        label: 0,
    }
}

pub fn read(handle: Handle, read_offset: u32, read_length: u16) -> Claim {
    Claim { read: true, read_offset, read_length, ..room(handle, 0, false) }
}

pub fn plain(handle: Handle, offset: u32) -> Write {
    Write {
        handle,
        offset,
        status: Status::Ok,
        finish: false,
        more: false,
        notify: false,
        is_send: false,
        has_immediate: false,
        immediate: 0,
        is_reply: false,
        reply_length: U::ZERO,
    }
}

/// A SEND that asks to be told its fate.
pub fn send(handle: Handle) -> Write {
    Write { is_send: true, notify: true, ..plain(handle, 0) }
}

pub fn last(handle: Handle, offset: u32) -> Write {
    Write { finish: true, ..plain(handle, offset) }
}

/// The status and the length that `work`, the final WRITE of `request`, tells its client.
#[track_caller]
pub fn outcome(request: &Admitted, work: &Packet<Work>) -> (Status, u32) {
    assert!(work.head.wants_ack);
    told(request, work)
}

/// As [`outcome`], for a WRITE that may not ask for an ACK.
#[track_caller]
pub fn told(request: &Admitted, work: &Packet<Work>) -> (Status, u32) {
    let head = work.head;
    assert_eq!((head.verb, head.qp), (Verb::WriteWithImmediate, request.connection));
    let completion = Completion::from_bytes(&head.immediate.to_le_bytes()).unwrap();
    assert_eq!(completion.credit, request.credit);
    if completion.length.get() != Completion::SEE_RECEIPT.into() {
        return (completion.status, completion.length.get() as u32);
    }
    assert_eq!((head.address, head.rkey), (request.receipt_address, request.receipt_rkey));
    let receipt = u64::from_le_bytes(work.bytes[..].try_into().unwrap());
    (completion.status, receipt.try_into().unwrap())
}
