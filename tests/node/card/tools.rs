//! The link, the counters and the self-test.

use dpu_card::{CardError, Fec, LinkState, SelfTest, Stage};
use dpu_sim::WorldError;
use dpu_sim::shell::{Line, Reception, Shell};

use super::{card, card_with, host_frame};
use crate::scene::{KIB, Scene};

const FRAMES: u16 = 8;

fn self_test(scene: &mut Scene) -> SelfTest {
    scene.world.with_card(|card| card.self_test(FRAMES)).unwrap()
}

fn fault_with(plant: impl FnOnce(&mut Shell)) -> String {
    let mut scene = card();
    plant(scene.world.shell_mut().unwrap());
    self_test(&mut scene).fault().expect("the self-test passed")
}

#[test]
fn a_link_that_is_down_says_why() {
    let mut scene = card_with(|options| options.shell.peer_fec = Fec::Off);
    for (line, fec, state, advice) in [
        (Line::Sound, Fec::Rs, LinkState::NoSignal, "--fec off"),
        (Line::Unplugged, Fec::Off, LinkState::NoSignal, "Check the cable"),
        (Line::Noisy, Fec::Off, LinkState::BitErrors, "bit errors"),
        (Line::OneWay, Fec::Off, LinkState::RemoteFault, "does not receive us"),
    ] {
        scene.world.shell_mut().unwrap().set_line(line);
        let up =
            scene.world.with_card(|card| card.bring_up(fec).and_then(|()| card.wait_for_link()));
        let Err(WorldError::Card(CardError::LinkDown(link))) = up else { panic!("{up:?}") };
        assert!(link.state == state && link.to_string().contains(advice), "{link}");
    }
    // The fault that is over is still latched.
    scene.world.shell_mut().unwrap().set_line(Line::Sound);
    scene.world.run_for(super::micros(20)).unwrap();
    assert_eq!(scene.world.with_card(|card| card.link()).unwrap().state, LinkState::Up);
}

#[test]
fn counters_follow_frames_from_stage_to_stage() {
    let mut scene = card();
    let shell = scene.world.shell_mut().unwrap();
    shell.set_fault(|it| if it.len() == 100 { Reception::BadFcs } else { Reception::Good });
    // Bad, passed on, passed on, too long for the host, and too long for the shell.
    for length in [100, 200, 300, 4100, 5000] {
        scene.world.send_from_wire(host_frame(0, length));
    }
    for length in [200, 9000] {
        scene.world.send_from_host(host_frame(0, length)).unwrap();
    }
    scene.world.settle().unwrap();
    let counters = scene.world.with_card(|card| card.counters()).unwrap();
    let lines = |stages: &[Stage]| -> Vec<String> {
        let line = |stage: &Stage| {
            let fates = stage.fates.iter().filter(|fate| fate.1 > 0);
            let fates: String = fates.map(|(name, count)| format!(", {name} {count}")).collect();
            format!("{} {}{fates}", stage.name, stage.frames)
        };
        stages.iter().map(line).collect()
    };
    assert_eq!(
        lines(&counters.inbound),
        [
            "cmac 5, bad_fcs 1",
            "adapter 3, errors 2",
            "plugin 3",
            "node 3, rx_forwarded 3",
            "host 2, too_long 1"
        ]
    );
    assert_eq!(
        lines(&counters.outbound),
        ["host 2", "node 2, tx_forwarded 2", "plugin 1, too_long 1", "adapter 1", "cmac 1"]
    );
}

#[test]
fn the_self_test_needs_no_cable_and_no_host_and_leaves_the_port_as_it_was() {
    let mut scene = card_with(|options| options.shell.peer_fec = Fec::Off);
    scene.world.set_host_ready(false).unwrap();
    scene.world.shell_mut().unwrap().set_line(Line::Unplugged);
    let test = self_test(&mut scene);
    assert_eq!(test.fault(), None);
    assert!(test.rounds.iter().all(|round| round.intact == u64::from(FRAMES)));
    assert_eq!(test.rounds.last().unwrap().length, 4174);
    assert_eq!(scene.world.network().counters().from_node.sent, 0);

    scene.world.set_host_ready(true).unwrap();
    scene.world.shell_mut().unwrap().set_line(Line::Sound);
    scene.world.with_card(|card| card.wait_for_link()).unwrap();
    let client = scene.connect();
    scene.post(client, 20 * KIB);
    scene.finish();
}

#[test]
fn the_self_test_notices_a_flipped_bit_anywhere_and_a_wrong_length() {
    let mut scene = card();
    let mut seen = 0;
    scene.world.shell_mut().unwrap().set_fault(move |frame| {
        let length = frame.len();
        match seen % 8 {
            0 => frame.push(0),
            1 if length > 60 => frame.truncate(length - 1),
            // The destination, which makes it a stranger's; and then all that is checked.
            kind => frame[[0, 6, 0, 14, 17, 20, length / 2, length - 1][kind]] ^= 1 << kind,
        }
        seen += 1;
        Reception::Good
    });
    let test = self_test(&mut scene);
    assert!(
        test.rounds.iter().all(|it| (it.intact, it.damaged, it.lost()) == (0, 7, 1)),
        "{test:?}"
    );
    assert!(test.fault().unwrap().contains("56 of the frames came back changed"));
}

#[test]
fn the_self_test_names_lost_frames() {
    let fault = fault_with(|shell| {
        let mut seen = 0;
        shell.set_fault(move |_| {
            seen += 1;
            if seen == 20 { Reception::BadFcs } else { Reception::Good }
        });
    });
    assert!(fault.starts_with("1 of the frames did not come back"), "{fault}");
    let fault = fault_with(|shell| {
        shell.set_fault(|it| if it.len() > 1514 { Reception::Lost } else { Reception::Good });
    });
    assert!(fault.starts_with("no frame of 4174 bytes or more came back"), "{fault}");
}

#[test]
fn the_self_test_names_a_shell_built_for_short_frames_and_dead_transceivers() {
    let mut scene = card_with(|options| options.shell.max_pkt_len = 1518);
    let fault = self_test(&mut scene).fault().unwrap();
    assert!(fault.contains("stopped taking frames at 4174 bytes"), "{fault}");

    scene.world.with_card(|card| card.reset_shell()).unwrap();
    scene.world.shell_mut().unwrap().set_line(Line::Dead);
    let test = scene.world.with_card(|card| card.self_test(FRAMES));
    assert!(matches!(test, Err(WorldError::Card(CardError::NoLoopback))), "{test:?}");
    assert_eq!(scene.world.with_card(|card| card.link()).unwrap().state, LinkState::Disabled);
}
