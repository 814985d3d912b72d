use std::net::Ipv4Addr;

use dpu_abi::rmt::{Destination, Direction, Source};
use dpu_rmt_program::Fate;

use super::*;

/// A UDP frame with no checksums.
fn udp(destination: impl Into<Ipv4Addr>, port: u16) -> Vec<u8> {
    let mut frame = vec![2; 12];
    frame.extend([8, 0, 0x45, 0, 0, 46, 0, 0, 0, 0, 64, 17, 0, 0, 192, 0, 2, 2]);
    frame.extend(destination.into().octets());
    frame.extend([1000, port, 26].map(u16::to_be_bytes).as_flattened());
    frame.resize(60, 0);
    frame
}

fn run(compiled: &Compiled, direction: Direction, frame: &[u8]) -> Option<(Destination, Vec<u8>)> {
    let source = if direction == Direction::Ingress { Source::Wire } else { Source::Host };
    match compiled.image.run(direction, source, frame).fate {
        Fate::Forward(destination, frame) => Some((destination, frame)),
        Fate::Drop => None,
        Fate::Unmendable => panic!("the frame cannot be mended"),
    }
}

fn ttl_after(compiled: &Compiled, frame: &[u8]) -> u8 {
    run(compiled, Direction::Ingress, frame).unwrap().1[22]
}

#[test]
fn the_default_program_goes_around_the_pipeline() {
    let image = Program::default().compile(RmtSizes::DEFAULT).unwrap().image;
    assert_eq!((image.ingress, image.egress), (None, None));
}

#[test]
fn the_longest_prefix_wins_in_any_order_and_across_stages() {
    let route = |bits: u32| {
        let network = Ipv4Addr::from(u32::MAX << (32 - bits));
        format!("ipv4.dst = '{network}/{bits}', do = 'ipv4.ttl = {bits}'")
    };
    let compiled =
        compile(&table("ingress.routes", (0..32).map(|it| route(it * 13 % 32 + 1)))).unwrap();
    assert_eq!(compiled.usage[0].stages, 2);
    for bits in 1..=32 {
        assert_eq!(ttl_after(&compiled, &udp(u32::MAX << (32 - bits), 1)), bits);
    }
}

#[test]
fn of_entries_that_overlap_the_first_wins_and_ranges_are_exact() {
    let entries =
        ["udp.dst = '100..300', do = 'ipv4.ttl = 1'", "ipv4.dst = 9, do = 'ipv4.ttl += 200'"];
    let compiled = compile(&table("ingress.a", entries)).unwrap();
    for port in 0..400 {
        let ttl = if (100..=300).contains(&port) { 1 } else { 8 };
        assert_eq!(ttl_after(&compiled, &udp(9, port)), ttl, "{port}");
    }
}

#[test]
fn a_table_holds_1400_scattered_addresses() {
    let address = |index: u32| (index + 1).pow(2).wrapping_mul(0x9e37_79b9);
    let entries = (0..1400).map(|it| format!("ipv4.dst = {}, do = 'ipv4.dst = {it}'", address(it)));
    let compiled = compile(&table("ingress.nat", entries)).unwrap();
    assert_eq!((compiled.usage[0].stages, compiled.usage[0].actions), (3, 2));
    for index in 0..1400 {
        let (_, frame) = run(&compiled, Direction::Ingress, &udp(address(index), 1)).unwrap();
        assert_eq!(frame[30..34], index.to_be_bytes());
    }
}

#[test]
fn a_hash_in_metadata_chooses_among_entries() {
    let choose = table("ingress.choose", ["udp = true, do = 'meta.way = hash(ports.dst)'"]);
    let send =
        table("ingress.send", ["meta.way = 0, do = 'to host'", "meta.way = 1, do = 'to wire'"]);
    let compiled = compile(&format!("[metadata]\nway = 1\n{choose}{send}")).unwrap();
    let goals = (0..64).map(|port| run(&compiled, Direction::Ingress, &udp(1, port)).unwrap().0);
    assert_eq!(goals.filter(|&goal| goal == Destination::Host).count(), 32);
}

#[test]
fn many_tunnels_share_a_template_and_have_right_checksums() {
    let action =
        "[action.wrap]\nparameters = ['far', 'vni']\ndo = '''push ethernet; push ipv4(dst = far);
        push udp(src = hash(ports.dst) in 256..511); push vxlan(vni = vni)'''\n";
    let entries = (1..100).map(|it| format!("ipv4.dst = {it}, do = 'wrap(10.0.{it}.{it}, {it})'"));
    let compiled = compile(&(table("egress.a", entries) + action)).unwrap();
    assert_eq!(compiled.image.egress.as_ref().unwrap().templates.len(), 1);
    for it in 1..100 {
        let inner = udp(u32::from(it), 7);
        let (_, frame) = run(&compiled, Direction::Egress, &inner).unwrap();
        assert_eq!((&frame[30..35], &frame[46..49]), (&[10, 0, it, it, 1][..], &[0, 0, it][..]));
        let words = frame[14..34].chunks(2).map(|it| u32::from(it[0]) << 8 | u32::from(it[1]));
        assert_eq!((words.sum::<u32>() % 0xffff, &frame[50..]), (0, &inner[..]));
    }
}

#[test]
fn an_entry_like_the_others_is_one_write_to_the_running_program() {
    let build = |program: &Program| program.compile(RmtSizes::DEFAULT).unwrap();
    let writes =
        |from: &Program, to: &Program| build(from).live_orders(&build(to)).map(|it| it.len());
    let key = |text: &str| [text.to_owned()];
    let nat = Program::from_text(EXAMPLES[2]).unwrap();
    let more = nat.with_entry("ingress.nat", &key("ipv4.dst=0.0.0.5"), "ipv4.dst = 6").unwrap();
    let fewer = more.without_entry("ingress.nat", &key("IPv4.dst = 203.0.113.1")).unwrap();
    let other = more.with_entry("ingress.nat", &key("udp.dst=1"), "drop").unwrap();
    assert_eq!(
        [writes(&nat, &more), writes(&more, &fewer), writes(&more, &other)],
        [Some(1), Some(1), None]
    );
    let outside = udp([203, 0, 113, 1], 1);
    assert_eq!(run(&build(&fewer), Direction::Ingress, &outside).unwrap().1, outside);
    assert!(
        nat.without_entry("nat", &[]).is_err_and(|it| it.to_string().contains("say `ingress.nat`"))
    );
}

#[test]
fn version_1_keeps_its_names_and_its_view_of_a_frame() {
    let own = "[header.inner_vlan]\nfields.a = 16\n[action.verify]\ndo = 'drop'\n";
    let program = format!("{own}{}", table("ingress.a", ["inner_ipv4 = true, do = 'verify'"]));
    assert!(compile(&format!("version = 2\n{program}")).is_err());

    let plain = udp(1, 7);
    let tagged = [&plain[..12], &[0x81, 0, 0, 5], &plain[12..]].concat();
    let passes = |text: &str, inner: &[u8]| {
        let frame = [&udp(1, 4789)[..50], inner].concat();
        run(&compile(text).unwrap(), Direction::Ingress, &frame).is_some()
    };
    assert_eq!([passes(&program, &plain), passes(&program, &tagged)], [false, true]);
    let later = format!("version = 2\n{}", table("ingress.a", ["inner_ipv4 = true, do = 'drop'"]));
    assert!(!passes(&later, &tagged));
}
