//! DLOG.

use crate::trace::{Importer, Layout, Source};
use crate::{Error, ErrorKind, Result};

pub(crate) fn sniff(_head: &[u8]) -> Option<Layout> {
    None
}

pub(crate) fn import<'a>(_sources: &[Source<'a>], _importer: &mut Importer<'a>) -> Result<()> {
    Err(Error::new(ErrorKind::Unsupported, "this format is not read yet"))
}
