//! Changes config.toml, keeping the user's comments, layout and symlink.

use std::fs;
use std::path::{Path, PathBuf};

use toml_edit::{DocumentMut, Item, Value};
use zynk_protocol::{Error, Result};

use crate::files::{self, save};

fn failed(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::new("config_edit_failed", format!("cannot change {}: {cause}", path.display()))
        .next("see `zynk config check`")
}

fn open() -> Result<(PathBuf, DocumentMut)> {
    let path = zynk_protocol::config::path()
        .ok_or_else(|| Error::new("no_home", "this account has no home folder").next("set ZYNK_CONFIG_PATH"))?;
    let text = files::read(&path).map_err(|cause| failed(&path, cause))?;
    let document = text.parse().map_err(|cause: toml_edit::TomlError| failed(&path, cause.message()))?;
    Ok((path, document))
}

/// Sets a dotted key, such as `ui.toast.delivery`.
pub(crate) fn set(key: &str, mut value: Value) -> Result<()> {
    let (path, mut document) = open()?;
    let mut item = document.as_item_mut();
    for step in key.split('.') {
        if item.is_none() {
            *item = Item::Table({
                let mut table = toml_edit::Table::new();
                table.set_implicit(true);
                table
            });
        }
        item = item.get_mut(step).ok_or_else(|| failed(&path, format!("what holds `{step}` is not a table")))?;
    }
    if let Some(old) = item.as_value() {
        *value.decor_mut() = old.decor().clone();
    }
    *item = Item::Value(value);
    save(&path, document.to_string()).map_err(|cause| failed(&path, cause))
}

/// Returns where the old file was copied to, if it had any keys.
pub(crate) fn reset_keys() -> Result<Option<PathBuf>> {
    let (path, mut document) = open()?;
    if document.remove("keys").is_none() {
        return Ok(None);
    }
    let copy = path.with_added_extension(format!("{}.bak", jiff::Timestamp::now().as_second()));
    fs::copy(&path, &copy).and_then(|_| save(&path, document.to_string())).map_err(|cause| failed(&path, cause))?;
    Ok(Some(copy))
}
