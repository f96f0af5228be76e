//! Access from outside the mesh: passes for remote clients, and the SSH server.

use zynk_protocol::Result;
use zynk_protocol::calls::Reply;
use zynk_protocol::calls::node::{Grant, RevokePasses, SshAllow, SshDisable, SshEnable, SshList, SshRevoke};

use crate::api::context::Context;
use crate::store::{Durability, tickets};

pub(crate) async fn grant(cx: &Context, Grant { key }: Grant) -> Result<Reply> {
    cx.follow_environment();
    let (expires_at, addresses) = cx.node.mesh.grant(key).await?;
    Ok(Reply::ClientPass { node: cx.node.mesh.id(), addresses, expires_at })
}

pub(crate) async fn revoke_passes(cx: &Context, _: RevokePasses) -> Result<Reply> {
    cx.node.store.write(Durability::Synced, tickets::revoke_passes).await.map(|()| Reply::Ok)
}

pub(crate) async fn enable_ssh(cx: &Context, call: SshEnable) -> Result<Reply> {
    cx.node.ssh.enable(call.listen).await?;
    list_keys(cx, SshList {}).await
}

pub(crate) async fn disable_ssh(cx: &Context, _: SshDisable) -> Result<Reply> {
    cx.node.ssh.disable().await?;
    list_keys(cx, SshList {}).await
}

pub(crate) async fn allow_keys(cx: &Context, call: SshAllow) -> Result<Reply> {
    cx.node.ssh.change(|access| access.allow(&call.keys, call.read_only))?;
    list_keys(cx, SshList {}).await
}

pub(crate) async fn revoke_key(cx: &Context, call: SshRevoke) -> Result<Reply> {
    cx.node.ssh.change(|access| access.revoke(&call.key))?;
    list_keys(cx, SshList {}).await
}

pub(crate) async fn list_keys(cx: &Context, _: SshList) -> Result<Reply> {
    let ((listen, host_key), keys) = (cx.node.ssh.serving().await.unzip(), cx.node.ssh.keys());
    Ok(Reply::SshServer { listen, host_key, keys })
}
