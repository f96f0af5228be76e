//! The objects in replies. Ids in them are text, since those from another node carry `@NODE`.

pub mod event;
pub mod layout;
pub mod message;
pub mod node;
pub mod plugin;
pub mod team;
pub mod workspace;
