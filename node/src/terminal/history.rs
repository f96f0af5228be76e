//! Cold scrollback: compressed blocks of rows, wrapped anew when the pane's width changes.

use std::collections::VecDeque;
use std::fs::File;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use zynk_protocol::screen::Row;

use super::vault::{self, Blob, Vault};

/// A block ends at the first line end after this many rows, or inside a line at four times as many.
const BLOCK_ROWS: usize = 256;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) rows: usize,
    pub(crate) bytes: usize,
}

#[derive(Clone, Serialize, Deserialize)]
enum Packed {
    Here(Box<[u8]>),
    InVault(Blob),
}

#[derive(Clone, Serialize, Deserialize)]
struct Block {
    packed: Packed,
    rows: usize,
    /// No line in it is wider, so at any greater width it stays as it is.
    widest: usize,
    /// The width to wrap it at when it is read, if the pane's has changed since it was packed.
    cols: Option<usize>,
}

impl Block {
    fn pack(rows: &[Row]) -> Self {
        let widest = rows.iter().map(|row| if row.wrapped { usize::MAX } else { row.width() }).max().unwrap_or(0);
        Self { packed: Packed::Here(vault::pack(&rows).into()), rows: rows.len(), widest, cols: None }
    }

    fn bytes(&self) -> usize {
        match &self.packed {
            Packed::Here(bytes) => bytes.len(),
            Packed::InVault(blob) => blob.length as usize,
        }
    }

    /// Its rows at the width that it is shown at.
    fn wrapped(&self, vault: Option<&File>) -> Vec<Row> {
        let rows = match &self.packed {
            Packed::Here(bytes) => vault::unpack(bytes),
            Packed::InVault(blob) => vault.and_then(|file| vault::unpack(&blob.read(file).ok()?)),
        };
        self.cols.into_iter().fold(rows.unwrap_or_default(), rewrap)
    }

    fn unpack(&self, vault: Option<&File>) -> Vec<Row> {
        let mut rows = self.wrapped(vault);
        rows.resize_with(self.rows, Row::default);
        rows
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct History {
    #[serde(skip)]
    pub(super) vault: Option<Arc<File>>,
    blocks: VecDeque<Block>,
    /// The numbers of the rows held.
    pub(super) range: Range<u64>,
}

impl History {
    /// Forgets every row, and `more` rows that followed them.
    pub(super) fn skip(&mut self, more: u64) {
        self.blocks.clear();
        self.range = self.range.end + more..self.range.end + more;
    }

    pub(super) fn append(&mut self, rows: impl Iterator<Item = Row>, limits: Limits) {
        let mut open = self
            .blocks
            .pop_back_if(|last| last.rows < BLOCK_ROWS)
            .map(|last| last.unpack(self.vault.as_deref()))
            .unwrap_or_default();
        for row in rows {
            let full = open.len() + 1 >= if row.wrapped { 4 * BLOCK_ROWS } else { BLOCK_ROWS };
            open.push(row);
            self.range.end += 1;
            if full {
                self.blocks.push_back(Block::pack(&open));
                open.clear();
            }
        }
        if !open.is_empty() {
            self.blocks.push_back(Block::pack(&open));
        }
        let mut bytes: usize = self.blocks.iter().map(|block| block.bytes()).sum();
        while let Some(oldest) = self.blocks.pop_front_if(|oldest| {
            bytes > limits.bytes || (self.range.end - self.range.start) as usize - oldest.rows >= limits.rows
        }) {
            bytes -= oldest.bytes();
            self.range.start += oldest.rows as u64;
        }
    }

    /// Moves every full block to the vault, and returns all that are there.
    pub(super) fn deposit(&mut self, vault: &mut Vault) -> Vec<Blob> {
        self.vault = Some(vault.file.clone());
        let open = usize::from(self.blocks.back().is_some_and(|last| last.rows < BLOCK_ROWS));
        for block in self.blocks.iter_mut().rev().skip(open).rev() {
            if let Packed::Here(bytes) = &block.packed
                && let Ok(blob) = vault.put(bytes)
            {
                block.packed = Packed::InVault(blob);
            }
        }
        self.blocks
            .iter()
            .filter_map(|block| if let Packed::InVault(blob) = block.packed { Some(blob) } else { None })
            .collect()
    }

    pub(super) fn rewrap(&mut self, old_cols: usize, cols: usize) {
        if cols == old_cols {
            return;
        }
        for block in self.blocks.iter_mut().filter(|block| block.widest > cols || block.cols.is_some()) {
            block.cols = Some(cols).filter(|cols| block.widest > *cols);
            block.rows = block.wrapped(self.vault.as_deref()).len();
        }
        self.range.end = self.range.start + self.blocks.iter().map(|block| block.rows as u64).sum::<u64>();
    }

    pub(super) fn rows(&self, wanted: Range<u64>) -> impl Iterator<Item = Row> {
        let placed = self
            .blocks
            .iter()
            .scan(self.range.start, |next, block| Some((std::mem::replace(next, *next + block.rows as u64), block)));
        let (start, end) = (wanted.start, wanted.end);
        placed
            .filter(move |(first, block)| *first < end && first + block.rows as u64 > start)
            .flat_map(|(first, block)| (first..).zip(block.unpack(self.vault.as_deref())))
            .filter_map(move |(number, row)| wanted.contains(&number).then_some(row))
    }
}

fn rewrap(rows: Vec<Row>, cols: usize) -> Vec<Row> {
    let (mut out, mut open, mut width) = (Vec::with_capacity(rows.len()), Row::default(), 0);
    for row in rows {
        if width == 0 && !row.wrapped && row.width() <= cols {
            out.push(row);
            continue;
        }
        for (mut text, look) in row.spans() {
            while !text.is_empty() {
                if width + look.width() > cols {
                    open.wrapped = true;
                    out.push(std::mem::take(&mut open));
                    width = 0;
                }
                let room = ((cols - width) / look.width()).max(1);
                let end = text.char_indices().nth(room).filter(|_| !look.cluster).map_or(text.len(), |(end, _)| end);
                open.push(&text[..end], look);
                width += look.width_of(&text[..end]);
                text = &text[end..];
            }
        }
        if !row.wrapped {
            out.push(std::mem::take(&mut open));
            width = 0;
        }
    }
    if width > 0 {
        open.wrapped = true;
        out.push(open);
    }
    out
}
