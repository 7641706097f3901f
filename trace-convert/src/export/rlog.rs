//! rlog output.

use anyhow::{Result, bail};
use trace_format::Warnings;

use crate::output::Output;
use crate::pipeline::Pipeline;

pub fn write(_pipeline: &Pipeline, _out: &mut Output) -> Result<Warnings> {
    bail!("this format is not written yet")
}
