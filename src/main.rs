//! The one binary. It is the node when started as one, and otherwise the client.

fn main() -> std::process::ExitCode {
    zynk_node::run_if_asked().unwrap_or_else(zynk_client::run)
}
