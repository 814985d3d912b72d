//! The control plane: the agent, its tenants, and the libraries that it admits.

pub mod manifest;
mod on_card;
mod on_registers;
mod quotas;
pub mod run;
pub mod service;
pub mod tenant;
