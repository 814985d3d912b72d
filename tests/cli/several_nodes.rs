//! Collectives over a list of nodes.

use std::time::Duration;

use dpu_direct::Element::{Bf16, F32, F64, I8, I32};
use dpu_direct::Operator::{Average, Max, Sum};
use dpu_direct::{Ack, Buffer, ConnectError, Connection, KeyCount, Request, RequestError};

use super::*;
use crate::serve::Server;

const MEMBERS: usize = 3;
/// What lies around each input and each result in its buffer.
const GUARD: [u8; 5] = [0xa5; 5];

/// Nodes that each have a process, and one tenant between them.
struct Site {
    servers: Vec<Option<Server>>,
    folder: Folder,
}

impl Site {
    fn start(nodes: usize) -> Self {
        let folder = Folder::new();
        folder.dpu("tenant create alice --state state").succeeds();
        let serve = |node| format!("serve --state state --json --programs node-{node}");
        let servers = (0..nodes).map(|node| Some(Server::of(&mut folder.dpu(&serve(node)))));
        Self { servers: servers.collect(), folder }
    }

    fn address(&self, node: usize) -> String {
        format!("sim:{}", self.folder.path(&format!("node-{node}")).display())
    }

    fn connect(&self, nodes: &[usize]) -> Result<Connection, ConnectError> {
        let list = Vec::from_iter(nodes.iter().map(|&node| self.address(node)));
        Connection::connect(&list.join(", "), self.folder.path("alice.credentials"))
    }

    fn group(&self, name: &str, nodes: &[usize]) -> Vec<Connection> {
        let join = |rank| {
            let member = self.connect(nodes).unwrap();
            member.join_group(name, rank, MEMBERS).unwrap();
            member
        };
        (0..MEMBERS).map(join).collect()
    }
}

fn run(group: &[Connection], request: impl Fn(usize) -> Request) -> Vec<Ack> {
    let ids = Vec::from_iter((0..).zip(group).map(|(rank, it)| it.async_post_req(request(rank))));
    let acks = Vec::from_iter(group.iter().map(|member| member.poll_ack_req().unwrap()));
    assert!(acks.iter().map(|ack| ack.id).eq(ids));
    acks
}

fn sum(length: usize) -> Request {
    Request::all_reduce(Sum, I32).input(vec![1; length]).output(vec![0; length])
}

fn errors(acks: Vec<Ack>) -> Vec<String> {
    acks.into_iter().map(|ack| format!("{:?}", ack.result.unwrap_err())).collect()
}

/// Random bytes, but for a block of zeros, between guards.
fn vector(rank: usize, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    ChaCha8Rng::seed_from_u64(rank as u64).fill_bytes(&mut bytes);
    bytes.iter_mut().skip(2048).take(1024).for_each(|byte| *byte = 0);
    [&GUARD[..], &bytes, &GUARD].concat()
}

#[test]
fn every_collective_gives_the_bits_of_one_node() {
    let site = Site::start(3);
    let (one, three) = (site.group("g", &[0]), site.group("g", &[0, 1, 2]));
    // Each with the room that it is lent, in thirds of its input.
    let collectives: [(fn() -> Request, usize); 11] = [
        (|| Request::all_reduce(Sum, F32), 3),
        (|| Request::all_reduce(Max, I8), 4),
        (|| Request::all_reduce(Average, F64), 3),
        (|| Request::sparse_all_reduce(Bf16), 3),
        (|| Request::reduce(Average, Bf16, 1), 3),
        (|| Request::reduce_scatter(Sum, F32), 1),
        (|| Request::reduce_scatter(Sum, F64), 1),
        (|| Request::broadcast(2), 3),
        (Request::all_gather, 9),
        (Request::all_gather, 10),
        (Request::barrier, 1),
    ];
    for length in [0, 24, 3 * 1032, 3 * 3336] {
        for (case, (collective, thirds)) in collectives.into_iter().enumerate() {
            let (start, room) = (GUARD.len(), length / 3 * thirds);
            let [expected, found] = [&one, &three].map(|group| {
                let request = |rank| {
                    let request =
                        collective().input_range(vector(rank, length), start..start + length);
                    request.output_range(vector(9, room), start..start + room)
                };
                let outcome = |ack: Ack| {
                    (ack.result.unwrap(), ack.input.unwrap().to_vec(), ack.output.unwrap().to_vec())
                };
                Vec::from_iter(run(group, request).into_iter().map(outcome))
            });
            assert!(found == expected, "collective {case} of {length} bytes");
        }
    }

    let pairs = |rank| (0..100).map(move |key: u8| KeyCount::new([key], rank as u64).unwrap());
    let merge = |rank| {
        let own = Vec::from_iter(pairs(rank).take(50 * rank));
        Request::merge(0).input(KeyCount::encode(own)).output(vec![0; 8000])
    };
    let root = run(&three, merge).swap_remove(0);
    let merged = &root.output.unwrap()[..root.result.unwrap()];
    assert_eq!(KeyCount::decode(merged).map(|pair| pair.count()).sum::<u64>(), 50 + 2 * 100);

    // Only the first node has had anything else to do, and all have had every collective.
    three[0].kv_set(b"key", b"value").unwrap();
    assert_eq!(one[0].kv_get(b"key").unwrap().unwrap(), b"value");
    drop((one, three));
    let requests = |server: Option<Server>| number(&server.unwrap().stop(), "/counters/requests");
    let shared = (MEMBERS * (4 * collectives.len() + 1)) as f64;
    let requests = Vec::from_iter(site.servers.into_iter().map(requests));
    assert_eq!(requests, [2.0 * shared - MEMBERS as f64 + 2.0, shared, shared]);
}

#[test]
fn calls_and_queued_collectives_keep_their_order_beside_other_requests() {
    let site = Site::start(2);
    let group = site.group("g", &[0, 1]);
    let lengths = [9000, 4, 5000];
    for member in &group[1..] {
        lengths.iter().for_each(|&length| _ = member.async_post_req(sum(length)));
        assert_eq!(member.kv_get(b"key").unwrap(), None);
    }
    let [mut input, mut output] = [1, 0].map(|byte| Buffer::from(vec![byte; lengths[0]]));
    group[0].register_input(&mut input).unwrap();
    group[0].register_output(&mut output).unwrap();
    let place = output.as_ptr();
    let output = group[0].call(sum(0).input(input).output(output)).output.unwrap();
    assert!(output.as_ptr() == place && *output == vec![3; lengths[0]]);
    drop(group[0].begin_call(sum(lengths[1])));
    let last = group[0].begin_call(sum(lengths[2])).wait(Duration::MAX).unwrap();
    assert_eq!(*last.output.unwrap(), vec![3; lengths[2]]);
    assert!(group[0].poll_ack_req().is_none());
    for member in &group[1..] {
        assert_eq!(lengths.map(|_| member.poll_ack_req().unwrap().result.unwrap()), lengths);
    }
}

#[test]
fn members_that_disagree_all_learn_why_and_the_group_goes_on() {
    let site = Site::start(2);
    let group = site.group("g", &[0, 1]);
    let with = |usual: fn() -> Request, odd: fn() -> Request| {
        errors(run(&group, |rank| if rank == 1 { odd() } else { usual() }))
    };
    // The stretches differ only at the second node, at the first, or at both.
    assert_eq!(with(|| sum(2048), || sum(1028)), ["LengthMismatch"; 3]);
    assert_eq!(with(|| sum(2048), || sum(3072)), ["LengthMismatch"; 3]);
    assert_eq!(with(|| sum(4), || sum(8192)), ["LengthMismatch"; 3]);
    assert_eq!(with(|| sum(0), Request::barrier), ["OperationMismatch"; 3]);
    let short = || sum(4096).output(vec![0; 4092]);
    assert_eq!(with(|| sum(4096), short), ["Overflow { needed: 4096 }"; 3]);
    fn gather(room: usize) -> Request {
        Request::all_gather().input(vec![1; 2000]).output(vec![0; room])
    }
    assert_eq!(with(|| gather(6000), || gather(5999)), ["Overflow { needed: 6000 }"; 3]);
    let ragged = with(|| sum(4096), || sum(4097));
    assert!(ragged[1].contains("an input of 4097 bytes"), "{ragged:?}");
    assert_eq!([&ragged[0], &ragged[2]], ["BadArguments"; 2]);
    assert!(run(&group, |_| sum(4096)).iter().all(|ack| ack.output.as_deref() == Some(&[3; 4096])));

    group[1].leave_group().unwrap();
    assert_eq!(with(|| sum(4096), || sum(4096)), ["MemberLost", "NoGroup", "MemberLost"]);
    for (rank, member) in group.iter().enumerate() {
        member.leave_group().unwrap();
        member.join_group("g", rank, MEMBERS).unwrap();
    }
    assert!(run(&group, |_| sum(4096)).iter().all(|ack| ack.result.is_ok()));

    // One that closes ends its own collective, and that of the others, on all nodes.
    group[..2].iter().for_each(|member| _ = member.async_post_req(sum(4096)));
    group[0].close();
    let acks = group[..2].iter().map(|member| member.poll_ack_req().unwrap());
    assert_eq!(errors(acks.collect()), ["OutcomeUnknown(Closed)", "MemberLost"]);
}

#[test]
fn members_whose_lists_differ_get_no_result_and_bad_lists_are_refused() {
    let site = Site::start(2);
    let lists: [&[usize]; 3] = [&[0, 1], &[1, 0], &[0]];
    let group = lists.map(|nodes| site.connect(nodes).unwrap());
    (0..).zip(&group).for_each(|(rank, member)| member.join_group("g", rank, MEMBERS).unwrap());
    let hasty = |_| sum(2048).deadline(Duration::from_millis(20));
    assert_eq!(errors(run(&group, hasty)), ["DeadlineMissed"; 3]);

    // The first node refuses this rank, and so the second must not keep it.
    let (alone, late) = (site.connect(&[0]).unwrap(), site.connect(&[0, 1]).unwrap());
    alone.join_group("h.1of2", 0, 2).unwrap();
    let refusal = late.join_group("h", 0, 2).unwrap_err().to_string();
    assert!(refusal.contains("has rank 0") && refusal.contains(&site.address(0)), "{refusal}");
    assert!(late.join_group(&"h".repeat(60), 0, 2).unwrap_err().to_string().contains(".2of2"));
    late.join_group("h", 1, 2).unwrap();

    let absent = site.connect(&[0, 7]).unwrap_err();
    assert!(matches!(&absent, ConnectError::AtNode { address, .. } if *address == site.address(7)));
    let empty = Connection::connect("sim:a,", site.folder.path("alice.credentials"));
    assert!(empty.unwrap_err().to_string().contains("has an empty address"));
}

#[test]
fn a_lost_node_fails_the_collective_for_all_by_its_address() {
    let mut site = Site::start(3);
    for (lost, nodes) in [(1, [0, 1]), (2, [2, 0])] {
        let group = site.group(&format!("g{lost}"), &nodes);
        // Two members wait when it dies, and the third comes later.
        group[..2].iter().for_each(|member| _ = member.async_post_req(sum(4096)));
        site.servers[lost] = None;
        let mut acks = vec![group[2].call(sum(4096))];
        acks.extend(group[..2].iter().map(|member| member.poll_ack_req().unwrap()));
        acks.extend(run(&group, |_| Request::barrier().input(vec![]).output(vec![])));
        for Ack { result, input, output, .. } in acks {
            let Err(RequestError::NodeLost { address, .. }) = &result else { panic!("{result:?}") };
            assert!(*address == site.address(lost) && input.is_some() && output.is_some());
            assert!(result.unwrap_err().to_string().contains(&site.address(lost)));
        }
        assert_eq!(group[0].kv_get(b"key").is_ok(), nodes[0] != lost);
        let refusal = group[0].leave_group().and_then(|()| group[0].join_group("h", 0, 2));
        assert!(refusal.unwrap_err().to_string().contains(&site.address(lost)));
    }
}

#[test]
fn four_nodes_are_three_and_a_half_times_as_fast_as_one_but_no_worker_exceeds_its_port() {
    let folder = Folder::new();
    let rate = |nodes: usize, flags: &str| {
        let mut bench =
            folder.run(&format!("--nodes {nodes}"), &format!("dpu bench reduce {flags} --json"));
        let report: Value = serde_json::from_slice(&bench.succeeds().stdout).unwrap();
        assert_eq!((&report["nodes"], &report["mismatches"]), (&nodes.into(), &0.into()));
        number(&report, "/worker_gbps")
    };
    let flags = "--workers 8 --size 1MiB";
    let one = number(&folder.dpu(&format!("bench reduce {flags}")).json(), "/worker_gbps");
    // A busy machine can stretch any one pause of the program until it counts.
    assert!((0..3).any(|_| rate(4, flags) >= 3.5 * one));
    assert!(rate(4, "--workers 2 --size 512KiB") < 100.0);
}

#[test]
fn dpu_reduce_uses_running_nodes_under_all_faults() {
    let folder = Folder::new();
    folder.numpy("for name in 'abc': save(name, random.standard_normal((70, 71), np.float32))");
    folder.dpu("reduce a b c -o direct").succeeds();
    folder.run(&format!("--nodes 3 {ALL_FAULTS}"), "dpu reduce a b c -o shared").succeeds();
    assert!(folder.read("shared") == folder.read("direct"));
}
