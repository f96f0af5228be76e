//! Shows panes' images by the kitty graphics protocol.

use std::collections::HashMap;
use std::fmt::Write;

use zynk_protocol::graphics::{Image, Picture};

use crate::tui::app::App;

/// What the user's terminal holds.
#[derive(Default)]
pub(super) struct Hung {
    /// Its id for each image.
    images: HashMap<u64, u32>,
    made: u32,
    pictures: Vec<Picture>,
}

fn transmit(image: &Image, id: u32, out: &mut String) {
    let (Image { format, width, height, .. }, count) = (image, image.data.len().div_ceil(3072));
    let mut keys = format!("a=t,i={id},f={format},s={width},v={height},{}", if image.zlib { "o=z," } else { "" });
    for (index, chunk) in image.data.chunks(3072).enumerate() {
        let _ = write!(
            out,
            "\x1b_G{}q=2,m={};{}\x1b\\",
            std::mem::take(&mut keys),
            u8::from(index + 1 < count),
            data_encoding::BASE64.encode(chunk)
        );
    }
}

impl App {
    /// Each by its place on the whole screen. An image would hide what lies above its pane, so it gives way.
    fn pictures(&self) -> Vec<Picture> {
        let on_top = self.view.shown.iter().rposition(|shown| shown.placed.floating).unwrap_or(0);
        let is_free = self.config.node.experimental.kitty_graphics && !self.is_modal();
        let panes = self
            .view
            .shown
            .iter()
            .skip(on_top)
            .filter(|_| is_free)
            .filter_map(|shown| Some((self.screens.get(&shown.terminal)?, shown.placed.terminal)));
        let placed = panes.flat_map(|(screen, area)| {
            let arrived = screen.pictures.iter().filter(|picture| screen.images.contains_key(&picture.image));
            let clipped =
                arrived.filter_map(move |picture| picture.clipped(screen.top_in(area), area.width, area.height));
            clipped.map(move |own| Picture {
                col: own.col + i64::from(area.x),
                row: own.row + i64::from(area.y),
                ..own
            })
        });
        placed.collect()
    }

    /// `cleared` says that the screen has just been erased, and its images with it.
    pub(super) fn paint_pictures(&mut self, cleared: bool, out: &mut String) {
        let (pictures, hung) = (self.pictures(), &mut self.view.hung);
        if pictures == hung.pictures && (!cleared || pictures.is_empty()) {
            return;
        }
        out.push_str("\x1b7\x1b_Ga=d,d=a,q=2\x1b\\");
        for (_, id) in
            hung.images.extract_if(|image, _| cleared || pictures.iter().all(|picture| picture.image != *image))
        {
            let _ = write!(out, "\x1b_Ga=d,d=I,i={id},q=2\x1b\\");
        }
        for Picture { image, part: [x, y, width, height], col, row, cols, rows, z, .. } in &pictures {
            let id = hung.images.entry(*image).or_insert_with(|| {
                hung.made = hung.made % u32::MAX + 1;
                self.screens
                    .values()
                    .find_map(|screen| screen.images.get(image))
                    .inspect(|image| transmit(image, hung.made, out));
                hung.made
            });
            let _ = write!(
                out,
                "\x1b[{};{}H\x1b_Ga=p,i={id},x={x},y={y},w={width},h={height},c={cols},r={rows},z={z},C=1,q=2\x1b\\",
                row + 1,
                col + 1
            );
        }
        out.push_str("\x1b8");
        hung.pictures = pictures;
    }
}
