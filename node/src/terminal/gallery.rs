//! A pane's images: layers that scripts set, and what its program draws.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use zynk_protocol::graphics::{Graphics, Image, ImageHeader, Picture, Pixels};

use zynk_protocol::screen::Size;
use zynk_protocol::{Error, Result};

use super::kitty::{Drawing, Easel};
use super::pixels::{Share, image};

pub(crate) const MAX_LAYERS: usize = 16;

#[derive(Default)]
pub(crate) struct Gallery {
    enabled: bool,
    /// A stream owns the layers.
    pub(crate) streaming: bool,
    layers: BTreeMap<String, (Picture, Arc<Image>, Share)>,
    pub(super) drawing: Drawing,
}

/// What one client has been sent.
#[derive(Default)]
pub(super) struct Sent {
    pictures: Vec<Picture>,
    images: BTreeSet<u64>,
}

impl Gallery {
    pub(crate) fn set_enabled(&mut self, enabled: bool) {
        if self.enabled != enabled {
            *self = Self { enabled, ..Self::default() };
        }
    }

    pub(crate) fn clear_layer(&mut self, name: Option<&str>) {
        self.layers.retain(|own, _| name.is_some_and(|name| name != own));
    }

    pub(crate) fn set_layer(
        &mut self,
        name: String,
        z: i32,
        header: ImageHeader,
        mut data: Vec<u8>,
        size: Size,
    ) -> Result<()> {
        if header.format == Pixels::Bgra {
            data.as_chunks_mut::<4>().0.iter_mut().for_each(|pixel| pixel.swap(0, 2));
        }
        let (mut share, place) = (Share::default(), header.placement.unwrap_or_default());
        let format = [(Pixels::Png, 100), (Pixels::Rgb, 24)]
            .into_iter()
            .find(|(own, _)| *own == header.format)
            .map_or(32, |(_, number)| number);
        let made = match self.layers.len() < MAX_LAYERS || self.layers.contains_key(&name) {
            true => share
                .grow(data.len())
                .and_then(|()| image(format, false, (header.image_width, header.image_height), data)),
            false => Err("ENOSPC:a pane has at most 16 layers"),
        };
        let image = made.map_err(|fault| Error::new("invalid_image", fault.split_once(':').unwrap_or_default().1))?;
        let [cols, rows] = [(place.grid_cols, size.cols), (place.grid_rows, size.rows)]
            .map(|(asked, whole)| if asked == 0 { whole } else { asked });
        let (part, col, row) =
            ([0, 0, image.width, image.height], place.viewport_col.into(), place.viewport_row.into());
        self.layers
            .insert(name, (Picture { image: image.id, part, scrolls: false, col, row, cols, rows, z }, image, share));
        Ok(())
    }

    /// See [`Drawing::take`].
    pub(super) fn take(&mut self, body: &[u8], easel: &Easel) -> Option<(Option<String>, String)> {
        self.drawing.take(str::from_utf8(body).ok().filter(|_| self.enabled)?, easel)
    }

    pub(super) fn changes_for(&self, sent: &mut Sent, alternate: bool) -> Option<Graphics> {
        let drawn = self.drawing.pictures(alternate);
        let pictures: Vec<_> = drawn.chain(self.layers.values().map(|(picture, ..)| *picture)).collect();
        let is_shown = |id: &u64| pictures.iter().any(|picture| picture.image == *id);
        sent.images.retain(is_shown);
        let mut all = self.drawing.images().chain(self.layers.values().map(|(_, image, _)| image));
        let image = all.find(|image| is_shown(&image.id) && sent.images.insert(image.id)).cloned();
        (image.is_some() || sent.pictures != pictures).then(|| {
            sent.pictures.clone_from(&pictures);
            Graphics { pictures, image }
        })
    }
}

#[cfg(test)]
mod tests {
    use zynk_protocol::screen::Point;

    use super::*;

    const EASEL: Easel = Easel { cursor: Point { row: 5, col: 2 }, top: 4, alternate: false, cell: (1, 1) };

    #[test]
    fn chunks_make_one_picture_and_files_are_refused() {
        let mut gallery = Gallery::default();
        assert_eq!(gallery.take(b"a=q,i=1,s=1,v=1,f=24;AAAA", &EASEL), None);
        gallery.set_enabled(true);
        assert_eq!(gallery.take(b"a=T,i=7,s=1,v=2,f=24,m=1;AAAA", &EASEL), None);
        assert_eq!(gallery.take(b"m=0;AQID", &EASEL), Some((Some("\x1b_Gi=7;OK\x1b\\".into()), "\x1bD\x1b[1C".into())));
        let (mut sent, refused) = (Sent::default(), gallery.take(b"a=T,i=8,t=f,f=100;L2V0Yy9wYXNzd2Q=", &EASEL));
        assert!(refused.and_then(|(answer, _)| answer).is_some_and(|answer| answer.contains("EINVAL")));
        let first = gallery.changes_for(&mut sent, false).expect("a picture");
        assert_eq!(
            (first.pictures.len(), first.image.map(|image| image.data.clone())),
            (1, Some(vec![0, 0, 0, 1, 2, 3]))
        );
        assert_eq!(gallery.changes_for(&mut sent, false), None);
        gallery.take(b"a=d,d=I,i=7", &EASEL);
        assert_eq!(gallery.changes_for(&mut sent, false), Some(Graphics { pictures: Vec::new(), image: None }));
    }

    #[test]
    fn an_answer_names_the_number_and_the_placement_and_a_deletion_ends_an_upload() {
        let mut gallery = Gallery { enabled: true, ..Gallery::default() };
        let mut answer = |body: &[u8]| gallery.take(body, &EASEL).and_then(|(answer, _)| answer).unwrap_or_default();
        assert_eq!([answer(b"a=T,i=1,s=9,v=9,m=1;AAAA"), answer(b"a=d")], [""; 2]);
        assert_eq!(answer(b"I=5,s=1,v=1,f=24;AAAA"), "\x1b_Gi=2147483648,I=5;OK\x1b\\");
        assert_eq!(answer(b"a=p,I=5,p=3"), "\x1b_Gi=2147483648,I=5,p=3;OK\x1b\\");
        assert!(answer(b"a=d,d=N,I=5").is_empty() && answer(b"a=p,I=5").contains("ENOENT"));
    }

    #[test]
    fn each_kind_of_deletion_takes_only_what_it_names() {
        // Each picture is known by its z: one that has scrolled away, one without an id, and one with both ids.
        let left_by = |deletion: &str| {
            let mut gallery = Gallery { enabled: true, ..Gallery::default() };
            for (keys, row, col) in [("i=1,z=1", 0, 0), ("z=2", 4, 0), ("i=3,p=9,z=3", 5, 2)] {
                gallery.take(
                    format!("a=T,{keys},s=1,v=1,f=24;AAAA").as_bytes(),
                    &Easel { cursor: Point { row, col }, ..EASEL },
                );
            }
            gallery.take(format!("a=d,{deletion}").as_bytes(), &EASEL);
            (
                gallery.drawing.pictures(false).map(|picture| picture.z.to_string()).collect::<String>(),
                gallery.drawing.images().count(),
            )
        };
        for (deletion, pictures, images) in [
            ("d=a", "1", 3),
            ("d=A", "1", 1),
            ("d=N,I=7", "123", 3),
            ("d=I,i=3,p=8", "123", 3),
            ("d=I,i=3,p=9", "12", 2),
            ("d=r,x=0,y=2", "23", 3),
            ("d=C", "12", 2),
            ("d=p,x=1,y=1", "13", 3),
            ("d=q,x=1,y=1,z=3", "123", 3),
            ("d=x,x=3", "12", 3),
            ("d=Y,y=1", "13", 2),
            ("d=z,z=1", "23", 3),
        ] {
            assert_eq!(left_by(deletion), (pictures.to_owned(), images), "{deletion}");
        }
    }

    #[test]
    fn what_cannot_be_done_is_refused_and_a_later_chunk_may_silence_the_answer() {
        let mut gallery = Gallery { enabled: true, ..Gallery::default() };
        let mut answer =
            |body: &str| gallery.take(body.as_bytes(), &EASEL).and_then(|(answer, _)| answer).unwrap_or_default();
        for keys in ["f=24,I=2", "f=24,P=5", "f=100,o=z"] {
            assert!(answer(&format!("a=T,i=1,s=1,v=1,{keys};AAAA")).contains("EINVAL"), "{keys}");
        }
        assert_eq!([answer("i=1,s=1,v=1,f=24,m=1;AAAA"), answer("m=0,q=1;")], [""; 2]);
        assert!(answer("a=p,i=1").contains("OK"));
    }

    proptest::proptest! {
        #[test]
        fn no_command_makes_it_panic(commands in proptest::collection::vec("(a=[tTpd],)?([isvfxywhcrzmp]=(0|1|24|65535|4294967295|-1),){0,8};(AAAA){0,2}", 1..8)) {
            let mut gallery = Gallery::default();
            gallery.set_enabled(true);
            commands.iter().for_each(|command| drop(gallery.take(command.as_bytes(), &EASEL)));
            let pictures = gallery.changes_for(&mut Sent::default(), false).into_iter().flat_map(|all| all.pictures);
            proptest::prop_assert!(pictures.filter_map(|own| own.clipped(0, 80, 24)).all(|own| own.col + i64::from(own.cols) <= 80));
        }
    }
}
