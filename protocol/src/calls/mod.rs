//! Every operation, as one typed request. The CLI, the socket, the TUI and other nodes all send these.

pub mod agent;
pub mod events;
pub mod message;
pub mod node;
pub mod pane;
pub mod plugin;
mod reply;
pub mod report;
pub mod store;
pub mod team;
pub mod workspace;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

pub use reply::Reply;

use crate::{Error, Result};

/// The longest request line: an attachment of the largest size, in base 64.
pub const MAX_REQUEST: usize = 24 << 20;

/// Who may make a call.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Right {
    /// Any member, and a guest for its own messages.
    Reader,
    /// A process on this machine or a guest, each as itself.
    Own,
    /// Any member of the mesh.
    Member,
    /// A node that may control this one's panes.
    Control,
    /// Only a process on this machine.
    Local,
}

impl Right {
    /// A guest's node passes such calls to its issuer.
    pub fn admits_guests(self) -> bool {
        matches!(self, Self::Reader | Self::Own)
    }
}

pub trait Call: Serialize + DeserializeOwned {
    const METHOD: &str;
    const RIGHT: Right;
}

/// Declares calls as `"method" Right Name { parameters }`. A parameter with a default may be left out.
macro_rules! calls {
    ($(
        $(#[$doc:meta])* $method:literal $right:ident $name:ident {
            $($(#[$field_doc:meta])* $field:ident: $type:ty $(= $default:ident)?,)*
        }
    )*) => {
        /// The schema of a request for each of these.
        pub(super) fn requests(generator: &mut schemars::SchemaGenerator) -> Vec<serde_json::Value> {
            vec![$($crate::calls::request($method, generator.subschema_for::<$name>())),*]
        }
    $(
        $(#[$doc])*
        #[derive(Clone, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        pub struct $name {
            $($(#[$field_doc])* $(#[serde($default)])? pub $field: $type,)*
        }

        impl $crate::calls::Call for $name {
            const METHOD: &str = $method;
            const RIGHT: $crate::calls::Right = $crate::calls::Right::$right;
        }
    )*};
}
use calls;

fn request(method: &str, params: schemars::Schema) -> Value {
    let text = serde_json::json!({ "type": "string" });
    let properties = serde_json::json!({ "id": text, "method": { "const": method }, "params": params, "node": text, "session": text });
    serde_json::json!({ "type": "object", "properties": properties, "required": ["id", "method"] })
}

/// The JSON schema of a line on the socket: a `Request` or a `Response`.
pub fn schema() -> Value {
    let mut generator = schemars::SchemaGenerator::default();
    let groups = [
        node::requests,
        workspace::requests,
        pane::requests,
        agent::requests,
        team::requests,
        message::requests,
        store::requests,
        report::requests,
        events::requests,
        plugin::requests,
    ];
    let requests: Vec<_> = groups.into_iter().flat_map(|group| group(&mut generator)).collect();
    let properties = serde_json::json!({ "id": { "type": "string" }, "result": generator.subschema_for::<Reply>(), "error": generator.subschema_for::<Error>() });
    let mut all = generator.take_definitions(true);
    all.insert("Request".to_owned(), serde_json::json!({ "oneOf": requests }));
    all.insert("Response".to_owned(), serde_json::json!({ "type": "object", "properties": properties, "required": ["id"], "minProperties": 2, "additionalProperties": false }));
    let either = ["Request", "Response"].map(|name| serde_json::json!({ "$ref": format!("#/$defs/{name}") }));
    serde_json::json!({ "$schema": "https://json-schema.org/draft/2020-12/schema", "title": "zynk's socket", "anyOf": either, "$defs": all })
}

/// Where a call is to run, and what its caller says of itself.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Scope {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    /// The pane that the caller's environment names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caller_pane: Option<String>,
    /// The agent session that the caller's environment names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caller_session: Option<String>,
    /// The caller gives up every call that changes anything.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub read_only: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub id: String,
    pub method: String,
    #[serde(default)]
    pub params: serde_json::Map<String, Value>,
    #[serde(flatten)]
    pub scope: Scope,
}

impl Request {
    pub fn new<C: Call>(id: String, call: &C, scope: Scope) -> Self {
        let Ok(Value::Object(params)) = serde_json::to_value(call) else {
            unreachable!("a call is a struct of JSON values")
        };
        Self { id, method: C::METHOD.to_owned(), params, scope }
    }

    pub fn line_of(call: &impl Call) -> String {
        Self::new(String::new(), call, Scope::default()).to_line()
    }

    pub fn to_line(&self) -> String {
        line(self)
    }
}

fn line(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("calls and replies have a JSON form") + "\n"
}

#[derive(Serialize, Deserialize)]
pub struct Response<T = Box<RawValue>> {
    pub id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<T>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Error>,
}

impl<T: Serialize> Response<T> {
    pub fn new(id: String, outcome: Result<T>) -> Self {
        match outcome {
            Ok(result) => Self { id, result: Some(result), error: None },
            Err(error) => Self { id, result: None, error: Some(error) },
        }
    }

    pub fn to_line(&self) -> String {
        line(self)
    }
}

impl<T: DeserializeOwned> Response<T> {
    pub fn parse(line: &str) -> Result<Self> {
        serde_json::from_str(line).map_err(|cause| {
            Error::new("protocol_mismatch", format!("the node's answer cannot be read: {cause}"))
                .next("compare versions with `zynk status`")
        })
    }

    pub fn outcome(self) -> Result<T> {
        self.result.ok_or_else(|| self.error.unwrap_or_else(|| Error::internal("the node's answer is empty")))
    }
}
