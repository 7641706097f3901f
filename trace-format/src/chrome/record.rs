//! What a file holds.

use std::borrow::Cow;

use jiter::JiterError;

use crate::json::{Json, walk_object};

/// One part of a file.
#[derive(Clone, Debug)]
pub enum Record<'a> {
    /// A member of the file's object besides `traceEvents`, such as `distributedInfo`.
    Member(Cow<'a, str>, Json<'a>),
    /// An object in the array of events.
    Event(Event<'a>),
}

/// An event. A member that it lacks is the default [`Json`].
#[derive(Clone, Debug)]
pub struct Event<'a> {
    text: Cow<'a, [u8]>,
    offset: usize,
    /// Where the values of the common members start and end in `text`, in the order of [`Key`].
    values: [[u32; 2]; 12],
}

#[derive(Clone, Copy)]
enum Key {
    Phase,
    Name,
    Category,
    Process,
    Thread,
    Time,
    Duration,
    Arguments,
    Id,
    Binding,
    BindId,
    Communicator,
}

impl<'a> Event<'a> {
    /// The event at the start of `text`, which lies at `offset` in its file.
    #[inline(always)]
    pub(super) fn parse(text: &'a [u8], offset: usize) -> Result<Self, JiterError> {
        let text = text.get(..u32::MAX as usize).unwrap_or(text);
        let mut values = [[0; 2]; 12];
        let length = walk_object(text, |name, value| {
            let key = match name.0 {
                b"ph" => Key::Phase,
                b"name" => Key::Name,
                b"cat" => Key::Category,
                b"pid" => Key::Process,
                b"tid" => Key::Thread,
                b"ts" => Key::Time,
                b"dur" => Key::Duration,
                b"args" => Key::Arguments,
                b"id" | b"id2" => Key::Id,
                b"bp" => Key::Binding,
                b"bind_id" => Key::BindId,
                b"comm" => Key::Communicator,
                _ => return,
            };
            let start = value.as_bytes().as_ptr().addr() - text.as_ptr().addr();
            values[key as usize] = [start as u32, (start + value.as_bytes().len()) as u32];
        })?;
        Ok(Self { text: text[..length].into(), offset, values })
    }

    /// The event that `mended` makes of the malformed one at `offset`.
    pub(super) fn from_mended(mended: Vec<u8>, offset: usize) -> Option<Self> {
        let values = Event::parse(&mended, offset).ok()?.values;
        Some(Self { text: mended.into(), offset, values })
    }

    /// The byte of the file at which it starts.
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// Whether its text was no JSON and has been mended, as when a quote in a name was not escaped.
    pub fn is_mended(&self) -> bool {
        matches!(self.text, Cow::Owned(_))
    }

    /// The whole object.
    pub fn json(&self) -> Json<'_> {
        Json::new(&self.text)
    }

    /// The letter in `ph`, or 0 if it has none.
    #[inline]
    pub fn phase(&self) -> u8 {
        if let [b'"', letter, b'"'] = self.value(Key::Phase).as_bytes() { *letter } else { 0 }
    }

    /// `name`
    #[inline]
    pub fn name(&self) -> Json<'_> {
        self.value(Key::Name)
    }

    /// `cat`
    #[inline]
    pub fn category(&self) -> Json<'_> {
        self.value(Key::Category)
    }

    /// `pid`, which may be a string.
    #[inline]
    pub fn process(&self) -> Json<'_> {
        self.value(Key::Process)
    }

    /// `tid`, which may be a string.
    #[inline]
    pub fn thread(&self) -> Json<'_> {
        self.value(Key::Thread)
    }

    /// `ts`, in microseconds.
    #[inline]
    pub fn time(&self) -> Json<'_> {
        self.value(Key::Time)
    }

    /// `dur`, in microseconds.
    #[inline]
    pub fn duration(&self) -> Json<'_> {
        self.value(Key::Duration)
    }

    /// `args`
    #[inline]
    pub fn arguments(&self) -> Json<'_> {
        self.value(Key::Arguments)
    }

    /// `id`, or `id2`.
    pub fn id(&self) -> Json<'_> {
        self.value(Key::Id)
    }

    /// Whether the end of a flow belongs to the slice around it, and not to the next one.
    pub(super) fn binds_to_enclosing(&self) -> bool {
        self.value(Key::Binding).as_bytes() == br#""e""#
    }

    #[inline]
    pub(super) fn bind_id(&self) -> Json<'_> {
        self.value(Key::BindId)
    }

    pub(super) fn communicator(&self) -> Json<'_> {
        self.value(Key::Communicator)
    }

    /// Where its arguments start in its text.
    #[inline]
    pub(super) fn arguments_start(&self) -> usize {
        self.values[Key::Arguments as usize][0] as usize
    }

    #[inline(always)]
    fn value(&self, key: Key) -> Json<'_> {
        let [start, end] = self.values[key as usize];
        Json::new(&self.text[start as usize..end as usize])
    }
}
