//! Headers, messages and registers shared by the RTL and the driver (internal).
