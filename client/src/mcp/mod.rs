//! `zynk mcp`: zynk's calls as MCP tools, for agents whose sandbox keeps their shell from the node's socket.

mod tools;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use zynk_protocol::calls::Scope;
use zynk_protocol::{Error, Result, VERSION};

use crate::connect::Door;

/// The most that one result puts into a model's context.
const MAX_OUTPUT: usize = 32 << 10;

struct Server(Scope, Door);

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("zynk", VERSION))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(tools::all()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        // Codex names its session, which tells the pane where a shared daemon started this server.
        let session = context.meta.get("threadId").and_then(|id| Some(id.as_str()?.to_owned()));
        let work = async {
            let mut node = self.1.as_caller(Scope { caller_session: session, ..self.0.clone() })?;
            // A cancelled wait must not go on to take a message that nobody will see.
            let _hang_up = node.hang_up_on_drop()?;
            let arguments = request.arguments.unwrap_or_default().into();
            tokio::task::spawn_blocking(move || tools::call(&mut node, &request.name, arguments))
                .await
                .map_err(Error::internal)?
        };
        let result = match context
            .ct
            .run_until_cancelled(work)
            .await
            .unwrap_or_else(|| Err(Error::new("cancelled", "cancelled")))
        {
            Ok(text) if text.len() <= MAX_OUTPUT => CallToolResult::success(vec![ContentBlock::text(text)]),
            Ok(text) => {
                let start = &text[..text.floor_char_boundary(MAX_OUTPUT)];
                CallToolResult::success(vec![ContentBlock::text(format!(
                    "{start}\n[cut here, of {} bytes]",
                    text.len()
                ))])
            }
            // Every other failure is for the model to read.
            Err(error) if error.code == "tool_not_found" => return Err(ErrorData::invalid_params(error.message, None)),
            Err(Error { message, next, .. }) => CallToolResult::error(vec![ContentBlock::text(
                [message].into_iter().chain(next).collect::<Vec<_>>().join("; "),
            )]),
        };
        Ok(result.into())
    }
}

pub(crate) fn serve(door: Door, scope: Scope) -> Result<()> {
    let runtime = crate::connect::remote::runtime()?;
    let served = runtime.block_on(async {
        let service = Server(scope, door)
            .serve(rmcp::transport::stdio())
            .await
            .map_err(|cause| Error::new("mcp_failed", cause))?;
        service.waiting().await.map(drop).map_err(Error::internal)
    });
    runtime.shutdown_background();
    served
}
