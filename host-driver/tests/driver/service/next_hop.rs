//! Where the node's frames for a client go.

use std::io::{self, Write};
use std::net::Ipv4Addr;
use std::process::Command;
use std::time::{Duration, Instant};

use dpu_agent::service::{Hop, Host, Linux, Options, Tenant};
use dpu_protocol::Reason;
use dpu_protocol::session::message::{Answer, Call};

use super::bench::Verdict::{Refused, Silence, Yes};
use super::bench::{Bench, Caller, verdict};
use super::rig::PATIENCE;
use super::{application, held};
use crate::mock_node::Given;

const GATEWAY: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 254);
const GATEWAY_MAC: [u8; 6] = [2, 0, 0, 0, 0, 0xfe];

fn join(bench: &mut Bench) -> Caller {
    let credentials = bench.add(Tenant::new("alice"));
    bench.join(&credentials)
}

/// The last byte of the Ethernet address that the node was given.
fn aim(bench: &Bench) -> Option<u8> {
    bench.agent.bus().given.iter().find_map(|given| match given {
        Given::QueuePair(command) => Some(command.path.peer_mac.get() as u8),
        _ => None,
    })
}

#[test]
fn the_operator_then_the_frames_then_the_kernel_outrank_the_client() {
    let mac = |last| [2, 0, 0, 0, 0, last];
    for sources in 0..4 {
        let mut options = Options::default();
        if sources >= 3 {
            let hops = [("192.0.2.0/30", 0x30), ("0.0.0.0/0", 0x31), ("192.0.2.3", 0x32)];
            options.next_hops = hops.map(|it| (it.0.parse().unwrap(), mac(it.1))).into();
        }
        let kernel = Vec::from_iter((sources >= 1).then_some(Hop::Found(mac(0x10))));
        let mut bench = Bench::with(options, kernel);
        bench.origin.mac = (sources >= 2).then_some(mac(0x20));
        let mut caller = join(&mut bench);
        assert_eq!(bench.call(&mut caller, &Call::Apply(application(0x21, 1))), Yes);
        assert_eq!(aim(&bench), Some([0x02, 0x10, 0x20, 0x30][sources]));
    }
}

#[test]
fn an_application_waits_for_its_neighbour_and_later_calls_wait_for_it() {
    let asking = Hop::Asking(GATEWAY);
    let mut bench =
        Bench::with(Options::default(), [asking.clone(), asking, Hop::Found(GATEWAY_MAC)]);
    let mut caller = join(&mut bench);
    assert_eq!(bench.call(&mut caller, &Call::Apply(application(0x21, 1))), Silence);
    bench.pass(Duration::from_secs(1));
    assert_eq!(bench.call(&mut caller, &Call::Renew), Silence);
    bench.pass(Duration::from_secs(1));
    assert!(matches!(bench.say(&mut caller, "")[..], [Answer::Grant(_), Answer::Done { .. }]));
    assert_eq!(aim(&bench), Some(0xfe));
}

#[test]
fn no_route_no_answer_and_a_group_address_are_refused() {
    let hops = [Hop::None("no route".into()), Hop::Asking(GATEWAY), Hop::Asking(GATEWAY)];
    let mut bench = Bench::with(Options::default(), hops);
    let (mut caller, mut application) = (join(&mut bench), application(0x21, 1));
    assert_eq!(bench.call(&mut caller, &Call::Apply(application)), Refused(Reason::NoRoute));
    assert_eq!(bench.call(&mut caller, &Call::Apply(application)), Silence);
    bench.pass(Duration::from_secs(3));
    assert_eq!(verdict(bench.say(&mut caller, "")), Refused(Reason::NoRoute));
    application.endpoint.mac = [0xff; 6];
    assert_eq!(bench.call(&mut caller, &Call::Apply(application)), Refused(Reason::NoRoute));
    assert_eq!((held(bench.agent.bus()), bench.metric("slots{tenant=\"alice\"}")), ([0; 3], 0));
}

/// Makes a link `rdma0` to a namespace that has a neighbour and a gateway, and runs the arguments.
const TWO_NAMESPACES: &str = r#"
set -e
PATH=$PATH:/usr/sbin:/sbin
unshare --net sleep 300 & far=$!
trap 'kill $far' EXIT
while [ "$(readlink /proc/$far/ns/net)" = "$(readlink /proc/$$/ns/net)" ]; do sleep 0.01; done
ip link set lo up
ip link add rdma0 type veth peer name far0 address 02:00:00:00:00:fe netns $far
nsenter --target $far --net sh -ec 'ip address add 192.0.2.254/24 dev far0
    ip address add 192.0.2.2/24 dev far0; ip link set far0 up'
ip address add 192.0.2.9/24 dev rdma0
ip link set rdma0 up
ip route add 198.51.100.0/24 via 192.0.2.254
ip route add 198.51.100.128/25 via 192.0.2.253 metric 1
ip route add 198.51.100.128/25 via 192.0.2.254 metric 2
ip route add default dev lo
ip route add 198.18.0.0/15 via 192.0.2.253
ip route add 198.18.0.0/16 via 192.0.2.254 table 100
ip route add 100.64.0.0/10 via 192.0.2.254 table 100
ip rule add from 192.0.2.9 lookup 100
ip rule add to 198.51.100.64/26 prohibit
IN_TEST_NAMESPACE=1 "$@"
"#;

#[test]
fn linux_finds_neighbours_and_gateways() {
    if std::env::var_os("IN_TEST_NAMESPACE").is_none() {
        let unshare = || {
            let mut command = Command::new("unshare");
            command.args(["--map-root-user", "--net"]);
            command
        };
        if !unshare().arg("true").status().is_ok_and(|status| status.success()) {
            // The test harness would hide what `eprintln!` prints.
            let reason = "skipping Linux's routes: `unshare` cannot make a network namespace";
            return writeln!(io::stderr(), "{reason}").unwrap();
        }
        let output = unshare()
            .args(["sh", "-c", TWO_NAMESPACES, "sh"])
            .arg(std::env::current_exe().unwrap())
            .arg("linux_finds_neighbours_and_gateways")
            .output()
            .unwrap();
        return assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
    }
    assert!(Linux::on("rdma1").is_err());
    let mut host = Linux::on("rdma0").unwrap();
    let owns = |ip: &str| host.owns(ip.parse().unwrap());
    assert!(owns("192.0.2.9") && !owns("192.0.2.2") && !owns("192.0.2.255"));
    let mut hop = |ip: &str| host.next_hop(ip.parse().unwrap());
    for (client, first) in [("192.0.2.2", "192.0.2.2"), ("198.51.100.7", "192.0.2.254")] {
        assert_eq!(hop(client), Some(Hop::Asking(first.parse().unwrap())));
        let start = Instant::now();
        while hop(client) != Some(Hop::Found(GATEWAY_MAC)) {
            assert!(start.elapsed() < PATIENCE);
            std::thread::sleep(Duration::from_millis(10));
        }
    }
    for _ in 0..2 {
        assert_eq!(hop("198.51.100.200"), Some(Hop::Asking([192, 0, 2, 253].into())));
    }
    // A rule's table outranks the main one, and also serves where that has no route.
    for client in ["198.18.0.1", "100.64.0.1"] {
        assert_eq!(hop(client), Some(Hop::Found(GATEWAY_MAC)));
    }
    assert_eq!(hop("198.19.0.1"), Some(Hop::Asking([192, 0, 2, 253].into())));
    for client in ["203.0.113.1", "198.51.100.65"] {
        assert!(matches!(hop(client), Some(Hop::None(why)) if why.contains("no route to it")));
    }
    assert_eq!(hop("192.0.2.9"), None);
}
