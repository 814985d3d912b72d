//! The index, when it is on chip.

use dpu_kv_host::abi::Capacity;
use hdl_gen::prelude::*;

use super::{Examined, Sought, TAG_BITS, WAY_BITS, Way, examine};
use crate::rtl::messages::{FindingSig, ProbeSig};

const WAYS: usize = 1 << WAY_BITS;

/// Gives a finding three cycles after each probe, once the second result holds. A probe sees the
/// changes of all before it, if a cycle has passed since the last that may insert or remove.
#[module]
pub fn kv_index(capacity: &Capacity, probes: Flow<ProbeSig>) -> (Flow<FindingSig>, Bool) {
    let depth = capacity.key_places as usize / (2 * WAYS);
    let free = Way {
        stamp: uint(0, 0),
        is_used: false.constant(),
        namespace: uint(index_width(capacity.namespaces as usize), 0),
        tag: uint(TAG_BITS, 0),
        head: uint(index_width(capacity.pages as usize), 0),
    };
    let tables = [(); 2].map(|()| Table::new([free; WAYS], depth));
    let (mut pipe, probe) = Pipeline::from_flow(probes);
    let sought = Sought::new(probe, index_width(depth), free);
    let contents = [0, 1].map(|side| pipe.read(tables[side], sought.rows[side]));
    meet!(pipe, contents, sought);

    let Examined { finding, rows, seat, changes, way } = examine(&mut pipe, sought, contents);
    meet!(pipe, contents, finding);
    for (side, table) in tables.into_iter().enumerate() {
        let is_seat = |at: usize| seat.bits(..WAY_BITS).eq(at);
        let row: [Way; WAYS] =
            std::array::from_fn(|at| is_seat(at).select(way, contents[side][at]));
        table.write(pipe.fire() & changes & seat.top_bit().pack().eq(side), rows[side], row);
    }
    (pipe.flow(finding), tables[0].ready())
}
