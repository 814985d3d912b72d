"""Replays frames through each program of examples/rmt, and compares what leaves with scapy's.

Usage: rmt_examples.py DPU EXAMPLES [TEST...], in a folder that it may write to.
"""

import json
import subprocess
import sys
import unittest
from collections import Counter
from collections.abc import Callable
from struct import pack
from typing import Any

from scapy.contrib.geneve import GENEVE
from scapy.contrib.roce import BTH
from scapy.layers.inet import ICMP, IP, TCP, UDP, IPOption_Router_Alert, fragment
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import ARP, Dot1AD, Dot1Q, Ether
from scapy.layers.vxlan import VXLAN
from scapy.packet import Packet, Raw
from scapy.utils import RawPcapReader, RawPcapWriter

DPU, EXAMPLES = sys.argv[1:3]
with open(f"{EXAMPLES}/vxlan.toml") as example:
    # The first release's tunnels did not, and must go on as they were.
    CARRIES_TOS = "version = 2" in example.read()
NODE_MAC, PEER_MAC = "02:00:00:00:00:01", "02:00:00:00:00:02"
NODE, PEER, OUTSIDE = "192.0.2.1", "192.0.2.2", "203.0.113.1"
THIS_END, FAR_END = "198.51.100.1", "198.51.100.2"
IN, OUT = Ether(dst=NODE_MAC, src=PEER_MAC), Ether(dst=PEER_MAC, src=NODE_MAC)
DATA = Raw(bytes(range(200)))
ALERT = [IPOption_Router_Alert()]
SETUP = f"""
[[region]]
rkey = 7
address = 0
length = 4096
access = ["write"]

[[qp]]
number = 0x12
peer_ip = "{PEER}"
peer_mac = "{PEER_MAC}"
peer_qp = 0x34
"""

Frame = Packet | bytes


def padded(frame: Frame) -> bytes:
    return bytes(frame).ljust(60, b"\0")


def recorded(name: str) -> list[bytes]:
    with open(name, "rb") as file:
        return [padded(frame) for frame, _ in RawPcapReader(file)]


def spoilt(frame: Frame, at: int) -> bytes:
    changed = bytearray(bytes(frame))
    changed[at] ^= 0x10
    return bytes(changed)


def write(src: str, dst: str, psn: int = 0, **ip: Any) -> Packet:
    """An RDMA WRITE that asks for an ACK."""
    bth = BTH(opcode=10, dqpn=0x12, psn=psn, ackreq=1)
    reth = Raw(pack(">QII", 0, 7, len(DATA)))
    udp = UDP(sport=0xC001, dport=4791, chksum=0)
    return IP(src=src, dst=dst, flags="DF", **ip) / udp / bth / reth / DATA


def oddities(link: Packet, src: str, dst: str) -> list[Frame]:
    """Frames of the host's that every program must carry."""
    ip, udp = IP(src=src, dst=dst), UDP(sport=40000, dport=7)
    return [
        link / ip / TCP(sport=40000, dport=80) / DATA,
        link / ip / udp / Raw(b"odd"),
        link / ip / udp / Raw(bytes(1472)),
        link / ip / UDP(sport=40000, dport=7, chksum=0) / DATA,
        link / ip / ICMP(type="echo-reply") / DATA,
        link / IP(src=src, dst=dst, options=ALERT) / TCP() / DATA,
        *(link / piece for piece in fragment(ip / udp / DATA, 64)),
        link / Dot1AD(vlan=5) / Dot1Q(vlan=6) / ip / udp / DATA,
        link / IPv6(src="2001:db8::1", dst="2001:db8::2") / udp / DATA,
        # A runt, and an IPv4 header that is longer than its frame.
        bytes(link)[:9],
        link / IP(src=PEER, dst=PEER, ihl=15),
    ]


class Example(unittest.TestCase):
    maxDiff = None

    def setUp(self) -> None:
        self.sent: dict[str, list[bytes]] = {"wire": [], "host": []}
        self.due: dict[str, list[bytes]] = {"wire": [], "host": []}

    def expect(self, source: str, frame: Frame, goal: str = "", result: Frame | None = None) -> None:
        """Sends a frame, which is to leave for `goal`, if any, unchanged or as `result`."""
        self.sent[source].append(bytes(frame))
        if goal:
            self.due[goal].append(padded(frame if result is None else result))

    def call_engine(self, carry: Callable[[Packet], Frame], address: str = NODE) -> None:
        self.expect("wire", carry(IN / ARP(hwsrc=PEER_MAC, psrc=PEER, pdst=address)))
        self.expect("wire", carry(IN / IP(src=PEER, dst=address) / ICMP() / DATA))
        self.expect("wire", carry(IN / write(PEER, address)))
        self.expect("wire", spoilt(carry(IN / write(PEER, address, psn=1)), -1))

    def check_engine(self, answers: list[bytes], address: str = NODE) -> None:
        arp, pong, ack = map(Ether, answers)
        self.assertEqual((arp.op, arp.psrc, arp.pdst), (2, address, PEER))
        self.assertEqual((pong[ICMP].type, ack[BTH].opcode, ack[BTH].psn), (0, 17, 0))
        for packet in pong[IP], ack[IP]:
            rebuilt = IP(bytes(packet)[: packet.len])
            rebuilt.chksum = None
            if BTH in rebuilt:
                rebuilt[BTH].icrc = None
            else:
                rebuilt[ICMP].chksum = None
            self.assertEqual((packet.src, bytes(packet)[: packet.len]), (address, bytes(rebuilt)))
        self.assertEqual((self.counters["rx_requests"], self.counters["rx_icrc_errors"]), (1, 1))

    def replay(self, name: str, see: Callable[[bytes], bytes] = bytes) -> list[bytes]:
        """Checks all that is due, as `see` shows the wire. Gives the wire's other frames."""
        with open("setup.toml", "w") as file:
            file.write(SETUP)
        command = [DPU, "replay", "--json", "--setup", "setup.toml", "--linger", "20"]
        command += ["--rmt", f"{EXAMPLES}/{name}.toml"]
        for side, frames in self.sent.items():
            with RawPcapWriter(f"from-{side}", linktype=1) as writer:
                writer.write_header(None)
                for index, frame in enumerate(frames):
                    writer.write_packet(frame, sec=0, usec=index)
            command += [f"--from-{side}", f"from-{side}", f"--to-{side}", f"to-{side}"]
        self.counters = json.loads(subprocess.check_output(command))["counters"]

        to_host = [frame.hex() for frame in recorded("to-host")]
        self.assertEqual(to_host, [frame.hex() for frame in self.due["host"]])
        to_wire = [see(frame) for frame in recorded("to-wire")]
        missing = Counter(self.due["wire"]) - Counter(to_wire)
        self.assertFalse([it.hex() for it in missing], "\n".join(it.hex() for it in to_wire))
        return list((Counter(to_wire) - Counter(self.due["wire"])).elements())

    def check_drops(self, **wanted: int) -> None:
        names = [f"{way}_{cause}" for way in ("rx", "tx") for cause in ("program", "pipeline")]
        found = {name: self.counters[f"{name}_drops"] for name in names}
        self.assertEqual({name: count for name, count in found.items() if count}, wanted)

    def tunnel(self, name: str, port: int, header: Callable[[int], Packet]) -> None:
        def inward(frame: Frame, vni: int = 42, **ip: Any) -> Packet:
            outer = IP(**{"src": FAR_END, "dst": THIS_END, **ip}) / UDP(sport=50000, dport=port)
            return IN / outer / header(vni) / Raw(padded(frame))

        def outward(frame: Frame) -> Packet:
            tos = padded(frame)[15] if CARRIES_TOS and padded(frame)[12:14] == b"\x08\x00" else 0
            outer = IP(src=THIS_END, dst=FAR_END, id=0, flags="DF", tos=tos)
            return OUT / outer / UDP(sport=0, dport=port, chksum=0) / header(42) / Raw(padded(frame))

        source_ports: dict[bytes, int] = {}

        def without_source_port(frame: bytes) -> bytes:
            if frame[12:14] != b"\x08\x00":
                return frame
            source_ports[frame[50:]] = int.from_bytes(frame[34:36], "big")
            return frame[:34] + bytes(2) + frame[36:]

        self.call_engine(inward)
        for frame in oddities(IN, PEER, NODE):
            self.expect("wire", inward(frame), "host", frame)
        flows = [OUT / IP(src=NODE, dst=PEER) / TCP(sport=1000 + it) for it in range(8)]
        for frame in [*oddities(OUT, NODE, PEER), *flows, flows[0] / DATA, OUT / write(NODE, PEER)]:
            self.expect("host", frame, "wire", outward(frame))

        plain = IN / IP(src=PEER, dst=NODE) / TCP() / DATA
        self.expect("wire", inward(plain, options=ALERT), "host", plain)
        self.expect("wire", IN / Dot1AD() / Dot1Q() / inward(plain)[IP], "host", plain)
        self.expect("wire", inward(plain, dst="198.51.100.9"), "host")
        self.expect("wire", inward(plain, vni=43))
        self.expect("wire", bytes(inward(plain))[:60])
        first, second = fragment(inward(plain)[IP], 160)
        self.expect("wire", IN / first)
        self.expect("wire", IN / second, "host")
        ask = ARP(hwsrc=PEER_MAC, psrc=FAR_END, pdst=THIS_END)
        tell = ARP(op=2, hwsrc=NODE_MAC, psrc=THIS_END, hwdst=PEER_MAC, pdst=FAR_END)
        # What pads the request pads the answer.
        self.expect("wire", Ether(dst="ff:ff:ff:ff:ff:ff", src=PEER_MAC) / ask, "wire", OUT / tell)

        answers = self.replay(name, without_source_port)
        self.assertEqual(answers, [bytes(outward(it[50:])) for it in answers])
        self.check_engine([it[50:] for it in answers])
        self.assertGreaterEqual(min(source_ports.values()), 49152)
        self.assertEqual(len({source_ports[padded(it)] for it in flows}), len(flows))
        self.assertEqual(source_ports[padded(flows[0])], source_ports[padded(flows[0] / DATA)])

    def test_vxlan(self) -> None:
        self.tunnel("vxlan", 4789, lambda vni: VXLAN(flags=8, vni=vni))
        self.check_drops(rx_program=3)

    def test_geneve(self) -> None:
        plain = IN / IP(src=PEER, dst=NODE) / TCP()
        outer = IN / IP(src=FAR_END, dst=THIS_END) / UDP(sport=50000, dport=6081)
        for critical, goal in (0, "host"), (0x40, ""):
            header = pack(">BBHI", 2, critical, 0x6558, 42 << 8) + pack(">HBBI", 0xFFFF, 1, 1, 0)
            self.expect("wire", outer / Raw(header + padded(plain)), goal, plain)
        self.tunnel("geneve", 6081, lambda vni: GENEVE(proto=0x6558, vni=vni))
        self.check_drops(rx_program=4)

    @unittest.skipUnless(CARRIES_TOS, "it needs version 2")
    def test_a_mark_on_a_tunnel_gets_a_cnp(self) -> None:
        outer = IP(src=FAR_END, dst=THIS_END, tos=3)
        marked = Raw(bytes(IN / write(PEER, NODE, tos=2)))
        for name, headers in [
            ("vxlan", UDP(dport=4789) / VXLAN(flags=8, vni=42)),
            ("geneve", UDP(dport=6081) / GENEVE(proto=0x6558, vni=42)),
        ]:
            self.setUp()
            self.expect("wire", IN / outer / headers / marked)
            answers = {Ether(it[50:])[BTH].opcode: it for it in self.replay(name)}
            self.assertEqual(sorted(answers), [0x11, 0x81])
            self.assertEqual(answers[0x11][15] & 3, 2)

    @unittest.skipUnless(CARRIES_TOS, "it needs version 2")
    def test_a_mark_reaches_the_inner_header_or_its_frame_is_lost(self) -> None:
        def marked(inner: Packet, words: int) -> Packet:
            header = pack(">BBHI", words, 0, 0x6558, 42 << 8) + pack(">HBB", 0xFFFF, 1, 0) * words
            return IN / IP(src=FAR_END, dst=THIS_END, tos=3) / UDP(dport=6081) / Raw(header + bytes(inner))

        for link, words, is_in_reach in [(IN / Dot1Q(), 0, True), (IN, 6, True), (IN, 12, False), (IN, 63, False)]:
            for ip in lambda ecn: IP(src=PEER, dst=NODE, tos=ecn), lambda ecn: IPv6(src="::2", dst="::1", tc=ecn):
                sent, due = (link / ip(ecn) / UDP() / DATA for ecn in (2, 3))
                self.expect("wire", marked(sent, words), "host" if is_in_reach else "", due)
        self.assertEqual(self.replay("geneve"), [])
        self.check_drops(rx_program=4)

    def test_nat(self) -> None:
        self.call_engine(bytes, OUTSIDE)
        for outer, inner in zip(oddities(IN, PEER, OUTSIDE), oddities(IN, PEER, NODE)):
            self.expect("wire", outer, "host", inner)
        for inner, outer in zip(oddities(OUT, NODE, PEER), oddities(OUT, OUTSIDE, PEER)):
            self.expect("host", inner, "wire", outer)
        self.expect("host", OUT / IP(src="192.0.2.9", dst=PEER) / TCP(), "wire")

        inner, outer = OUT / write(NODE, PEER), OUT / write(OUTSIDE, PEER)
        self.expect("host", inner, "wire", outer)
        # What was wrong stays as wrong: in the ICRC, and in what it covers.
        for at in -1, -9:
            self.expect("host", spoilt(inner, at), "wire", spoilt(outer, at))
        self.expect("host", OUT / write(NODE, PEER, options=ALERT))
        self.expect("wire", bytes(IN / IP(src=PEER, dst=OUTSIDE, options=3 * ALERT) / TCP())[:60])

        self.check_engine(self.replay("nat"), OUTSIDE)
        self.check_drops(rx_pipeline=1, tx_pipeline=1)

    def test_vlan(self) -> None:
        def tagged(frame: Frame, vlan: int = 100) -> bytes:
            return padded(frame)[:12] + pack(">HH", 0x8100, vlan) + padded(frame)[12:]

        self.call_engine(tagged)
        for frame in oddities(IN, PEER, NODE):
            self.expect("wire", tagged(frame), "host", frame)
        for frame in oddities(OUT, NODE, PEER):
            self.expect("host", frame, "wire", tagged(frame))
        self.expect("wire", IN / write(PEER, NODE))
        self.expect("wire", tagged(IN / write(PEER, NODE), 101))

        answers = self.replay("vlan")
        self.assertEqual({it[12:16] for it in answers}, {pack(">HH", 0x8100, 100)})
        self.check_engine([it[:12] + it[16:] for it in answers])
        self.check_drops(rx_program=2)

    def test_firewall(self) -> None:
        self.call_engine(bytes)
        friend, stranger = IN / IP(src=PEER, dst=NODE), IN / IP(src="203.0.113.9", dst=NODE)
        allowed = [
            friend / TCP(dport=22),
            IN / IP(src=PEER, dst=NODE, options=ALERT) / TCP(dport=4792),
            stranger / TCP(dport=40000, flags="SA"),
            stranger / UDP(sport=53, dport=65535),
            IN / IPv6(src="2001:db8::2", dst="2001:db8::1") / TCP(dport=40000, flags="A"),
        ]
        refused = [
            friend / TCP(dport=23),
            stranger / TCP(dport=22),
            stranger / TCP(dport=40000, flags="S"),
            stranger / UDP(sport=53, dport=32767),
            IN / write("203.0.113.9", NODE),
            IN / IP(src=PEER, dst=NODE, frag=1) / TCP(dport=22),
            IN / IP(src=PEER, dst=NODE, ihl=15),
        ]
        for frame in allowed:
            self.expect("wire", frame, "host")
        for frame in refused:
            self.expect("wire", frame)
        for frame in oddities(OUT, NODE, PEER):
            self.expect("host", frame, "wire")

        self.check_engine(self.replay("firewall"))
        self.check_drops(rx_program=len(refused))

    def test_ring(self) -> None:
        def ringed(frame: Frame, station: int = 7, hops: int = 16) -> bytes:
            return padded(frame)[:12] + pack(">HHBx", 0x88B5, station, hops) + padded(frame)[12:]

        self.call_engine(ringed)
        onward = IN / IP(src=PEER, dst="10.2.0.1") / TCP() / DATA
        self.expect("wire", ringed(onward), "host", onward)
        self.expect("wire", ringed(onward, 8, 3), "wire", ringed(onward, 8, 2))
        self.expect("wire", ringed(onward, 8, 0))
        for address, station in ("10.1.2.3", 1), ("10.2.3.4", 2):
            frame = OUT / IP(src=NODE, dst=address) / TCP()
            self.expect("host", frame, "wire", ringed(frame, station))

        self.check_engine(self.replay("ring"))
        self.check_drops(rx_program=1)


unittest.main(argv=[sys.argv[0], *sys.argv[3:]])
