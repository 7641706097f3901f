//! Call sites: the places in a program from which its states were entered.

use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;

/// A call site's position in [`Trace::sites`](crate::Trace::sites), the same on every rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SiteId(NonZero<u32>);

impl SiteId {
    /// The id of the site at this position.
    pub fn from_index(index: u32) -> Self {
        Self(NonZero::<u32>::MIN.saturating_add(index))
    }

    /// The position, for tables with an entry for each site.
    #[inline]
    pub fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

/// A call path.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Site {
    /// The function that made the call, then its caller, and so on outwards.
    pub frames: Vec<Frame>,
}

/// One function of a call path, with whatever is known of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Frame {
    /// The function's name, demangled.
    pub function: Option<String>,
    /// The source file.
    pub file: Option<String>,
    /// The line of the call in that file.
    pub line: Option<u32>,
    /// The program or shared library, and the return address as its symbol table would give it.
    pub address: Option<(Arc<Module>, u64)>,
}

/// A program or a shared library.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Module {
    /// Where it was when the program ran.
    pub path: PathBuf,
    /// Its GNU build id, which tells a rebuilt file from the one that ran. Empty if it has none.
    pub build_id: Vec<u8>,
}

/// It displays as the most exact place that is known: `solver.c:40`, `solve` or `app+0x12f4`.
impl std::fmt::Display for Frame {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self { file: Some(file), line: Some(line), .. } => {
                write!(f, "{}:{line}", file.rsplit('/').next().unwrap_or(file))
            }
            Self { function: Some(function), .. } => f.write_str(function),
            Self { address: Some((module, address)), .. } => {
                write!(f, "{}+{address:#x}", module.path.file_name().unwrap_or_default().display())
            }
            _ => f.write_str("an unknown place"),
        }
    }
}
