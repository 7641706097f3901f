//! `report`.

use anyhow::{Result, bail};

use crate::cli::ReportArgs;
use crate::console::Console;

pub fn run(_args: &ReportArgs, _console: &Console) -> Result<()> {
    bail!("reports are not written yet")
}
