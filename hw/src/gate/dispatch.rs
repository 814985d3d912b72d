//! Where admitted requests wait for their accelerators.

use dpu_abi::hverb::{Handle, Request, RequestSig};
use dpu_abi::raap::{RequestHeader, SLOT_BYTES};
use dpu_abi::sizes::Sizes;
use hdl_gen::packet::{BEAT_BYTES, BeatSig, Packets};
use hdl_gen::prelude::*;

use super::whitelist::CandidateSig;

const SLOT_BEATS: usize = SLOT_BYTES / BEAT_BYTES;
/// The beats that wait at each accelerator's door.
const DOOR_BEATS: usize = 32;
/// More than can be on their way there: two whole requests, and a beat in each stage.
const BEATS_IN_FLIGHT: usize = 2 * SLOT_BEATS + 8;

type SlotRam = Ram<[u8; BEAT_BYTES]>;

/// A request that lies in its slot.
#[derive(Bundle, Clone, Copy)]
struct Ticket {
    handle: Handle,
    /// The position of its last byte.
    last_byte: u8,
}

/// Stores the datagrams whose first beat comes with an `admitted`, and delivers their bodies.
///
/// A request leaves its slot only for an accelerator that has room for it, so a stuck one blocks
/// nobody. Latency 12 from a request's last beat; all accelerators together get a beat a cycle.
#[module]
pub fn dispatch(
    sizes: &Sizes,
    accelerators: usize,
    admitted: Flow<CandidateSig>,
    beats: Flow<BeatSig<()>>,
) -> Vec<Packets<RequestSig>> {
    let slots = SlotRam::new(sizes.slots as usize * SLOT_BEATS);
    let stored = store(slots, admitted, beats);

    let bodies = wire_like(Flow::new(bool::zeros(), beats.payload.with_head(envelope_shape())));
    let (mut due, mut requests) = (Vec::new(), Vec::new());
    for port in 0..accelerators {
        let own = bodies.filter(bodies.payload.head.0.eq(port));
        let own = own.map(|beat| beat.with_head(beat.head.1));
        let (door, has_room) = own.queue_with_slack(DOOR_BEATS, BEATS_IN_FLIGHT);
        let own_tickets = stored.filter(stored.payload.0.eq(port)).map(|(_, ticket)| ticket);
        let tickets = own_tickets.queue(sizes.slots as usize).pass_when(has_room);
        due.push(tickets.map(|ticket| (uint(5, port as u128), ticket)));
        requests.push(door);
    }
    bodies.set(strip_header(fetch(slots, round_robin(due))).into_flow());
    requests
}

/// A port, and the head of a request for it.
fn envelope_shape() -> (UInt, RequestSig) {
    (uint(5, 0), Request::zeros())
}

/// Writes admitted datagrams to their slots, and then gives each one's port and ticket.
#[named]
fn store(
    slots: SlotRam,
    admitted: Flow<CandidateSig>,
    beats: Flow<BeatSig<()>>,
) -> Flow<(UInt, TicketSig)> {
    let request = admitted.payload.request;
    let last_byte = (admitted.payload.length - 1).resize(8);
    let (port, ticket) = (request.port, TicketSig { handle: request.handle, last_byte });
    let (port, ticket) = (port, ticket).sample(admitted.valid);

    let (is_inside, index) = (reg(false), reg(uint(index_width(SLOT_BEATS), 0)));
    let kept = beats.filter(admitted.valid | is_inside);
    is_inside.set_when(kept.valid, !kept.payload.last);
    let kept = kept.stage();
    index.set_when(kept.valid, kept.payload.last.select(0, index + 1));
    slots.write(kept.valid, slots.wrap(concat([index, ticket.handle.slot])), kept.payload.data);
    Flow::new(kept.valid & kept.payload.last, (port, ticket))
}

/// Reads each ticket's request, header and all. Latency 2.
#[named]
fn fetch(slots: SlotRam, due: Stream<(UInt, TicketSig)>) -> Packets<(UInt, TicketSig)> {
    let (_, ticket) = due.payload;
    let index = reg(uint(index_width(SLOT_BEATS), 0));
    let last = index.eq(ticket.last_byte.bits(6..));
    let bytes = last.select(ticket.last_byte.bits(..6).widen(7) + 1, BEAT_BYTES);
    let address = slots.wrap(concat([index, ticket.handle.slot]));
    let addresses = Stream::new(due.valid, address);
    due.ready.set(addresses.ready & last);
    index.set_when(addresses.fire(), last.select(0, index + 1));
    let words = addresses.stage_with(|go, address| {
        let (head, bytes, last) = (due.payload, bytes, last).sample(go);
        BeatSig { head, data: slots.read(go, address), bytes, last }
    });
    words.stage()
}

/// Moves what accelerators need of the header into the head, and leaves the body. Latency 3.
#[named]
fn strip_header(raw: Packets<(UInt, TicketSig)>) -> Packets<(UInt, RequestSig)> {
    let (port, ticket) = raw.payload.head;
    let header = RequestHeader::unpack(raw.payload.data.bits(..RequestHeader::WIDTH));
    let (connection, input_length, output_capacity) =
        raw.at_first_beat((header.connection, header.input.length, header.output.length));
    let request = RequestSig { handle: ticket.handle, connection, input_length, output_capacity };
    let bodies =
        raw.map_head(|_| (port, request)).drop_front(&[RequestHeader::BYTES], |_| uint(1, 0));
    bodies.map(BeatSig::zero_tail).stage()
}
