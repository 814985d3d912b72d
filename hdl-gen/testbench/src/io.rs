//! Declares the ports of a design under test.

use std::marker::PhantomData;
use std::num::NonZeroU32;

use hdl_gen::prelude::*;

use crate::pins::port_names;

macro_rules! handles {
    ($($(#[$doc:meta])* $name:ident)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name<T>(pub(crate) usize, PhantomData<T>);
    )*};
}
handles! {
    /// An input that the test [`set`](crate::Bench::set)s. It starts with every bit zero.
    Input
    /// An output that the test can [`get`](crate::Bench::get).
    Output
    /// A stream or flow into the design, with a queue of payloads to [`send`](crate::Bench::send).
    Source
    /// A stream or flow out of the design, with a queue of the payloads that it gave.
    Sink
}

/// The ports of a stream or a flow.
pub(crate) struct Channel {
    pub name: String,
    pub payload: Vec<String>,
    pub has_ready: bool,
    pub domain: usize,
    /// Whether bytes are a value of the payload's type.
    pub is_value: fn(&[u8]) -> bool,
}

impl Channel {
    fn new<T: Bundle>(name: &str, has_ready: bool) -> Self {
        Self {
            name: name.to_owned(),
            payload: port_names::<T>(name),
            has_ready,
            domain: ClockDomain::current().index(),
            is_value: |bytes| T::from_bytes(bytes).is_some(),
        }
    }
}

/// Makes the ports of a design under test, and a handle to each.
///
/// A port belongs to the clock domain in which it is declared.
pub struct Io {
    pub(crate) plain: Vec<Vec<String>>,
    pub(crate) sources: Vec<Channel>,
    pub(crate) sinks: Vec<Channel>,
    pub(crate) periods: Vec<(usize, NonZeroU32)>,
}

impl Io {
    pub(crate) fn new() -> Self {
        Self { plain: Vec::new(), sources: Vec::new(), sinks: Vec::new(), periods: Vec::new() }
    }

    /// A plain input, and its signal.
    #[track_caller]
    pub fn input<T: Bundle>(&mut self, name: &str) -> (Input<T>, T::Sig) {
        (Input(add(&mut self.plain, port_names::<T>(name)), PhantomData), input::<T>(name))
    }

    /// A plain output that shows `value`.
    #[track_caller]
    pub fn output<T: Bundle>(&mut self, name: &str, value: T::Sig) -> Output<T> {
        output(name, shaped::<T>(value));
        Output(add(&mut self.plain, port_names::<T>(name)), PhantomData)
    }

    /// A source of payloads, and the stream that carries them.
    #[track_caller]
    pub fn source<T: Bundle>(&mut self, name: &str) -> (Source<T>, Stream<T::Sig>) {
        let index = add(&mut self.sources, Channel::new::<T>(name, true));
        (Source(index, PhantomData), input_stream::<T>(name))
    }

    /// A source of payloads, and the flow that carries them.
    #[track_caller]
    pub fn flow_source<T: Bundle>(&mut self, name: &str) -> (Source<T>, Flow<T::Sig>) {
        let index = add(&mut self.sources, Channel::new::<T>(name, false));
        let flow = Flow::new(input::<bool>(&format!("{name}_valid")), input::<T>(name));
        (Source(index, PhantomData), flow)
    }

    /// A sink that consumes `stream`, and checks that what is on offer stays until it is taken.
    #[track_caller]
    pub fn sink<T: Bundle>(&mut self, name: &str, stream: Stream<T::Sig>) -> Sink<T> {
        let payload = shaped::<T>(stream.payload);
        output(name, stream.with(payload));
        Sink(add(&mut self.sinks, Channel::new::<T>(name, true)), PhantomData)
    }

    /// A sink that collects the payloads of `flow`.
    #[track_caller]
    pub fn flow_sink<T: Bundle>(&mut self, name: &str, flow: Flow<T::Sig>) -> Sink<T> {
        output(&format!("{name}_valid"), flow.valid);
        output(name, shaped::<T>(flow.payload));
        Sink(add(&mut self.sinks, Channel::new::<T>(name, false)), PhantomData)
    }

    /// Sets the period of a domain's clock, which is otherwise 4,000 ps.
    ///
    /// # Panics
    /// If the period is under 2 ps, which leaves no time for two edges.
    #[track_caller]
    pub fn clock_period(&mut self, domain: ClockDomain, picoseconds: u32) {
        let half = NonZeroU32::new(picoseconds / 2).expect("a period is at least 2 ps");
        self.periods.push((domain.index(), half));
    }
}

/// `value`, or an error unless it is as wide as a `T`.
#[track_caller]
fn shaped<T: Bundle>(value: T::Sig) -> T::Sig {
    T::unpack(value.pack())
}

fn add<T>(list: &mut Vec<T>, item: T) -> usize {
    list.push(item);
    list.len() - 1
}
