//! The process that runs the embedding model. It reads a text a line, as JSON, and answers each with an [`Answer`].

use std::error::Error;
use std::io::Write;
use std::path::Path;

use rten::{Model, Value};
use tokenizers::{EncodeOptions, Override, Tokenizer};
use zynk_protocol::ids::sha256;
use zynk_protocol::model::{TOKENIZER, WEIGHTS};

use crate::store::vectors::Vector;

/// The first argument with which the node starts this. The model's folder follows.
pub(crate) const ROLE: &str = "--as-embedder";
/// Where a folder may have its weights: as the hub lays them out, or beside the tokenizer.
const PLACES: [&str; 4] = [WEIGHTS, "onnx/model.onnx", "model_quantized.onnx", "model.onnx"];
const NICENESS: i32 = 10;

/// The model's id and a vector, or why there is none.
pub(super) type Answer = Result<(String, Vector), String>;
type Fallible<T> = Result<T, Box<dyn Error + Send + Sync>>;

struct Loaded {
    id: String,
    tokenizer: Tokenizer,
    model: Model,
}

impl Loaded {
    fn from(folder: &Path) -> Fallible<Self> {
        let weights = PLACES.iter().find_map(|place| std::fs::read(folder.join(place)).ok());
        let weights = weights
            .filter(|_| folder.join(TOKENIZER).is_file())
            .ok_or(format!("it needs {TOKENIZER} and model.onnx"))?;
        let id = format!("sha256:{}", data_encoding::HEXLOWER.encode(&sha256(&[&weights])[..8]));
        Ok(Self { id, tokenizer: tokenizers::from_file(folder.join(TOKENIZER))?, model: Model::load(weights)? })
    }

    /// The mean of the tokens' states, scaled to fill a byte. A cosine does not depend on the scale.
    fn embed(&self, text: &str) -> Fallible<Vector> {
        let mut options = EncodeOptions::default();
        (options.padding, options.truncation) = (Override::Off, Override::Off);
        let ids: Vec<_> = self
            .tokenizer
            .encode(text, &options)
            .wait()?
            .iter()
            .flat_map(|encoding| encoding.ids())
            .map(|id| *id as i32)
            .take(512)
            .collect();
        let (count, mut inputs) = (ids.len(), Vec::new());
        for (name, values) in
            [("attention_mask", vec![1; count]), ("token_type_ids", vec![0; count]), ("input_ids", ids)]
        {
            let value = Value::from_shape([1, count], values)?;
            inputs.extend(self.model.find_node(name).map(|node| (node, value.into())));
        }
        let [states] = self.model.run_n(inputs, [self.model.node_id("last_hidden_state")?], None)?;
        let ([_, _, width], states) = states.into_shape_vec::<f32, 3>()?;
        let sums: Vec<f32> = (0..width).map(|dimension| states.iter().skip(dimension).step_by(width).sum()).collect();
        let largest = sums.iter().fold(f32::MIN_POSITIVE, |largest, sum| sum.abs().max(largest));
        Ok(sums.iter().map(|sum| ((sum / largest * 127.0).round() as i8).cast_unsigned()).collect())
    }
}

pub(crate) fn serve(folder: &Path) {
    let _ = rustix::process::nice(NICENESS);
    let loaded = Loaded::from(folder).map_err(|cause| cause.to_string());
    crate::os::release_memory();
    for text in std::io::stdin().lines().map_while(|line| serde_json::from_str::<String>(&line.ok()?).ok()) {
        let embed = |loaded: &Loaded| Ok((loaded.id.clone(), loaded.embed(&text).map_err(|cause| cause.to_string())?));
        let answer: Answer = loaded.as_ref().map_err(String::clone).and_then(embed);
        let _ = writeln!(std::io::stdout(), "{}", serde_json::json!(answer));
    }
}
