//! Writes the node's own files so that a crash leaves the old content or the new, and nobody else can read either.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use zynk_protocol::Error;

pub(crate) fn create_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

pub(crate) fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.create(true).write(true).mode(0o600);
    options
}

pub(crate) fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    zynk_protocol::files::replace(path, content, Some(0o600))
}

/// The kernel drops the lock with its process, so a stale file never blocks a start.
pub(crate) fn lock(path: &Path) -> Result<File, Error> {
    let (mut file, host) = (private().open(path).map_err(failed(path))?, crate::os::host_name());
    let holder = || fs::read_to_string(path).ok().filter(|holder| !holder.is_empty() && *holder != host);
    match file.try_lock() {
        Ok(()) => {
            let _ = file.set_len(0).and_then(|()| file.write_all(host.as_bytes()));
            Ok(file)
        }
        Err(fs::TryLockError::WouldBlock) if let Some(holder) = holder() => Err(Error::new(
            "home_in_use",
            format!("a node on host {holder} is using {}, which both hosts share", path.display()),
        )
        .next("give each host a folder of its own: export ZYNK_HOME=~/.zynk/$(hostname)")),
        Err(fs::TryLockError::Error(cause)) => Err(failed(path)(cause)),
        Err(fs::TryLockError::WouldBlock) => {
            Err(Error::new("already_running", format!("another node holds {}", path.display()))
                .next("use that node, stop it with `zynk node stop`, or give this one a folder of its own"))
        }
    }
}

/// Names the file in an error about it.
pub(crate) fn failed(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| {
        Error::new("io_error", format!("cannot use {}: {cause}", path.display()))
            .next("check the path, its permissions and the free space, or set ZYNK_HOME to another folder")
    }
}
