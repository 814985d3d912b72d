//! `dpu reduce`, on files that NumPy writes, and with results that NumPy checks.

use std::fs::File;
use std::process::Stdio;

use serde_json::json;

use crate::{ALL_FAULTS, Folder, Run, number};

const PRELUDE: &str = "
import numpy as np
random = np.random.default_rng(0)
def ints(*shape): return random.integers(-2**31, 2**31, shape, np.int32)
def save(name, array, version=None):
    with open(name, 'wb') as file: np.lib.format.write_array(file, np.asanyarray(array), version)
def stack(names): return np.stack([np.load(name) for name in names])
def same(name, expected):
    found = np.load(name)
    assert (found.dtype, found.shape) == (expected.dtype.newbyteorder('<'), expected.shape), name
    np.testing.assert_array_equal(found, expected, name)
def sums(name, names): same(name, stack(names).sum(0, np.int32))
";

impl Folder {
    #[track_caller]
    fn numpy(&self, script: &str) {
        self.command("/usr/bin/python3", "-c").arg(format!("{PRELUDE}{script}")).succeeds();
    }
}

#[test]
fn byte_orders_layouts_and_versions_mix() {
    let folder = Folder::new();
    folder.numpy(
        "
save('a', ints(7, 11, 13), (1, 0))
save('b', ints(7, 11, 13).astype('>i4'), (2, 0))
save('c', np.asfortranarray(ints(7, 11, 13)), (3, 0))
save('d', np.asfortranarray(ints(7, 11, 13).astype('>i4')))",
    );
    let report = folder.dpu("reduce a b c d -o sum").json();
    assert_eq!((&report["shape"], &report["dtype"]), (&json!([7, 11, 13]), &json!("int32")));
    assert_eq!(number(&report, "/bytes"), 16.0 * 1001.0);
    // An input may come through a pipe, and the result may leave through one.
    let mut cat = folder.command("cat", "c").stdout(Stdio::piped()).spawn().unwrap();
    let piped = folder.dpu("reduce --op MIN a - -o -").stdin(cat.stdout.take().unwrap()).succeeds();
    cat.wait().unwrap();
    folder.write("min", piped.stdout);
    folder.numpy("sums('sum', 'abcd'); same('min', stack('ac').min(0))");
}

#[test]
fn python_2_s_headers_are_read_and_other_types_are_told_how_to_convert() {
    let folder = Folder::new();
    folder.numpy(
        r#"
for name, mark in [('long', ''), ('unicode', 'u')]:
    header = "{%s'descr': %s'<i4', 'fortran_order': False, 'shape': (4L, 2L), }\n" % (mark, mark)
    start = b'\x93NUMPY\1\0' + len(header).to_bytes(2, 'little') + header.encode()
    open(name, 'wb').write(start + np.arange(1, 9, dtype='<i4').tobytes())
save('doubles', [0.5])"#,
    );
    folder.dpu("reduce long unicode -o sum").succeeds();
    folder.numpy("sums('sum', ['long', 'unicode']); assert np.load('sum')[3, 1] == 16");
    let advice = "convert it with `numpy.save(NEW, numpy.load(OLD).astype('float32'))`";
    folder.refuses(&mut folder.dpu("reduce doubles doubles -o out"), 1, advice);
}

#[test]
fn arrays_may_be_empty_or_have_no_dimensions() {
    let folder = Folder::new();
    folder.numpy("save('e', ints(3, 0, 2)); save('s', np.int32(-2**30 - 1))");
    folder.dpu("reduce e e -o empty").succeeds();
    folder.dpu(&format!("reduce {} -o scalar", "s ".repeat(63))).succeeds();
    folder.numpy("sums('empty', 'ee'); sums('scalar', 63 * 's')");
}

#[test]
fn integers_equal_numpys_under_every_fault() {
    let folder = Folder::new();
    folder.numpy(
        "
for name in 'abc': save(name, ints(40, 256) * random.integers(0, 2, (40, 1), np.int32))",
    );
    let faults = "--mtu 512 --loss 0.02 --reorder 0.02 --duplicate 0.02 --corrupt 0.02";
    for flags in ["-o dense --pcap pcap", "-o sparse --sparse", "-o max --op max"] {
        let report = folder.dpu(&format!("reduce a b c {flags} {faults}")).json();
        for fault in ["lost", "reordered", "duplicated", "corrupted"] {
            assert!(number(&report, &format!("/link/{fault}")) > 0.0, "{fault}");
        }
        assert!(number(&report, "/counters/retransmits") > 0.0);
    }
    assert!(folder.read("pcap").len() > 6 * 40 * 1024);
    folder.numpy("sums('dense', 'abc'); sums('sparse', 'abc'); same('max', stack('abc').max(0))");
}

#[test]
fn floats_are_within_their_bound_of_numpys_exact_sum() {
    let folder = Folder::new();
    folder.numpy(
        "
for name, dtype, order in zip('abc', ['<f4', '>f4', '<f4'], 'CCF'):
    array = random.standard_normal((4, 256)) * [[1], [1e-20], [1e20], [0]]
    array[0, ord(name)] = dict(a=np.nan, b=np.inf, c=-np.inf)[name]
    save(name, array.astype(dtype, order))",
    );
    folder.dpu(&format!("reduce a b c -o sum {ALL_FAULTS}")).succeeds();
    folder.numpy(
        "
inputs, found = stack('abc').astype(np.float64), np.load('sum')
exact = inputs.sum(0)
is_finite = np.isfinite(exact)
assert found.dtype == np.float32
np.testing.assert_array_equal(found[~is_finite], exact[~is_finite])
largest = np.where(np.isfinite(inputs), abs(inputs), 0).max((0, 2))[:, None]
bound = 9 * largest / 2**30 + np.spacing(abs(found)).astype(np.float64) / 2
assert (abs(found - exact) <= bound)[is_finite].all()",
    );
}

#[test]
fn bad_files_are_refused_by_name_and_the_output_stays() {
    let folder = Folder::new();
    folder.write("out", "old");
    folder.numpy(
        r#"
save('good', ints(2, 3))
for dtype in ['int64', 'uint32', 'int16', 'float64', 'float16', 'complex64', 'bool']:
    save(dtype, np.ones((2, 3), dtype))
save('strings', ['a'])
save('objects', [None])
save('records', np.zeros(2, 'i4, i4'))
save('float32', np.ones((2, 3), 'f4'))
save('turned', ints(3, 2))
save('flat', ints(6))
np.savez('archive.npz', ints(2, 3))
good = open('good', 'rb').read()
def raw(name, text): open(name, 'wb').write(good[:8] + (len(text) + 1).to_bytes(2, 'little') + text.encode() + b'\n')
def shaped(name, shape): raw(name, "{'descr': '<i4', 'fortran_order': False, 'shape': %s}" % shape)
for name, data in dict(
    nothing=b'', magic=good[:4], header=good[:50], data=good[:-1], longer=good + b'!', text=b'1,2,3\n',
    version=good[:6] + b'\4' + good[7:], claim=good[:6] + b'\2\0\xff\xff\xff\xff' + good[10:],
).items(): open(name, 'wb').write(data)
shaped('negative', '(-1,)')
shaped('overflow', (2**40, 2**40, 0).__repr__())
shaped('vast', '(1000000000000,)')
shaped('deep', 4000 * '(' + 4000 * ')')
shaped('many', (65 * (1,)).__repr__())
raw('keyless', "{'descr': '<i4', 'shape': (2, 3)}")
raw('garbage', "import os")"#,
    );
    let named = [
        ("int64", "<i8"),
        ("uint32", "<u4"),
        ("int16", "<i2"),
        ("float64", "<f8"),
        ("float16", "<f2"),
        ("complex64", "<c8"),
        ("bool", "|b1"),
        ("strings", "<U1"),
    ];
    let types = named.map(|(name, code)| {
        (name, format!("cannot use {name}: its elements have the dtype '{code}', not"))
    });
    let others = [
        ("objects", "its elements have the dtype '|O'"),
        ("records", "its elements are structured records"),
        ("float32", "the element types differ: good has int32, and float32 has float32"),
        ("turned", "the shapes differ: good has (2, 3), and turned has (3, 2)"),
        ("flat", "good has (2, 3), and flat has (6,)"),
        ("archive.npz", ".npz archive"),
        ("nothing", "cannot use nothing: it is empty"),
        ("magic", "cut off within its header"),
        ("header", "cut off within its header"),
        ("data", "cannot use data: it is cut off, after 23 of 24 bytes"),
        ("longer", "more data follows its array"),
        ("text", "it is not a .npy file"),
        ("/dev/zero", "it is not a .npy file"),
        ("version", "its format version is 4.0"),
        ("claim", "its header claims 4294967295 bytes"),
        ("negative", "illegal value for key shape"),
        ("overflow", "its shape (1099511627776, 1099511627776, 0) is too large"),
        ("vast", "cut off, after 0 of 4000000000000 bytes"),
        ("deep", "too many brackets"),
        ("many", "it has 65 dimensions"),
        ("keyless", "missing key: fortran_order"),
        ("garbage", "no Python literal"),
        ("absent", "cannot read absent"),
        (".", "is a directory"),
    ];
    for (name, cause) in types.into_iter().chain(others.map(|(name, it)| (name, it.to_owned()))) {
        folder.refuses(&mut folder.dpu(&format!("reduce good {name} -o out")), 1, &cause);
    }
    for (words, cause) in [
        ("good".into(), "2 to 64 workers, not 1"),
        ("good ".repeat(65), "2 to 64 workers, not 65"),
        ("- -".into(), "only one input can be standard input"),
        ("good good --sparse --op max".into(), "--sparse is for sums"),
        ("good good --pcap good".into(), "--pcap and an input are the same file"),
    ] {
        folder.refuses(&mut folder.dpu(&format!("reduce {words} -o out")), 2, cause);
    }
    let mut cat = folder.command("cat", "data").stdout(Stdio::piped()).spawn().unwrap();
    let mut piped = folder.dpu("reduce good - -o out");
    folder.refuses(piped.stdin(cat.stdout.take().unwrap()), 1, "cannot use -: it is cut off");
    cat.wait().unwrap();
    let words = "reduce good good -o out --loss 1";
    folder.refuses(&mut folder.dpu(words), 1, "the link lost or corrupted");
}

#[test]
fn arrays_beyond_the_limit_are_refused_before_they_are_read() {
    let folder = Folder::new();
    folder.numpy("np.lib.format.open_memmap('large', 'w+', np.int32, (2**27 + 1,))");
    let output = folder.dpu("reduce large large -o out").output().unwrap();
    assert!(String::from_utf8(output.stderr).unwrap().contains("at most 2 GiB together"));
    assert!(File::open(folder.path("out")).is_err());
}
