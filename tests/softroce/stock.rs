//! Debian's perftest and rping, which need the agent as their server or its connection manager.

use crate::cable::Sender;
use crate::client::NODE;
use crate::lab::Lab;

// Attributes of the connection manager's messages.
const REQ: u8 = 0x10;
const REP: u8 = 0x13;
const RTU: u8 = 0x14;
const DREQ: u8 = 0x15;

const ECHO: &str = "[[listener]]\nport = 7174\nnetworks = ['192.0.2.0/24']\naccelerator = 'echo'";

fn open(flags: &[&str]) -> Option<Lab> {
    Lab::open(&[&["--listen", NODE, "--metrics", "127.0.0.1:0"], flags].concat())
}

/// Runs a tool, whose last row must show that it moved messages of `bytes`, `count` times.
fn measure(lab: &mut Lab, command: &str, bytes: u32, count: u32) {
    // The default time-out of 67 ms is too short for a simulator on a busy machine.
    let output = lab.guest().run(&format!("{command} --qp-timeout 19 --CPU-freq {NODE}"));
    let row = output.lines().rfind(|line| line.trim().starts_with(&format!("{bytes} "))).unwrap();
    let figures = Vec::from_iter(row.split_whitespace().map(|it| it.parse::<f64>().unwrap()));
    assert!(figures[1] == f64::from(count) && figures[3] > 0.0, "{row}");
}

fn await_no_queue_pairs(lab: &mut Lab) {
    lab.await_metric("agent_free_queue_pairs", 1024);
    lab.await_metric("agent_cm_connections", 0);
    lab.await_metric("agent_perftest_runs", 0);
}

fn mads(lab: &mut Lab, sender: Sender, attribute: u8) -> usize {
    lab.traffic(|traffic| traffic.mads.get(&(sender, attribute)).copied().unwrap_or(0))
}

#[test]
fn perftest_passes_with_and_without_the_connection_manager() {
    let Some(mut lab) = open(&["--perftest"]) else { return };
    for flag in ["", "-R"] {
        for (tool, bytes, count) in [
            ("ib_write_bw", 65536, 8),
            ("ib_read_bw", 65536, 8),
            ("ib_send_bw", 65536, 8),
            ("ib_read_lat", 2, 50),
            ("ib_atomic_bw", 8, 50),
        ] {
            measure(&mut lab, &format!("{tool} {flag} --iters {count}"), bytes, count);
        }
        assert_eq!(mads(&mut lab, Sender::Guest, REQ) > 0, flag == "-R");
        // More READs at a time than the node has room for, had the client not been told.
        measure(&mut lab, &format!("ib_read_bw {flag} --iters 40 --qp 3 --size 512"), 512, 3 * 40);
        await_no_queue_pairs(&mut lab);
    }
    let counters = lab.close();
    // WRITEs and SENDs are 16 packets each.
    assert!(counters.get("rx_requests") >= 2 * (2 * 8 * 16 + 8 + 50 + 50 + 3 * 40));
    counters.assert_zero(&["qp_failures", "rx_access_errors", "rx_sequence_errors"]);
}

#[test]
fn the_connection_manager_works_through_a_match_action_program() {
    let program = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/rmt/vxlan.toml");
    let Some(mut lab) = open(&["--perftest", "--rmt", program]) else { return };
    lab.guest().enter_tunnel();
    measure(&mut lab, "ib_read_lat -R --iters 5", 2, 5);
    await_no_queue_pairs(&mut lab);
    lab.close();
}

#[test]
fn rping_is_rejected_at_once_unless_a_listener_admits_it() {
    let Some(mut lab) = open(&[]) else { return };
    let elsewhere = ECHO.replace("192.0.2.0/24", "198.51.100.0/24");
    for (setup, port) in [("", 7174), ("", 18515), (ECHO, 7175), (&elsewhere, 7174)] {
        lab.set_up(setup);
        let before = mads(&mut lab, Sender::Guest, REQ);
        let output = lab.guest().run(&format!("sh -c '! time rping -c -a {NODE} -p {port}'"));
        assert!(output.contains("RDMA_CM_EVENT_REJECTED, error 8"), "{output}");
        // Linux would have asked again after its first time-out.
        assert_eq!(mads(&mut lab, Sender::Guest, REQ), before + 1);
    }
    // Each ping is two SENDs, and waits for an answer to each.
    lab.set_up(ECHO);
    lab.guest().run(&format!("rping -c -a {NODE} -C 5"));
    await_no_queue_pairs(&mut lab);
    assert_eq!(lab.close().get("rx_requests"), 10);
}

#[test]
fn lost_and_repeated_messages_of_the_connection_manager_leak_no_queue_pair() {
    let Some(mut lab) = open(&["--perftest", "--lease", "8"]) else { return };
    lab.set_up(ECHO);
    lab.traffic(|traffic| {
        traffic.repeats_mads = true;
        // The node never hears of the end, so it has to find that out.
        let losses = [(Sender::Node, REP, 2), (Sender::Guest, RTU, 1), (Sender::Guest, DREQ, 99)];
        traffic.mads_to_lose.extend(losses.map(|(sender, kind, count)| ((sender, kind), count)));
    });
    lab.guest().run(&format!("rping -c -a {NODE} -C 5"));
    await_no_queue_pairs(&mut lab);
    assert!(mads(&mut lab, Sender::Guest, DREQ) > 0 && mads(&mut lab, Sender::Node, DREQ) > 0);

    lab.traffic(|traffic| traffic.mads_to_lose.clear());
    measure(&mut lab, "ib_read_lat -R --iters 5", 2, 5);
    await_no_queue_pairs(&mut lab);
    lab.close();
}
