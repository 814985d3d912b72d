//! What never reaches an accelerator, and the counter that says why.

use std::cell::RefCell;
use std::rc::Rc;

use dpu_abi::counters::Counter::{self, *};
use dpu_abi::raap::{RequestHeader, SLOT_BYTES, Status};
use dpu_client_core::Transport;
use dpu_sim::World;
use dpu_sim::network::{Direction, Fate, client_host};
use dpu_sim::wire::Opcode;
use hdl_gen::{Bundle, Variants};

use super::raw_client::{Datagram, RawClient};
use super::{count, micros, packet_of};
use crate::scene::Scene;

/// A client that may call AES alone, and all that the node sends.
struct Door {
    world: World,
    client: RawClient,
    sent: Rc<RefCell<Vec<Opcode>>>,
}

/// What came of some datagrams.
#[derive(Debug, PartialEq)]
struct Outcome {
    /// The gate's counters, each as often as it rose.
    counted: Vec<Counter>,
    sent: Vec<Opcode>,
    status: Option<Status>,
}

impl Outcome {
    fn dropped(counted: &[Counter]) -> Self {
        Self { counted: counted.to_vec(), sent: vec![], status: None }
    }

    /// AES fetches the input of any request that it gets, so it has not seen this one.
    fn refused(flaw: Counter, status: Status) -> Self {
        let counted = vec![Requests, MalformedRequests, flaw];
        Self { counted, sent: vec![Opcode::WRITE_ONLY_IMM], status: Some(status) }
    }

    fn served() -> Self {
        let sent = vec![Opcode::READ_REQUEST, Opcode::WRITE_ONLY_IMM];
        Self { counted: vec![Requests], sent, status: Some(Status::Ok) }
    }
}

impl Door {
    fn new() -> Self {
        let (mut world, only_aes) = (Scene::new().world, Some(vec!["aes".to_owned()]));
        let mut client = RawClient::connect(&mut world, 64, |it| it.policy.accelerators = only_aes);
        (0..RawClient::CREDITS).for_each(|_| client.transport.post_receive().unwrap());
        // The slots after its last are a neighbour's.
        let _neighbour = RawClient::connect(&mut world, 64, |_| ());
        world.settle().unwrap();
        let sent = Rc::new(RefCell::new(Vec::new()));
        let log = Rc::clone(&sent);
        world.network().set_hook(move |direction, _, frame| {
            if direction == Direction::FromNode {
                log.borrow_mut().push(packet_of(frame).unwrap().bth.opcode);
            }
            Fate::Pass
        });
        Self { world, client, sent }
    }

    fn knock(&mut self, datagrams: &[Datagram]) -> Outcome {
        let of_gate = Requests..Completions;
        let counters: Vec<_> = Counter::ALL.iter().filter(|it| of_gate.contains(it)).collect();
        let before: Vec<_> = counters.iter().map(|&&it| count(&mut self.world, it)).collect();
        datagrams.iter().for_each(|&datagram| self.client.send(&mut self.world, datagram));
        self.world.run_for(micros(20)).unwrap();
        let rises = counters.into_iter().zip(before).flat_map(|(&counter, before)| {
            vec![counter; (count(&mut self.world, counter) - before) as usize]
        });
        let (counted, status) = (rises.collect(), self.client.answer().map(|(_, status)| status));
        Outcome { counted, sent: self.sent.take(), status }
    }
}

fn altered(mut datagram: Datagram, change: impl FnOnce(&mut RequestHeader)) -> Datagram {
    change(&mut datagram.header);
    datagram
}

#[test]
fn a_wrong_token_address_qp_or_accelerator_and_a_revoked_tenant_get_no_reply() {
    let mut door = Door::new();
    let good = door.client.request(0, 0);
    for (datagram, cause) in [
        (altered(good, |it| it.token ^= 1), WrongTokenDrops),
        (altered(good, |it| it.token ^= 1 << 63), WrongTokenDrops),
        (Datagram { source: client_host(9), ..good }, WrongAddressDrops),
        (Datagram { source_qp: good.source_qp + 1, ..good }, WrongQpDrops),
        (altered(good, |it| it.accelerator = 1), WrongAcceleratorDrops),
        (altered(good, |it| it.accelerator = 32), WrongAcceleratorDrops),
        (altered(good, |it| it.connection += 1), WrongAddressDrops),
        (altered(good, |it| it.connection += 2), UnknownConnectionDrops),
        (altered(good, |it| it.connection += 1024), UnknownConnectionDrops),
    ] {
        let expected = Outcome::dropped(&[WhitelistDrops, cause]);
        assert_eq!(door.knock(&[datagram]), expected, "{datagram:?}");
    }
    assert_eq!(door.knock(&[good]), Outcome::served(), "none of them has used the slot");

    door.client.revoke(&mut door.world);
    let next = door.client.request(0, 1);
    for datagram in [next, altered(next, |it| it.token = 0)] {
        assert_eq!(door.knock(&[datagram]), Outcome::dropped(&[WhitelistDrops, RevokedDrops]));
    }
    door.world.finish().unwrap();
}

#[test]
fn a_wrong_slot_and_a_replayed_request_get_no_reply() {
    let mut door = Door::new();
    for credit in [RawClient::CREDITS, 4096, u16::MAX] {
        let datagram = door.client.request(credit, 0);
        assert_eq!(door.knock(&[datagram]), Outcome::dropped(&[CreditDrops]));
    }

    let [first, second, third] = [0, 1, 2].map(|sequence| door.client.request(3, sequence));
    let counted = vec![Requests, DuplicateRequests, BusySlotDrops];
    assert_eq!(door.knock(&[first, first, second]), Outcome { counted, ..Outcome::served() });
    for replayed_or_early in [first, third] {
        assert_eq!(door.knock(&[replayed_or_early]), Outcome::dropped(&[DuplicateRequests]));
    }
    assert_eq!(door.knock(&[second]), Outcome::served());
    door.world.finish().unwrap();
}

#[test]
fn a_wrong_version_or_length_is_answered_by_the_gate_itself() {
    let mut door = Door::new();
    let good = door.client.request(0, 0);
    let of_length = |length: usize| Datagram { length, ..good };
    assert_eq!(door.knock(&[of_length(23)]), Outcome::dropped(&[RuntRequests]));
    let flawed = [
        (altered(good, |it| it.version = 2), WrongVersionRequests, Status::UnsupportedVersion),
        (of_length(RequestHeader::BYTES - 1), WrongLengthRequests, Status::Malformed),
        (of_length(SLOT_BYTES + 1), WrongLengthRequests, Status::Malformed),
        (of_length(4096), WrongLengthRequests, Status::Malformed),
        (altered(good, |it| it.flags = 1), ReservedBitRequests, Status::Malformed),
        (altered(good, |it| it.output.address = !0), WrappingBufferRequests, Status::Malformed),
    ];
    for (sequence, (datagram, flaw, status)) in (0..).zip(flawed) {
        let datagram = altered(datagram, |it| it.sequence = sequence);
        assert_eq!(door.knock(&[datagram]), Outcome::refused(flaw, status), "{datagram:?}");
    }
    let sound = door.client.request(0, flawed.len() as u32);
    assert_eq!(door.knock(&[sound]), Outcome::served());
    door.world.finish().unwrap();
}
