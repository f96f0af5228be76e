//! Reads what users and their programs provide, never past a limit, and replaces files whole.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

/// The most that a config file, a kind of agent or a list of keys may have.
pub const MAX_SETTINGS: usize = 1 << 20;

pub fn take(source: impl Read, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match source.take(limit as u64 + 1).read_to_end(&mut bytes)? > limit {
        true => Err(io::Error::new(ErrorKind::FileTooLarge, format!("it has more than {} KiB", limit >> 10))),
        false => Ok(bytes),
    }
}

/// Any file that the user names, which may be a pipe.
pub fn named(path: impl AsRef<Path>, limit: usize) -> io::Result<Vec<u8>> {
    take(File::open(path)?, limit)
}

/// Only a regular file, since opening a pipe can wait for ever.
pub fn regular(path: impl AsRef<Path>, limit: usize) -> io::Result<Vec<u8>> {
    if path.as_ref().metadata()?.is_file() {
        named(path, limit)
    } else {
        Err(io::Error::other("it is not a regular file"))
    }
}

pub fn utf8(bytes: Vec<u8>) -> io::Result<String> {
    String::from_utf8(bytes)
        .map_err(|cause| io::Error::new(ErrorKind::InvalidData, format!("it is not UTF-8 text: {cause}")))
}

/// A crash leaves the old content or the new. Without a mode, the file gets the user's usual one.
pub fn replace(path: &Path, content: &[u8], mode: Option<u32>) -> io::Result<()> {
    let draft = path.with_added_extension("zynk-draft");
    let mut file = claim(&draft, mode.unwrap_or(0o666))?;
    let mut write = || {
        file.set_len(0)?;
        mode.map_or(Ok(()), |mode| file.set_permissions(Permissions::from_mode(mode)))?;
        file.write_all(content)?;
        file.sync_all()?;
        fs::rename(&draft, path)
    };
    write().inspect_err(|_| drop(fs::remove_file(&draft)))?;
    File::open(std::path::absolute(path)?.parent().unwrap_or(path))?.sync_all()
}

/// Waits for the draft to be ours alone. One that a crash left is used again.
fn claim(draft: &Path, mode: u32) -> io::Result<File> {
    loop {
        let file = File::options().write(true).create(true).truncate(false).mode(mode).open(draft)?;
        file.lock()?;
        // The writer before us may have made this very file the real one.
        let ours = file.metadata()?.ino();
        if draft.metadata().is_ok_and(|named| named.ino() == ours) {
            return Ok(file);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rival_writers_leave_a_whole_file_and_use_up_a_stale_draft() {
        let folder = tempfile::tempdir().expect("a folder");
        let path = &folder.path().join("state");
        fs::write(folder.path().join("state.zynk-draft"), [0; 9000]).expect("a draft");
        std::thread::scope(|scope| {
            for writer in 1..=4 {
                scope.spawn(move || {
                    for _ in 0..20 {
                        replace(path, &vec![writer; usize::from(writer) * 1000], Some(0o600)).expect("a save");
                        let read = fs::read(path).expect("the file");
                        assert_eq!(read, vec![read[0]; usize::from(read[0]) * 1000]);
                    }
                });
            }
        });
        assert_eq!(fs::read_dir(folder.path()).expect("the folder").count(), 1);
    }
}
