//! When a client resends, and when it gives up.

use std::time::Duration;

/// How patient a [`Client`](crate::Client) is.
///
/// A client cannot tell a lost request from a long one. So it resends early, which costs one small
/// datagram that the node drops if it is a repeat, and then ever more rarely.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Timing {
    /// The shortest wait before a request is first resent; 5 µs by default. The wait is twice the
    /// connection's recent latency if that is longer, and each later one is doubled.
    pub first_resend: Duration,
    /// The shortest such wait while no request has shown the latency; 200 µs by default.
    pub unmeasured_resend: Duration,
    /// The longest wait between resends; 100 ms by default.
    pub longest_resend: Duration,
    /// How long a request without buffers may be in flight before the connection is given up; 10 s
    /// by default.
    pub timeout: Duration,
    /// What is added to the time-out for each MiB of buffers in flight, at their most since the
    /// connection was last idle; 1 s by default.
    pub timeout_per_mib: Duration,
}

impl Default for Timing {
    fn default() -> Self {
        Self::with_timeout(Duration::from_secs(10))
    }
}

impl Timing {
    /// The defaults, but for this time-out and a tenth of it for each MiB.
    pub fn with_timeout(timeout: Duration) -> Self {
        Self {
            first_resend: Duration::from_micros(5),
            unmeasured_resend: Duration::from_micros(200),
            longest_resend: Duration::from_millis(100),
            timeout,
            timeout_per_mib: timeout / 10,
        }
    }

    /// Keeps a wait of zero from resending without end at one instant.
    const SHORTEST_RESEND: Duration = Duration::from_micros(1);

    /// The wait after a request has been sent `sends` times, where requests usually take `latency`.
    pub(super) fn resend_after(&self, sends: u32, latency: Option<Duration>) -> Duration {
        let shortest = self.shortest_resend();
        let first = shortest.max(latency.map_or(self.unmeasured_resend, |it| it.saturating_mul(2)));
        let doubled = first.saturating_mul(2_u32.saturating_pow(sends - 1));
        doubled.min(self.longest_resend.max(shortest))
    }

    /// The wait for a request that a later one has overtaken, which took `latency`. The rest is for
    /// a network that reorders.
    pub(super) fn resend_overtaken_after(&self, latency: Duration) -> Duration {
        self.shortest_resend().max(latency.saturating_add(latency / 4))
    }

    fn shortest_resend(&self) -> Duration {
        self.first_resend.max(Self::SHORTEST_RESEND)
    }

    pub(super) fn timeout_for(&self, bytes: u64) -> Duration {
        let nanos = self.timeout_per_mib.as_nanos().saturating_mul(bytes.into()) >> 20;
        self.timeout.saturating_add(Duration::from_nanos(nanos.try_into().unwrap_or(u64::MAX)))
    }
}
