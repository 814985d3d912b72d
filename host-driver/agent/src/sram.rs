//! The agent's books on the shared SRAM. Regions fill it from the bottom, and windows from the top.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::AgentError;

/// What a region's address and its offset have in common, the best first. Equal within a beat, a
/// transfer touches the fewest words; equal within eight bytes, atomics work.
pub(super) const ALIGNMENTS: [u32; 2] = [64, 8];

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Sram {
    bytes: u32,
    /// The end of each part that is in use, by its start.
    used: BTreeMap<u32, u32>,
    /// From the end of the highest region to the start of the lowest window that there ever were.
    untouched: Range<u32>,
}

impl Sram {
    pub fn new(bytes: u32) -> Self {
        Self { bytes, used: BTreeMap::new(), untouched: 0..bytes }
    }

    /// Takes the lowest place that equals `address` modulo the first of `alignments` that fits.
    pub fn take_low(
        &mut self,
        address: u64,
        length: u32,
        alignments: &[u32],
    ) -> Result<u32, AgentError> {
        let parts = |alignment: u32| {
            let padding = move |start: u32| (address as u32).wrapping_sub(start) % alignment;
            self.gaps().map(move |gap| gap.start + padding(gap.start)..gap.end)
        };
        let usable: Vec<_> = alignments.iter().copied().flat_map(parts).collect();
        let start = usable.iter().find(|part| part.len() >= length as usize).map(|it| it.start);
        let start = self.take(start, length, &usable)?;
        self.untouched.start = self.untouched.start.max(start + length);
        Ok(start)
    }

    /// Takes the highest place that starts with a beat.
    pub fn take_high(&mut self, length: u32) -> Result<u32, AgentError> {
        self.take_highest(self.gaps().collect(), length)
    }

    /// The same, of a place that has never been taken, and so holds nobody's data.
    pub fn take_untouched(&mut self, length: u32) -> Result<u32, AgentError> {
        self.take_highest(Vec::from([self.untouched.clone()]), length)
    }

    /// The most that [`take_untouched`](Self::take_untouched) could take.
    pub fn untouched_bytes(&self) -> u32 {
        self.untouched.end.saturating_sub(self.untouched.start.next_multiple_of(ALIGNMENTS[0]))
    }

    fn take_highest(&mut self, gaps: Vec<Range<u32>>, length: u32) -> Result<u32, AgentError> {
        let beat = ALIGNMENTS[0];
        let usable = Vec::from_iter(gaps.iter().map(|it| it.start.next_multiple_of(beat)..it.end));
        let part = usable.iter().rfind(|part| part.len() >= length as usize);
        let start = self.take(part.map(|it| (it.end - length) / beat * beat), length, &usable)?;
        self.untouched.end = self.untouched.end.min(start);
        Ok(start)
    }

    pub fn give_back(&mut self, start: u32) {
        self.used.remove(&start);
    }

    fn take(
        &mut self,
        start: Option<u32>,
        length: u32,
        usable: &[Range<u32>],
    ) -> Result<u32, AgentError> {
        let longest = usable.iter().map(|part| part.len() as u32).max().unwrap_or(0);
        let start = start.ok_or(AgentError::OutOfSram { wanted: length, longest })?;
        self.used.insert(start, start + length);
        Ok(start)
    }

    fn gaps(&self) -> impl Iterator<Item = Range<u32>> {
        let starts = [0].into_iter().chain(self.used.values().copied());
        let ends = self.used.keys().copied().chain([self.bytes]);
        starts.zip(ends).map(|(start, end)| start..end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_that_was_given_back_is_not_untouched() {
        let mut sram = Sram::new(1024);
        let taken = [sram.take_high(128), sram.take_low(0, 512, &ALIGNMENTS)];
        taken.into_iter().for_each(|start| sram.give_back(start.unwrap()));
        assert_eq!(sram.take_untouched(256), Ok(640));
        let error = AgentError::OutOfSram { wanted: 256, longest: 128 };
        assert_eq!(sram.take_untouched(256), Err(error));
    }

    #[test]
    fn regions_keep_their_alignment_while_there_is_room() {
        let mut sram = Sram::new(1024);
        assert_eq!(sram.take_high(100), Ok(896));
        assert_eq!(sram.take_low(0x1013, 100, &ALIGNMENTS), Ok(0x13));
        let error = AgentError::OutOfSram { wanted: 776, longest: 775 };
        assert_eq!(sram.take_low(0x2031, 776, &ALIGNMENTS), Err(error));
        assert_eq!(sram.take_low(0x2031, 775, &ALIGNMENTS), Ok(0x79));
        [896, 0x13, 0x79].into_iter().for_each(|start| sram.give_back(start));
        assert_eq!(sram.take_low(0x3008, 1024, &ALIGNMENTS), Ok(0));
    }
}
