//! The validator, through which every plan passes, whether it was just made or deserialised.

use std::fmt;

use super::candidates::kinds_for;
use super::physical::source_of;
use super::share::BuildKey;
use super::{Bound, Draft, Operator, Plan, Stage, StageId, Summary, Timing};
use crate::ir::Node;
use crate::model::{METRIC_NAME, SummaryKind};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum InvalidPlan {
    #[error("stage {0} names a node that does not exist, or an input that does not come before it")]
    Dangling(u32),
    #[error("the last stage does not give the query's result")]
    WrongRoot,
    #[error("{0} does not have the inputs that its node and operator need")]
    WrongInputs(StageName),
    #[error("{0} has a summary that cannot serve its node, or impossible parameters")]
    Unsuitable(StageName),
    #[error("{0} has no timing")]
    NoTiming(StageName),
    #[error("{stage} can only run at {fixed}")]
    FixedTiming { stage: StageName, fixed: Timing },
    #[error("{0} is stored, but runs at query time, after which nothing is kept")]
    StoredAtQueryTime(StageName),
    #[error(
        "on the edge from {input} to {stage}: it cannot run at ingestion time, as its input runs at query time"
    )]
    BeforeItsInput { input: StageName, stage: StageName },
    #[error(
        "on the edge from {input} to {stage}: it runs at query time, over ingestion-time output that is not stored"
    )]
    UnstoredInput { input: StageName, stage: StageName },
    #[error(
        "on the edge from {input} to {stage}: a build at ingestion time cannot read a query-time value"
    )]
    BuildOverQueryValue { input: StageName, stage: StageName },
    #[error(
        "on the edge from {input} to {stage}: a build at ingestion time cannot lie under a query's own filter"
    )]
    BuildUnderFilter { input: StageName, stage: StageName },
    #[error("on the edge from {input} to {stage}: a summary cannot be built over a sketch")]
    BuildOverSketch { input: StageName, stage: StageName },
    #[error("{first} and {second} compute one shared node at two timings")]
    TwoTimings { first: StageName, second: StageName },
    #[error("{first} and {second} compute the same node")]
    Repeated { first: StageName, second: StageName },
    #[error("{0} is the root and runs at ingestion time, but is not stored")]
    UnstoredRoot(StageName),
    #[error("the plan's result is {guarantee}, but must be {requested}")]
    Uncertified { guarantee: Bound, requested: Bound },
}

#[derive(Debug, thiserror::Error)]
pub enum BadPlan {
    #[error("not a serialised plan: {0}")]
    Unreadable(#[from] serde_json::Error),
    #[error(transparent)]
    Invalid(#[from] InvalidPlan),
}

/// Reads and validates the `chosen` of an explanation.
pub fn check(json: &str) -> Result<Plan, BadPlan> {
    Ok(serde_json::from_str::<Draft>(json)?.try_into()?)
}

/// How an error refers to a stage.
#[derive(Clone, Debug, PartialEq)]
pub struct StageName {
    pub id: StageId,
    pub operator: String,
}

impl fmt::Display for StageName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "stage {} ({})", self.id.0, self.operator)
    }
}

impl fmt::Display for Timing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Query { "query time" } else { "ingestion time" })
    }
}

pub(super) fn validate_stages(draft: &Draft) -> Result<(), InvalidPlan> {
    let mut giving: Vec<Option<StageId>> = vec![None; draft.dag.len()];
    let mut is_filtered = Vec::with_capacity(draft.stages.len());
    for (id, stage) in (0..).map(StageId).zip(&draft.stages) {
        if stage.node.index() >= draft.dag.len() || stage.inputs.iter().any(|input| input.0 >= id.0)
        {
            return Err(InvalidPlan::Dangling(id.0));
        }
        draft.check_timing(id)?;
        for &input in &stage.inputs {
            draft.check_edge(input, id, is_filtered[input.index()])?;
        }
        draft.check_operator(id)?;
        if stage.gives_values()
            && let Some(first) = giving[stage.node.index()].replace(id)
        {
            let is_same_timing = draft.stage(first).timing == stage.timing;
            let (first, second) = (draft.name(first), draft.name(id));
            return Err(match is_same_timing {
                true => InvalidPlan::Repeated { first, second },
                false => InvalidPlan::TwoTimings { first, second },
            });
        }
        let is_filter = stage.operator == Operator::Exact && is_filter(&draft.dag[stage.node]);
        is_filtered.push(is_filter || stage.inputs.iter().any(|input| is_filtered[input.index()]));
    }
    let root = giving.get(draft.dag.root().index()).copied().flatten();
    let root = root.filter(|root| root.index() + 1 == draft.stages.len());
    let root = root.ok_or(InvalidPlan::WrongRoot)?;
    match draft.stage(root) {
        Stage { timing: Some(Timing::Ingestion), stored: false, .. } => {
            Err(InvalidPlan::UnstoredRoot(draft.name(root)))
        }
        _ => Ok(()),
    }
}

fn is_filter(node: &Node) -> bool {
    match node {
        Node::Scan { matchers } => matchers
            .iter()
            .any(|matcher| matcher.name() != METRIC_NAME && !matcher.is_always_true()),
        Node::Binary { operation, .. } => operation.is_filter(),
        Node::Join(join) => join.operation.is_filter(),
        Node::Set { .. } | Node::Union { .. } => true,
        _ => false,
    }
}

impl Stage {
    /// Rather than a summary, or samples for one.
    fn gives_values(&self) -> bool {
        matches!(self.operator, Operator::Exact | Operator::Estimate { .. })
    }
}

impl Draft {
    fn stage(&self, id: StageId) -> &Stage {
        &self.stages[id.index()]
    }

    fn name(&self, id: StageId) -> StageName {
        let Stage { node, operator, .. } = self.stage(id);
        let node = self.dag[*node].name();
        let operator = match operator {
            Operator::Exact => node,
            Operator::Samples => "samples".into(),
            Operator::Build(summary) => format!("build {} for {node}", summary.kind()),
            Operator::ChainPanes => "pane chain".into(),
            Operator::Merge => "merge".into(),
            Operator::Estimate { .. } => format!("estimate {node}"),
        };
        StageName { id, operator }
    }

    fn fixed_timing(&self, stage: &Stage) -> Option<Timing> {
        match stage.operator {
            Operator::Samples | Operator::Build(Summary::Grid(_)) => Some(Timing::Ingestion),
            Operator::Estimate { .. } => Some(Timing::Query),
            Operator::Exact => {
                let node = &self.dag[stage.node];
                let is_pinned = node.window().is_some_and(|window| window.at.is_some());
                (is_pinned || matches!(node, Node::Time | Node::Slice { .. }))
                    .then_some(Timing::Query)
            }
            Operator::Build(Summary::Sketch(_)) | Operator::ChainPanes | Operator::Merge => None,
        }
    }

    fn check_timing(&self, id: StageId) -> Result<(), InvalidPlan> {
        let stage = self.stage(id);
        match (stage.timing, self.fixed_timing(stage)) {
            (None, _) => Err(InvalidPlan::NoTiming(self.name(id))),
            (Some(timing), Some(fixed)) if timing != fixed => {
                Err(InvalidPlan::FixedTiming { stage: self.name(id), fixed })
            }
            (Some(Timing::Query), _) if stage.stored => {
                Err(InvalidPlan::StoredAtQueryTime(self.name(id)))
            }
            _ => Ok(()),
        }
    }

    fn check_edge(&self, from: StageId, to: StageId, is_filtered: bool) -> Result<(), InvalidPlan> {
        let (source, reader) = (self.stage(from), self.stage(to));
        let is_build = matches!(reader.operator, Operator::Build(_));
        let reads_sketch = source_of(&self.stages, reader)
            .is_some_and(|(_, summary)| summary.kind() != SummaryKind::Accumulator);
        let is_early = |stage: &Stage| stage.timing == Some(Timing::Ingestion);
        let fault: fn(_, _) -> _ = match (is_early(source), is_early(reader)) {
            _ if is_build && reads_sketch => {
                |input, stage| InvalidPlan::BuildOverSketch { input, stage }
            }
            (true, false) if !source.stored => {
                |input, stage| InvalidPlan::UnstoredInput { input, stage }
            }
            (false, true) if is_build => {
                |input, stage| InvalidPlan::BuildOverQueryValue { input, stage }
            }
            (false, true) => |input, stage| InvalidPlan::BeforeItsInput { input, stage },
            (true, true) if is_build && is_filtered => {
                |input, stage| InvalidPlan::BuildUnderFilter { input, stage }
            }
            _ => return Ok(()),
        };
        Err(fault(self.name(from), self.name(to)))
    }

    fn check_operator(&self, id: StageId) -> Result<(), InvalidPlan> {
        let stage = self.stage(id);
        let inputs = || stage.inputs.iter().map(|&input| self.stage(input));
        let reads_only = |node| inputs().map(|input| input.node).eq(node);
        let (has_inputs, is_suitable) = match stage.operator {
            Operator::Exact => {
                let nodes = inputs().map(|input| input.node);
                (nodes.eq(self.dag[stage.node].inputs()) && inputs().all(Stage::gives_values), true)
            }
            Operator::Samples => (stage.inputs.is_empty(), true),
            Operator::ChainPanes | Operator::Merge => (reads_only(Some(stage.node)), true),
            Operator::Build(Summary::Grid(_)) => (stage.inputs.len() == 1, true),
            Operator::Build(Summary::Sketch(spec)) => {
                let key = BuildKey::of(&self.dag, stage.node, spec);
                (reads_only(key.map(|key| key.input())), spec.is_possible())
            }
            Operator::Estimate { error, failure } => {
                let source = source_of(&self.stages, stage).filter(|_| stage.inputs.len() == 1);
                let serves =
                    source.is_some_and(|(build, summary)| self.serves(build, summary, stage));
                (source.is_some(), serves && error >= 0.0 && (0.0..=1.0).contains(&failure))
            }
        };
        match (has_inputs, is_suitable) {
            (false, _) => Err(InvalidPlan::WrongInputs(self.name(id))),
            (_, false) => Err(InvalidPlan::Unsuitable(self.name(id))),
            _ => Ok(()),
        }
    }

    fn serves(&self, build: StageId, summary: &Summary, estimate: &Stage) -> bool {
        let built_for = self.stage(build).node;
        let &Summary::Sketch(spec) = summary else { return built_for == estimate.node };
        kinds_for(&self.dag, estimate.node).any(|kind| kind == spec.kind())
            && BuildKey::of(&self.dag, built_for, spec)
                == BuildKey::of(&self.dag, estimate.node, spec)
    }
}
