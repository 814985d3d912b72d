//! The tenants' namespaces in the cache.
//!
//! A namespace outlasts its tenant's connections. It passes to another tenant only once those have
//! drained and it is empty, so that no late SET can land in it.

use std::collections::{BTreeMap, BTreeSet};

use dpu_driver::{
    Caller, Driver, HostHalf, Metrics, Outcome, Quota, Reason, Saved, TenantId, Window,
};
use zeroize::Zeroizing;

use crate::abi::{self, Attachment, Capacity, PAGE_BYTES};

/// It is rounded up to whole pages.
pub const BYTES: Quota =
    Quota::new("max_kv_bytes", "The most room that its values may take in the cache");

/// A wipe takes some cycles for each key, and asking whether it is over takes dozens.
const WIPE_POLLS_PER_KEY: u32 = 2;

pub fn host_half() -> HostHalf {
    HostHalf::new(Cache::default)
        .quotas(&[BYTES])
        .counter("hits", abi::HITS)
        .counter("misses", abi::MISSES)
        .counter("stores", abi::STORES)
        .counter("evictions", abi::EVICTIONS)
        .counter("memory_errors", abi::MEMORY_ERRORS)
}

#[derive(Default)]
struct Cache {
    namespaces: Vec<Namespace>,
    key_places: u32,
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
        self.namespaces[index].state = State::Owned(caller.tenant);
        self.namespaces[index].connections.insert(connection);
        let pages = caller.limit(&BYTES).unwrap_or(u64::MAX).div_ceil(PAGE_BYTES as u64);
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
        let mut usage = BTreeMap::new();
        for (index, namespace) in self.namespaces.iter().enumerate() {
            if let State::Owned(tenant) = namespace.state {
                usage.insert(tenant, pages(window, index)? * PAGE_BYTES as u64);
            }
        }
        let bytes = |tenant: &TenantId| usage.get(tenant).copied().unwrap_or(0);
        metrics.by_tenant("kv_bytes", "Room that values take in the cache", bytes);
        Ok(())
    }
}

impl Cache {
    /// Reads the sizes, and takes every namespace for free.
    fn measure(&mut self, window: &mut Window) -> Outcome {
        let Capacity { namespaces, key_places, .. } = window.get(abi::CAPACITY)?;
        if namespaces > 1 << u16::BITS {
            return Err(Reason::NodeFailed.because("the cache's capacity is impossible"));
        }
        self.namespaces = vec![Namespace::default(); namespaces as usize];
        self.key_places = key_places;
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

    /// Empties namespaces, and waits for that.
    fn wipe(&self, window: &mut Window, indices: &[usize]) -> Outcome {
        indices.iter().try_for_each(|&index| set_quota(window, index, 0))?;
        let mut polls = 0..self.key_places.saturating_mul(WIPE_POLLS_PER_KEY).max(10_000);
        for &index in indices {
            while pages(window, index)? > 0 {
                polls
                    .next()
                    .ok_or(Reason::NodeFailed.because("the cache does not finish a wipe"))?;
            }
        }
        Ok(())
    }

    fn select(&self, wanted: impl Fn(&Namespace) -> bool) -> Vec<usize> {
        (0..self.namespaces.len()).filter(|&index| wanted(&self.namespaces[index])).collect()
    }
}

fn pages(window: &mut Window, namespace: usize) -> Outcome<u64> {
    Ok(window.command(abi::USAGE, namespace as u16)?.get() as u64)
}

fn set_quota(window: &mut Window, namespace: usize, pages: u32) -> Outcome {
    window.order(abi::QUOTA, abi::Quota { pages, namespace: namespace as u16 })
}
