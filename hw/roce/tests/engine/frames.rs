//! Frames built and read byte by byte, sharing nothing with the engine's own headers.

pub const NODE_MAC: [u8; 6] = [2, 0, 0, 0, 0, 1];
pub const PEER_MAC: [u8; 6] = [2, 0, 0, 0, 0, 2];
pub const NODE_IP: [u8; 4] = [192, 0, 2, 1];
pub const PEER_IP: [u8; 4] = [192, 0, 2, 2];

pub const WRITE: u8 = 0x0a;
pub const WRITE_IMMEDIATE: u8 = 0x0b;
pub const READ: u8 = 0x0c;
pub const FIRST: u8 = 0x0d;
pub const MIDDLE: u8 = 0x0e;
pub const LAST: u8 = 0x0f;
pub const ONLY: u8 = 0x10;

pub fn checksum(bytes: &[u8]) -> u16 {
    let word = |pair: &[u8]| u32::from(pair[0]) << 8 | u32::from(*pair.get(1).unwrap_or(&0));
    let sum: u32 = bytes.chunks(2).map(word).sum();
    let folded = (sum & 0xffff) + (sum >> 16);
    !((folded + (folded >> 16)) as u16)
}

pub fn mend_checksum(frame: &mut [u8]) {
    frame[24..26].fill(0);
    let sum = checksum(&frame[14..34]);
    frame[24..26].copy_from_slice(&sum.to_be_bytes());
}

/// Writes the ICRC into the frame's last four bytes.
pub fn mend_icrc(frame: &mut [u8]) {
    let end = frame.len() - 4;
    let mut covered = [&[0xff; 8], &frame[14..end]].concat();
    for variant in [15, 22, 24, 25, 40, 41, 46] {
        covered[variant - 6] = 0xff;
    }
    frame[end..].copy_from_slice(&crc32fast::hash(&covered).to_le_bytes());
}

pub fn ipv4(protocol: u8, body: &[u8]) -> Vec<u8> {
    let length = (20 + body.len() as u16).to_be_bytes();
    let header = [0x45, 0, length[0], length[1], 0x12, 0x34, 0x40, 0, 9, protocol, 0, 0];
    let mut frame = [&NODE_MAC[..], &PEER_MAC, &[8, 0], &header, &PEER_IP, &NODE_IP, body].concat();
    mend_checksum(&mut frame);
    frame
}

pub fn roce(opcode: u8, qp: u32, psn: u32, extension: &[u8], payload: &[u8]) -> Vec<u8> {
    let pad = payload.len().wrapping_neg() % 4;
    let length = (8 + 12 + extension.len() + payload.len() + pad + 4) as u16;
    let udp = [&[0xc0, 0x01, 0x12, 0xb7][..], &length.to_be_bytes(), &[0, 0]].concat();
    let bth =
        [[opcode, (pad as u8) << 4, 0xff, 0xff], qp.to_be_bytes(), (psn & 0xff_ffff).to_be_bytes()];
    let mut frame =
        ipv4(17, &[&udp, &bth.concat(), extension, payload, &vec![0xee; pad + 4]].concat());
    mend_icrc(&mut frame);
    frame
}

pub fn datagram(payload: &[u8]) -> Vec<u8> {
    roce(0x64, 0x11, 0, &[0x11, 0x11, 0x11, 0x11, 0, 0, 0, 0x77], payload)
}

pub fn acknowledge(qp: u32, psn: u32, syndrome: u8) -> Vec<u8> {
    roce(0x11, qp, psn, &[syndrome, 0, 0, 1], &[])
}

pub fn read_response(opcode: u8, qp: u32, psn: u32, payload: &[u8]) -> Vec<u8> {
    roce(opcode, qp, psn, if opcode == MIDDLE { &[] } else { &[0x1f, 0, 0, 1] }, payload)
}

/// A request that the node sent.
#[derive(Debug, Clone, PartialEq)]
pub struct Request {
    pub opcode: u8,
    pub qp: u32,
    pub psn: u32,
    pub wants_ack: bool,
    pub address: u64,
    pub rkey: u32,
    pub length: u32,
    pub immediate: Option<u32>,
    pub payload: Vec<u8>,
}

impl Request {
    /// Checks all that every request has in common.
    pub fn parse(frame: &[u8]) -> Self {
        let field = |at: usize, bytes: usize| {
            frame[at..at + bytes].iter().fold(0, |value, &byte| value << 8 | u64::from(byte))
        };
        let mut mended = frame.to_vec();
        mend_checksum(&mut mended);
        mend_icrc(&mut mended);
        assert_eq!(frame, mended, "checksum or ICRC");
        assert_eq!(frame[..14], [&PEER_MAC[..], &NODE_MAC, &[8, 0]].concat());
        assert_eq!(frame[26..34], [NODE_IP, PEER_IP].concat());
        assert_eq!([field(16, 2) + 14, field(38, 2) + 34], [frame.len() as u64; 2]);
        assert_eq!((field(36, 2), frame[43] & 0xcf, field(44, 2)), (4791, 0x40, 0xffff));

        let immediate = (frame[42] == WRITE_IMMEDIATE).then(|| field(70, 4) as u32);
        let padded = &frame[if immediate.is_some() { 74 } else { 70 }..frame.len() - 4];
        let (payload, pad) = padded.split_at(padded.len() - usize::from(frame[43] >> 4 & 3));
        assert!(pad.iter().all(|&byte| byte == 0), "the pad shows other data");
        Self {
            opcode: frame[42],
            qp: field(47, 3) as u32,
            psn: field(51, 3) as u32,
            wants_ack: frame[50] == 0x80,
            address: field(54, 8),
            rkey: field(62, 4) as u32,
            length: field(66, 4) as u32,
            immediate,
            payload: payload.to_vec(),
        }
    }
}

/// Bytes that differ from those of another length or seed.
pub fn pattern(length: usize, seed: usize) -> Vec<u8> {
    (0..length).map(|i| ((i + length + 31 * seed) % 251) as u8).collect()
}

/// Any RoCEv2 frame of the node's: its opcode, its PSN, and all between its BTH and its pad.
pub fn parse(frame: &[u8]) -> (u8, u32, Vec<u8>) {
    let packet = &frame[..14 + usize::from(u16::from_be_bytes([frame[16], frame[17]]))];
    let mut mended = packet.to_vec();
    mend_checksum(&mut mended);
    mend_icrc(&mut mended);
    assert_eq!((packet, frame.len()), (&mended[..], packet.len().max(60)));
    let end = packet.len() - 4 - usize::from(frame[43] >> 4 & 3);
    (frame[42], u32::from_be_bytes([0, frame[51], frame[52], frame[53]]), frame[54..end].to_vec())
}

/// Sets AckReq.
pub fn asking(mut frame: Vec<u8>) -> Vec<u8> {
    frame[50] = 0x80;
    mend_icrc(&mut frame);
    frame
}
