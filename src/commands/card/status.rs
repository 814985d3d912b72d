//! `dpu card list` and `dpu card status`.

use anyhow::Result;
use dpu_card::{Card, CardError, Device, Link, LinkState, Role};
use dpu_cli::Common;
use dpu_cli::table::{self, columns, table};
use serde_json::{Value, json};

use super::{Choice, Outcome};

pub fn list(choice: &Choice) -> Result<Outcome> {
    if choice.is_simulated() {
        let text = "sim: the simulated card".to_owned();
        return Ok(Outcome::done(text, json!({ "cards": [{ "card": "sim", "port": 0 }] })));
    }
    let devices = choice.devices()?;
    let rows = devices.iter().map(|it| {
        let (driver, interfaces) = (table::list(it.driver.clone()), it.interfaces.clone());
        let (id, port) = (format!("{:04x}", it.id), it.port.0.to_string());
        [it.address.to_string(), id, port, driver, table::list(interfaces)]
    });
    let text = match devices.is_empty() {
        true => CardError::NoCard.to_string(),
        false => table(["Card", "Device ID", "Port", "Driver", "Interfaces"], rows),
    };
    Ok(Outcome::done(text, json!({ "cards": devices.iter().map(device).collect::<Value>() })))
}

/// Whatever is wrong with the card is a finding too, so it has its JSON.
pub fn status(choice: &Choice, common: &Common) -> Result<Outcome> {
    let looked = choice.device().and_then(|device| {
        choice.with_card(Role::Tool, common, |card| Ok(describe(card, device.as_ref())?))
    });
    looked.or_else(|error| {
        let error: CardError = error.downcast()?;
        Ok(with_problem(Outcome::done(String::new(), json!({})), Some(error)))
    })
}

pub fn link(link: Link) -> Value {
    json!({ "state": link.state, "fec": link.fec.to_string(), "rx_status": link.status })
}

fn device(device: &Device) -> Value {
    json!({
        "card": device.address.to_string(),
        "device_id": device.id,
        "port": device.port.0,
        "driver": device.driver,
        "interfaces": device.interfaces,
    })
}

fn describe(card: &mut Card, pci: Option<&Device>) -> Result<Outcome, CardError> {
    let (node, state) = (card.describe()?, card.link()?);
    let (hash, built) = (format!("{:016x}", node.config_hash), format!("{:08x}", node.build_time));
    let mac = node.addresses.map(|(mac, _)| mac.map(|byte| format!("{byte:02x}")).join(":"));
    let ip = node.addresses.map(|(_, ip)| ip.to_string());

    let place = pci.map_or("simulated".to_owned(), |it| match &it.driver {
        Some(driver) => format!("{}, port {}, driver {driver}", it.address, it.port.0),
        None => format!("{}, port {}, no driver", it.address, it.port.0),
    });
    let [month, day, hour, minute] = [0, 2, 4, 6].map(|at| &built[at..at + 2]);
    let address = ip.as_ref().zip(mac.as_ref()).map(|(ip, mac)| format!("{ip} ({mac})"));
    let is_up = state.state == LinkState::Up;
    let lines = [
        ("Card", place),
        ("Shell built", format!("{month}-{day} {hour}:{minute}")),
        ("Configuration", hash.clone()),
        ("Accelerators", node.accelerators.join(", ")),
        ("Queue pairs", node.sizes.queue_pairs.to_string()),
        ("Largest MTU", node.mtu.bytes().to_string()),
        ("Resets", node.resets.to_string()),
        ("Address", address.unwrap_or("none; no agent has started the node".to_owned())),
        ("Link", if is_up { format!("up, {state}") } else { "down".to_owned() }),
    ];
    let text = columns(lines.map(|(name, value)| [name.to_owned(), value]));

    let mut json = pci.map_or(json!({ "card": "sim", "port": 0 }), device);
    json["build_time"] = built.into();
    json["link"] = link(state);
    json["node"] = json!({
        "config_hash": hash,
        "accelerators": node.accelerators,
        "queue_pairs": node.sizes.queue_pairs,
        "mtu": node.mtu.bytes(),
        "resets": node.resets,
        "mac": mac,
        "ip": ip,
    });
    let held = card.holds_frames()?.then_some(CardError::AwaitsProgram);
    let problem = (!is_up).then_some(CardError::LinkDown(state)).or(held);
    Ok(with_problem(Outcome::done(text, json), problem))
}

fn with_problem(mut outcome: Outcome, problem: Option<CardError>) -> Outcome {
    outcome.failure = problem.as_ref().map(CardError::to_string);
    outcome.json["problem"] = json!(problem.as_ref().map(CardError::code));
    outcome.json["explanation"] = json!(outcome.failure);
    outcome
}
