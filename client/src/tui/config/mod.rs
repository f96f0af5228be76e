//! config.toml, as the client reads it. The client checks the node's sections too, so one command names every mistake.

pub(crate) mod edit;
pub(crate) mod keys;
pub(crate) mod theme;
pub(crate) mod ui;

use zynk_protocol::config::{ConfigFile, NodeConfig};
use zynk_protocol::sections;

pub(crate) const DEFAULT_CONFIG: &str = include_str!("default.toml");

sections! { pub(crate) struct Remote { predict_echo: bool = true, manage_ssh_config: bool = true, } }

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Config {
    pub(crate) remote: Remote,
    pub(crate) onboarding: Option<bool>,
    pub(crate) theme: theme::ThemeConfig,
    pub(crate) ui: ui::Ui,
    pub(crate) keys: keys::Keys,
    pub(crate) node: NodeConfig,
}

impl Config {
    /// Reads the user's file again. A section with a mistake stays as it was. Returns the diagnostics.
    pub(crate) fn reload(&mut self) -> Vec<String> {
        ConfigFile::read(|file| self.update(file))
    }

    fn update(&mut self, file: &mut ConfigFile) {
        file.section("onboarding", &mut self.onboarding);
        file.section("theme", &mut self.theme);
        file.section("ui", &mut self.ui);
        file.section("keys", &mut self.keys);
        file.section("remote", &mut self.remote);
        self.node.update(file);
        // A file written for zynk 3.2 may have this. It sets nothing here.
        file.section("update", &mut toml::Table::new());
        file.report_rest();
        let sound = &self.ui.sound;
        for path in [&sound.path, &sound.done_path, &sound.request_path].into_iter().flatten() {
            if !sound_file(path).is_file() {
                file.report(None, &format!("[ui.sound] there is no file {}", sound_file(path).display()));
            }
        }
    }
}

/// A relative path starts at the config file's folder.
pub(crate) fn sound_file(path: &str) -> std::path::PathBuf {
    let config = zynk_protocol::config::path().unwrap_or_default();
    config.parent().unwrap_or(&config).join(zynk_protocol::home::expand(path))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> (Config, Vec<String>) {
        let mut config = Config::default();
        let problems = ConfigFile::read_text(text, |file| config.update(file));
        (config, problems)
    }

    #[test]
    fn the_default_file_states_the_real_defaults() {
        let (config, problems) = read(DEFAULT_CONFIG);
        assert_eq!(problems, [""; 0]);
        let shown = |keys: &keys::Keys| {
            let map = keys::Keymap::new(keys);
            map.described().iter().map(|(action, _)| map.shown(*action, keys.prefix)).collect::<Vec<_>>()
        };
        let uncommented =
            DEFAULT_CONFIG.lines().map(|line| line.strip_prefix("#~ ").unwrap_or(line)).collect::<Vec<_>>().join("\n");
        let (with_keys, problems) = read(&uncommented);
        assert_eq!((shown(&with_keys.keys), problems), (shown(&config.keys), vec![]));
        assert_eq!(config, Config::default());
    }

    #[test]
    fn each_kind_of_mistake_is_placed_and_explained() {
        for (text, expected) in [
            ("[theme]\nname = 'nope'", "config.toml:2:8: [theme] unknown theme \"nope\"; there are: catppuccin,"),
            ("[keys]\nzoom = ['prefix+z', 'ctrl+nope']", "config.toml:2:8: [keys] \"ctrl+nope\" is not a key"),
            (
                "[[keys.command]]\nkey = 'f1'\ncommand = 'x'\nwide = 3",
                "config.toml:4:1: unknown key `keys.command.0.wide`",
            ),
            ("[ui.sidebar.agents]\nrows = [['agnet']]", "config.toml:2:9: [ui] unknown token \"agnet\""),
            ("[ui]\npane_gaps = 'yes'", "config.toml:2:13: [ui] invalid type"),
        ] {
            let problems = read(text).1;
            assert!(matches!(&problems[..], [only] if only.starts_with(expected)), "{problems:?}");
        }
    }
}
