//! Several threads share one connection. Each encrypts a message on the node, and decrypts it.
//!
//!     cargo run --no-default-features --example threads -- ADDRESS CREDENTIALS

use std::error::Error;
use std::process::ExitCode;
use std::{env, thread};

use dpu_direct::{Connection, Request, RequestError};

/// A real program makes its key at random, and never uses a counter block twice under it.
const KEY: [u8; 16] = *b"an example's key";

/// Counter mode encrypts and decrypts in the same way.
fn apply(connection: &Connection, iv: [u8; 16], text: &[u8]) -> Result<Vec<u8>, RequestError> {
    let request = Request::aes_ctr(iv).input(text.to_vec()).output(vec![0; text.len()]);
    let ack = connection.call(request);
    ack.result?;
    Ok(ack.output.as_deref().unwrap_or_default().to_vec())
}

fn round_trip(connection: &Connection, number: u8) -> Result<String, RequestError> {
    let cipher = apply(connection, [number; 16], format!("thread {number}").as_bytes())?;
    let plain = apply(connection, [number; 16], &cipher)?;
    Ok(format!("{cipher:02x?} is \"{}\"", plain.escape_ascii()))
}

pub fn run(address: &str, credentials: &str) -> Result<(), Box<dyn Error>> {
    let connection = &Connection::connect(address, credentials)?;
    connection.load_aes_key(&KEY)?;
    thread::scope(|scope| {
        for thread in [1, 2, 3].map(|number| scope.spawn(move || round_trip(connection, number))) {
            println!("{}", thread.join().expect("no thread panics")?);
        }
        Ok(())
    })
}

fn main() -> ExitCode {
    let [_, address, credentials] = &env::args().collect::<Vec<_>>()[..] else {
        eprintln!("Usage: threads ADDRESS CREDENTIALS");
        return ExitCode::from(2);
    };
    let Err(error) = run(address, credentials) else { return ExitCode::SUCCESS };
    eprintln!("error: {error}");
    ExitCode::FAILURE
}
