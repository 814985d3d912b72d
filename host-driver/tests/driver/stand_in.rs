// A node, its agent and a NIC in software, for the library's tests and examples. It has `aes`;
// `upper`, which turns text to upper case; `reduce`, for all-reduces of 32 bits in which the others
// bring what this one does; and `kv`, which holds nothing. The Soft-RoCE suite runs the library on
// the real RTL.

use std::collections::{BTreeMap, VecDeque};
use std::net::Ipv4Addr;
use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Duration;

use aes_gcm::{AeadInPlace, Aes128Gcm, KeyInit};
use ctr::cipher::{KeyIvInit, StreamCipher};
use dpu_abi::raap::{self, RemoteBuffer, RequestHeader, Status};
use dpu_aes_host::abi::GcmArguments;
use dpu_client_core::Timing;
use dpu_client_core::connection::{Device, Lease};
use dpu_client_core::handshake::Applicant;
use dpu_client_core::transport::*;
use dpu_host_driver::{Buffer, Connection, Control, ControlError, Secret};
use dpu_protocol::handshake::{Grant, Token};
use dpu_reduce_host::abi::{Format, Header, Operator};
use hdl_gen::{Bundle, U};

const IP: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);

#[derive(Clone, Default)]
pub struct StandIn(Arc<(Mutex<Node>, Condvar)>);

#[derive(Default)]
pub struct Node {
    /// Requests wait in `arrived` until this is cleared.
    pub is_stalled: bool,
    pub arrived: VecDeque<Vec<u8>>,
    /// How many datagrams will be lost.
    pub loses: usize,
    pub polls: usize,
    /// It binds only standing registrations, but counts all.
    pub memlock_limit: Option<usize>,
    pub is_armed: bool,
    pub session_end: Option<ControlError>,
    /// The size of the connection's group, and its next round.
    pub group: Option<(usize, u32)>,
    key: Option<[u8; 16]>,
    regions: BTreeMap<u32, Buffer>,
    sequences: BTreeMap<u16, u32>,
    completions: VecDeque<Completion>,
    is_signalled: bool,
}

pub fn connect(credits: usize) -> (Connection, StandIn) {
    connect_with(credits, Duration::from_secs(600))
}

pub fn connect_with(credits: usize, timeout: Duration) -> (Connection, StandIn) {
    let (node, mut timing) = (StandIn::default(), Timing::default());
    (timing.timeout, timing.longest_resend) = (timeout, Duration::from_secs(600));
    let grant = Grant {
        stripes: None,
        connection: 0,
        token: Token(1),
        gate: UdPeer { ip: IP, qpn: 1, qkey: 1 },
        peer: RcPeer { ip: IP, qpn: 2, receive_psn: 0, send_psn: 0, mtu: Mtu::MAX },
        accelerators: ["aes", "upper", "reduce", "kv"]
            .map(String::from)
            .into_iter()
            .zip(0..)
            .collect(),
        withheld: Vec::new(),
        errors: Vec::new(),
        arguments: Vec::new(),
        chains: Vec::new(),
    };
    let transport: Box<dyn Transport + Send> = Box::new(node.clone());
    let client = Applicant::new(transport, credits, Mtu::MAX).unwrap().accept(grant, timing);
    let (device, lease) = (Arc::new(node.clone()), Arc::new(node.clone()));
    (dpu_client_core::Connection::over(client.unwrap(), device, lease).unwrap().into(), node)
}

impl StandIn {
    /// Changes the node, and lets it work.
    pub fn with<T>(&self, change: impl FnOnce(&mut Node) -> T) -> T {
        let mut node = self.0.0.lock().unwrap();
        let value = change(&mut node);
        while !node.is_stalled && !node.arrived.is_empty() {
            node.answer_next();
        }
        self.0.1.notify_all();
        value
    }

    pub fn until(&self, holds: impl Fn(&Node) -> bool) -> MutexGuard<'_, Node> {
        self.0.1.wait_while(self.0.0.lock().unwrap(), |node| !holds(node)).unwrap()
    }
}

impl Node {
    pub fn answer_next(&mut self) {
        let request = &self.arrived.pop_front().unwrap();
        let RequestHeader { accelerator, credit, input, output, .. } =
            RequestHeader::from_bytes(request).unwrap();
        let mut bytes = self.regions.get(&input.rkey).map_or(vec![], |it| it[span(input)].into());
        let mut status = match (accelerator, self.key) {
            (0, None) => Status::NoKey,
            (0, Some(key)) if request.len() == RequestHeader::BYTES + GcmArguments::BYTES => {
                let arguments = GcmArguments::from_bytes(&request[RequestHeader::BYTES..]);
                gcm(key, arguments.unwrap(), &mut bytes)
            }
            (0, Some(key)) => {
                let iv = &request[request.len() - 16..];
                ctr::Ctr128BE::<aes::Aes128>::new(&key.into(), iv.into())
                    .apply_keystream(&mut bytes);
                Status::Ok
            }
            (2, _) => self.all_reduce(&request[RequestHeader::BYTES..], &mut bytes),
            (3, _) => Status::NotFound,
            _ => {
                bytes.make_ascii_uppercase();
                Status::Ok
            }
        };
        if bytes.len() > output.length as usize {
            status = Status::Overflow;
        } else if let (Status::Ok | Status::BadTag, Some(buffer)) =
            (status, self.regions.get_mut(&output.rkey))
        {
            buffer.bytes_mut().unwrap()[span(output)][..bytes.len()].copy_from_slice(&bytes);
        }
        let (credit, length) = (U::new(credit.into()), U::new(bytes.len() as u128));
        let word = raap::Completion { credit, status, reserved: false, length }.to_bytes();
        let immediate = u32::from_le_bytes(word.try_into().unwrap());
        self.completions.push_back(Completion::Received { immediate, length: 0 });
        self.is_signalled |= std::mem::take(&mut self.is_armed);
    }

    fn all_reduce(&mut self, body: &[u8], bytes: &mut Vec<u8>) -> Status {
        let Header { terms, round, .. } = Header::from_bytes(body).unwrap();
        bytes.truncate(terms.length as usize);
        let Some((size, next_round)) = &mut self.group else { return Status::MemberLost };
        assert_eq!(std::mem::replace(next_round, round + 1), round);
        if terms.root != 0 {
            return Status::BadArguments;
        }
        let factor = if terms.operator == Operator::Sum { *size as i32 } else { 1 };
        for word in bytes.as_chunks_mut().0 {
            *word = match terms.format {
                Format::F32 => (f32::from_le_bytes(*word) * factor as f32).to_le_bytes(),
                _ => i32::from_le_bytes(*word).wrapping_mul(factor).to_le_bytes(),
            };
        }
        Status::Ok
    }
}

/// Turns an input into its result. Like the node, it gives plaintext even if the tag is bad.
fn gcm(key: [u8; 16], arguments: GcmArguments, bytes: &mut Vec<u8>) -> Status {
    let (cipher, length) = (Aes128Gcm::new(&key.into()), arguments.associated_length as usize);
    let padded: Vec<_> = bytes.drain(..length.next_multiple_of(64)).collect();
    let seal = |text: &mut [u8]| {
        cipher.encrypt_in_place_detached(&arguments.iv.into(), &padded[..length], text).unwrap()
    };
    let tag = seal(bytes);
    if arguments.mode == GcmArguments::ENCRYPT {
        bytes.extend(tag);
        return Status::Ok;
    }
    if seal(&mut bytes.clone()) == arguments.tag.into() { Status::Ok } else { Status::BadTag }
}

fn span(RemoteBuffer { address, length, .. }: RemoteBuffer) -> Range<usize> {
    address as usize..address as usize + length as usize
}

impl Transport for StandIn {
    fn endpoint(&self) -> Endpoint {
        Endpoint { mac: [2; 6], ip: IP, ud_qpn: 3, rc_qpn: 4, max_reads: 16 }
    }

    fn connect(&mut self, _: RcPeer) -> Result<(), TransportError> {
        Ok(())
    }

    fn register(
        &mut self,
        it: Buffer,
        part: Range<usize>,
        _: Access,
    ) -> Result<Region, RegisterError> {
        self.with(|node| {
            let rkey = node.regions.last_key_value().map_or(1, |(last, _)| last + 1);
            node.regions.insert(rkey, it);
            Ok(Region::new(part.start as u64, rkey))
        })
    }

    fn deregister(&mut self, region: Region) -> Result<Buffer, TransportError> {
        self.with(|node| node.regions.remove(&region.rkey)).ok_or(TransportError::UnknownRegion)
    }

    fn edit(
        &mut self,
        region: &Region,
        length: usize,
        change: &mut dyn FnMut(&mut [u8]),
    ) -> Result<(), TransportError> {
        self.with(|node| {
            change(&mut node.regions.get_mut(&region.rkey).unwrap().bytes_mut().unwrap()[..length]);
        });
        Ok(())
    }

    fn peek(&self, _: &Region, _: usize, _: &mut [u8]) -> Result<(), TransportError> {
        unreachable!("its results are too short to need a receipt")
    }

    fn post_send(&mut self, _: UdPeer, request: &[u8]) -> Result<(), TransportError> {
        let RequestHeader { credit, sequence, .. } = RequestHeader::from_bytes(request).unwrap();
        self.with(|node| {
            let expected = node.sequences.entry(credit).or_default();
            if node.loses > 0 {
                node.loses -= 1;
            } else if sequence == *expected {
                *expected += 1;
                node.arrived.push_back(request.into());
            }
        });
        Ok(())
    }

    fn post_receive(&mut self) -> Result<(), TransportError> {
        Ok(())
    }

    fn poll(&mut self) -> Result<Option<Completion>, TransportError> {
        self.with(|node| {
            node.polls += 1;
            Ok(node.completions.pop_front())
        })
    }

    fn abort(&mut self) -> Result<(), TransportError> {
        self.with(|node| node.arrived.clear());
        Ok(())
    }
}

impl Device for StandIn {
    fn keep_registered(&self, buffer: &mut Buffer, _: Access) -> Result<(), TransportError> {
        self.with(|node| {
            let pinned: usize = node.regions.values().map(|it| it.len()).sum();
            match node.memlock_limit.filter(|&limit| pinned + buffer.len() > limit) {
                Some(limit) => Err(TransportError::memory_lock(buffer.len(), limit as u64)),
                None => Ok(()),
            }
        })
    }

    fn arm(&self) -> Result<(), TransportError> {
        self.with(|node| node.is_armed = true);
        Ok(())
    }

    fn wait(&self, timeout: Option<Duration>) -> Result<(), TransportError> {
        let (node, timeout) = (self.0.0.lock().unwrap(), timeout.unwrap_or(Duration::MAX));
        let waited = self.0.1.wait_timeout_while(node, timeout, |node| !node.is_signalled);
        waited.unwrap().0.is_signalled = false;
        Ok(())
    }

    fn wake(&self) {
        self.with(|node| node.is_signalled = true);
    }
}

impl Lease for StandIn {
    fn control(&self, call: &Control) -> Result<serde_json::Value, ControlError> {
        self.with(|node| match call.name() {
            "load_key" => node.key = (*call.argument::<Secret>("key").unwrap()).try_into().ok(),
            "join_group" => node.group = Some((call.argument("size").unwrap(), 0)),
            _ => node.group = None,
        });
        Ok(serde_json::Value::Null)
    }

    fn hold(&self) -> ControlError {
        self.until(|node| node.session_end.is_some()).session_end.clone().unwrap()
    }

    fn release(&self) {
        self.with(|node| node.session_end = Some(ControlError::Lost("released".into())));
    }
}
