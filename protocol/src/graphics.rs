//! Images in a pane, as they travel to a client.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::shapes::objects;
use crate::words;

words! {
    Pixels {
        Png = "png",
        Rgb = "rgb",
        Rgba = "rgba",
        Bgra = "bgra",
    }
}

objects! {
    /// In cells of the pane. A zero length takes the pane's.
    #[derive(Default)]
    #[serde(default)]
    pub struct Placement {
        pub viewport_col: i32,
        pub viewport_row: i32,
        pub grid_cols: u16,
        pub grid_rows: u16,
    }

    pub struct ImageHeader {
        pub format: Pixels,
        pub image_width: u32,
        pub image_height: u32,
        pub placement: Option<Placement>,
        /// In a stream, this many bytes follow the header's line.
        pub data_length: Option<usize>,
    }
}

/// It is passed on, and never decoded.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Image {
    /// No other image of its node has it.
    pub id: u64,
    /// As the kitty protocol numbers them: 24, 32, or 100 for PNG.
    pub format: u32,
    pub zlib: bool,
    pub width: u32,
    pub height: u32,
    pub data: Vec<u8>,
}

/// A part of an image, stretched over cells.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Picture {
    pub image: u64,
    /// Left, top, width and height, in pixels.
    pub part: [u32; 4],
    /// Whether `row` is a row's number, and so moves with the text, rather than a place on the screen.
    pub scrolls: bool,
    pub col: i64,
    pub row: i64,
    pub cols: u16,
    pub rows: u16,
    pub z: i32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Graphics {
    pub pictures: Vec<Picture>,
    /// One of their images that the client lacks. The next frame brings the next.
    pub image: Option<Arc<Image>>,
}

impl Picture {
    /// What of it lies in a window of this size, whose top row has the number `top`.
    pub fn clipped(self, top: u64, cols: u16, rows: u16) -> Option<Self> {
        let cut = |start: i64, cells: u16, room: u16, from: u32, pixels: u32| {
            let (first, end) = (start.max(0), start.saturating_add(cells.into()).min(room.into()));
            let pixel = |cell: i64| (i64::from(pixels) * (cell - start) / i64::from(cells)) as u32;
            (first < end).then(|| {
                (first, (end - first) as u16, from.saturating_add(pixel(first)), (pixel(end) - pixel(first)).max(1))
            })
        };
        let (col, cols, x, width) = cut(self.col, self.cols, cols, self.part[0], self.part[2])?;
        let (row, rows, y, height) = cut(
            self.row.saturating_sub_unsigned(if self.scrolls { top } else { 0 }),
            self.rows,
            rows,
            self.part[1],
            self.part[3],
        )?;
        Some(Self { part: [x, y, width, height], scrolls: false, col, row, cols, rows, ..self })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_picture_is_cut_at_each_edge_and_its_pixels_with_it() {
        let picture =
            Picture { image: 1, part: [0, 0, 100, 40], scrolls: true, col: 75, row: 9, cols: 10, rows: 4, z: 0 };
        assert_eq!(
            picture.clipped(10, 80, 24),
            Some(Picture { part: [0, 10, 50, 30], scrolls: false, row: 0, cols: 5, rows: 3, ..picture })
        );
        assert_eq!(picture.clipped(13, 80, 24), None);
    }
}
