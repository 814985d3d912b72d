//! A QP that passes to another peer while the port is stalled.

use dpu_abi::registers::QpAction;

use crate::frames::PEER_IP;
use crate::responder::{add_regions, read};
use crate::rig::{POLICY, QP, Rig, opening};

/// However many packets wait, and so wherever the last one stands, none gets the new address.
#[test]
fn what_waits_for_the_port_never_goes_to_the_next_peer() {
    let senders: [fn(&mut Rig, u32); 2] =
        [|rig, id| rig.write(id, &[0xa5; 8]), |rig, psn| rig.receive(&read(psn, 0, 8))];
    let mut heir = opening(QP + 16, 0);
    heir.path.peer_ip += 1;
    for (send, is_work) in senders.into_iter().zip([true, false]) {
        let mut rig = Rig::new();
        add_regions(&mut rig);
        let mut refusals = 0;
        for packets in 1..=24 {
            assert!(!rig.order(opening(QP, 0)).holds_work);
            rig.bench.set_backpressure(rig.tx, 1.0);
            for index in 0..packets {
                send(&mut rig, index);
                rig.settle();
            }
            rig.command(QpAction::Close, QP, 0, POLICY);
            rig.settle();
            // Work holds pages until it is retired, and the agent waits for those before it opens.
            let holds_pages = is_work && rig.bench.take(rig.retired).len() < packets as usize;
            refusals += u32::from(holds_pages || rig.order(heir).holds_work);

            rig.bench.set_backpressure(rig.tx, 0.0);
            let frames = rig.sent_frames();
            rig.bench.take(rig.retired);
            assert!(!frames.is_empty());
            assert!(frames.iter().all(|frame| frame[30..34] == PEER_IP), "of {packets} packets");
        }
        assert!((1..24).contains(&refusals), "the packets never backed up to the packetizer");
    }
}
