//! Labels that are chosen to collide stay apart.

use promgrid::model::{Labels, Matcher, Millis, TimeRange};
use xxhash_rust::xxh3::xxh3_128;

use super::harness::*;

/// Two series with one XXH3-128, by which format 1 knew a series.
///
/// XXH3 adds up a long input's words, and the products of their halves once those are XORed with
/// its public secret. The low halves at bytes 256 and 320 are chosen to be equal then, so the high
/// halves can trade a unit.
fn twins() -> [Labels; 2] {
    let series = |value: &str| Labels::from([("__name__", "m"), ("owner", value)]);
    let mut value = "x".repeat(500);
    let start = series(&value).as_bytes().len() - value.len();
    [[" AAA0", "ibwr1"], [" AAA1", "ibwr0"]].map(|words| {
        for (offset, word) in [256, 320].into_iter().zip(words) {
            value.replace_range(offset - start..offset - start + word.len(), word);
        }
        series(&value)
    })
}

#[test]
fn series_whose_quick_hashes_collide_keep_their_own_samples_in_every_state() {
    let [victim, twin] = twins();
    assert!(victim != twin && xxh3_128(victim.as_bytes()) == xxh3_128(twin.as_bytes()));
    let (mut rig, mut expected) = (Rig::new(), Contents::new());
    // In turn and together, so that they meet in a head, across parts and in a merge.
    let rounds = [&[&twin][..], &[&victim], &[&twin, &victim], &[&victim, &twin]];
    for (round, senders) in rounds.into_iter().enumerate() {
        let time = yesterday() + Millis(round.max(1) as i64);
        let batch = senders.iter().map(|&series| {
            ((series.clone(), time), (Millis::ZERO, Value::Float(u64::from(*series == twin))))
        });
        expected.extend(batch.clone());
        assert_eq!(rig.write(batch).refused_total(), 0);
        rig = rig.restart();
        assert_same(&rig.contents(), &expected);
        rig.store.flush().unwrap();
    }
    rig.store.wait_until_idle();
    let own = [Matcher::equal("owner", victim.get("owner"))];
    expected.retain(|(series, _), _| *series == victim);
    assert_same(&read(&rig.store, &own, TimeRange::ALL).unwrap(), &expected);
}
