//! Who may read a new output: nobody who cannot read all that it came from.

use std::fs::{self, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use hdl_files::Draft;
use hdl_files::inputs::Inputs;
use rustix::fs::{XattrFlags, getxattr, removexattr, setxattr};

const ACL: &str = "system.posix_acl_access";
const MAX_XATTR_BYTES: usize = 1 << 16;
const OWNER: u32 = 0o700;
const GROUP: u32 = 0o070;
const OTHERS: u32 = 0o007;
const READ: u32 = 0o444;
const ENTER: u32 = 0o111;

/// A new file's usual permissions, less those of any class that one of `sources` keeps out.
pub fn permissions(draft: &Draft, sources: &Inputs) -> io::Result<Permissions> {
    // With an ACL, the group's bits stand for other people than the group.
    let group = Some(fs::metadata(draft.path())?.gid()).filter(|_| !has_acl(draft.path()));
    let admits = |path: &Path, it: &Metadata, right: u32| match has_acl(path) {
        true => OWNER,
        false => classes(it.mode() & right, Some(it.gid()) == group),
    };
    let allowed = sources.iter().map(|(path, source)| {
        // A folder that holds the output too keeps the same people from both.
        let real = path.canonicalize().unwrap_or_default();
        let folders = real.ancestors().skip(1).filter(|it| !draft.path().starts_with(it));
        let entrants =
            folders.flat_map(|it| fs::metadata(it).map(|found| admits(it, &found, ENTER)));
        entrants.fold(admits(path, source, READ), |readers, entrants| readers & entrants)
    });
    let usual = draft.usual_permissions().mode();
    Ok(Permissions::from_mode(allowed.fold(usual, |mode, allowed| mode & allowed)))
}

/// The output's classes all of whose members have a right, of which a source has these `bits`.
fn classes(bits: u32, is_same_group: bool) -> u32 {
    match (bits & GROUP != 0, bits & OTHERS != 0) {
        (true, true) => OWNER | GROUP | OTHERS,
        (true, false) if is_same_group => OWNER | GROUP,
        _ => OWNER,
    }
}

fn has_acl(path: &Path) -> bool {
    getxattr(path, ACL, &mut [0_u8; 0]).is_ok()
}

/// Gives `new` the ACL of `old`, or none. Without it, the ACL's mask would become the group's rights.
pub fn copy_acl(old: &Path, new: &Path) -> io::Result<()> {
    let mut acl = vec![0; MAX_XATTR_BYTES];
    match getxattr(old, ACL, &mut acl[..]) {
        Ok(length) => Ok(setxattr(new, ACL, &acl[..length], XattrFlags::empty())?),
        Err(_) if has_acl(new) => Ok(removexattr(new, ACL)?),
        Err(_) => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replacement_has_the_acl_of_the_file_that_it_replaces() {
        let [old, new] = [(); 2].map(|()| tempfile::NamedTempFile::new().unwrap());
        // Version 2, and then tag, rights and user for the owner, one user, the group, the mask and others.
        let entries: [(u16, u16, u32); 5] =
            [(1, 6, !0), (2, 4, 0), (4, 0, !0), (16, 4, !0), (32, 0, !0)];
        let mut acl = 2_u32.to_le_bytes().to_vec();
        for (tag, rights, user) in entries {
            acl.extend(
                [&tag.to_le_bytes()[..], &rights.to_le_bytes(), &user.to_le_bytes()].concat(),
            );
        }
        let is_supported = setxattr(old.path(), ACL, &acl, XattrFlags::empty()).is_ok();
        copy_acl(old.path(), new.path()).unwrap();
        assert_eq!(has_acl(new.path()), is_supported);

        let plain = tempfile::NamedTempFile::new().unwrap();
        copy_acl(plain.path(), new.path()).unwrap();
        assert!(!has_acl(new.path()));
    }

    #[test]
    fn a_group_s_right_passes_only_to_the_same_group() {
        for (mode, same, other) in [
            (0o644, 0o777, 0o777),
            (0o640, 0o770, 0o700),
            (0o604, 0o700, 0o700),
            (0o622, 0o700, 0o700),
        ] {
            assert_eq!([true, false].map(|it| classes(mode & READ, it)), [same, other], "{mode:o}");
        }
    }
}
