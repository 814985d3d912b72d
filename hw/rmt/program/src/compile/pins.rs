//! Headers that must be in certain slots, because the deparser or the flow's hash looks for them there.

use dpu_abi::rmt::{INNER, IPV6_REST, Kind, QUOTED_TRANSPORT, QUOTING};

use crate::language::action::Effect;
use crate::language::headers::*;

#[derive(Clone, Copy, PartialEq)]
pub struct Pin {
    pub header: usize,
    /// The word of the header at which the slot starts.
    pub first: usize,
    pub slot: usize,
    pub kind: Kind,
    /// What needs it.
    pub purpose: &'static str,
}

/// Those that `effect` needs.
pub fn pins(types: &Headers, effect: &Effect) -> Vec<Pin> {
    let changes = |header: usize| {
        effect.changes.iter().any(|it| it.field.header == header) && types.0[header].is_standard
    };
    let mut pins = Vec::new();
    let mut pin = |purpose, header, first, slot, kind| {
        pins.push(Pin { header, first, slot, kind, purpose });
    };
    if changes(INNER_IPV4) {
        pin("a change to `inner_ipv4`", INNER_IPV4, 0, INNER, Kind::InnerIpv4);
    }
    if changes(QUOTED_IPV4) {
        let purpose = "a change to `quoted_ipv4`";
        pin(purpose, QUOTED_IPV4, 2, INNER, Kind::QuotedIpv4);
        pin(purpose, QUOTED_UDP, 0, QUOTED_TRANSPORT, Kind::Udp);
        pin(purpose, QUOTED_TCP, 5, QUOTED_TRANSPORT, Kind::Tcp);
        pin(purpose, ICMP, 0, QUOTING, Kind::Icmp);
    }
    if effect.hashes_flow {
        for (slot, first, _) in IPV6_REST {
            pin("`hash(flow)`", IPV6, first, slot, Kind::Ipv6);
        }
    }
    pins
}
