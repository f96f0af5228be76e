//! What a pane's program draws by the kitty graphics protocol.
//!
//! Only images that come in the output itself are taken. The other media name files.

use std::collections::HashMap;
use std::sync::Arc;

use zynk_protocol::graphics::{Image, Picture};
use zynk_protocol::screen::Point;

use super::pixels::{Share, image};

const MAX_PICTURES: usize = 64;
const MISSING: &str = "ENOENT:there is no such image";

#[derive(Default)]
struct Command {
    keys: HashMap<u8, String>,
    data: Vec<u8>,
    share: Share,
    fault: Option<&'static str>,
}

impl Command {
    fn word(&self, key: u8) -> &str {
        self.keys.get(&key).map_or("", String::as_str)
    }

    fn number<T: std::str::FromStr + Default>(&self, key: u8) -> T {
        self.word(key).parse().unwrap_or_default()
    }

    fn image(&mut self) -> Result<Arc<Image>, &'static str> {
        let format = Some(self.number(b'f')).filter(|format| *format > 0).unwrap_or(32);
        let (data, zlib) = (std::mem::take(&mut self.data), self.word(b'o') == "z");
        let of_png =
            |at: usize| data.get(at..).and_then(<[u8]>::first_chunk).map_or(0, |bytes| u32::from_be_bytes(*bytes));
        let size = match format {
            100 if zlib => return Err("EINVAL:a PNG must not be compressed again"),
            100 => (of_png(16), of_png(20)),
            _ => (self.number(b's'), self.number(b'v')),
        };
        image(format, zlib, size, data)
    }
}

struct Drawn {
    /// The program's ids for the image and for this placement of it.
    ids: (u32, u32),
    alternate: bool,
    picture: Picture,
}

/// Where and on what a program draws.
pub(super) struct Easel {
    pub(super) cursor: Point,
    /// The number of the screen's top row.
    pub(super) top: u64,
    pub(super) alternate: bool,
    pub(super) cell: (u16, u16),
}

struct Stored {
    /// As the program knows it. Either may be zero.
    id: u32,
    number: u32,
    image: Arc<Image>,
    _share: Share,
}

#[derive(Default)]
pub(super) struct Drawing {
    /// The oldest first.
    images: Vec<Stored>,
    drawn: Vec<Drawn>,
    arriving: Option<Command>,
}

fn is_placed(drawn: &[Drawn], stored: &Stored) -> bool {
    drawn.iter().any(|own| own.picture.image == stored.image.id)
}

impl Drawing {
    pub(super) fn images(&self) -> impl Iterator<Item = &Arc<Image>> {
        self.images.iter().map(|stored| &stored.image)
    }

    pub(super) fn pictures(&self, alternate: bool) -> impl Iterator<Item = Picture> {
        self.drawn.iter().filter(move |own| own.alternate == alternate).map(|own| own.picture)
    }

    /// Takes away what is drawn on one of the two screens, from this row down.
    pub(super) fn erase(&mut self, alternate: bool, from: u64) {
        self.drawn
            .retain(|own| own.alternate != alternate || own.picture.row + i64::from(own.picture.rows) <= from as i64);
    }

    /// Takes the body of an APC string after its `G`. Returns the answer, and what is to move the cursor.
    pub(super) fn take(&mut self, body: &str, easel: &Easel) -> Option<(Option<String>, String)> {
        let mut command = self.gather(body)?;
        if command.number::<u32>(b'I') > 0 {
            self.resolve_number(&mut command);
        }
        let quiet: u8 = if command.word(b'a') == "d" { 2 } else { command.number(b'q') };
        let named =
            b"iIp".map(|key| (char::from(key), command.number::<u32>(key))).into_iter().filter(|(_, id)| *id > 0);
        let names = named.map(|(key, id)| format!("{key}={id}")).collect::<Vec<_>>().join(",");
        let outcome = self.obey(command, easel);
        let answer = (names.starts_with(['i', 'I']) && quiet <= u8::from(outcome.is_err()))
            .then(|| format!("\x1b_G{names};{}\x1b\\", outcome.as_ref().map_or_else(|fault| *fault, |_| "OK")));
        Some((answer, outcome.unwrap_or_default()))
    }

    /// Returns the command once its last chunk has come.
    fn gather(&mut self, body: &str) -> Option<Command> {
        let (keys, payload) = body.split_once(';').unwrap_or((body, ""));
        let keys: HashMap<_, _> = keys
            .split(',')
            .filter_map(|pair| Some((*pair.as_bytes().first()?, pair.split_once('=')?.1.to_owned())))
            .collect();
        let (has_more, quiet) = (keys.get(&b'm').is_some_and(|more| more == "1"), keys.get(&b'q').cloned());
        // A deletion ends an upload that was left unfinished.
        let begun = self.arriving.take().filter(|_| keys.get(&b'a').is_none_or(|action| action != "d"));
        let mut command = begun.unwrap_or_else(|| Command { keys, ..Command::default() });
        command.keys.extend(quiet.map(|quiet| (b'q', quiet)));
        if command.fault.is_none() {
            let bytes = data_encoding::BASE64_NOPAD
                .decode(payload.trim_end_matches('=').as_bytes())
                .map_err(|_| "EINVAL:it is not base 64");
            command.fault =
                bytes.and_then(|bytes| command.share.grow(bytes.len()).map(|()| command.data.extend(bytes))).err();
        }
        self.arriving = Some(command);
        self.arriving.take_if(|_| !has_more)
    }

    /// A program may give an image a number, and leave its id to the terminal. The number then names the newest.
    fn resolve_number(&self, command: &mut Command) {
        let id = match command.word(b'a') {
            _ if command.number::<u32>(b'i') > 0 => {
                return command.fault = Some("EINVAL:give an id or a number, not both");
            }
            "" | "t" | "T" => (1 << 31..).find(|id| self.images.iter().all(|stored| stored.id != *id)),
            _ => {
                self.images.iter().rfind(|stored| stored.number == command.number::<u32>(b'I')).map(|stored| stored.id)
            }
        };
        command.keys.extend(id.map(|id| (b'i', id.to_string())));
    }

    fn obey(&mut self, mut command: Command, easel: &Easel) -> Result<String, &'static str> {
        if !["", "d"].contains(&command.word(b't')) || b"UP".iter().any(|key| command.number::<u32>(*key) > 0) {
            return Err("EINVAL:only direct transmission and placement are supported");
        }
        command.fault.map_or(Ok(()), Err)?;
        match command.word(b'a') {
            "d" => self.delete(&command, easel),
            "q" => drop(command.image()?),
            "" | "t" => self.store(&mut command)?,
            "T" => return self.store(&mut command).and_then(|()| self.place(&command, easel)),
            "p" if command.number::<u32>(b'i') == 0 => return Err(MISSING),
            "p" => return self.place(&command, easel),
            _ => return Err("EINVAL:that action is not supported"),
        }
        Ok(String::new())
    }

    /// An image replaces the one of its id, with that one's placements. When there is no room, one that is not placed goes first.
    fn store(&mut self, command: &mut Command) -> Result<(), &'static str> {
        let (id, number, image) = (command.number(b'i'), command.number(b'I'), command.image()?);
        self.images.retain(|stored| id == 0 || stored.id != id);
        if self.images.len() >= MAX_PICTURES {
            self.images.remove(self.images.iter().position(|stored| !is_placed(&self.drawn, stored)).unwrap_or(0));
        }
        self.images.push(Stored { id, number, image, _share: std::mem::take(&mut command.share) });
        self.drawn.retain(|own| self.images.iter().any(|stored| stored.image.id == own.picture.image));
        Ok(())
    }

    /// A capital letter also frees the images that are left with no placement.
    fn delete(&mut self, command: &Command, easel: &Easel) {
        let (which, [id, placement, x, y]) =
            (command.word(b'd').to_lowercase(), b"ipxy".map(|key| command.number::<u32>(key)));
        let is_named = |own: u32| {
            own > 0 && if which == "r" { (x..=y).contains(&own) } else { own == id && "in".contains(&which) }
        };
        let is_meant = |own: &mut Drawn| {
            let Picture { col, row, cols, rows, z, .. } = own.picture;
            let (across, down) = (col..col + i64::from(cols), row..row + i64::from(rows));
            let (at_x, at_y) =
                (across.contains(&(i64::from(x) - 1)), down.contains(&(easel.top as i64 + i64::from(y) - 1)));
            match which.as_str() {
                "i" | "n" => is_named(own.ids.0) && [0, own.ids.1].contains(&placement),
                "r" => is_named(own.ids.0),
                _ if own.alternate != easel.alternate => false,
                "" | "a" => down.end > easel.top as i64,
                "c" => across.contains(&easel.cursor.col.into()) && down.contains(&(easel.cursor.row as i64)),
                "p" => at_x && at_y,
                "q" => at_x && at_y && z == command.number::<i32>(b'z'),
                "x" => at_x,
                "y" => at_y,
                "z" => z == command.number::<i32>(b'z'),
                _ => false,
            }
        };
        let gone: Vec<_> = self.drawn.extract_if(.., is_meant).collect();
        if which != command.word(b'd') {
            self.images
                .retain(|stored| !is_named(stored.id) && !is_placed(&gone, stored) || is_placed(&self.drawn, stored));
        }
    }

    fn place(&mut self, command: &Command, easel: &Easel) -> Result<String, &'static str> {
        let ids: (u32, u32) = (command.number(b'i'), command.number(b'p'));
        let image = &self.images.iter().rfind(|stored| stored.id == ids.0).ok_or(MISSING)?.image;
        let (x, y): (u32, u32) = (command.number(b'x'), command.number(b'y'));
        let length =
            |key, rest: u32| Some(command.number(key)).filter(|asked| (1..rest).contains(asked)).unwrap_or(rest).max(1);
        let (width, height) =
            (length(b'w', image.width.saturating_sub(x)), length(b'h', image.height.saturating_sub(y)));
        let (across, down) =
            (f64::from(width) / f64::from(easel.cell.0.max(1)), f64::from(height) / f64::from(easel.cell.1.max(1)));
        let (cols, rows) = match (command.number::<u16>(b'c').into(), command.number::<u16>(b'r').into()) {
            (0.0, 0.0) => (across, down),
            (cols, 0.0) => (cols, down * cols / across),
            (0.0, rows) => (across * rows / down, rows),
            both => both,
        };
        let ([cols, rows], Point { row, col }) =
            ([cols, rows].map(|cells: f64| cells.ceil().clamp(1.0, 1000.0) as u16), easel.cursor);
        let picture = Picture {
            image: image.id,
            part: [x, y, width, height],
            scrolls: true,
            col: col.into(),
            row: row as i64,
            cols,
            rows,
            z: command.number(b'z'),
        };
        self.drawn.retain(|own| ids.0 == 0 || ids.1 == 0 || own.ids != ids);
        self.drawn.push(Drawn { ids, alternate: easel.alternate, picture });
        self.drawn.drain(..self.drawn.len().saturating_sub(MAX_PICTURES));
        Ok(if command.word(b'C') == "1" {
            String::new()
        } else {
            format!("{}\x1b[{cols}C", "\x1bD".repeat(usize::from(rows) - 1))
        })
    }
}
