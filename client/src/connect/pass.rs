//! What a login by ssh leaves behind, so that later ones can go straight to the node.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use zynk_protocol::ids::{NodeId, sha256};
use zynk_protocol::ssh::Target;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Pass {
    /// This client's private key.
    pub(super) key: Vec<u8>,
    pub(super) node: NodeId,
    pub(super) addresses: Vec<String>,
    pub(super) expires: Timestamp,
    /// Whether ssh forwards the user's agent, which works only while it runs.
    pub(super) forwards_agent: bool,
    /// Whether UDP worked last time.
    pub(super) direct: bool,
}

pub(super) fn path(home: &Path, target: &Target) -> PathBuf {
    home.join("remotes").join(data_encoding::HEXLOWER.encode(&sha256(&[target.to_string().as_bytes()])[..16]))
}

impl Pass {
    pub(super) fn load(path: &Path) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(path).ok()?).ok().filter(|pass: &Self| pass.expires > Timestamp::now())
    }

    /// If this fails, the next login is by ssh again.
    pub(super) fn save(&self, path: &Path) -> Option<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(path.parent()?).ok()?;
        zynk_protocol::files::replace(path, &serde_json::to_vec(self).ok()?, Some(0o600)).ok()
    }
}
