//! The tenants' namespaces in the cache.
//!
//! A namespace outlasts its tenant's connections. It passes to another tenant only once those have
//! drained and it is empty, so that no late SET can land in it.

use std::collections::{BTreeMap, BTreeSet};

use dpu_driver::{
    Caller, Driver, HostHalf, Metrics, Outcome, Quota, Reason, Saved, TenantId, Window,
};
use zeroize::Zeroizing;

use crate::abi::{self, Attachment, Capacity, Opening, Tally, Unmet};

/// It is rounded up to whole pages.
pub const BYTES: Quota =
    Quota::new("max_kv_bytes", "The most room that its keys and values may take in the cache");

/// A wipe takes a few dozen cycles for each key, as does asking whether it is over.
const POLLS_PER_PLACE: u32 = 2;
const LEAST_POLLS: u32 = 20_000;
/// Versions start at a random number of this many bits, so that JSON's numbers still hold them.
const VERSION_BITS: u32 = 52;

const ERRORS: [(u32, &str); 3] = [
    (Unmet::Exists as u32, Unmet::Exists.message()),
    (Unmet::Changed as u32, Unmet::Changed.message()),
    (Unmet::NotANumber as u32, Unmet::NotANumber.message()),
];

pub fn host_half() -> HostHalf {
    HostHalf::new(Cache::default)
        .quotas(&[BYTES])
        .errors(&ERRORS)
        .counter("hits", abi::HITS)
        .counter("misses", abi::MISSES)
        .counter("stores", abi::STORES)
        .counter("evictions", abi::EVICTIONS)
        .counter("memory_errors", abi::MEMORY_ERRORS)
}

#[derive(Default)]
struct Cache {
    namespaces: Vec<Namespace>,
    page_bytes: u64,
    /// How often to ask whether the cache has cleared or wiped its index.
    polls: u32,
    /// Whether an earlier agent may have left keys.
    is_inherited: bool,
}

#[derive(Clone, Default)]
struct Namespace {
    state: State,
    /// Its connections, until they have drained.
    connections: BTreeSet<u16>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Free,
    Owned(TenantId),
    Wiping,
}

impl Driver for Cache {
    fn take_over(&mut self, _: &mut Window) -> Outcome {
        self.is_inherited = true;
        Ok(())
    }

    /// Nothing says whose an earlier agent's keys were, so all are wiped, and the hash gets a new
    /// seed.
    fn start(&mut self, window: &mut Window) -> Outcome {
        self.measure(window)?;
        self.wait(window, "clear its index", |window| window.get(abi::READY))?;
        self.wipe(window, &self.select(|_| self.is_inherited))?;
        let mut seed = Zeroizing::new([0; 16]);
        window.randomise(&mut *seed);
        window.command(abi::SEED, *seed)
    }

    fn save(&self) -> Option<Saved> {
        let used = self.namespaces.iter().enumerate().filter_map(|(index, it)| match it.state {
            State::Free => None,
            State::Owned(tenant) => Some((index, Some(tenant), &it.connections)),
            State::Wiping => Some((index, None, &it.connections)),
        });
        Some(Saved::of(&Vec::from_iter(used)))
    }

    /// The keys and the seed stay. A connection that was only half made has no token, so whatever
    /// namespace it was given is still empty.
    fn adopt(&mut self, window: &mut Window, saved: &Saved, _: &[u16]) -> Outcome {
        self.measure(window)?;
        for (index, tenant, connections) in saved.read::<Vec<(usize, Option<TenantId>, _)>>()? {
            let absent = Reason::NodeFailed.because("the cache has fewer namespaces than it had");
            *self.namespaces.get_mut(index).ok_or(absent)? =
                Namespace { state: tenant.map_or(State::Wiping, State::Owned), connections };
        }
        Ok(())
    }

    fn connect(&mut self, window: &mut Window, caller: &Caller) -> Outcome {
        let (index, connection) = (self.choose(window, caller.tenant)?, caller.connection);
        if self.namespaces[index].state != State::Owned(caller.tenant) {
            open(window, index)?;
        }
        self.namespaces[index].state = State::Owned(caller.tenant);
        self.namespaces[index].connections.insert(connection);
        let pages = caller.limit(&BYTES).unwrap_or(u64::MAX).div_ceil(self.page_bytes);
        set_quota(window, index, pages.try_into().unwrap_or(u32::MAX))?;
        window.order(
            abi::ATTACH,
            Attachment { connection, namespace: index as u16, is_attached: true },
        )
    }

    fn disconnect(&mut self, window: &mut Window, connection: u16) -> Outcome {
        if self.namespaces.iter().any(|it| it.connections.contains(&connection)) {
            window
                .order(abi::ATTACH, Attachment { connection, namespace: 0, is_attached: false })?;
        }
        Ok(())
    }

    fn drained(&mut self, connection: u16) {
        self.namespaces.iter_mut().for_each(|it| _ = it.connections.remove(&connection));
    }

    fn revoke(&mut self, window: &mut Window, tenants: &[TenantId]) -> Outcome {
        let doomed =
            self.select(|it| matches!(&it.state, State::Owned(it) if tenants.contains(it)));
        doomed.iter().for_each(|&index| self.namespaces[index].state = State::Wiping);
        self.wipe(window, &doomed)
    }

    /// Frees the namespaces whose wipe is over.
    fn tidy(&mut self, window: &mut Window) -> Outcome<usize> {
        let mut left = 0;
        for index in self.select(|it| it.state == State::Wiping) {
            set_quota(window, index, 0)?;
            match self.is_vacant(window, index)? {
                true => self.namespaces[index].state = State::Free,
                false => left += 1,
            }
        }
        Ok(left)
    }

    fn metrics(&mut self, window: &mut Window, metrics: &mut Metrics) -> Outcome {
        let mut tallies = BTreeMap::new();
        for (index, namespace) in self.namespaces.iter().enumerate() {
            if let State::Owned(tenant) = namespace.state {
                pages(window, index)?;
                tallies.insert(tenant, window.get(abi::TALLY)?);
            }
        }
        let mut add = |name, help, of: &dyn Fn(&Tally) -> u64| {
            metrics.by_tenant(name, help, |tenant| tallies.get(tenant).map_or(0, of));
        };
        add("kv_tenant_hits_total", "Keys that GETs have found", &|it| it.hits);
        add("kv_tenant_misses_total", "Keys that GETs have not found", &|it| it.misses);
        add("kv_tenant_evictions_total", "Keys that were dropped for room", &|it| it.evictions);
        add("kv_items", "Keys in the cache", &|it| it.items.into());
        add("kv_bytes", "Room that they take", &|it| u64::from(it.pages) * self.page_bytes);
        let help = "Whether errors of the memory have stopped the cache, until the node's reset";
        metrics.one("kv_broken", help, window.get(abi::BROKEN)?.into());
        Ok(())
    }
}

impl Cache {
    /// Reads the sizes, and takes every namespace for free.
    fn measure(&mut self, window: &mut Window) -> Outcome {
        let capacity @ Capacity { namespaces, key_places, .. } = window.get(abi::CAPACITY)?;
        if namespaces > 1 << u16::BITS {
            return Err(Reason::NodeFailed.because("the cache's capacity is impossible"));
        }
        self.namespaces = vec![Namespace::default(); namespaces as usize];
        self.page_bytes = capacity.page_bytes() as u64;
        self.polls = key_places.saturating_mul(POLLS_PER_PLACE).max(LEAST_POLLS);
        Ok(())
    }

    /// The tenant's own, or a free one, or one whose tenant has neither a connection nor a key.
    fn choose(&self, window: &mut Window, tenant: TenantId) -> Outcome<usize> {
        let find = |state| self.namespaces.iter().position(|it| it.state == state);
        if let Some(index) = find(State::Owned(tenant)).or_else(|| find(State::Free)) {
            return Ok(index);
        }
        let count = self.namespaces.len();
        for index in 0..count {
            if self.is_vacant(window, index)? {
                return Ok(index);
            }
        }
        Err(Reason::Exhausted
            .because(format!("all {count} namespaces of the node's cache are in use")))
    }

    fn is_vacant(&self, window: &mut Window, index: usize) -> Outcome<bool> {
        Ok(self.namespaces[index].connections.is_empty() && pages(window, index)? == 0)
    }

    /// Empties namespaces, and waits for that. A broken cache cannot, but shows nothing anyway.
    fn wipe(&self, window: &mut Window, indices: &[usize]) -> Outcome {
        indices.iter().try_for_each(|&index| set_quota(window, index, 0))?;
        indices.iter().try_for_each(|&index| {
            self.wait(window, "finish a wipe", |it| {
                Ok(pages(it, index)? == 0 || it.get(abi::BROKEN)?)
            })
        })
    }

    fn wait(
        &self,
        window: &mut Window,
        task: &str,
        is_done: impl Fn(&mut Window) -> Outcome<bool>,
    ) -> Outcome {
        for _ in 0..self.polls {
            if is_done(window)? {
                return Ok(());
            }
        }
        Err(Reason::NodeFailed.because(format!("the cache does not {task}")))
    }

    fn select(&self, wanted: impl Fn(&Namespace) -> bool) -> Vec<usize> {
        (0..self.namespaces.len()).filter(|&index| wanted(&self.namespaces[index])).collect()
    }
}

fn pages(window: &mut Window, namespace: usize) -> Outcome<u64> {
    Ok(window.command(abi::USAGE, namespace as u16)?.get() as u64)
}

/// A version from before a reset, or of another node, must not pass for one of this namespace.
fn open(window: &mut Window, namespace: usize) -> Outcome {
    let mut random = [0; 8];
    window.randomise(&mut random);
    let version = u64::from_le_bytes(random) >> (u64::BITS - VERSION_BITS);
    window.order(abi::OPEN, Opening { version, namespace: namespace as u16 })
}

fn set_quota(window: &mut Window, namespace: usize, pages: u32) -> Outcome {
    window.order(abi::QUOTA, abi::Quota { pages, namespace: namespace as u16 })
}
