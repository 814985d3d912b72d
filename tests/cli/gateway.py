"""Checks `dpu gateway`. It runs under `dpu run`, with the name of a function as its argument."""

import atexit
import base64
import os
import random
import re
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import zip_longest

from pymemcache.client.base import Client
from pymemcache.exceptions import MemcacheClientError, MemcacheServerError

DPU = os.environ["DPU"]
PATIENCE = 120


def start(*command, **options):
    process = subprocess.Popen(command, **options)
    atexit.register(lambda: (process.kill(), process.wait()))
    return process


def gateway(*flags):
    process = start(DPU, "gateway", "--listen", "127.0.0.1:0", *flags, stderr=subprocess.PIPE)
    line = process.stderr.readline().decode()
    assert line.startswith("listening on "), line
    return "127.0.0.1", int(line.rsplit(":", 1)[1])


def dial(address):
    """Waits for a server that may still be starting."""
    end = time.monotonic() + PATIENCE
    while True:
        line = socket.socket(socket.AF_UNIX if isinstance(address, str) else socket.AF_INET)
        line.settimeout(PATIENCE)
        try:
            line.connect(address)
            return line
        except (ConnectionRefusedError, FileNotFoundError):
            assert time.monotonic() < end
            time.sleep(0.02)


def converse(address, text):
    """Sends all at once, and gives all that comes back."""
    with dial(address) as line, ThreadPoolExecutor() as threads:
        answer = threads.submit(line.makefile("rb").read)
        line.sendall(text)
        line.shutdown(socket.SHUT_WR)
        return answer.result()


def memccapable(address, *flags):
    command = ["memccapable", "-h", address[0], "-p", str(address[1]), "-a", "-t", "120", *flags]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and "[pass]" in done.stdout, done.stdout + done.stderr


def raises(kind, call, *arguments):
    try:
        call(*arguments)
    except kind:
        return True
    return False


def pymemcache(address):
    client = Client(address, default_noreply=False, timeout=PATIENCE)
    long = "k" * 250
    values = {"empty": b"", "binary": bytes(range(256)) * 16, long: b"a", long[:-1] + "l": b"b"}
    values |= {f"key-{number}": b"%d\r\nEND\r\n" % number for number in range(100)}
    assert client.set_many(values) == []
    assert client.get_many([*values, "absent"]) == values
    assert [client.add("empty", "x"), client.replace("absent", "x")] == [False, False]
    assert client.append(long, "z") and client.prepend(long, "_") and client.get(long) == b"_az"
    value, version = client.gets(long)
    assert [client.cas(key, "new", version) for key in [long, long, "absent"]] == [True, False, None]
    assert client.set("count", 2**64 - 2) and client.incr("count", 3) == 1
    assert [client.decr("count", 5), client.incr("absent", 1)] == [0, None]
    assert client.touch("count", 100) and not client.touch("absent", 100)
    assert client.delete("count") and not client.delete("count")
    client.set("quiet", "value", noreply=True)
    assert client.get("quiet") == b"value"
    assert raises(MemcacheClientError, client.incr, "quiet", 1)
    assert raises(MemcacheServerError, client.set, "quiet", bytes(4097))
    assert client.get("quiet") is None
    return client


def stock_clients():
    address = gateway()
    memccapable(address)
    client = pymemcache(address)
    assert subprocess.check_output([DPU, "kv", "get", "key-7"]) == b"7\r\nEND\r\n"
    subprocess.check_call([DPU, "kv", "set", "outside", "seen"])
    assert client.get("outside") == b"seen" and client.version().startswith(b"1.6.")
    stats = client.stats()
    assert (stats[b"store_too_large"], stats[b"nodes"], stats[b"nodes_down"]) == (1, 1, 0)
    assert client.flush_all() and client.get("outside") is None


def behind_twemproxy():
    gateways = [gateway(), gateway()]
    # It cannot take a port by chance, so it gets an address of its own.
    host = f"127.3.{os.getpid() >> 8 & 255}.{os.getpid() & 255}"
    servers = "".join(f"    - {ip}:{port}:1\n" for ip, port in gateways)
    with open("proxy.yml", "w") as file:
        file.write(f"pool:\n  listen: {host}:22121\n  hash: md5\n  servers:\n{servers}")
    start("/usr/sbin/nutcracker", "-c", "proxy.yml", "-a", host, "-o", "proxy.log")
    address = host, 22121
    dial(address).close()
    # The others send what twemproxy itself refuses, and fail with memcached behind it too.
    for name in ["mget", "incr", "decr", "append", "prepend"]:
        memccapable(address, "-T", f"ascii {name}")
    pymemcache(address)
    assert all(Client(it).stats()[b"cmd_set"] > 10 for it in gateways)


SCRIPTS = [
    "get|gets|gat|gat 5|gat x a|set|set a 0 0|set a 0 0 1 2 3|cas a 0 0 1|bogus|| |GET a|incr a",
    "set a x 0 1|set a 0 x 1|set a 0 0 x|set a 0 0 -1|set a -1 0 1|cas a 0 0 1 x|set a 0 0 x noreply",
    "set a 0 0 1|xy|set a 0 0 3|x|get a|set a 0 0 1 noreply|xyz|get a",
    "set LONGER 0 0 1|x|delete LONGER|incr LONGER 1|touch LONGER 1|mg LONGER|md LONGER",
    "set  a  4294967295  0  1 |x|get  a a |set a 0 0 +1 other|y|gets a\nget a",
    "set a 0 0 1|x|delete a 1|delete a 0 0|delete a 1 noreply|delete a 0 noreply|get a|delete noreply",
    "set a 0 0 1|9|incr a -1|incr a x|incr a 18446744073709551616|incr a 1 noreply|touch a x|get a",
    "set a 0 -1 1|x|get a|set a 0 2592001 1|x|get a|set a 0 2592000 1|x|gat -1 a|get a",
    "set a 0 0 1|x|flush_all x|flush_all 100|get a|flush_all noreply|get a|flush_all 0 noreply",
    "verbosity|verbosity 0|verbosity 0 noreply|verbosity x|verbosity 0 0 0|stats bogus|stats reset",
    "mg|ms|md|ma|me|mn|mn x|ms a|ms a x|me a|mg a v v|mg a Y|mg a Tx|ms a 1 Y|x|ms a 1 MX|x|ma a MX",
    "ms a 1 Oone k|xyz|ms a 1 Fx|x|md a Cx|ma a Dx|mg a O" + "o" * 40 + "|mg %%% b|mg a Pproxy Lpath u",
    "ms a 1 T100|x|mg a t T200|mg a T300 t|mg a T0 t|mg a T-1 v|mg a v",
    "ms IA== 1 b k|1|mg IA== b k v|ma IA== b C1000000007|md IA== k b",
    "get a|quit|get a",
]


def random_script(chance, length):
    def key():
        return chance.choice(["a", "b", "c", "d" * 64, "d" * 65, "LONGEST"])

    def value():
        # memcached pads a number that has become shorter, so all have as many digits.
        return chance.choice(["", "text", "x" * 105, str(chance.randrange(4 * 10**5, 6 * 10**5))])

    def time():
        return chance.choice([0, 0, 1000, -1])

    def flags(*offered):
        given = chance.sample([*offered, "k", "q", "Oopaque"], chance.randrange(4))
        name = key().replace("LONGEST", "e" * 100)
        if chance.random() < 0.2:
            name = base64.b64encode(chance.choice([b" ", b"a", b"\0\r\n"])).decode()
            # memcached shows a key as it was stored, and the gateway as it was asked for.
            given = [*(it for it in given if it != "k"), "b"]
        return name, " ".join(given)

    def command():
        text, quiet = value(), chance.choice(["", "", " noreply"])
        keys = " ".join(key() for _ in range(chance.randrange(1, 6)))
        store = chance.choice(["set", "set", "add", "replace"])
        join = chance.choice(["append", "prepend"])
        mode = chance.choice("SERAP")
        return chance.choice([
            f"{store} {key()} {chance.randrange(2**32)} {time()} {len(text)}{quiet}|{text}",
            f"{join} {key()} 1 1 2{quiet}|yz",
            f"cas {key()} 0 0 {len(text)} 1000000007{quiet}|{text}",
            f"{chance.choice(['get', 'gets', f'gat {time()}', f'gats {time()}'])} {keys}",
            f"{chance.choice(['incr', 'decr'])} {key()} {chance.randrange(100)}{quiet}",
            f"delete {key()}{quiet}",
            f"touch {key()} {time()}{quiet}",
            "mg {} {}".format(*flags("v", "c", "f", "s", "t", "T1000")),
            "ms {} 2 {}|yz".format(*flags("F7", f"T{time()}", f"M{mode}", "c", "C1000000007")),
            "md {} {}".format(*flags("C1000000007")),
            "ma {} {}".format(*flags("v", "t", "c", "D5", "MD", "N1000 J500000", "T1000")),
        ])

    return "|mn|".join(command() for _ in range(length))


def like_memcached(sessions=4):
    path = os.path.abspath("memcached.socket")
    start("memcached", "-s", path, "-u", "root", "-t", "1")
    servers = [gateway(), path]

    def answer(server, script):
        text = f"flush_all|{script}|".replace("|", "\r\n")
        said = converse(server, text.replace("LONGEST", "e" * 250).replace("LONGER", "e" * 251).encode())
        # Versions are each server's own, and a second may pass.
        said = re.sub(rb"(VALUE \S+ \d+ \d+ | c)[1-9]\d*", rb"\1#", said)
        said = re.sub(rb" t(\d+)", lambda left: b" t%d" % round(int(left[1]), -2), said)
        return said.split(b"MN\r\n")

    scripts = SCRIPTS + [random_script(random.Random(seed), 100) for seed in range(sessions)]
    for script in scripts:
        ours, theirs = (answer(server, script) for server in servers)
        for commands, own, other in zip_longest(script.split("|mn|"), ours, theirs):
            assert own == other, f"{commands}: {own}, not {other}"


def like_memcached_at_length():
    like_memcached(300)


def times():
    address = gateway()
    client = Client(address, default_noreply=False, timeout=PATIENCE)

    def lasts(key, seconds, begin):
        """Asks without a pause, which keeps the simulator busy."""
        start = time.monotonic()
        begin()
        begun = time.monotonic()
        while True:
            asked = time.monotonic()
            if client.get(key) is None:
                return time.monotonic() - start >= seconds - 0.2
            assert asked - begun < seconds + 0.2, "it has outlived its time"

    assert lasts("item", 1, lambda: client.set("item", "x", 1))
    client.set("item", "x", 1)
    client.append("item", "y")
    client.set("date", "x", int(time.time()) + 1)
    client.set("kept", "x", 1000)
    time.sleep(1.3)
    assert client.get_many(["item", "date", "kept"]) == {"kept": b"x"}
    client.flush_all(1)
    start = time.monotonic()
    while client.get("kept"):
        assert time.monotonic() - start < PATIENCE
    assert client.set("later", "x") and client.get("later")


def races():
    gateways = [gateway(), gateway()]
    client = Client(gateways[0], default_noreply=False)
    client.set_many({"count": 0, "list": "", "swapped": 0})

    def work(letter):
        own = Client(gateways[ord(letter) % 2], default_noreply=False, timeout=PATIENCE)
        for _ in range(8):
            own.incr("count", 1)
            assert own.append("list", letter)
            while not own.cas("swapped", int((old := own.gets("swapped"))[0]) + 1, old[1]):
                pass

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, "abcd"))
    assert [client.get("count"), client.get("swapped")] == [b"32", b"32"]
    assert sorted(client.get("list").decode()) == sorted("abcd" * 8)
    version = re.search(rb" c(\d+)", converse(gateways[1], b"mg count c\r\n"))[1]
    said = converse(gateways[0], b"ma count C%s v\r\nmd count C%s\r\n" % (version, version))
    assert said == b"VA 2\r\n33\r\nEX\r\n", said


def limits():
    address = gateway()
    stalled = dial(address)
    stalled.sendall(b"set half 0 0 100\r\nof a value")
    large = b"set a 0 0 1\r\nx\r\nset a 0 0 5000\r\n" + b"get a\r\n" * 714 + b"..\r\nget a\r\n"
    full = b"set a 0 0 4096\r\n" + bytes(4096) + b"\r\nappend a 0 0 1\r\nx\r\nmg a s\r\n"
    for text, expected in [
        (large, b"STORED\r\nSERVER_ERROR object too large for cache\r\nEND\r\n"),
        (full, b"STORED\r\nNOT_STORED\r\nHD s4096\r\n"),
        (b"set a 0 0 2000000000\r\nshort", b"SERVER_ERROR object too large for cache\r\n"),
        (b"get " + b"k" * 2**20, b"CLIENT_ERROR line too long\r\n"),
        (b"get a " + b"k" * 251 + b"\r\n", b"CLIENT_ERROR bad command line format\r\n"),
        (b"get" + b" absent" * 1000 + b"\r\n", b"END\r\n"),
        (b"\x80\x0b" + bytes(22), b"CLIENT_ERROR the gateway does not speak the binary protocol\r\n"),
        (b"POST / HTTP/1.1\r\n\r\nset a 0 0 1\r\nx\r\n", b""),
        (b"lru_crawler metadump all\r\n", b"CLIENT_ERROR the gateway does not have this command\r\n"),
    ]:
        assert (said := converse(address, text)) == expected, (text[:40], said)
    assert b"does not have the flags" in converse(address, b"mg a N30 v\r\n")
    chance = random.Random(1)
    for script in SCRIPTS:
        text = bytearray(script.replace("|", "\r\n").encode())
        for _ in range(5):
            text[chance.randrange(len(text))] = chance.randrange(256)
        converse(address, text)
    stalled.sendall(b"." * 90 + b"\r\n")
    assert stalled.recv(100) == b"STORED\r\n"

    nodes = os.environ["DPU_NODE"] + ",sim:absent"
    address = gateway("--max-clients", "1", "--node", nodes)
    client, keys = Client(address, default_noreply=False), [f"key-{it}" for it in range(40)]
    said = converse(gateway("--node", nodes), b"".join(b"set %s 0 0 1\r\nx\r\n" % it.encode() for it in keys))
    stored = [key for key, line in zip(keys, said.splitlines()) if line == b"STORED"]
    assert b"SERVER_ERROR the node at sim:absent is down" in said
    assert 0 < len(stored) < len(keys) and list(client.get_many(keys)) == stored
    assert client.stats()[b"nodes_down"] == 1
    assert dial(address).recv(100) == b"ERROR Too many open connections\r\n"


globals()[sys.argv[1]]()
