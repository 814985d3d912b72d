//! The other end of whatever a node's RMT program wraps its frames in.

use std::borrow::Cow;

use super::Network;
use super::switch::ecn;
use crate::wire::{Body, Frame, Host, Ipv4, Udp};

const VXLAN_PORT: u16 = 4789;
const GENEVE_PORT: u16 = 6081;
/// The first word of each header: VXLAN's says that it has a VNI, and Geneve's that it carries
/// Ethernet and no options.
const VXLAN_START: [u8; 4] = [0x08, 0, 0, 0];
const GENEVE_START: [u8; 4] = [0, 0, 0x65, 0x58];
/// Of a customer's tag and a provider's.
const TAG_TYPES: [[u8; 2]; 2] = [[0x81, 0x00], [0x88, 0xa8]];
const TAG_OFFSET: usize = 12;
const SOURCE_PORT: u16 = 0xc000;

/// Stands between the link and the clients, which so see plain frames. It speaks VLAN, VXLAN and
/// Geneve with the simulator's own codec, and drops a frame whose wrapping is wrong in any way.
///
/// A real switch sees only a tunnel's outer header, but the simulated one stands behind this. So its marks
/// move outward on their way to the node, and it gets the node's frames with their outer ECN field.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FarEnd {
    /// The outermost first.
    layers: Vec<Layer>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Layer {
    Tag([u8; 4]),
    Tunnel { node: Host, far: Host, port: u16, header: [u8; 8] },
}

impl FarEnd {
    /// The far end for a node whose RoCEv2 frames look like `sample` on the wire. `None` if that has
    /// a header which it does not speak.
    pub fn facing(sample: &[u8]) -> Option<Self> {
        let (mut layers, mut frame) = (Vec::new(), sample.to_vec());
        while !matches!(Frame::parse(&frame), Ok(Frame { body: Body::Roce(..), .. })) {
            let layer = Layer::of(&frame)?;
            frame = layer.peel(&frame)?.into_owned();
            layers.push(layer);
        }
        Some(Self { layers })
    }

    /// A client's frame, as it goes on the wire.
    pub(super) fn wrap(&self, frame: Vec<u8>) -> Vec<u8> {
        self.layers.iter().rev().fold(frame, |frame, layer| layer.wrap(frame))
    }

    /// What a frame of the node's carries, if it is wrapped rightly.
    pub(super) fn open<'a>(&self, frame: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        self.peel(frame, |layer| layer)
    }

    /// What a frame of the clients' carries.
    pub(super) fn reopen<'a>(&self, frame: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        self.peel(frame, Layer::reversed)
    }

    fn peel<'a>(&self, frame: &'a [u8], turn: fn(Layer) -> Layer) -> Option<Cow<'a, [u8]>> {
        self.layers.iter().try_fold(Cow::Borrowed(frame), |frame, &layer| match frame {
            Cow::Borrowed(frame) => turn(layer).peel(frame),
            Cow::Owned(frame) => turn(layer).peel(&frame).map(|it| it.into_owned().into()),
        })
    }
}

impl Layer {
    /// The outermost of a frame of the node's.
    fn of(frame: &[u8]) -> Option<Self> {
        let tag: [u8; 4] = *frame.get(TAG_OFFSET..)?.first_chunk()?;
        if TAG_TYPES.contains(&[tag[0], tag[1]]) {
            return Some(Self::Tag(tag));
        }
        let Frame { destination, source, body: Body::Udp(ip, udp) } = Frame::parse(frame).ok()?
        else {
            return None;
        };
        let (port, header) = (udp.destination_port, *udp.payload.first_chunk::<8>()?);
        let (node, far) =
            (Host { mac: source, ip: ip.source }, Host { mac: destination, ip: ip.destination });
        let is_known = [(VXLAN_PORT, VXLAN_START), (GENEVE_PORT, GENEVE_START)]
            .iter()
            .any(|(known, start)| port == *known && header.starts_with(start));
        is_known.then_some(Self::Tunnel { node, far, port, header })
    }

    fn reversed(self) -> Self {
        match self {
            Self::Tunnel { node, far, port, header } => {
                Self::Tunnel { node: far, far: node, port, header }
            }
            tag => tag,
        }
    }

    fn wrap(self, mut frame: Vec<u8>) -> Vec<u8> {
        match self {
            Self::Tag(tag) => [&frame[..TAG_OFFSET], &tag, &frame[TAG_OFFSET..]].concat(),
            Self::Tunnel { node, far, port, header } => {
                let ip = Ipv4 { tos: ecn::tos(&frame).unwrap_or(0), ..Ipv4::new(far.ip, node.ip) };
                if ecn::field(&frame) == Some(ecn::CONGESTED) {
                    ecn::set(&mut frame, ecn::CAPABLE);
                }
                let payload = &[&header[..], &frame].concat();
                let udp = Udp { source_port: SOURCE_PORT, destination_port: port, payload };
                let body = Body::Udp(ip, udp);
                Frame { destination: node.mac, source: far.mac, body }.to_bytes()
            }
        }
    }

    fn peel(self, frame: &[u8]) -> Option<Cow<'_, [u8]>> {
        match self {
            Self::Tag(tag) => {
                let (addresses, rest) = frame.split_at_checked(TAG_OFFSET)?;
                Some([addresses, rest.strip_prefix(&tag)?].concat().into())
            }
            Self::Tunnel { node, far, port, header } => {
                let outer = Frame::parse(frame).ok()?;
                let Body::Udp(ip, udp) = outer.body else { return None };
                let is_ours = (outer.destination, ip.source, ip.destination, udp.destination_port)
                    == (far.mac, node.ip, far.ip, port);
                let mut inner = Cow::from(udp.payload.strip_prefix(&header).filter(|_| is_ours)?);
                let outer_ecn = ecn::field(frame)?;
                if ecn::field(&inner).is_some_and(|it| it != outer_ecn) {
                    ecn::set(inner.to_mut(), outer_ecn);
                }
                Some(inner)
            }
        }
    }
}

impl Network {
    /// Puts `far_end` before the clients. Taps see what it carries; a pcap, a hook and injected
    /// frames are those of the wire.
    pub fn set_far_end(&mut self, far_end: FarEnd) {
        self.far_end = far_end;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::network::{NODE, client_host};
    use crate::wire::{Opcode, Packet, Psn};

    #[test]
    fn it_learns_a_tagged_tunnel_and_refuses_another_vni() {
        let packet = Packet::new(Opcode::CNP, 2, Psn::new(0));
        let plain = Frame::roce(NODE, client_host(0), packet).to_bytes();
        let tunnel = |vni| Layer::Tunnel {
            node: Host { ip: [198, 51, 100, 1].into(), ..NODE },
            far: Host { ip: [198, 51, 100, 2].into(), ..client_host(0) },
            port: VXLAN_PORT,
            header: [8, 0, 0, 0, 0, 0, vni, 0],
        };
        let tag = Layer::Tag([0x81, 0, 0, 7]);
        let from_node = |vni| tag.wrap(tunnel(vni).reversed().wrap(plain.clone()));

        let far_end = FarEnd::facing(&from_node(42)).unwrap();
        assert_eq!(far_end.layers, [tag, tunnel(42)]);
        assert_eq!(far_end.open(&from_node(42)).unwrap(), plain);
        assert_eq!(far_end.open(&from_node(43)), None);
        assert_eq!(far_end.reopen(&far_end.wrap(plain.clone())).unwrap(), plain);
        assert_eq!(FarEnd::facing(&[0x55; 100]), None);
    }

    #[test]
    fn a_switch_marks_a_tunnels_frames_only_in_their_outer_header() {
        let (node, far) = (NODE, client_host(0));
        let tunnel =
            Layer::Tunnel { node, far, port: VXLAN_PORT, header: [8, 0, 0, 0, 0, 0, 42, 0] };
        let with = |tos| {
            let udp = Udp { source_port: 1, destination_port: 2, payload: &[0; 20] };
            let body = Body::Udp(Ipv4 { tos, ..Ipv4::new(far.ip, node.ip) }, udp);
            Frame { destination: node.mac, source: far.mac, body }.to_bytes()
        };
        let marked = tunnel.wrap(with(0x63));
        assert_eq!((ecn::tos(&marked), &marked[50..]), (Some(0x63), &with(0x62)[..]));
        assert_eq!(tunnel.reversed().peel(&marked).unwrap(), with(0x63));

        let mut deaf = tunnel.reversed().wrap(with(0x62));
        ecn::set(&mut deaf, 0);
        assert_eq!(tunnel.peel(&deaf).unwrap(), with(0x60));
    }
}
