//! The service's, the node's and the accelerators' figures.

use dpu_driver::Metrics;

use super::{Seat, Service};
use crate::AnyAgent;

impl Service {
    /// Reads the node's counters, and gives them with the service's own, as a page for Prometheus.
    pub fn metrics(&self, agent: &mut AnyAgent) -> String {
        let tenants = self.tenants.values().filter(|tenant| !tenant.revoked);
        let tenants = Vec::from_iter(tenants.map(|it| (it.fingerprint, it.name.clone())));
        let (count, journal) = (tenants.len() as u64, &self.journal);
        let mut page = Metrics::new(tenants);
        let held = |amount: fn(&Seat) -> usize| {
            move |tenant: &_| self.seats_of(*tenant).map(amount).sum::<usize>() as u64
        };
        let connected = |seat: &Seat| seat.connection().is_some().into();
        page.one("agent_tenants", "Tenants that are not revoked", count);
        page.by_tenant("agent_sessions", "Open sessions", held(|_| 1));
        page.by_tenant("agent_connections", "Granted connections", held(connected));
        page.by_tenant("agent_slots", "Granted slots", held(Seat::credits));

        let absent = self.select(|it| it.is_absent && it.seat().is_some()).len();
        let vacancy = agent.vacancy();
        for (name, help, value) in [
            ("strangers", "Sessions without a tenant", self.strangers().count()),
            ("absent_clients", "Adopted connections whose client has yet to resume", absent),
            ("cm_connections", "Connections of the connection manager", self.cm.connections()),
            ("perftest_runs", "Clients of perftest", self.runs()),
            ("free_queue_pairs", "Queue pairs that can be granted", vacancy.queue_pairs),
            ("free_slots", "Slots that can be granted", vacancy.slots),
            ("draining_connections", "Ended, but not free", vacancy.draining + self.orphans.len()),
        ] {
            page.one(&format!("agent_{name}"), help, value as u64);
        }

        page.one("agent_grants_total", "Connections granted", journal.grants);
        page.one("agent_resumptions_total", "Sessions resumed", journal.resumptions);
        let help = "Calls refused and sessions ended";
        page.by("agent_refusals_total", help, "reason", journal.refusals.clone());
        let help = "TCP connections that never came to a message";
        page.by("agent_failed_handshakes_total", help, "cause", journal.failed_handshakes.clone());
        let help = "Requests that the connection manager rejected";
        page.by("agent_cm_rejections_total", help, "reason", self.cm.rejections.clone());
        let help = "Lines left out of the log";
        page.one("agent_omitted_log_lines_total", help, journal.omitted_lines);

        let counters = agent.counters();
        page.one("node_up", "Whether the node's counters can be read", counters.is_ok().into());
        for (name, count) in counters.unwrap_or_default() {
            page.one(&format!("node_{name}_total"), "A counter of the node's registers", count);
        }
        for (name, count) in agent.accelerator_counters().unwrap_or_default() {
            page.one(&format!("{name}_total"), "A counter of an accelerator's registers", count);
        }
        // `node_up` tells of a node that cannot be read.
        let _ = agent.each_driver(|driver, window| driver.metrics(window, &mut page));
        page.into_text()
    }
}
