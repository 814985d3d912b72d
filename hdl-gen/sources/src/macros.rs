//! A macro outlasts its file, so one core's can change the core that is compiled after it.

use std::collections::BTreeMap;

use crate::gather::definitions;
use crate::source::lay_out;
use crate::verilator::Verilator;
use crate::{Core, Result, Source};

impl Core {
    /// A macro that is not the same for this core after `earlier` as it is for it alone.
    pub fn macro_spoilt_by(&self, earlier: &Self) -> Result<Option<String>> {
        let code = |core: &Self| String::from_iter(core.sources.iter().map(Source::code));
        let ours = code(self);
        let mut suspects = definitions(&code(earlier));
        suspects.retain(|(name, _)| ours.contains(name));
        if suspects.is_empty() {
            return Ok(None);
        }
        let alone = defined(self.sources.clone())?;
        let both = defined([&earlier.sources[..], &self.sources].concat())?;
        let words = Vec::from_iter(ours.split_whitespace());
        let tests = words.windows(2).filter(|it| matches!(it[0], "`ifdef" | "`ifndef" | "`elsif"));
        let mut used = alone.keys().map(String::as_str).chain(tests.map(|it| it[1]));
        Ok(used.find(|&name| alone.get(name) != both.get(name)).map(String::from))
    }
}

/// The macros that `sources` leave defined.
fn defined(mut sources: Vec<Source>) -> Result<BTreeMap<String, String>> {
    let answer = Verilator::find()?.run(&["-E", "--dump-defines"], &lay_out(&mut sources))?;
    Ok(definitions(&answer.output).into_iter().collect())
}
