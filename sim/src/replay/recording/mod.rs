//! The frames of a pcap or pcapng file.

mod cooked;
mod pcapng;

use std::borrow::Cow;
use std::io::{self, Read};
use std::time::Duration;

use flate2::read::MultiGzDecoder;
use pcap_file::DataLink;
use pcap_file::pcap::{PcapParseError, PcapParser, PcapTsResolution};

use self::cooked::Direction;
use self::pcapng::Fault;

/// A recording is sorted by time, so all of it is in memory.
const MAX_BYTES: u64 = 1 << 30;
const MAGIC_BYTES: u64 = 4;
const GZIP: &[u8] = b"\x1f\x8b";

/// Why a file cannot be played. Frames are numbered from 1, in the order of the file.
#[derive(Debug, thiserror::Error)]
pub enum RecordingError {
    #[error(transparent)]
    Read(io::Error),
    #[error("it is longer than {} GiB; split it with `editcap -c`", MAX_BYTES >> 30)]
    TooLong,
    #[error("the file is cut off (truncated) within its compressed data")]
    PackingCutOff,
    #[error("the file is empty")]
    Empty,
    #[error("it is neither a pcap nor a pcapng file; if it is compressed, only gzip is unpacked")]
    UnknownFormat,
    #[error("the file is cut off (truncated) {}", after(*.0))]
    CutOff(usize),
    #[error("the file cannot be understood {}: {cause}", after(*.frames))]
    Damaged { frames: usize, cause: String },
    #[error(
        "frame {frame} is truncated to {kept} of its {length} bytes; capture with a larger \
         snapshot length (snaplen)"
    )]
    Truncated { frame: usize, kept: usize, length: u32 },
    #[error("its link type is {:?} ({}), not Ethernet or Linux's cooked one", .0, u32::from(*.0))]
    LinkType(DataLink),
}

impl From<io::Error> for RecordingError {
    fn from(cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::FileTooLarge => Self::TooLong,
            io::ErrorKind::UnexpectedEof => Self::PackingCutOff,
            _ => Self::Read(cause),
        }
    }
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
    /// It came to the capturing host, whose MAC the file does not hold. The node's stands in.
    pub is_for_node: bool,
}

/// A capture file, unpacked.
pub struct Recording {
    format: Format,
    bytes: Vec<u8>,
}

enum Format {
    Pcap,
    Pcapng,
}

impl Recording {
    /// Reads all of `source`, whose `length` may be known.
    pub fn read(source: &mut dyn Read, length: Option<u64>) -> Result<Self, RecordingError> {
        let magic = read_magic(&mut *source)?;
        if !magic.starts_with(GZIP) {
            return Self::read_plain(&magic, source, length);
        }
        // Packed bytes may go on for ever and unpack to nothing.
        let packed = hdl_files::read_all(magic.chain(source), length, MAX_BYTES)?;
        let mut unpacked = MultiGzDecoder::new(&packed[..]);
        Self::read_plain(&read_magic(&mut unpacked)?, unpacked, None)
    }

    fn read_plain(
        magic: &[u8],
        rest: impl Read,
        length: Option<u64>,
    ) -> Result<Self, RecordingError> {
        let format = match magic {
            [] => return Err(RecordingError::Empty),
            [0x0a, 0x0d, 0x0d, 0x0a, ..] => Format::Pcapng,
            [0xa1, 0xb2, ..] | [_, _, 0xb2, 0xa1, ..] => Format::Pcap,
            _ => return Err(RecordingError::UnknownFormat),
        };
        Ok(Self { format, bytes: hdl_files::read_all(magic.chain(rest), length, MAX_BYTES)? })
    }

    /// Its frames, in the order of the file.
    pub fn frames(&self) -> Result<Vec<Recorded<'_>>, RecordingError> {
        let mut frames = Frames::default();
        match self.format {
            Format::Pcap => frames.read_pcap(&self.bytes)?,
            Format::Pcapng => frames.read_pcapng(&self.bytes)?,
        }
        cooked::address(&mut frames.all, &frames.cooked);
        Ok(frames.all)
    }
}

fn read_magic(source: impl Read) -> io::Result<Vec<u8>> {
    let mut magic = Vec::new();
    source.take(MAGIC_BYTES).read_to_end(&mut magic)?;
    Ok(magic)
}

/// What either format holds of a frame.
struct Packet<'a> {
    time: Duration,
    link: DataLink,
    data: &'a [u8],
    /// How long `data` was on the link.
    length: u32,
    fcs_bytes: usize,
}

#[derive(Default)]
struct Frames<'a> {
    all: Vec<Recorded<'a>>,
    /// The index of each that has no destination yet.
    cooked: Vec<(usize, Direction)>,
}

impl<'a> Frames<'a> {
    fn read_pcap(&mut self, file: &'a [u8]) -> Result<(), RecordingError> {
        let (mut rest, parser) = PcapParser::new(file).map_err(|it| self.pcap_fault(it))?;
        // The link type's upper half may give the length of an FCS, in pairs of bytes.
        let link = u32::from(parser.header().datalink);
        let fcs_bytes = if link & 1 << 26 == 0 { 0 } else { 2 * (link >> 28) as usize };
        let link = (link & 0xffff).into();
        let fraction = match parser.header().ts_resolution {
            PcapTsResolution::MicroSecond => Duration::from_micros(1),
            PcapTsResolution::NanoSecond => Duration::from_nanos(1),
        };
        while !rest.is_empty() {
            // Raw, because some writers exceed their own snapshot length, or round up to a second.
            let (next, packet) = parser.next_raw_packet(rest).map_err(|it| self.pcap_fault(it))?;
            let time = Duration::from_secs(packet.ts_sec.into()) + fraction * packet.ts_frac;
            let data = &rest[..rest.len() - next.len()];
            let data = &data[data.len() - packet.data.len()..];
            self.add(Packet { time, link, data, length: packet.orig_len, fcs_bytes })?;
            rest = next;
        }
        Ok(())
    }

    fn read_pcapng(&mut self, file: &'a [u8]) -> Result<(), RecordingError> {
        let mut reader = pcapng::Reader::new(file);
        loop {
            match reader.next_packet() {
                Ok(Some(packet)) => self.add(packet)?,
                Ok(None) => return Ok(()),
                Err(Fault::CutOff) => return Err(RecordingError::CutOff(self.all.len())),
                Err(Fault::Damaged(cause)) => return Err(self.damaged(cause)),
            }
        }
    }

    fn add(&mut self, packet: Packet<'a>) -> Result<(), RecordingError> {
        let Packet { time, link, data, length, fcs_bytes } = packet;
        let (index, kept) = (self.all.len(), data.len());
        if kept < length as usize {
            return Err(RecordingError::Truncated { frame: index + 1, kept, length });
        }
        let data = &data[..kept.saturating_sub(fcs_bytes)];
        let frame = match link {
            DataLink::ETHERNET => data.into(),
            DataLink::LINUX_SLL | DataLink::LINUX_SLL2 => {
                let (direction, frame) =
                    cooked::to_ethernet(link, data).map_err(|it| self.damaged(it))?;
                self.cooked.push((index, direction));
                frame.into()
            }
            _ => return Err(RecordingError::LinkType(link)),
        };
        self.all.try_reserve(1).map_err(io::Error::from)?;
        self.all.push(Recorded { time, frame, is_for_node: false });
        Ok(())
    }

    fn pcap_fault(&self, error: PcapParseError) -> RecordingError {
        match error {
            PcapParseError::IncompleteBuffer(..) => RecordingError::CutOff(self.all.len()),
            other => self.damaged(other),
        }
    }

    fn damaged(&self, cause: impl ToString) -> RecordingError {
        RecordingError::Damaged { frames: self.all.len(), cause: cause.to_string() }
    }
}
