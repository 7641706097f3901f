//! Sorting for lists that are short or sorted once. `trace-convert` shares this, but it is no part
//! of the API.
//!
//! The standard sorts are compiled anew for every type and comparison, at a cost that adds up to a
//! good part of the build. These sort positions through one shared copy, and then move the values.

use std::cmp::Ordering;

/// A stable sort by a comparison.
pub fn sorted_by<T>(
    values: impl IntoIterator<Item = T>,
    compare: impl Fn(&T, &T) -> Ordering,
) -> Vec<T> {
    let mut values = Vec::from_iter(values);
    sort_by(&mut values, compare);
    values
}

/// Puts the largest first. Ties keep their order.
pub fn descending<T>(values: impl IntoIterator<Item = T>, size: impl Fn(&T) -> f64) -> Vec<T> {
    sorted_by(values, |a, b| size(b).total_cmp(&size(a)))
}

/// A map's entries by key, so that nothing depends on their hashes.
pub fn by_key<K: Ord, V>(entries: impl IntoIterator<Item = (K, V)>) -> Vec<(K, V)> {
    sorted_by(entries, |a, b| a.0.cmp(&b.0))
}

/// A stable sort in place.
pub fn sort_by<T>(values: &mut [T], compare: impl Fn(&T, &T) -> Ordering) {
    let mut sources = order(values.len(), &|a, b| compare(&values[a], &values[b]));
    // Each cycle of the permutation is followed once, and its positions are then left pointing home.
    for start in 0..values.len() {
        let mut position = start;
        while sources[position] != start {
            let source = std::mem::replace(&mut sources[position], position);
            values.swap(position, source);
            position = source;
        }
        sources[position] = position;
    }
}

/// A stable sort in place by a key.
pub fn sort_by_key<T, K: Ord>(values: &mut [T], key: impl Fn(&T) -> K) {
    sort_by(values, |a, b| key(a).cmp(&key(b)));
}

/// For each position of the sorted list, the position that its value comes from.
#[inline(never)]
fn order(length: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    let mut positions: Vec<_> = (0..length).collect();
    positions.sort_by(|&a, &b| compare(a, b));
    positions
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_the_standard_stable_sort() {
        for length in 0..60_u32 {
            let key = |position: u32| (position + length).wrapping_mul(2_654_435_761) % 9;
            let mut values: Vec<_> =
                (0..length).map(|position| (key(position), position)).collect();
            let found = sorted_by(values.clone(), |a, b| a.0.cmp(&b.0));
            values.sort_by_key(|value| value.0);
            assert_eq!(found, values);
        }
    }
}
