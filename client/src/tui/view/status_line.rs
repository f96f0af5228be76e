//! The entries on the right of the tab bar, and when each needs renewing.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use zynk_protocol::calls::pane::CommandRun;

use crate::tui::app::App;
use crate::tui::config::ui::{StatusEntry, Ui};
use crate::tui::links::Then;
use crate::tui::place::Located;

const MAX_ENTRIES: usize = 16;

#[derive(Default)]
pub(crate) struct StatusLine {
    /// Each changing entry's text, and when it is next renewed.
    entries: HashMap<usize, (String, Instant)>,
    pub(crate) due: Option<Instant>,
}

impl StatusLine {
    pub(crate) fn set(&mut self, index: usize, text: String) {
        self.entries.entry(index).and_modify(|entry| entry.0 = text);
    }

    pub(super) fn text(&self, ui: &Ui, at: Located) -> String {
        let texts = ui.tab_bar_right.iter().take(MAX_ENTRIES).enumerate().filter_map(|(index, entry)| match entry {
            StatusEntry::Zoom => at.tab()?.zoomed.map(|_| "ZOOM"),
            StatusEntry::Hostname => Some(at.node.name.as_str()),
            StatusEntry::Text { text } => Some(text),
            StatusEntry::Datetime { .. } | StatusEntry::Command { .. } => Some(&self.entries.get(&index)?.0),
        });
        texts.filter(|text| !text.is_empty()).collect::<Vec<_>>().join(&ui.tab_bar_right_separator)
    }
}

impl App {
    pub(crate) fn run_status_line(&mut self, now: Instant) {
        let line = &mut self.status_line;
        line.due = None;
        for (index, entry) in self.config.ui.tab_bar_right.iter().take(MAX_ENTRIES).enumerate() {
            if !matches!(entry, StatusEntry::Datetime { .. } | StatusEntry::Command { .. }) {
                continue;
            }
            let (text, due) = line.entries.entry(index).or_insert((String::new(), now));
            match entry {
                _ if *due > now => {}
                StatusEntry::Datetime { format } => {
                    let time = jiff::Zoned::now();
                    *text = time.strftime(&format.0).to_string();
                    let shows_seconds =
                        ["%S", "%T", "%s", "%X", "%r", "%c"].iter().any(|field| format.0.contains(field));
                    let period = if shows_seconds { 1000 } else { 60_000 };
                    *due = now
                        + Duration::from_millis((period - time.timestamp().as_millisecond().rem_euclid(period)) as u64);
                    self.view.refresh(false);
                }
                StatusEntry::Command { command, interval_seconds, timeout_seconds } => {
                    *due = now + Duration::from_secs(interval_seconds.unwrap_or(5).max(1).into());
                    let timeout_ms = Some(u64::from(timeout_seconds.unwrap_or(2)) * 1000);
                    if !self.links.awaits(|then| then == Then::Status(index)) {
                        self.links.call(
                            None,
                            &CommandRun { target_pane_id: None, command: command.clone(), timeout_ms },
                            Then::Status(index),
                        );
                    }
                }
                _ => {}
            }
            line.due = line.due.into_iter().chain([*due]).min();
        }
    }
}
