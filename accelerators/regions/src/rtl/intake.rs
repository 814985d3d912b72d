//! Checks each request's form, and sorts it.

use dpu_abi::hverb::{RequestKind, RequestSig};
use dpu_abi::raap::Status;
use dpu_abi::regions::RegionFault;
use dpu_abi::sizes::Sizes;
use dpu_regions_host::abi::{Body, BodySig, Operation, PlaceSig, SeatSig};
use hdl_gen::packet::Packets;
use hdl_gen::prelude::*;

use super::copier::{Job, JobSig};
use super::messages::{EndingSig, Errand, Order, OrderSig, PathSig, Tenant};

#[derive(Interface)]
pub struct Intake {
    pub jobs: Stream<JobSig>,
    pub waits: Stream<OrderSig>,
    pub bindings: Stream<PathSig>,
    /// Of the calls that are refused.
    pub endings: Stream<EndingSig>,
    pub is_ready: Bool,
}

/// Latency 5, full rate.
#[module]
pub fn regions_intake(
    sizes: &Sizes,
    requests: Packets<RequestSig>,
    seats: Flow<SeatSig>,
) -> Intake {
    let tenants = Table::new((false.constant(), Tenant::zeros()), sizes.queue_pairs as usize);
    let SeatSig { connection, tenant, is_taken } = seats.payload;
    tenants.write(seats.valid, connection, (is_taken, tenant));

    let (beat, is_first) = (requests.payload, requests.is_first());
    let body = Body::unpack(beat.data.bytes(..Body::BYTES));
    let is_whole = is_first & beat.bytes.eq(Body::BYTES);
    let heads = requests.filter(beat.last).with((beat.head, body, is_whole)).cut();
    let (request, ..) = heads.payload;
    let (calls, bindings) = heads.split(request.kind.eq(RequestKind::Call));
    let bindings =
        bindings.with(PathSig { handle: request.handle, connection: request.connection });

    let judged = calls.pass_when(tenants.ready()).pipelined(|pipe, (request, body, is_whole)| {
        let seat = pipe.read(tenants, request.connection);
        step!(pipe, request, body, is_malformed = !(is_whole & is_sound(body)));
        let overreads = is_own(body.from) & body.length.gt(request.input_length);
        let overflows = is_own(body.to) & body.length.gt(request.output_capacity);
        // Each chunk is checked by itself, and one whose offset had wrapped around would pass.
        let wraps =
            any([body.from, body.to]
                .map(|it| (it.offset.widen(33) + body.length.widen(33)).top_bit()));
        meet!(pipe, seat, request, body, is_malformed, overreads, overflows, wraps);

        let (is_seated, tenant) = seat;
        let RequestSig { handle, connection, .. } = request;
        let fault = is_seated.select(RegionFault::OutOfBounds, RegionFault::NoRegion);
        let ending = wire(EndingSig::new(handle, fault, u32::zeros()));
        (ending.status, ending.number)
            .set_when(overflows, (Status::Overflow.constant(), body.length));
        ending.status.set_when(is_malformed | overreads, Status::BadArguments);
        let job = JobSig {
            path: PathSig { handle, connection },
            tenant,
            from: body.from,
            to: body.to,
            remaining: body.length,
            result: is_own(body.to).select(body.length, 0),
            notifies: body.operation.eq(Operation::CopyAndNotify),
            is_in_line: true.constant(),
            ..Job::zeros()
        };
        let is_refused = is_malformed | overreads | overflows | wraps | !is_seated;
        (job, ending, is_refused, body.operation.eq(Operation::Wait))
    });
    let judged = judged.cut();
    let (job, ending, is_refused, is_wait) = judged.payload;
    let (refused, accepted) = judged.split(is_refused);
    let (waits, jobs) = accepted.split(is_wait);
    let (PathSig { handle, connection }, region) = (job.path, job.to.region);
    let wait =
        OrderSig { errand: Errand::Wait.constant(), connection, region, handle, ..Order::zeros() };
    Intake {
        jobs: jobs.with(job),
        waits: waits.with(wait),
        bindings,
        endings: refused.with(ending),
        is_ready: tenants.ready(),
    }
}

/// Whether `place` stands for the request's input or output.
pub fn is_own(place: PlaceSig) -> Bool {
    place.region.eq(0)
}

#[named]
fn is_sound(body: BodySig) -> Bool {
    let starts_late = |place: PlaceSig| is_own(place) & place.offset.any();
    let is_known = body.operation.is_any(Operation::ALL);
    let lacks_region = body.operation.ne(Operation::Copy) & is_own(body.to);
    is_known & !lacks_region & !starts_late(body.from) & !starts_late(body.to)
}
