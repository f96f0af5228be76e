//! Text that is being typed, with a cursor and a shell's editing keys.

use unicode_segmentation::UnicodeSegmentation;
use zynk_protocol::input::{Code, Key, Mods};

#[derive(Clone, Default)]
pub(super) struct Field {
    pub(super) text: String,
    /// In bytes.
    pub(super) cursor: usize,
}

impl From<String> for Field {
    fn from(text: String) -> Self {
        Self { cursor: text.len(), text }
    }
}

impl Field {
    pub(super) fn insert(&mut self, text: &str) {
        self.text.insert_str(self.cursor, text);
        self.cursor += text.len();
    }

    /// Keeps to one line of at most `limit` characters.
    pub(super) fn insert_line(&mut self, text: &str, limit: usize) {
        self.insert(&zynk_protocol::text::line(text, limit.saturating_sub(self.text.chars().count())));
    }

    /// Moves or deletes, or else gives back the text that the key types.
    pub(super) fn edit(&mut self, key: &Key) -> String {
        let (before, after) = self.text.split_at(self.cursor);
        let back = self.cursor - before.graphemes(true).next_back().map_or(0, str::len);
        let ahead = self.cursor + after.graphemes(true).next().map_or(0, str::len);
        let (start, end) =
            (before.rfind('\n').map_or(0, |at| at + 1), self.cursor + after.find('\n').unwrap_or(after.len()));
        let (to, deletes) = match (key.code, key.mods.contains(Mods::CTRL)) {
            (Code::Left, _) => (back, false),
            (Code::Right, _) => (ahead, false),
            (Code::Home, _) | (Code::Char('a'), true) => (start, false),
            (Code::End, _) | (Code::Char('e'), true) => (end, false),
            (Code::Backspace, _) | (Code::Char('h'), true) => (back, true),
            (Code::Delete, _) => (ahead, true),
            (Code::Char('w'), true) => (before.trim_end().rfind([' ', '\n']).map_or(0, |space| space + 1), true),
            (Code::Char('u'), true) => (start, true),
            _ => return key.text.clone().or(key.typed().map(String::from)).unwrap_or_default(),
        };
        if deletes {
            self.text.drain(to.min(self.cursor)..to.max(self.cursor));
        }
        self.cursor = if deletes { to.min(self.cursor) } else { to };
        String::new()
    }
}
