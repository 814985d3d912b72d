//! The ICRC stages alone, against `crc32fast`.

use dpu_roce::icrc::{check_icrc, insert_icrc};
use hdl_gen::packet::Beat;
use hdl_testbench::{Bench, Sink, Source};

use crate::frames::{ipv4, pattern, roce};

type Stage<H> = (Source<Beat<()>>, Sink<Beat<H>>);

fn stages() -> (Bench, (Stage<bool>, Stage<()>)) {
    Bench::new(|io| {
        let ((to_check, unchecked), (to_seal, unsealed)) = (io.source("rx"), io.source("frames"));
        let checked = io.sink("checked", check_icrc(unchecked));
        ((to_check, checked), (to_seal, io.sink("tx", insert_icrc(unsealed))))
    })
    .unwrap()
}

#[test]
fn every_length_is_sealed_and_passes_with_or_without_padding() {
    let (mut bench, ((rx, checked), (frames, tx))) = stages();
    bench.stall_all(0.3);
    for length in (0..=260).chain([4096]) {
        let frame = roce(4, 1, 2, &[], &pattern(length, 0));
        let unsealed = [&frame[..frame.len() - 4], &[0x5a; 4]].concat();
        bench.send_packet(frames, (), &unsealed);
        assert_eq!(bench.receive_packet(tx, 1000).unwrap().bytes, frame, "{length} bytes");

        for padding in [0, 2, 70] {
            bench.send_packet(rx, (), &[&frame[..], &pattern(padding, 1)].concat());
            assert!(bench.receive_packet(checked, 1000).unwrap().last_head, "{length} bytes");
        }
    }
}

#[test]
fn only_the_variant_fields_may_change() {
    let (mut bench, ((rx, checked), _)) = stages();
    let frame = roce(4, 1, 2, &[], &pattern(72, 0));
    for byte in 14..frame.len() {
        let mut changed = frame.clone();
        changed[byte] ^= 1 << (byte % 8);
        bench.send_packet(rx, (), &changed);
        let is_variant = [15, 22, 24, 25, 40, 41, 46].contains(&byte);
        assert_eq!(
            bench.receive_packet(checked, 100).unwrap().last_head,
            is_variant,
            "byte {byte}"
        );
    }
}

#[test]
fn other_frames_are_not_sealed() {
    let (mut bench, (_, (frames, tx))) = stages();
    let frame = ipv4(6, &pattern(100, 0));
    bench.send_packet(frames, (), &frame);
    assert_eq!(bench.receive_packet(tx, 100).unwrap().bytes, frame);
}
