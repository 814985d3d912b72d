//! Setting the congestion mark of an IPv4 packet.

const ECN_BITS: u8 = 0b11;
const NOT_CAPABLE: u8 = 0b00;
const CONGESTED: u8 = 0b11;

/// Marks the frame if it is ECN-capable and not yet marked, and tells whether it did.
pub(super) fn mark(frame: &mut [u8]) -> bool {
    let start = match frame.get(12..18) {
        Some([0x08, 0x00, ..]) => 14,
        Some([0x81, 0x00, _, _, 0x08, 0x00]) => 18,
        _ => return false,
    };
    let Some([_, tos, .., high, low]) = frame.get_mut(start..start + 12) else { return false };
    if matches!(*tos & ECN_BITS, NOT_CAPABLE | CONGESTED) {
        return false;
    }
    // An incremental update (RFC 1624), so that a wrong checksum stays wrong.
    let growth = u16::from(CONGESTED - (*tos & ECN_BITS));
    let (sum, carry) = (!u16::from_be_bytes([*high, *low])).overflowing_add(growth);
    [*high, *low] = (!(sum + u16::from(carry))).to_be_bytes();
    *tos |= CONGESTED;
    true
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
