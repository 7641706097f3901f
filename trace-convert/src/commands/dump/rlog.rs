//! Records of rlog.

use anyhow::{Result, bail};

use super::Printer;

pub fn dump_irlog(_bytes: &[u8], _printer: &mut Printer<'_>) -> Result<()> {
    bail!("this format is not dumped yet")
}

pub fn dump_rlog(_bytes: &[u8], _printer: &mut Printer<'_>) -> Result<()> {
    bail!("this format is not dumped yet")
}
