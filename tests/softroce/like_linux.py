"""Gives the same frames to the node's RTL and to Linux, and compares what the two make of them.

Linux runs in a guest of this script's own, set up by guest/counterpart. Where the node differs on
purpose, a test says so, and docs/rmt.md or hw/roce/README.md gives the reason.

Usage: like_linux.py DPU PROJECT [TEST...], in a folder that it may write to.
"""

import signal
import socket
import subprocess
import sys
import unittest
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import count, product
from struct import pack
from typing import Any

from scapy.layers.inet import ICMP, IP, TCP, UDP, IPOption_Router_Alert, fragment
from scapy.layers.inet6 import (
    ICMPv6EchoRequest,
    ICMPv6MLQuery,
    ICMPv6ND_NS,
    IPv6,
    IPv6ExtHdrFragment,
    IPv6ExtHdrHopByHop,
    RouterAlert,
)
from scapy.layers.l2 import ARP, Dot1AD, Dot1Q, Ether
from scapy.packet import Packet, Raw
from scapy.utils import RawPcapReader, RawPcapWriter

DPU, PROJECT = sys.argv[1:3]
NODE_MAC, PEER_MAC, OTHER_MAC = (f"02:00:00:00:00:0{it}" for it in (1, 2, 9))
NODE, PEER, OUTSIDE, STRANGER = "192.0.2.1", "192.0.2.2", "203.0.113.1", "198.51.100.77"
NODE6, PEER6 = "2001:db8::1", "2001:db8::2"
THIS_END, FAR_END = "198.51.100.1", "198.51.100.2"
IN, OUT = Ether(dst=NODE_MAC, src=PEER_MAC), Ether(dst=PEER_MAC, src=NODE_MAC)
TO_ALL = Ether(dst="ff:ff:ff:ff:ff:ff", src=PEER_MAC)
MARTIANS = ["0.0.0.0", "127.0.0.1", "224.0.0.9", "255.255.255.255"]
# STP, LACP, 802.1X and LLDP.
LINK_CONTROL = [
    Ether(dst=f"01:80:c2:00:00:{address:02x}", src=PEER_MAC, type=kind) / Raw(bytes(range(46)))
    for address, kind in [(0, 38), (2, 0x8809), (3, 0x888E), (14, 0x88CC)]
]
NOT_ECT, ECT_1, ECT_0, CE = range(4)

Frame = Packet | bytes
Sent = list[tuple[str, Frame]]
Seen = dict[str, list[bytes]]
serials = count(1)


def padded(frame: Frame) -> bytes:
    return bytes(frame).ljust(60, b"\0")


def data(length: int = 18) -> Raw:
    """Bytes that no other frame has, so that one cannot stand in for another."""
    return Raw(f"<{next(serials)}>".encode().ljust(length, b"."))


def changed(frame: Frame, at: int, new: bytes) -> bytes:
    return bytes(frame)[:at] + new + bytes(frame)[at + len(new) :]


def spoilt(frame: Frame, at: int) -> bytes:
    return changed(frame, at, bytes([bytes(frame)[at] ^ 0x10]))


def on(side: str, frames: Iterable[Frame]) -> Sent:
    return [(side, frame) for frame in frames]


def through_node(program: str | None, sent: Sent) -> Seen:
    command = [DPU, "replay", "--linger", "20"]
    command += ["--rmt", f"{PROJECT}/examples/rmt/{program}.toml"] if program else []
    for side in "wire", "host":
        with RawPcapWriter(f"from-{side}", linktype=1) as writer:
            writer.write_header(None)
            for index, frame in enumerate(frame for source, frame in sent if source == side):
                writer.write_packet(padded(frame), sec=0, usec=index // 4)
        command += [f"--from-{side}", f"from-{side}", f"--to-{side}", f"to-{side}"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    seen = {}
    for side in "wire", "host":
        with open(f"to-{side}", "rb") as file:
            seen[side] = [padded(frame) for frame, _ in RawPcapReader(file)]
    return seen


class Linux:
    def __init__(self) -> None:
        # The guest needs a cable, though nothing here uses it.
        self.cable = socket.socket(socket.AF_UNIX)
        self.cable.bind("cable")
        self.cable.listen()
        command = [f"{PROJECT}/scripts/softroce", "--drive", "cable"]
        self.guest = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.lines_before("ready")

    def close(self) -> None:
        self.guest.communicate()
        self.cable.close()

    def type(self, *lines: str) -> None:
        print(*lines, sep="\n", file=self.guest.stdin, flush=True)

    def lines_before(self, last: str) -> list[str]:
        lines: list[str] = []
        for line in map(str.strip, self.guest.stdout or []):
            if line == last:
                return lines
            lines.append(line)
            if line == "failed":
                break
        raise AssertionError("the guest said:\n" + "\n".join(lines))

    def through(self, counterpart: str, sent: Sent) -> Seen:
        self.type(f"unshare -n counterpart {counterpart} && echo done || echo failed")
        self.lines_before("listening")
        self.type(*(f"{side} {padded(frame).hex()}" for side, frame in sent), "")
        seen: Seen = {"wire": [], "host": []}
        for side, frame in map(str.split, self.lines_before("done")):
            seen[side].append(padded(bytes.fromhex(frame)))
        return seen


def without_id(frame: bytes) -> bytes:
    """Each sender numbers its IPv4 packets in its own way. The checksum must still be right."""
    if frame[12:14] != b"\x08\x00":
        return frame
    assert sum(int.from_bytes(frame[at : at + 2], "big") for at in range(14, 34, 2)) % 0xFFFF == 0
    return changed(changed(frame, 18, bytes(2)), 24, bytes(2))


class LikeLinux(unittest.TestCase):
    linux: Linux

    @classmethod
    def setUpClass(cls) -> None:
        cls.linux = Linux()
        cls.addClassCleanup(cls.linux.close)

    def agree(self, ours: list[bytes], theirs: list[bytes], number: int) -> None:
        """The same frames, and so many: neither may pass by dropping everything."""
        a, b = Counter(ours), Counter(theirs)
        odd = [("the node", it) for it in a - b] + [("Linux", it) for it in b - a]
        text = "".join(f"\nOnly {who}: {Ether(it).summary()} {it.hex()}" for who, it in odd)
        self.assertFalse(bool(odd), text)
        self.assertEqual(len(ours), number)

    def both(self, name: str, sent: Sent) -> tuple[Seen, Seen]:
        return through_node(None if name == "node" else name, sent), self.linux.through(name, sent)

    def test_the_node_answers_arp_and_pings(self) -> None:
        def ask(**fields: Any) -> Packet:
            return ARP(**{"hwsrc": PEER_MAC, "psrc": PEER, "pdst": NODE, **fields})

        def ping(icmp: Packet = ICMP(), length: int = 18, **ip: Any) -> Packet:
            return IP(**{"src": PEER, "dst": NODE, **ip}) / icmp / data(length)

        answered = [
            TO_ALL / ask(),
            IN / ask(psrc="192.0.2.3"),
            TO_ALL / ask(psrc="0.0.0.0"),
            TO_ALL / ask(psrc=STRANGER),
            TO_ALL / ask(hwsrc=OTHER_MAC),
            changed(TO_ALL / ask(psrc="192.0.2.6"), 15, b"\x06"),  # IEEE 802's hardware type
            *(IN / ping(length=it) for it in (7, 22, 23, 1472)),
            IN / IP(src=PEER, dst=NODE) / ICMP(id=1),
            IN / ping(tos=0xBA, flags="DF", ttl=1),
            IN / ping(ICMP(code=9, id=7, seq=8)),
            *(IN / tag / it for tag in (Dot1Q(vlan=0, prio=5), Dot1AD(vlan=0)) for it in (ask(), ping())),
        ]
        ignored = [
            *(TO_ALL / ask(psrc=it) for it in [*MARTIANS[1:], NODE]),
            TO_ALL / ask(pdst="192.0.2.9"),
            TO_ALL / ask(op=2),
            Ether(dst=OTHER_MAC, src=PEER_MAC) / ask(),
            *(IN / ping(src=it) for it in [*MARTIANS, NODE]),
            *(spoilt(IN / ping(length=200), at) for at in (24, 36, 40, 241)),
            IN / IP(src=PEER, dst=NODE, proto=1) / Raw(b"\x08\x00\xf7\xff"),
            bytes(IN / ping(length=100))[:100],
            IN / ping(dst="192.0.2.255"),
            IN / Dot1Q(vlan=7) / ping(),
        ]
        ours, theirs = self.both("node", on("wire", answered + ignored))
        self.agree(*([without_id(it) for it in seen["wire"]] for seen in (ours, theirs)), len(answered))

    def unwrapping(self, port: int, header: bytes) -> tuple[Callable[..., Packet], list[Frame], list[Frame]]:
        """How to wrap a frame; and frames that any tunnel delivers, and that none does."""

        def wrapped(
            inner: Frame | None = None, header: bytes = header, link: Packet = IN, udp: Any = {}, **ip: Any
        ) -> Packet:
            inner = IN / IP(src=PEER, dst=NODE) / UDP() / data() if inner is None else inner
            outer = IP(**{"src": FAR_END, "dst": THIS_END, **ip}) / UDP(sport=50000, dport=port, **udp)
            return link / outer / Raw(header + padded(inner))

        good: list[Frame] = [wrapped(ttl=1), wrapped(udp={"chksum": 0})]
        good += [wrapped(options=[IPOption_Router_Alert()]), wrapped(link=IN / Dot1Q(vlan=0, prio=3))]
        good += [wrapped(IN / Dot1Q(vlan=6) / IP(src=PEER, dst=NODE) / UDP() / data())]
        good += [wrapped(IN / ARP(hwsrc=PEER_MAC, psrc=PEER, pdst="192.0.2.9"), tos=CE)]
        bad: list[Frame] = [wrapped(header=spoilt(header, 6)), wrapped(link=Ether(dst=OTHER_MAC, src=PEER_MAC))]
        bad += [spoilt(wrapped(udp={"chksum": 0}), at) for at in (15, 18, 22, 25, 28)]
        bad += [wrapped(version=5), wrapped(len=60), wrapped(udp={"len": 200})]
        bad += [wrapped(len=30, udp={"len": 10, "chksum": 0}), *(wrapped(src=it) for it in MARTIANS)]
        for outer, inner in product(range(4), repeat=2):
            tos = 0x68 | inner
            for ip in IP(src=PEER, dst=NODE, tos=tos), IPv6(src=PEER6, dst=NODE6, tc=tos, fl=0xABCDE):
                frame = wrapped(IN / ip / UDP() / data(), tos=0x20 | outer)
                (bad if (outer, inner) == (CE, NOT_ECT) else good).append(frame)
        # Checksums at which the carry wraps around.
        for checksum, inner in product((0, 1, 2, 0xFFFE), (ECT_0, ECT_1)):
            packet = IP(src=PEER, dst=NODE, tos=inner, id=0) / UDP() / data()
            packet.id = (IP(bytes(packet)).chksum - checksum) % 0xFFFF
            good.append(wrapped(IN / packet, tos=CE))
        return wrapped, good, bad

    def tunnel(self, name: str, good: list[Frame], bad: list[Frame]) -> None:
        ip, ip6 = IP(src=NODE, dst=PEER), IPv6(src=NODE6, dst=PEER6)
        leaving = [OUT / ARP(hwsrc=NODE_MAC, psrc=NODE, pdst=PEER), OUT / Dot1Q(vlan=6) / ip / UDP() / data()]
        for tos in 0, 0x68 | ECT_0, 0xFC | ECT_1, 0x68 | CE:
            leaving += [OUT / IP(src=NODE, dst=PEER, tos=tos) / UDP() / data()]
            leaving += [OUT / IPv6(src=NODE6, dst=PEER6, tc=tos) / UDP() / data()]
        # Each list is one flow.
        flows: list[list[Packet]] = [fragment(ip / UDP(sport=7) / data(100), 48)]
        pieces = [IPv6ExtHdrFragment(nh=17, offset=it, m=1, id=5) / data(24) for it in (0, 3)]
        flows += [[ip6 / it for it in pieces]]
        # Each of the others differs from one of the first two in one field.
        packets = [ip / TCP(), ip6 / TCP()]
        packets += [ip / TCP(sport=1000 + it) for it in range(3)] + [ip6 / TCP(dport=it) for it in (1, 2)]
        packets += [IP(src=NODE, dst=STRANGER) / TCP(), IP(src=STRANGER, dst=PEER) / TCP()]
        for address in "2001:db8::3", "2001:db8::1:0:1", "2001:db8:5::1", "2002:db8::1":
            packets += [IPv6(src=address, dst=PEER6) / TCP(), IPv6(src=NODE6, dst=address) / TCP()]
        packets += [IPv6(src=NODE6, dst=PEER6, fl=it) / TCP() for it in (1, 2)]
        for packet in packets:
            later = packet / data(31)
            later.setfieldval(*(("ttl", 9) if IP in later else ("hlim", 9)))
            flows.append([packet / data(), later])
        leaving += [OUT / packet for flow in flows for packet in flow]
        ask = TO_ALL / ARP(hwsrc=PEER_MAC, psrc=FAR_END, pdst=THIS_END)

        ours, theirs = self.both(name, on("wire", [*good, *bad, ask]) + on("host", leaving))
        # Linux may write a checksum of zero as 0xffff.
        self.agree(*([without_id(it) for it in seen["host"]] for seen in (ours, theirs)), len(good))
        for seen in ours, theirs:
            ports = {frame[50:]: frame[34:36] for frame in seen["wire"]}
            by_flow = [{ports[padded(OUT / packet)] for packet in flow} for flow in flows]
            self.assertEqual([len(it) for it in by_flow], [1] * len(flows))
            # Any hash lets a few flows share a port. The node's has no random key, so more can be asked.
            self.assertGreaterEqual(len(set().union(*by_flow)), len(flows) - 3)
            if seen is ours:
                self.assertEqual([by_flow.count(it) for it in by_flow[2:4]], [1, 1], "a field is not hashed")

        def plain(frame: bytes) -> bytes:
            return changed(without_id(frame), 34, bytes(2)) if frame[12:14] == b"\x08\x00" else frame

        # RFC 6040 copies a mark to the outer header, and Linux keeps to RFC 3168, which does not.
        wire = [plain(it) for it in ours["wire"]]
        self.assertEqual(sum(it[15] == 0x68 | CE for it in wire), 2)
        wire = [changed(it, 15, bytes([0x68 | ECT_0])) if it[15] == 0x68 | CE else it for it in wire]
        self.agree(wire, [plain(it) for it in theirs["wire"]], len(leaving) + 1)

    def test_vxlan(self) -> None:
        header = pack(">II", 8 << 24, 42 << 8)
        wrapped, good, bad = self.unwrapping(4789, header)
        bad += [wrapped(header=spoilt(header, at)) for at in (0, 1, 3, 7)]
        bad += [wrapped(header=changed(header, 0, b"\0"))]
        self.tunnel("vxlan", [*good, wrapped(src=STRANGER)], bad)

    def test_geneve(self) -> None:
        def header(words: int, flags: int = 0, kind: int = 0x6558, version: int = 0) -> bytes:
            options = pack(">HBB", 0xFFFF, 1, 0) * words
            return pack(">BBHI", version << 6 | words, flags, kind, 42 << 8) + options

        wrapped, good, bad = self.unwrapping(6081, header(0))
        good += [wrapped(header=header(it)) for it in (1, 11, 12, 16, 17, 19, 20, 35, 36, 52, 63)]
        for words in 2, 40:
            bad += [wrapped(header=header(words, **it)) for it in ({"flags": 0x40}, {"version": 1})]
            bad += [wrapped(header=header(words, kind=0x0800))]
        bad += [bytes(wrapped(header=header(63)))[:length] for length in (100, 128, 200, 301)]
        self.tunnel("geneve", good, [*bad, wrapped(src=STRANGER)])

    def test_vlan(self) -> None:
        def packet() -> Packet:
            return IP(src=PEER, dst=NODE, tos=0x6A) / UDP() / data()

        good = [IN / Dot1Q(vlan=100, prio=5, id=1) / packet(), IN / Dot1Q(vlan=100) / Dot1Q(vlan=6) / packet()]
        good += [TO_ALL / Dot1Q(vlan=100) / ARP(hwsrc=PEER_MAC, psrc=PEER, pdst="192.0.2.9") / Raw(bytes(18))]
        bad = [IN / tag / packet() for tag in (Dot1Q(vlan=101), Dot1Q(vlan=0), Dot1AD(vlan=100))]
        bad += [IN / packet(), IN / Dot1Q(vlan=6) / Dot1Q(vlan=100) / packet()]
        leaving = [OUT / packet(), OUT / Dot1Q(vlan=6) / packet(), OUT / IPv6(src=NODE6, dst=PEER6) / data()]
        ours, theirs = self.both("vlan", on("wire", good + bad) + on("host", leaving))
        self.agree(ours["host"], theirs["host"], len(good))
        self.agree(ours["wire"], theirs["wire"], len(leaving))

    def test_link_control_stays_on_the_link(self) -> None:
        """Linux's daemons use the port itself for these, beneath any VLAN, tunnel or IP firewall."""
        for program in "vxlan", "geneve", "vlan", "nat", "firewall":
            seen = through_node(program, on("wire", LINK_CONTROL) + on("host", LINK_CONTROL))
            for frames in seen.values():
                self.agree(frames, [padded(it) for it in LINK_CONTROL], len(LINK_CONTROL))

    def test_nat(self) -> None:
        sent: Sent = []
        errors = [ICMP(type=3, code=4, nexthopmtu=1400), ICMP(type=3, code=3), ICMP(type=11), ICMP(type=12)]
        for index, (error, length) in enumerate([*product(errors, (28, 200)), (errors[0], 39), (errors[0], 40)]):
            port = 40000 + 4 * index
            for way, side, far_side in ("out", "host", "wire"), ("in", "wire", "host"):
                kinds = [TCP(sport=port), UDP(sport=port), UDP(sport=port + 1, chksum=0), ICMP(id=port)]
                for kind in kinds:
                    payload = kind / data()
                    if way == "out":
                        first = OUT / IP(src=NODE, dst=STRANGER) / payload
                        quote = IP(src=OUTSIDE, dst=STRANGER) / payload
                        answer = IN / IP(src="198.51.100.130", dst=OUTSIDE)
                    elif ICMP in kind:
                        continue  # The engine would answer.
                    else:
                        first = IN / IP(src=STRANGER, dst=OUTSIDE) / payload
                        quote = IP(src=STRANGER, dst=NODE) / payload
                        answer = OUT / IP(src=NODE, dst=STRANGER)
                    # Linux must have seen the packet that an error is about.
                    sent += [(side, first), (far_side, answer / error / Raw(bytes(quote)[:length]))]
        ours, theirs = self.both("nat", sent)
        for side in "wire", "host":
            self.agree(ours[side], theirs[side], len(sent) // 2)

    def test_firewall(self) -> None:
        """A host behind the program must answer as one with the same rules in nftables does."""
        friend, stranger = IP(src=PEER, dst=NODE), IP(src=STRANGER, dst=NODE)
        ip6, link6 = IPv6(src=PEER6, dst=NODE6), IPv6(src=PEER6, dst="ff02::1:ff00:1", hlim=255)
        answered = [
            [friend / TCP(dport=22)],
            [stranger / TCP(dport=40000, flags="SA")],
            [stranger / UDP(sport=53, dport=40000) / data()],
            fragment(stranger / UDP(sport=53, dport=40001) / data(100), 8),
            fragment(stranger / ICMP() / data(100), 48)[::-1],
            [ip6 / ICMPv6EchoRequest(id=1)],
            [ip6 / IPv6ExtHdrHopByHop() / ICMPv6EchoRequest(id=2)],
            [ip6 / TCP(dport=40000, flags="A")],
            [link6 / ICMPv6ND_NS(tgt=NODE6)],
        ]
        refused = [
            [friend / TCP(dport=23)],
            [stranger / TCP(dport=22)],
            [stranger / TCP(dport=40000)],
            fragment(stranger / UDP(sport=54, dport=40002) / data(100), 48),
            fragment(IP(src=STRANGER, dst=NODE, id=2) / TCP(dport=22) / data(100), 8),
            [ip6 / TCP(dport=22)],
            [ip6 / IPv6ExtHdrHopByHop() / TCP(dport=22)],
            [Dot1Q(vlan=0) / Dot1Q(vlan=0) / Dot1Q(vlan=0) / stranger / TCP(dport=22)],
        ]
        frames = [IN / packet for packets in answered + refused for packet in packets]
        query = IPv6(src="fe80::2", dst="ff02::1", hlim=1) / IPv6ExtHdrHopByHop(options=[RouterAlert()])
        query = Ether(dst="33:33:00:00:00:01", src=PEER_MAC) / query / ICMPv6MLQuery()
        passed = through_node("firewall", on("wire", [*frames, query]))["host"]
        self.assertEqual(passed.pop(), bytes(query))

        def answers(counterpart: str, frames: Iterable[Frame]) -> list[bytes]:
            seen = self.linux.through(counterpart, on("wire", frames))["wire"]
            # It also tells its groups, and chooses IPv6's flow labels at random.
            seen = [it for it in seen if it[:2] != b"\x33\x33"]
            return [changed(it, 15, bytes(3)) if it[12] == 0x86 else without_id(it) for it in seen]

        self.agree(answers("open", passed), answers("firewall", frames), len(answered))


# Against a guest that hangs.
signal.alarm(900)
unittest.main(argv=[sys.argv[0], *sys.argv[3:]])
