//! The table `[opennic]`.

use dpu_abi::sizes::Mtu;

use crate::opennic::{Options, SecondPort};
use crate::toml_file::{DeValue, Fault, Value, entries, integer, quote, refuse};

pub const KEYS: [&str; 2] = ["mtu", "second_port"];

pub fn parse(text: &str, value: &Value<'_>) -> Result<Options, Fault> {
    let DeValue::Table(table) = value.get_ref() else {
        return refuse(value.span(), "`opennic` must be a table: write `[opennic]`");
    };
    let mut options = Options::DEFAULT;
    for entry in entries(table)? {
        let wrong = |allowed: &str| Fault {
            at: entry.value.span().start,
            message: format!("`{}` must be {allowed}, not {}", entry.key, quote(text, entry.value)),
        };
        let value = entry.value.get_ref();
        match entry.key.as_str() {
            "mtu" => {
                let mtu = integer(value).and_then(|it| Mtu::from_size(it.try_into().ok()?));
                options.mtu = mtu.ok_or_else(|| wrong("256, 512, 1024, 2048 or 4096"))?;
            }
            "second_port" => {
                options.second_port = match value.as_str().map(str::to_lowercase).as_deref() {
                    Some("pass-through") => SecondPort::PassThrough,
                    Some("node") => SecondPort::Node,
                    _ => return Err(wrong("\"pass-through\" or \"node\"")),
                };
            }
            _ => return entry.unknown(&KEYS),
        }
    }
    Ok(options)
}
