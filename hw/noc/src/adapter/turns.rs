//! Where unfinished jobs wait: a line for each connection, and a ring of the lines that have any.
//!
//! ```text
//!  ring ─► first job ─► following ─► … ─► last job ◄─ lines, by connection
//! ```

use dpu_abi::sizes::Sizes;
use hdl_gen::prelude::*;

use super::claims::{Job, JobSig};

/// A job's place: its connection's line, and its own slot.
#[derive(Clone, Copy, Signal)]
struct Place {
    connection: UInt,
    slot: UInt,
}

#[derive(Clone, Copy, Signal)]
struct Line {
    has_jobs: Bool,
    last: UInt,
}

/// Gives `jobs` back, those of one connection in order and the connections by turns. So a thousand
/// requests get no more turns than one, and delay no other connection's.
///
/// It has room for every slot. In each cycle a job enters, or else one leaves; a connection's turn
/// comes every seventh cycle at most. Latency 12.
#[module]
pub fn adapter_turns(sizes: &Sizes, jobs: Stream<JobSig>) -> Stream<JobSig> {
    let (slots, connections) = (sizes.slots as usize, sizes.queue_pairs as usize);
    let (by_slot, no_slot) = (Ram::<Job>::new(slots), uint(index_width(slots), 0));
    let following = Ram::like(no_slot, slots);
    let lines = Table::new(Line { has_jobs: false.constant(), last: no_slot }, connections);

    let (enters, job) = jobs.accept_when(lines.ready());
    let connection = job.connection.resize(index_width(connections));
    let entering = Place { connection, slot: by_slot.wrap(job.handle.slot) };
    by_slot.write(enters, entering.slot, job);
    let (firsts, has_room) = (Flow::feedback_like(entering), back_edge::<bool>());
    let ring = firsts.queue(slots.min(connections));
    let (leaves, first) = ring.accept_when(has_room & !enters);

    let moves = Flow::new(enters | leaves, (enters, enters.select(entering, first)));
    let (mut pipe, (enters, place)) = Pipeline::from_flow(moves);
    let line = pipe.read(lines, place.connection);
    meet!(pipe, line, enters, place);

    let is_last = line.last.eq(place.slot);
    let changed = Line { has_jobs: enters, last: place.slot };
    lines.write(pipe.fire() & (enters | is_last), place.connection, changed);
    following.write(pipe.fire() & enters & line.has_jobs, line.last, place.slot);
    let next = pipe.ask(|| following.read(pipe.fire() & !enters, place.slot));
    let leaving = pipe.ask(|| by_slot.read(pipe.fire() & !enters, place.slot));
    let joins_ring = enters.select(!line.has_jobs, !is_last);
    meet!(pipe, next, leaving, enters, place, joins_ring);

    let new_first = Place { slot: enters.select(place.slot, next), ..place };
    firsts.set(pipe.flow(new_first).filter(joins_ring).stage());
    let due = pipe.flow(leaving).filter(!enters).stage();
    due.queue_granting(has_room, 8, latency(moves.valid, due.valid))
}
