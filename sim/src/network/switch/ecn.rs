//! The ECN field of an IPv4 packet.

const ECN_BITS: u8 = 0b11;
const NOT_CAPABLE: u8 = 0b00;
pub(in crate::network) const CAPABLE: u8 = 0b10;
pub(in crate::network) const CONGESTED: u8 = 0b11;

/// Marks the frame if it is ECN-capable and not yet marked, and tells whether it did.
pub(super) fn mark(frame: &mut [u8]) -> bool {
    let is_open = field(frame).is_some_and(|ecn| !matches!(ecn, NOT_CAPABLE | CONGESTED));
    if is_open {
        set(frame, CONGESTED);
    }
    is_open
}

/// Where the frame's IPv4 header starts, if it has one up to its checksum.
fn start(frame: &[u8]) -> Option<usize> {
    let start = match frame.get(12..18)? {
        [0x08, 0x00, ..] => 14,
        [0x81, 0x00, _, _, 0x08, 0x00] => 18,
        _ => return None,
    };
    (frame.len() >= start + 12).then_some(start)
}

/// DSCP and ECN.
pub(in crate::network) fn tos(frame: &[u8]) -> Option<u8> {
    start(frame).map(|start| frame[start + 1])
}

pub(in crate::network) fn field(frame: &[u8]) -> Option<u8> {
    tos(frame).map(|tos| tos & ECN_BITS)
}

pub(in crate::network) fn set(frame: &mut [u8], ecn: u8) {
    let Some(start) = start(frame) else { return };
    let [_, tos, .., high, low] = &mut frame[start..start + 12] else { return };
    // An incremental update (RFC 1624), so that a wrong checksum stays wrong.
    let terms = [!u16::from_be_bytes([*high, *low]), !u16::from(*tos & ECN_BITS), ecn.into()];
    let sum = terms.into_iter().fold(0, |sum: u16, term| {
        let (sum, carry) = sum.overflowing_add(term);
        sum + u16::from(carry)
    });
    [*high, *low] = (!sum).to_be_bytes();
    *tos = *tos & !ECN_BITS | ecn;
}

#[cfg(test)]
mod tests {
    use super::mark;
    use crate::network::{NODE, client_host};
    use crate::wire::{Body, Frame, Ipv4, Udp};

    fn frame(tos: u8, id: u16) -> Vec<u8> {
        let ip = Ipv4 { tos, id, ..Ipv4::new(NODE.ip, client_host(0).ip) };
        let body = Body::Udp(ip, Udp { source_port: 1, destination_port: 2, payload: &[] });
        Frame { destination: client_host(0).mac, source: NODE.mac, body }.to_bytes()
    }

    #[test]
    fn a_marked_frame_is_as_if_sent_marked_whatever_its_checksum() {
        for (id, tos) in (0..=u16::MAX).flat_map(|id| [(id, 0x69), (id, 0x6a)]) {
            let mut marked = frame(tos, id);
            assert!(mark(&mut marked));
            assert_eq!(marked, frame(0x6b, id));
        }
    }

    #[test]
    fn a_vlan_tag_is_skipped() {
        let tagged = |frame: Vec<u8>| [&frame[..12], &[0x81, 0, 0, 5], &frame[12..]].concat();
        let mut marked = tagged(frame(2, 0));
        assert!(mark(&mut marked));
        assert_eq!(marked, tagged(frame(3, 0)));
    }

    #[test]
    fn other_frames_are_left_alone() {
        let arp = Frame::arp_request(NODE, client_host(0).ip).to_bytes();
        for original in [frame(0, 0), frame(3, 0), frame(2, 0)[..20].to_vec(), arp, vec![]] {
            let mut frame = original.clone();
            assert!(!mark(&mut frame));
            assert_eq!(frame, original);
        }
    }
}
