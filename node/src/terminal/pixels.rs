//! Images as a node holds them: checked against their stated size, and within one budget.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use zynk_protocol::graphics::Image;
use zynk_protocol::ids::TerminalId;
use zynk_protocol::image::MAX_FILE;

/// For all panes together.
const BUDGET: usize = 256 << 20;

static SPENT: AtomicUsize = AtomicUsize::new(0);

/// A share of the budget.
#[derive(Default)]
pub(super) struct Share(usize);

impl Share {
    pub(super) fn grow(&mut self, bytes: usize) -> Result<(), &'static str> {
        self.0 += bytes;
        let fits = SPENT.fetch_add(bytes, Ordering::Relaxed) + bytes <= BUDGET && self.0 <= MAX_FILE;
        fits.then_some(()).ok_or("ENOSPC:an image may have 16 MiB, and those of a node 256 MiB")
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        SPENT.fetch_sub(self.0, Ordering::Relaxed);
    }
}

pub(super) fn image(
    format: u32,
    zlib: bool,
    (width, height): (u32, u32),
    data: Vec<u8>,
) -> Result<Arc<Image>, &'static str> {
    let is_whole =
        format == 100 || zlib || u128::from(width) * u128::from(height) * u128::from(format / 8) == data.len() as u128;
    let is_fit = [24, 32, 100].contains(&format) && width > 0 && height > 0 && !data.is_empty() && is_whole;
    is_fit
        .then(|| Image { id: TerminalId::random().0, format, zlib, width, height, data }.into())
        .ok_or("EINVAL:the data does not fit the format and the size")
}
