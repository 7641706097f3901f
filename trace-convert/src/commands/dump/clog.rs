//! Records of clog.

use anyhow::{Result, bail};

use super::Printer;

pub fn dump(_bytes: &[u8], _printer: &mut Printer<'_>) -> Result<()> {
    bail!("this format is not dumped yet")
}
