//! The skill that teaches an agent to use zynk.

use std::path::PathBuf;

use zynk_protocol::{Error, Result};

use super::{Agent, State, failed};
use crate::files;

pub(crate) const SKILL: &str = include_str!("SKILL.md");

impl Agent {
    pub(crate) fn skill_path(&self) -> Option<PathBuf> {
        Some(self.folder.join(self.integration.skills.as_ref()?).join("zynk/SKILL.md"))
    }

    pub(crate) fn is_present(&self) -> bool {
        self.folder.is_dir()
    }

    pub(crate) fn skill_state(&self) -> Result<(State, PathBuf)> {
        let path = self.skill_path().ok_or_else(|| {
            Error::new("unsupported_agent_kind", format!("zynk does not know where {} keeps skills", self.name))
                .next("save the output of `zynk --skill` there yourself")
        })?;
        let state = match files::read(&path).map_err(|cause| failed(&path, cause))?.as_str() {
            "" => State::Missing,
            SKILL => State::Current,
            _ => State::Outdated,
        };
        Ok((state, path))
    }

    /// A file that differs may hold the user's edits, so only `force` replaces it.
    pub(crate) fn install_skill(&self, force: bool) -> Result<PathBuf> {
        match self.skill_state()? {
            (State::Outdated, path) if !force => {
                Err(failed(&path, "it differs from this version's").next("add `--force` to replace it"))
            }
            (_, path) => files::save(&path, SKILL).map_err(|cause| failed(&path, cause)).map(|()| path),
        }
    }
}
