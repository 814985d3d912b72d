//! A finished design inside another, on clocks and resets that the outer one names and makes.

use hdl_gen::Embedded;
use hdl_gen::prelude::*;
use hdl_gen::{Error, ErrorKind};

#[module]
fn delay(level: Bool, cycles: usize) -> Bool {
    (0..cycles).fold(level, |level, _| level.delayed())
}

fn inner() -> Design {
    Design::new("inner", || output("y", delay(input::<bool>("a"), 1))).unwrap()
}

/// A design called `top`, which embeds [`inner`] and feeds it what `source` gives.
fn outer(top: &str, source: impl FnOnce() -> Bool) -> Result<Design, Error> {
    let inner = inner();
    Design::new(top, || {
        let main = ClockDomain::current();
        main.name_clock("aclk");
        let local = main.with_reset("part", !input::<bool>("resetn"));
        let embedded = local.run(|| Embedded::new("inner", &inner));
        embedded.port::<bool>("a").set(source());
        output("z", delay(embedded.port::<bool>("y"), 2));
    })
}

#[test]
fn its_files_stay_as_they_are_and_a_namesake_is_renamed() {
    let design = outer("top", || input::<bool>("b")).unwrap();
    let [first, second, namesake, top] = design.files() else { panic!("not four files") };
    assert_eq!([first.clone(), second.clone()], inner().files());
    assert!(namesake.name.starts_with("delay_"), "{}", namesake.name);
    let ports: Vec<_> = design.ports().iter().map(|port| port.name.as_str()).collect();
    assert_eq!(ports, ["aclk", "rst", "resetn", "b", "z"]);
    assert!(
        top.text.contains("inner u_inner (\n    .clk(aclk),\n    .rst(part_rst),"),
        "{}",
        top.text
    );
}

#[test]
fn another_clocks_signal_or_its_own_name_is_refused() {
    let foreign = outer("top", || ClockDomain::new("slow").run(|| input::<bool>("b")));
    assert_eq!(foreign.unwrap_err().kind, ErrorKind::ClockCrossing);
    let error = outer("inner", || input::<bool>("b")).unwrap_err();
    assert_eq!(error.message, "two different modules are called `inner`");
}
