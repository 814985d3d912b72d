//! The baseline: a client that makes the READs itself, on QPs of its own to the owner's host.

use dpu_client_core::transport::RcPeer;
use dpu_sim::rnic::{Event, Outcome, RcQueuePair, Remote, RequesterConfig, Rnic, RnicConfig, Work};
use dpu_sim::time::Picos;
use dpu_sim::{ConnectOptions, Samples, World};
use dpu_workload::WorkloadError;

use super::Walked;
use super::structures::{Image, Progress};

/// A search that is under way.
#[derive(Default)]
struct Search {
    query: usize,
    began: Picos,
    /// What each of its present READs has brought.
    parts: Vec<Option<Vec<u8>>>,
    fetches_value: bool,
}

/// The client's end of each QP, and where the image is on that QP.
struct Link {
    rnic: Rnic,
    paths: Vec<(RcQueuePair, Remote)>,
    turn: usize,
    _owners_ends: Vec<RcQueuePair>,
}

/// Looks up the values of `image` that `queries` index, `depth` at a time and through so many `paths`.
/// The client's CPU takes no time.
pub fn walk(
    world: &mut World,
    (client, owner): (&ConnectOptions, RnicConfig),
    (depth, paths): (usize, usize),
    image: &Image,
    queries: &[usize],
) -> Result<Walked, WorkloadError> {
    let mut link = Link::new(world, client, owner, paths, image)?;
    let (start, mut latencies, mut mismatches) = (world.now(), Samples::default(), 0);
    let mut searches = Vec::from_iter((0..depth).map(|_| Search::default()));
    let (mut idle, mut unasked) = (Vec::from_iter(0..depth), queries.iter());
    loop {
        while let Some(&place) = idle.last()
            && let Some(&query) = unasked.next()
        {
            idle.pop();
            searches[place] = Search { query, began: world.now(), ..Search::default() };
            link.follow(place, &mut searches[place], image.first_reads(image.values[query].0))?;
        }
        if idle.len() == depth {
            return Ok(Walked { span: world.now() - start, latencies, mismatches });
        }

        world.run_until(|_| link.rnic.has_event())?;
        while let Some((_, event)) = link.rnic.poll() {
            let (id, data) = match event {
                Event::Finished { id, result: Ok(Outcome::Data(data)) } => (id as usize, data),
                Event::Finished { result: Err(cause), .. } => {
                    return Err(WorkloadError::Message { cause, damage: String::new() });
                }
                _ => return Err(WorkloadError::UnexpectedRequest),
            };
            let (place, search) = (id / 2, &mut searches[id / 2]);
            search.parts[id % 2] = Some(data);
            let Some(parts) = search.parts.iter().cloned().collect::<Option<Vec<_>>>() else {
                continue;
            };
            let ((key, value), read) = (&image.values[search.query], parts.concat());
            let next = if search.fetches_value {
                Progress::Done(Some(read))
            } else {
                image.next_reads(*key, &read)
            };
            if let Progress::Done(found) = &next {
                mismatches += u64::from(found.as_deref() != Some(image.value(value)));
                latencies.add(world.now() - search.began);
                idle.push(place);
            }
            link.follow(place, search, next)?;
        }
    }
}

impl Link {
    fn new(
        world: &mut World,
        client: &ConnectOptions,
        owner: RnicConfig,
        paths: usize,
        image: &Image,
    ) -> Result<Self, WorkloadError> {
        let rnics = [client.rnic, owner].map(|config| world.add_rnic(config));
        rnics.iter().for_each(|rnic| world.network().open_to_peers(rnic));
        let (mut own, mut owners_ends) = (Vec::new(), Vec::new());
        for _ in 0..paths {
            let mut ends = rnics.each_ref().map(Rnic::create_rc);
            for (end, other) in [(0, 1), (1, 0)] {
                let (ip, qpn) = (rnics[other].host().ip, ends[other].number());
                let peer = RcPeer { ip, qpn, receive_psn: 0, send_psn: 0, mtu: client.mtu };
                ends[end].connect(peer, RequesterConfig::default())?;
            }
            let [near, far] = ends;
            own.push((near, far.share(image.bytes.clone())));
            owners_ends.push(far);
        }
        world.settle()?;
        let [rnic, _] = rnics;
        Ok(Self { rnic, paths: own, turn: 0, _owners_ends: owners_ends })
    }

    /// Posts the READs that the search at `place` needs next.
    fn follow(
        &mut self,
        place: usize,
        search: &mut Search,
        next: Progress,
    ) -> Result<(), WorkloadError> {
        let reads = match next {
            Progress::Read(reads) => reads,
            Progress::Fetch(value) => {
                search.fetches_value = true;
                Vec::from([value])
            }
            Progress::Done(_) => Vec::new(),
        };
        search.parts = vec![None; reads.len()];
        for (part, range) in reads.into_iter().enumerate() {
            self.turn = (self.turn + 1) % self.paths.len();
            let (queue_pair, image) = &self.paths[self.turn];
            let read =
                Work::Read { from: image.at(range.start as usize), length: range.len() as u32 };
            queue_pair.post((2 * place + part) as u64, read)?;
        }
        Ok(())
    }
}
