//! The frames of a pcap or pcapng file.

use std::borrow::Cow;
use std::error::Error;
use std::time::Duration;

use pcap_file::DataLink;
use pcap_file::pcap::{PcapParseError, PcapParser, PcapTsResolution};
use pcap_file::pcapng::blocks::enhanced_packet::EnhancedPacketOption;
use pcap_file::pcapng::blocks::interface_description::{
    InterfaceDescriptionBlock, InterfaceDescriptionOption,
};
use pcap_file::pcapng::blocks::{ENHANCED_PACKET_BLOCK, PACKET_BLOCK, SIMPLE_PACKET_BLOCK};
use pcap_file::pcapng::{Block, PcapNgParseError, PcapNgParser};

/// How the usual compressed files start, and what unpacks each.
const COMPRESSORS: [(&[u8], &str); 5] = [
    (b"\x1f\x8b", "gzip"),
    (b"\x28\xb5\x2f\xfd", "zstd"),
    (b"\x04\x22\x4d\x18", "lz4"),
    (b"\xfd7zXZ", "xz"),
    (b"BZh", "bzip2"),
];

/// Why a file cannot be played. Frames are numbered from 1, in the order of the file.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RecordingError {
    #[error("the file is empty")]
    Empty,
    #[error("it is neither a pcap nor a pcapng file")]
    UnknownFormat,
    #[error("it is compressed; unpack it with `{0} -d`")]
    Compressed(&'static str),
    #[error("the file is cut off (truncated) {}", after(*.0))]
    CutOff(usize),
    #[error("the file cannot be understood {}: {cause}", after(*.frames))]
    Damaged { frames: usize, cause: String },
    #[error(
        "frame {frame} is truncated to {kept} of its {length} bytes; capture with a larger \
         snapshot length (snaplen)"
    )]
    Truncated { frame: usize, kept: usize, length: u32 },
    #[error("its link type is {:?} ({}), not Ethernet", .0, u32::from(*.0))]
    LinkType(DataLink),
}

fn after(frames: usize) -> String {
    match frames {
        0 => "before the end of its first frame".into(),
        _ => format!("after frame {frames}"),
    }
}

/// A frame without its FCS, and when it was seen.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Recorded<'a> {
    pub time: Duration,
    pub frame: Cow<'a, [u8]>,
}

/// Reads a file's frames, in the order of the file.
pub fn read_recording(file: &[u8]) -> Result<Vec<Recorded<'_>>, RecordingError> {
    let mut frames = Frames(Vec::new());
    match file {
        [] => return Err(RecordingError::Empty),
        [0x0a, 0x0d, 0x0d, 0x0a, ..] => frames.read_pcapng(file)?,
        [0xa1, 0xb2, ..] | [_, _, 0xb2, 0xa1, ..] => frames.read_pcap(file)?,
        _ => {
            let compressor = COMPRESSORS.iter().find(|(magic, _)| file.starts_with(magic));
            let compressed = compressor.map(|&(_, name)| RecordingError::Compressed(name));
            return Err(compressed.unwrap_or(RecordingError::UnknownFormat));
        }
    }
    Ok(frames.0)
}

struct Frames<'a>(Vec<Recorded<'a>>);

impl<'a> Frames<'a> {
    fn read_pcap(&mut self, file: &'a [u8]) -> Result<(), RecordingError> {
        let (mut rest, parser) = PcapParser::new(file).map_err(|it| self.pcap_fault(it))?;
        // The link type's upper half may give the length of an FCS, in pairs of bytes.
        let link = u32::from(parser.header().datalink);
        require_ethernet((link & 0xffff).into())?;
        let fcs_bytes = if link & 1 << 26 == 0 { 0 } else { 2 * (link >> 28) };
        let fraction = match parser.header().ts_resolution {
            PcapTsResolution::MicroSecond => Duration::from_micros(1),
            PcapTsResolution::NanoSecond => Duration::from_nanos(1),
        };
        while !rest.is_empty() {
            // Raw, because some writers exceed their own snapshot length, or round up to a second.
            let (next, packet) = parser.next_raw_packet(rest).map_err(|it| self.pcap_fault(it))?;
            let time = Duration::from_secs(packet.ts_sec.into()) + fraction * packet.ts_frac;
            self.add(time, packet.data, packet.orig_len, fcs_bytes)?;
            rest = next;
        }
        Ok(())
    }

    fn read_pcapng(&mut self, file: &'a [u8]) -> Result<(), RecordingError> {
        let (mut rest, mut parser) = PcapNgParser::new(file).map_err(|it| self.pcapng_fault(it))?;
        while !rest.is_empty() {
            let (next, raw) = parser.next_raw_block(rest).map_err(|it| self.pcapng_fault(it))?;
            rest = next;
            if ![ENHANCED_PACKET_BLOCK, PACKET_BLOCK, SIMPLE_PACKET_BLOCK].contains(&raw.type_) {
                continue;
            }
            let block = raw.try_into_block(parser.state()).map_err(|it| self.damaged(&it))?;
            let (interface, time, data, length, own_fcs) = match block {
                Block::EnhancedPacket(it) => {
                    let fcs_bytes = it.options.iter().find_map(packet_fcs_bytes);
                    (it.interface_id, it.timestamp, it.data, it.original_len, fcs_bytes)
                }
                Block::Packet(it) => {
                    (it.interface_id.into(), it.timestamp, it.data, it.original_len, None)
                }
                // It has no time of its own, so it follows the frame before it.
                Block::SimplePacket(it) => {
                    let time = self.0.last().map_or(Duration::ZERO, |last| last.time);
                    (0, time, it.data, it.original_len, None)
                }
                _ => continue,
            };
            // The parser has refused a packet of an unknown interface.
            let interface = &parser.interfaces()[interface as usize];
            require_ethernet(interface.linktype)?;
            self.add(time, data, length, own_fcs.unwrap_or(interface_fcs_bytes(interface)))?;
        }
        Ok(())
    }

    fn add(
        &mut self,
        time: Duration,
        data: Cow<'a, [u8]>,
        length: u32,
        fcs_bytes: u32,
    ) -> Result<(), RecordingError> {
        let kept = data.len();
        if kept < length as usize {
            return Err(RecordingError::Truncated { frame: self.0.len() + 1, kept, length });
        }
        let end = kept.saturating_sub(fcs_bytes as usize);
        let frame = match data {
            Cow::Borrowed(data) => data[..end].into(),
            Cow::Owned(data) => data[..end].to_vec().into(),
        };
        self.0.push(Recorded { time, frame });
        Ok(())
    }

    fn pcap_fault(&self, error: PcapParseError) -> RecordingError {
        match error {
            PcapParseError::IncompleteBuffer(..) => RecordingError::CutOff(self.0.len()),
            other => self.damaged(&other),
        }
    }

    fn pcapng_fault(&self, error: PcapNgParseError) -> RecordingError {
        match error {
            PcapNgParseError::IncompleteBuffer(..) => RecordingError::CutOff(self.0.len()),
            other => self.damaged(&other),
        }
    }

    fn damaged(&self, mut error: &dyn Error) -> RecordingError {
        while let Some(deeper) = error.source() {
            error = deeper;
        }
        RecordingError::Damaged { frames: self.0.len(), cause: error.to_string() }
    }
}

fn require_ethernet(link: DataLink) -> Result<(), RecordingError> {
    if link == DataLink::ETHERNET { Ok(()) } else { Err(RecordingError::LinkType(link)) }
}

fn packet_fcs_bytes(option: &EnhancedPacketOption<'_>) -> Option<u32> {
    let EnhancedPacketOption::Flags(flags) = option else { return None };
    Some(flags >> 5 & 0xf).filter(|&bytes| bytes > 0)
}

fn interface_fcs_bytes(interface: &InterfaceDescriptionBlock<'_>) -> u32 {
    // Writers disagree on whether it counts bits or bytes.
    let has_fcs = |option| matches!(option, &InterfaceDescriptionOption::IfFcsLen(4 | 32));
    if interface.options.iter().any(has_fcs) { 4 } else { 0 }
}
