//! One data file for each kind of agent. The node reads its rules, and the client its `[integration]`.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::files;
use crate::home::{expand, path_from_env};
use crate::words;

macro_rules! built_in {
    ($($name:ident)*) => {
        &[$((stringify!($name), include_str!(concat!(stringify!($name), ".toml")))),*]
    };
}

const BUILT_IN: &[(&str, &str)] = built_in!(
    agy amp claude cline codex copilot cursor devin droid gemini grok hermes kilo kimi kiro maki mastracode omp
    opencode pi qodercli qwen
);

pub struct KindFile {
    pub name: String,
    /// `None` for one that is built in.
    pub path: Option<PathBuf>,
    text: std::io::Result<Cow<'static, str>>,
}

impl KindFile {
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, String> {
        toml::from_str(self.text.as_ref().map_err(ToString::to_string)?).map_err(|error| error.to_string())
    }

    pub fn source(&self) -> String {
        self.path.as_ref().map_or_else(|| "built in".to_owned(), |path| path.display().to_string())
    }
}

pub fn user_folder() -> Option<PathBuf> {
    Some(crate::config::folder()?.join("agents"))
}

/// The built-in files, then those in `folder`. A later one replaces the agent of its name.
pub fn files(folder: Option<&Path>) -> impl Iterator<Item = KindFile> {
    let built_in =
        |(name, text): &(&str, &'static str)| KindFile { name: (*name).into(), path: None, text: Ok((*text).into()) };
    let own = |path: PathBuf| {
        let name = path.file_name()?.to_str()?.strip_suffix(".toml").filter(|name| !name.starts_with('.'))?.to_owned();
        let text = files::regular(&path, files::MAX_SETTINGS).and_then(files::utf8);
        Some(KindFile { name, text: text.map(Cow::Owned), path: Some(path) })
    };
    let listed = folder.and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten();
    BUILT_IN.iter().map(built_in).chain(listed.map(|file| file.path()).filter_map(own))
}

words! {
    /// What an agent's event means.
    Moment {
        Session = "session",
        /// A prompt was submitted. It is searched for the headers of messages.
        Prompt = "prompt",
        Working = "working",
        Blocked = "blocked",
        /// A tool call has ended, which is when a steering message can be handed over.
        ToolDone = "tool-done",
        Idle = "idle",
    }
}

/// How zynk is wired into an agent's own settings.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Integration {
    /// The agent's settings folder: the first of these whose variable is set.
    folder: Vec<String>,
    /// Where the hooks go, within the folder: JSON, TOML, or the place for `script`.
    pub file: String,
    /// A JSON file that the agent reads instead if it exists, and that has the events at its top.
    pub overriding_file: Option<String>,
    /// The name of a script that zynk ships, for an agent that has extensions and no hooks.
    pub script: Option<String>,
    /// What is added to the list under `hooks.EVENT`. `{command}` and `{event}` are filled in.
    pub entry: Value,
    /// What the file must hold beside `hooks`.
    pub beside: serde_json::Map<String, Value>,
    pub events: BTreeMap<String, Moment>,
    /// What a `tool-done` hook prints to hand `{text}` to the model.
    pub steer: Option<Value>,
    /// What a `session` hook prints to hand `{text}` to the model.
    pub brief: Option<Value>,
    pub context: Option<ContextPointers>,
    pub mcp: Option<McpEntry>,
    /// Where skills go, within the folder.
    pub skills: Option<String>,
    /// What is left for the user to do after installing.
    pub note: Option<String>,
}

/// JSON pointers into a line of the agent's transcript.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ContextPointers {
    /// These add up to the tokens in use.
    pub used: Vec<String>,
    pub limit: Option<String>,
}

/// Registers `zynk mcp` as `key.zynk` in a file. `{zynk}` is the program's path.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct McpEntry {
    /// Within the folder, or else the first of these whose variable is set.
    file: Vec<String>,
    pub key: String,
    pub entry: Value,
}

impl Integration {
    pub fn folder(&self) -> Option<PathBuf> {
        first_set(&self.folder).filter(|folder| folder.is_absolute())
    }
}

impl McpEntry {
    pub fn file(&self, folder: &Path) -> PathBuf {
        folder.join(first_set(&self.file).unwrap_or_default())
    }
}

fn first_set(choices: &[String]) -> Option<PathBuf> {
    choices.iter().find_map(|choice| match choice.strip_prefix('$') {
        Some(rest) => {
            let (variable, below) = rest.split_once('/').unwrap_or((rest, ""));
            Some(path_from_env(variable)?.join(below))
        }
        None => Some(expand(choice)),
    })
}

/// The template, with each string that is exactly `mark` replaced.
pub fn filled(template: &Value, mark: &str, text: &str) -> Value {
    match template {
        Value::String(own) if own == mark => text.into(),
        Value::Array(items) => items.iter().map(|item| filled(item, mark, text)).collect(),
        Value::Object(fields) => fields.iter().map(|(key, field)| (key.clone(), filled(field, mark, text))).collect(),
        other => other.clone(),
    }
}
