//! What the client can do, and the keys that are bound to it.

use std::fmt;

use serde::Deserialize;
use zynk_protocol::input::{Code, Key, Mods};
use zynk_protocol::sections;
use zynk_protocol::topology::Length;

/// A key as bindings see it: Shift is part of its character, whichever way the terminal wrote it.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Chord(Code, Mods);

impl Chord {
    pub(crate) fn of(key: &Key) -> Self {
        let (key, mods) = (key.without_keypad(), key.mods.without_locks());
        // On another alphabet's layout, shortcuts go by a key's place.
        let key = key
            .base
            .filter(|_| !matches!(key.code, Code::Char(..='~')))
            .map_or(key.clone(), |base| Key::new(Code::Char(base), mods));
        Key { mods, ..key.clone() }
            .character()
            .map_or(Self(key.code, mods), |c| Self(Code::Char(c), mods - Mods::SHIFT))
    }
}

impl TryFrom<String> for Chord {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let key: Key = name.trim().parse().map_err(|error: zynk_protocol::Error| error.message)?;
        // What Shift makes of a digit is taken from the US layout, since most terminals send only the result.
        let digit = if let Code::Char(digit @ '0'..='9') = key.code {
            ")!@#$%^&*(".chars().nth(digit as usize - '0' as usize)
        } else {
            None
        };
        Ok(Self::of(&Key { shifted: digit.or(key.shifted), ..key }))
    }
}

impl fmt::Display for Chord {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.0 {
            Code::Char(c) => Key::typing(c, self.1).fmt(f),
            code => Key::new(code, self.1).fmt(f),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Binding {
    prefixed: bool,
    chord: Chord,
    /// Which of a range such as `1..9` this is, from zero.
    index: usize,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a key such as \"prefix+c\", or a list of them")]
enum Written {
    One(String),
    Many(Vec<String>),
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(try_from = "Written")]
pub(crate) struct Bindings(Vec<Binding>);

impl TryFrom<Written> for Bindings {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        let names = match written {
            Written::One(name) => vec![name],
            Written::Many(names) => names,
        };
        let mut all = Vec::new();
        for name in names.iter().map(|name| name.trim()).filter(|name| !name.is_empty()) {
            let (prefixed, name) = name.strip_prefix("prefix+").map_or((false, name), |rest| (true, rest));
            let range = name.strip_suffix("1..9").map(|mods| (1..=9).map(|digit| format!("{mods}{digit}")).collect());
            for (index, name) in range.unwrap_or_else(|| vec![name.to_owned()]).into_iter().enumerate() {
                all.push(Binding { prefixed, chord: name.try_into()?, index });
            }
        }
        Ok(Self(all))
    }
}

fn bindings(name: &str) -> Bindings {
    Written::One(name.to_owned()).try_into().unwrap_or_default()
}

/// `Action config_key "default" "what it does"`.
macro_rules! actions {
    ($($action:ident $key:ident $default:literal $description:literal,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq)]
        pub(crate) enum Action {
            $($action,)*
            /// One of `[[keys.command]]`.
            Custom(usize),
        }

        sections! {
            pub(crate) struct Keys {
                prefix: Chord = Chord(Code::Char('b'), Mods::CTRL),
                command: Vec<Custom> = Vec::new(),
                indexed: Indexed = Indexed::default(),
                navigate_workspace_up: Bindings = bindings("up"),
                navigate_workspace_down: Bindings = bindings("down"),
                navigate_pane_left: Bindings = bindings("h"),
                navigate_pane_down: Bindings = bindings("j"),
                navigate_pane_up: Bindings = bindings("k"),
                navigate_pane_right: Bindings = bindings("l"),
                remote_image_paste: Bindings = bindings("ctrl+v"),

                $($key: Option<Bindings> = None,)*
            }
        }

        impl Keys {
            fn actions(&self) -> Vec<(Action, &Option<Bindings>, &'static str, &'static str)> {
                vec![$((Action::$action, &self.$key, $default, $description),)*]
            }
        }
    };
}

actions! {
    Help help "prefix+?" "show the keys",
    Settings settings "prefix+s" "settings",
    Detach detach "prefix+q" "detach",
    ReloadConfig reload_config "prefix+shift+r" "reload config.toml",
    Goto goto "prefix+g" "find any pane or agent",
    Messages messages "prefix+m" "read and write messages",
    History agent_history "prefix+y" "resume an agent session",
    Attention next_attention "prefix+a" "go to the agent that most needs you",
    OpenNotification open_notification_target "prefix+o" "go to the last notification",
    PreviousAgent previous_agent "" "previous agent",
    NextAgent next_agent "" "next agent",
    FocusAgent focus_agent "" "agent by number",
    WorkspacePicker workspace_picker "prefix+w" "pick a workspace",
    NewWorkspace new_workspace "prefix+shift+n" "new workspace",
    NewWorktree new_worktree "prefix+shift+g" "new git worktree",
    OpenWorktree open_worktree "" "open a git worktree",
    RemoveWorktree remove_worktree "" "delete this git worktree",
    RenameWorkspace rename_workspace "prefix+shift+w" "rename the workspace",
    CloseWorkspace close_workspace "prefix+shift+d" "close the workspace",
    PreviousWorkspace previous_workspace "" "previous workspace",
    NextWorkspace next_workspace "" "next workspace",
    SwitchWorkspace switch_workspace "" "workspace by number",
    NewTab new_tab "prefix+c" "new tab",
    RenameTab rename_tab "prefix+shift+t" "rename the tab",
    PreviousTab previous_tab "prefix+p" "previous tab",
    NextTab next_tab "prefix+n" "next tab",
    SwitchTab switch_tab "prefix+1..9" "tab by number",
    MoveTabPrevious move_tab_previous "" "move the tab left",
    MoveTabNext move_tab_next "" "move the tab right",
    CloseTab close_tab "prefix+shift+x" "close the tab",
    SplitVertical split_vertical "prefix+v" "split to the right",
    SplitHorizontal split_horizontal "prefix+minus" "split downward",
    NewFloating new_floating_pane "prefix+f" "new floating pane",
    ClosePane close_pane "prefix+x" "close the pane",
    Zoom zoom "prefix+z" "zoom the pane",
    RenamePane rename_pane "prefix+shift+p" "rename the pane",
    NameAgent name_agent "prefix+shift+a" "give the agent an address",
    PaneToTab move_pane_to_tab "prefix+!" "move the pane to a new tab",
    CopyMode copy_mode "prefix+[" "copy mode",
    EditScrollback edit_scrollback "prefix+e" "history in $EDITOR",
    FocusLeft focus_pane_left "prefix+h" "focus left",
    FocusDown focus_pane_down "prefix+j" "focus down",
    FocusUp focus_pane_up "prefix+k" "focus up",
    FocusRight focus_pane_right "prefix+l" "focus right",
    CycleNext cycle_pane_next "prefix+tab" "next pane",
    CyclePrevious cycle_pane_previous "prefix+shift+tab" "previous pane",
    LastPane last_pane "" "the pane before this one",
    SwapLeft swap_pane_left "prefix+shift+h" "swap left",
    SwapDown swap_pane_down "prefix+shift+j" "swap down",
    SwapUp swap_pane_up "prefix+shift+k" "swap up",
    SwapRight swap_pane_right "prefix+shift+l" "swap right",
    ResizeMode resize_mode "prefix+r" "resize mode",
    ResizeLeft resize_pane_left "" "move the border left",
    ResizeDown resize_pane_down "" "move the border down",
    ResizeUp resize_pane_up "" "move the border up",
    ResizeRight resize_pane_right "" "move the border right",
    ToggleSidebar toggle_sidebar "prefix+b" "collapse or open the sidebar",
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Runs {
    /// With no pane.
    #[default]
    Shell,
    Pane,
    Popup,
    /// The command is `PLUGIN.ACTION`.
    PluginAction,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
pub(crate) struct Custom {
    key: Bindings,
    pub(crate) command: String,
    #[serde(default)]
    pub(crate) r#type: Runs,
    description: Option<String>,
    #[serde(default, deserialize_with = "length")]
    pub(crate) width: Option<Length>,
    #[serde(default, deserialize_with = "length")]
    pub(crate) height: Option<Length>,
}

fn length<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Length>, D::Error> {
    let written = serde_json::Value::deserialize(deserializer)?;
    written.as_str().map_or_else(|| written.to_string().parse(), str::parse).map(Some).map_err(serde::de::Error::custom)
}

/// The modifier that goes with 1 to 9.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Numbered(Bindings);

impl TryFrom<String> for Numbered {
    type Error = String;

    fn try_from(modifier: String) -> Result<Self, String> {
        Written::One(if modifier.is_empty() { modifier } else { format!("{modifier}+1..9") }).try_into().map(Self)
    }
}

sections! {
    pub(crate) struct Indexed {
        tabs: Numbered = Numbered::default(),
        workspaces: Numbered = Numbered::default(),
        agents: Numbered = Numbered::default(),
    }
}

impl Bindings {
    pub(crate) fn has(&self, key: &Key) -> bool {
        self.0.iter().any(|binding| binding.chord == Chord::of(key))
    }
}

/// The bindings in force. The user's own displace the defaults.
#[derive(Default)]
pub(crate) struct Keymap {
    bound: Vec<(Binding, Action)>,
    descriptions: Vec<(Action, String)>,
}

impl Keymap {
    pub(crate) fn new(keys: &Keys) -> Self {
        let (actions, mut map) = (keys.actions(), Self::default());
        let custom = keys.command.iter().enumerate().map(|(index, custom)| (Action::Custom(index), custom.key.clone()));
        let Indexed { tabs, workspaces, agents } = keys.indexed.clone();
        let numbered =
            [(Action::SwitchTab, tabs.0), (Action::SwitchWorkspace, workspaces.0), (Action::FocusAgent, agents.0)];
        let own = actions.iter().filter_map(|(action, own, ..)| Some((*action, (*own).clone()?)));
        let defaults = actions
            .iter()
            .filter(|(_, own, ..)| own.is_none())
            .map(|(action, _, default, _)| (*action, bindings(default)));
        for (action, bindings) in custom.chain(own).chain(numbered).chain(defaults) {
            for binding in bindings.0.into_iter().filter(|binding| binding.chord != keys.prefix) {
                if map.find(binding.prefixed, binding.chord).is_none() {
                    map.bound.push((binding, action));
                }
            }
        }
        let of_custom =
            keys.command.iter().map(|custom| custom.description.clone().unwrap_or_else(|| custom.command.clone()));
        let of_actions = actions.iter().map(|(action, .., description)| (*action, (*description).to_owned()));
        map.descriptions = of_actions.chain((0..).map(Action::Custom).zip(of_custom)).collect();
        map
    }

    /// The action, and its number if it takes one.
    pub(crate) fn find(&self, prefixed: bool, chord: Chord) -> Option<(Action, usize)> {
        let found = self.bound.iter().find(|(binding, _)| (binding.prefixed, binding.chord) == (prefixed, chord));
        found.map(|(binding, action)| (*action, binding.index))
    }

    pub(crate) fn described(&self) -> &[(Action, String)] {
        &self.descriptions
    }

    /// An action's keys as a person would read them.
    pub(crate) fn shown(&self, action: Action, prefix: Chord) -> String {
        let own = || self.bound.iter().filter(|(_, bound)| *bound == action).map(|(binding, _)| binding);
        let range = if own().any(|binding| binding.index > 0) { "..9" } else { "" };
        let name = |binding: &Binding| {
            format!("{}{}{range}", if binding.prefixed { format!("{prefix} ") } else { String::new() }, binding.chord)
        };
        own().filter(|binding| binding.index == 0).map(name).collect::<Vec<_>>().join(", ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chord(name: &str) -> Chord {
        name.to_owned().try_into().expect(name)
    }

    #[test]
    fn a_users_key_displaces_the_default_that_had_it() {
        let map = Keymap::new(&Keys {
            zoom: Some(bindings("prefix+c")),
            switch_workspace: Some(bindings("alt+1..9")),
            ..Keys::default()
        });
        assert_eq!(map.find(true, chord("c")), Some((Action::Zoom, 0)));
        assert_eq!(map.find(true, chord("z")), None);
        assert_eq!(map.find(false, chord("alt+3")), Some((Action::SwitchWorkspace, 2)));
        assert_eq!(
            [Action::NewTab, Action::SwitchTab].map(|action| map.shown(action, chord("ctrl+a"))),
            ["", "ctrl+a 1..9"]
        );
    }

    #[test]
    fn a_key_matches_however_the_terminal_wrote_it() {
        let kitty = Key { shifted: Some('?'), ..Key::new(Code::Char('/'), Mods::SHIFT | Mods::NUM_LOCK) };
        let cyrillic = Key { base: Some('b'), ..Key::new(Code::Char('и'), Mods::CTRL) };
        assert_eq!(
            [Chord::of(&kitty), Chord::of(&cyrillic), chord("N")],
            [chord("?"), chord("ctrl+b"), chord("shift+n")]
        );
    }

    #[test]
    fn every_default_is_a_key_and_none_is_taken_twice() {
        let keys = Keys::default();
        let map = Keymap::new(&keys);
        for (action, _, default, _) in keys.actions() {
            assert_eq!(map.shown(action, keys.prefix), default.replace("prefix+", "ctrl+b "));
        }
    }
}
