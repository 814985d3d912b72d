//! From a table to its stages.

use std::collections::{BTreeMap, BTreeSet};

use dpu_abi::rmt::*;
use dpu_toml::Fault;
use hdl_gen::U;

use super::action::{Origin, Writes};
use super::key::{KeyLayout, union};
use super::place::{least_stages, seat};
use super::template::{Means, template};
use super::{Frame, Usage, intern};
use crate::language::action::Effect;
use crate::language::headers::Field;
use crate::{Row, RowId, StageImage, Table};

/// What the tables of one direction share out.
pub struct Builder<'a> {
    pub frame: &'a Frame<'a>,
    pub sizes: RmtSizes,
    pub carries_arguments: bool,
    /// The first container of the metadata that nobody uses yet.
    pub first_free: usize,
    pub stages: Vec<StageImage>,
    pub templates: Vec<Template>,
    pub places: BTreeMap<RowId, Place>,
}

impl Table {
    pub(super) fn fault(&self, at: usize, cause: impl std::fmt::Display) -> Fault {
        Fault::new(at, format!("`{}`: {cause}", self.name))
    }
}

impl Builder<'_> {
    /// Adds `table`. If it needs more stages than the node has, it is measured but left out.
    pub fn add(&mut self, table: &Table) -> Result<Usage, Fault> {
        let (frame, first_stage) = (self.frame, self.stages.len());
        let blame = |cause| table.fault(table.at, cause);
        let tests = table.rows.iter().flat_map(|row| &row.pattern.tests);
        let (matched, hashed) =
            (BTreeSet::from_iter(tests.map(|it| it.field)), hashed_fields(table)?);
        // A stage hashes its own key, so a table that matches other fields needs a stage before it.
        let hash_stages = usize::from(!hashed.is_empty() && !matched.is_empty());
        let hash =
            if hash_stages > 0 { self.add_hash_stage(&hashed).map_err(blame)? } else { HASH };
        let (layout, mut mask) = if matched.is_empty() {
            let layout = KeyLayout::new(frame, &hashed, "hashes").map_err(blame)?;
            let mask = Key { containers: layout.whole, ..Key::default() };
            (layout, mask)
        } else {
            (KeyLayout::new(frame, &matched, "matches").map_err(blame)?, Key::default())
        };

        let Self { first_free, carries_arguments, .. } = *self;
        let means = Means { hash, first_free, carries_arguments };
        let (mut actions, mut entries) = (Vec::new(), Vec::new());
        for row in table.all_rows() {
            let entry = self.entry(row, &layout, means, &mut actions);
            let entry = entry.map_err(|cause| table.fault(row.at, cause))?;
            mask = union(mask, entry.mask);
            entries.push(entry);
        }

        let mut seen = BTreeSet::new();
        let keys = Vec::from_iter(table.rows.iter().zip(&entries).map(
            |(row, Entry { key, mask: own, .. })| {
                let known =
                    Key { headers: frame.excluded_by(row) & mask.headers, ..Key::default() };
                let is_exact = union(*own, known) == mask
                    && (row.is_removed || seen.insert((key.containers, key.headers, key.source)));
                is_exact.then_some(*key)
            },
        ));
        let exact = keys.iter().flatten().count();
        let ternary = keys.len() - exact;
        let most = usize::from(self.sizes.shape(frame.direction).stages);
        let least = least_stages(self.sizes, exact, ternary);
        let seated =
            (least..=most).find_map(|stages| Some((stages, seat(self.sizes, &keys, stages)?)));
        let stages = seated.as_ref().map_or(least.max(most + 1), |&(stages, _)| stages);
        let usage = Usage {
            table: table.name.clone(),
            first_stage,
            stages: hash_stages + stages,
            hash_stages,
            exact,
            ternary,
            actions: actions.len(),
        };
        let Some((_, mut seats)) = seated else { return Ok(usage) };

        let first = self.stages.len();
        self.stages.extend((0..stages).map(|number| StageImage {
            stage: layout.stage(mask, number > 0),
            actions: actions.clone(),
            entries: BTreeMap::new(),
        }));
        seats.push((stages - 1, self.sizes.default_index()));
        let rows = table.all_rows().zip(entries).zip(seats).filter(|((row, _), _)| !row.is_removed);
        for ((row, entry), (stage, index)) in rows {
            self.stages[first + stage].entries.insert(index, entry);
            let (stage, index) = ((first + stage) as u8, index as u16);
            self.places.insert(row.id, Place { index, stage, direction: frame.direction });
        }
        Ok(usage)
    }

    fn entry(
        &mut self,
        row: &Row,
        layout: &KeyLayout,
        means: Means,
        actions: &mut Vec<Action>,
    ) -> Result<Entry, String> {
        let (frame, effect) = (self.frame, &row.effect);
        let (mut writes, mut number) = (Writes::default(), 0);
        if !effect.pushes.is_empty() {
            let (template, containers) = template(frame, &effect.pushes, means, &mut writes)?;
            self.first_free = self.first_free.max(means.first_free + containers);
            number = intern(&mut self.templates, template);
        }
        effect.changes.iter().try_for_each(|&change| writes.change(frame, change, means.hash))?;
        let (mut action, data) = writes.finish(frame, effect)?;
        action.template = U::checked(number as u128).ok_or_else(|| {
            format!(
                "a direction pushes at most {TEMPLATES} different sets of headers; make what differs \
                 the parameters of an `[action]`"
            )
        })?;
        let action = U::checked(intern(actions, action) as u128).ok_or_else(|| {
            format!("a table has at most {ACTIONS} actions that differ in more than two numbers")
        })?;
        let (key, mask) = layout.encode(frame, row)?;
        Ok(Entry { data, key, mask, action, valid: true, is_live: false })
    }

    /// Adds a stage that puts the hash of `fields` into a container, and tells which.
    fn add_hash_stage(&mut self, fields: &BTreeSet<Field>) -> Result<usize, String> {
        let (layout, container) = (KeyLayout::new(self.frame, fields, "hashes")?, self.first_free);
        if container == METADATA.end {
            return Err("its hash needs a container of metadata, and none is left".into());
        }
        self.first_free += 1;
        let mut writes = Writes::default();
        (0..32).for_each(|bit| _ = writes.set((container, bit), Origin::Copy((HASH, bit))));
        let (action, _) = writes.finish(self.frame, &Effect::default())?;
        self.stages.push(StageImage {
            stage: layout.stage(Key { containers: layout.whole, ..Key::default() }, false),
            actions: vec![action],
            entries: [(self.sizes.default_index(), Entry { valid: true, ..Entry::default() })]
                .into(),
        });
        Ok(container)
    }
}

fn hashed_fields(table: &Table) -> Result<BTreeSet<Field>, Fault> {
    let fields = |row: &Row| BTreeSet::from_iter(row.effect.hashed.iter().copied());
    let mut rows = table.all_rows().filter(|row| !row.effect.hashed.is_empty());
    let first = rows.next().map(fields).unwrap_or_default();
    match rows.find(|row| fields(row) != first) {
        Some(other) => Err(table.fault(other.at, "all hashes of a table take the same fields")),
        None => Ok(first),
    }
}
