//! Saying what was probably meant by an input that does not exist.

use std::path::Path;

use anyhow::{Result, bail};
use trace_convert::RankSet;

/// Refuses the first of `inputs` that does not exist.
pub fn check_exist(inputs: &[impl AsRef<Path>]) -> Result<()> {
    let is_missing = |(_, path): &(usize, &Path)| path.try_exists().is_ok_and(|exists| !exists);
    let Some((position, path)) = inputs.iter().map(AsRef::as_ref).enumerate().find(is_missing)
    else {
        return Ok(());
    };
    let name = path.to_string_lossy();
    let advice = if name == "-" {
        "for standard input, give /dev/stdin"
    } else if name.contains(['*', '?']) {
        "check the folder, and do not quote the pattern"
    } else if name.parse::<RankSet>().is_ok() {
        "if it belongs to --ranks, join those with commas"
    } else if position > 0 && position + 1 == inputs.len() {
        "check the name, or put -o before it if it is the output"
    } else {
        "check the name and the current folder"
    };
    bail!("{name}: no such file; {advice}")
}
