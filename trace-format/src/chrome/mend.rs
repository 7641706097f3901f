//! Mending what PyTorch's profiler writes in place of JSON: quotes, backslashes and control
//! characters that are not escaped, and bare words such as `N/A`.

/// The most bytes of a value that is mended.
const LONGEST: usize = 1 << 16;

/// The object or string at the start of `text` as JSON, and its length in `text`. Nothing checks that
/// the result is JSON.
pub fn mend(text: &[u8]) -> Option<(Vec<u8>, usize)> {
    let text = text.get(..LONGEST).unwrap_or(text);
    let (mut mended, mut at, mut depth) = (Vec::new(), 0, 0_u32);
    loop {
        let byte = *text.get(at)?;
        at += match byte {
            b'"' => push_string(&text[at..], &mut mended)?,
            b'{' | b'[' | b'}' | b']' | b',' | b':' | b' ' | b'\t' | b'\r' | b'\n' => {
                depth = (depth + u32::from(b"{[".contains(&byte)))
                    .checked_sub(b"}]".contains(&byte).into())?;
                mended.push(byte);
                1
            }
            _ => push_word(&text[at..], &mut mended)?,
        };
        if depth == 0 {
            return Some((mended, at));
        }
    }
}

/// Appends the string at the start of `text`, and returns its length there.
fn push_string(text: &[u8], mended: &mut Vec<u8>) -> Option<usize> {
    mended.push(b'"');
    let mut at = 1;
    loop {
        let (taken, put): (_, &[u8]) = match &text[at..] {
            [b'"', rest @ ..] if may_follow_string(rest) => {
                mended.push(b'"');
                return Some(at + 1);
            }
            [b'"', ..] => (1, br#"\""#),
            [b'\\', b'"', rest @ ..] if !may_follow_string(rest) => (2, br#"\""#),
            [b'\\', b'\\', ..] => (2, br"\\"),
            // In a string that its writer did not escape, `\n` and `\t` are parts of a path.
            [b'\\', ..] => (1, br"\\"),
            [byte @ ..0x20, ..] => (1, &format!("\\u{byte:04x}").into_bytes()),
            rest => (1, rest.get(..1)?),
        };
        mended.extend_from_slice(put);
        at += taken;
    }
}

/// Whether a quote before `rest` ends its string.
fn may_follow_string(rest: &[u8]) -> bool {
    match rest.trim_ascii_start() {
        [b':', next @ ..] => next.trim_ascii_start().first().is_some_and(|it| *it != b':'),
        [b',', next @ ..] => next.trim_ascii_start().first().is_some_and(|it| b"\"[{".contains(it)),
        [b'}' | b']', next @ ..] => {
            next.trim_ascii_start().first().is_none_or(|it| b",}]".contains(it))
        }
        _ => false,
    }
}

/// Appends a number or a literal as it is, and any other word as a string.
fn push_word(text: &[u8], mended: &mut Vec<u8>) -> Option<usize> {
    let is_part = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-./".contains(byte);
    let word = &text[..text.iter().take_while(is_part).count()];
    let is_json =
        matches!(word, b"true" | b"false" | b"null" | [b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..]);
    let quote: &[u8] = if is_json { b"" } else { b"\"" };
    mended.extend([quote, word, quote].concat());
    (!word.is_empty()).then_some(word.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_profiler_gets_wrong_becomes_json() {
        for (broken, json) in [
            (
                r#"{"name": "say "hi", twice", "ts": 1}"#,
                r#"{"name": "say \"hi\", twice", "ts": 1}"#,
            ),
            (r#"{"name": "x["a"]", "ts": -1}"#, r#"{"name": "x[\"a\"]", "ts": -1}"#),
            (
                r#"{"name": "C:\new\", "a": [N/A, -inf]}"#,
                r#"{"name": "C:\\new\\", "a": ["N/A", "-inf"]}"#,
            ),
            ("{\"name\": \"a\tb\"}", r#"{"name": "a\u0009b"}"#),
        ] {
            let mended = mend(format!("{broken}, {{}}]").as_bytes());
            assert_eq!(mended, Some((json.into(), broken.len())), "{broken}");
        }
        assert_eq!(mend(br#"{"name": "cut"#), None);
    }
}
