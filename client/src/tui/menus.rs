//! What the lists hold: help, settings, the navigator, the workspace picker and context menus.

use zynk_protocol::ids::NodeId;
use zynk_protocol::info::team::{PastSession, WorktreeInfo};
use zynk_protocol::text;

use super::app::App;
use super::config::keys::Action;
use super::config::ui::{AgentSort, Delivery, Edge, Indicators};
use super::config::{Config, edit, theme};
use super::overlay::{Choice, Item, Overlay, Purpose};
use super::place::Spot;
use crate::prose;

/// A key of config.toml, its present value, and the values that it can take.
struct Setting(&'static str, String, Vec<String>);

fn settings(Config { theme, ui, .. }: &Config) -> Vec<Setting> {
    fn of<T: ToString>(key: &'static str, now: T, all: impl IntoIterator<Item = impl ToString>) -> Setting {
        Setting(key, now.to_string(), all.into_iter().map(|value| value.to_string()).collect())
    }
    let switch = |key, now: bool| of(key, now, [false, true]);
    vec![
        of("theme.name", &theme.name.0, theme::names()),
        switch("theme.auto_switch", theme.auto_switch),
        of("ui.toast.delivery", ui.toast.delivery, Delivery::ALL),
        switch("ui.sound.enabled", ui.sound.enabled),
        of("ui.agent_panel_sort", ui.agent_panel_sort, AgentSort::ALL),
        of("ui.status_indicators", ui.status_indicators, Indicators::ALL),
        of("ui.tab_bar_position", ui.tab_bar_position, Edge::ALL),
        switch("ui.pane_borders", ui.pane_borders),
        switch("ui.pane_gaps", ui.pane_gaps),
        switch("ui.pane_scrollbars", ui.pane_scrollbars),
        switch("ui.show_agent_labels_on_pane_borders", ui.show_agent_labels_on_pane_borders),
        switch("ui.mouse_capture", ui.mouse_capture),
        switch("ui.copy_on_select", ui.copy_on_select),
        switch("ui.confirm_close", ui.confirm_close),
        switch("ui.prompt_new_tab_name", ui.prompt_new_tab_name),
    ]
}

impl App {
    pub(super) fn open_help(&mut self) {
        let item = |(action, what): &(Action, String)| {
            Item::new(what, self.keymap.shown(*action, self.config.keys.prefix), Choice::Act(*action))
        };
        let mut items: Vec<_> = self.keymap.described().iter().map(item).collect();
        items.sort_by_key(|item| item.detail.is_empty());
        self.overlay = Some(Overlay::new("keys", Purpose::Find, items));
    }

    pub(super) fn open_settings(&mut self, selected: usize) {
        let items = settings(&self.config)
            .into_iter()
            .enumerate()
            .map(|(index, Setting(key, now, _))| Item::new(key, now, Choice::Setting(index)));
        self.overlay = Some(Overlay { selected, ..Overlay::new("settings", Purpose::Settings, items.collect()) });
    }

    pub(super) fn turn_setting(&mut self, index: usize, step: isize) {
        if let Some(Setting(key, now, all)) = settings(&self.config).get(index) {
            let at = all.iter().position(|value| value == now).unwrap_or(0) as isize;
            let value = &all[(at + step).rem_euclid(all.len() as isize) as usize];
            let value = value.parse::<bool>().map_or_else(|_| value.into(), Into::into);
            match if self.links.scope.read_only {
                Err(zynk_protocol::Error::read_only())
            } else {
                edit::set(key, value)
            } {
                Ok(()) => self.reload(),
                Err(error) => self.warn("The setting is not saved", &error.message),
            }
        }
        self.open_settings(index);
    }

    /// `@NODE`, where there is more than one.
    pub(super) fn suffix(&self, node: &zynk_protocol::topology::NodeView) -> String {
        if self.place.nodes.len() > 1 { format!("@{}", node.name) } else { String::new() }
    }

    pub(super) fn open_navigator(&mut self) {
        let mut panes: Vec<_> = self.place.panes().filter(|at| at.node.control).collect();
        panes.sort_by_key(|at| std::cmp::Reverse((at.status(), at.pane.is_participant())));
        let items = panes.iter().map(|at| {
            let kind = at.pane.facts.agent.as_deref().filter(|kind| *kind != at.title());
            let tab = at.tab().and_then(|tab| tab.label.as_deref());
            let address = format!("{}{}", at.pane.id, self.suffix(at.node));
            let detail: Vec<_> = [kind, Some(&at.workspace.label), tab, Some(&address)].into_iter().flatten().collect();
            Item { status: Some(at.status()), ..Item::new(at.title(), detail.join(" · "), Choice::Go(at.spot())) }
        });
        self.overlay = Some(Overlay::new("go to", Purpose::Find, items.collect()));
    }

    pub(super) fn open_workspace_picker(&mut self) {
        let items = self.place.workspaces().zip(1..).filter_map(|((node, workspace), number)| {
            let branch = workspace.git.as_ref().map(|git| git.branch.as_str()).unwrap_or_default();
            let (label, spot) = (
                format!("{number} {}{}", workspace.label, self.suffix(node)),
                self.place.in_workspace(node.id, workspace.id)?,
            );
            Some(Item { status: Some(workspace.status(None)), ..Item::new(label, branch, Choice::Go(spot)) })
        });
        let (items, here): (Vec<_>, _) = (items.collect(), self.place.here().map(|at| Choice::Go(at.spot())));
        let selected = items.iter().position(|item| Some(&item.choice) == here.as_ref()).unwrap_or(0);
        self.overlay = Some(Overlay { selected, ..Overlay::new("workspaces", Purpose::Workspaces, items) });
    }

    pub(super) fn open_history(&mut self, sessions: &[PastSession]) {
        let item = |past: &PastSession| {
            let node = self.place.nodes.iter().find(|node| node.name == past.node)?;
            let detail = format!(
                "{}{} · {}",
                text::line(past.cwd.as_deref().unwrap_or_default(), 200),
                self.suffix(node),
                prose::age(past.seen_at)
            );
            Some(Item::new(prose::session(past), detail, Choice::Resume(node.id, past.session.clone())))
        };
        match sessions {
            [] => self
                .toast("There are no agent sessions yet", "`zynk integration install` lets an agent report its own."),
            _ => {
                self.overlay =
                    Some(Overlay::new("agent sessions", Purpose::Find, sessions.iter().filter_map(item).collect()))
            }
        }
    }

    pub(super) fn open_worktrees(&mut self, node: NodeId, worktrees: Vec<WorktreeInfo>) {
        let item = |own: WorktreeInfo| {
            Item::new(text::line(&own.label, 120), text::line(&own.path, 200), Choice::Worktree(node, own.path))
        };
        let items = worktrees.into_iter().filter(|own| !own.is_bare).map(item).collect();
        self.overlay = Some(Overlay::new("worktrees", Purpose::Find, items));
    }

    pub(super) fn open_menu(&mut self, spot: Spot, actions: &[Action], x: u16, y: u16) {
        let items = actions.iter().filter_map(|action| {
            let (_, what) = self.keymap.described().iter().find(|(known, _)| known == action)?;
            Some(Item::new(what, self.keymap.shown(*action, self.config.keys.prefix), Choice::On(spot, *action)))
        });
        self.overlay = Some(Overlay::new("", Purpose::Menu(x, y), items.collect()));
    }
}
