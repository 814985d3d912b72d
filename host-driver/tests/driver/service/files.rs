//! The agent's folder and tenants' credentials.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::thread;

use dpu_agent::service::{Store, StoreError, Tenant};
use dpu_protocol::session::Credentials;
use tempfile::TempDir;

use super::rig::Rig;
use crate::mock_node::host_halves;

#[test]
fn concurrent_commands_lose_nothing_and_readers_see_whole_files() {
    let folder = TempDir::new().unwrap();
    let (store, folder) = (
        &Store::open(&folder.path().join("state"), host_halves().quotas()).unwrap(),
        folder.path(),
    );
    let winners: usize = thread::scope(|scope| {
        let work = |number| {
            scope.spawn(move || {
                let name = format!("tenant-{number}");
                store.create(Tenant::new(&name), &folder.join(&name)).unwrap();
                assert!(store.tenants().unwrap().iter().any(|tenant| tenant.name == name));
                store.revoke(&name).unwrap();
                store.create(Tenant::new("same"), &folder.join(format!("same-{number}"))).is_ok()
            })
        };
        let threads: Vec<_> = (0..8).map(work).collect();
        threads.into_iter().map(|thread| usize::from(thread.join().unwrap())).sum()
    });
    let tenants = store.tenants().unwrap();
    assert_eq!((winners, tenants.len()), (1, 9));
    assert_eq!(tenants.iter().filter(|tenant| tenant.revoked).count(), 8);
    let entries = [folder, &folder.join("state")].map(|it| fs::read_dir(it).unwrap());
    let modes = entries.into_iter().flatten().map(|it| it.unwrap().metadata().unwrap());
    assert_eq!(modes.map(|it| it.permissions().mode() & 0o077).collect::<Vec<_>>(), [0; 14]);
}

#[test]
fn a_refused_command_changes_nothing() {
    let rig = Rig::start(|_| ());
    let old = rig.create(Tenant::new("alice"));
    let (before, new) = (fs::read(rig.path("alice")).unwrap(), rig.path("new"));
    let create = |name, path| rig.store.create(Tenant::new(name), path);
    assert!(matches!(create("Alice", &new), Err(StoreError::Exists(_))));
    for name in ["", "../x", "a\"b", "a\nb", "-a", &"a".repeat(65)] {
        assert!(matches!(rig.store.create(Tenant::new(name), &new), Err(StoreError::BadName(_))));
    }
    assert!(rig.store.create(Tenant::new("bob"), &rig.path("alice")).is_err());
    assert!(matches!(rig.store.revoke("bob"), Err(StoreError::Unknown(_))));
    assert_eq!((fs::read(rig.path("alice")).unwrap(), new.exists()), (before, false));
    assert_eq!(rig.store.tenants().unwrap().len(), 1);

    rig.store.revoke("alice").unwrap();
    create("alice", &new).unwrap();
    assert!(rig.open(&old).is_err() && rig.open(&Credentials::load(&new).unwrap()).is_ok());
}

#[test]
fn a_later_version_and_a_folder_that_others_can_write_are_refused() {
    let folder = TempDir::new().unwrap();
    let state = folder.path().join("state");
    let (store, list) =
        (Store::open(&state, host_halves().quotas()).unwrap(), state.join("tenants.json"));
    store.create(Tenant::new("alice"), &folder.path().join("alice")).unwrap();
    let later = fs::read_to_string(&list).unwrap().replace("\"version\": 1", "\"version\": 2");
    fs::write(&list, &later).unwrap();
    assert!(store.revoke("alice").unwrap_err().to_string().contains("it has version 2"));
    assert_eq!(fs::read_to_string(&list).unwrap(), later);
    fs::set_permissions(&state, Permissions::from_mode(0o770)).unwrap();
    assert!(
        Store::open(&state, host_halves().quotas())
            .unwrap_err()
            .to_string()
            .contains("others can write")
    );
}

#[test]
fn credentials_work_as_people_save_them_and_errors_quote_nothing() {
    let rig = Rig::start(|_| ());
    rig.create(Tenant::new("alice"));
    rig.create(Tenant::new("bob"));
    let [text, other] = ["alice", "bob"].map(|name| fs::read_to_string(rig.path(name)).unwrap());
    let load = |text: &str| {
        fs::write(rig.path("copy"), text).unwrap();
        Credentials::load(rig.path("copy"))
    };
    let padded = format!("\n{}\n\n", text.replace('\n', "  \n"));
    for saved in [&format!("\u{feff}{}", text.replace('\n', "\r\n")), text.trim_end(), &padded] {
        rig.open(&load(saved).unwrap()).unwrap();
    }
    let [key, other_key] = [&text, &other].map(|text| text.lines().nth(2).unwrap());
    for (broken, cause) in [
        (text.replacen(" 1", " 2", 1), "only version 1"),
        (text.replace(key, other_key), "not of its private key"),
        (text.replace(key, &key[4..]), "private key"),
        (text[..text.len() - 40].into(), "lacks the agent's certificate"),
        (text.repeat(100), "over 16384 bytes"),
        (String::new(), "does not begin with"),
    ] {
        let error = load(&broken).unwrap_err().to_string();
        assert!(error.contains(cause) && !error.contains(&key[30..]), "{error}");
    }
}
