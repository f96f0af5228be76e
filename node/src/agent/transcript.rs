//! Reads how much context an agent uses from the end of its transcript, which has one JSON object a line.

use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use serde_json::Value;
use zynk_protocol::kinds::ContextPointers;
use zynk_protocol::topology::ContextUse;

const TAIL: u64 = 256 << 10;

pub(crate) fn context_use(path: &Path, pointers: &ContextPointers) -> Option<ContextUse> {
    let length = path.metadata().ok().filter(std::fs::Metadata::is_file)?.len();
    let (mut file, mut tail) = (std::fs::File::open(path).ok()?, Vec::new());
    file.seek(SeekFrom::Start(length.saturating_sub(TAIL))).ok()?;
    file.take(TAIL).read_to_end(&mut tail).ok()?;
    tail.rsplit(|&byte| byte == b'\n').find_map(|line| {
        let line: Value = serde_json::from_slice(line).ok()?;
        let number = |pointer: &String| line.pointer(pointer)?.as_u64();
        let used = pointers.used.iter().filter_map(number).fold(0, u64::saturating_add);
        (used > 0).then(|| ContextUse { used, limit: pointers.limit.as_ref().and_then(number) })
    })
}
