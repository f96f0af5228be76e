//! A terminal's content as text: for `pane read`, for copying and for search.

use zynk_protocol::screen::{Format, Point, Row, Source};

use super::Terminal;

/// Search takes history in slices of this many rows.
const SEARCH_ROWS: u64 = 1024;

impl Terminal {
    /// The last `limit` lines, and whether older ones were left out.
    pub(crate) fn read(&self, source: Source, limit: Option<usize>, format: Format) -> (String, bool) {
        let extent = self.extent(None);
        let filled = self.visible_rows().enumerate().filter(|(_, row)| !row.text().trim_end().is_empty());
        let end = extent.screen + filled.last().map_or(0, |(at, _)| at as u64 + 1);
        let (first, limit) = match source {
            Source::Visible | Source::Detection => (extent.screen, limit.unwrap_or(usize::MAX)),
            Source::Recent | Source::RecentUnwrapped => (extent.first, limit.unwrap_or(80)),
        };
        // A line may take any number of rows, so look further back until there are enough.
        let mut reach = (limit as u64).saturating_add(1);
        loop {
            let start = end.saturating_sub(reach).max(first);
            let lines = lines(self.rows(start..end), source == Source::RecentUnwrapped, format);
            if lines.len() > limit || start == first {
                let cut = lines.len().saturating_sub(limit);
                return (lines[cut..].concat(), cut > 0);
            }
            reach = reach.saturating_mul(4);
        }
    }

    /// The text from one cell to another, both included.
    pub(crate) fn copy(&self, a: Point, b: Point, block: bool) -> String {
        let (from, to) = (a.min(b), a.max(b));
        let start = from.row.max(self.extent(None).first);
        let mut text = String::new();
        for (number, row) in (start..=to.row).zip(self.rows(start..to.row.saturating_add(1))) {
            let (left, right) = match block {
                true => (a.col.min(b.col), a.col.max(b.col)),
                false => {
                    (if number == from.row { from.col } else { 0 }, if number == to.row { to.col } else { u16::MAX })
                }
            };
            let inside = row
                .cells()
                .filter(|(col, _, look)| col + look.width() > usize::from(left) && *col <= usize::from(right));
            text.extend(inside.map(|(_, cell, _)| cell));
            if block || !row.wrapped {
                text.truncate(text.trim_end_matches(' ').len());
                text.extend((number != to.row).then_some('\n'));
            }
        }
        text
    }

    /// The first and last cell of the nearest match past `from`, wrapping around.
    pub(crate) fn search(&self, needle: &str, from: Point, backward: bool) -> Option<(Point, Point)> {
        let pattern = regex::RegexBuilder::new(&regex::escape(needle))
            .case_insensitive(!needle.chars().any(char::is_uppercase))
            .build()
            .ok()
            .filter(|_| !needle.is_empty())?;
        let extent = self.extent(None);
        let starts = (extent.first..extent.screen + u64::from(self.size().rows)).step_by(SEARCH_ROWS as usize);
        // Slices overlap, so that a match which wraps over the end of one is still whole.
        let overlap = (needle.len() / usize::from(self.size().cols)) as u64 + 2;
        let matches = starts.flat_map(|start| {
            let rows: Vec<Row> = self.rows(start..start + SEARCH_ROWS + overlap).collect();
            find(&pattern, &rows, start)
        });
        match backward {
            true => matches.max_by_key(|(start, _)| (*start < from, *start)),
            false => matches.min_by_key(|(start, _)| (*start <= from, *start)),
        }
    }
}

/// Each line with its line feed.
fn lines(rows: impl Iterator<Item = Row>, unwrap: bool, format: Format) -> Vec<String> {
    let (mut lines, mut open) = (Vec::new(), String::new());
    let mut rows = rows.peekable();
    while let Some(row) = rows.next() {
        match format {
            Format::Text => open.push_str(row.text()),
            Format::Ansi => row.write_ansi(&mut open),
        }
        if !(unwrap && row.wrapped && rows.peek().is_some()) {
            lines.push(format!("{}\n", open.trim_end_matches(' ')));
            open.clear();
        }
    }
    lines
}

fn find(pattern: &regex::Regex, rows: &[Row], first: u64) -> Vec<(Point, Point)> {
    let (mut text, mut starts) = (String::new(), Vec::new());
    for row in rows {
        starts.push(text.len());
        text.extend([row.text(), if row.wrapped { "" } else { "\n" }]);
    }
    let point = |offset: usize| {
        let index = starts.partition_point(|&start| start <= offset) - 1;
        let mut end = starts[index];
        let cell = rows[index].cells().find(|(_, cell, _)| {
            end += cell.len();
            end > offset
        });
        Point { row: first + index as u64, col: cell.map_or(0, |(col, ..)| col as u16) }
    };
    pattern.find_iter(&text).map(|found| (point(found.start()), point(found.end() - 1))).collect()
}
