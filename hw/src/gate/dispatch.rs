//! Where admitted requests wait for their accelerators.

use dpu_abi::hverb::{Handle, HandleSig, Request, RequestKind, RequestSig};
use dpu_abi::raap::SLOT_BYTES;
use dpu_abi::sizes::Sizes;
use dpu_noc::sharing::{Addressed, AddressedSig, ForPort, gather};
use hdl_gen::packet::{BEAT_BYTES, Beat, BeatSig, COUNT_BITS, Packets};
use hdl_gen::prelude::*;

const SLOT_BEATS: usize = SLOT_BYTES / BEAT_BYTES;
/// The requests that may be at an accelerator's door, or on their way from their slots.
const DOOR_REQUESTS: usize = 8;

/// Requests for any accelerator. The beats of one follow each other without a gap.
type Requests = Flow<BeatSig<AddressedSig<RequestSig>>>;

/// A request that lies in its slot.
#[derive(Bundle, Clone, Copy)]
struct Ticket {
    handle: Handle,
    final_beat: U<2>,
}

/// What a slot holds beside its body.
#[derive(Bundle, Clone, Copy)]
struct Label {
    connection: u16,
    input_length: u32,
    output_capacity: u32,
    kind: RequestKind,
    final_bytes: U<COUNT_BITS>,
}

#[derive(Clone, Copy, Interface)]
struct Slots {
    bodies: Ram<[u8; BEAT_BYTES]>,
    labels: Ram<Label>,
    final_beats: Ram<U<2>>,
}

/// Keeps each of `arrivals` in its slot and delivers it, and again whenever `repeats` names it.
///
/// A request goes straight to an accelerator for which none waits, with latency 1. Otherwise it
/// leaves its slot only for one that has room for it, so a stuck one blocks nobody. That takes 11
/// cycles, and all accelerators together get a beat a cycle.
#[module]
pub fn dispatch(
    sizes: &Sizes,
    accelerators: usize,
    arrivals: Requests,
    repeats: Stream<AddressedSig<HandleSig>>,
) -> Vec<Packets<RequestSig>> {
    let count = sizes.slots as usize;
    let slots = Slots {
        bodies: Ram::new(count * SLOT_BEATS),
        labels: Ram::block(count),
        final_beats: Ram::new(count),
    };
    let is_first = arrivals.is_first();
    let stored = store(slots, arrivals.stage());
    let (is_repeated, repeat) = look_up(slots, repeats).accept_when(!arrivals.valid);
    let repeated = Flow::new(is_repeated, repeat);

    let fetched = back_edge::<Flow<Beat<Addressed<Request>>>>();
    let late = fetched.stage().payload;
    let (mut due, mut requests) = (Vec::new(), Vec::new());
    for port in 0..accelerators {
        let own = |beats: Requests| {
            beats.filter(beats.payload.head.port.eq(port)).map(|it| it.with_head(it.head.item))
        };
        let arrived = own(arrivals);
        // Each port has a register of its own for this, as it selects a whole beat.
        let fetched = Flow::new(own(fetched).valid.delayed(), late.with_head(late.head.item));
        let (waiting, has_room) = (Occupancy::new(count), back_edge::<bool>());
        let (starts, is_clear) = (arrived.valid & is_first, waiting.is_empty & has_room);
        let went_straight = is_clear.sample(starts);
        let straight = arrived.filter(is_first.select(is_clear, went_straight));
        let door = fetched.or(straight).short_queue(DOOR_REQUESTS * SLOT_BEATS);

        let joins = (starts & !is_clear) | repeated.for_port(port).valid;
        waiting.track(joins, fetched.valid & fetched.payload.last);
        let new = stored.for_port(port).filter(!went_straight);
        let tickets = line(count, repeated.for_port(port).stage().or(new));
        let sets_out = tickets.fire() | (starts & is_clear);
        has_room.set(credits(DOOR_REQUESTS, sets_out, door.ends()));
        due.push(tickets.pass_when(has_room).skid());
        requests.push(door);
    }
    fetched.set(fetch(slots, gather(due)));
    requests
}

/// A queue with room for a ticket for each of so many `slots`, which stores no bit of their numbers
/// that is always zero.
#[named]
fn line(slots: usize, tickets: Flow<TicketSig>) -> Stream<TicketSig> {
    let resized = |ticket: TicketSig, width: usize| {
        let handle = HandleSig { slot: ticket.handle.slot.resize(width), ..ticket.handle };
        TicketSig { handle, ..ticket }
    };
    let width = tickets.payload.handle.slot.width();
    tickets.map(|it| resized(it, index_width(slots))).queue(slots).map(|it| resized(it, width))
}

/// Writes requests to their slots, and gives each one's ticket with its last beat.
#[named]
fn store(slots: Slots, beats: Requests) -> Flow<AddressedSig<TicketSig>> {
    let BeatSig { head: AddressedSig { port, item: request }, data, bytes, last } = beats.payload;
    let RequestSig { handle, connection, input_length, output_capacity, kind } = request;
    let index = beats.beat_index(index_width(SLOT_BEATS));
    slots.bodies.write(beats.valid, slots.bodies.wrap(concat([index, handle.slot])), data);

    let (ends, slot) = (beats.valid & last, slots.labels.wrap(handle.slot));
    let label = LabelSig { connection, input_length, output_capacity, kind, final_bytes: bytes };
    slots.labels.write(ends, slot, label);
    slots.final_beats.write(ends, slot, index);
    Flow::new(ends, AddressedSig { port, item: TicketSig { handle, final_beat: index } })
}

/// Makes a ticket for each of `handles`. Latency 2.
#[named]
fn look_up(
    slots: Slots,
    handles: Stream<AddressedSig<HandleSig>>,
) -> Stream<AddressedSig<TicketSig>> {
    let tickets = handles.stage_with(|go, AddressedSig { port, item: handle }| {
        let final_beat = slots.final_beats.read(go, slots.final_beats.wrap(handle.slot));
        let (port, handle) = (port, handle).sample(go);
        AddressedSig { port, item: TicketSig { handle, final_beat } }
    });
    tickets.cut()
}

/// Reads each ticket's request. It never stalls.
#[named]
fn fetch(slots: Slots, due: Stream<AddressedSig<TicketSig>>) -> Requests {
    let AddressedSig { port, item: TicketSig { handle, final_beat } } = due.payload;
    let (beats, index, last) = due.repeat(SLOT_BEATS, |index| index.eq(final_beat));
    let (mut pipe, (port, handle, index, last)) =
        Pipeline::from_flow(beats.with((port, handle, index, last)).into_flow());
    let data = pipe.fetch(slots.bodies, slots.bodies.wrap(concat([index, handle.slot])));
    let label = pipe.fetch(slots.labels, slots.labels.wrap(handle.slot));
    meet!(pipe, data, label, port, handle, last);

    let LabelSig { connection, input_length, output_capacity, kind, final_bytes } = label;
    let item = RequestSig { handle, connection, input_length, output_capacity, kind };
    let bytes = last.select(final_bytes, BEAT_BYTES);
    pipe.flow(BeatSig { head: AddressedSig { port, item }, data, bytes, last })
}
