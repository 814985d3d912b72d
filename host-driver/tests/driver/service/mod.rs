//! The agent as a service, on the mock node.

mod bench;
mod cm;
mod cores;
mod files;
mod groups;
mod handshakes;
mod integrity;
mod next_hop;
mod peers;
mod perftest;
mod rig;
mod rules;
mod sockets;
mod succession;
mod tenants;

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use dpu_abi::registers::QpAction;
use dpu_abi::sizes::Mtu;
use dpu_aes_host::abi::KeyKind;
use dpu_agent::service::Tenant;
use dpu_agent::{Agent, Vacancy};
use dpu_client_core::transport::Endpoint;
use dpu_protocol::handshake::Application;
use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::SeedableRng;

use crate::mock_node::{Given, MockNode, host_halves};
use crate::mock_transport::ENDPOINT;

const ALL_FREE: Vacancy = Vacancy { queue_pairs: 1024, slots: 4096, draining: 0 };

fn start(node: MockNode, seed: u64) -> Agent<MockNode> {
    let random = ChaCha20Rng::seed_from_u64(seed);
    Agent::start(node, [2, 0, 0, 0, 0, 1], Ipv4Addr::new(192, 0, 2, 1), host_halves(), random)
        .unwrap()
}

fn new_agent() -> Agent<MockNode> {
    start(MockNode::new(1024, 4096).with_reducer(), 1)
}

fn application(rc_qpn: u32, credits: usize) -> Application {
    let endpoint = Endpoint { rc_qpn, ..ENDPOINT };
    Application {
        stripes: None,
        endpoint,
        credits,
        mtu: Mtu::MAX,
        receipts_address: 1 << 63 | 1,
        receipts_rkey: 9,
    }
}

/// A tenant that may fill the node, from the mock transport's address.
fn big_tenant(name: &str) -> Tenant {
    let mut tenant = Tenant::new(name);
    (tenant.max_connections, tenant.max_slots) = (2000, 4096);
    tenant.addresses = vec![ENDPOINT.ip.to_string().parse().unwrap()];
    tenant
}

/// How many whitelist entries, open queue pairs and keys the commands have left in the node.
fn held(node: &MockNode) -> [usize; 3] {
    let mut tables = [const { BTreeSet::new() }; 3];
    for given in &node.given {
        let (table, index, is_set) = match *given {
            Given::Whitelist(it) => (0, it.connection, it.entry.credits > 0),
            Given::QueuePair(it) if it.action != QpAction::Query => {
                (1, it.path.number.get() as u32 % 1024, it.action == QpAction::Open)
            }
            Given::LoadKey(it) => (2, it.connection.into(), it.kind != KeyKind::None),
            _ => continue,
        };
        let _ = if is_set { tables[table].insert(index) } else { tables[table].remove(&index) };
    }
    tables.map(|table| table.len())
}
