//! How `dpu card dump` shows a node.

use std::time::Duration;

use dpu_abi::registers::QpState;
use dpu_abi::sizes::PAGE_BYTES;
use dpu_card::{Dump, Finding, QueuePairState, RequestState};
use dpu_cli::table::{columns, list, table};
use hdl_gen::Variants;
use serde_json::{Value, json};

use super::Outcome;

/// The most rows of each list in the text. The JSON has them all.
const MAX_ROWS: usize = 16;

pub fn show(dump: &Dump) -> Outcome {
    let findings = dump.findings();
    let verdict = match findings.is_empty() {
        true => "Nothing is stuck or has failed.".to_owned(),
        false => shortened(&findings, |shown| {
            columns(shown.iter().map(|finding| [finding.explanation.clone()]))
        }),
    };
    let parts = [verdict, overview(dump), accelerators(dump), queue_pairs(dump), requests(dump)];
    let parts: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();
    Outcome::done(parts.join("\n\n"), to_json(dump, &findings))
}

fn overview(dump: &Dump) -> String {
    let kibibytes = |pages: u32| (pages as usize * PAGE_BYTES).div_ceil(1024);
    let error = dump.first_error.map(|(it, age)| format!("{}, {age:.1?} ago", it.snake_name()));
    let failure = dump.first_failure.map(|(number, state, age)| {
        format!("queue pair {number:#x}, {}, {age:.1?} ago", state.snake_name())
    });
    let (held, pages) = (kibibytes(dump.held_pages), kibibytes(dump.sizes.replay_pages));
    let lines = [
        ("First error", list(error)),
        ("First failure", list(failure)),
        ("Stalled links", list(names(&dump.stalled_links))),
        ("Slots", format!("{} of {}", dump.busy_slots, dump.sizes.slots)),
        ("Replay store", format!("{held} of {pages} KiB")),
    ];
    columns(lines.map(|(name, value)| [name.to_owned(), value]))
}

fn accelerators(dump: &Dump) -> String {
    let rows = dump.accelerators.iter().enumerate().map(|(index, it)| {
        let requests = dump.requests.iter().filter(|it| it.accelerator == Some(index)).count();
        let requests = match it.waiting {
            0 => requests.to_string(),
            waiting => format!("{requests}, {waiting} awaiting their group"),
        };
        let (idle, links) = (format!("{:.1?}", it.idle), list(names(&it.stalled_links)));
        [it.name.clone(), requests, it.inbox_bytes.to_string(), idle, links]
    });
    table(["Accelerator", "Requests", "Inbox bytes", "Idle for", "Stalled links"], rows)
}

fn queue_pairs(dump: &Dump) -> String {
    let mut all: Vec<_> = dump.queue_pairs.iter().collect();
    // Those in trouble first, and then those at work.
    all.sort_by_key(|it| {
        (it.state == QpState::Ready, it.timeouts + it.rnr_naks == 0, !it.holds_work)
    });
    let row = |it: &&QueuePairState| {
        [
            format!("{:#x}", it.number),
            it.connection.to_string(),
            it.peer.to_string(),
            it.state.snake_name(),
            format!("{:06x} {:06x} {:06x}", it.oldest_psn, it.unsent_psn, it.next_psn),
            format!("{:06x}", it.expected_psn),
            it.timeouts.to_string(),
            it.rnr_naks.to_string(),
        ]
    };
    let psns = "PSN oldest, unsent, next";
    let titles = ["QP", "Connection", "Peer", "State", psns, "Expected", "Time-outs", "RNR"];
    shortened(&all, |shown| table(titles, shown.iter().map(row)))
}

fn requests(dump: &Dump) -> String {
    let row = |it: &RequestState| {
        let age = if it.is_standing { "standing".to_owned() } else { format!("{:.1?}", it.age) };
        [it.slot.to_string(), it.connection.to_string(), list(accelerator_of(dump, it)), age]
    };
    let titles = ["Slot", "Connection", "Accelerator", "Age"];
    shortened(&dump.requests, |shown| table(titles, shown.iter().map(row)))
}

/// What `show` makes of the first of `items`; nothing if there are none.
fn shortened<T>(items: &[T], show: impl FnOnce(&[T]) -> String) -> String {
    match items.len() {
        0 => String::new(),
        1..=MAX_ROWS => show(items),
        count => format!("{}\n... and {} more", show(&items[..MAX_ROWS]), count - MAX_ROWS),
    }
}

fn to_json(dump: &Dump, findings: &[Finding]) -> Value {
    let nanos = |age: Duration| age.as_nanos() as u64;
    let accelerators = dump.accelerators.iter().map(|it| {
        json!({
            "name": it.name,
            "idle_ns": nanos(it.idle),
            "inbox_bytes": it.inbox_bytes,
            "awaiting_group": it.waiting,
            "stalled_links": names(&it.stalled_links),
        })
    });
    let queue_pairs = dump.queue_pairs.iter().map(|it| {
        json!({
            "number": it.number,
            "connection": it.connection,
            "peer": it.peer.to_string(),
            "state": it.state.snake_name(),
            "mtu": it.mtu.bytes(),
            "holds_work": it.holds_work,
            "oldest_psn": it.oldest_psn,
            "unsent_psn": it.unsent_psn,
            "next_psn": it.next_psn,
            "expected_psn": it.expected_psn,
            "timeouts": it.timeouts,
            "rnr_naks": it.rnr_naks,
        })
    });
    let requests = dump.requests.iter().map(|it| {
        json!({
            "slot": it.slot,
            "connection": it.connection,
            "accelerator": accelerator_of(dump, it),
            "age_ns": nanos(it.age),
            "standing": it.is_standing,
        })
    });
    let error = dump
        .first_error
        .map(|(counter, age)| json!({ "counter": counter.snake_name(), "age_ns": nanos(age) }));
    let failure = dump.first_failure.map(|(number, state, age)| {
        json!({ "queue_pair": number, "state": state.snake_name(), "age_ns": nanos(age) })
    });
    let bytes = |pages: u32| pages as usize * PAGE_BYTES;
    json!({
        "findings": findings,
        "first_error": error,
        "first_failure": failure,
        "stalled_links": names(&dump.stalled_links),
        "slots": { "used": dump.busy_slots, "size": dump.sizes.slots },
        "replay_bytes": { "used": bytes(dump.held_pages), "size": bytes(dump.sizes.replay_pages) },
        "accelerators": accelerators.collect::<Value>(),
        "queue_pairs": queue_pairs.collect::<Value>(),
        "requests": requests.collect::<Value>(),
    })
}

fn accelerator_of(dump: &Dump, request: &RequestState) -> Option<String> {
    request.accelerator.map(|index| dump.accelerators[index].name.clone())
}

fn names(links: &[impl Variants]) -> Vec<String> {
    links.iter().map(|link| link.snake_name()).collect()
}
