//! Reading the values of options.

pub fn seconds(text: &str) -> Result<f64, &'static str> {
    let valid = text.parse().ok().filter(|seconds: &f64| seconds.is_finite() && *seconds >= 0.0);
    valid.ok_or("expected seconds, such as 1.5")
}

pub fn positive_seconds(text: &str) -> Result<f64, &'static str> {
    seconds(text)
        .ok()
        .filter(|&seconds| seconds > 0.0)
        .ok_or("expected seconds above 0, such as 60")
}

pub fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.strip_suffix('%').unwrap_or(text).parse().ok();
    number.filter(|it: &f64| it.is_finite() && *it >= 0.0).ok_or("expected a percentage, such as 5")
}

pub fn byte_count(text: &str) -> Result<u32, &'static str> {
    let (digits, unit) = match text.strip_suffix(['k', 'K']) {
        Some(digits) => (digits, 1 << 10),
        None => text.strip_suffix(['m', 'M']).map_or((text, 1), |digits| (digits, 1 << 20)),
    };
    let bytes = digits.parse::<u32>().ok().and_then(|count| count.checked_mul(unit));
    bytes
        .filter(|bytes| (128..=1 << 30).contains(bytes))
        .ok_or("expected 128 bytes to 1024m, such as 64k")
}
