//! The HVerb network on chip and the stream adapter (internal).
