//! What new panes take from the newest client, such as its display and its ssh agent.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::Workspaces;
use crate::os;

const AGENT: &str = "SSH_AUTH_SOCK";
const MAX_AGENTS: usize = 16;
/// The most that a socket's address holds.
const MAX_PATH: usize = 107;

#[derive(Default)]
pub(super) struct Environment {
    /// `None` for a variable that the client lacks.
    variables: BTreeMap<String, Option<String>>,
    /// The agents of the clients so far, the newest last.
    agents: Vec<PathBuf>,
}

impl Environment {
    /// Points the link at the newest agent that still exists, and returns the path for panes to use.
    fn link_agent(&self, link: &Path) -> Option<String> {
        let own = std::env::var_os(AGENT).map(PathBuf::from);
        // After a restart, the link is all that is known of earlier clients.
        let mut known = self.agents.iter().rev().cloned().chain(link.read_link().ok()).chain(own);
        let newest = known.find(|agent| agent != link && agent.exists());
        if let Some(agent) = newest.as_ref().filter(|agent| link.read_link().ok().as_ref() != Some(agent)) {
            let draft = link.with_added_extension("new");
            let _ = std::fs::remove_file(&draft);
            let _ = std::os::unix::fs::symlink(agent, &draft).and_then(|()| std::fs::rename(draft, link));
        }
        let path = if link.is_symlink() && link.as_os_str().len() <= MAX_PATH { link.to_owned() } else { newest? };
        path.into_os_string().into_string().ok()
    }
}

impl Workspaces {
    pub(crate) fn follow_environment(&self, pid: u32) {
        let names = self.around.config.borrow().terminal.update_environment.clone();
        let Some(all) = os::environment(pid) else { return };
        self.environment.send_modify(|environment| {
            environment.variables = names.into_iter().map(|name| (name.clone(), all.get(&name).cloned())).collect();
            environment.agents.extend(all.get(AGENT).map(PathBuf::from).filter(|path| path.is_absolute()));
            environment.agents.drain(..environment.agents.len().saturating_sub(MAX_AGENTS));
            environment.link_agent(&self.home.dir.join("agent.sock"));
        });
    }

    /// `None` removes a variable.
    pub(super) fn followed_variables(&self) -> Vec<(String, Option<String>)> {
        let environment = self.environment.borrow();
        let agent = (AGENT.to_owned(), environment.link_agent(&self.home.dir.join("agent.sock")));
        environment.variables.clone().into_iter().chain([agent]).collect()
    }
}
