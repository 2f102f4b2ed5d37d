//! The stages from which recipes are put together. None of them computes a row until it is read.

use super::{Reader, Row, Rows, Source};
use crate::exec::{LabelTable, Result, Scalar, Scope};
use crate::model::Steps;

impl Rows {
    pub fn empty() -> Self {
        Self::from_fn(LabelTable::default(), 0, |_, _| Ok(()))
    }

    /// One row without labels.
    pub fn of_scalar(scalar: Scalar) -> Self {
        Self::from_fn(LabelTable::blank(1), scalar.len(), move |_, row| {
            row.floats.copy_from_slice(&scalar);
            Ok(())
        })
    }

    /// `fill` gets each row's index and an empty row.
    pub fn from_fn(
        labels: LabelTable,
        cost: usize,
        fill: impl Fn(usize, &mut Row) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self::new(labels, cost, Generated(fill))
    }

    /// `change` gets each row's index and the row, and takes about `cost` nanoseconds.
    pub fn map(
        self,
        cost: usize,
        change: impl Fn(usize, &mut Row) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        let source = Mapped { input: self.clone(), change };
        Self::new(self.labels.clone(), self.cost + cost, source).after(&self)
    }

    /// `change` gets each row, and the row of `other` with the same index.
    pub fn zip(
        self,
        other: Self,
        scope: &Scope,
        change: impl Fn(&mut Row, &mut Row) + Send + Sync + 'static,
    ) -> Self {
        let cost = self.cost + other.cost + scope.steps.count / 2;
        let source = Zipped { inputs: [self.clone(), other.clone()], scope: scope.clone(), change };
        Self::new(self.labels.clone(), cost, source).after(&self).after(&other)
    }

    /// These rows, in this order. The others are never computed.
    pub fn select(&self, rows: Vec<u32>) -> Self {
        if rows.iter().copied().eq(0..self.len() as u32) {
            return self.clone();
        }
        let labels = self.labels.select(&rows);
        let selected = Self::new(labels, self.cost, Selected { input: self.clone(), rows });
        selected.after(self)
    }

    /// These rows, then the other's. Labels may then repeat.
    pub fn chain(self, other: Self) -> Self {
        let labels = self.labels.chain(&other.labels);
        self.chain_as(other, labels)
    }

    /// [`chain`](Self::chain), for a caller that has the labels of both in one table already.
    pub fn chain_as(self, other: Self, labels: LabelTable) -> Self {
        if self.is_empty() || other.is_empty() {
            return if other.is_empty() { self } else { other };
        }
        let cost = self.cost.max(other.cost);
        Self::new(labels, cost, Chained([self.clone(), other.clone()])).after(&self).after(&other)
    }

    /// One row for each label set among the parts, each of which was evaluated at a run of the
    /// scope's steps. Where parts overlap, the later one counts.
    pub fn splice(parts: impl IntoIterator<Item = (Steps, Self)>, scope: &Scope) -> Self {
        let widen = |(steps, input): (Steps, Self)| {
            let skipped = ((steps.start - scope.steps.start).0 / scope.steps.interval.0) as usize;
            let source = Widened { input: input.clone(), scope: scope.at(steps), skipped };
            Self::new(input.labels.clone(), input.cost + scope.steps.count / 4, source)
                .after(&input)
        };
        let mut parts = Vec::from_iter(parts.into_iter().map(widen));
        // Chaining in pairs keeps the recipe shallow.
        while parts.len() > 1 {
            parts = parts
                .chunks(2)
                .filter_map(|pair| pair.iter().cloned().reduce(Self::chain))
                .collect();
        }
        parts.pop().unwrap_or_else(Self::empty).overlaid(scope)
    }
}

struct Generated<F>(F);

impl<F: Fn(usize, &mut Row) -> Result<()> + Send + Sync + 'static> Source for Generated<F> {
    fn reader(&self) -> Result<Reader<'_>> {
        Ok(Box::new(|index, row: &mut Row| {
            row.clear();
            self.0(index, row)
        }))
    }
}

struct Mapped<F> {
    input: Rows,
    change: F,
}

impl<F: Fn(usize, &mut Row) -> Result<()> + Send + Sync + 'static> Source for Mapped<F> {
    fn reader(&self) -> Result<Reader<'_>> {
        let mut read = self.input.reader()?;
        Ok(Box::new(move |index, row: &mut Row| {
            read(index, row)?;
            (self.change)(index, row)
        }))
    }
}

struct Zipped<F> {
    inputs: [Rows; 2],
    scope: Scope,
    change: F,
}

impl<F: Fn(&mut Row, &mut Row) + Send + Sync + 'static> Source for Zipped<F> {
    fn reader(&self) -> Result<Reader<'_>> {
        let (mut read, mut read_other) = (self.inputs[0].reader()?, self.inputs[1].reader()?);
        let mut other = Row::new(&self.scope)?;
        Ok(Box::new(move |index, row: &mut Row| {
            read(index, row)?;
            read_other(index, &mut other)?;
            (self.change)(row, &mut other);
            Ok(())
        }))
    }
}

struct Selected {
    input: Rows,
    rows: Vec<u32>,
}

impl Source for Selected {
    fn reader(&self) -> Result<Reader<'_>> {
        let mut read = self.input.reader()?;
        Ok(Box::new(move |index, row: &mut Row| read(self.rows[index] as usize, row)))
    }
}

struct Chained([Rows; 2]);

impl Source for Chained {
    fn reader(&self) -> Result<Reader<'_>> {
        let (mut read_first, mut read_second) = (self.0[0].reader()?, self.0[1].reader()?);
        Ok(Box::new(move |index: usize, row: &mut Row| match index.checked_sub(self.0[0].len()) {
            None => read_first(index, row),
            Some(index) => read_second(index, row),
        }))
    }
}

struct Widened {
    input: Rows,
    /// The input's, whose steps start after `skipped` of the output's.
    scope: Scope,
    skipped: usize,
}

impl Source for Widened {
    fn reader(&self) -> Result<Reader<'_>> {
        let (mut read, mut part) = (self.input.reader()?, Row::new(&self.scope)?);
        Ok(Box::new(move |index, row: &mut Row| {
            read(index, &mut part)?;
            row.clear();
            row.floats[self.skipped..][..part.floats.len()].copy_from_slice(&part.floats);
            let moved = part.histograms.drain(..).map(|(step, value)| (step + self.skipped, value));
            row.histograms.extend(moved);
            Ok(())
        }))
    }
}
