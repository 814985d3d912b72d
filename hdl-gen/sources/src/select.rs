//! Chooses the files that a top needs, and their order.

use std::collections::{HashMap, HashSet};

use crate::Source;
use crate::gather::definitions;
use crate::outline::{Outline, Unit};

/// The places among `sources` of those to compile, in order. All that are not optional are there,
/// in their own order, except that a package or a macro comes before its first use.
pub fn select(
    top: &str,
    sources: &[Source],
    is_optional: &[bool],
    outline: &Outline,
) -> Vec<usize> {
    let (units, mentions) = (outline.units(), outline.mentions(sources.len()));
    let mut providers = HashMap::<&str, &Unit>::new();
    for takes_optional in [false, true] {
        for unit in units.iter().filter(|unit| is_optional[unit.source] == takes_optional) {
            providers.entry(unit.name).or_insert(unit);
        }
    }
    let codes = Vec::from_iter(sources.iter().map(Source::code));
    let macros = Vec::from_iter(sources.iter().map(|it| definitions(&it.file.text())));
    // Each source that another needs, and whether it must come first.
    let needs = |user: usize| {
        let named = mentions[user].iter().filter_map(|word| providers.get(word));
        let mut needs = Vec::from_iter(named.map(|it| (it.source, it.keyword == "package")));
        let own = definitions(&codes[user]);
        let is_borrowed = |(name, _): &(String, String)| {
            codes[user].contains(&format!("`{name}")) && own.iter().all(|it| it.0 != *name)
        };
        let lenders = (0..sources.len()).filter(|&it| macros[it].iter().any(is_borrowed));
        let lenders = Vec::from_iter(lenders);
        if lenders.iter().all(|&it| is_optional[it]) {
            needs.extend(lenders.first().map(|&it| (it, true)));
        }
        needs.sort_unstable();
        needs
    };

    // A file that defines no unit has macros or types for the others, unless it is a part of one.
    let is_included = |source: &Source| {
        let own = Vec::from_iter(source.files().filter(|it| it.origin.is_some()).take(1));
        let mut others = sources.iter().filter(|it| *it != source).flat_map(|it| &it.attachments);
        others.any(|file| own.iter().any(|own| own.bytes == file.bytes))
    };
    let is_prelude = |&index: &usize| {
        is_optional[index]
            && units.iter().all(|unit| unit.source != index)
            && !is_included(&sources[index])
    };
    let preludes = Vec::from_iter((0..sources.len()).filter(is_prelude));
    let mut pending = Vec::from_iter((0..sources.len()).filter(|&it| !is_optional[it]));
    pending.extend(preludes.iter().chain(providers.get(top).map(|unit| &unit.source)));
    let mut chosen = HashMap::new();
    while let Some(index) = pending.pop() {
        chosen.entry(index).or_insert_with(|| {
            let needs = needs(index);
            pending.extend(needs.iter().map(|it| it.0));
            needs
        });
    }

    let (mut order, mut seen) = (Vec::new(), HashSet::new());
    for index in preludes.into_iter().chain(0..sources.len()).filter(|it| chosen.contains_key(it)) {
        after_its_needs(index, &chosen, &mut seen, &mut order);
    }
    order
}

fn after_its_needs(
    index: usize,
    needs: &HashMap<usize, Vec<(usize, bool)>>,
    seen: &mut HashSet<usize>,
    order: &mut Vec<usize>,
) {
    if seen.insert(index) {
        for &(earlier, _) in needs[&index].iter().filter(|it| it.1) {
            after_its_needs(earlier, needs, seen, order);
        }
        order.push(index);
    }
}
