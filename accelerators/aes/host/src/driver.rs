//! Each connection's key, which serves one mode.

use std::collections::BTreeMap;

use dpu_driver::{
    Caller, Control, Driver, HostHalf, Outcome, Reason, Saved, Secret, Value, Window,
};
use zeroize::Zeroize;

use crate::abi::{ERASE, KeyKind, LOAD, LOAD_KEY, LoadKey, Mode, OMITTED};

pub fn host_half() -> HostHalf {
    HostHalf::new(Keys::default).calls(&[LOAD, ERASE])
}

/// The mode of each connection that has had a key. The keys themselves are only in the node.
#[derive(Default)]
struct Keys(BTreeMap<u16, Mode>);

impl Driver for Keys {
    fn save(&self) -> Option<Saved> {
        Some(Saved::of(&BTreeMap::from_iter(self.0.iter().map(|it| (it.0, it.1.usage())))))
    }

    fn adopt(&mut self, _: &mut Window, saved: &Saved, _: &[u16]) -> Outcome {
        for (connection, usage) in saved.read::<BTreeMap<u16, String>>()? {
            self.0.insert(connection, mode_of(&usage)?);
        }
        Ok(())
    }

    /// The first key decides a connection's mode, even once it is erased: the driver could not
    /// tell whether a key for the other mode is the same.
    fn control(&mut self, window: &mut Window, caller: &Caller, call: &Control) -> Outcome<Value> {
        if call.name() == ERASE {
            return write(window, caller.connection, KeyKind::None, &[]).map(Value::from);
        }
        let (usage, key): (String, Secret) = (call.argument("usage")?, call.argument("key")?);
        let mode = mode_of(&usage)?;
        let kind = KeyKind::of(mode, key.len()).ok_or_else(|| {
            Reason::Invalid.because(format!("an AES key has 16 or 32 bytes, not {}", key.len()))
        })?;
        check_support(window, kind)?;
        match *self.0.entry(caller.connection).or_insert(mode) {
            first if first == mode => write(window, caller.connection, kind, &key).map(Value::from),
            first => Err(Reason::Invalid.because(format!(
                "the connection has had a key for AES-{first}; the other mode needs another \
                 connection"
            ))),
        }
    }

    fn disconnect(&mut self, window: &mut Window, connection: u16) -> Outcome {
        self.0.remove(&connection);
        write(window, connection, KeyKind::None, &[])
    }
}

fn mode_of(usage: &str) -> Outcome<Mode> {
    let mode = [Mode::Ctr, Mode::Gcm].into_iter().find(|mode| mode.usage() == usage);
    mode.ok_or(Reason::Unsupported.because("the agent does not know this usage"))
}

fn check_support(window: &mut Window, kind: KeyKind) -> Outcome {
    let omitted = window.get(OMITTED)?;
    let lack = match kind {
        KeyKind::Gcm128 | KeyKind::Gcm256 if omitted.gcm => {
            "this node has no AES-GCM: it was built with `gcm = false` in `[aes]`"
        }
        KeyKind::Ctr256 | KeyKind::Gcm256 if omitted.long_keys => {
            "this node takes no 256-bit AES keys: it was built with `max_key_bits = 128` in `[aes]`"
        }
        _ => return Ok(()),
    };
    Err(Reason::Unsupported.because(lack))
}

fn write(window: &mut Window, connection: u16, kind: KeyKind, key: &[u8]) -> Outcome {
    let mut load = LoadKey { connection, kind, key: [0; 32] };
    load.key[..key.len()].copy_from_slice(key);
    let outcome = window.command(LOAD_KEY, load);
    load.key.zeroize();
    outcome
}
