//! Plugins on disk: their manifests, and the registry that the command line and the node share.

use std::fs;
use std::path::{Path, PathBuf};

use crate::calls::Reply;
use crate::info::plugin::{Item, Manifest, Plugin, PluginSource};
use crate::{Error, Result, config};

const MANIFEST: &str = "zynk-plugin.toml";
const MAX_BYTES: usize = 256 << 10;

fn is_for_linux(platforms: Option<&Vec<String>>) -> bool {
    platforms.is_none_or(|all| all.iter().any(|platform| platform == "linux"))
}

fn is_id(id: &str, marks: &str) -> bool {
    (1..=120).contains(&id.len())
        && !id.starts_with(['.', '-'])
        && id.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
}

impl Manifest {
    /// Tables for other systems are left out.
    fn parse(text: &str) -> Result<Self, String> {
        let mut own: Self = toml::from_str(text).map_err(|error| error.to_string())?;
        for list in [
            &mut own.build,
            &mut own.startup,
            &mut own.actions,
            &mut own.events,
            &mut own.panes,
            &mut own.link_handlers,
        ] {
            list.retain(|item| is_for_linux(item.platforms.as_ref()));
        }
        let is_action = |id: &String| own.actions.iter().any(|action| action.id == *id);
        let named = || own.actions.iter().chain(&own.panes).chain(&own.link_handlers);
        let rules = [
            (
                is_id(&own.plugin_id, ":._-"),
                "`id` has up to 120 letters, digits and `:._-`, and starts with no dot or dash",
            ),
            (is_for_linux(own.platforms.as_ref()), "its `platforms` leave out linux"),
            (
                named().all(|item| is_id(&item.id, ":_-")),
                "each action, pane and link handler needs an `id` of letters, digits and `:_-`",
            ),
            (own.commands().all(|(_, item)| !item.command.is_empty()), "each `command` is a list of at least one word"),
            (own.events.iter().all(|item| item.on.is_some()), "each event hook needs `on`"),
            (
                own.link_handlers
                    .iter()
                    .all(|item| item.pattern.is_some() && item.action.as_ref().is_some_and(is_action)),
                "each link handler needs a `pattern`, and one of the plugin's actions",
            ),
        ];
        rules.iter().try_for_each(|(holds, rule)| holds.then_some(()).ok_or(*rule))?;
        Ok(own)
    }

    /// Everything that it may run, each with when.
    pub fn commands(&self) -> impl Iterator<Item = (&str, &Item)> {
        let all = [
            ("build", &self.build),
            ("startup", &self.startup),
            ("action", &self.actions),
            ("event", &self.events),
            ("pane", &self.panes),
        ];
        all.into_iter().flat_map(|(when, items)| items.iter().map(move |item| (when, item)))
    }

    pub fn read(root: &Path) -> Result<Self> {
        let path = root.join(MANIFEST);
        let missing = |cause| {
            Error::new("plugin_manifest_not_found", format!("cannot read {}: {cause}", path.display()))
                .next(format!("name a folder with a {MANIFEST} in UTF-8"))
        };
        let text = crate::files::regular(&path, MAX_BYTES).and_then(crate::files::utf8);
        Self::parse(&text.map_err(missing)?).map_err(|cause| {
            Error::new("invalid_plugin_manifest", format!("{}: {cause}", path.display()))
                .next("mend it, and run this again")
        })
    }
}

impl Plugin {
    /// A relative program with a slash in it starts at the plugin's folder.
    pub fn argv(&self, item: &Item) -> Vec<String> {
        let mut argv = item.command.clone();
        if let Some(program) = argv.first_mut().filter(|program| program.contains('/')) {
            *program = Path::new(&self.plugin_root).join(&program).display().to_string();
        }
        argv
    }

    pub fn at(root: &Path, enabled: bool, source: PluginSource) -> Result<Self> {
        let (manifest_path, plugin_root) = (root.join(MANIFEST).display().to_string(), root.display().to_string());
        Ok(Self { manifest: Manifest::read(root)?, manifest_path, plugin_root, enabled, source, warnings: None })
    }
}

/// A path under zynk's config folder.
pub fn path(name: &str) -> Result<PathBuf> {
    config::folder()
        .map(|folder| folder.join(name))
        .ok_or_else(|| Error::new("no_home", "this account has no home folder").next("set XDG_CONFIG_HOME"))
}

pub fn config_folder(id: &str) -> Result<PathBuf> {
    path(&format!("plugins/config/{id}"))
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::new("plugin_registry_failed", format!("cannot use plugins.json in zynk's config folder: {cause}"))
        .next("mend it, or move it aside")
}

fn registered() -> Result<Vec<Plugin>> {
    match fs::read(path("plugins.json")?) {
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Ok(Vec::new()),
        read => serde_json::from_slice(&read.map_err(failed)?).map_err(failed),
    }
}

/// Those with this id or all, each with its manifest as it is now.
pub fn list(id: Option<&str>) -> Result<Vec<Plugin>> {
    let refresh = |plugin: Plugin| match Manifest::read(plugin.plugin_root.as_ref()) {
        Ok(manifest) => Plugin { manifest: Manifest { plugin_id: plugin.manifest.plugin_id, ..manifest }, ..plugin },
        Err(error) => Plugin { warnings: Some(vec![error.message]), ..plugin },
    };
    let found: Vec<_> = registered()?
        .into_iter()
        .filter(|plugin| id.is_none_or(|id| plugin.manifest.plugin_id == id))
        .map(refresh)
        .collect();
    id.filter(|_| found.is_empty()).map_or(Ok(found), |id| Err(Error::not_found("plugin", id)))
}

fn change<T>(edit: impl FnOnce(&mut Vec<Plugin>) -> Result<T>) -> Result<T> {
    let (folder, file) = (path("")?, path("plugins.json")?);
    let lock = fs::create_dir_all(&folder).and_then(|()| fs::File::open(&folder)).map_err(failed)?;
    lock.lock().map_err(failed)?;
    let mut all = registered()?;
    let outcome = edit(&mut all)?;
    crate::files::replace(&file, format!("{:#}\n", serde_json::json!(all)).as_bytes(), None).map_err(failed)?;
    Ok(outcome)
}

pub fn register(plugin: Plugin) -> Result<Reply> {
    change(|all| {
        all.retain(|other| other.manifest.plugin_id != plugin.manifest.plugin_id);
        all.push(plugin.clone());
        Ok(Reply::PluginLinked { plugin })
    })
}

pub fn link(path: &str, enabled: bool) -> Result<Reply> {
    let path = std::path::absolute(crate::home::expand(path)).map_err(Error::invalid_params)?;
    let root = path.parent().filter(|_| path.ends_with(MANIFEST)).unwrap_or(&path);
    register(Plugin::at(root, enabled, PluginSource { kind: "local".to_owned(), url: None, commit: None })?)
}

pub fn unlink(plugin_id: String) -> Result<Reply> {
    let removed = change(|all| Ok(all.extract_if(.., |plugin| plugin.manifest.plugin_id == plugin_id).count() > 0))?;
    Ok(Reply::PluginUnlinked { plugin_id, removed })
}

pub fn set_enabled(id: &str, enabled: bool) -> Result<Reply> {
    change(|all| {
        let plugin = all
            .iter_mut()
            .find(|plugin| plugin.manifest.plugin_id == id)
            .ok_or_else(|| Error::not_found("plugin", id))?;
        plugin.enabled = enabled;
        let plugin = plugin.clone();
        Ok(if enabled { Reply::PluginEnabled { plugin } } else { Reply::PluginDisabled { plugin } })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "id = 'a.b'\nname = 'A'\nversion = '1'\nmin_zynk_version = '3.0.0'\n[[actions]]\nid = 'go'\ncommand = ['true']\n\
        [[actions]]\nid = 'other'\nplatforms = ['windows']\n";

    #[test]
    fn a_manifest_reads_the_same_however_it_was_saved() {
        for text in [CLEAN.to_owned(), format!("\u{feff}{}", CLEAN.replace('\n', "\r\n"))] {
            assert_eq!(Manifest::parse(&text).map(|own| own.actions.len()), Ok(1));
        }
    }

    #[test]
    fn an_id_cannot_leave_its_folder_and_a_command_is_no_shell_text() {
        for (from, to) in
            [("a.b", "../b"), ("a.b", ".."), ("'go'", "'g.o'"), ("['true']", "'true'"), ("['true']", "[]")]
        {
            assert!(Manifest::parse(&CLEAN.replace(from, to)).is_err(), "{to}");
        }
    }
}
