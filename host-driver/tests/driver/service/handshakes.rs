//! Handshakes and messages that are wrong, each refused within its limit.

use std::time::Duration;

use dpu_agent::service::{Issued, MAX_HANDSHAKE_BYTES, Options, Tenant};
use dpu_protocol::session::Credentials;
use dpu_protocol::session::message::Call;
use dpu_protocol::{MAX_MESSAGE_BYTES, Reason};
use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};

use super::bench::Verdict::{Ended, Refused, Silence, Yes};
use super::bench::{Bench, Caller, HELLO, verdict};
use super::{application, held};

fn bench() -> (Bench, Credentials) {
    let mut bench = Bench::new();
    let credentials = bench.add(Tenant::new("alice"));
    (bench, credentials)
}

fn failures(bench: &mut Bench, cause: &str) -> u64 {
    bench.metric(&format!("failed_handshakes_total{{cause=\"{cause}\"}}"))
}

/// What the client would send next.
fn flight(caller: &mut Caller) -> Vec<u8> {
    let mut bytes = Vec::new();
    while caller.tls.wants_write() {
        caller.tls.write_tls(&mut bytes).unwrap();
    }
    bytes
}

/// A caller, and the flight of its handshake that is to come: the first or the second.
fn before_flight(bench: &mut Bench, credentials: &Credentials, second: bool) -> (Caller, Vec<u8>) {
    let mut caller = bench.dial(credentials);
    if second {
        caller.stream.to_agent = flight(&mut caller).into();
        assert!(bench.deliver(&mut caller));
        while !caller.stream.to_client.is_empty() {
            caller.tls.read_tls(&mut caller.stream.to_client).unwrap();
        }
        caller.tls.process_new_packets().unwrap();
    }
    let bytes = flight(&mut caller);
    (caller, bytes)
}

fn still_serves(bench: &mut Bench, credentials: &Credentials) {
    assert_eq!(bench.metric("strangers"), 0);
    let mut caller = bench.join(credentials);
    assert_eq!(bench.call(&mut caller, &Call::Apply(application(0x99, 1))), Yes);
}

#[test]
fn a_stranger_is_refused_before_it_says_anything() {
    let (mut bench, _) = bench();
    let namesake = Credentials::new(Issued::new("alice").identity, &bench.identity);
    let mut caller = bench.dial(&namesake);
    assert_eq!(bench.notice(&mut caller), Ended(Reason::UnknownTenant));
    bench.pass(Duration::from_secs(1));
    assert!(!bench.deliver(&mut caller));
}

#[test]
fn random_bytes_are_refused_at_once() {
    let (mut bench, credentials) = bench();
    let mut random = ChaCha20Rng::seed_from_u64(0);
    for round in 0..300 {
        let (mut caller, _) = before_flight(&mut bench, &credentials, round % 3 == 0);
        let mut noise = vec![0; 512];
        random.fill_bytes(&mut noise);
        if round % 2 == 0 {
            // A whole record with a whole ClientHello of noise.
            noise[..9].copy_from_slice(&[22, 3, 1, 0x01, 0xfb, 1, 0, 0x01, 0xf7]);
        }
        caller.stream.to_agent = noise.into();
        assert!(!bench.deliver(&mut caller), "round {round}");
    }
    assert_eq!(failures(&mut bench, "bad_tls"), 300);
    still_serves(&mut bench, &credentials);
}

#[test]
fn a_handshake_cut_off_anywhere_leaves_nothing() {
    let (mut bench, credentials) = bench();
    let mut count = 0;
    for second in [false, true] {
        for length in (0..before_flight(&mut bench, &credentials, second).1.len()).step_by(3) {
            let (mut caller, bytes) = before_flight(&mut bench, &credentials, second);
            caller.stream.to_agent.extend(&bytes[..length]);
            assert!(bench.deliver(&mut caller));
            caller.stream.is_closed = true;
            assert!(!bench.deliver(&mut caller));
            count += 1;
        }
    }
    assert_eq!(failures(&mut bench, "cut_off"), count);
    // The two callers that only gave the lengths.
    bench.pass(Duration::from_secs(5));
    still_serves(&mut bench, &credentials);
}

#[test]
fn an_oversized_handshake_is_refused_at_its_limit() {
    let (mut bench, credentials) = bench();
    let mut caller = bench.dial(&credentials);
    // A ClientHello of 60,000 bytes, in records of 1,024.
    let mut hello = vec![0; 60_004];
    hello[..4].copy_from_slice(&[1, 0, 0xea, 0x60]);
    let mut sent = 0;
    for part in hello.chunks(1024) {
        caller.stream.to_agent.extend([22, 3, 1, 4, 0].iter().chain(part));
        if !bench.deliver(&mut caller) {
            break;
        }
        sent += 5 + part.len();
    }
    assert!(sent <= MAX_HANDSHAKE_BYTES && failures(&mut bench, "oversized") == 1);
    still_serves(&mut bench, &credentials);
}

#[test]
fn a_slow_handshake_ends_after_five_seconds_however_it_trickles() {
    let (mut bench, credentials) = bench();
    let (mut slow, bytes) = before_flight(&mut bench, &credentials, false);
    let mut mute = bench.dial(&credentials);
    for byte in &bytes[..50] {
        slow.stream.to_agent.push_back(*byte);
        assert!(bench.deliver(&mut slow));
        assert_eq!(bench.notice(&mut mute), Silence);
        bench.pass(Duration::from_millis(100));
    }
    assert!(!bench.deliver(&mut slow) && failures(&mut bench, "slow") == 1);
    assert_eq!(bench.notice(&mut mute), Ended(Reason::Expired));
    bench.pass(Duration::from_secs(1));
    still_serves(&mut bench, &credentials);
}

#[test]
fn a_crowd_from_one_address_pushes_out_only_its_own() {
    let options = Options { max_strangers: 8, ..Default::default() };
    let mut bench = Bench::with(options, []);
    let credentials = bench.add(Tenant::new("alice"));
    let mut honest = bench.dial(&credentials);
    bench.origin.ip = [192, 0, 2, 66].into();
    let crowd: Vec<_> = (0..100).map(|_| bench.dial(&credentials).id).collect();
    assert!(crowd[..93].iter().all(|&id| bench.service.is_over(id)));
    assert_eq!((bench.metric("strangers"), failures(&mut bench, "crowded_out")), (8, 93));
    assert_eq!(verdict(bench.say(&mut honest, HELLO)), Yes);
}

#[test]
fn a_message_that_breaks_the_protocol_ends_its_session_and_connection() {
    let (mut bench, credentials) = bench();
    let padded = |length| format!("{:1$}\n", "{\"type\":\"renew\"}", length - 1);
    let (nested, too_long) = ("[".repeat(4000) + "\n", padded(MAX_MESSAGE_BYTES + 1));
    for (text, expected) in [
        (padded(MAX_MESSAGE_BYTES).as_bytes(), Yes),
        (b"{\"type\":\"renew\",\"later\":[1]}\r\n", Yes),
        (b"{\"type\":\"later\"}\n", Refused(Reason::Unsupported)),
        (too_long.as_bytes(), Ended(Reason::Malformed)),
        (nested.as_bytes(), Ended(Reason::Malformed)),
        (HELLO.as_bytes(), Ended(Reason::Malformed)),
        (b"{\"type\":\"apply\"}\n", Ended(Reason::Malformed)),
        (b"\xff\xfe\n", Ended(Reason::Malformed)),
        (b"\n", Ended(Reason::Malformed)),
    ] {
        let mut caller = bench.join(&credentials);
        assert_eq!(bench.call(&mut caller, &Call::Apply(application(0x21, 1))), Yes);
        assert_eq!(verdict(bench.say(&mut caller, text)), expected);
        assert_eq!(held(bench.agent.bus())[0], usize::from(!matches!(expected, Ended(_))));
    }
    for (first, reason) in [
        ("{\"type\":\"renew\"}\n", Reason::Malformed),
        ("{\"type\":\"hello\",\"version\":2}\n", Reason::Unsupported),
    ] {
        let mut caller = bench.dial(&credentials);
        assert_eq!(verdict(bench.say(&mut caller, first)), Ended(reason));
    }
}

#[test]
fn a_client_that_reads_no_answers_is_cut_off_and_cannot_flood_the_log() {
    let (mut bench, credentials) = bench();
    let mut caller = bench.join(&credentials);
    assert_eq!(bench.call(&mut caller, &Call::Apply(application(0x21, 1))), Yes);
    caller.stream.is_stalled = true;
    bench.say(&mut caller, "{\"type\":\"later\"}\n".repeat(5000));
    assert!(!caller.is_open);
    assert_eq!((held(bench.agent.bus()), bench.service.take_log().len()), ([0; 3], 100));
}
