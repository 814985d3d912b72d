//! Linux's tables of routes and neighbours, as `/proc/net` shows them.

use std::cmp::Reverse;
use std::net::Ipv4Addr;

use super::Prefix;

const ROUTE_IS_UP: u32 = 0x1;
const ROUTE_HAS_GATEWAY: u32 = 0x2;
const NEIGHBOUR_IS_COMPLETE: u32 = 0x2;

/// The gateway of the best route to `ip` over `interface`, or `ip` itself if it is on that link.
pub(super) fn first_hop(routes: &str, interface: &str, ip: Ipv4Addr) -> Option<Ipv4Addr> {
    let candidates = rows(routes).filter_map(|row| {
        let [device, network, gateway, flags, _, _, metric, mask, ..] = row[..] else {
            return None;
        };
        let prefix = Prefix::new(address(network)?, address(mask)?.to_bits().leading_ones())?;
        let (flags, metric) = (number(flags)?, metric.parse::<u32>().ok()?);
        let hop = if flags & ROUTE_HAS_GATEWAY == 0 { ip } else { address(gateway)? };
        let fits = device == interface && flags & ROUTE_IS_UP != 0 && prefix.contains(ip);
        fits.then_some(((Reverse(prefix.length()), metric), hop))
    });
    candidates.min_by_key(|&(rank, _)| rank).map(|(_, hop)| hop)
}

/// A neighbour's Ethernet address, if it has answered.
pub(super) fn neighbour(neighbours: &str, interface: &str, ip: Ipv4Addr) -> Option<[u8; 6]> {
    rows(neighbours).find_map(|row| {
        let [address, _, flags, mac, _, device] = row[..] else { return None };
        let is_complete = number(flags)? & NEIGHBOUR_IS_COMPLETE != 0;
        let fits = device == interface && address.parse() == Ok(ip) && is_complete;
        fits.then(|| hex::decode(mac.replace(':', "")).ok()?.try_into().ok())?
    })
}

fn rows(table: &str) -> impl Iterator<Item = Vec<&str>> {
    table.lines().skip(1).map(|line| line.split_whitespace().collect())
}

fn number(digits: &str) -> Option<u32> {
    u32::from_str_radix(digits.trim_start_matches("0x"), 16).ok()
}

/// The kernel prints an address's four bytes as if they were a native number.
fn address(digits: &str) -> Option<Ipv4Addr> {
    number(digits).map(|number| number.to_ne_bytes().into())
}
