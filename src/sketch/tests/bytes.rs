use super::*;

const TABLE: Table = Table { rows: 3, columns: 64 };

/// `probe` reads something of the sketch that depends on all that was added.
fn check_bytes<S: Stored>(empty: S, add: impl Fn(&mut S, u64), probe: impl Fn(&mut S) -> f64) {
    let mut random = StdRng::seed_from_u64(1);
    for length in [0, 1, 20, 700] {
        let mut sketch = empty.clone();
        (0..length).for_each(|item| add(&mut sketch, item * item % 601));
        let bytes = bytes_of(&mut sketch);
        let followed = [&bytes[..], b"next"].concat();
        let mut rest = &followed[..];
        let mut copy = S::read(&mut rest).unwrap();
        assert_eq!(rest, b"next");
        assert_eq!(probe(&mut copy).to_bits(), probe(&mut sketch).to_bits());

        for _ in 0..40 {
            assert!(S::read(&mut &bytes[..random.random_range(0..bytes.len())]).is_err());
            let mut damaged = bytes.clone();
            let reach = if random.random() { bytes.len() } else { bytes.len().min(24) };
            *damaged[..reach].choose_mut(&mut random).unwrap() = random.random();
            if let Ok(mut read) = S::read(&mut &damaged[..]) {
                probe(&mut read);
                let _ = sketch.clone().merge(&read);
            }
        }
    }
}

#[test]
fn every_sketch_round_trips_and_damage_causes_no_panic() {
    check_bytes(Kll::new(KllSize(50), 1).unwrap(), |s, v| s.add(v as f64), |s| s.quantile(0.4));
    check_bytes(TDigest::default(), |s, v| s.add(v as f64), |s| s.quantile(0.4));
    check_bytes(Hll::new(HllSize(8)).unwrap(), Hll::add, |s| s.count());
    check_bytes(SpaceSaving::new(16), |s, v| s.add(v, 0.5), |s| s.estimate(&1).high);
    check_bytes(CountMin::new(TABLE).unwrap(), |s, v| s.add(v, 1.0), |s| s.count(1));
    check_bytes(CountSketch::new(TABLE).unwrap(), |s, v| s.add(v, 1.0), |s| s.l2());
    check_bytes(UnivMon::default(), |s, v| s.add(v, 1.0), |s| s.entropy());
    check_bytes(Hydra::new(TABLE, TABLE).unwrap(), |s, v| s.add(v % 9, v, 1.0), |s| s.count(1));
}

#[test]
fn impossible_parameters_are_refused() {
    fn refuses<S: Stored>(mut sketch: S, at: usize, byte: u8) -> bool {
        let mut bytes = bytes_of(&mut sketch);
        bytes[at] = byte;
        matches!(S::read(&mut &bytes[..]), Err(BadSketch::Impossible(_) | BadSketch::Mismatched))
    }
    let mut digest = TDigest::default();
    (0..600).for_each(|value| digest.add(value.into()));
    assert!(refuses(digest, 7, 1), "a compression of 1");
    assert!(refuses(Kll::new(KllSize(50), 1).unwrap(), 4, 1), "a k of 1");
    assert!(refuses(Hll::new(HllSize(8)).unwrap(), 0, 64), "2^64 registers");
    assert!(refuses(SpaceSaving::<u64>::new(16), 0, 0), "no counters");
    assert!(refuses(CountMin::new(TABLE).unwrap(), 0, 0), "no rows");
    assert!(refuses(CountSketch::new(TABLE).unwrap(), 1, 0), "no columns");
    assert!(refuses(UnivMon::default(), 0, 100), "more levels than bits");
    assert!(refuses(Hydra::new(TABLE, TABLE).unwrap(), 2, 0), "no inner rows");
}

#[test]
fn sketches_of_different_sizes_do_not_merge() {
    fn refuses<S: Sketch>(one: Result<S, BadSketch>, other: Result<S, BadSketch>) -> bool {
        one.unwrap().merge(&other.unwrap()) == Err(BadSketch::Mismatched)
    }
    let wider = Table { columns: 65, ..TABLE };
    assert!(refuses(Kll::new(KllSize(50), 1), Kll::new(KllSize(51), 1)));
    assert!(refuses(Hll::new(HllSize(8)), Hll::new(HllSize(9))));
    assert!(refuses(Ok(SpaceSaving::<u64>::new(1)), Ok(SpaceSaving::new(2))));
    assert!(refuses(CountMin::new(TABLE), CountMin::new(wider)));
    assert!(refuses(CountSketch::new(TABLE), CountSketch::new(wider)));
    assert!(refuses(Hydra::new(TABLE, TABLE), Hydra::new(TABLE, wider)));
}
