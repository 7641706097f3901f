//! The list of input formats.

use std::fmt;

use super::{Contents, Importer, OpenOptions, Source, Streams};
use crate::{Result, clog2};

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
    /// The Chrome JSON that PyTorch's profiler writes for each rank.
    Pytorch,
    /// Any other trace in Chrome's JSON, including what `trace-convert` writes.
    Chrome,
    /// The text that Extrae writes for Paraver.
    Paraver,
}

/// Whether a file is what one rank logged, or was made from such files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Layout {
    PerRank,
    Merged,
}

type Sniff = fn(&[u8]) -> Option<Layout>;
type Open = fn(&[Source<'_>], &OpenOptions) -> Result<(Contents, Streams)>;

/// The formats of this build. Those with a magic number come first.
const READERS: &[(Format, Sniff, Open)] = &[
    (Format::Clog2, clog2::sniff, |files, options| {
        clog2::open(files, options).map(|(contents, it)| (contents, Streams::Clog2(Box::new(it))))
    }),
    #[cfg(feature = "slog2")]
    (Format::Slog2, crate::slog2::sniff, |files, options| {
        copy(files, options, crate::slog2::import)
    }),
    #[cfg(feature = "chrome")]
    (Format::Pytorch, crate::chrome::sniff_pytorch, |files, options| {
        let opened = crate::chrome::open(files, options, true);
        opened.map(|(contents, it)| (contents, Streams::Chrome(it.into())))
    }),
    #[cfg(feature = "chrome")]
    (Format::Chrome, crate::chrome::sniff, |files, options| {
        if files.iter().all(|file| crate::chrome::is_export(file.bytes)) {
            return copy(files, options, crate::chrome::import_export);
        }
        let opened = crate::chrome::open(files, options, false);
        opened.map(|(contents, it)| (contents, Streams::Chrome(it.into())))
    }),
    #[cfg(feature = "paraver")]
    (Format::Paraver, crate::paraver::sniff, |files, options| {
        copy(files, options, crate::paraver::import)
    }),
    #[cfg(feature = "mpip")]
    (Format::Mpip, crate::mpip::sniff, |files, options| copy(files, options, crate::mpip::import)),
    #[cfg(feature = "otf2")]
    (Format::Otf2, crate::otf2::sniff, |files, options| {
        crate::otf2::open(files, options).map(|(contents, it)| (contents, Streams::Otf2(it.into())))
    }),
    #[cfg(feature = "rlog")]
    (Format::Irlog, crate::irlog::sniff, |files, options| {
        copy(files, options, crate::irlog::import)
    }),
    #[cfg(feature = "rlog")]
    (Format::Rlog, crate::rlog::sniff, |files, options| copy(files, options, crate::rlog::import)),
    #[cfg(feature = "dlog")]
    (Format::Dlog, crate::dlog::sniff, |files, options| copy(files, options, crate::dlog::import)),
    #[cfg(feature = "clog")]
    (Format::Clog, crate::clog::sniff, |files, options| copy(files, options, crate::clog::import)),
];

/// Opens files that cannot be read in place, by sorting a copy of their events.
fn copy<'a>(
    files: &[Source<'a>],
    options: &OpenOptions,
    import: fn(&[Source<'a>], &mut Importer<'a>) -> Result<()>,
) -> Result<(Contents, Streams)> {
    let mut importer = Importer::new(files[0], options);
    import(files, &mut importer)?;
    importer.finish().map(|(contents, spool)| (contents, Streams::Spooled(spool)))
}

impl Format {
    /// How much of a file's start [`Self::sniff`] is shown.
    pub(super) const HEAD: usize = 4096;

    pub(super) fn sniff(bytes: &[u8]) -> Option<(Self, Layout)> {
        let head = bytes.get(..Self::HEAD).unwrap_or(bytes);
        READERS
            .iter()
            .filter(|_| !head.is_empty())
            .find_map(|&(format, sniff, _)| Some((format, sniff(head)?)))
    }

    /// Reads files of this format, which [`Self::sniff`] has found.
    pub(super) fn open(
        self,
        sources: &[Source<'_>],
        options: &OpenOptions,
    ) -> Result<(Contents, Streams)> {
        let reader = READERS.iter().find(|(format, ..)| *format == self);
        reader.expect("only a format of this build is found").2(sources, options)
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
            Self::Pytorch => "pytorch",
            Self::Chrome => "chrome",
            Self::Paraver => "paraver",
        })
    }
}
