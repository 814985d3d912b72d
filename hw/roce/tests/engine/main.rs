//! The engine through its ports, against a peer that each test scripts frame by frame.

mod frames;
mod icrc;
mod mailbox;
mod paths;
mod receive;
mod recovery;
mod requester;
mod responder;
mod reuse;
mod rig;
mod sends;
