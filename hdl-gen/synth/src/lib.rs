//! Area and logic depth estimates from Yosys (internal).
