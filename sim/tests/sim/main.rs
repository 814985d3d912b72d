//! Tests of the simulated world, through its public interface.

mod captures;
mod link;
mod port;
mod requester;
mod responder;
mod serve;
mod stand_in;
mod switch;
mod transport;
mod wire;
mod world;
