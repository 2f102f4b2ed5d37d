//! Quantiles and fractions of histograms: native ones, and classic ones made of a row per bucket.

use super::notes::{Remark, Repairs};
use super::scope::Detail;
use super::{
    Derived, Evaluator, Frame, Meter, Packed, Place, Reader, Result, Row, Rows, Scalar, Scope,
};
use crate::ir::{DistributionStatistic, NodeId};
use crate::kernel::histogram::{self, BucketRows, NanNote};
use crate::kernel::{MISSING, is_missing};
use crate::model::histogram::General;
use crate::model::{ABSENT, BUCKET_LABEL, Histogram, LabelColumn};

/// Nanoseconds for each bucket and step.
const COST_PER_BUCKET: usize = 5;

enum Question {
    Quantile(Scalar),
    Fraction(Scalar, Scalar),
}

pub(super) fn measure(
    evaluator: &Evaluator<'_>,
    input: NodeId,
    statistic: &DistributionStatistic,
    scope: &Scope,
) -> Result<Rows> {
    let rows = evaluator.rows(input, &scope.needing(Detail::Buckets))?;
    let quantile = |place: usize, id: NodeId| {
        let quantiles = evaluator.scalar(id, scope)?;
        for &bad in quantiles.iter().filter(|quantile| !(0.0..=1.0).contains(*quantile)) {
            scope.note(Place::Input(place), Remark::BadQuantile(bad));
        }
        Ok(Question::Quantile(quantiles))
    };
    let (questions, label) = match statistic {
        DistributionStatistic::Quantile(id) => (vec![quantile(1, *id)?], None),
        DistributionStatistic::Fraction { lower, upper } => (
            vec![Question::Fraction(
                evaluator.scalar(*lower, scope)?,
                evaluator.scalar(*upper, scope)?,
            )],
            None,
        ),
        DistributionStatistic::Quantiles { label, quantiles } => (
            (1..).zip(quantiles).map(|(place, id)| quantile(place, *id)).collect::<Result<_>>()?,
            Some(&**label),
        ),
    };
    let no_bounds = || std::iter::repeat_n("", rows.len()).collect();
    let texts: LabelColumn = rows.labels.column(BUCKET_LABEL).cloned().unwrap_or_else(no_bounds);
    let bounds = texts.dictionary.values().map(histogram::parse_bound).collect();
    let task =
        Task { rows: &rows, texts: &texts, bounds, questions, is_labelled: label.is_some(), scope };

    let unbounded = rows.labels.clone().without(&[BUCKET_LABEL]);
    let groups = unbounded.groups();
    let members = groups.members();
    let cost = (rows.cost() + COST_PER_BUCKET * scope.steps.count)
        * rows.len().div_ceil(groups.count.max(1));
    let (derived, working) = scope.collect(groups.count, cost, |run, derived, meter| {
        let (mut read, mut buffers, mut pace) = (rows.reader()?, Vec::new(), scope.pace());
        run.into_iter().try_for_each(|group| {
            pace.tick(cost)?;
            task.measure_group(members.of(group), &mut read, &mut buffers, derived, meter)
        })
    })?;
    // A classic histogram loses its bound label, while a native one keeps any that it has.
    let (derived, codes): (Vec<Derived>, Vec<u32>) = derived.into_iter().unzip();
    let may_repeat = label.is_some();
    let mut frame = Frame::of_derived(&unbounded, label, (derived, working), scope)?;
    if label != Some(BUCKET_LABEL) && codes.iter().any(|&code| code != ABSENT) {
        frame.labels = frame
            .labels
            .with(BUCKET_LABEL, LabelColumn { dictionary: texts.dictionary.clone(), codes });
    }
    let rows = Rows::from(frame);
    if may_repeat { rows.distinct(scope)? } else { rows }.drop_name(scope)
}

struct Task<'a> {
    rows: &'a Rows,
    texts: &'a LabelColumn,
    /// By code.
    bounds: Vec<Option<f64>>,
    questions: Vec<Question>,
    /// Whether each answer gets its quantile as a label.
    is_labelled: bool,
    scope: &'a Scope,
}

/// An answer, and the code of its bound label.
type Answer = (Derived, u32);

impl Task<'_> {
    /// Answers for the rows that differ only in their bound labels.
    fn measure_group(
        &self,
        members: &[u32],
        read: &mut Reader<'_>,
        buffers: &mut Vec<Row>,
        answers: &mut Vec<Answer>,
        meter: &mut Meter,
    ) -> Result<()> {
        while buffers.len() < members.len() {
            buffers.push(Row::new(self.scope)?);
        }
        members
            .iter()
            .zip(&mut *buffers)
            .try_for_each(|(&member, row)| read(member as usize, row))?;
        let (mut buckets, mut own_natives) = (Vec::new(), &[][..]);
        for (&member, row) in members.iter().zip(&*buffers) {
            let code = self.texts.codes[member as usize];
            match self.bounds[code as usize] {
                Some(bound) => buckets.push((bound, &row.floats[..])),
                None if row.has_floats() => {
                    let label = self.texts.dictionary.get(code);
                    self.scope.note(
                        Place::Input(0),
                        Remark::BadBucketLabel { metric: self.metric(member), label },
                    );
                }
                None => {}
            }
            if code == ABSENT {
                own_natives = &row.histograms;
            } else if !row.histograms.is_empty() {
                self.answer(
                    member,
                    &[],
                    &row.histograms,
                    |derived| answers.push((derived, code)),
                    meter,
                )?;
            }
        }
        buckets.sort_by(|a, b| a.0.total_cmp(&b.0));
        self.answer(
            members[0],
            &buckets,
            own_natives,
            |derived| answers.push((derived, ABSENT)),
            meter,
        )
    }

    fn answer(
        &self,
        origin: u32,
        buckets: &[(f64, &[f64])],
        natives: &[(usize, std::sync::Arc<Histogram>)],
        mut emit: impl FnMut(Derived),
        meter: &mut Meter,
    ) -> Result<()> {
        let mut out = vec![MISSING; self.scope.steps.count];
        for question in &self.questions {
            self.answer_classic(origin, question, buckets, &mut out);
            for (step, native) in natives {
                out[*step] = if is_missing(out[*step]) {
                    self.answer_native(origin, question, *step, native)
                } else {
                    self.scope.note(
                        Place::Input(0),
                        Remark::MixedClassicAndNative { metric: self.metric(origin) },
                    );
                    MISSING
                };
            }
            let (Question::Quantile(quantiles), true) = (question, self.is_labelled) else {
                emit(Derived { origin, text: String::new(), row: Packed::of_floats(&out, meter)? });
                continue;
            };
            let mut start = 0;
            for run in quantiles.chunk_by(|a, b| a.to_bits() == b.to_bits()) {
                let row = Packed::of_floats(&out[start..start + run.len()], meter)?.later_by(start);
                emit(Derived { origin, text: quantile_text(run[0]), row });
                start += run.len();
            }
        }
        Ok(())
    }

    fn answer_classic(
        &self,
        origin: u32,
        question: &Question,
        buckets: &[(f64, &[f64])],
        out: &mut [f64],
    ) {
        let (mut bounds, mut counts, mut repairs) =
            (vec![0.0; buckets.len()], vec![0.0; buckets.len()], None);
        let rows = BucketRows::new(buckets);
        for (step, out) in out.iter_mut().enumerate() {
            if let Question::Quantile(quantiles) = question
                && let Some(value) = rows.quantile(quantiles[step], step)
            {
                *out = value;
                continue;
            }
            let mut present = 0;
            for &(bound, row) in buckets {
                (bounds[present], counts[present]) = (bound, row[step]);
                present += usize::from(!is_missing(row[step]));
            }
            let (bounds, counts) = (&bounds[..present], &mut counts[..present]);
            *out = match question {
                _ if present == 0 => MISSING,
                Question::Fraction(lower, upper) => {
                    histogram::classic_fraction(lower[step], upper[step], bounds, counts)
                }
                Question::Quantile(quantiles) => {
                    let (value, repair) =
                        histogram::classic_quantile(quantiles[step], bounds, counts);
                    if let Some(repair) = repair {
                        repairs = Repairs::merge(
                            repairs,
                            Some(Repairs::one(repair, self.scope.steps.time(step))),
                        );
                    }
                    value
                }
            };
        }
        if repairs.is_some() {
            let note = Remark::Repaired { metric: self.metric(origin) }
                .at(self.scope.node, Place::Input(0));
            self.scope.notes().add_with(note, repairs);
        }
    }

    fn answer_native(
        &self,
        origin: u32,
        question: &Question,
        step: usize,
        native: &Histogram,
    ) -> f64 {
        let (value, note) = match question {
            Question::Quantile(quantiles) => histogram::quantile(quantiles[step], native),
            Question::Fraction(lower, upper) => {
                histogram::fraction(lower[step], upper[step], native)
            }
        };
        if let Some(note) = note {
            let metric = self.metric(origin);
            let remark = match note {
                NanNote::QuantileIsNan => Remark::QuantileIsNan { metric },
                NanNote::QuantileSkewed => Remark::QuantileIsSkewed { metric },
                NanNote::FractionExcludes => Remark::FractionExcludesNan { metric },
            };
            self.scope.note(Place::Input(1), remark);
        }
        value
    }

    /// Prometheus names the metric here only if it removes names late.
    fn metric(&self, row: u32) -> &str {
        if self.scope.features().delayed_name_removal {
            self.rows.labels.metric(row as usize)
        } else {
            ""
        }
    }
}

/// As OpenMetrics writes floats.
fn quantile_text(quantile: f64) -> String {
    let text = General(quantile + 0.0).to_string();
    if quantile.is_finite() && !text.contains(['e', '.']) { text + ".0" } else { text }
}
