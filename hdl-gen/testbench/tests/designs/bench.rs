//! What the bench itself catches and provides.

use hdl_gen::prelude::*;
use hdl_testbench::{Bench, Error, Input, Options, Output, Result, Sink, Source};

use crate::tools::check_portable;

const MESSAGE: &str = r#"100% "sure" of \n, %d, `this and größe"#;

struct Ports {
    trip: Input<bool>,
    valid: Input<bool>,
    payload: Input<u8>,
    careless: Sink<u8>,
    level: Input<bool>,
    seen: Output<bool>,
    slow: (Source<u8>, Sink<u8>),
}

#[module]
fn watch(level: Bool, slow: &ClockDomain) -> Bool {
    let seen_slowly = slow.run(|| synchronize(level).delayed());
    synchronize(seen_slowly)
}

fn bench(options: Options) -> Result<(Bench, Ports)> {
    Bench::with_options(options, |io| {
        let ((trip, is_tripped), (level, is_high)) = (io.input("trip"), io.input("level"));
        when(is_tripped, || assert(is_high, MESSAGE));
        let ((valid, is_valid), (payload, byte)) = (io.input("valid"), io.input("payload"));
        let careless = io.sink("careless", Stream::new(is_valid, byte));

        let domain = ClockDomain::new("slow");
        io.clock_period(domain, 12_000);
        let slow = domain.run(|| {
            let (source, flow) = io.flow_source::<u8>("bytes");
            (source, io.flow_sink("staged", flow.stage()))
        });
        let seen = io.output("seen", watch(is_high, &domain));
        Ports { trip, valid, payload, careless, level, seen, slow }
    })
}

#[test]
fn an_assertion_fails_with_its_own_words_but_not_in_reset() -> Result {
    let (mut bench, ports) = bench(Options::default())?;
    bench.run(9)?;
    bench.set(ports.trip, true);
    bench.reset()?;
    bench.set(ports.level, true);
    bench.run(2)?;
    bench.set(ports.level, false);
    let error = bench.step().unwrap_err();
    assert!(matches!(error, Error::Violation { cycle: 2, .. }), "{error}");
    assert!(error.to_string().ends_with(MESSAGE), "{error}");
    Ok(())
}

#[test]
fn a_broken_handshake_is_caught() -> Result {
    for (valid, payload, breach) in [(false, 0, "withdrew"), (true, 1, "changed")] {
        let (mut bench, ports) = bench(Options::default())?;
        bench.set_backpressure(ports.careless, 1.0);
        bench.set(ports.valid, true);
        bench.run(3)?;
        bench.set(ports.valid, valid);
        bench.set(ports.payload, payload);
        let expected = format!("in cycle 3: `careless` {breach} a payload before it was taken");
        assert_eq!(bench.step().unwrap_err().to_string(), expected);
    }
    Ok(())
}

#[test]
fn waiting_ends_at_the_limit_and_names_the_line() -> Result {
    let (mut bench, ports) = bench(Options::default())?;
    let (error, line) = (bench.receive(ports.careless, 2, 25).unwrap_err(), line!());
    let expected = "waited 25 cycles for 2 payloads from `careless`; 0 came";
    assert_eq!((error.to_string(), bench.cycle()), (format!("{}:{line}: {expected}", file!()), 25));
    Ok(())
}

#[test]
fn a_payload_of_the_wrong_width_is_refused() {
    let built = Bench::new(|io| io.output::<u8>("y", uint(9, 0)));
    let Err(Error::Design(error)) = built else { panic!("nine bits passed for a byte") };
    assert_eq!((error.kind, error.location.file()), (hdl_gen::ErrorKind::Width, file!()));
}

#[test]
fn each_domain_runs_on_its_own_clock() -> Result {
    let (mut bench, Ports { level, seen, slow: (source, sink), .. }) = bench(Options::default())?;
    bench.send_all(source, 0..100);
    bench.run(33)?;
    assert_eq!(bench.take_timed(sink), (1..=10).zip(0..).collect::<Vec<_>>());

    assert!(!bench.get(seen));
    bench.set(level, true);
    bench.run_until(20, |bench| bench.get(seen))?;
    // Three slow flip-flops, the first within a slow cycle; then two fast ones.
    assert!((8..=11).contains(&(bench.cycle() - 33)), "{}", bench.cycle());
    assert_eq!(bench.design().files()[0].text.matches("ASYNC_REG").count(), 4);
    check_portable(bench.design())
}

#[test]
fn the_seed_decides_the_stalls() -> Result {
    let arrivals = |seed| -> Result<_> {
        let (mut bench, Ports { slow: (source, sink), .. }) = bench(Options::seeded(seed))?;
        bench.set_idle(source, 0.5);
        bench.send_all(source, 0..30);
        bench.run(300)?;
        Ok(bench.take_timed(sink))
    };
    assert_eq!(arrivals(1)?, arrivals(1)?);
    assert_ne!(arrivals(1)?, arrivals(2)?);
    Ok(())
}

#[test]
fn a_waveform_holds_the_source_names() -> Result {
    let folder = tempfile::tempdir().unwrap();
    let (mut options, path) = (Options::default(), folder.path().join("a wave.vcd"));
    options.wave = Some(path.clone());
    bench(options)?.0.run(10)?;
    let wave = std::fs::read_to_string(path).unwrap();
    assert!(wave.contains("seen_slowly") && wave.contains("\n#42000\n"), "{wave}");
    Ok(())
}
