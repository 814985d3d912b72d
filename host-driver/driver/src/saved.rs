//! What a driver leaves to its successor.

use dpu_protocol::Reason;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Outcome;

/// A driver's state, as the agent keeps it on disk for the next agent. It must hold no secret.
///
/// The next agent may be of another release. If the state's meaning changes, change its form too, so
/// that the old one cannot be [read](Self::read).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Saved(#[doc(hidden)] pub Value);

impl Saved {
    /// A copy of `state`.
    ///
    /// # Panics
    ///
    /// If it has no form in JSON, where the keys of a map are numbers or text.
    pub fn of(state: &impl Serialize) -> Self {
        Self(serde_json::to_value(state).expect("a driver's state has a JSON form"))
    }

    /// The state, unless it has another form.
    pub fn read<T: DeserializeOwned>(&self) -> Outcome<T> {
        let misfit = |cause| format!("its state has a form that this program lacks: {cause}");
        T::deserialize(&self.0).map_err(|cause| Reason::Unsupported.because(misfit(cause)))
    }
}
