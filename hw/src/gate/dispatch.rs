//! Where admitted requests wait for their accelerators.

use dpu_abi::hverb::{Handle, Request, RequestKind, RequestSig};
use dpu_abi::raap::{RequestHeader, SLOT_BYTES};
use dpu_abi::sizes::Sizes;
use dpu_noc::sharing::{Addressed, AddressedSig, ForPort, credits, gather};
use hdl_gen::packet::{BEAT_BYTES, Beat, BeatSig, Packets};
use hdl_gen::prelude::*;

use super::whitelist::CandidateSig;

const SLOT_BEATS: usize = SLOT_BYTES / BEAT_BYTES;
/// The requests that may be at an accelerator's door, or on their way from their slots.
const DOOR_REQUESTS: usize = 8;

type SlotRam = Ram<[u8; BEAT_BYTES]>;

/// A request that lies in its slot.
#[derive(Bundle, Clone, Copy)]
struct Ticket {
    handle: Handle,
    kind: RequestKind,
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

    let bodies = Flow::feedback::<Beat<Addressed<Request>>>();
    let (mut due, mut requests) = (Vec::new(), Vec::new());
    for port in 0..accelerators {
        let own = bodies.filter(bodies.payload.head.port.eq(port));
        let door = own.map(|beat| beat.with_head(beat.head.item)).queue(DOOR_REQUESTS * SLOT_BEATS);
        let tickets = stored.for_port(port).queue(sizes.slots as usize);
        let has_room = credits(DOOR_REQUESTS, tickets.fire(), door.fire() & door.payload.last);
        due.push(tickets.pass_when(has_room).skid());
        requests.push(door);
    }
    bodies.set(strip_header(fetch(slots, gather(due))).into_flow());
    requests
}

/// Writes admitted datagrams to their slots, and then gives each one's port and ticket.
#[named]
fn store(
    slots: SlotRam,
    admitted: Flow<CandidateSig>,
    beats: Flow<BeatSig<()>>,
) -> Flow<AddressedSig<TicketSig>> {
    let request = admitted.payload.request;
    let last_byte = (admitted.payload.length - 1).resize(8);
    let (port, ticket) =
        (request.port, TicketSig { handle: request.handle, kind: request.kind, last_byte });
    let (port, ticket) = (port, ticket).sample(admitted.valid);

    let (is_inside, index) = (reg(false), reg(uint(index_width(SLOT_BEATS), 0)));
    let kept = beats.filter(admitted.valid | is_inside);
    is_inside.set_when(kept.valid, !kept.payload.last);
    let kept = kept.stage();
    index.set_when(kept.valid, kept.payload.last.select(0, index + 1));
    slots.write(kept.valid, slots.wrap(concat([index, ticket.handle.slot])), kept.payload.data);
    Flow::new(kept.valid & kept.payload.last, AddressedSig { port, item: ticket })
}

/// Reads each ticket's request, header and all. Latency 2.
#[named]
fn fetch(slots: SlotRam, due: Stream<AddressedSig<TicketSig>>) -> Packets<AddressedSig<TicketSig>> {
    let ticket = due.payload.item;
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
fn strip_header(raw: Packets<AddressedSig<TicketSig>>) -> Packets<AddressedSig<RequestSig>> {
    let AddressedSig { port, item: ticket } = raw.payload.head;
    let header = RequestHeader::unpack(raw.payload.data.bits(..RequestHeader::WIDTH));
    let (connection, input_length, output_capacity) =
        raw.at_first_beat((header.connection, header.input.length, header.output.length));
    let TicketSig { handle, kind, .. } = ticket;
    let request = RequestSig { handle, connection, input_length, output_capacity, kind };
    let bodies = raw
        .map_head(|_| AddressedSig { port, item: request })
        .drop_front(&[RequestHeader::BYTES], |_| uint(1, 0));
    bodies.map(BeatSig::zero_tail).stage()
}
