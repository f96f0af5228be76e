//! Reads the emulator's cells as protocol rows.

use rio_vt::config::colors::AnsiColor;
use rio_vt::crosswords::grid::Grid;
use rio_vt::crosswords::pos::Line;
use rio_vt::crosswords::square::{CellFlags, Square, Wide};
use rio_vt::crosswords::style::StyleFlags;
use zynk_protocol::screen::{Attrs, Color, Look, Row, Style};

/// The most marks that one character keeps. Unicode's stream-safe text format allows as many.
pub(super) const MAX_MARKS: usize = 30;

const ATTRS: [(StyleFlags, Attrs); 12] = [
    (StyleFlags::BOLD, Attrs::BOLD),
    (StyleFlags::DIM, Attrs::DIM),
    (StyleFlags::ITALIC, Attrs::ITALIC),
    (StyleFlags::INVERSE, Attrs::INVERSE),
    (StyleFlags::HIDDEN, Attrs::HIDDEN),
    (StyleFlags::STRIKEOUT, Attrs::STRIKE),
    (StyleFlags::ALL_BLINK, Attrs::BLINK),
    (StyleFlags::UNDERLINE, Attrs::UNDERLINE),
    (StyleFlags::DOUBLE_UNDERLINE, Attrs::DOUBLE_UNDERLINE),
    (StyleFlags::UNDERCURL, Attrs::CURLY_UNDERLINE),
    (StyleFlags::DOTTED_UNDERLINE, Attrs::DOTTED_UNDERLINE),
    (StyleFlags::DASHED_UNDERLINE, Attrs::DASHED_UNDERLINE),
];

fn color(color: AnsiColor) -> Color {
    match color {
        AnsiColor::Named(named) => u8::try_from(named as usize).map_or(Color::Default, Color::Indexed),
        AnsiColor::Indexed(index) => Color::Indexed(index),
        AnsiColor::Spec(rgb) => Color::Rgb([rgb.r, rgb.g, rgb.b]),
    }
}

pub(super) fn style(own: &rio_vt::crosswords::style::Style) -> Style {
    Style {
        fg: color(own.fg),
        bg: color(own.bg),
        underline: own.underline_color.map_or(Color::Default, color),
        attrs: ATTRS.iter().filter(|(flag, _)| own.flags.intersects(*flag)).map(|(_, attr)| *attr).collect(),
    }
}

fn character(cell: &Square) -> char {
    Some(cell.c()).filter(|c| !c.is_control()).unwrap_or(' ')
}

/// All of a cell but its character and flags: cells with one key look alike.
fn key(cell: &Square) -> u64 {
    let mut rest = *cell;
    rest.set_c('\0');
    rest.set_cell_flags(CellFlags::empty());
    if rest.is_spacer() {
        rest.set_wide(Wide::Wide);
    }
    rest.raw()
}

pub(super) fn row(grid: &Grid<Square>, line: Line) -> Row {
    let all = &grid[line].inner;
    let mut row = Row::default();
    row.wrapped = all.last().is_some_and(|cell| cell.wrapline());
    let is_blank = |cell: &Square| cell.is_default() || *cell == Square::from_char(' ');
    let end =
        if row.wrapped { all.len() } else { all.iter().rposition(|cell| !is_blank(cell)).map_or(0, |last| last + 1) };
    for run in all[..end].chunk_by(|a, b| key(a) == key(b)) {
        let first = &run[0];
        if first.is_leading_spacer() && row.wrapped {
            continue;
        }
        let extras = first.extras_id_checked().and_then(|id| grid.extras_table.get(id));
        let marks = extras.map_or(&[][..], |extras| &extras.zerowidth);
        let look = Look {
            style: style(&grid.style_of(first)),
            link: extras.and_then(|extras| extras.hyperlink.as_ref()).map(|link| link.uri().into()),
            wide: first.is_wide(),
            cluster: !marks.is_empty(),
        };
        let cells = run.iter().filter(|cell| !cell.is_spacer()).map(character);
        if look.cluster {
            for base in cells {
                row.push_with(&look, |text| text.extend([base].iter().chain(marks.iter().take(MAX_MARKS))));
            }
        } else {
            row.push_with(&look, |text| {
                text.reserve(if text.is_empty() { end } else { 0 });
                text.extend(cells);
            });
        }
    }
    row
}
