//! Turns settings into the command line of one kind of agent.

use std::collections::BTreeMap;

use serde::Deserialize;
use zynk_protocol::calls::team::Settings;
use zynk_protocol::{Error, Result};

use super::Kind;

/// The words for each setting, or none if the agent cannot take it. `{value}` is the setting, and `{file}` a file that
/// holds it; `{json}` and `{file_json}` are the same, quoted. A word such as `NAME=...` is a variable.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Launch {
    model: Vec<String>,
    thinking: Vec<String>,
    thinking_levels: Vec<String>,
    /// The tools are joined by commas.
    tools: Vec<String>,
    /// What it calls the tools that definitions name as Pi does.
    tool_names: BTreeMap<String, String>,
    system_prompt: Vec<String>,
    read_only: Vec<String>,
}

fn fill(template: &str, value: &str, file: &str) -> String {
    let marks = [
        ("{value}", value.to_owned()),
        ("{file}", file.to_owned()),
        ("{json}", serde_json::json!(value).to_string()),
        ("{file_json}", serde_json::json!(file).to_string()),
    ];
    marks
        .iter()
        .find(|(mark, _)| template.contains(mark))
        .map_or(template.to_owned(), |(mark, text)| template.replace(mark, text))
}

impl Kind {
    /// `prompt_file` holds the system prompt. A list of tools says all that the agent may do, and so outranks `read_only`.
    pub(crate) fn command_with(&self, settings: &Settings, prompt_file: &str) -> Result<Vec<String>> {
        let (own, refuse) =
            (
                &self.launch,
                |cause: String, next: String| Err(Error::new("unsupported_agent_setting", cause).next(next)),
            );
        let tools = settings.tools.as_ref().map(|tools| {
            tools.iter().map(|tool| own.tool_names.get(tool).unwrap_or(tool).as_str()).collect::<Vec<_>>().join(",")
        });
        let read_only = (settings.read_only && tools.is_none() && !own.read_only.is_empty()).then(String::new);
        let all = [
            ("a model", &own.model, &settings.model),
            ("a thinking level", &own.thinking, &settings.thinking),
            ("a list of tools", &own.tools, &tools),
            ("a system prompt", &own.system_prompt, &settings.system_prompt),
            ("", &own.read_only, &read_only),
        ];
        let (mut variables, mut words) = (Vec::new(), self.command.clone());
        for (what, templates, value) in
            all.into_iter().filter_map(|(what, templates, value)| Some((what, templates, value.as_ref()?)))
        {
            if templates.is_empty() {
                return refuse(
                    format!("{} cannot be given {what}", self.name),
                    "leave that out, or choose another kind".to_owned(),
                );
            } else if value.starts_with('-') && templates.iter().any(|template| template == "{value}") {
                return refuse(
                    format!("{value:?} is not {what}"),
                    "give one that does not start with a dash".to_owned(),
                );
            }
            for template in templates {
                let list =
                    if template.starts_with(|c: char| c.is_ascii_uppercase()) { &mut variables } else { &mut words };
                list.push(fill(template, value, prompt_file));
            }
        }
        if let Some(level) = settings.thinking.as_ref().filter(|level| !own.thinking_levels.contains(level)) {
            return refuse(
                format!("{} has no thinking level {level:?}", self.name),
                format!("use one of: {}", own.thinking_levels.join(", ")),
            );
        }
        Ok(variables.first().map(|_| "env".to_owned()).into_iter().chain(variables.clone()).chain(words).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn command(kind: &str, settings: Settings) -> Result<String, String> {
        let kind = crate::agent::Catalog::load(None).get(kind).cloned().expect("a kind");
        kind.command_with(&settings, "/p").map(|words| words.join(" ")).map_err(|error| error.message)
    }

    #[test]
    fn each_setting_is_taken_or_refused() {
        let (text, none) = (|text: &str| Some(text.to_owned()), Settings::default);
        let limited = Settings { tools: Some(vec!["read".into(), "Task".into()]), read_only: true, ..none() };
        assert_eq!(command("claude", limited.clone()), Ok("claude --tools=Read,Task".into()));
        assert_eq!(command("codex", limited), Err("codex cannot be given a list of tools".into()));
        assert_eq!(
            command("gemini", Settings { system_prompt: text("x"), read_only: true, ..none() }),
            Ok("env GEMINI_SYSTEM_MD=/p gemini --approval-mode=plan".into())
        );
        assert_eq!(
            command("codex", Settings { system_prompt: text("\"{file}\n"), ..none() }),
            Ok(r#"codex --no-daemon --config=developer_instructions="\"{file}\n""#.into())
        );
        assert!(
            command("claude", Settings { thinking: text("off"), ..none() }).is_err()
                && command("pi", Settings { model: text("--yolo"), ..none() }).is_err()
        );
        assert_eq!(command("amp", Settings { read_only: true, ..none() }), Ok("amp".into()));
    }
}
