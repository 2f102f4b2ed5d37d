//! Every sketch is built in random parts, which pass through bytes and are merged.

mod bytes;
mod errors;

use std::collections::BTreeMap;

use rand::prelude::*;
use rand_distr::Zipf;

use super::*;

#[derive(Clone, Copy, Debug)]
enum Input {
    Uniform,
    Zipf,
    Sorted,
}

impl Input {
    const ALL: [Self; 3] = [Self::Uniform, Self::Zipf, Self::Sorted];

    /// Whole numbers from 1 to half of `length`.
    fn items(self, length: usize, random: &mut StdRng) -> Vec<u64> {
        let kinds = length as u64 / 2;
        let zipf = Zipf::new(kinds as f64, 1.1).unwrap();
        let item = |index: usize| match self {
            Self::Uniform => random.random_range(1..=kinds),
            Self::Zipf => random.sample(zipf) as u64,
            Self::Sorted => index as u64 / 2 + 1,
        };
        (0..length).map(item).collect()
    }
}

fn counts_of(items: &[u64]) -> BTreeMap<u64, f64> {
    let mut counts = BTreeMap::new();
    items.iter().for_each(|&item| *counts.entry(item).or_default() += 1.0);
    counts
}

fn bytes_of(sketch: &mut impl Stored) -> Vec<u8> {
    let mut bytes = Vec::new();
    sketch.write(&mut bytes);
    bytes
}

fn merged_from_parts<S: Stored>(
    items: &[u64],
    random: &mut StdRng,
    new: impl Fn(u64) -> S,
    add: impl Fn(&mut S, u64),
) -> S {
    let mut cuts = Vec::from_iter(
        (0..random.random_range(0..8)).map(|_| random.random_range(0..=items.len())),
    );
    cuts.extend([0, 0, items.len()]);
    cuts.sort_unstable();
    let mut whole = new(random.random());
    for cut in cuts.windows(2) {
        let mut part = new(random.random());
        items[cut[0]..cut[1]].iter().for_each(|&item| add(&mut part, item));
        whole.merge(&S::read(&mut &bytes_of(&mut part)[..]).unwrap()).unwrap();
    }
    whole
}

#[test]
fn small_quantile_sketches_give_prometheus_quantile() {
    let (mut kll, mut digest) = (Kll::new(KllSize(200), 1).unwrap(), TDigest::default());
    assert!(kll.quantile(0.5).is_nan() && digest.quantile(0.5).is_nan());
    for value in [4.0, f64::NAN, 1.0, 2.0, f64::INFINITY] {
        kll.add(value);
        digest.add(value);
    }
    for (quantile, expected) in [(0.375, 1.5), (0.5, 2.0), (0.9, f64::INFINITY)] {
        assert_eq!([kll.quantile(quantile), digest.quantile(quantile)], [expected; 2]);
    }
    assert!(kll.quantile(0.1).is_nan() && digest.quantile(0.1).is_nan());
}

#[test]
fn a_digest_ranks_what_is_not_finite_and_survives_huge_values() {
    let mut digest = TDigest::default();
    for value in [f64::NAN, f64::NEG_INFINITY, -1e308, 1e308, f64::INFINITY].repeat(2000) {
        digest.add(value);
    }
    assert!(!digest.is_exact() && digest.quantile(0.1).is_nan());
    let found = [0.3, 0.45, 0.75, 0.9].map(|quantile| digest.quantile(quantile));
    assert_eq!([found[0], found[3]], [f64::NEG_INFINITY, f64::INFINITY]);
    assert!(
        (found[1] / -1e308 - 1.0).abs() < 1e-9 && (found[2] / 1e308 - 1.0).abs() < 1e-9,
        "{found:?}"
    );
}

#[test]
fn heavy_hitters_are_exact_while_they_fit() {
    let mut sketch = SpaceSaving::<Box<str>>::new(2);
    for (item, weight) in [("a", 1.5), ("b", 4.0), ("a", 1.0)] {
        sketch.add(item.into(), weight);
    }
    let sketch = SpaceSaving::<Box<str>>::read(&mut &bytes_of(&mut sketch)[..]).unwrap();
    let ranking =
        Vec::from_iter(sketch.ranking().into_iter().map(|(item, weight)| (&**item, weight)));
    assert_eq!(ranking, [("b", Estimate::exact(4.0)), ("a", Estimate::exact(2.5))]);
}

#[test]
fn contenders_hold_the_true_top_or_admit_that_they_cannot() {
    let mut random = StdRng::seed_from_u64(1);
    let weight = |item: u64| 1.0 + (item % 7) as f64 / 3.0;
    let mut sketch_of = |input: Input| {
        let items = input.items(6000, &mut random);
        let add = |sketch: &mut SpaceSaving, item| sketch.add(item, weight(item));
        (merged_from_parts(&items, &mut random, |_| SpaceSaving::new(100), add), counts_of(&items))
    };
    assert!(sketch_of(Input::Uniform).0.contenders(5).is_none());
    let (sketch, counts) = sketch_of(Input::Zipf);
    let mut heaviest =
        Vec::from_iter(counts.iter().map(|(&item, count)| (count * weight(item), item)));
    heaviest.sort_by(|a, b| b.0.total_cmp(&a.0));
    let contenders = sketch.contenders(5).unwrap();
    assert!(contenders.len() < 10);
    assert!(heaviest[..5].iter().all(|(_, item)| contenders.iter().any(|found| found.0 == item)));
}

#[test]
fn hydra_keeps_items_of_different_groups_apart() {
    let table = Table::for_minimum(0.005, 0.005);
    let mut hydra = Hydra::new(table, table).unwrap();
    for (group, item) in [(1, 7), (1, 7), (1, 8), (2, 7)] {
        hydra.add(group, item, 1.0);
    }
    assert_eq!([hydra.count(1), hydra.count_of(1, 7), hydra.count_of(2, 7)], [3.0, 2.0, 1.0]);
}
