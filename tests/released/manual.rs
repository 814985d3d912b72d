//! The Rust snippets of the release's manual, word for word. The function around each supplies its
//! variables and returns its result. Only types that the snippets name are imported, so no call may
//! come to need a trait.

use std::time::Duration;

use dpu_direct::{Connection, Element, Operator, Request, RequestError};

type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

/// client.md, "Rust".
pub fn ctr(key: [u8; 16], iv: [u8; 16], text: Vec<u8>) -> Outcome<Vec<u8>> {
    use dpu_direct::{Connection, Request};

    let connection = Connection::connect("192.0.2.1", "alice.credentials")?;
    connection.load_aes_key(&key)?;
    let ack = connection.call(Request::aes_ctr(iv).output(vec![0; text.len()]).input(text));
    let length = ack.result?;
    let cipher = &ack.output.unwrap()[..length];
    Ok(cipher.to_vec())
}

/// client.md, "AES-GCM".
pub fn gcm(
    connection: &Connection,
    key: [u8; 16],
    iv: [u8; 12],
    header: &[u8],
    text: Vec<u8>,
) -> Outcome<Vec<u8>> {
    connection.load_aes_gcm_key(&key)?;
    let room = vec![0; text.len() + 16];
    let ack = connection.call(Request::aes_gcm_encrypt(iv, header).input(text).output(room));
    ack.result?;
    let ack = connection.call(Request::aes_gcm_decrypt(iv, header).input(ack.output.unwrap()));
    ack.result?; // RequestError::BadTag, if anything was changed.
    let text = ack.output.unwrap();
    Ok(text.to_vec())
}

/// client.md, "Collectives".
pub fn train(
    connection: &Connection,
    rank: usize,
    size: usize,
    mut gradient: Vec<f32>,
    counts: Vec<u8>,
    totals: Vec<u8>,
) -> Outcome<Vec<f32>> {
    connection.join_group("training", rank, size)?;
    connection.all_reduce_f32(Operator::Sum, &mut gradient)?;

    let request = Request::sparse_all_reduce(Element::I32).deadline(Duration::from_secs(5));
    connection.async_post_req(request.input(counts).output(totals));
    Ok(gradient)
}

/// kv.md.
pub fn cache(connection: &Connection) -> Outcome<()> {
    connection.kv_set("greeting", "hello")?;
    assert_eq!(connection.kv_get("greeting")?.unwrap(), b"hello");
    assert!(connection.kv_delete("greeting")?);
    Ok(())
}

/// collectives.md.
pub fn sum(connection: &Connection, rank: usize, vector: Vec<u8>) -> Outcome<Vec<u8>> {
    connection.join_group("gradients", rank, 8)?;
    let request = Request::all_reduce(Operator::Sum, Element::I32);
    let ack = connection.call(request.output(vec![0; vector.len()]).input(vector));
    Ok(ack.output.unwrap()[..ack.result?].to_vec())
}

/// Every variant that the release had, with the types of its fields.
fn name_every_error(error: RequestError) {
    use RequestError as E;
    fn is<T>(_: T) {}

    match error {
        E::UnknownAccelerator(text) | E::BadCollective(text) => is::<String>(text),
        E::BodyTooLong(bytes) | E::BufferTooLong(bytes) => is::<usize>(bytes),
        E::KeyLength(bytes) | E::ValueTooLong(bytes) => is::<usize>(bytes),
        E::Overflow { needed, .. } => is::<usize>(needed),
        E::Core { code, .. } => is::<u32>(code),
        E::Registration(cause) => is::<std::sync::Arc<dpu_direct::TransportError>>(cause),
        E::NotSent(cause) | E::OutcomeUnknown(cause) => is::<dpu_direct::ConnectionError>(cause),
        E::UnsupportedVersion | E::Malformed | E::BadArguments | E::NoKey | E::BadTag => {}
        E::NotFound | E::NoRoom | E::NoNamespace => {}
        E::AcceleratorFault | E::InputTooLong | E::AcceleratorTimedOut => {}
        E::NoGroup | E::MemberLost | E::DeadlineMissed => {}
        E::TypeMismatch | E::OperationMismatch | E::LengthMismatch => {}
        _ => {}
    }
}

#[path = "examples/own-node/src/count.rs"]
mod count;

/// accelerators.md, "A core in the DSL".
mod own_node {
    use dpu_direct::{NodeBuilder, StreamCore};

    use super::count;

    fn main() -> std::process::ExitCode {
        dpu_direct::run(|config| {
            let count = StreamCore::new::<u8>("count", count::count_bytes); // The arguments are a u8.
            NodeBuilder::with_builtin(config).accelerator(count)
        })
    }
}
