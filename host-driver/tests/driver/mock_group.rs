//! A group of clients, and in place of the node a reducer written from the protocol's manual.

use std::time::Duration;

use dpu_abi::raap::{self, RemoteBuffer, RequestHeader, Status};
use dpu_client_core::Client;
use dpu_host_driver::{Ack, Element, Operator, Request};
use dpu_reduce_host::abi::{self, BLOCK_BYTES, Format, Header, Operation, Terms, map_bytes};
use dpu_reduce_host::client::{Membership, combine};
use hdl_gen::Bundle;

use crate::client::{RECEIPTS, connect_to};
use crate::mock_transport::MockTransport;

pub struct MockGroup {
    pub members: Vec<(Client<MockTransport>, MockTransport)>,
    pub rounds: u32,
    /// The bytes of input that the reducer has read.
    pub fetched: usize,
}

impl MockGroup {
    pub fn new(size: usize) -> Self {
        let member = |rank| {
            let (mut client, transport) = connect_to("reduce", 4);
            Membership { rank, size }.take_up(&mut client);
            (client, transport)
        };
        Self { members: (0..size).map(member).collect(), rounds: 0, fetched: 0 }
    }

    /// Has each member post its request, and gives their acks.
    pub fn run(&mut self, mut request: impl FnMut(usize) -> Request) -> Vec<Ack> {
        for (rank, (client, _)) in self.members.iter_mut().enumerate() {
            client.async_post_req(request(rank), Duration::ZERO);
        }
        self.next_acks()
    }

    /// Serves a round, after which each member must have an ack.
    pub fn next_acks(&mut self) -> Vec<Ack> {
        self.serve_round();
        let acks = self.members.iter_mut().map(|it| it.0.async_ack_req(Duration::ZERO).unwrap());
        acks.map(|ack| ack.convert()).collect()
    }

    fn serve_round(&mut self) {
        let requests: Vec<_> = self.members.iter().map(|(_, it)| only_request(it)).collect();
        assert!(requests.iter().all(|(_, header)| header.round == self.rounds));
        self.rounds += 1;
        let terms = requests[0].1.terms;
        let differ =
            |part: fn(Terms) -> u32| requests.iter().any(|it| part(it.1.terms) != part(terms));
        let mut status = if requests.iter().any(|it| usize::from(it.1.terms.root) >= requests.len())
        {
            Status::BadArguments
        } else if differ(|it| it.format as u32 + 16 * it.variety.get() as u32) {
            Status::TypeMismatch
        } else if differ(|it| {
            u32::from_le_bytes([it.operation as u8, it.operator as u8, it.root, 0])
        }) || requests.iter().any(|it| it.1.purpose != requests[0].1.purpose)
        {
            Status::OperationMismatch
        } else if terms.operation != Operation::Merge && differ(|it| it.length) {
            Status::LengthMismatch
        } else {
            Status::Ok
        };
        let (length, writes) =
            if status == Status::Ok { self.work(&requests) } else { (0, vec![]) };
        let length_for = |rank: usize| match (terms.operation, rank == usize::from(terms.root)) {
            (Operation::Reduce | Operation::Merge, false) | (Operation::Broadcast, true) => 0,
            _ => length as u32,
        };
        if requests.iter().enumerate().any(|(rank, it)| it.0.output.length < length_for(rank)) {
            status = Status::Overflow;
        }
        for (rank, ((_, transport), (request, _))) in self.members.iter().zip(&requests).enumerate()
        {
            let length = length_for(rank);
            for (index, (offset, bytes)) in writes.iter().enumerate() {
                let is_own = terms.operation == Operation::AllGather && index == rank;
                if status == Status::Ok && length > 0 && !is_own {
                    transport.write(request.output.rkey, start(request.output) + offset, bytes);
                }
            }
            transport.write(RECEIPTS, 8 * usize::from(request.credit), &length.to_le_bytes());
            transport.complete(request.credit, status, length.min(raap::Completion::SEE_RECEIPT));
        }
    }

    /// The result's length, and the parts of it that the node would write.
    fn work(&mut self, requests: &[(RequestHeader, Header)]) -> (usize, Vec<(usize, Vec<u8>)>) {
        let Terms { operation, operator, format, root, length, .. } = requests[0].1.terms;
        let read = |((_, transport), (request, _)): (&(_, MockTransport), &(RequestHeader, _))| {
            let (device, input) = (transport.0.borrow(), request.input);
            let region = device.regions.get(&input.rkey);
            region.map_or(vec![], |it| it.0[start(input)..][..input.length as usize].to_vec())
        };
        let inputs: Vec<_> = self.members.iter().zip(requests).map(read).collect();
        let length = length as usize;
        match operation {
            Operation::Broadcast => return (length, vec![(0, inputs[usize::from(root)].clone())]),
            Operation::Merge => return (inputs.concat().len(), vec![(0, inputs.concat())]),
            Operation::AllGather => {
                return (inputs.len() * length, (0..).map(|it| it * length).zip(inputs).collect());
            }
            _ => {}
        }
        let is_sparse = operation == Operation::SparseAllReduce;
        let whole = length + if is_sparse { map_bytes(length) } else { 0 };
        assert!(inputs.iter().all(|input| input.len() == whole));
        let operator = match operator {
            abi::Operator::Sum => Operator::Sum,
            abi::Operator::Min => Operator::Min,
            abi::Operator::Max => Operator::Max,
            abi::Operator::Average => Operator::Average,
        };
        let element = match format {
            Format::I32 => Element::I32,
            Format::I64 => Element::I64,
            Format::F32 => Element::F32,
            Format::Bf16 => Element::Bf16,
            Format::F16 => Element::F16,
        };
        let blocks = (0..length).step_by(BLOCK_BYTES).enumerate().filter_map(|(block, offset)| {
            let has = |it: &&Vec<u8>| !is_sparse || it[length + block / 8] >> (block % 8) & 1 == 1;
            let parts =
                inputs.iter().filter(has).map(|it| &it[offset..length.min(offset + BLOCK_BYTES)]);
            let parts = parts.inspect(|part| self.fetched += part.len());
            let parts = Vec::from_iter(parts);
            (!parts.is_empty()).then(|| (offset, combine(operator, element, &parts)))
        });
        (length, blocks.collect())
    }
}

/// The one request that a client has sent.
pub fn only_request(transport: &MockTransport) -> (RequestHeader, Header) {
    let [datagram] = &std::mem::take(&mut transport.0.borrow_mut().sent)[..] else { panic!() };
    let body = Header::from_bytes(&datagram[RequestHeader::BYTES..]);
    (RequestHeader::from_bytes(datagram).unwrap(), body.unwrap())
}

pub fn bytes(values: &[i32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

pub fn integers(bytes: &[u8]) -> Vec<i32> {
    bytes.as_chunks().0.iter().map(|&word| i32::from_le_bytes(word)).collect()
}

fn start(buffer: RemoteBuffer) -> usize {
    buffer.address as usize - 0x1000
}
