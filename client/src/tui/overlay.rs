//! A box above the panes that takes the keyboard: a list to pick from, a line to type, or both.

use zynk_protocol::calls::team::Resume;
use zynk_protocol::calls::workspace::WorktreeOpen;
use zynk_protocol::ids::NodeId;
use zynk_protocol::input::{Code, Key, Mods};
use zynk_protocol::topology::AgentStatus;

use super::app::App;
use super::config::keys::Action;
use super::field::Field;
use super::links::Then;
use super::place::Spot;

const MAX_TEXT: usize = 120;

#[derive(Clone, PartialEq)]
pub(super) enum Choice {
    Go(Spot),
    Act(Action),
    /// An action on a pane, or its tab or workspace, that may ask for more.
    On(Spot, Action),
    Confirmed(Spot, Action),
    Setting(usize),
    /// An agent session on a node.
    Resume(NodeId, String),
    /// The path of a worktree on a node.
    Worktree(NodeId, String),
    Cancel,
}

pub(super) struct Item {
    pub(super) status: Option<AgentStatus>,
    pub(super) label: String,
    pub(super) detail: String,
    pub(super) choice: Choice,
}

impl Item {
    pub(super) fn new(label: impl Into<String>, detail: impl Into<String>, choice: Choice) -> Self {
        Self { status: None, label: label.into(), detail: detail.into(), choice }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// Typing narrows the list.
    Find,
    Workspaces,
    Settings,
    Confirm,
    /// A context menu at this cell.
    Menu(u16, u16),
    /// A name for this action, or with none, the text to search for in copy mode.
    Prompt(Option<(Spot, Action)>),
}

pub(super) struct Overlay {
    pub(super) title: String,
    pub(super) purpose: Purpose,
    pub(super) field: Field,
    pub(super) items: Vec<Item>,
    /// Counts the items that are shown.
    pub(super) selected: usize,
}

/// How well the letters of `word` appear, in order, in `text`. Lower is better.
fn distance(word: &str, text: &str) -> Option<usize> {
    if let Some(at) = text.find(word) {
        return Some(at.min(50) + if text[..at].ends_with(char::is_alphanumeric) { 50 } else { 0 });
    }
    let mut rest = text.chars();
    word.chars().map(|wanted| rest.position(|c| c == wanted)).sum::<Option<usize>>().map(|skipped| 100 + skipped)
}

impl Overlay {
    pub(super) fn new(title: impl Into<String>, purpose: Purpose, items: Vec<Item>) -> Self {
        Self { title: title.into(), purpose, field: Field::default(), items, selected: 0 }
    }

    pub(super) fn takes_text(&self) -> bool {
        matches!(self.purpose, Purpose::Find | Purpose::Prompt(_))
    }

    /// The items that match every word typed, best first.
    pub(super) fn shown(&self) -> Vec<&Item> {
        let words = self.field.text.to_lowercase();
        let rank = |item: &Item| {
            let text = format!("{} {}", item.label, item.detail).to_lowercase();
            words.split_whitespace().map(|word| distance(word, &text)).sum::<Option<usize>>()
        };
        let mut ranked: Vec<_> = self.items.iter().filter_map(|item| Some((rank(item)?, item))).collect();
        ranked.sort_by_key(|(rank, _)| *rank);
        ranked.into_iter().map(|(_, item)| item).collect()
    }

    pub(super) fn step(&mut self, by: isize) {
        self.selected = self.selected.saturating_add_signed(by).min(self.shown().len().saturating_sub(1));
    }

    pub(super) fn paste(&mut self, text: &str) {
        if self.takes_text() {
            self.field.insert_line(text, MAX_TEXT);
            self.selected = 0;
        }
    }

    fn edit(&mut self, key: &Key) {
        let typed = self.field.edit(key);
        self.paste(&typed);
    }
}

impl App {
    pub(super) fn prompt(&mut self, title: &str, text: String, of: Option<(Spot, Action)>) {
        self.overlay = Some(Overlay { field: text.into(), ..Overlay::new(title, Purpose::Prompt(of), Vec::new()) });
    }

    pub(super) fn confirm(&mut self, question: String, spot: Spot, action: Action) {
        let items = vec![Item::new("yes", "y", Choice::Confirmed(spot, action)), Item::new("no", "n", Choice::Cancel)];
        self.overlay = Some(Overlay::new(question, Purpose::Confirm, items));
    }

    pub(super) fn overlay_key(&mut self, key: &Key) {
        let (Some(overlay), keys) = (&mut self.overlay, &self.config.keys) else { return };
        let key = key.without_keypad();
        let (ctrl, letter) = (key.mods.contains(Mods::CTRL), key.typed().filter(|_| !overlay.takes_text()));
        let toward = [
            (&keys.navigate_pane_left, Action::FocusLeft),
            (&keys.navigate_pane_down, Action::FocusDown),
            (&keys.navigate_pane_up, Action::FocusUp),
            (&keys.navigate_pane_right, Action::FocusRight),
        ];
        let toward = toward.iter().find(|(bindings, _)| bindings.has(&key)).map(|(_, action)| *action);
        match (overlay.purpose, key.code, letter) {
            (Purpose::Workspaces, ..) if keys.navigate_workspace_up.has(&key) => overlay.step(-1),
            (Purpose::Workspaces, ..) if keys.navigate_workspace_down.has(&key) => overlay.step(1),
            (Purpose::Workspaces, ..) if let Some(action) = toward => self.act(action, 0),
            (Purpose::Workspaces, _, Some(digit @ '1'..='9')) => self.choose(Some(digit as usize - '1' as usize), 1),
            (Purpose::Confirm, _, Some('y')) => self.choose(Some(0), 1),
            (Purpose::Settings, Code::Left, _) | (Purpose::Settings, _, Some('h')) => self.choose(None, -1),
            (Purpose::Settings, Code::Right, _) | (Purpose::Settings, _, Some('l' | ' ')) | (_, Code::Enter, _) => {
                self.choose(None, 1)
            }
            (Purpose::Confirm, _, Some('n')) | (_, Code::Escape, _) | (.., Some('q')) => self.overlay = None,
            (_, Code::Char('c' | 'g'), _) if ctrl => self.overlay = None,
            (_, Code::Char('p' | 'k'), _) if ctrl => overlay.step(-1),
            (_, Code::Char('n' | 'j'), _) if ctrl => overlay.step(1),
            (_, Code::Up, _) | (.., Some('k')) => overlay.step(-1),
            (_, Code::Down, _) | (.., Some('j')) => overlay.step(1),
            (_, Code::Tab, _) => overlay.step(if key.mods.contains(Mods::SHIFT) { -1 } else { 1 }),
            (_, Code::PageUp, _) => overlay.step(-10),
            (_, Code::PageDown, _) => overlay.step(10),
            _ => overlay.edit(&key),
        }
    }

    /// Acts on the item at `index`, or else the selected one. `step` is which way a setting turns.
    pub(super) fn choose(&mut self, index: Option<usize>, step: isize) {
        let Some(overlay) = self.overlay.take() else { return };
        let chosen = overlay.shown().get(index.unwrap_or(overlay.selected)).map(|item| item.choice.clone());
        match (overlay.purpose, chosen) {
            (Purpose::Prompt(None), _) => self.search_for(overlay.field.text),
            (Purpose::Prompt(Some((spot, action))), _) => {
                self.carry_out(
                    spot,
                    action,
                    Some(overlay.field.text.trim().to_owned()).filter(|text| !text.is_empty()),
                );
            }
            (_, Some(Choice::Go(spot))) => self.go(Some(spot)),
            (_, Some(Choice::Act(action))) => self.act(action, 0),
            (_, Some(Choice::On(spot, action))) => self.change(spot, action),
            (_, Some(Choice::Confirmed(spot, action))) => self.carry_out(spot, action, None),
            (_, Some(Choice::Setting(index))) => self.turn_setting(index, step),
            (_, Some(Choice::Resume(node, target))) => self.call(node, &Resume { target, focus: true }, Then::Nothing),
            (_, Some(Choice::Worktree(node, path))) => {
                let open = WorktreeOpen {
                    workspace_id: None,
                    cwd: Some(path.clone()),
                    branch: None,
                    path: Some(path),
                    label: None,
                    focus: true,
                };
                self.call(node, &open, Then::Focus);
            }
            (_, Some(Choice::Cancel) | None) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_words_rank_above_scattered_letters() {
        let items = [("preview", "web"), ("rust-env", "api@gpu"), ("reviewer", "api@gpu"), ("tests", "api")];
        let mut overlay = Overlay::new(
            "",
            Purpose::Find,
            items.map(|(label, detail)| Item::new(label, detail, Choice::Cancel)).into(),
        );
        let mut found = |text: &str| {
            overlay.field = text.to_owned().into();
            overlay.shown().iter().map(|item| item.label.clone()).collect::<Vec<_>>()
        };
        assert_eq!(found("Rev"), ["reviewer", "preview", "rust-env"]);
        assert_eq!(found("gpu rvw"), ["reviewer"]);
    }
}
