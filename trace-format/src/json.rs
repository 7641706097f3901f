//! JSON values that stay as text in their file until something is asked of them.

use std::borrow::Cow;

use jiter::{Jiter, JiterError};

/// The text of one JSON value. The default stands for one that is absent, and answers nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Json<'a>(&'a [u8]);

impl<'a> Json<'a> {
    pub(crate) fn new(text: &'a [u8]) -> Self {
        Self(text)
    }

    /// The value at the start of `text`.
    pub(crate) fn first_of(text: &'a [u8]) -> Result<Self, JiterError> {
        take_value(&mut Jiter::new(text))
    }

    /// The text as it is stored.
    pub fn as_bytes(self) -> &'a [u8] {
        self.0
    }

    /// What a string holds. Bytes that are not UTF-8 become U+FFFD.
    #[inline]
    pub fn string(self) -> Option<Cow<'a, str>> {
        Some(Name(self.0.strip_prefix(b"\"")?.strip_suffix(b"\"")?).lossy())
    }

    /// What a string holds, or else the value's own text. Ids and names come as either.
    pub fn text(self) -> Cow<'a, str> {
        self.string().unwrap_or_else(|| String::from_utf8_lossy(self.0))
    }

    /// The value, if it is an integer that fits.
    #[inline]
    pub fn integer(self) -> Option<i64> {
        let (digits, sign) = self.0.strip_prefix(b"-").map_or((self.0, 1), |rest| (rest, -1));
        // Nineteen digits cannot overflow.
        let add =
            |sum: u64, byte: &u8| byte.is_ascii_digit().then(|| 10 * sum + u64::from(byte - b'0'));
        let size = (1..=19).contains(&digits.len()).then(|| digits.iter().try_fold(0, add))??;
        (sign * i128::from(size)).try_into().ok()
    }

    /// The value, if it is a whole number in any spelling: `3`, `3.0` or `"3"`.
    pub(crate) fn whole<T: TryFrom<i64>>(self) -> Option<T> {
        let spelled = || self.number().filter(|it| it.fract() == 0.0).map(|it| it as i64);
        self.integer().or_else(spelled)?.try_into().ok()
    }

    /// The value, if it is a finite number, or a string that holds one.
    pub fn number(self) -> Option<f64> {
        self.text().parse().ok().filter(|number: &f64| number.is_finite())
    }

    /// The value, if it is a number with a fraction or an exponent.
    #[inline]
    pub(crate) fn fraction(self) -> Option<f64> {
        let is_one = matches!(self.0.first(), Some(b'-' | b'0'..=b'9'))
            && self.0.iter().any(|byte| matches!(byte, b'.' | b'e' | b'E'));
        is_one.then(|| self.number())?
    }

    /// Microseconds as nanoseconds. A plain decimal is exact, where an `f64` would round.
    #[inline]
    pub fn nanoseconds(self) -> Option<i64> {
        let exact = || {
            let point = self.0.iter().rposition(|&byte| byte == b'.').unwrap_or(self.0.len());
            let (whole, decimals) =
                (Self(&self.0[..point]), self.0.get(point + 1..).unwrap_or(&[]));
            let digit = |place: usize| decimals.get(place).map_or(0, |it| i64::from(it - b'0'));
            decimals.iter().all(u8::is_ascii_digit).then_some(())?;
            let part = 100 * digit(0) + 10 * digit(1) + digit(2) + i64::from(digit(3) >= 5);
            let part = if self.0.starts_with(b"-") { -part } else { part };
            whole.integer()?.checked_mul(1000)?.checked_add(part)
        };
        exact().or_else(|| Some((self.number()? * 1e3).round() as i64))
    }

    /// An object's first member of this name.
    pub fn get(self, wanted: &str) -> Self {
        let mut found = None;
        self.for_each_member(|name, value| {
            found = found.or((name.0 == wanted.as_bytes()).then_some(value));
        });
        found.unwrap_or_default()
    }

    /// The values in an array.
    pub fn items(self) -> impl Iterator<Item = Self> {
        let (mut parser, mut is_first) = (Jiter::new(self.0), true);
        std::iter::from_fn(move || {
            let is_first = std::mem::take(&mut is_first);
            if is_first { parser.next_array() } else { parser.array_step() }.ok()??;
            take_value(&mut parser).ok()
        })
        .fuse()
    }

    #[inline]
    pub(crate) fn for_each_member(self, visit: impl FnMut(Name<'a>, Self)) {
        let _ = walk_object(self.0, visit);
    }
}

/// What lies between the quotes of a string.
#[derive(Clone, Copy)]
pub(crate) struct Name<'a>(pub &'a [u8]);

impl<'a> Name<'a> {
    /// A string whose escapes give no Unicode keeps them as they are written.
    #[inline]
    pub fn lossy(self) -> Cow<'a, str> {
        let text =
            str::from_utf8(self.0).map_or_else(|_| String::from_utf8_lossy(self.0), Cow::from);
        if !self.0.contains(&b'\\') {
            return text;
        }
        let quoted = format!("\"{text}\"");
        Jiter::new(quoted.as_bytes()).next_str().map_or(text, |it| it.to_owned().into())
    }
}

/// Shows `visit` the members of the object at the start of `text`, and returns its length.
#[inline(always)]
pub(crate) fn walk_object<'a>(
    text: &'a [u8],
    mut visit: impl FnMut(Name<'a>, Json<'a>),
) -> Result<usize, JiterError> {
    // The parser lends a name only until its next step, although the name lies in `text`.
    let in_text =
        |name: &[u8]| Name(&text[name.as_ptr().addr() - text.as_ptr().addr()..][..name.len()]);
    let mut parser = Jiter::new(text);
    let mut next = parser.next_object_bytes()?.map(in_text);
    while let Some(name) = next {
        visit(name, take_value(&mut parser)?);
        next = parser.next_key_bytes()?.map(in_text);
    }
    Ok(parser.current_index())
}

#[inline(always)]
fn take_value<'a>(parser: &mut Jiter<'a>) -> Result<Json<'a>, JiterError> {
    let (first, start) = (parser.peek()?, parser.current_index());
    match first.into_inner() {
        b'"' => parser.known_bytes().map(drop),
        b'0'..=b'9' => parser.known_number_bytes(first).map(drop),
        _ => parser.known_skip(first),
    }?;
    Ok(Json(parser.slice_to_current(start)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn microseconds_keep_every_nanosecond() {
        for (text, nanoseconds) in [
            ("1694128201435418", Some(1_694_128_201_435_418_000)),
            ("1694128201435418.007", Some(1_694_128_201_435_418_007)),
            ("2975.7", Some(2_975_700)),
            ("0.99996", Some(1000)),
            ("-0.5", Some(-500)),
            ("1.5e3", Some(1_500_000)),
            (r#""12.5""#, Some(12_500)),
            ("null", None),
            ("", None),
        ] {
            assert_eq!(Json(text.as_bytes()).nanoseconds(), nanoseconds, "{text}");
        }
    }

    #[test]
    fn members_and_items_are_found_in_place() {
        let json = Json(br#"{ "a" : [1, "x\n", [2]], "b": -9223372036854775808 }"#);
        let items: Vec<_> = json.get("a").items().map(Json::text).collect();
        assert_eq!(items, ["1", "x\n", "[2]"]);
        assert_eq!(json.get("b").integer(), Some(i64::MIN));
        assert_eq!(
            ["3", "3.0", r#""3""#, "3.5"].map(|it| Json(it.as_bytes()).whole()),
            [Some(3), Some(3), Some(3), None::<u32>]
        );
        assert_eq!(json.get("c").get("d").items().count(), 0);
    }
}
