//! A proof of the NoC's switch: ports enter a shared path on credit, and get their own answers.

use dpu_noc::sharing::{ForPort, gather};
use hdl_gen::prelude::*;
use hdl_testbench::Result;
use hdl_testbench::proof::{any_sink, any_source, at_most, failure_with_bug, in_order, prove};

const CREDITS: usize = 2;

/// Every port sends and stalls as it likes. The shared path returns each item to its sender.
fn design(ports: usize, watched: usize) -> Result<Design> {
    Ok(Design::new("top", || {
        let returned: Vec<_> = (0..ports).map(|_| wire_like(bool::zeros())).collect();
        let posts = (0..ports).map(|port| {
            let rx = any_source::<bool>(&format!("rx{port}"));
            let has_credit = credits(CREDITS, rx.fire(), returned[port]);
            rx.pass_when(has_credit)
        });
        let posts: Vec<_> = posts.collect();
        let (entering, waits) =
            (posts[watched].tap(), posts[watched].valid & !posts[watched].ready);
        at_most(8, true.constant(), waits, "a port is held up by the others");

        let shared = gather(posts).into_flow();
        for (port, returned) in returned.into_iter().enumerate() {
            let tx = shared.for_port(port).queue(CREDITS);
            returned.set(tx.fire());
            if port == watched {
                in_order("switch", entering, tx.tap(), CREDITS);
            }
            any_sink(&format!("tx{port}"), tx);
        }
    })?)
}

#[test]
fn each_port_gets_its_own_items_in_order_whatever_the_others_do() -> Result {
    let design = design(3, 0)?;
    prove(&design)?;
    assert_eq!(
        failure_with_bug(&design, "top", "== 5'd0", "<= 5'd1"),
        "`switch` invents a payload"
    );
    Ok(())
}

#[test]
#[ignore = "takes over a minute"]
fn so_does_each_port_behind_two_levels_of_arbiters() -> Result {
    (0..5).try_for_each(|watched| prove(&design(5, watched)?))
}
