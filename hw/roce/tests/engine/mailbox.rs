//! Packets for software, and from it.

use dpu_abi::counters::Counter;
use dpu_abi::mailbox::*;
use hdl_gen::prelude::*;

use crate::frames::*;
use crate::rig::{QP, Rig};

fn management(payload: &[u8]) -> Vec<u8> {
    roce(0x64, 1, 0, &[0x80, 1, 0, 0, 0, 0, 0, 1], payload)
}

fn take_mail(rig: &mut Rig) -> Vec<Vec<u8>> {
    rig.settle();
    let (mut frames, mut frame) = (Vec::new(), Vec::new());
    while let MailStatus { bytes, last, is_waiting: true } =
        rig.bench.read(rig.csr, MAIL_STATUS).unwrap()
    {
        frame.extend(&rig.bench.read(rig.csr, MAIL_DATA).unwrap()[..bytes.get() as usize]);
        frames.extend(last.then(|| std::mem::take(&mut frame)));
        rig.bench.command(rig.csr, NEXT_MAIL, (), 100).unwrap();
    }
    frames
}

fn store(rig: &mut Rig, frame: &[u8], index: usize) {
    let (part, mut data) = (frame.chunks(64).nth(index).unwrap(), [0xee; 64]);
    data[..part.len()].copy_from_slice(part);
    let (bytes, last) = (U::new(part.len() as u128), 64 * (index + 1) >= frame.len());
    let beat = MailBeat { data, bytes, last, index: U::new(index as u128) };
    rig.bench.command(rig.csr, SEND_MAIL, beat, 1000).unwrap();
}

#[test]
fn only_sound_packets_for_the_queue_pairs_of_software_are_mail() {
    let mut rig = Rig::new();
    let (datagram, send) = (management(&pattern(256, 0)), roce(0x04, 0xff_ff07, 5, &[], &[9; 56]));
    let (ack, mut damaged) = (acknowledge(0xff_ff00, 5, 0x1f), datagram.clone());
    damaged[200] ^= 1;
    let strangers = [roce(0x04, 1, 0, &[], &[]), roce(0x04, 0xff_fe07, 0, &[], &[])];
    for (lends, mail) in [(false, vec![&datagram]), (true, vec![&datagram, &send, &ack])] {
        rig.bench.write(rig.csr, LEND_QUEUE_PAIRS, lends).unwrap();
        for frame in [&damaged, &management(&[0; 1024]), &datagram, &send, &ack] {
            rig.receive(frame);
        }
        strangers.iter().for_each(|frame| rig.receive(frame));
        assert_eq!(take_mail(&mut rig), Vec::from_iter(mail.iter().map(|it| &it[..it.len() - 4])));
    }
    let fates = [Counter::RxMail, Counter::RxMailDrops, Counter::RxIcrcErrors, Counter::RxQpErrors];
    assert_eq!(fates.map(|fate| rig.count(fate)), [4, 2, 2, 6]);
    rig.assert_idle();
}

#[test]
fn a_flood_of_mail_costs_other_packets_nothing() {
    let mut rig = Rig::opened(0);
    let flood = Vec::from_iter((0..600).map(|seed| management(&pattern(256, seed))));
    for (psn, frames) in (0..).zip(flood.chunks(6)) {
        frames.iter().for_each(|frame| rig.receive(frame));
        rig.receive(&asking(roce(0x04, QP, psn, &[], &[1; 8])));
    }
    let start = rig.bench.cycle();
    rig.bench.flush(rig.rx, 100_000).unwrap();
    assert!(rig.bench.cycle() - start <= 600 * 6 + 100 * 2 + 2, "it takes a beat in every cycle");
    assert_eq!(parse(rig.sent_frames().last().unwrap()).1, 99);
    assert_eq!([Counter::RxRequests, Counter::RxOverflows].map(|it| rig.count(it)), [100, 0]);

    let kept = take_mail(&mut rig);
    assert!(kept.len() >= 100 && kept.iter().zip(&flood).all(|(it, sent)| *it == sent[..318]));
    assert_eq!(rig.count(Counter::RxMailDrops), 600 - kept.len() as u64);
    rig.assert_idle();
}

#[test]
fn a_frame_leaves_whole_and_sealed_and_half_a_frame_holds_nothing_up() {
    let mut rig = Rig::opened(0);
    let abandoned = management(&[7; 256]);
    (0..3).for_each(|index| store(&mut rig, &abandoned, index));
    rig.write(0, &[1; 8]);
    assert_eq!(rig.sent_psns(), [0]);
    for frame in [acknowledge(5, 6, 0x1f), management(&pattern(256, 1)), management(&[3; 60])] {
        let unsealed = [&frame[..frame.len() - 4], &[0; 4]].concat();
        (0..frame.len().div_ceil(64)).for_each(|index| store(&mut rig, &unsealed, index));
        assert_eq!(rig.sent_frames(), [frame]);
    }
}
