//! The ledger's way out, where decisions become work and answers.

use dpu_abi::engine::{TagSig, Verb, Work, WorkSig};
use dpu_abi::hverb::{Verdict, WrittenSig};
use dpu_abi::raap::{Completion, CompletionSig, Receipt, Status};
use dpu_abi::sizes::Mtu;
use hdl_gen::prelude::*;

use super::accounts::Decided;
use super::entry::{Kind, reply_pages};
use super::lookup::CheckedSig;
use crate::lobby::GuestSig;
use crate::mover::OrderSig;
use crate::receives::PermitSig;
use crate::sharing::AddressedSig;

/// What comes of the ledger's entries.
#[derive(Interface)]
pub struct Results {
    /// One for each claim, but a reply's.
    pub verdicts: Flow<AddressedSig<Enum<Verdict>>>,
    /// One for each query.
    pub permits: Flow<AddressedSig<PermitSig>>,
    /// Calls' READs, and the empty WRITEs of reminders.
    pub reads: Flow<WorkSig>,
    /// One for each piece, and for each READ of a standing handle.
    pub orders: Flow<OrderSig>,
    /// One for each piece that asks: at once if it is not sent, and otherwise as it retires.
    pub written: Flow<AddressedSig<WrittenSig>>,
    pub released: Flow<UInt>,
    /// The calls that go to the lobby.
    pub taken_back: Flow<GuestSig>,
    /// One for each command: whether it was refused.
    pub answers: Flow<Bool>,
    /// A call has finished.
    pub completion: Bool,
    pub violation: Bool,
}

/// Latency 1, never stalls.
#[module]
pub fn issue(decided: Flow<Decided>) -> Results {
    let Decided { checked, is_accepted, verdict, lacked_room, is_dropped, reminds, .. } =
        decided.payload;
    let (entry, port) = (checked.entry, checked.entry.port);
    let is = |kind: Kind| decided.valid & entry.kind.eq(kind);
    let is_granted = verdict.is_any(&[Verdict::Granted, Verdict::Doomed]);
    let order = order(decided.payload);

    let is_unsent = is(Kind::Piece) & !order.work.tag.notify;
    let unsent =
        (checked.end, is_accepted.select(decided.payload.status, Status::AcceleratorFault));
    let (end_offset, status) = is(Kind::Piece).select(unsent, (entry.offset, entry.status));
    let (handle, failed) = (entry.handle, status.ne(Status::Ok));
    let notice = AddressedSig { port, item: WrittenSig { handle, end_offset, failed, status } };

    let is_asked = is(Kind::Claim) & !entry.is_reply;
    let is_lobbys = checked.is_from_lobby;
    let reads = Flow::new(is_asked & is_granted & entry.read & !is_lobbys, read(checked));
    let (stored, sends, forwards) = (uint(16, 0), true.constant(), false.constant());
    let read_order = OrderSig { work: reads.payload, stored, sends, forwards, ..order };
    let has_order = is(Kind::Piece) | (reads.valid & checked.is_standing);
    let order = entry.kind.eq(Kind::Piece).select(order, read_order);

    let permit = PermitSig { is_given: is_accepted, connection: entry.connection };
    let finishes = is(Kind::Piece) & is_accepted & entry.finish;
    let breaks_rules = (is_asked & verdict.eq(Verdict::Refused))
        | (is(Kind::Piece) & !is_dropped & (!is_accepted | lacked_room | checked.is_misused));
    let is_taken_back = (is_asked & entry.hands_back & !is_lobbys & verdict.eq(Verdict::Busy))
        | (is(Kind::Piece) & entry.finish & is_dropped);
    let bare = entry.is_reminder.select(
        Flow::new(decided.valid & reminds, ack_request(entry.connection)),
        reads.filter(!checked.is_standing),
    );
    let answers = Flow::new(is_asked, ());
    Results {
        verdicts: answers
            .filter(!entry.is_query)
            .map(|()| AddressedSig { port, item: verdict })
            .stage(),
        permits: answers
            .filter(entry.is_query)
            .map(|()| AddressedSig { port, item: permit })
            .stage(),
        reads: bare.stage(),
        orders: Flow::new(has_order, order).stage(),
        written: Flow::new(entry.notify & (is_unsent | is(Kind::Retirement)), notice).stage(),
        released: Flow::new(finishes, entry.handle.slot).stage(),
        taken_back: Flow::new(is_taken_back, guest(checked)).stage(),
        answers: Flow::new(is(Kind::Command) & !entry.is_reminder, !is_accepted).stage(),
        completion: (finishes & !checked.is_standing).delayed(),
        violation: breaks_rules.delayed(),
    }
}

/// A call whose claim has handed it back, or whose reply has been dropped.
#[named]
fn guest(CheckedSig { entry, end, .. }: CheckedSig) -> GuestSig {
    let is_claim = entry.kind.eq(Kind::Claim);
    GuestSig {
        handle: entry.handle,
        port: entry.port,
        is_refused: false.constant(),
        is_repeated: is_claim | end.any(),
        status: entry.status,
        read: entry.read,
        read_length: entry.read.select(entry.length, 0),
        write_pages: is_claim.select(entry.amount, reply_pages(end)),
        finish: entry.finish,
    }
}

/// An empty WRITE, which needs no address, and is of no request.
fn ack_request(qp: UInt) -> WorkSig {
    let mut work = Work::zeros();
    (work.qp, work.verb, work.wants_ack) = (qp, Verb::Write.constant(), true.constant());
    work.tag.handle.mtu = Mtu::B256.constant();
    work
}

fn read(CheckedSig { entry, address, rkey, .. }: CheckedSig) -> WorkSig {
    let no = false.constant();
    WorkSig {
        qp: entry.connection,
        verb: Verb::Read.constant(),
        address,
        rkey,
        length: entry.length,
        immediate: entry.framing.immediate,
        starts_send: no,
        ends_send: no,
        // Its response is its acknowledgement.
        wants_ack: no,
        tag: TagSig { port: entry.port, handle: entry.handle, offset: entry.offset, notify: no },
    }
}

#[named]
fn order(Decided { checked, is_accepted, status, had_pages, defers_ack, .. }: Decided) -> OrderSig {
    let entry = checked.entry;
    let is_sound = is_accepted & status.eq(Status::Ok);
    let (framing, is_silent) = (entry.framing, checked.is_standing & entry.finish);
    let forwards = is_sound & entry.length.any() & !is_silent;
    let is_message = is_sound & (framing.is_send | framing.has_immediate);
    let sends = forwards | entry.finish.select(is_accepted & had_pages & !is_silent, is_message);
    let is_send = framing.is_send & !entry.finish;
    let has_immediate = framing.has_immediate | entry.finish;

    let tells_length = status.is_any(&[Status::Ok, Status::Overflow, Status::CoreError])
        | (checked.is_long & framing.has_immediate);
    let told = checked.is_long.select(Completion::SEE_RECEIPT, checked.end.bits(..14));
    let length = tells_length.select(told, 0);
    let completion =
        CompletionSig { credit: checked.credit, status, length, ..Completion::zeros() };
    let receipt_bytes = (checked.is_long & tells_length).select(Receipt::BYTES, uint(16, 0));
    let notify = entry.notify & is_sound & sends;
    let work = WorkSig {
        qp: entry.connection,
        verb: is_send.select(
            has_immediate.select(Verb::SendWithImmediate, Verb::Send),
            has_immediate.select(Verb::WriteWithImmediate, Verb::Write),
        ),
        address: checked.address,
        rkey: checked.rkey,
        length: forwards.select(entry.length, receipt_bytes),
        immediate: entry
            .finish
            .select(completion.pack(), has_immediate.select(framing.immediate, 0)),
        starts_send: is_send & framing.starts,
        ends_send: is_send & framing.ends,
        wants_ack: (entry.wants_ack | entry.finish) & !defers_ack,
        tag: TagSig { port: entry.port, handle: entry.handle, offset: checked.end, notify },
    };
    let detail = framing.has_immediate.select(framing.immediate, 0);
    OrderSig { work, stored: entry.length, sends, forwards, detail }
}
