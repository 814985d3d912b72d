use super::*;

#[track_caller]
fn refuses(text: &str, start: &str) -> String {
    let message = compile(text).expect_err(text).to_string();
    assert!(message.starts_with(start), "{text}\ngave: {message}");
    message
}

#[test]
fn a_mistake_has_its_line_and_its_key() {
    for (text, start) in [
        ("version = 3", "line 1: `version` must be 1 or 2"),
        ("\n[tables.a]", "line 2: unknown key `tables`: the keys here are `version`, `constants`,"),
        ("[ingress.a]\nentry = []", "line 2: unknown key `entry`: the keys here are `entries`,"),
        ("[ingress.a]\naction = 'drop'", "line 2: unknown key `action`"),
        ("[ingress.a]\nversion = 1", "line 2: `version` belongs above the first table"),
        ("[header.h]\nfields = { a = 8, A = 8 }", "line 2: `a` is set twice"),
        (
            "[ingress.a]\nentries = [{ udp.dst = 1.5, do = 'drop' }]",
            "line 2: `dst` must be a string or a whole number, not 1.5",
        ),
        ("[constants]\nip = '1.2.3.256'", "line 2: `constants.ip`: `1.2.3.256` is no number"),
        ("[header.udp]", "line 1: `header.udp`: the language has this name"),
        ("[header.h]\nfields = { a = 8 }", "line 2: `header.h.fields`: these are 8 bits"),
        ("[header.h]\nfields.a = 0", "line 2: `header.h.fields.a`: expected a width"),
        (
            "[header.h]\nfields.a = 16\nlength = '2 * a'",
            "line 3: `header.h.length`: the field must",
        ),
        ("[parser]\nudp = [{ dst = 1 }]", "line 2: `parser.udp`: a rule needs `next`"),
        ("[parser]\nipv4 = [{ dst = 1, next = 'udp' }]", "line 2: `parser.ipv4`: the fields that"),
        ("[parser]\nvxlan = [{ next = 'ipv4' }]", "line 2: `parser.vxlan`: `ipv4` cannot come"),
        ("[parser]\nudp = [{ dst = 1, next = 'none' }]", "line 2: `parser.udp`: `none` removes"),
        (
            "[ingress.a]\nentries = [{ do = 'inner_ipv4.ecn = 3; udp.src = hash(flow)' }]",
            "line 1: `ingress.a`: `hash(flow)` needs the same room",
        ),
        ("[parser]\ntcp = [{ next = 'udp' }]", "line 2: `parser.tcp`: `udp` cannot come"),
        ("[action.a]\ndo = ['pass',\n'pop x']", "line 3: `action.a.do`: there is no header `x`"),
        ("[egress.a]\ndefault = 'to host'", "line 2: `egress.a.default`: egress sends only"),
        ("[egress.a]\ndefault = 'ipv4.ttl = 1'", "line 2: `egress.a.default`: a default also gets"),
    ] {
        refuses(text, start);
    }
    for (entry, start) in [
        ("udp.dst = 65536, do = 'drop'", ".entries.udp.dst`: 65536 does not fit in 16 bits"),
        ("ipv4.dst = '10.0.0.1/8', do = 'drop'", ".entries.ipv4.dst`: 10.0.0.1/8 has bits set"),
        ("udp.dst = 1, 'udp.dst' = 2, do = 'drop'", ".entries.udp.dst`: a key is given once"),
        ("udp = true", ".entries`: an entry needs `do`"),
        ("arp = true, do = 'pass'", ".entries`: there is an entry for `arp=true` already"),
        ("do = ''", ".entries.do`: an action needs a statement"),
        ("do = 'push vlan(id = 1, id = 2)'", ".entries.do`: `vlan.id` is given twice"),
        ("do = 'dorp'", ".entries.do`: there is no statement or action `dorp`"),
        ("do = 'udp.dst = ipv4.ttl'", ".entries.do`: `ipv4.ttl` has 8 bits, and `udp.dst` has 16"),
        ("do = 'icmp.type = 0'", ".entries.do`: `icmp` can only be read"),
        (
            "do = 'inner_ipv4.src = 1'",
            ".entries.do`: of `inner_ipv4` only `dscp`, `ecn`, `ttl` can",
        ),
        ("icmpv6 = true, do = 'drop'", ".entries.icmpv6`: `icmpv6` needs `version = 2`"),
        ("do = 'push ipv4'", "`: only egress knows a frame's length"),
        ("udp = true, tcp = true, do = 'drop'", "`: no frame can match"),
        ("do = 'udp.src = udp.dst; udp.dst = 1'", "`: `udp.dst` needs a second operation"),
    ] {
        let text = table("ingress.a", ["arp = true, do = 'drop'", entry]);
        refuses(&text, &format!("line 3: `ingress.a{start}"));
    }
}

#[test]
fn a_program_that_does_not_fit_says_which_table_needs_what() {
    let prefixes = (0..20).map(|it| format!("ipv4.dst = '10.{it}.0.0/16', do = 'drop'"));
    let routes = table("egress.routes", prefixes.chain(["ipv4.dst = 1, do = 'drop'".into()]));
    let message =
        refuses(&format!("[egress.first]\n{routes}"), "line 2: `egress.routes`: no stage");
    assert!(message.contains("`egress.first` needs 1, for 0 exact and 0 ternary"), "{message}");
    assert!(message.contains("`egress.routes` needs 2, for 1 exact and 20 ternary"), "{message}");

    for (entry, cause) in [
        ("ipv6.dst = '::1', udp.dst = 1", "it matches `ipv6.dst`, `udp.dst`, which lie in 5"),
        ("inner_ipv4.dst = 1", "`inner_ipv4` comes after 5 other headers"),
        (
            "ethernet = { src = 1, dst = 1 }, ipv6 = { src = 1, dst = 1 }",
            "the header vector has no room for",
        ),
    ] {
        let text = table("egress.a", [format!("{entry}, do = 'drop'")]);
        refuses(&text, &format!("line 1: `egress.a`: {cause}"));
    }
    let all = "udp.src = '1..65534', udp.dst = '1..65534', ipv4.id = '1..65534', do = 'drop'";
    assert!(refuses(&table("egress.a", [all]), "line 2").contains("at most 8192 entries"));
}

#[test]
fn a_push_that_another_tables_pop_would_move_is_refused() {
    let untag = table("egress.untag", ["do = 'ethernet.type = vlan.type; pop vlan'"]);
    let with = |entry: &str| format!("{untag}{}", table("egress.b", [entry]));
    refuses(&with("do = 'push ethernet'"), "line 4: `egress.b`: its push would go where");
    compile(&with("vlan = false, do = 'push ethernet'")).unwrap();
    compile(&with("do = 'push vlan after ethernet'")).unwrap();
}

#[test]
fn files_as_people_save_them_give_the_same_image() {
    for text in EXAMPLES {
        let image = compile(text).unwrap().image;
        let shouted = text.to_uppercase().replace("0X", "0x").replace("TRUE", "true");
        for variant in [format!("\u{feff}{}", text.replace('\n', "\r\n")), shouted] {
            assert_eq!(compile(&variant).unwrap().image, image);
        }
    }
}

#[test]
fn no_damage_to_an_example_causes_a_panic() {
    let words =
        ["", "0", "é", "any", "meta", "ports", "ipv6", "hash", "(", "..", "128", "[]", "ethernet"];
    let mut words = words.iter().cycle();
    for text in EXAMPLES {
        let lines = text.lines().filter(|line| !line.starts_with('#'));
        let text = Vec::from_iter(lines).join("\n");
        let pieces = Vec::from_iter(text.split_inclusive(|it: char| !it.is_alphanumeric()));
        for at in (0..pieces.len()).filter(|&at| pieces[at].len() > 1) {
            let rest = pieces[at].trim_start_matches(char::is_alphanumeric);
            let damaged =
                [&pieces[..at], &[words.next().unwrap(), rest], &pieces[at + 1..]].concat();
            if let Err(error) = compile(&damaged.concat()) {
                assert!(error.to_string().starts_with("line "), "{error}");
            }
        }
    }
}
