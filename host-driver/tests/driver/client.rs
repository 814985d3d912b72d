use std::sync::Arc;
use std::time::Duration;

use dpu_abi::raap::{self, Status};
use dpu_abi::sizes::Mtu;
use dpu_client_core::handshake::Applicant;
use dpu_client_core::transport::{Access, Completion, QpFault, RcPeer, TransportError, UdPeer};
use dpu_client_core::{Ack, Client, Timing};
use dpu_host_driver::{Buffer, Request};
use dpu_protocol::handshake::{Grant, Token};

use crate::mock_transport::{ENDPOINT, MockTransport};

const START: Duration = Duration::ZERO;
const TOKEN: u64 = 0x0807_0605_0403_0201;
/// The array of receipts is the first region.
pub const RECEIPTS: u32 = 1;
const MIB: usize = 1 << 20;

fn connect(credits: usize) -> (Client<MockTransport>, MockTransport) {
    connect_to("aes", credits)
}

pub fn connect_to(accelerator: &str, credits: usize) -> (Client<MockTransport>, MockTransport) {
    let (transport, ip) = (MockTransport::default(), ENDPOINT.ip);
    let grant = Grant {
        stripes: None,
        connection: 0x0105,
        token: Token(TOKEN),
        gate: UdPeer { ip, qpn: 0x11, qkey: 1 },
        peer: RcPeer { ip, qpn: 0x405, receive_psn: 0, send_psn: 0, mtu: Mtu::MAX },
        accelerators: vec![(accelerator.into(), 3)],
        withheld: Vec::new(),
        errors: Vec::new(),
        arguments: Vec::new(),
        chains: Vec::new(),
    };
    let applicant = Applicant::new(Box::new(transport.clone()), credits, Mtu::MAX).unwrap();
    let mut timing = Timing::with_timeout(Duration::from_secs(1));
    (timing.first_resend, timing.longest_resend) = (micros(50), micros(3200));
    timing.unmeasured_resend = micros(50);
    (applicant.accept(grant, timing).unwrap(), transport)
}

fn request(length: usize) -> Request {
    Request::aes_ctr([0; 16]).input(vec![7; length]).output(vec![0; length])
}

fn micros(count: u64) -> Duration {
    Duration::from_micros(count)
}

/// The error of an ack, which must give both buffers back.
fn failure(ack: Option<Ack>) -> String {
    let ack = ack.unwrap();
    assert!(ack.input.is_some() && ack.output.is_some(), "{ack:?}");
    ack.result.unwrap_err().to_string()
}

/// Jumps from deadline to deadline until there is an ack, and tells `meanwhile` of each.
fn wait(
    client: &mut Client<MockTransport>,
    now: &mut Duration,
    meanwhile: impl Fn(Duration),
) -> Option<Ack> {
    loop {
        if let Some(ack) = client.async_ack_req(*now) {
            return Some(ack);
        }
        let deadline = client.next_deadline()?;
        assert!(deadline > *now);
        meanwhile(deadline);
        *now = deadline;
    }
}

#[test]
fn an_aes_request_has_these_bytes() {
    let (mut client, transport) = connect(1);
    let request = Request::aes_ctr([0xcc; 16]).input_range(vec![0; 9], 3..8).output(vec![0; 6]);
    client.async_post_req(request, START);
    let expected = [
        &[1, 3, 5, 1, 0, 0, 0, 0][..],
        &[0; 8],
        &[1, 2, 3, 4, 5, 6, 7, 8],
        &[0, 0x10, 0, 0, 0, 0, 0, 0, 2, 0, 0, 0, 5, 0, 0, 0],
        &[0, 0x10, 0, 0, 0, 0, 0, 0, 3, 0, 0, 0, 6, 0, 0, 0],
        &[0; 8],
        &[0xcc; 16],
    ];
    assert_eq!(transport.0.borrow().sent, [expected.concat()]);
}

#[test]
fn buffers_are_lent_with_one_right_each_and_come_back() {
    let (mut client, transport) = connect(1);
    let id = client.async_post_req(request(3), micros(1));
    let header = transport.take_sent()[0];
    assert_eq!(transport.0.borrow().regions[&header.input.rkey].1, Access::RemoteRead);
    transport.write(header.output.rkey, 0, b"abc");
    assert!(client.async_ack_req(micros(2)).is_none());

    transport.complete(0, Status::Ok, 3);
    let ack = client.async_ack_req(micros(8)).unwrap();
    assert_eq!((ack.id, ack.result.unwrap(), ack.latency), (id, 3, micros(7)));
    assert_eq!((&*ack.input.unwrap(), &*ack.output.unwrap()), (&[7; 3][..], &b"abc"[..]));
    assert_eq!(transport.lent(), 1);
    assert_eq!((client.outstanding(), client.next_deadline()), (0, None));
}

#[test]
fn empty_buffers_are_not_registered() {
    let (mut client, transport) = connect(1);
    client.async_post_req(request(0), START);
    assert_eq!(transport.0.borrow().regions.len(), 1);
    transport.complete(0, Status::Ok, 0);
    let ack = client.async_ack_req(START).unwrap();
    assert_eq!((ack.result.unwrap(), ack.input.is_some(), ack.output.is_some()), (0, true, true));
}

#[test]
fn requests_wait_for_credits_which_count_their_own_sequence() {
    let (mut client, transport) = connect(2);
    let sent =
        || transport.take_sent().iter().map(|it| (it.credit, it.sequence)).collect::<Vec<_>>();
    (0..5).for_each(|_| _ = client.async_post_req(request(1), START));
    assert_eq!((sent(), client.outstanding()), (vec![(0, 0), (1, 0)], 5));
    for (credit, ended, next) in [(1, 1, (1, 1)), (1, 2, (1, 2)), (0, 0, (0, 1))] {
        transport.complete(credit, Status::Ok, 1);
        assert_eq!(client.async_ack_req(START).unwrap().id.index(), ended);
        assert_eq!((sent(), transport.0.borrow().receives), (vec![next], 2));
    }
}

#[test]
fn resends_are_copies_and_back_off_to_a_cap() {
    let (mut client, transport) = connect(1);
    client.async_post_req(request(1), START);
    let (first, mut now, mut waits) = (transport.take_sent(), START, Vec::new());
    for _ in 0..9 {
        let deadline = client.next_deadline().unwrap();
        client.poll(deadline - Duration::from_nanos(1));
        assert_eq!(transport.take_sent(), []);
        client.poll(deadline);
        assert_eq!(transport.take_sent(), first);
        waits.push((deadline - std::mem::replace(&mut now, deadline)).as_micros());
    }
    assert_eq!(waits, [50, 100, 200, 400, 800, 1600, 3200, 3200, 3200]);
}

#[test]
fn the_first_resend_follows_the_latency() {
    let (mut client, transport) = connect(1);
    let mut now = START;
    let mut first_wait = |latency| {
        client.async_post_req(request(1), now);
        let wait = client.next_deadline().unwrap() - now;
        now += micros(latency);
        transport.complete(0, Status::Ok, 1);
        client.async_ack_req(now).unwrap();
        wait.as_micros()
    };
    assert_eq!([80, 160, 10].map(&mut first_wait), [50, 160, 180]);
    assert_eq!([10; 20].map(&mut first_wait)[19], 50);
    assert_eq!([900_000; 20].map(&mut first_wait)[19], 3200);
}

#[test]
fn a_request_without_input_is_resent_sooner_once_a_later_one_has_overtaken_it() {
    for (length, expected) in [(0, 125), (1, 200)] {
        let (mut client, transport) = connect(2);
        let answer_after = |client: &mut Client<_>, credit, now| {
            transport.complete(credit, Status::Ok, 0);
            client.async_ack_req(now).unwrap();
        };
        client.async_post_req(request(0), START);
        let now = START + micros(100);
        answer_after(&mut client, 0, now);
        [length, 0].into_iter().for_each(|it| _ = client.async_post_req(request(it), now));
        answer_after(&mut client, 1, now + micros(100));
        assert_eq!(client.next_deadline(), Some(now + micros(expected)));
    }
}

#[test]
fn a_full_send_queue_is_like_a_loss() {
    let (mut client, transport) = connect(1);
    transport.0.borrow_mut().send_error = Some(TransportError::QueueFull);
    client.async_post_req(request(1), START);
    assert_eq!(transport.take_sent().len(), 0);
    assert!(client.async_ack_req(micros(50)).is_none());
    assert_eq!(transport.take_sent().len(), 1);
}

#[test]
fn a_long_result_is_read_from_its_credits_receipt() {
    let (mut client, transport) = connect(2);
    client.async_post_req(request(1), START);
    client.async_post_req(request(70_000), START);
    transport.write(RECEIPTS, 0, &[90_000_u64.to_le_bytes(), 70_000_u64.to_le_bytes()].concat());
    transport.complete(1, Status::Ok, raap::Completion::SEE_RECEIPT);
    transport.complete(0, Status::Overflow, raap::Completion::SEE_RECEIPT);
    assert_eq!(client.async_ack_req(START).unwrap().result.unwrap(), 70_000);
    assert_eq!(failure(client.async_ack_req(START)), "the result needs an output of 90000 bytes");
}

#[test]
fn an_error_status_fails_only_its_request() {
    let (mut client, transport) = connect(1);
    for (status, words) in [
        (Status::UnsupportedVersion, "version of RAAP"),
        (Status::Malformed, "malformed"),
        (Status::BadArguments, "arguments"),
        (Status::NoKey, "no key"),
        (Status::AcceleratorFault, "accelerator failed"),
    ] {
        client.async_post_req(request(1), START);
        transport.complete(0, status, 0);
        assert!(failure(client.async_ack_req(START)).contains(words));
    }
    assert_eq!(transport.0.borrow().aborted_with, None);
}

#[test]
fn a_bad_request_is_never_sent() {
    let (mut client, transport) = connect(1);
    let shared = Buffer::read_only(Arc::<[u8]>::from([1]));
    for (bad, message) in [
        (
            Request::new("kv").input(vec![1]).output(vec![0]),
            "the connection has no accelerator named `kv`",
        ),
        (request(1).body([0; 201]), "a request's body has at most 200 bytes, not 201"),
        (request(1).output(shared), "a read-only buffer cannot take an output"),
        (request(1).input_range(vec![0; 4], 2..5), "2..5 do not lie inside a buffer of 4 bytes"),
        // The pages are never touched, so they take no memory.
        (request(1).output(vec![0; 1 << 32]), "at most 4294967295 bytes, not 4294967296"),
    ] {
        client.async_post_req(bad, START);
        let found = failure(client.async_ack_req(START));
        assert!(found.ends_with(message), "{found}");
        assert_eq!((transport.take_sent().len(), transport.lent()), (0, 1));
    }
    client.async_post_req(request(1).body([0; 200]), START);
    assert_eq!(transport.0.borrow().sent[0].len(), raap::SLOT_BYTES);
}

#[test]
fn a_time_out_aborts_before_it_frees_and_ends_every_request() {
    let (mut client, transport) = connect(1);
    client.async_post_req(request(MIB), START);
    client.async_post_req(request(1), START);
    let mut now = START;
    assert_eq!(
        failure(wait(&mut client, &mut now, drop)),
        "the node did not answer within 1.200s, so the request's outcome is unknown"
    );
    assert_eq!(now, Duration::from_millis(1200));
    assert_eq!(transport.0.borrow().aborted_with, Some(5));

    client.async_post_req(request(1), now);
    for _ in 0..2 {
        assert!(
            failure(wait(&mut client, &mut now, drop)).ends_with("so the request was not sent")
        );
    }
    assert!(wait(&mut client, &mut now, drop).is_none());
    assert!(transport.0.borrow().regions.is_empty());
}

#[test]
fn the_time_out_shrinks_only_once_the_connection_is_idle() {
    let (mut client, transport) = connect(2);
    let late = Duration::from_millis(1500);
    client.async_post_req(request(5 * MIB), START);
    client.async_post_req(request(0), START);
    for credit in [0, 1] {
        client.poll(late);
        transport.complete(credit, Status::Ok, 0);
        assert!(client.async_ack_req(late).unwrap().result.is_ok());
    }
    client.async_post_req(request(0), late);
    assert!(failure(client.async_ack_req(2 * late)).contains("within 1.000s"));
}

#[test]
fn a_completion_that_is_polled_late_still_counts() {
    let (mut client, transport) = connect(1);
    client.async_post_req(request(1), START);
    transport.complete(0, Status::Ok, 1);
    assert!(client.async_ack_req(Duration::from_secs(60)).unwrap().result.is_ok());
}

#[test]
fn a_failed_connection_ends_every_request_with_its_cause() {
    let fault = Completion::Failed(QpFault::AccessViolation);
    type Breakage<'a> = &'a dyn Fn(&MockTransport);
    let breakages: [(Breakage, &str); 7] = [
        (&|it| it.0.borrow_mut().completions.push_back(fault), "memory that it was not lent"),
        (&|it| it.0.borrow_mut().completions.push_back(Completion::Flushed), "queue pair failed"),
        (&|it| it.0.borrow_mut().send_error = Some(TransportError::BadNumber(0)), "24 bits"),
        (&|it| it.complete(2, Status::Ok, 0), "fits no request"),
        (&|it| it.complete(9, Status::Ok, 0), "fits no request"),
        (&|it| it.complete(0, Status::Ok, 2), "fits no request"),
        (&|it| it.receive(0x1f << 12), "fits no request (0x0001f000)"),
    ];
    for (break_it, cause) in breakages {
        let (mut client, transport) = connect(3);
        (0..2).for_each(|_| _ = client.async_post_req(request(1), START));
        break_it(&transport);
        for _ in 0..2 {
            let found = failure(client.async_ack_req(micros(50)));
            assert!(found.contains(cause) && found.ends_with("outcome is unknown"), "{found}");
        }
        assert_eq!(transport.0.borrow().aborted_with, Some(5));
        assert_eq!(client.next_deadline(), None);
    }
}

#[test]
fn a_buffer_that_cannot_be_deregistered_is_not_given_back() {
    let (mut client, transport) = connect(1);
    client.async_post_req(request(1), START);
    transport.complete(0, Status::Ok, 1);
    transport.0.borrow_mut().withholds_buffers = true;
    let ack = client.async_ack_req(START).unwrap();
    assert!(ack.result.is_err() && ack.output.is_none());
    assert!(ack.input.is_some(), "the node had only a copy");
    assert!(transport.0.borrow().aborted_with.is_some());
}

#[test]
fn an_ack_has_the_time_since_its_post() {
    let (mut client, transport) = connect(1);
    client.async_post_req(request(1), START);
    assert!(client.async_ack_req(START).is_none());
    let mut now = START;
    let ack = wait(&mut client, &mut now, |deadline| {
        if deadline == micros(150) {
            transport.complete(0, Status::Ok, 1);
        }
    });
    assert_eq!(ack.unwrap().latency, micros(150));
}

#[test]
fn closing_gives_everything_back() {
    let (mut client, transport) = connect(1);
    client.async_post_req(request(1), START);
    client.close(START);
    assert!(failure(client.async_ack_req(START)).starts_with("the connection was closed"));
    assert!(transport.0.borrow().regions.is_empty());
}

#[test]
fn credits_have_limits() {
    for credits in [0, 4097] {
        let refusal =
            Applicant::new(Box::new(MockTransport::default()), credits, Mtu::MAX).err().unwrap();
        let message = format!("a connection has from 1 to 4096 credits, not {credits}");
        assert_eq!(refusal.to_string(), message);
    }
    assert_eq!(connect(4096).1.0.borrow().receives, 4096);
}

#[test]
fn debug_output_shows_no_token_and_no_data() {
    let text = format!("{:?} {:?} {:?}", connect(1).0, Token(TOKEN), request(1).body([213]));
    for secret in [TOKEN.to_string(), format!("{TOKEN:x}"), "213".into(), "7".into()] {
        assert!(!text.contains(&secret), "{text}");
    }
}
