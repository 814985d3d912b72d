//! The keys that say how a request runs through a core: how that is started, and where its result ends.

use dpu_cores::{Flush, Framing, Restart, ResultLength, Start};
use dpu_toml::values::{Scalar, checked};
use dpu_toml::{Fault, size};
use serde::{Deserialize, Deserializer};

use super::Keys;
use super::arguments::Arguments;
use crate::config::wiring::Wiring;

/// The bit of register 0 with which an HLS core restarts itself.
const AUTO_RESTART: u32 = 0x80;

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum ApCtrl {
    Ports,
    Registers,
    None,
}

/// The key `output_bytes`.
pub struct OutputBytes(ResultLength);

impl<'de> Deserialize<'de> for OutputBytes {
    fn deserialize<D: Deserializer<'de>>(value: D) -> Result<Self, D::Error> {
        checked(value, "a size from 1 byte to below 4 GiB, or \"input\"", |written| {
            let bytes = match written {
                Scalar::Text(text) if text.eq_ignore_ascii_case("input") => {
                    return Some(Self(ResultLength::AsInput));
                }
                Scalar::Text(text) => size(&text).ok()?,
                Scalar::Integer(bytes) => bytes.try_into().ok()?,
                _ => return None,
            };
            bytes.try_into().ok().filter(|&it| it > 0).map(ResultLength::Bytes).map(Self)
        })
    }
}

/// How a core is driven through a request.
pub struct Runs {
    pub framing: Framing,
    pub start: Start,
    pub restart: Restart,
    pub flush: Flush,
}

impl Runs {
    /// Wires `ap_start` if that is to be driven. `control` is the value of register 0 in `registers`.
    pub fn read(
        keys: &Keys,
        wiring: &mut Wiring,
        word_bytes: [usize; 2],
        arguments: &Arguments,
        control: Option<u32>,
        has_memory: bool,
    ) -> Result<Self, Fault> {
        let framing = framing(keys, wiring, word_bytes)?;
        let looks_started_by_register =
            wiring.is_from_hls() && wiring.has_interrupt() && wiring.is_wired("s_axil_awvalid");
        let start = match keys.ap_ctrl.as_ref().map(|it| *it.get_ref()) {
            Some(ApCtrl::Ports) => Start::ByPorts,
            Some(ApCtrl::Registers) => Start::ByRegister,
            Some(ApCtrl::None) => Start::Never,
            None if wiring.has("ap_start") => Start::ByPorts,
            None if looks_started_by_register && control.is_none() => Start::ByRegister,
            None => Start::Never,
        };
        if start == Start::ByPorts {
            wiring.ap_ctrl();
        }

        let is_marked = framing.result == ResultLength::Marked;
        let is_told_length = arguments.max_input().is_some();
        // Then one run can only take a frame or a word, and a request needs as many as it has.
        let runs_often = !is_told_length
            && (framing.input_bytes.is_some() || framing.result == ResultLength::AsInput);
        let tells_of_runs = wiring.is_wired("ap_ready") && wiring.is_wired("ap_done");
        let must_flush = keys.flush.as_ref().is_some_and(|it| *it.get_ref());
        let takes_frames = runs_often && framing.input_bytes.is_some() && !must_flush;
        let restart = match &keys.auto_restart {
            Some(key) if *key.get_ref() && start == Start::Never => {
                let message = "`auto_restart` is for a core that the node starts: see `ap_ctrl`";
                return Err(Fault::new(key, message));
            }
            Some(key) if *key.get_ref() => Restart::Always,
            None if takes_frames && tells_of_runs => Restart::EachFrame,
            None if start != Start::Never && runs_often => Restart::Always,
            None if wiring.is_wired("ap_done") && is_marked && keys.is_always_reset() => {
                Restart::IfUnanswered
            }
            _ => Restart::Never,
        };
        if restart == Restart::Always && !keys.is_always_reset() && !arguments.all.is_empty() {
            let message = "a core that restarts itself reads its arguments before the next request has \
                           brought them, so it must be reset after each, or have `auto_restart = false`";
            return Err(Fault::new(&keys.top, message));
        }

        let runs_freely = match start {
            Start::Never if wiring.is_from_hls() => control.is_none_or(|it| it & AUTO_RESTART != 0),
            Start::Never => !wiring.is_wired("s_axis_tlast"),
            _ => restart == Restart::Always,
        };
        // Zeros would make up for an input that is too short, and nobody would know.
        let could_hide_shortage =
            framing.input_bytes.is_none() && matches!(framing.result, ResultLength::Bytes(_));
        let flush = match &keys.flush {
            Some(key) if *key.get_ref() && !keys.is_always_reset() => {
                let message =
                    "`flush` leaves zeros in the core, so that must be reset after each request";
                return Err(Fault::new(key, message));
            }
            Some(key) if *key.get_ref() => Flush::Always,
            // No reset would undo what the zeros make it write there.
            None if has_memory => Flush::Never,
            None if restart == Restart::IfUnanswered => Flush::IfRepeating,
            None if runs_freely && !could_hide_shortage && keys.is_always_reset() => Flush::Always,
            _ => Flush::Never,
        };
        Ok(Self { framing, start, restart, flush })
    }

    /// The longest input whose result stays below 4 GiB.
    pub fn max_input(&self) -> Option<u32> {
        match self.framing {
            Framing { input_bytes: Some(frame), result: ResultLength::Bytes(each) } => {
                Some((u32::MAX / each).saturating_mul(frame))
            }
            _ => None,
        }
    }
}

fn framing(keys: &Keys, wiring: &Wiring, [input, output]: [usize; 2]) -> Result<Framing, Fault> {
    let result = keys.output_bytes.as_ref().map_or(ResultLength::Marked, |it| it.get_ref().0);
    let Some(key) = &keys.input_bytes else { return Ok(Framing { input_bytes: None, result }) };
    let frame = key.get_ref().0;
    if !(frame as usize).is_multiple_of(input) {
        return Err(Fault::must_be(
            key,
            format!("a whole number of the input's words of {input} bytes"),
        ));
    }
    let each = if let ResultLength::Bytes(each) = result { each } else { frame };
    match &keys.output_bytes {
        Some(key)
            if !wiring.is_wired("m_axis_tkeep") && !(each as usize).is_multiple_of(output) =>
        {
            let rule = format!("a whole number of the output's words of {output} bytes");
            Err(Fault::must_be(key, format!("{rule}, as frames follow each other")))
        }
        _ => Ok(Framing { input_bytes: Some(frame), result }),
    }
}
