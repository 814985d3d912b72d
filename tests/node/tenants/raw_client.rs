//! A client without the library, which so can break its rules.

use dpu_abi::raap::{self, RemoteBuffer, RequestHeader, Status};
use dpu_aes_host::abi::{Arguments, Mode};
use dpu_aes_host::client::load_key;
use dpu_client_core::Transport;
use dpu_client_core::transport::{Access, Completion};
use dpu_protocol::handshake::{Application, Grant};
use dpu_sim::network::NODE;
use dpu_sim::rnic::SimTransport;
use dpu_sim::wire::{Deth, Frame, Host, Opcode, Packet, Psn};
use dpu_sim::{ConnectOptions, World};
use hdl_gen::Bundle;

/// It has a key, and two buffers that all its requests name. It posts no receives by itself.
pub struct RawClient {
    pub transport: SimTransport,
    pub host: Host,
    pub grant: Grant,
    buffers: [RemoteBuffer; 2],
}

/// A request as it travels, and whom it claims to come from.
#[derive(Clone, Copy, Debug)]
pub struct Datagram {
    pub source: Host,
    pub source_qp: u32,
    pub header: RequestHeader,
    /// The header is cut to this length, or followed by zeros.
    pub length: usize,
}

impl RawClient {
    /// What it has unless it asks for another number.
    pub const CREDITS: u16 = 8;

    /// Connects with an input and an output of `size` bytes each.
    pub fn connect(
        world: &mut World,
        size: usize,
        change: impl FnOnce(&mut ConnectOptions),
    ) -> Self {
        let mut options = ConnectOptions { credits: Self::CREDITS.into(), ..Default::default() };
        change(&mut options);
        let ConnectOptions { credits, mtu, policy, .. } = options;
        let rnic = world.network().add_client(options.rnic);
        let mut transport = rnic.open();
        let mut register = |length: usize, access: Access| {
            let region = transport.register(vec![0; length].into(), 0..length, access).unwrap();
            RemoteBuffer { address: region.address, rkey: region.rkey, length: length as u32 }
        };
        let receipts = register(credits * raap::Receipt::BYTES, Access::RemoteWrite);
        let buffers = [Access::RemoteRead, Access::RemoteWrite].map(|it| register(size, it));
        let application = Application {
            stripes: None,
            endpoint: transport.endpoint(),
            credits,
            mtu,
            receipts_address: receipts.address,
            receipts_rkey: receipts.rkey,
        };
        let grant = world.with_agent(|agent| agent.grant(&application, &policy)).unwrap();
        world
            .with_agent(|agent| agent.control(grant.connection, &load_key(Mode::Ctr, &[7; 16])))
            .unwrap();
        transport.connect(grant.peer).unwrap();
        Self { transport, host: rnic.host(), grant, buffers }
    }

    /// A sound AES request.
    pub fn request(&self, credit: u16, sequence: u32) -> Datagram {
        let [input, output] = self.buffers;
        let header = RequestHeader {
            version: raap::VERSION,
            connection: self.grant.connection,
            credit,
            sequence,
            token: self.grant.token.0,
            input,
            output,
            ..RequestHeader::default()
        };
        let (source, source_qp) = (self.host, self.transport.endpoint().ud_qpn);
        Datagram { source, source_qp, header, length: RequestHeader::BYTES + Arguments::BYTES }
    }

    pub fn send(&self, world: &mut World, datagram: Datagram) {
        let mut payload = datagram.header.to_bytes();
        payload.resize(datagram.length, 0);
        let deth = Some(Deth { qkey: self.grant.gate.qkey, source_qpn: datagram.source_qp });
        let bare = Packet::new(Opcode::UD_SEND, self.grant.gate.qpn, Psn::new(0));
        let packet = Packet { deth, payload: &payload, ..bare };
        world.network().inject(Frame::roce(datagram.source, NODE, packet).to_bytes());
    }

    /// The credit and the status of the oldest answer that has not been taken.
    pub fn answer(&mut self) -> Option<(u16, Status)> {
        let completion = self.transport.poll().unwrap()?;
        let Completion::Received { immediate, .. } = completion else { panic!("{completion:?}") };
        let answer = raap::Completion::from_bytes(&immediate.to_le_bytes()).unwrap();
        Some((answer.credit.get() as u16, answer.status))
    }

    pub fn revoke(&self, world: &mut World) {
        world.with_agent(|agent| agent.revoke(self.grant.connection)).unwrap();
    }
}
