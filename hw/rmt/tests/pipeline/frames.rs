//! Frames, built byte by byte with every checksum computed over all that it covers.

use rand::Rng;
use rand::seq::IndexedRandom;

pub type Frame = Vec<u8>;

pub const TCP: u8 = 6;
pub const UDP: u8 = 17;
pub const ROCE: u16 = 4791;
pub const VXLAN: u16 = 4789;

/// An IPv4 frame of UDP or TCP.
#[derive(Clone, Debug)]
pub struct Ipv4Frame {
    pub tags: usize,
    pub option_words: usize,
    pub ecn: u8,
    pub fragment: u16,
    pub addresses: [u32; 2],
    pub protocol: u8,
    pub ports: [u16; 2],
    pub has_udp_checksum: bool,
    /// For RoCEv2, from the BTH on and without the ICRC.
    pub payload: Vec<u8>,
}

impl Ipv4Frame {
    pub fn new(protocol: u8, port: u16, payload_bytes: usize) -> Self {
        Self {
            tags: 0,
            option_words: 0,
            ecn: 2,
            fragment: 0x4000,
            addresses: [0xc000_0201, 0xc000_0202],
            protocol,
            ports: [0xc123, port],
            has_udp_checksum: port != ROCE,
            payload: (0..payload_bytes).map(|at| (at * 37 + at / 256) as u8).collect(),
        }
    }

    pub fn bytes(&self) -> Frame {
        let is_roce = self.protocol == UDP && self.ports[1] == ROCE;
        let mut segment = self.ports.map(u16::to_be_bytes).concat();
        let checksum_at = if self.protocol == TCP { 16 } else { 6 };
        if self.protocol == TCP {
            segment.extend([0, 0, 0, 1, 0, 0, 0, 2, 0x50, 0x10, 0xff, 0, 0, 0, 0, 0]);
        } else {
            let length = 8 + self.payload.len() + if is_roce { 4 } else { 0 };
            segment.extend([(length as u16).to_be_bytes(), [0, 0]].concat());
        }
        segment.extend(&self.payload);
        let segment_bytes = segment.len() + if is_roce { 4 } else { 0 };

        let addresses = self.addresses.map(u32::to_be_bytes).concat();
        let length = (20 + 4 * self.option_words + segment_bytes) as u16;
        let mut ip = vec![0x45 + self.option_words as u8, self.ecn];
        ip.extend([length, 0x1234, self.fragment].map(u16::to_be_bytes).concat());
        ip.extend(
            [&[64, self.protocol, 0, 0], &addresses[..], &vec![1; 4 * self.option_words]].concat(),
        );
        let of_ip = checksum(&ip);
        ip[10..12].copy_from_slice(&of_ip.to_be_bytes());

        if is_roce {
            let mut covered = [&[0xff; 8], &ip[..], &segment].concat();
            let variant = [1, 8, 10, 11, ip.len() + 6, ip.len() + 7, ip.len() + 12];
            covered
                .iter_mut()
                .skip(8)
                .enumerate()
                .filter(|it| variant.contains(&it.0))
                .for_each(|it| *it.1 = 0xff);
            segment.extend(crc32fast::hash(&covered).to_le_bytes());
        }
        if self.protocol == TCP || self.has_udp_checksum {
            let pseudo =
                [&addresses[..], &[0, self.protocol], &(segment_bytes as u16).to_be_bytes()];
            let sum = checksum(&[&pseudo.concat()[..], &segment].concat());
            let sum = if sum == 0 && self.protocol == UDP { 0xffff } else { sum };
            segment[checksum_at..checksum_at + 2].copy_from_slice(&sum.to_be_bytes());
        }
        ethernet(self.tags, 0x0800, &[ip, segment].concat())
    }
}

pub fn ethernet(tags: usize, ethertype: u16, payload: &[u8]) -> Frame {
    let tags = [0x81, 0, 0, 5].repeat(tags);
    [&[2, 0, 0, 0, 0, 1, 2, 0, 0, 0, 0, 2], &tags[..], &ethertype.to_be_bytes(), payload].concat()
}

pub fn checksum(bytes: &[u8]) -> u16 {
    let word = |pair: &[u8]| u64::from(pair[0]) << 8 | u64::from(*pair.get(1).unwrap_or(&0));
    !((bytes.chunks(2).map(word).sum::<u64>() - 1) % 0xffff + 1) as u16
}

/// A frame of any kind that a parser may stumble over, and often damaged or cut short.
pub fn any_frame(random: &mut impl Rng) -> Frame {
    let mut frame = whole_frame(random);
    match random.random_range(0..10) {
        0 => frame.truncate(random.random_range(1..140)),
        1 => {
            let at = random.random_range(0..frame.len().min(60));
            frame[at] = random.random();
        }
        2 => frame.resize(frame.len() + random.random_range(0..20), 0),
        _ => {}
    }
    frame
}

fn whole_frame(random: &mut impl Rng) -> Frame {
    let bytes = *[0, 2, 6, 12, 16, 22, 60, 86, 150, 300].choose(random).unwrap();
    let bytes = if random.random_bool(0.2) { random.random_range(0..200) } else { bytes };
    let kinds = [(UDP, ROCE), (UDP, ROCE), (UDP, VXLAN), (UDP, 53), (TCP, 80), (1, 0)];
    let &(protocol, port) = kinds.choose(random).unwrap();
    let mut frame = Ipv4Frame {
        tags: *[0, 0, 0, 0, 1, 1, 2, 3].choose(random).unwrap(),
        option_words: *[0, 0, 0, 0, 0, 0, 1, 10].choose(random).unwrap(),
        fragment: *[0, 0, 0x4000, 0x4000, 0x4000, 0x4000, 0x2000, 0x0007].choose(random).unwrap(),
        addresses: [random.random_range(1..5), random.random()],
        has_udp_checksum: random.random(),
        payload: (0..bytes).map(|_| random.random()).collect(),
        ..Ipv4Frame::new(protocol, port, 0)
    };
    if port == VXLAN {
        frame.payload = [&[8, 0, 0, 0, 0, 0, 42, 0], &whole_frame(random)[..]].concat();
    }
    match random.random_range(0..10) {
        0 => ethernet(frame.tags, random.random(), &frame.payload),
        1 => {
            let segment =
                Ipv4Frame { tags: 0, option_words: 0, ..frame.clone() }.bytes().split_off(34);
            let length = (segment.len() as u16).to_be_bytes();
            let header = [&[0x60, 0, 0, 0], &length[..], &[protocol, 64], &[0x20; 32]].concat();
            ethernet(frame.tags, 0x86dd, &[header, segment].concat())
        }
        _ => frame.bytes(),
    }
}
