//! Moves a bundle's bytes to and from the ports of its fields.

use hdl_gen::{BitReader, Bits, Bundle, Interface, Signal};

use crate::verilator::{Model, PortId};

/// The names of the ports that carry a `T` called `name`, lowest field first.
pub fn port_names<T: Bundle>(name: &str) -> Vec<String> {
    let mut names = Vec::new();
    T::zeros().map_leaves(name, &mut |name, _, leaf| {
        names.extend((leaf.width() > 0).then(|| name.to_owned()));
        leaf
    });
    names
}

pub fn port(model: &Model, name: &str) -> PortId {
    model.port(name).expect("the bench declared this port")
}

/// The ports of one bundle.
#[doc(hidden)]
pub struct Pins(Vec<PortId>);

impl Pins {
    pub fn new(model: &Model, names: &[String]) -> Self {
        Self(names.iter().map(|name| port(model, name)).collect())
    }

    /// Those of a `T` called `name`, if the model has them all.
    pub fn find<T: Bundle>(model: &Model, name: &str) -> Option<Self> {
        let port = |(field, _): (String, usize)| match field.is_empty() {
            true => model.port(name),
            false => model.port(&format!("{name}_{field}")),
        };
        T::fields().into_iter().filter(|it| it.1 > 0).map(port).collect::<Option<_>>().map(Self)
    }

    /// The length of the bundle in bytes.
    pub fn bytes(&self, model: &Model) -> usize {
        self.0.iter().map(|&port| model.width(port)).sum::<usize>().div_ceil(8)
    }

    pub fn write(&self, model: &mut Model, bytes: &[u8]) {
        let mut bits = BitReader::new(bytes);
        for &port in &self.0 {
            match model.width(port) {
                width @ ..=64 => model.set_u64(port, bits.take(width) as u64),
                width => {
                    let field: Vec<_> = byte_widths(width).map(|n| bits.take(n) as u8).collect();
                    model.write_bytes(port, &field);
                }
            }
        }
    }

    pub fn read(&self, model: &Model) -> Vec<u8> {
        let mut bits = Bits::default();
        for &port in &self.0 {
            match model.width(port) {
                width @ ..=64 => bits.push(model.get_u64(port).into(), width),
                width => {
                    let mut field = vec![0; width.div_ceil(8)];
                    model.read_bytes(port, &mut field);
                    field.iter().zip(byte_widths(width)).for_each(|(&b, n)| bits.push(b.into(), n));
                }
            }
        }
        bits.into_bytes()
    }
}

/// How many of `width` bits fall in each byte.
fn byte_widths(width: usize) -> impl Iterator<Item = usize> {
    (0..width).step_by(8).map(move |low| (width - low).min(8))
}
