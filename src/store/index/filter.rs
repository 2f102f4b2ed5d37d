//! Finds the rows of an index that matchers accept.

use std::cmp::Reverse;
use std::ops::{ControlFlow, Range};

use super::{Column, Dictionary, Index, SeriesKey, Table};
use crate::model::{METRIC_NAME, Matcher};

/// Matchers, in the codes of one index.
pub struct Filter<'a> {
    /// The likeliest to refuse a row comes first.
    tests: Vec<Test<'a>>,
    tables: Vec<u32>,
    rows: Vec<u32>,
}

struct Test<'a> {
    label: u32,
    matcher: &'a Matcher,
    accepts_absent: bool,
    values: Dictionary<'a>,
    /// The sorted codes of the matcher's literals, if it has such.
    listed: Option<Vec<u32>>,
    /// Otherwise, what it said of each code that it was shown.
    verdicts: Vec<Verdict>,
}

const FIRST_STRETCH: u32 = 64;

type Verdict = u8;
const UNTRIED: Verdict = 0;
const REFUSED: Verdict = 1;
const ACCEPTED: Verdict = 2;

impl<'a> Test<'a> {
    fn new(label: u32, values: Dictionary<'a>, matcher: &'a Matcher) -> Self {
        let mut listed: Option<Vec<u32>> = matcher
            .literals()
            .map(|literals| literals.iter().filter_map(|literal| values.code(literal)).collect());
        listed.iter_mut().for_each(|codes| codes.sort_unstable());
        let verdicts = vec![UNTRIED; if listed.is_some() { 0 } else { values.size() as usize }];
        Self { label, matcher, accepts_absent: matcher.matches_empty(), values, listed, verdicts }
    }

    /// The codes that it accepts, if it names them.
    fn named(&self) -> Option<&[u32]> {
        self.listed.as_deref().filter(|_| !self.matcher.is_negated())
    }

    #[inline]
    fn accepts(&mut self, code: u32) -> bool {
        if let Some(listed) = &self.listed {
            return listed.binary_search(&code).is_ok() != self.matcher.is_negated();
        }
        let Some(verdict) = self.verdicts.get_mut(code as usize) else { return false };
        if *verdict == UNTRIED {
            *verdict = if self.matcher.matches(self.values.get(code)) { ACCEPTED } else { REFUSED };
        }
        *verdict == ACCEPTED
    }

    fn narrow(&mut self, codes: Column<'_>, rows: &mut Vec<u32>) {
        let mut kept = 0;
        for position in 0..rows.len() {
            let row = rows[position];
            rows[kept] = row;
            kept += usize::from(self.accepts(codes.code(row)));
        }
        rows.truncate(kept);
    }
}

impl<'a> Filter<'a> {
    pub fn new(index: &Index<'a>, matchers: &'a [Matcher]) -> Self {
        let mut filter = Self { tests: Vec::new(), tables: Vec::new(), rows: Vec::new() };
        let metrics = matchers
            .iter()
            .filter(|matcher| matcher.name() == METRIC_NAME && !matcher.is_negated())
            .find_map(Matcher::literals);
        let mut tables = match metrics {
            Some(metrics) => {
                let tables = |metric: &String| index.tables_with(SeriesKey::shapes_of(metric));
                Vec::from_iter(metrics.iter().flat_map(tables))
            }
            None => index.all_tables().collect(),
        };
        if tables.is_empty() {
            return filter;
        }
        for matcher in matchers.iter().filter(|matcher| !matcher.is_always_true()) {
            let label = index.names.code(matcher.name());
            let test = label.map(|label| Test::new(label, index.values(label), matcher));
            let accepts_no_value = test.as_ref().is_none_or(|test| test.named() == Some(&[]));
            if accepts_no_value && !matcher.matches_empty() {
                return filter;
            }
            filter.tests.extend(test);
        }
        filter.tests.sort_by_key(|test| {
            (test.named().is_none(), test.listed.is_none(), Reverse(test.values.size()))
        });
        tables.sort_unstable();
        tables.dedup();
        Self { tables, ..filter }
    }

    /// The numbers of the tables that may have such rows, rising.
    pub fn take_tables(&mut self) -> Vec<u32> {
        std::mem::take(&mut self.tables)
    }

    /// The table's accepted rows, rising.
    pub fn rows(&mut self, table: &Table<'_>) -> &[u32] {
        self.rows_among(table, 0..table.rows())
    }

    /// How many [`rows`](Self::rows) there are.
    pub fn count(&mut self, table: &Table<'_>) -> usize {
        let varies =
            |test: &Test<'_>| table.codes(test.label).is_some_and(|own| !own.is_constant());
        match self.tests.iter().any(varies) {
            true => self.rows(table).len(),
            false => self.rows_among(table, 0..1).len() * table.rows() as usize,
        }
    }

    /// Visits [`rows`](Self::rows) until `visit` breaks, and tests few beyond that one.
    pub fn visit_rows<E>(
        &mut self,
        table: &Table<'_>,
        mut visit: impl FnMut(u32) -> Result<ControlFlow<()>, E>,
    ) -> Result<ControlFlow<()>, E> {
        let mut stretch = 0..table.rows().min(FIRST_STRETCH);
        while !stretch.is_empty() {
            for &row in self.rows_among(table, stretch.clone()) {
                if visit(row)?.is_break() {
                    return Ok(ControlFlow::Break(()));
                }
            }
            stretch = stretch.end..table.rows().min(stretch.end.saturating_mul(4));
        }
        Ok(ControlFlow::Continue(()))
    }

    fn rows_among(&mut self, table: &Table<'_>, among: Range<u32>) -> &[u32] {
        self.rows.clear();
        let mut varying = smallvec::SmallVec::<[_; 8]>::new();
        for test in &mut self.tests {
            match table.codes(test.label) {
                Some(codes) if !codes.is_constant() => varying.push((test, codes)),
                Some(codes) if test.accepts(codes.code(0)) => {}
                None if test.accepts_absent => {}
                _ => return &[],
            }
        }
        match varying.first().and_then(|(test, codes)| Some((test.named()?, codes))) {
            Some(([], _)) => {}
            Some((named, codes)) => {
                codes.find(named[0]..=named[named.len() - 1], among, &mut self.rows);
            }
            None => self.rows.extend(among),
        }
        for (test, codes) in varying {
            test.narrow(codes, &mut self.rows);
        }
        &self.rows
    }
}
