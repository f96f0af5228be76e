//! What makes a node itself across restarts: its key, its name and its port.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::path::Path;

use serde::{Deserialize, Serialize};
use zynk_protocol::quic::Identity;
use zynk_protocol::{Error, Result, address};

use crate::{files, os};

const KEY: &str = "node.key";
const SETTINGS: &str = "node.json";

fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    match std::fs::read(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some).map_err(files::failed(path)),
    }
}

fn damaged(path: &Path, loss: &str) -> Error {
    Error::new("state_damaged", format!("{} is damaged", path.display()))
        .next(format!("restore it, or delete it {loss}"))
}

pub(super) fn replace_identity(folder: &Path) -> Result<Vec<u8>> {
    let (path, key) = (folder.join(KEY), Identity::generate());
    files::replace(&path, &key).map_err(files::failed(&path)).map(|()| key)
}

pub(crate) fn load_identity(folder: &Path) -> Result<Identity> {
    let path = folder.join(KEY);
    let key = read(&path)?.map_or_else(|| replace_identity(folder), Ok)?;
    Identity::from_pkcs8(&key).ok_or_else(|| damaged(&path, "to become a new node, which must join its mesh again"))
}

#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Settings {
    pub(super) name: String,
    pub(super) listen: Option<SocketAddr>,
}

impl Settings {
    pub(super) fn load(folder: &Path) -> Result<Self> {
        let path = folder.join(SETTINGS);
        let Some(saved) = read(&path)? else {
            let host = address::name_from(os::host_name().split('.').next().unwrap_or_default());
            return Ok(Self { name: host.unwrap_or_else(|| "node".to_owned()), listen: None });
        };
        serde_json::from_slice(&saved).map_err(|_| damaged(&path, "and give `--name` and `--listen` again"))
    }

    pub(super) fn save(&self, folder: &Path) -> Result<()> {
        let (path, content) = (folder.join(SETTINGS), serde_json::to_vec_pretty(self).map_err(Error::internal)?);
        if read(&path)?.as_ref() == Some(&content) {
            return Ok(());
        }
        files::replace(&path, &content).map_err(files::failed(&path))
    }
}
