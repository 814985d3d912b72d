//! Regions in the guest's memory, which the node reaches through Linux's own RoCE.

use crate::client::{CREDENTIALS, NODE, Tenancy, dpu};

fn open() -> Option<Tenancy> {
    Tenancy::open(&["--config", concat!(env!("CARGO_MANIFEST_DIR"), "/examples/regions.toml")])
}

/// Starts a process that exports a region. `/tmp/owner` has its id.
fn export(tenancy: &mut Tenancy, words: &str) {
    let export = dpu(&format!("region export {words}"));
    let guest = tenancy.lab.guest();
    guest.run(&format!(": >/tmp/said; {export} >/tmp/said 2>&1 & echo $! >/tmp/owner"));
    guest.run("sh -c 'until test -s /tmp/said; do sleep 0.1; done; cat /tmp/said; grep -q exported /tmp/said'");
}

/// Bytes for the shell's `printf`.
fn octal(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("\\{byte:o}")).collect()
}

#[test]
fn a_lookup_is_answered_while_the_owners_process_is_stopped() {
    let Some(mut tenancy) = open() else { return };
    // The second of two buckets has the key 7, and a value of 3000 bytes at 40.
    let buckets = [0, 0, 0, 0, 7, 0, 40, 3000].map(u32::to_le_bytes).concat();
    tenancy.lab.guest().run(&format!(
        "printf '{}' | cat - /bin/plain | head -c 4096 >/tmp/table",
        octal(&buckets)
    ));
    export(&mut tenancy, "table --input /tmp/table --rights rwa");
    let guest = tenancy.lab.guest();
    guest.run(&dpu("program load hash /bin/hash.o"));
    guest.run(&dpu("program load count /bin/count.o"));
    guest.run("kill -STOP $(cat /tmp/owner)");
    guest.run(&dpu("program run hash u64:7 region:table u32:0 u32:16 -o /tmp/out"));
    guest.run("tail -c +41 /tmp/table | head -c 3000 | cmp - /tmp/out");
    guest.run(&dpu("program run count u64:5 region:table u32:0 -o /tmp/out"));
    assert!(
        guest
            .run(&dpu("program run count u64:5 region:table u32:0 --json"))
            .contains("0500000000000000")
    );
    assert!(guest.run("grep State /proc/$(cat /tmp/owner)/status").contains("stopped"));
    guest.run("kill -KILL $(cat /tmp/owner)");
    tenancy.lab.close().assert_zero(&["rx_access_errors"]);
}

#[test]
#[ignore = "the guest's kernel is emulated"]
fn a_file_system_on_the_examples_disk_keeps_its_files() {
    let Some(mut tenancy) = open() else { return };
    export(&mut tenancy, "disk --size 4MiB");
    let guest = tenancy.lab.guest();
    guest.run("sh -c 'for module in $(cat /modules/spare /modules/disk); do insmod /modules/$module.ko; done; true'");
    let attach = format!(
        "rm -f /tmp/nbd; DPU_NODE={NODE} DPU_CREDENTIALS={CREDENTIALS} disk disk /tmp/nbd & echo $! >/tmp/server; \
         sh -c 'until test -e /tmp/nbd; do sleep 0.1; done'; /sbin/nbd-client -unix /tmp/nbd /dev/nbd0"
    );
    let detach = "umount /tmp/mnt && /sbin/nbd-client -d /dev/nbd0 && kill $(cat /tmp/server)";
    let mount = "mkdir -p /tmp/mnt && mount -t ext4 /dev/nbd0 /tmp/mnt";
    guest.run(&attach);
    guest.run(&format!("mke2fs /dev/nbd0 && {mount}"));
    guest.run(&format!(
        "mkdir /tmp/mnt/folder && cp /bin/plain /bin/hash.o /tmp/mnt/folder && {detach}"
    ));
    // Only the region has the files now.
    guest.run(&attach);
    guest.run(&format!(
        "{mount} && cmp /bin/plain /tmp/mnt/folder/plain && cmp /bin/hash.o /tmp/mnt/folder/hash.o"
    ));
    guest.run(&format!("{detach} $(cat /tmp/owner)"));
    tenancy.lab.close().assert_zero(&["rx_access_errors"]);
}
