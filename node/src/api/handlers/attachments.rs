//! Files that come from another machine: pasted images and attachments. They are private, and deleted after a week.

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use zynk_protocol::calls::Reply;
use zynk_protocol::calls::message::FilePut;
use zynk_protocol::image::{self, MAX_FILE};
use zynk_protocol::{Error, Result, address};

use crate::api::context::Context;
use crate::files;

const KEPT_FOR: Duration = Duration::from_secs(7 * 86_400);
const MAX_TOTAL: u64 = 1 << 30;
const MAX_COUNT: usize = 10_000;

/// Deletes what is old. Returns how many files and bytes stay.
pub(crate) fn sweep(home: &Path) -> (usize, u64) {
    let kept = home.join("files").read_dir().into_iter().flatten().flatten().filter_map(|file| {
        let about = file.metadata().ok()?;
        let is_old = about.modified().ok()?.elapsed().is_ok_and(|age| age > KEPT_FOR);
        (!is_old || std::fs::remove_file(file.path()).is_err()).then_some(about.len())
    });
    kept.fold((0, 0), |(count, total), length| (count + 1, total + length))
}

/// Returns the file's path.
pub(crate) async fn save(cx: &Context, name: &str, bytes: Vec<u8>) -> Result<String> {
    if bytes.len() > MAX_FILE {
        return Err(
            Error::new("file_too_large", "a file may have at most 16 MiB").next("copy it with scp, and send its path")
        );
    }
    // The end of a long name says what kind of file it is.
    let name = address::name_from(&name[name.ceil_char_boundary(name.len().saturating_sub(60))..])
        .unwrap_or_else(|| "file".into());
    let (home, name) = (cx.node.home.dir.clone(), format!("{:08x}-{name}", fastrand::u32(..)));
    let write = move || {
        let (folder, (count, total)) = (home.join("files"), sweep(&home));
        if count >= MAX_COUNT || total + bytes.len() as u64 > MAX_TOTAL {
            return Err(Error::new("file_quota", "the node holds 1 GiB or 10,000 received files")
                .next(format!("delete some from {}", folder.display())));
        }
        let path = folder.join(name);
        let written = files::create_folder(&folder)
            .and_then(|()| files::private().create_new(true).open(&path)?.write_all(&bytes));
        written.map_err(files::failed(&path)).map(|()| path.to_string_lossy().into_owned())
    };
    tokio::task::spawn_blocking(write).await.map_err(Error::internal)?
}

pub(crate) async fn save_image(cx: &Context, bytes: Vec<u8>) -> Result<String> {
    let extension =
        image::extension(&bytes).ok_or_else(|| Error::new("invalid_image", "the pasted file is not an image"))?;
    save(cx, &format!("pasted.{extension}"), bytes).await
}

pub(crate) async fn put(cx: &Context, call: FilePut) -> Result<Reply> {
    super::sending::resolve(cx, &call.target).await?;
    let bytes = data_encoding::BASE64.decode(call.data_base64.as_bytes()).map_err(Error::invalid_params)?;
    save(cx, &call.name, bytes).await.map(|text| Reply::Text { text })
}
