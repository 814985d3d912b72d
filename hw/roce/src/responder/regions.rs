//! Checks a request's rkey and bounds.

use dpu_abi::registers::{Region, RegionCommandSig};
use hdl_gen::prelude::*;

use super::{Address, Length};
use crate::receive::{Operation, RequestSig};

/// What a request may reach.
#[derive(Clone, Copy, Signal)]
pub struct Reach {
    /// Its rkey names a region that holds all of it and gives it the right.
    pub is_allowed: Bool,
    pub domain: UInt,
    pub address: UInt,
}

/// Latency 3, one request a cycle.
#[module]
pub fn region_check(
    count: usize,
    commands: Flow<RegionCommandSig>,
    requests: Flow<RequestSig>,
) -> Reach {
    let commands = commands.filter(commands.payload.index.lt(count)).stage();
    let RegionCommandSig { index, rkey, region } = commands.payload;
    let regions = Ram::<Region>::distributed(count);
    regions.write(commands.valid, regions.wrap(index), region);
    let keys: Vec<(Bool, UInt)> = (0..count).map(|_| (reg(false), reg_like(rkey))).collect();
    for (place, key) in keys.iter().enumerate() {
        let is_in_use = region.read | region.write | region.atomic;
        key.set_when(commands.valid & regions.wrap(index).eq(place), (is_in_use, rkey));
    }

    let (mut pipe, request) = Pipeline::from_flow(requests);
    let matches: Vec<_> =
        keys.iter().map(|&(is_in_use, key)| is_in_use & key.eq(request.key)).collect();
    let place_of =
        |(place, &found): (usize, &Bool)| found.select(uint(index_width(count), place as u128), 0);
    let place = matches.iter().enumerate().map(place_of).reduce(|a, b| a | b);
    let region = pipe.read(regions, place.expect("there is at least one region"));

    meet!(pipe, region, request, is_known = any(matches));
    let has_right = wire(region.atomic);
    has_right.set_when(request.operation.eq(Operation::Write), region.write);
    has_right.set_when(request.operation.eq(Operation::Read), region.read);
    // One more bit, so that an address below the region is a large offset and never wraps into it.
    let offset = request.address.widen(65) - region.address.widen(65);

    step!(pipe, region, offset, extent = request.extent, may = is_known & has_right);
    let is_near = !offset.bits(Length::WIDTH..).any();
    let is_inside =
        (offset.resize(Length::WIDTH).widen(33) + extent.widen(33)).le(region.length.widen(33));
    let address = region.sram_offset.resize(Address::WIDTH) + offset.resize(Address::WIDTH);
    pipe.step(Reach { is_allowed: may & is_near & is_inside, domain: region.domain, address })
}
