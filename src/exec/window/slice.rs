//! The samples of one window, as a reply.

use super::timeline::Timeline;
use crate::exec::rows::Point;
use crate::exec::{Evaluator, ExecError, Frame, Meter, Packed, Result, Scope, Table};
use crate::ir::{Edges, NodeId, Window};
use crate::kernel::{Framed, Series};
use crate::model::{HistogramSample, Millis, Samples};

pub(in crate::exec) fn slice(
    evaluator: &Evaluator<'_>,
    input: NodeId,
    window: &Window,
    scope: &Scope,
) -> Result<Table> {
    let scope = &scope.at(scope.steps.slice(0..1));
    let series = evaluator.series(input, window, scope)?.with_final_labels()?;
    let end = window.ends(scope.steps).start;
    let (sliced, working) =
        scope.collect(series.labels.len(), series.cost(), |run, sliced, meter| {
            let (mut reader, mut stale_free) = (series.reader()?, Samples::default());
            for index in run {
                let samples = reader.read(index)?;
                let floats = series.floats(samples).without_stale_markers(&mut stale_free);
                meter.charge(size_of_val(floats.times))?;
                sliced.push(cut(floats, &samples.histograms, window, end, meter)?);
            }
            Ok(())
        })?;
    let (times, rows): (Vec<_>, _) = sliced.into_iter().unzip();
    let frame = Frame::new(series.labels.clone(), rows, working, scope)?;
    let held = scope.reserve(times.iter().map(Vec::len).sum(), size_of::<Millis>())?;
    Ok(Table::new(frame, false).at_times(times, held))
}

fn cut(
    floats: Series<'_>,
    histograms: &[HistogramSample],
    window: &Window,
    end: Millis,
    meter: &mut Meter,
) -> Result<(Vec<Millis>, Packed)> {
    let is_smoothed = match (window.edges, histograms) {
        (Edges::Plain, []) => {
            return Ok((floats.times.to_vec(), Packed::of_floats(floats.values, meter)?));
        }
        (Edges::Plain, _) => {
            let Timeline { times, points, .. } = Timeline::new(floats, histograms, false);
            return Ok((times, Packed::of_points(points.into_iter(), meter)?));
        }
        (Edges::Anchored(_), []) => false,
        (Edges::Smoothed(_), []) => true,
        (Edges::Anchored(_), _) => return Err(ExecError::EdgesOfHistograms("anchored")),
        (Edges::Smoothed(_), _) => return Err(ExecError::EdgesOfHistograms("smoothed")),
    };
    let Some(frame) = Framed::new(floats.times, 0..floats.times.len(), end, window.width) else {
        return Ok(Default::default());
    };
    let (left, inner, right) = floats.edges(&frame, is_smoothed, false);
    let times = [&[frame.start], &floats.times[inner.clone()], &[frame.end]].concat();
    let values = [&[left], &floats.values[inner], &[right]].concat();
    Ok((times, Packed::of_points(values.into_iter().map(Point::Float), meter)?))
}
