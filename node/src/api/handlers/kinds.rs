//! The kinds of agent that this node knows, and their integrations.

use zynk_protocol::calls::Reply;
use zynk_protocol::calls::agent::{IntegrationInstall, IntegrationUninstall, Manifests, ReloadManifests};
use zynk_protocol::info::workspace::{IntegrationDetails, KindInfo};
use zynk_protocol::{Error, Result};

use crate::agent::{Catalog, Kind};
use crate::api::context::Context;

fn manifests(cx: &Context) -> Vec<KindInfo> {
    let info = |kind: &std::sync::Arc<Kind>| KindInfo {
        agent: kind.name.clone(),
        source: kind.source.clone(),
        source_kind: if kind.source.starts_with('/') { "local" } else { "bundled" }.to_owned(),
        active_version: kind.verified.clone(),
        local_override_shadowing_remote: false,
    };
    cx.node.workspaces.around.catalog.borrow().all().map(info).collect()
}

pub(crate) async fn list(cx: &Context, _: Manifests) -> Result<Reply> {
    Ok(Reply::AgentManifestStatus { manifests: manifests(cx) })
}

pub(crate) async fn reload(cx: &Context, _: ReloadManifests) -> Result<Reply> {
    let catalog = Catalog::for_user();
    let problem = catalog
        .problems
        .first()
        .map(|problem| Error::new("invalid_agent", problem).next("mend it; the other files are in use"));
    cx.node.workspaces.around.catalog.send_replace(catalog.into());
    problem.map_or_else(|| Ok(Reply::AgentManifestReload { manifests: manifests(cx) }), Err)
}

/// The client's half of the program edits agents' settings.
async fn integrate(action: &str, target: &str) -> Result<IntegrationDetails> {
    let ran = tokio::process::Command::from(crate::os::own_program())
        .args(["integration", action, "--", target])
        .output()
        .await
        .map_err(Error::internal)?;
    let said = String::from_utf8_lossy(&[ran.stdout, ran.stderr].concat()).into_owned();
    let details = IntegrationDetails { messages: said.lines().map(str::to_owned).collect() };
    if ran.status.success() { Ok(details) } else { Err(Error::new("integration_install_failed", said.trim())) }
}

pub(crate) async fn install(_: &Context, IntegrationInstall { target }: IntegrationInstall) -> Result<Reply> {
    Ok(Reply::IntegrationInstall { details: integrate("install", &target).await?, target })
}

pub(crate) async fn uninstall(_: &Context, IntegrationUninstall { target }: IntegrationUninstall) -> Result<Reply> {
    Ok(Reply::IntegrationUninstall { details: integrate("uninstall", &target).await?, target })
}
