//! The transport, on a double of libibverbs that has the rules of three drivers.

mod dma_bufs;
mod double;
pub mod sysfs;

use std::io::{self, Write};
use std::net::Ipv4Addr;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, iter};

use dpu_abi::raap::{self, MAX_CREDITS, RemoteBuffer, RequestHeader, Status};
use dpu_protocol::handshake::{Grant, Token};
use hdl_gen::{Bundle, U};

use super::*;
use crate::connection::Device;
use crate::handshake::Applicant;
use crate::transport::Mtu;
use crate::{Client, ConnectError, ConnectOptions, Request, Timing};
use double::Machine;

const DRIVERS: [&str; 3] = ["irdma", "bnxt_re", "mlx5"];
const NODE: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);
const GATE: UdPeer = UdPeer { ip: NODE, qpn: 0x11, qkey: 0x22 };
const PEER: RcPeer = RcPeer { ip: NODE, qpn: 0x405, receive_psn: 7, send_psn: 9, mtu: Mtu::MAX };
const IBV_QPS_RESET: u32 = 0;
const JUMBO: u32 = 9000;
const NOW: Duration = Duration::ZERO;

/// Whether a test that needs `infiniband/verbs.h` is skipped for want of it, as it never is in CI.
pub fn lacks_header() -> bool {
    let mut command = Command::new("cc");
    command.args(["-fsyntax-only", "-include", "infiniband/verbs.h", "-x", "c", "/dev/null"]);
    let lacks =
        env::var_os("CI").is_none() && !command.stderr(Stdio::null()).status().unwrap().success();
    if lacks {
        // The test harness would hide what `eprintln!` prints.
        writeln!(io::stderr(), "skipping a test that needs libibverbs-dev").unwrap();
    }
    lacks
}

fn drivers() -> impl Iterator<Item = &'static str> {
    let drivers = if lacks_header() { &[][..] } else { &DRIVERS };
    drivers.iter().copied().inspect(|driver| println!("{driver}"))
}

fn open(machine: &Machine, credits: usize, dscp: u8) -> Result<Arc<Nic>, ConnectError> {
    let candidates = ConnectOptions::default().candidates(machine.classes.path())?;
    let port = candidates.choose(Some([192, 0, 2, 2].into()))?;
    let class = ConnectOptions { dscp, ..<_>::default() }.choose_class(None, None);
    Nic::open(port, credits, class, true).map(Arc::new)
}

fn transport(machine: &Machine, dscp: u8) -> VerbsTransport {
    VerbsTransport::new(open(machine, 4, dscp).unwrap(), 4).unwrap()
}

/// Takes the steps that `Connection::connect` takes on the device.
fn connect(machine: &Machine, credits: usize) -> (Client<VerbsTransport>, Arc<Nic>) {
    let nic = open(machine, credits, 0).unwrap();
    let peer = RcPeer { mtu: nic.largest_mtu().unwrap(), ..PEER };
    let transport = VerbsTransport::new(nic.clone(), credits).unwrap();
    let accelerators = vec![("upper".into(), 0)];
    let grant = Grant {
        stripes: None,
        connection: 0,
        token: Token(1),
        gate: GATE,
        peer,
        accelerators,
        withheld: vec![],
        errors: vec![],
        arguments: vec![],
        chains: vec![],
    };
    let applicant = Applicant::new(Box::new(transport), credits, peer.mtu).unwrap();
    let client = applicant.accept(grant, Timing::default()).unwrap();
    nic.probe(peer).unwrap();
    (client, nic)
}

fn shout(length: usize) -> Request {
    Request::new("upper").input(vec![b'a'; length]).output(vec![0; length])
}

fn next_request(machine: &Machine) -> Option<RequestHeader> {
    machine.take_datagram(GATE).map(|bytes| RequestHeader::from_bytes(&bytes).unwrap())
}

/// Answers all requests that have been sent.
fn serve(machine: &Machine, nic: &Nic) {
    while let Some(request) = next_request(machine) {
        answer(machine, nic, request);
    }
}

fn answer(
    machine: &Machine,
    nic: &Nic,
    RequestHeader { credit, input, output, .. }: RequestHeader,
) {
    let result = machine.read(nic.pair.number, input).unwrap().to_ascii_uppercase();
    let (credit, length) = (U::new(credit.into()), U::new(result.len() as u128));
    let word = raap::Completion { credit, status: Status::Ok, reserved: false, length };
    let immediate = u32::from_le_bytes(word.to_bytes().try_into().unwrap());
    assert!(machine.write(nic.pair.number, output, &result, immediate));
}

#[test]
fn each_driver_connects_and_carries_requests() {
    for driver in drivers() {
        let machine = Machine::new(driver, JUMBO);
        let (mut client, nic) = connect(&machine, 32);
        // More than the ring of datagrams holds, and an empty one.
        (0..200).for_each(|index| _ = client.async_post_req(shout(index * 50), NOW));
        for _ in 0..200 {
            serve(&machine, &nic);
            let ack = client.async_ack_req(NOW).unwrap();
            assert_eq!(ack.result.unwrap() as u64, ack.id.index() * 50);
            assert!(ack.output.unwrap().iter().all(|&byte| byte == b'A'));
        }
    }
}

#[test]
fn short_requests_register_nothing_after_the_first_and_leave_the_rest_of_an_output_alone() {
    for driver in drivers() {
        let machine = Machine::new(driver, JUMBO);
        let (mut client, nic) = connect(&machine, 1);
        let mut registrations_for = |input: usize, output: usize| {
            let before = machine.observe().registrations;
            let request = Request::new("upper").input(vec![b'a'; input]);
            client.async_post_req(request.output_range(vec![b'-'; output + 1], 1..output + 1), NOW);
            serve(&machine, &nic);
            let expected = ["-", &"A".repeat(input), &"-".repeat(output - input)].concat();
            assert_eq!(
                &client.async_ack_req(NOW).unwrap().output.unwrap()[..],
                expected.as_bytes()
            );
            machine.observe().registrations - before
        };
        let counts =
            [(9, 9), (4096, 4096), (1, 100), (1, 16384), (9, 16384), (1, 16385), (1, 16385)];
        let counts = counts.map(|(input, output)| registrations_for(input, output));
        assert_eq!(counts, [2, 0, 0, 1, 0, 1, 1]);
        let seen = machine.observe();
        assert_eq!(seen.relaxed_registrations, seen.registrations);
    }
}

#[test]
fn a_request_goes_inline_if_the_driver_has_room_for_it() {
    for driver in drivers() {
        let machine = Machine::new(driver, JUMBO);
        let (mut client, _nic) = connect(&machine, 4);
        for bytes in [96, 97, 188, 189] {
            client.async_post_req(shout(1).body(vec![0; bytes - RequestHeader::BYTES]), NOW);
            assert_eq!(machine.take_datagram(GATE).unwrap().len(), bytes);
        }
        assert_eq!(machine.observe().inline_sends, if driver == "mlx5" { 3 } else { 1 });
    }
}

#[test]
fn a_late_read_finds_its_rkey_and_no_input_unless_that_is_registered_once() {
    for driver in drivers() {
        let machine = Machine::new(driver, JUMBO);
        let (mut client, nic) = connect(&machine, 1);
        for (is_standing, found) in [(false, [0; 3]), (true, *b"abc")] {
            let mut text = crate::Buffer::from(b"abc".to_vec());
            if is_standing {
                nic.memory.keep(&mut text, Access::RemoteRead).unwrap();
            }
            client.async_post_req(Request::new("upper").input(text).output(vec![0; 3]), NOW);
            let request = next_request(&machine).unwrap();
            answer(&machine, &nic, request);
            let ack = client.async_ack_req(NOW).unwrap();
            assert_eq!(&ack.output.unwrap()[..], b"ABC");
            assert_eq!(machine.read(nic.pair.number, request.input).unwrap(), found);
        }
    }
}

#[test]
fn the_mtu_is_the_largest_that_both_the_driver_and_the_interface_carry() {
    // The interface's MTU, and RoCE's with irdma and with the others.
    let cases = [(1024, 512, 512), (1500, 1024, 1024), (4096, 2048, 2048), (4159, 2048, 2048)];
    let cases = cases.into_iter().chain([(4160, 4096, 2048), (4192, 4096, 4096)]);
    for driver in drivers() {
        for (interface_mtu, irdma, others) in cases.clone() {
            let machine = Machine::new(driver, interface_mtu);
            let (mut client, nic) = connect(&machine, 1);
            client.async_post_req(shout(4096), NOW);
            serve(&machine, &nic);
            assert_eq!(client.async_ack_req(NOW).unwrap().result.unwrap(), 4096);
            let expected = if driver == "irdma" { irdma } else { others };
            assert_eq!(nic.largest_mtu().unwrap().bytes(), expected, "at {interface_mtu}");
        }
    }
}

#[test]
fn the_mtu_that_a_mismatch_asks_for_is_enough_for_each_driver() {
    let advice = ConnectError::MtuMismatch { mtu: 4096, towards_node: true }.to_string();
    let advised = advice.split("at least ").nth(1).unwrap()[..4].parse().unwrap();
    for driver in drivers() {
        let machine = Machine::new(driver, advised);
        assert_eq!(open(&machine, 1, 0).unwrap().largest_mtu().unwrap(), Mtu::MAX);
    }
}

#[test]
fn credits_go_up_to_the_devices_limit() {
    for driver in drivers() {
        let machine = Machine::new(driver, JUMBO);
        let most = if driver == "irdma" { 4063 } else { MAX_CREDITS };
        connect(&machine, most).0.close(NOW);
        if most < MAX_CREDITS {
            let refusal = open(&machine, most + 1, 0).err().unwrap().to_string();
            assert!(refusal.ends_with("allows at most 4063 credits"), "{refusal}");
        }
    }
}

#[test]
fn the_class_is_the_nodes_unless_the_options_give_another() {
    let cases = [
        ((0, None), (Some(26), None), [104, 3]),
        ((0, None), (Some(26), Some(5)), [104, 5]),
        ((26, None), (Some(26), Some(5)), [104, 5]),
        ((40, None), (Some(26), Some(3)), [160, 5]),
        ((0, Some(0)), (Some(26), Some(5)), [104, 0]),
    ];
    for driver in drivers() {
        for ((dscp, service_level), (nodes_dscp, priority), expected) in cases {
            let (machine, options) = (
                Machine::new(driver, JUMBO),
                ConnectOptions { dscp, service_level, ..<_>::default() },
            );
            let candidates = options.candidates(machine.classes.path()).unwrap();
            let port = candidates.choose(Some([192, 0, 2, 2].into())).unwrap();
            let nic = Nic::open(port, 4, options.choose_class(nodes_dscp, priority), true).unwrap();
            VerbsTransport::new(nic.into(), 4).unwrap().connect(PEER).unwrap();
            let seen = machine.observe();
            assert_eq!([seen.traffic_class, seen.service_level], expected.map(|it| [it; 2]));
        }
    }
}

#[test]
fn the_priority_follows_the_dscp_and_the_ecn_bits_are_left_to_the_device() {
    for driver in drivers() {
        for (dscp, traffic_class, priority) in [(0, 0, 0), (26, 104, 3), (63, 252, 7)] {
            let machine = Machine::new(driver, JUMBO);
            transport(&machine, dscp).connect(PEER).unwrap();
            let seen = machine.observe();
            assert_eq!(
                [seen.traffic_class, seen.service_level],
                [[traffic_class; 2], [priority; 2]]
            );
        }
    }
}

#[test]
fn abort_ends_all_access_for_good_whether_or_not_it_was_connected() {
    for driver in drivers() {
        for is_connected in [true, false] {
            let machine = Machine::new(driver, JUMBO);
            let mut transport = transport(&machine, 0);
            let region = transport.register(vec![7].into(), 0..1, Access::RemoteRead).unwrap();
            let lent = RemoteBuffer { address: region.address, rkey: region.rkey, length: 1 };
            let qpn = transport.endpoint().rc_qpn;
            if is_connected {
                transport.connect(PEER).unwrap();
                assert_eq!(machine.read(qpn, lent), Some(vec![7]));
            }
            transport.post_receive().unwrap();
            transport.abort().unwrap();
            assert!(iter::from_fn(|| transport.poll().unwrap()).eq([Completion::Flushed]));
            assert!(matches!(transport.connect(PEER), Err(TransportError::AlreadyConnected)));
            assert_eq!(machine.read(qpn, lent), None);
            assert_eq!(*transport.deregister(region).unwrap(), [7]);
        }
    }
}

#[test]
fn stripes_reach_the_same_memory_and_are_aborted_too() {
    for driver in drivers() {
        let machine = Machine::new(driver, JUMBO);
        let mut transport = transport(&machine, 0);
        let region = transport.register(vec![7].into(), 0..1, Access::RemoteRead).unwrap();
        let lent = RemoteBuffer { address: region.address, rkey: region.rkey, length: 1 };
        let stripes = transport.stripes().unwrap();
        transport.connect(PEER).unwrap();
        transport.connect_stripes(PEER, [8, 9, 10, 11, 12, 13, 14, 15]).unwrap();
        assert!(stripes.iter().all(|&qpn| machine.read(qpn, lent) == Some(vec![7])));
        transport.abort().unwrap();
        assert!(stripes.iter().all(|&qpn| machine.read(qpn, lent).is_none()));
        assert_eq!(*transport.deregister(region).unwrap(), [7]);
    }
}

#[test]
fn an_access_without_its_right_ends_the_connection_by_name() {
    for driver in drivers() {
        let machine = Machine::new(driver, JUMBO);
        let (mut client, nic) = connect(&machine, 2);
        client.async_post_req(shout(1), NOW);
        assert!(!machine.write(nic.pair.number, next_request(&machine).unwrap().input, b"x", 0));
        let ack = client.async_ack_req(NOW).unwrap();
        let error = ack.result.unwrap_err().to_string();
        assert!(error.contains("memory that it was not lent"), "{error}");
        assert_eq!(*ack.input.unwrap(), *b"a");
    }
}

#[test]
fn a_completion_ends_a_wait_once_the_device_is_armed() {
    for driver in drivers() {
        let machine = Machine::new(driver, JUMBO);
        let (mut client, nic) = connect(&machine, 1);
        for _ in 0..2 {
            client.async_post_req(shout(1), NOW);
            nic.arm().unwrap();
            serve(&machine, &nic);
            nic.wait(None).unwrap();
            assert_eq!(client.async_ack_req(NOW).unwrap().result.unwrap(), 1);
        }
    }
}

/// Without these, a transport that passes on the double proves little.
#[test]
fn the_double_refuses_what_the_drivers_refuse() {
    for driver in drivers() {
        let machine = Machine::new(driver, 1500);
        let mut transport = transport(&machine, 0);
        assert!(transport.register(vec![].into(), 0..0, Access::RemoteRead).is_err());
        assert_eq!(transport.connect(PEER).is_err(), driver == "bnxt_re");

        let settings = ibv_qp_attr { port_num: 1, ..<_>::default() };
        let enter = |state, mask| transport.nic.pair.enter(state, settings, mask).is_ok();
        assert!(enter(IBV_QPS_RESET, 0) && !enter(IBV_QPS_ERR, 0) && !enter(IBV_QPS_RTS, 0));
        let own = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
        assert!(!enter(IBV_QPS_INIT, IBV_QP_PORT) && !enter(IBV_QPS_INIT, own | IBV_QP_QKEY));
        assert_eq!(enter(IBV_QPS_INIT, own), driver != "irdma");
    }
}
