//! Checks each request, and claims the page that will end it.

use dpu_abi::hverb::{Claim, ClaimSig, Handle, RequestKind, RequestSig, Verdict};
use dpu_reduce_host::abi::{
    BLOCK_BYTES, Format, Header, HeaderSig, MAX_DEADLINE_TICKS, Operation, Operator, Pair, TermsSig,
};
use hdl_gen::packet::Packets;
use hdl_gen::prelude::*;

use crate::rtl::asking::ask;
use crate::rtl::messages::{FOR_THE_ROOT, Rank};

/// A request that can be ended at any time.
#[derive(Bundle, Clone, Copy)]
pub struct Arrival {
    pub handle: Handle,
    pub connection: u16,
    /// Whether it is a call, whose body is as long as a header.
    pub has_header: bool,
    pub header: Header,
    /// Whether the header makes sense, as far as that can be told without the group.
    pub is_sound: bool,
    /// Whether the input is as long as the header says.
    pub has_input: bool,
    pub output_capacity: u32,
}

/// A request without room for its final WRITE goes back to the NoC, and comes again. So a whole
/// group's requests can later be ended together. Latency 7 beside the claim's, full rate.
#[module]
pub fn reduce_intake(
    requests: Packets<RequestSig>,
    verdicts: Stream<Enum<Verdict>>,
) -> (Stream<ClaimSig>, Stream<ArrivalSig>) {
    let beat = requests.payload;
    let is_call = beat.head.kind.eq(RequestKind::Call);
    let has_header = requests.is_first() & beat.bytes.eq(Header::BYTES) & is_call;
    let header = Header::unpack(beat.data.bytes(..Header::BYTES));
    let bodies = requests.filter(beat.last).with((beat.head, header, has_header)).cut();

    let (mut pipe, (request, header, has_header)) = Pipeline::new(bodies);
    let terms = header.terms;
    let is_scatter = terms.operation.eq(Operation::ReduceScatter);
    step!(pipe, terms, other_pieces = is_scatter.select(terms.root.bits(..Rank::WIDTH), 0));

    // Each of these products fits one DSP.
    let times = |half: UInt| half.widen(16 + Rank::WIDTH) * other_pieces.widen(16 + Rank::WIDTH);
    let products = [terms.length.bits(..16), terms.length.bits(16..)].map(times);
    let is_sparse = terms.operation.eq(Operation::SparseAllReduce);
    let map_bytes = is_sparse.select(terms.length.div_ceil(8 * BLOCK_BYTES), 0);
    step!(pipe, terms, products, map_bytes);

    let [own, map, low, high] =
        [terms.length, map_bytes, products[0], products[1]].map(|it| it.widen(32 + Rank::WIDTH));
    step!(pipe, request, header, has_header, needed = own + (map | low) + (high << 16));
    let arrival = pipe.step(ArrivalSig {
        handle: request.handle,
        connection: request.connection,
        has_header,
        header,
        is_sound: is_sound(header),
        has_input: needed.le(request.input_length.widen(needed.width())),
        output_capacity: request.output_capacity,
    });

    let yes = true.constant();
    let claim = ClaimSig { handle: arrival.handle, finish: yes, hands_back: yes, ..Claim::zeros() };
    let (claims, answered) = ask(pipe.finish(arrival), Flow::new(yes, claim), verdicts, 16);
    let (arrival, is_granted) = answered.payload;
    (claims, answered.filter(is_granted).with(arrival))
}

#[named]
fn is_sound(HeaderSig { terms, deadline, reserved, .. }: HeaderSig) -> Bool {
    let TermsSig { operation, operator, format, length, .. } = terms;
    let combines = operation.is_any(&Operation::COMBINING);
    let has_operator = combines & operation.ne(Operation::SparseAllReduce);
    let has_root = operation.is_any(&FOR_THE_ROOT)
        | operation.is_any(&[Operation::Broadcast, Operation::ReduceScatter]);
    let is_ragged = |element_bytes: usize| length.bits(..index_width(element_bytes)).any();
    let has_elements = any(Format::ALL.iter().map(|&it| format.eq(it) & !is_ragged(it.bytes())));
    operation.is_any(Operation::ALL)
        & has_operator.select(operator.is_any(Operator::ALL), operator.eq(Operator::Sum))
        & (operator.ne(Operator::Average) | format.is_any(&Format::FLOATS))
        & (has_root | !terms.root.any())
        & combines.select(has_elements, format.eq(Format::I32))
        & !(operation.eq(Operation::Barrier) & length.any())
        & !(operation.eq(Operation::Merge) & is_ragged(Pair::BYTES))
        & deadline.le(MAX_DEADLINE_TICKS)
        & !reserved.any()
}
