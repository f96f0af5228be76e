//! Reads and changes files that belong to the user.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use zynk_protocol::files;

/// A file that does not exist is empty.
pub(crate) fn read(path: &Path) -> io::Result<String> {
    files::named(path, 64 << 20)
        .and_then(files::utf8)
        .or_else(|cause| if cause.kind() == ErrorKind::NotFound { Ok(String::new()) } else { Err(cause) })
}

/// Replaces a file of the user's in one step. A link stays a link, and the file keeps its mode.
pub(crate) fn save(path: &Path, content: impl AsRef<[u8]>) -> io::Result<()> {
    let real = path
        .canonicalize()
        .unwrap_or_else(|_| path.read_link().map_or(path.into(), |target| path.with_file_name(target)));
    real.parent().map_or(Ok(()), fs::create_dir_all)?;
    files::replace(&real, content.as_ref(), real.metadata().ok().map(|existing| existing.mode() & 0o7777))
}
