//! The code of the guide in `docs/dsl.md`.

use hdl_gen::prelude::*;
use hdl_testbench::{Bench, Options, Result};

/// Counts the cycles in which `enable` holds, from 0 to `limit` and round again.
#[module]
fn counter(enable: Bool, limit: usize) -> UInt {
    let count = reg(uint(index_width(limit + 1), 0));
    when(enable, || count.set(count.eq(limit).select(0, count + 1)));
    count
}

#[test]
fn writes_a_counter() -> Result {
    let design = Design::new("top", || output("digit", counter(input::<bool>("enable"), 9)))?;
    assert_eq!(design.files()[0].name, "counter.sv"); // Its `text` is below.
    Ok(())
}

#[test]
fn counts_while_enabled() -> Result {
    let (mut bench, (enable, digit)) = Bench::new(|io| {
        let (enable, signal) = io.input::<bool>("enable");
        (enable, io.output::<U<4>>("digit", counter(signal, 9)))
    })?;
    bench.run(5)?;
    bench.set(enable, true);
    bench.run(13)?;
    assert_eq!(bench.get(digit), U::new(3));
    bench.lint()
}

#[derive(Bundle, Clone, Copy, Debug, PartialEq)] // Also defines SampleSig: the fields as signals.
struct Sample {
    channel: U<2>,
    level: i16,
}

/// Multiplies each level by `gain` / 256, and clips it. Latency 3, full rate.
#[module]
fn amplify(samples: Stream<SampleSig>, gain: SInt) -> Stream<SampleSig> {
    let (mut pipe, sample) = Pipeline::new(samples);
    step!(pipe, product = sample.level.widen(32) * gain.widen(32));
    step!(pipe, channel = sample.channel, level = (product >> 8).saturate(16));
    pipe.finish(SampleSig { channel, level }).cut()
}

#[test]
fn amplifies_and_clips_whatever_stalls() -> Result {
    let wave = concat!(env!("CARGO_TARGET_TMPDIR"), "/amplify.vcd");
    let mut options = Options::seeded(1);
    options.wave = Some(wave.into());
    let (mut bench, (gain, rx, tx)) = Bench::with_options(options, |io| {
        let ((gain, factor), (rx, samples)) = (io.input::<i16>("gain"), io.source::<Sample>("rx"));
        (gain, rx, io.sink::<Sample>("tx", amplify(samples, factor)))
    })?;
    let sample = |level| Sample { channel: U::new(2), level };
    bench.set(gain, 640); // 2.5
    bench.stall_all(0.3); // The source idles, and the sink pushes back, in 30% of cycles.
    bench.send_all(rx, [100, -100, 20_000].map(sample));
    assert_eq!(bench.receive(tx, 3, 50)?, [250, -250, 32_767].map(sample)); // Within 50 cycles.
    drop(bench); // Completes the waveform.
    assert!(std::fs::read_to_string(wave).unwrap().contains("product"));
    Ok(())
}

#[test]
fn never_loses_or_reorders_a_sample() -> Result {
    use hdl_testbench::proof::{any_sink, any_source, in_order, prove};
    prove(&Design::new("top", || {
        let rx = any_source::<Sample>("rx");
        let entering = rx.tap().map(|sample| sample.channel);
        let tx = amplify(rx, input::<i16>("gain")).map(|sample| sample.channel);
        in_order("channels", entering, tx.tap(), 4); // At most four are inside.
        any_sink("tx", tx);
    })?)
}

#[test]
fn the_guide_shows_this_code_and_its_output() -> Result {
    let guide = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/dsl.md");
    let guide = std::fs::read_to_string(guide).unwrap();
    let (guide, _reference) = guide.split_once("\n## Rules\n").unwrap();
    let blocks = |language: &str| -> Vec<_> {
        let starts = guide.split(&format!("```{language}\n")).skip(1).collect::<Vec<_>>();
        starts.into_iter().map(|rest| rest.split_once("```").unwrap().0).collect()
    };
    assert_eq!(blocks("rust").len(), 6);
    for block in blocks("rust") {
        assert!(include_str!("guide.rs").contains(block), "this is not compiled:\n{block}");
    }
    let design = Design::new("top", || output("digit", counter(input::<bool>("enable"), 9)))?;
    let text = &design.files()[0].text;
    assert!(text.ends_with(blocks("systemverilog")[0]), "the counter is now:\n{text}");
    Ok(())
}
