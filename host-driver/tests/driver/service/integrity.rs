//! The library integrity monitor.

use std::fs;

use dpu_agent::service::{SigningKey, Tenant};
use dpu_client_core::ControlError;
use dpu_client_core::connection::Session;
use dpu_protocol::Reason;
use dpu_protocol::session::manifest::{
    Attestation, IntegrityError, Manifest, Signer, running_file,
};

use super::rig::{PATIENCE, Rig};

#[test]
fn the_running_code_is_found_in_its_file() {
    assert_eq!(running_file().unwrap(), std::env::current_exe().unwrap());
    assert_eq!(Attestation::of_running_code().unwrap(), None);
}

#[test]
fn an_agent_that_requires_a_manifest_takes_only_the_signed_library() {
    let key = SigningKey::generate();
    let rig = Rig::start(|options| options.signers = vec![key.signer()]);
    let (credentials, library) = (rig.create(Tenant::new("alice")), rig.path("libdpu.so"));
    let (bytes, manifest) = (vec![0x5a; 200_000], Manifest::path_for(&library));
    let refusal = |library| match Session::open_as(&rig.address, &credentials, library, PATIENCE) {
        Ok(_) => None,
        Err(ControlError::Refused(it)) if it.reason == Reason::Integrity => Some(it.message),
        Err(other) => panic!("{other}"),
    };
    let measured = || refusal(Some(Attestation::of(&library, &manifest).unwrap()));
    fs::write(&library, &bytes).unwrap();
    let signed = key.sign(&library).unwrap();
    fs::write(&manifest, signed.to_json()).unwrap();
    assert_eq!(measured(), None);
    assert_eq!(refusal(None), Some(IntegrityError::Missing.to_string()));

    for place in [0, 65_536, bytes.len() - 1] {
        let mut changed = bytes.clone();
        changed[place] ^= 1;
        fs::write(&library, changed).unwrap();
        assert_eq!(measured(), Some(IntegrityError::Changed.to_string()));
    }
    let mut other = SigningKey::generate().sign(&library).unwrap();
    fs::write(&manifest, other.to_json()).unwrap();
    assert_eq!(measured(), Some(IntegrityError::Stranger.to_string()));
    other.signer = signed.signer;
    fs::write(&manifest, other.to_json()).unwrap();
    assert_eq!(measured(), Some(IntegrityError::Forged.to_string()));
}

#[test]
fn openssl_reads_the_keys_and_verifies_the_signature() {
    let folder = tempfile::TempDir::new().unwrap();
    let path = |name| folder.path().join(name);
    let openssl = |arguments: &str| {
        let mut command = std::process::Command::new("openssl");
        let output = command.args(arguments.split(' ')).current_dir(&folder).output().unwrap();
        assert!(output.status.success(), "{arguments}: {output:?}");
        output.stdout
    };
    SigningKey::generate().save(&path("key"), &path("half")).unwrap();
    let key = SigningKey::load(&path("key")).unwrap();
    openssl("pkey -in key -pubout -out public");
    assert_eq!(Signer::load(&path("public")).unwrap(), key.signer());

    fs::write(path("library"), "code").unwrap();
    let manifest = serde_json::to_value(key.sign(&path("library")).unwrap()).unwrap();
    let signature = hex::decode(manifest["signature"].as_str().unwrap()).unwrap();
    let signed = [b"dpu-manifest 1\n".to_vec(), openssl("dgst -sha256 -binary library")].concat();
    for (name, bytes) in [("signature", signature), ("signed", signed)] {
        fs::write(path(name), bytes).unwrap();
    }
    openssl("pkeyutl -verify -pubin -inkey half -rawin -in signed -sigfile signature");
}
