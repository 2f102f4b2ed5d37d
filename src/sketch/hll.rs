//! Distinct counts: an exact set that turns into HyperLogLog (Flajolet et al., 2007).

use datasketches::hll::{HllSketch, HllType, HllUnion};

use super::bytes::{
    BadSketch, put, require, require_same, take, take_array, take_count, take_frame,
};
use super::{Estimate, HllSize, Sketch, Stored};

#[derive(Clone, Debug)]
pub struct Hll {
    size: HllSize,
    /// All items, until there are registers.
    exact: foldhash::HashSet<u64>,
    registers: Option<Box<HllUnion>>,
}

impl Hll {
    pub fn new(size: HllSize) -> Result<Self, BadSketch> {
        require(size.is_possible(), "size")?;
        Ok(Self { size, exact: Default::default(), registers: None })
    }

    pub fn size(&self) -> HllSize {
        self.size
    }

    pub fn is_exact(&self) -> bool {
        self.registers.is_none()
    }

    /// An item is any number that stands for one thing, such as a float's bits or a text's hash.
    pub fn add(&mut self, item: u64) {
        if let Some(registers) = &mut self.registers {
            registers.update_value(item);
        } else if self.exact.insert(item) && self.exact.len() > self.most_exact() {
            self.registers();
        }
    }

    /// The number of different items, within [`HllSize::error`].
    pub fn count(&self) -> f64 {
        match &self.registers {
            // The default estimator depends on the order of the items; this one does not.
            Some(registers) => registers.composite_estimate().round(),
            None => self.exact.len() as f64,
        }
    }

    /// The count, in an interval that misses with at most this chance.
    pub fn estimate(&self, failure: f64) -> Estimate {
        let (value, error) =
            (self.count(), if self.is_exact() { 0.0 } else { self.size.error(failure) });
        Estimate { value, low: value / (1.0 + error), high: value / (1.0 - error).max(0.0) }
    }

    /// So many items take as many bytes as the registers.
    fn most_exact(&self) -> usize {
        (1 << self.size.0) / size_of::<u64>()
    }

    fn registers(&mut self) -> &mut HllUnion {
        self.registers.get_or_insert_with(|| {
            let mut registers = HllUnion::new(self.size.0).expect("`new` checked the size");
            std::mem::take(&mut self.exact)
                .into_iter()
                .for_each(|item| registers.update_value(item));
            Box::new(registers)
        })
    }
}

impl Sketch for Hll {
    fn merge(&mut self, other: &Self) -> Result<(), BadSketch> {
        require_same(self.size, other.size)?;
        other.exact.iter().for_each(|&item| self.add(item));
        if let Some(registers) = &other.registers {
            self.registers().update(&registers.to_sketch(HllType::Hll8));
        }
        Ok(())
    }

    fn clear(&mut self) {
        self.exact.clear();
        self.registers = None;
    }

    fn heap_bytes(&self) -> usize {
        let registers = self.registers.as_ref().map_or(0, |registers| registers.estimated_size());
        self.exact.capacity() * (size_of::<u64>() + 2) + registers
    }
}

/// The size; then one more than the number of exact items and those, or zero and the registers.
impl Stored for Hll {
    fn write(&mut self, out: &mut Vec<u8>) {
        out.push(self.size.0);
        if let Some(registers) = &self.registers {
            out.push(0);
            return out.extend(registers.serialize(HllType::Hll4));
        }
        let mut items = Vec::from_iter(self.exact.iter().copied());
        items.sort_unstable();
        put(out, items.len() + 1);
        out.extend(items.into_iter().flat_map(u64::to_le_bytes));
    }

    fn read(bytes: &mut &[u8]) -> Result<Self, BadSketch> {
        let mut sketch = Self::new(HllSize(take(bytes)?))?;
        if let Some(count) = take_count(bytes, sketch.most_exact() + 1)?.checked_sub(1) {
            for _ in 0..count {
                sketch.add(u64::from_le_bytes(take_array(bytes)?));
            }
        } else {
            let registers = take_frame(bytes, HllSketch::deserialize_frame)?;
            require(registers.lg_config_k() == sketch.size.0, "size")?;
            sketch.registers().update(&registers);
        }
        Ok(sketch)
    }
}
