//! A call that the agent passes on to an accelerator's driver.

use std::collections::HashMap;
use std::fmt;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;
use zeroize::Zeroizing;

use crate::{MAX_MESSAGE_BYTES, Reason, Refusal};

/// A control call: what a client asks of an accelerator's driver, through the agent and so under
/// TLS. It has a name and named arguments, which may be secret: they are never shown, and are wiped
/// when it is dropped. As JSON it has less than 4,096 bytes.
///
/// ```
/// # use dpu_protocol::{Control, Secret};
/// let call = Control::new("mask", "load_secret").with("secret", Secret::new(b"12345678"));
/// assert_eq!(call.name(), "load_secret");
/// assert_eq!(*call.argument::<Secret>("secret").unwrap(), *b"12345678");
/// ```
#[derive(Clone)]
#[must_use]
pub struct Control {
    head: Head,
    /// The whole message: one object, on one line.
    json: Zeroizing<Vec<u8>>,
}

#[derive(Clone, Debug, Deserialize)]
struct Head {
    #[serde(rename = "type")]
    name: String,
    accelerator: Option<String>,
}

impl Control {
    /// The call `name` of `accelerator`, so far without arguments.
    pub fn new(accelerator: &str, name: &str) -> Self {
        let head = json!({ "type": name, "accelerator": accelerator }).to_string();
        Self::from_json(head.as_bytes()).expect("it has a type")
    }

    /// Adds an argument, which must not be called `type` or `accelerator`.
    ///
    /// # Panics
    ///
    /// If `value` has no form in JSON.
    pub fn with(mut self, name: &str, value: impl Serialize) -> Self {
        self.json.pop();
        self.json.extend(format!(",{}:", json!(name)).bytes());
        serde_json::to_writer(&mut *self.json, &value).expect("an argument has a JSON form");
        self.json.push(b'}');
        self
    }

    /// Reads a call as it is sent: an object with a `type`, and maybe an `accelerator`.
    #[doc(hidden)]
    pub fn from_json(text: &[u8]) -> serde_json::Result<Self> {
        serde_json::from_slice::<HashMap<String, &RawValue>>(text)?;
        // Growing would leave a copy of a secret behind.
        let mut json = Zeroizing::new(Vec::with_capacity(MAX_MESSAGE_BYTES.max(text.len())));
        json.extend(text.trim_ascii().iter().filter(|byte| !b"\r\n".contains(byte)));
        Ok(Self { head: serde_json::from_slice(text)?, json })
    }

    /// Addresses it to `accelerator`, if it names nobody.
    #[doc(hidden)]
    pub fn or_for(mut self, accelerator: &str) -> Self {
        if self.head.accelerator.is_some() {
            return self;
        }
        self.head.accelerator = Some(accelerator.into());
        self.with("accelerator", accelerator)
    }

    /// Its message, without the line feed, unless that is too long.
    #[doc(hidden)]
    pub fn to_json(&self) -> Result<&[u8], Refusal> {
        let rule = format!("a control call has less than {MAX_MESSAGE_BYTES} bytes");
        let fits = self.json.len() < MAX_MESSAGE_BYTES;
        if fits { Ok(&self.json) } else { Err(Reason::Invalid.because(rule)) }
    }

    /// Which call it is.
    pub fn name(&self) -> &str {
        &self.head.name
    }

    /// Whom it is for. A call that names nobody is for the first accelerator that has it.
    pub fn accelerator(&self) -> Option<&str> {
        self.head.accelerator.as_deref()
    }

    /// Reads an argument. One that is missing reads as `None`, if `T` is an `Option`.
    pub fn argument<T: DeserializeOwned>(&self, name: &str) -> Result<T, Refusal> {
        let arguments = serde_json::from_slice::<HashMap<String, &RawValue>>(&self.json);
        let given = arguments.ok().and_then(|arguments| arguments.get(name).copied());
        // The parser's own message would quote the value, which may be a secret.
        serde_json::from_str(given.unwrap_or(RawValue::NULL).get()).map_err(|_| {
            let problem = if given.is_some() { "has the wrong type or form" } else { "is missing" };
            Reason::Malformed.because(format!("`{name}` {problem}"))
        })
    }
}

impl fmt::Debug for Control {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Control").field(&self.head).finish_non_exhaustive()
    }
}
