//! Reads config.toml a section at a time, so that a mistake costs one section and is named with its place.

mod node;

use std::ops::Range;
use std::path::PathBuf;

use serde::de::{DeserializeOwned, IntoDeserializer};
use toml::de::{DeTable, DeValue};

pub use node::{AllowControl, Model, NewCwd, NodeConfig, ShellMode};

use crate::files;
use crate::home::path_from_env;

/// The folder for config.toml and the user's agent files.
pub fn folder() -> Option<PathBuf> {
    let base = path_from_env("XDG_CONFIG_HOME").or_else(|| Some(std::env::home_dir()?.join(".config")));
    Some(base?.join("zynk"))
}

pub fn path() -> Option<PathBuf> {
    path_from_env("ZYNK_CONFIG_PATH").or_else(|| Some(folder()?.join("config.toml")))
}

/// A config file being read, and what is wrong with it so far.
pub struct ConfigFile<'a> {
    text: &'a str,
    sections: DeTable<'a>,
    /// Nothing of the file could be read, so every section stays as it was.
    broken: bool,
    diagnostics: Vec<String>,
}

impl ConfigFile<'_> {
    /// Lets `read` take its sections from the user's file. Returns the diagnostics.
    pub fn read(read: impl FnOnce(&mut ConfigFile)) -> Vec<String> {
        match path().map(|path| (files::named(&path, files::MAX_SETTINGS).and_then(files::utf8), path)) {
            Some((Ok(text), _)) => Self::read_text(&text, read),
            Some((Err(cause), path)) if cause.kind() != std::io::ErrorKind::NotFound => {
                vec![format!("config.toml: cannot read {}: {cause}", path.display())]
            }
            _ => Self::read_text("", read),
        }
    }

    pub fn read_text(text: &str, read: impl FnOnce(&mut ConfigFile)) -> Vec<String> {
        let mut file = ConfigFile { text, sections: DeTable::new(), broken: false, diagnostics: Vec::new() };
        match DeTable::parse(text) {
            Ok(table) => file.sections = table.into_inner(),
            Err(error) => {
                file.broken = true;
                file.report(error.span(), error.message());
            }
        }
        read(&mut file);
        file.diagnostics
    }

    pub fn report(&mut self, span: Option<Range<usize>>, problem: &str) {
        let place = span.and_then(|span| self.text.get(..span.start)).map(|before| {
            let line = before.rsplit('\n').next().unwrap_or_default().trim_start_matches('\u{feff}');
            format!(":{}:{}", before.matches('\n').count() + 1, line.chars().count() + 1)
        });
        self.diagnostics.push(format!("config.toml{}: {}", place.unwrap_or_default(), crate::text::line(problem, 400)));
    }

    /// Replaces `target` with the section, or with its defaults if the file has none.
    /// A section with a wrong value leaves `target` as it was.
    pub fn section<T: DeserializeOwned + Default>(&mut self, name: &str, target: &mut T) {
        let Some(section) = self.sections.remove(name) else {
            if !self.broken {
                *target = T::default();
            }
            return;
        };
        let mut unknown = Vec::new();
        match serde_ignored::deserialize(section.clone().into_deserializer(), |path| unknown.push(path.to_string())) {
            Ok(value) => *target = value,
            Err::<_, toml::de::Error>(error) => {
                self.report(error.span().or(Some(section.span())), &format!("[{name}] {}", error.message()));
            }
        }
        for key in unknown {
            let key = key.replace(".?", "");
            self.report(span_of(section.get_ref(), &key), &format!("unknown key `{name}.{key}`"));
        }
    }

    /// Names every section that nobody took.
    pub fn report_rest(&mut self) {
        for (key, _) in std::mem::take(&mut self.sections) {
            self.report(Some(key.span()), &format!("unknown key `{}`", key.get_ref()));
        }
    }
}

fn span_of(value: &DeValue, dotted: &str) -> Option<Range<usize>> {
    let (step, rest) = dotted.split_once('.').unwrap_or((dotted, ""));
    let (span, inner) = match value {
        DeValue::Table(table) => table.get_key_value(step).map(|(key, inner)| (key.span(), inner))?,
        DeValue::Array(items) => items.get(step.parse::<usize>().ok()?).map(|inner| (inner.span(), inner))?,
        _ => return None,
    };
    span_of(inner.get_ref(), rest).or(Some(span))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(config: &mut NodeConfig, text: &str) -> Vec<String> {
        ConfigFile::read_text(text, |file| {
            config.update(file);
            file.report_rest();
        })
    }

    #[test]
    fn a_wrong_value_keeps_its_last_good_section_and_spares_the_others() {
        let mut config = NodeConfig::default();
        load(&mut config, "[server]\nheadless_cols = 99");
        let problems = load(&mut config, "[server]\nheadless_cols = 'x'\n[advanced]\nscrollback_lines = 5");
        assert!(problems[0].starts_with("config.toml:2:17: [server] invalid type"), "{problems:?}");
        assert_eq!((config.server.headless_cols, config.advanced.scrollback_lines), (99, 5));
    }

    #[test]
    fn an_unknown_key_is_named_and_its_neighbours_apply() {
        let mut config = NodeConfig::default();
        let problems = load(&mut config, "[server]\n  cols = 1\nheadless_rows = 7\n[nope]");
        assert_eq!(problems, ["config.toml:2:3: unknown key `server.cols`", "config.toml:4:2: unknown key `nope`"]);
        assert_eq!(config.server.headless_rows, 7);
    }

    #[test]
    fn a_file_that_is_not_toml_changes_nothing() {
        let mut config = NodeConfig::default();
        load(&mut config, "[server]\nheadless_rows = 7");
        assert_eq!(load(&mut config, "[server\n").len(), 1);
        assert_eq!(config.server.headless_rows, 7);
    }

    #[test]
    fn a_byte_order_mark_and_crlf_change_nothing() {
        let mut config = NodeConfig::default();
        assert_eq!(load(&mut config, "\u{feff}[server]\r\nheadless_rows = 7\r\n"), [""; 0]);
        assert_eq!(config.server.headless_rows, 7);
    }
}
