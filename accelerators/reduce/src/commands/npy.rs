//! NumPy's `.npy` files of numbers.

use std::fs::File;
use std::io::{Chain, Cursor, ErrorKind, Read, Write};
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use dpu_cli::files;
use dpu_reduce_host::client::Element;
use dpu_reduce_host::workload::layout;
use ndarray_npy::npy::header::{Header, Layout, ParseHeaderError, ReadHeaderError};

const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy's own limits.
const MAX_HEADER_BYTES: usize = 10_000;
const MAX_DIMENSIONS: usize = 64;
/// The magic string, the version and the header's length.
const MAX_PREAMBLE_BYTES: usize = 12;

/// A file whose header has been read and accepted.
pub struct Input<'a> {
    pub path: &'a Path,
    pub element: Element,
    /// The size of its elements, all together.
    pub bytes: usize,
    header: Header,
    /// How many bytes follow the header, if that is known.
    held: Option<u64>,
    data: Chain<Cursor<Vec<u8>>, File>,
}

impl<'a> Input<'a> {
    /// `told` is the type that the user has named, if any.
    pub fn open(path: &'a Path, told: Option<Element>) -> Result<Self> {
        let (mut file, length) = files::open_input(path)?;
        let mut start = Vec::new();
        let most = (MAX_PREAMBLE_BYTES + MAX_HEADER_BYTES) as u64;
        (&mut file).take(most).read_to_end(&mut start).with_context(|| files::cannot_read(path))?;
        let describe = || {
            let dictionary = screen(&start)?;
            drop_python2_marks(&mut start[dictionary]);
            let mut start = Cursor::new(start);
            let header = Header::from_reader(&mut start).map_err(explain_header)?;
            let element = element_of(&header, told)?;
            let bytes = size_of(element, &header.shape)?;
            let held = length.map(|it| it.saturating_sub(start.position()));
            if let Some(held) = held {
                ensure!(
                    held >= bytes as u64,
                    "it is cut off, after {held} of {bytes} bytes of data"
                );
            }
            Ok(Self { path, element, bytes, header, held, data: start.chain(file) })
        };
        describe().with_context(|| cannot_use(path))
    }

    pub fn shape(&self) -> &[usize] {
        &self.header.shape
    }

    /// The elements in C order, and little-endian.
    pub fn read(self) -> Result<Vec<u8>> {
        let path = self.path;
        self.read_elements().with_context(|| cannot_use(path))
    }

    fn read_elements(self) -> Result<Vec<u8>> {
        let Self { element, bytes, header, held, data, .. } = self;
        let mut stored = match hdl_files::read_all(data, held, bytes as u64) {
            Err(error) if error.kind() == ErrorKind::FileTooLarge => {
                bail!("more data follows its array")
            }
            outcome => outcome?,
        };
        ensure!(stored.len() == bytes, "it is cut off, within {bytes} bytes of data");
        if header.type_descriptor.as_string().is_some_and(|code| code.starts_with('>')) {
            layout::swap_bytes(element, &mut stored);
        }
        Ok(if header.layout.is_fortran() {
            layout::to_c_order(element, &stored, &header.shape)?
        } else {
            stored
        })
    }
}

/// Writes a vector that is as [`Input::read`] gives it.
pub fn write(mut file: &File, element: Element, shape: &[usize], vector: &[u8]) -> Result<()> {
    let type_descriptor = format!("'{}'", type_code(element)).parse()?;
    let header = Header { type_descriptor, layout: Layout::Standard, shape: shape.into() };
    file.write_all(&header.to_bytes()?)?;
    Ok(file.write_all(vector)?)
}

/// As NumPy writes it for little-endian elements. It saves the `bfloat16` of `ml_dtypes` as raw bytes.
fn type_code(element: Element) -> String {
    let kind = match element {
        Element::Bf16 => "V",
        other => &other.name()[..1],
    };
    format!("{}{kind}{}", if element.bytes() == 1 { '|' } else { '<' }, element.bytes())
}

/// As Python prints it.
pub fn shape_name(shape: &[usize]) -> String {
    let lengths: Vec<_> = shape.iter().map(usize::to_string).collect();
    format!("({}{})", lengths.join(", "), if shape.len() == 1 { "," } else { "" })
}

fn cannot_use(path: &Path) -> String {
    format!("cannot use {}", path.display())
}

/// Refuses what the library must not see: it allocates whatever length a header claims, and its
/// parser's time is exponential in the depth of brackets. Gives the place of the header's dictionary.
fn screen(start: &[u8]) -> Result<Range<usize>> {
    ensure!(!start.is_empty(), "it is empty, without even a .npy header");
    ensure!(!start.starts_with(b"PK"), "it is a zip or .npz archive; unzip its .npy files first");
    let is_npy = start.starts_with(MAGIC) || MAGIC.starts_with(start);
    ensure!(is_npy, "it is not a .npy file, which `numpy.save` writes");
    let (length, rest) = match start.get(MAGIC.len()..).unwrap_or_default() {
        &[1, 0, low, high, ref rest @ ..] => (u16::from_le_bytes([low, high]).into(), rest),
        &[2 | 3, 0, a, b, c, d, ref rest @ ..] => (u32::from_le_bytes([a, b, c, d]) as usize, rest),
        [] | [_] | [1..=3, 0, ..] => bail!("it is cut off within its header"),
        [major, minor, ..] => bail!("its format version is {major}.{minor}, not 1.0, 2.0 or 3.0"),
    };
    ensure!(
        length <= MAX_HEADER_BYTES,
        "its header claims {length} bytes, and may have {MAX_HEADER_BYTES} at most"
    );
    let text = rest.get(..length).context("it is cut off within its header")?;
    // The dictionary and the shape have one each.
    if text.iter().filter(|byte| b"{([".contains(byte)).count() > 2 {
        let is_structured = String::from_utf8_lossy(text).contains("'descr': [(");
        ensure!(!is_structured, "its elements are structured records, not numbers");
        bail!("its header is malformed: it has too many brackets");
    }
    let offset = start.len() - rest.len();
    Ok(offset..offset + length)
}

/// Python 2 wrote `4L` for a long integer and `u'<i4'` for a Unicode string.
fn drop_python2_marks(dictionary: &mut [u8]) {
    for index in 1..dictionary.len() {
        if let [b'0'..=b'9', b'L', ..] | [b' ' | b'{', b'u', b'\'', ..] = dictionary[index - 1..] {
            dictionary[index] = b' ';
        }
    }
}

fn explain_header(error: ReadHeaderError) -> anyhow::Error {
    const MOST_CHARACTERS: usize = 100;
    let cause = match error {
        // The parser's own message quotes all of the header.
        ReadHeaderError::Parse(ParseHeaderError::DictParse(_)) => "it is no Python literal".into(),
        ReadHeaderError::Parse(cause) => cause.to_string(),
        ReadHeaderError::Io(cause) => cause.to_string(),
    };
    anyhow!("its header is malformed: {cause:.MOST_CHARACTERS$}")
}

fn element_of(header: &Header, told: Option<Element>) -> Result<Element> {
    let descriptor = &header.type_descriptor;
    let code = descriptor.as_string().map_or("", String::as_str);
    let kind = code.trim_start_matches(['<', '>', '|', '=']);
    let stated = Element::ALL.iter().copied().find(|&it| type_code(it)[1..] == *kind);
    if let Some(size) = kind.strip_prefix('V') {
        let element = told.or(stated.filter(|_| code.starts_with('<')));
        let element =
            element.context("its elements are raw bytes; name their type with --dtype")?;
        let bytes = element.bytes();
        ensure!(
            size == bytes.to_string(),
            "its elements have {size:.20} bytes, and {element} has {bytes}"
        );
        return Ok(element);
    }
    let Some(element) = stated else {
        let is_long = kind.starts_with(['f', 'c']);
        let advice = if is_long { "; convert them to float64 or complex128" } else { "" };
        bail!(
            "its elements have the dtype {:.20}, not a portable numeric one{advice}",
            descriptor.to_string()
        )
    };
    let has_order = element.bytes() == 1 || code.starts_with(['<', '>']);
    ensure!(has_order, "its element type {descriptor} does not state a byte order");
    let told = told.unwrap_or(element);
    ensure!(told == element, "its elements are {element}, and --dtype says {told}");
    Ok(element)
}

fn size_of(element: Element, shape: &[usize]) -> Result<usize> {
    let count = shape.len();
    ensure!(count <= MAX_DIMENSIONS, "it has {count} dimensions, and may have {MAX_DIMENSIONS}");
    // As in NumPy, even an empty array's other dimensions must fit.
    let mut lengths = shape.iter().filter(|&&length| length > 0);
    let bytes = lengths.try_fold(element.bytes(), |bytes, &length| bytes.checked_mul(length));
    let bytes = bytes.filter(|&bytes| isize::try_from(bytes).is_ok());
    let bytes = bytes.with_context(|| format!("its shape {} is too large", shape_name(shape)))?;
    Ok(if shape.contains(&0) { 0 } else { bytes })
}
