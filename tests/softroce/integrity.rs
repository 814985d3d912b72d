//! The library integrity monitor, on the real `dpu` program and the real shared library.

use std::fs;

use dpu_agent::service::SigningKey;
use tempfile::TempDir;

use crate::client::{CREDENTIALS, NODE, TIMEOUT_SECONDS, Tenancy};

#[test]
fn one_changed_byte_of_the_program_or_the_shared_library_is_refused() {
    let (folder, key) = (TempDir::new().unwrap(), SigningKey::generate());
    let [private, public] = ["key", "key.pub"].map(|name| folder.path().join(name));
    key.save(&private, &public).unwrap();
    let flags = ["--require-manifest", public.to_str().unwrap()];
    let Some(mut tenancy) = Tenancy::open(&flags) else { return };
    let digits = hex::encode(fs::read(private).unwrap());
    let run = |tenancy: &mut Tenancy, command: &str| tenancy.lab.guest().run(command);
    run(&mut tenancy, &format!("mkdir /tmp/own && echo {digits} | xxd -r -p >/tmp/own/key"));
    run(&mut tenancy, "cp /bin/dpu /bin/encrypt /bin/libdpu_client.so /tmp/own");

    let zeros = "00".repeat(16);
    let example = format!("/tmp/own/encrypt {NODE} {CREDENTIALS} {zeros} {zeros} </dev/null");
    let program = format!(
        "/tmp/own/dpu bench aes --size 64 --requests 1 --node {NODE} --credentials {CREDENTIALS} \
         --timeout {TIMEOUT_SECONDS}"
    );
    for (file, client) in [("/tmp/own/libdpu_client.so", example), ("/tmp/own/dpu", program)] {
        tenancy.refuses(&client, "the client's library has none");
        run(&mut tenancy, &format!("dpu manifest sign --key /tmp/own/key {file}"));
        run(&mut tenancy, &client);
        // The last byte is of a section header, which no loader reads.
        let last = format!("$(($(wc -c <{file}) - 1))");
        run(&mut tenancy, &format!("printf x | dd of={file} bs=1 seek={last} conv=notrunc"));
        tenancy.refuses(&client, "the library differs");
    }
    run(&mut tenancy, "rm -r /tmp/own");
    assert_eq!(tenancy.lab.close().get("requests"), 1);
}
