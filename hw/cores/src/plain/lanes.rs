//! Shares an accelerator's port among its lanes.

use dpu_abi::chain::Ending;
use dpu_abi::cores::{BUSY_CYCLES, FAULTS, INSTANCES};
use dpu_abi::hverb::{HverbIn, HverbOut, Verdict, WriteSig};
use dpu_abi::sizes::Sizes;
use dpu_noc::sharing::{Addressed, AddressedSig, ForPort, gather, tally};
use hdl_gen::packet::{self, Beat, Packets};
use hdl_gen::prelude::*;
use hdl_gen::regmap::RegMap;

use super::Limits;
use super::intake::{Job, plain_intake};
use super::lane::{Done, LaneIn, Work, plain_lane};

/// Brings requests to each instance, whose number `serve` is given, and sends their results.
#[named]
pub fn lanes(
    sizes: &Sizes,
    limits: &Limits,
    hverb: HverbIn,
    map: &RegMap,
    mut serve: impl FnMut(usize, Work) -> Done,
) -> HverbOut {
    let HverbIn { requests, verdicts, segments, .. } = hverb.ignorable();
    let jobs = to_first_free(plain_intake(limits, requests), limits.instances);
    let segments = segments.into_flow().delayed_by(usize::from(limits.instances > 1));
    let answers = back_edge::<Flow<Addressed<Verdict>>>();
    let (mut claims, mut writes, mut faults, mut busy) = (vec![], vec![], vec![], vec![]);
    let mut is_blocked = true.constant();
    for (index, jobs) in jobs.into_iter().enumerate() {
        let results = back_edge::<Stream<Beat<Ending>>>();
        let verdicts = [0, 1].map(|channel| answers.for_port(2 * index + channel));
        let heard = LaneIn { jobs, segments, verdicts, results: results.stream() };
        let lane = plain_lane(sizes, limits, heard);
        let done = serve(index, lane.work);
        results.set(done.results);
        claims.extend(lane.claims);
        writes.push(lane.writes);
        faults.push(done.fault);
        busy.push(done.is_busy);
        is_blocked = is_blocked & (lane.has_job & !done.is_busy).delayed();
    }
    map.ro(INSTANCES, limits.instances);
    map.count_by(FAULTS, tally(&faults));
    map.count_by(BUSY_CYCLES, tally(&busy));

    // Verdicts come in the order of their claims, so a queue remembers who asked.
    let (claims, askers) = gather(claims).fork();
    let askers = askers.map(|claim| claim.port).queue(2 * Limits::MAX_INSTANCES);
    let answered = askers.join(verdicts).into_flow().stage();
    answers.set(answered.map(|(port, item)| AddressedSig { port, item }));
    HverbOut::new(claims.map(|claim| claim.item), merge(writes)).blocked_when(is_blocked)
}

/// Offers each job to the first of `count` lanes that is ready, which must not wait for an offer.
#[named]
fn to_first_free(jobs: Stream<Job>, count: usize) -> Vec<Stream<Job>> {
    let (mut offers, mut is_taken) = (Vec::new(), false.constant());
    for _ in 0..count {
        let offer = Stream::new(jobs.valid & !is_taken, jobs.payload);
        is_taken = is_taken | offer.ready;
        offers.push(offer);
    }
    jobs.ready.set(is_taken);
    offers
}

/// Merges up to 16 streams of WRITEs. One arbiter for all would be too deep.
#[named]
fn merge(mut writes: Vec<Packets<WriteSig>>) -> Packets<WriteSig> {
    while writes.len() > 1 {
        let group: Vec<_> = writes.drain(..writes.len().min(4)).collect();
        writes.push(packet::merge(group).skid());
    }
    writes.pop().expect("there is a lane")
}
