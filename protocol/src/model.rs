//! The embedding model that search uses unless `[search] model` names another. A client fetches it, and the node runs it.

use std::path::{Path, PathBuf};

pub const REPOSITORY: &str = "Xenova/all-MiniLM-L6-v2";
pub const REVISION: &str = "751bff37182d3f1213fa05d7196b954e230abad9";
pub const TOKENIZER: &str = "tokenizer.json";
pub const WEIGHTS: &str = "onnx/model_quantized.onnx";

/// Each file's path in the repository, its size and its SHA-256.
pub const FILES: [(&str, u64, &str); 2] = [
    (TOKENIZER, 711_661, "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0"),
    (WEIGHTS, 22_972_370, "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1"),
];

/// Where it is kept within a node's home.
pub fn folder(home: &Path) -> PathBuf {
    home.join("models/all-MiniLM-L6-v2")
}
