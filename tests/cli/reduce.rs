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
    pub fn numpy(&self, script: &str) {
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
fn python_2_s_headers_are_read() {
    let folder = Folder::new();
    folder.numpy(
        r#"
for name, mark in [('long', ''), ('unicode', 'u')]:
    header = "{%s'descr': %s'<i4', 'fortran_order': False, 'shape': (4L, 2L), }\n" % (mark, mark)
    start = b'\x93NUMPY\1\0' + len(header).to_bytes(2, 'little') + header.encode()
    open(name, 'wb').write(start + np.arange(1, 9, dtype='<i4').tobytes())"#,
    );
    folder.dpu("reduce long unicode -o sum").succeeds();
    folder.numpy("sums('sum', ['long', 'unicode']); assert np.load('sum')[3, 1] == 16");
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
largest = np.where(np.isfinite(inputs), abs(inputs), 0).max(0)
bound = 3 * largest / 2**32 + np.spacing(abs(found)).astype(np.float64) / 2
assert (abs(found - exact) <= bound)[is_finite].all()",
    );
}

#[test]
fn small_floats_beside_a_large_one_and_numpys_default_types_get_numpys_sums() {
    let folder = Folder::new();
    folder.numpy(
        "
save('a', np.float32([3e9, 0.5, 0.125, -0.25])); save('b', np.float32([1, 0.25, 0.5, -0.125]))
save('f', [0.5, -1.25, 3, 0.001]); save('i', [1, -2, 3, 2**40])",
    );
    for words in ["a b -o ab", "f f -o ff", "i i -o ii"] {
        folder.dpu(&format!("reduce {words}")).succeeds();
    }
    folder.numpy("for names in 'ab', 'ff', 'ii': same(names, stack(names).sum(0))");
}

#[test]
fn every_numeric_type_equals_numpy() {
    let folder = Folder::new();
    let cases = [
        ("bool", "sum"),
        ("int8", "sum"),
        ("uint8", "max"),
        ("int16", "min"),
        ("uint16", "sum"),
        ("uint32", "max"),
        ("int64", "min"),
        ("uint64", "max"),
        ("float16", "sum"),
        ("float32", "avg"),
        ("float64", "min"),
        ("complex64", "sum"),
        ("complex128", "avg"),
    ];
    // These floats have few digits, so that their sums are exact in NumPy's widest types.
    folder.numpy(&format!(
        "
for dtype, _ in {cases:?}:
    kind = np.dtype(dtype).kind
    for name, order, layout in zip('abc', '<><', 'CFF'):
        array = random.integers(-2**63, 2**63, (2, 9, 5))
        if kind in 'fc': array = (array >> 40) / 2**random.integers(14, 30, array.shape)
        array = dict(b=array[0] > 2**62, c=array[0] + 1j * array[1]).get(kind, array[0])
        save(name + dtype, array.astype(np.dtype(dtype).newbyteorder(order), layout))"
    ));
    for (dtype, op) in cases {
        folder.dpu(&format!("reduce a{dtype} b{dtype} c{dtype} --op {op} -o {dtype}")).succeeds();
    }
    folder.numpy(&format!(
        "
for dtype, op in {cases:?}:
    arrays = stack(name + dtype for name in 'abc')
    if arrays.dtype.kind in 'fc': arrays = arrays.astype(np.result_type(arrays, np.float64))
    if op == 'avg': result = (arrays.sum(0).copy('C').view(np.float64) / 3).view(arrays.dtype)
    else: result = getattr(arrays, op)(0)
    same(dtype, result.astype(dtype))"
    ));
}

#[test]
fn bfloat16_comes_as_raw_bytes() {
    let folder = Folder::new();
    folder.numpy(
        r#"
save('a', (np.float32([1, 256, -3]).view('<u4') >> 16).astype('<u2').view('V2'))
open('b', 'wb').write(open('a', 'rb').read().replace(b'|V2', b'<V2'))"#,
    );
    folder.dpu("reduce a b a -o named --dtype bfloat16").succeeds();
    assert_eq!(folder.dpu("reduce b b b -o known").json()["dtype"], "bfloat16");
    assert_eq!(folder.read("named"), folder.read("known"));
    folder.numpy("assert list((np.load('known').view('<u2').astype('<u4') << 16).view('<f4')) == [3, 768, -9]");
}

#[test]
fn bad_files_are_refused_by_name_and_the_output_stays() {
    let folder = Folder::new();
    folder.write("out", "old");
    folder.numpy(
        r#"
save('good', ints(2, 3))
save('long', np.ones((2, 3), np.longdouble))
save('raw', np.zeros((2, 3), 'V2'))
save('complex', [1j])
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
    let files = [
        ("strings", "cannot use strings: its elements have the dtype '<U1', not"),
        ("long", "convert them to float64"),
        ("raw", "name their type with --dtype"),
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
    for (name, cause) in files {
        folder.refuses(&mut folder.dpu(&format!("reduce good {name} -o out")), 1, cause);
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
    for (words, cause) in [
        ("good good --dtype float32", "its elements are int32, and --dtype says float32"),
        ("raw raw --dtype float32", "its elements have 2 bytes, and float32 has 4"),
        ("complex complex --op max", "complex128 have no minimum or maximum"),
    ] {
        folder.refuses(&mut folder.dpu(&format!("reduce {words} -o out")), 1, cause);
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
