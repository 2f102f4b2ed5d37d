//! Measured errors against the bounds. With `--nocapture` this prints the table in
//! `docs/frequency.md`, and `SKETCH_TEST_ITEMS` sets the length of the input.

use super::ddsketch::Mapping;
use super::*;

const ERROR: f64 = 0.01;
const FAILURE: f64 = 0.01;

struct Trial {
    items: Vec<u64>,
    counts: BTreeMap<u64, f64>,
    random: StdRng,
}

impl Trial {
    fn build<S: Stored>(&mut self, empty: S, add: impl Fn(&mut S, u64)) -> S {
        merged_from_parts(&self.items, &mut self.random, |_| empty.clone(), add)
    }

    fn total(&self) -> f64 {
        self.items.len() as f64
    }

    fn l2(&self) -> f64 {
        self.counts.values().map(|count| count * count).sum::<f64>().sqrt()
    }

    /// Over all items, as a share of the total.
    fn worst_count(&self, count: impl Fn(u64) -> f64) -> f64 {
        worst(self.counts.iter().map(|(&item, exact)| (count(item) - exact) / self.total()))
    }

    fn sorted(&self) -> Vec<f64> {
        let values = self.counts.iter().map(|(&item, &count)| vec![item as f64; count as usize]);
        values.flatten().collect()
    }

    /// Over the percentiles.
    fn worst_rank(&self, mut quantile: impl FnMut(f64) -> f64) -> f64 {
        let sorted = self.sorted();
        worst(percentiles().map(|share| {
            let found = quantile(share);
            let below = sorted.partition_point(|&value| value < found) as f64 / self.total();
            let up_to = sorted.partition_point(|&value| value <= found) as f64 / self.total();
            share - share.clamp(below, up_to)
        }))
    }
}

fn percentiles() -> impl Iterator<Item = f64> {
    (0..=100).map(|percent| f64::from(percent) / 100.0)
}

fn worst(errors: impl Iterator<Item = f64>) -> f64 {
    errors.map(f64::abs).max_by(f64::total_cmp).unwrap()
}

fn assert_within(name: &str, limit: f64, measure: impl Fn(&mut Trial) -> f64) {
    let length = std::env::var("SKETCH_TEST_ITEMS").map_or(10_000, |text| text.parse().unwrap());
    let errors = Input::ALL.map(|input| {
        let mut random = StdRng::seed_from_u64(1);
        let items = input.items(length, &mut random);
        measure(&mut Trial { counts: counts_of(&items), items, random }).abs()
    });
    let cells = errors.map(|error| format!("{:.3}%", error * 100.0)).join(" | ");
    println!("| {name} | {:.3}% | {cells} |", limit * 100.0);
    assert!(errors.iter().all(|&error| error <= limit), "{name}: {errors:?} past {limit}");
}

#[test]
fn quantile_sketches_keep_their_bounds() {
    let mapping = Mapping::with_error(ERROR);
    assert_within("ddsketch", mapping.error(), |trial| {
        let (mut sketch, sorted) = (DdSketch::new(mapping), trial.sorted());
        trial.items.iter().for_each(|&item| sketch.add(item as f64));
        let exact = |share| crate::kernel::quantile_of_sorted(share, &sorted);
        worst(percentiles().map(|share| sketch.quantile(share).value / exact(share) - 1.0))
    });
    let size = KllSize::within(ERROR, FAILURE);
    assert_within("kll", size.rank_error(FAILURE), |trial| {
        let (new, add) = (|seed| Kll::new(size, seed).unwrap(), |s: &mut Kll, v| s.add(v as f64));
        let sketch = merged_from_parts(&trial.items, &mut trial.random, new, add);
        trial.worst_rank(|share| sketch.quantile(share))
    });
}

#[test]
fn hyperloglog_keeps_its_bound() {
    let size = HllSize::within(2.0 * ERROR, FAILURE);
    assert_within("hll", size.error(FAILURE), |trial| {
        trial.build(Hll::new(size).unwrap(), Hll::add).count() / trial.counts.len() as f64 - 1.0
    });
}

#[test]
fn hyperloglog_misses_no_more_often_than_its_confidence_allows() {
    let mut random = StdRng::seed_from_u64(1);
    let misses = (0..200).filter(|_| {
        let items = Vec::from_iter((0..random.random_range(40..2000)).map(|_| random.random()));
        let new = |_| Hll::new(HllSize(8)).unwrap();
        let found = merged_from_parts(&items, &mut random, new, Hll::add).estimate(0.05);
        !(found.low..=found.high).contains(&(items.len() as f64))
    });
    assert!(misses.count() <= 10);
}

#[test]
fn heavy_hitters_keep_every_interval_and_the_bound_of_the_whole() {
    assert_within("space-saving, misra-gries", 1.0 / 1001.0, |trial| {
        let sketch = trial.build(MisraGries::new(1000), |sketch, item| sketch.add(item, 1.0));
        for (item, exact) in &trial.counts {
            let Estimate { low, high, .. } = sketch.estimate(item);
            assert!((low..=high).contains(exact) && high - low <= trial.total() / 1001.0);
        }
        trial.worst_count(|item| sketch.estimate(&item).value)
    });
}

#[test]
fn hashed_counts_keep_their_bounds() {
    let table = Table::for_minimum(ERROR, FAILURE);
    assert_within("count-min", table.minimum_error(), |trial| {
        let sketch = trial.build(CountMin::new(table).unwrap(), |s, item| s.add(item, 1.0));
        assert!(trial.counts.iter().all(|(&item, &exact)| sketch.count(item) >= exact));
        trial.worst_count(|item| sketch.count(item))
    });
    let table = Table::for_median(ERROR, FAILURE);
    assert_within("count-sketch, L2", table.median_error(), |trial| {
        let sketch = trial.build(CountSketch::new(table).unwrap(), |s, item| s.add(item, 1.0));
        let count_error = trial.worst_count(|item| sketch.count(item));
        assert!(count_error <= table.median_error());
        sketch.l2() / trial.l2() - 1.0
    });
}

#[test]
fn hydra_keeps_its_bound() {
    let half = Table::for_minimum(ERROR / 2.0, FAILURE / 2.0);
    assert_within("hydra", 2.0 * half.minimum_error(), |trial| {
        let add = |sketch: &mut Hydra, group| sketch.add(group, group % 3, 1.0);
        let sketch = trial.build(Hydra::new(half, half).unwrap(), add);
        trial.worst_count(|group| sketch.count(group))
    });
}

/// These limits are no bounds. They only tell a working sketch from a broken one.
#[test]
fn sketches_without_a_bound_come_close() {
    assert_within("tdigest", 0.02, |trial| {
        let mut sketch = trial.build(TDigest::default(), |s, item| s.add(item as f64));
        trial.worst_rank(|share| sketch.quantile(share))
    });
    let univmon = |trial: &mut Trial| trial.build(UnivMon::default(), |s, item| s.add(item, 1.0));
    assert_within("univmon, distinct", 0.2, |t| {
        univmon(t).distinct() / t.counts.len() as f64 - 1.0
    });
    assert_within("univmon, L2", 0.2, |trial| univmon(trial).l2() / trial.l2() - 1.0);
    assert_within("univmon, entropy", 0.1, |trial| {
        let shares = trial.counts.values().map(|count| count / trial.total());
        let exact: f64 = shares.map(|share| -share * share.log2()).sum();
        univmon(trial).entropy() / exact - 1.0
    });
}
