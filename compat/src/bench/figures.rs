//! What one server's run leaves behind.

use std::collections::BTreeMap;

/// A way of measuring. Within one, figures go by the name of a query or a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Measure {
    Resources,
    /// From raw samples, with no cache.
    Raw,
    /// Approximate, and never asked before.
    First,
    Labels,
}

/// Less is better in every unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Seconds,
    Bytes,
}

#[derive(Clone, Debug)]
pub struct Figure {
    pub name: String,
    pub value: f64,
    pub unit: Unit,
    /// What promgrid said of the summaries that it used.
    pub note: String,
}

#[derive(Debug, Default)]
pub struct Figures {
    by_measure: BTreeMap<Measure, Vec<Figure>>,
}

impl Figures {
    pub fn add(&mut self, measure: Measure, name: &str, value: f64, unit: Unit) {
        self.push(measure, Figure { name: name.into(), value, unit, note: String::new() });
    }

    pub fn push(&mut self, measure: Measure, figure: Figure) {
        self.by_measure.entry(measure).or_default().push(figure);
    }

    pub fn all(&self, measure: Measure) -> &[Figure] {
        self.by_measure.get(&measure).map_or(&[], Vec::as_slice)
    }

    pub fn get(&self, measure: Measure, name: &str) -> Option<f64> {
        self.all(measure).iter().find(|figure| figure.name == name).map(|figure| figure.value)
    }
}
