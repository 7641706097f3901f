//! The list of input formats.

use std::fmt;

use super::{Contents, Importer, OpenOptions, Source, Streams};
use crate::{Result, clog, clog2, dlog, irlog, mpip, otf2, rlog, slog2};

/// A format that can be read. It displays as a short name in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// MPE's log, per-rank or merged.
    Clog2,
    /// Jumpshot's tree of drawables.
    Slog2,
    /// MPICH's per-rank log.
    Irlog,
    /// MPICH's merged log.
    Rlog,
    /// The log of early MPICH2.
    Dlog,
    /// The log of MPICH 1.
    Clog,
    /// The text that DwarfCode's mpiP writes for each rank.
    Mpip,
    /// The archive of Score-P, EZTrace and others.
    Otf2,
}

/// Whether a file is what one rank logged, or was made from such files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Layout {
    PerRank,
    Merged,
}

type Sniff = fn(&[u8]) -> Option<Layout>;

/// The formats with a magic number come first.
const SNIFFERS: [(Format, Sniff); 8] = [
    (Format::Clog2, clog2::sniff),
    (Format::Slog2, slog2::sniff),
    (Format::Mpip, mpip::sniff),
    (Format::Otf2, otf2::sniff),
    (Format::Irlog, irlog::sniff),
    (Format::Rlog, rlog::sniff),
    (Format::Dlog, dlog::sniff),
    (Format::Clog, clog::sniff),
];

impl Format {
    /// How much of a file's start [`Self::sniff`] is shown.
    pub(super) const HEAD: usize = 4096;

    pub(super) fn sniff(bytes: &[u8]) -> Option<(Self, Layout)> {
        let head = bytes.get(..Self::HEAD).unwrap_or(bytes);
        SNIFFERS
            .iter()
            .filter(|_| !head.is_empty())
            .find_map(|&(format, sniff)| Some((format, sniff(head)?)))
    }

    /// Reads files of this format. CLOG2 and OTF2 are then read in place; the others are copied and sorted.
    pub(super) fn open(
        self,
        sources: &[Source<'_>],
        options: &OpenOptions,
    ) -> Result<(Contents, Streams)> {
        let import = match self {
            Self::Clog2 => {
                return clog2::open(sources, options)
                    .map(|(contents, streams)| (contents, Streams::Clog2(streams)));
            }
            Self::Otf2 => {
                return otf2::open(sources, options)
                    .map(|(contents, streams)| (contents, Streams::Otf2(Box::new(streams))));
            }
            Self::Slog2 => slog2::import,
            Self::Irlog => irlog::import,
            Self::Rlog => rlog::import,
            Self::Dlog => dlog::import,
            Self::Clog => clog::import,
            Self::Mpip => mpip::import,
        };
        let mut importer = Importer::new(sources[0], options);
        import(sources, &mut importer)?;
        importer.finish().map(|(contents, spool)| (contents, Streams::Spooled(spool)))
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Clog2 => "clog2",
            Self::Slog2 => "slog2",
            Self::Irlog => "irlog",
            Self::Rlog => "rlog",
            Self::Dlog => "dlog",
            Self::Clog => "clog",
            Self::Mpip => "mpip",
            Self::Otf2 => "otf2",
        })
    }
}
