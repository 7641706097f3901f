//! Big-endian values of no fixed position, read and written one after another.

use crate::{Error, ErrorKind, Result, Time};

/// The bytes that are still to be read. A read gives `None` if they are too few or make no sense.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Cursor<'a> {
    pub rest: &'a [u8],
    /// Where in the file they end.
    end: usize,
}

impl<'a> Cursor<'a> {
    /// As much of `length` bytes from `start` as `file` has.
    pub fn new(file: &'a [u8], start: usize, length: usize) -> Self {
        let end = start.saturating_add(length).min(file.len());
        Self { rest: &file[start.min(end)..end], end }
    }

    pub fn position(&self) -> usize {
        self.end - self.rest.len()
    }

    #[inline]
    pub fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.rest.split_off(..length)
    }

    #[inline]
    pub fn get<T: Wire>(&mut self) -> Option<T> {
        T::get(self)
    }

    /// A count of type `T`, which must not be negative.
    #[inline]
    pub fn count<T: Wire + TryInto<usize>>(&mut self) -> Option<usize> {
        self.get::<T>()?.try_into().ok()
    }

    /// A string or a cargo.
    #[inline]
    pub fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.count::<i16>()?;
        self.take(length)
    }

    /// A count of type `T`, and that many strings.
    pub fn strings<T: Wire + TryInto<usize>>(&mut self) -> Option<Vec<&'a [u8]>> {
        (0..self.count::<T>()?).map(|_| self.bytes()).collect()
    }

    /// Passes a list of methods, to which no version of the format gives a meaning.
    pub fn skip_methods(&mut self) -> Option<()> {
        let count = self.count::<i16>()?;
        self.take(4 * count).map(drop)
    }
}

/// A value of fixed length.
pub(super) trait Wire: Sized {
    const LENGTH: usize;
    fn get(cursor: &mut Cursor<'_>) -> Option<Self>;
    fn put(self, out: &mut Vec<u8>);
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl Wire for $number {
            const LENGTH: usize = size_of::<Self>();

            #[inline]
            fn get(cursor: &mut Cursor<'_>) -> Option<Self> {
                Some(Self::from_be_bytes(cursor.take(Self::LENGTH)?.try_into().ok()?))
            }

            #[inline]
            fn put(self, out: &mut Vec<u8>) {
                out.extend_from_slice(&self.to_be_bytes());
            }
        }
    )*};
}
numbers!(u8, i16, u16, i32, u32, u64, f32, f64);

impl Wire for Time {
    const LENGTH: usize = f64::LENGTH;

    #[inline]
    fn get(cursor: &mut Cursor<'_>) -> Option<Self> {
        cursor.get().map(Self::from_seconds)
    }

    #[inline]
    fn put(self, out: &mut Vec<u8>) {
        self.seconds().put(out);
    }
}

/// Makes a struct a [`Wire`] value that is its fields in the order given.
macro_rules! in_order {
    ($name:ty { $($field:ident: $kind:ty),* }) => {
        impl $crate::slog2::wire::Wire for $name {
            const LENGTH: usize = 0 $(+ <$kind>::LENGTH)*;

            #[inline]
            fn get(cursor: &mut $crate::slog2::wire::Cursor<'_>) -> Option<Self> {
                Some(Self { $($field: cursor.get()?),* })
            }

            #[inline]
            fn put(self, out: &mut Vec<u8>) {
                $(self.$field.put(out);)*
            }
        }
    };
}
pub(super) use in_order;

/// A length as the type that the format has for it.
#[inline(always)]
pub(super) fn fit<T: TryFrom<usize>>(length: usize, what: &str) -> Result<T> {
    T::try_from(length).map_err(|_| too_long(length, what))
}

#[cold]
fn too_long(length: usize, what: &str) -> Error {
    Error::new(ErrorKind::Limit, format!("SLOG2 cannot hold {what} of length {length}"))
}

pub(super) fn put_string(out: &mut Vec<u8>, text: &[u8]) -> Result<()> {
    fit::<i16>(text.len(), "a string")?.put(out);
    out.extend_from_slice(text);
    Ok(())
}
