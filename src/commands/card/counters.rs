//! How `dpu card counters` shows them.

use dpu_card::{Counters, Stage};
use dpu_cli::table::{list, table};
use serde_json::{Map, Value, json};

use super::Outcome;

pub fn show(counters: &Counters) -> Outcome {
    let Counters { inbound, outbound, node, .. } = counters;
    let stages = inbound.iter().map(|it| ("in", it)).chain(outbound.iter().map(|it| ("out", it)));
    let rows = stages.clone().map(|(way, Stage { name, frames, fates, .. })| {
        let fates = fates.iter().filter(|fate| fate.1 > 0);
        let fates = list(fates.map(|(name, count)| format!("{name} {count}")));
        [way.to_owned(), (*name).to_owned(), frames.to_string(), fates]
    });
    let is_shown = |name: &str| {
        let mut fates = stages.clone().flat_map(|(_, stage)| &stage.fates);
        ["rx_frames", "tx_frames"].contains(&name) || fates.any(|fate| fate.0 == name)
    };
    let others = node.iter().filter(|&(name, &count)| count > 0 && !is_shown(name));
    let text = format!(
        "{}\n\nThe node's other counters: {}\nThe CMAC counts from the previous reading.",
        table(["Way", "Stage", "Frames", "Drops and fates"], rows),
        list(others.map(|(name, count)| format!("{name} {count}"))),
    );
    let json = json!({ "inbound": way(inbound), "outbound": way(outbound), "counters": node });
    Outcome::done(text, json)
}

fn way(stages: &[Stage]) -> Value {
    let stage = |stage: &Stage| {
        let fates = stage.fates.iter().map(|(name, count)| (name.clone(), json!(count)));
        json!({ "stage": stage.name, "frames": stage.frames, "fates": fates.collect::<Map<_, _>>() })
    };
    stages.iter().map(stage).collect()
}
