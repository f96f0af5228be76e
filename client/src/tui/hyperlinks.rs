//! Finds the link under a click, and opens it.

use zynk_protocol::calls::plugin::LinkOpen;
use zynk_protocol::input::Mouse;
use zynk_protocol::layout::Rect;
use zynk_protocol::screen::Row;

use super::app::App;
use super::copying::word_at;
use super::links::Then;
use super::outer::desktop;
use super::place::Spot;

/// The link at a column: one that the program marked, or else a web address in the text.
fn link_at(row: &Row, col: u16) -> Option<String> {
    let marked = row
        .cells()
        .find(|(at, _, look)| (*at..at + look.width()).contains(&col.into()))?
        .2
        .link
        .as_deref()
        .map(str::to_owned);
    marked.or_else(|| {
        let (start, end) = word_at(row, col)?;
        let word: String =
            row.cells().filter(|(at, ..)| (start.into()..=end.into()).contains(at)).map(|cell| cell.1).collect();
        Some(word[word.find("https://").or(word.find("http://"))?..].trim_end_matches(['.', ':', '!', '?']).to_owned())
    })
}

impl App {
    /// A plugin on the pane's node may take the link.
    pub(super) fn click_link(&mut self, spot: Spot, area: Rect, mouse: Mouse) -> Option<()> {
        let point = self.point_at(spot, area, mouse)?;
        let url = link_at(self.screen_of(spot)?.row(point.row)?, point.col)?;
        if self.links.scope.read_only {
            self.open_link(&url)
        } else {
            self.call(spot.node, &LinkOpen { url, pane_id: spot.pane.to_string() }, Then::Link)
        }
        Some(())
    }

    /// Only web addresses are opened, since a program chooses where its links lead. Others are copied.
    pub(super) fn open_link(&mut self, link: &str) {
        let is_web = link.starts_with("https://") || link.starts_with("http://");
        if !(is_web && desktop::open(link)) {
            self.copy_to_clipboard(link);
        }
    }
}

#[cfg(test)]
mod tests {
    use zynk_protocol::screen::Look;

    use super::*;

    #[test]
    fn a_web_address_is_found_without_the_marks_around_it() {
        let mut row = Row::default();
        row.push("see (https://example.com/a?b=1). ", &Look::default());
        row.push("here", &Look { link: Some("https://example.org".into()), ..Look::default() });
        assert_eq!(
            [1, 9, 34].map(|col| link_at(&row, col)),
            [None, Some("https://example.com/a?b=1".into()), Some("https://example.org".into())]
        );
    }
}
