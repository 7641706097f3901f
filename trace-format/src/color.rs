//! Colours, and their X11 names.

use std::fmt;

/// Lines of a name and six hexadecimal digits.
const X11_COLORS: &str = include_str!("x11-colors.txt");

/// An opaque colour. It displays as `#rrggbb`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Color([u8; 3]);

impl Color {
    /// The colour with these red, green and blue parts.
    pub const fn from_rgb(rgb: [u8; 3]) -> Self {
        Self(rgb)
    }

    /// The red, green and blue parts.
    pub const fn rgb(self) -> [u8; 3] {
        self.0
    }

    /// Looks up an X11 name, ignoring case, blanks and MPE's `:pattern` suffix.
    pub(crate) fn from_name(name: &str) -> Option<Self> {
        let name = name.split(':').next()?.replace(' ', "");
        let (_, digits) = x11_colors().find(|(known, _)| known.eq_ignore_ascii_case(&name))?;
        Some(Self::from_digits(digits))
    }

    /// The X11 name of the nearest colour that has one.
    pub fn nearest_name(self) -> &'static str {
        let distance = |other: Self| -> u32 {
            let parts = self.0.into_iter().zip(other.0);
            parts.map(|(a, b)| u32::from(a.abs_diff(b)).pow(2)).sum()
        };
        let nearest = x11_colors().min_by_key(|(_, digits)| distance(Self::from_digits(digits)));
        nearest.map_or("white", |(name, _)| name)
    }

    /// The `index`th of a sequence in which colours near each other are easy to tell apart.
    pub(crate) fn spread(index: u32) -> Self {
        const GOLDEN_RATIO: f64 = 0.618_033_988_749_895;
        let hue = (f64::from(index) * GOLDEN_RATIO).fract() * 6.0;
        let value = [240.0, 200.0, 160.0][index as usize % 3];
        Self([5.0, 3.0, 1.0].map(|phase: f64| {
            let sector = (phase + hue) % 6.0;
            (value * (1.0 - 0.7 * sector.min(4.0 - sector).clamp(0.0, 1.0))) as u8
        }))
    }

    fn from_digits(digits: &str) -> Self {
        let [_, rgb @ ..] = u32::from_str_radix(digits, 16).unwrap_or(0).to_be_bytes();
        Self(rgb)
    }
}

fn x11_colors() -> impl Iterator<Item = (&'static str, &'static str)> {
    X11_COLORS.lines().filter_map(|line| line.split_once(' '))
}

impl fmt::Display for Color {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [red, green, blue] = self.0;
        write!(f, "#{red:02x}{green:02x}{blue:02x}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_read_as_users_write_them() {
        let rgb = |name| Color::from_name(name).map(Color::rgb);
        assert_eq!(rgb("light blue"), Some([173, 216, 230]));
        assert_eq!(rgb("green:dimple3"), Some([0, 255, 0]));
        assert_eq!(rgb("seagreen"), Some([46, 139, 87]));
        assert_eq!(rgb("nosuchcolour"), None);
    }

    #[test]
    fn a_colour_without_a_name_gets_the_nearest() {
        assert_eq!(Color::from_rgb([254, 1, 0]).nearest_name(), "red");
    }
}
