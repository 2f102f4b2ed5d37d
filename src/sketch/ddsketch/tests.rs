use rand::prelude::*;

use super::*;

const ONE_PERCENT: Mapping = Mapping::with_error(0.01);

fn sketch_of(values: &[f64]) -> DdSketch {
    let mut sketch = DdSketch::new(ONE_PERCENT);
    sketch.add_all(values);
    sketch
}

fn bytes_of(values: &[f64]) -> Vec<u8> {
    let mut bytes = Vec::new();
    sketch_of(values).write(&mut bytes);
    bytes
}

fn exact_quantile(values: &[f64], quantile: f64) -> f64 {
    let (mut sorted, mut numbers): (Vec<f64>, Vec<f64>) = values.iter().partition(|v| v.is_nan());
    numbers.sort_by(f64::total_cmp);
    sorted.extend(numbers);
    let rank = quantile * (sorted.len() - 1) as f64;
    let upper = sorted[(rank as usize + 1).min(sorted.len() - 1)];
    sorted[rank as usize] * (1.0 - rank.fract()) + upper * rank.fract()
}

fn awkward_values(random: &mut StdRng) -> Vec<f64> {
    let special = [0.0, -0.0, f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 5e-324, f64::MAX];
    let (length, kinds) = (1 << random.random_range(0..10), random.random_range(1..8));
    let value = |_| match random.random_range(0..kinds) {
        0..3 => random.random_range(-9.0..9.0_f64).exp(),
        3 => -random.random_range(0.0..100.0),
        4 => f64::from_bits(random.random()),
        5 => 7.0,
        _ => *special.choose(random).unwrap(),
    };
    (0..length).map(value).collect()
}

#[test]
fn every_bin_is_as_narrow_as_promised_and_holds_just_its_bounds() {
    for error in [0.0002, 0.001, 0.005, 0.01, 0.05, 0.5] {
        let mapping = Mapping::with_error(error);
        assert!(mapping.error() <= error);
        for key in mapping.key(0.5)..=mapping.key(2.0) {
            let (low, high) = mapping.bounds(key);
            assert!(Estimate::between(low, high).relative_error() <= mapping.error());
            let keys = [low.next_down(), low, high, high.next_up()].map(|v| mapping.key(v));
            assert_eq!(keys, [key - 1, key, key, key + 1]);
            assert_eq!(mapping.bounds(-key), (-high, -low));
        }
    }
}

#[test]
fn any_split_merged_through_bytes_holds_the_exact_quantile() {
    let mut random = StdRng::seed_from_u64(1);
    let mut merged = DdSketch::new(ONE_PERCENT);
    for _ in 0..400 {
        let values = awkward_values(&mut random);
        merged.clear();
        for part in values.chunks(random.random_range(1..=values.len())) {
            if random.random() {
                merged.merge(&sketch_of(part)).unwrap();
            } else {
                let mut bytes = &bytes_of(part)[..];
                merged.merge_bytes(&mut bytes).unwrap();
                assert!(bytes.is_empty());
            }
        }
        assert_eq!(merged.count(), values.len() as u64);
        for quantile in [0.0, 0.01, 0.5, random.random(), 0.99, 1.0] {
            let (exact, found) = (exact_quantile(&values, quantile), merged.quantile(quantile));
            if exact.is_nan() {
                assert!(found.value.is_nan());
                continue;
            }
            assert!(found.low <= exact && exact <= found.high, "{exact} {found:?}");
            if values.iter().all(|&value| value.is_normal() && value > 0.0) {
                assert!(
                    (found.value - exact).abs() <= 0.01 * exact && found.relative_error() <= 0.01
                );
            }
        }
    }
}

#[test]
fn a_few_values_stay_exact_and_none_give_nan() {
    assert_eq!(sketch_of(&[3.0, 1.0]).quantile(0.25), Estimate::exact(1.5));
    assert_eq!(sketch_of(&[3.0]).quantile(-1.0), Estimate::exact(f64::NEG_INFINITY));
    let mut empty = sketch_of(&[]);
    empty.merge_bytes(&mut &bytes_of(&[])[..]).unwrap();
    assert!(empty.quantile(0.5).value.is_nan());
}

#[test]
fn neighbours_of_opposite_signs_void_the_bound() {
    let mut sketch = sketch_of(&[-1.0, 1.0].repeat(10));
    assert_eq!(sketch.quantile(0.5).relative_error(), f64::INFINITY);
}

#[test]
fn a_bin_takes_the_bits_of_its_count_and_an_outlier_a_few_bytes() {
    // From 1,000 to 8,000 are three powers of two, of 39 bins each: four blocks of counts under 4.
    let mut values: Vec<f64> = (1000..8000).step_by(60).map(f64::from).collect();
    assert!(bytes_of(&values).len() <= 4 * (1 + 2 * 4) + 6);
    values.insert(0, 1e300);
    assert!(bytes_of(&values).len() <= 4 * (1 + 2 * 4) + 6 + 9);
    assert!(sketch_of(&values).heap_bytes() < 2048);
}

#[test]
fn damaged_bytes_are_refused_or_read_without_a_panic() {
    let mut random = StdRng::seed_from_u64(2);
    for _ in 0..1000 {
        let mut bytes = bytes_of(&awkward_values(&mut random));
        assert!(sketch_of(&[]).merge_bytes(&mut &bytes[..bytes.len() - 1]).is_err());
        *bytes.choose_mut(&mut random).unwrap() = random.random();
        let mut sketch = sketch_of(&[1.0]);
        if sketch.merge_bytes(&mut &bytes[..]).is_ok() {
            sketch.quantile(0.5);
        }
    }
    let beyond_infinity = [2, 0xfe, 0xff, 0xff, 0x7f, 0, 0];
    let refusal = sketch_of(&[]).merge_bytes(&mut &beyond_infinity[..]);
    assert_eq!(refusal, Err(BadSketch::Impossible("bin")));
}
