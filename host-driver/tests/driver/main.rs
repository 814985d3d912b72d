//! The client and the agent, each against a mock of what lies below it.

mod agent;
mod client;
mod collectives;
mod connection;
mod dma_bufs;
mod floats;
mod gcm;
mod mock_group;
mod mock_node;
mod mock_transport;
mod order;
mod service;
mod staging;
mod stand_in;
