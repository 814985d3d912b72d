//! A connection gets a chain only together with all its steps, so a chain opens no door of its own.

use dpu_driver::RegisterBus;
use dpu_protocol::handshake::{Step, Withheld};

use super::Agent;

impl<B: RegisterBus + ?Sized> Agent<B> {
    /// Takes out of `accelerators` the chains that have a step which is not among them, and gives the
    /// steps of the others.
    pub(super) fn grant_chains(
        &mut self,
        accelerators: &mut Vec<(String, u8)>,
    ) -> Vec<(u8, Vec<Step>)> {
        let mut granted = Vec::new();
        for (index, steps) in &self.books.chains {
            let place_of = |index: u8| accelerators.iter().position(|it| it.1 == index);
            let Some(place) = place_of(*index) else { continue };
            let Some(&Step(lacking, ..)) = steps.iter().find(|it| place_of(it.0).is_none()) else {
                granted.push((*index, steps.clone()));
                continue;
            };
            let (chain, step) = (accelerators.remove(place).0, self.name_at(lacking));
            self.declined
                .push(format!("it may not call the chain `{chain}`, nor its step `{step}`"));
        }
        granted
    }

    /// The chains that have a step among the `withheld` cores, each with that one's reason.
    pub(super) fn withheld_chains(
        &self,
        withheld: &[(String, Withheld)],
    ) -> Vec<(String, Withheld)> {
        let reason = |step: &Step| withheld.iter().find(|it| it.0 == self.name_at(step.0));
        let judge = |(index, steps): &(u8, Vec<Step>)| {
            Some((self.name_at(*index).to_owned(), steps.iter().find_map(reason)?.1))
        };
        self.books.chains.iter().filter_map(judge).collect()
    }

    fn name_at(&self, index: u8) -> &str {
        self.accelerators.get(usize::from(index)).map_or("", String::as_str)
    }
}
