//! Agents that users define: Markdown files with YAML front matter, whose body is the system prompt.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use zynk_protocol::calls::team::{DefinitionScope, Settings};
use zynk_protocol::home::{expand, path_from_env};
use zynk_protocol::info::team::DefinitionInfo;
use zynk_protocol::{Error, Result, address, files, kinds, text};

const MAX_BYTES: usize = 64 << 10;

#[derive(Deserialize)]
#[serde(untagged, expecting = "`tools` is a list, or names with commas between")]
enum Tools {
    Joined(String),
    Listed(Vec<String>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct FrontMatter {
    name: String,
    description: String,
    kind: Option<String>,
    model: Option<String>,
    thinking_level: Option<String>,
    tools: Option<Tools>,
}

pub(crate) struct Definition {
    pub(crate) info: DefinitionInfo,
    pub(crate) settings: Settings,
}

/// A project's come first, and zynk's folders before Pi's.
#[derive(Default)]
pub(crate) struct Definitions {
    pub(crate) all: Vec<Definition>,
    /// Each names a file and a line.
    pub(crate) problems: Vec<String>,
}

impl Definition {
    /// An error has its line.
    pub(crate) fn parse(file: &str, usual_kind: Option<&str>) -> Result<Self, (u64, String)> {
        let file = file.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let mut marks = file
            .split_inclusive('\n')
            .scan(0, |end, line| Some((std::mem::replace(end, *end + line.len()), *end, line)))
            .filter(|(.., line)| line.trim_end() == "---");
        let opening = marks.next().filter(|(start, ..)| file[..*start].trim().is_empty());
        let (end, body, _) = opening
            .and(marks.next())
            .ok_or((1, "it must start with front matter between two `---` lines".to_owned()))?;
        let front: FrontMatter = serde_saphyr::from_str(&file[..end])
            .map_err(|error| (error.location().map_or(1, |at| at.line()), error.without_snippet().to_string()))?;
        let line_of = |key: &str| file.lines().position(|line| line.starts_with(key)).unwrap_or(0) as u64 + 1;
        address::check_agent_name(&front.name).map_err(|error| (line_of("name"), error.message))?;
        let kind = front
            .kind
            .or(usual_kind.map(str::to_owned))
            .ok_or((1, "it needs a `kind`, such as claude or codex".to_owned()))?;
        let tools = front.tools.map(|tools| match tools {
            Tools::Joined(names) => {
                names.split(',').map(|name| name.trim().to_owned()).filter(|name| !name.is_empty()).collect()
            }
            Tools::Listed(names) => names,
        });
        let system_prompt = Some(file[body..].trim().to_owned()).filter(|body| !body.is_empty());
        Ok(Self {
            info: DefinitionInfo {
                name: front.name,
                description: text::line(&front.description, 400),
                kind,
                scope: String::new(),
                path: String::new(),
            },
            settings: Settings {
                model: front.model,
                thinking: front.thinking_level,
                tools,
                system_prompt,
                read_only: false,
            },
        })
    }
}

fn read(path: &Path) -> std::io::Result<String> {
    files::regular(path, MAX_BYTES).and_then(files::utf8)
}

impl Definitions {
    pub(crate) fn around(cwd: Option<&str>) -> Self {
        let nearest =
            |name: &str| Path::new(cwd?).ancestors().map(|folder| folder.join(name)).find(|folder| folder.is_dir());
        let of_pi = path_from_env("PI_CODING_AGENT_DIR").unwrap_or_else(|| expand("~/.pi/agent")).join("agents");
        let folders: [(Option<PathBuf>, _, _); 4] = [
            (nearest(".zynk/agents"), "project", None),
            (nearest(".pi/agents"), "project", Some("pi")),
            (kinds::user_folder(), "user", None),
            (Some(of_pi), "user", Some("pi")),
        ];
        let mut found = Self::default();
        for (folder, scope, kind) in folders {
            let mut paths: Vec<_> = folder
                .iter()
                .flat_map(|folder| folder.read_dir())
                .flatten()
                .flatten()
                .map(|file| file.path())
                .collect();
            paths.retain(|path| {
                path.extension().is_some_and(|ending| ending == "md")
                    && !path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
            });
            paths.sort();
            for path in paths {
                match read(&path)
                    .map_err(|cause| (1, cause.to_string()))
                    .and_then(|file| Definition::parse(&file, kind))
                {
                    Ok(Definition { info, settings }) => found.all.push(Definition {
                        info: DefinitionInfo { scope: scope.to_owned(), path: path.display().to_string(), ..info },
                        settings,
                    }),
                    Err((line, cause)) => {
                        found.problems.push(text::line(&format!("{}:{line}: {cause}", path.display()), 600))
                    }
                }
            }
        }
        found
    }

    /// A prefix on the name outranks `scope`.
    pub(crate) fn take(mut self, wanted: &str, scope: DefinitionScope, allow_project: bool) -> Result<Definition> {
        let prefixed = wanted.split_once(':').and_then(|(prefix, name)| {
            Some((if prefix == "proj" { DefinitionScope::Project } else { prefix.parse().ok()? }, name))
        });
        let (scope, name) = prefixed.unwrap_or((scope, wanted));
        let Some(index) = self.all.iter().position(|own| {
            own.info.name == name && (scope == DefinitionScope::Both || own.info.scope == scope.as_str())
        }) else {
            let others = self
                .all
                .iter()
                .map(|own| format!("{}:{}", own.info.scope, own.info.name))
                .collect::<Vec<_>>()
                .join(", ");
            let cause = [format!("there is no kind of agent or definition {wanted:?}")]
                .into_iter()
                .chain(self.problems)
                .collect::<Vec<_>>()
                .join("; ");
            return Err(Error::new("agent_definition_not_found", cause).next(format!(
                "name a kind such as claude, or a definition; there are: {}",
                if others.is_empty() { "none" } else { &others }
            )));
        };
        match self.all.remove(index) {
            found if found.info.scope == "project" && !allow_project => Err(Error::new(
                "confirmation_required",
                format!("{} comes with the project, and decides what the agent does", found.info.path),
            )
            .next("have a person read it, and run this in a terminal or with `--allow-project`")),
            found => Ok(found),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "---\nname: reviewer\ndescription: Reviews\ntools: read, grep\nthinkingLevel: off\n---\n\nBe brief.\n---\nVery.\n";

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let settings = |file: &str| Definition::parse(file, Some("pi")).map(|found| found.settings);
        let expected = Settings {
            tools: Some(vec!["read".into(), "grep".into()]),
            thinking: Some("off".into()),
            system_prompt: Some("Be brief.\n---\nVery.".into()),
            ..Settings::default()
        };
        for file in [
            CLEAN.to_owned(),
            format!("\u{feff}\n{}", CLEAN.replace('\n', "\r\n")),
            CLEAN.replace("read, grep", "\n  - read\n  - grep").replacen("---", "---  ", 2),
        ] {
            assert_eq!(settings(&file).as_ref(), Ok(&expected), "{file:?}");
        }
    }

    #[test]
    fn a_mistake_has_its_line() {
        for (from, to, line) in
            [("tools", "toools", 4), ("reviewer", "two words", 2), ("Reviews", "a: b: c", 3), ("---\nname", "name", 1)]
        {
            assert_eq!(
                Definition::parse(&CLEAN.replace(from, to), Some("pi")).err().map(|(line, _)| line),
                Some(line),
                "{to}"
            );
        }
    }

    proptest::proptest! {
        #[test]
        fn no_file_makes_it_panic(middle in "(\\PC|[-:&*\\[{\\n ]|name: |tools:){0,60}") {
            let file = format!("---\n{middle}\n---\n"); proptest::prop_assert!(Definition::parse(&file, None).is_err());
        }
    }
}
