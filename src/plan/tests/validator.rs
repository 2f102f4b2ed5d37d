//! Each test spoils one of the planner's own plans.

use super::*;
use crate::sketch::{SketchSpec, Table};

/// Stages: 0 scan, 1 latest, 2 max, 3 KLL build, 4 estimate.
fn kll_over_max() -> Draft {
    kll_over("max by (l) (m)")
}

fn kll_over(input: &str) -> Draft {
    planned(&format!("quantile(0.9, {input})"), "rank:0.01 kll", &Known::default()).into()
}

/// Stages: 0 samples, 1 build, 2 pane chain, 3 merge, 4 estimate.
fn from_grid() -> Draft {
    planned("$a", "0.01", &rate_sums()).into()
}

impl Draft {
    fn at_ingestion(mut self, stages: std::ops::RangeInclusive<usize>) -> Self {
        self.stages[stages].iter_mut().for_each(|stage| stage.timing = Some(Timing::Ingestion));
        self
    }

    fn with(mut self, stage: usize, change: impl FnOnce(&mut Stage)) -> Self {
        change(&mut self.stages[stage]);
        self
    }

    fn storing(self, stage: usize) -> Self {
        self.with(stage, |stage| stage.stored = true)
    }

    /// Puts a query-time operator on the edges that leave `stage`.
    fn inserting_after(mut self, stage: usize, operator: Operator) -> Self {
        let later = self.stages.iter_mut().flat_map(|stage| &mut stage.inputs);
        later.filter(|input| input.index() >= stage).for_each(|input| input.0 += 1);
        let (node, inputs) = (self.stages[stage].node, vec![StageId(stage as u32)]);
        self.stages.insert(
            stage + 1,
            Stage { node, operator, inputs, timing: Some(Timing::Query), stored: false },
        );
        self
    }

    /// It must be the same for the draft and for its serialised form.
    fn verdict(&self) -> Result<(), InvalidPlan> {
        let verdict = Plan::try_from(self.clone()).map(drop);
        let json = serde_json::to_string(self).unwrap();
        let as_text = verdict.clone().map_err(|fault| fault.to_string());
        assert_eq!(check(&json).map(drop).map_err(|fault| fault.to_string()), as_text);
        assert_eq!(serde_json::from_str::<Plan>(&json).is_ok(), verdict.is_ok());
        verdict
    }
}

macro_rules! assert_rejected {
    ($draft:expr, $fault:pat) => {{
        let verdict = $draft.verdict();
        assert!(matches!(verdict, Err($fault)), "{verdict:?}");
    }};
}

#[test]
fn a_query_time_build_over_an_ingestion_time_max_needs_that_stored() {
    let draft = kll_over_max().at_ingestion(0..=2);
    assert_eq!(
        draft.verdict().unwrap_err().to_string(),
        "on the edge from stage 2 (max by group) to stage 3 (build kll for quantile by group): \
         it runs at query time, over ingestion-time output that is not stored"
    );
    assert_eq!(draft.storing(2).verdict(), Ok(()));
}

#[test]
fn a_pane_chain_over_an_ingestion_time_max_needs_that_stored() {
    let draft = kll_over_max().at_ingestion(0..=2).inserting_after(2, Operator::ChainPanes);
    let Err(InvalidPlan::UnstoredInput { input, stage }) = draft.verdict() else { panic!() };
    assert_eq!([input.operator, stage.operator], ["max by group", "pane chain"]);
    assert_eq!(draft.storing(2).verdict(), Ok(()));
}

#[test]
fn a_build_or_a_pane_chain_over_an_exact_sums_state_needs_that_stored() {
    let state = Operator::Build(Summary::Sketch(SketchSpec::Accumulator));
    let build = kll_over("sum by (l) (m)").with(2, |sum| sum.operator = state).at_ingestion(0..=2);
    let chain = build.clone().inserting_after(2, Operator::ChainPanes);
    for draft in [build, chain] {
        assert_rejected!(draft, InvalidPlan::UnstoredInput { .. });
        assert_eq!(draft.storing(2).verdict(), Ok(()));
    }
    assert_rejected!(
        from_grid().with(1, |build| build.stored = false),
        InvalidPlan::UnstoredInput { .. }
    );
}

#[test]
fn an_ingestion_time_build_cannot_read_a_query_time_value() {
    assert_rejected!(
        kll_over_max().at_ingestion(3..=3).storing(3),
        InvalidPlan::BuildOverQueryValue { .. }
    );
}

#[test]
fn an_ingestion_time_build_cannot_lie_under_the_querys_filter() {
    let early = |input| kll_over(input).at_ingestion(0..=3).storing(3);
    assert_rejected!(early("max by (l) (m{c='a'})"), InvalidPlan::BuildUnderFilter { .. });
    assert_eq!(early("max by (l) (m{c=~'.*'})").verdict(), Ok(()));
}

#[test]
fn nothing_is_built_over_a_sketch() {
    let second = Operator::Build(Summary::Sketch(SketchSpec::TDigest));
    assert_rejected!(
        kll_over_max().inserting_after(3, second),
        InvalidPlan::BuildOverSketch { .. }
    );
}

#[test]
fn a_shared_node_has_one_timing_and_one_stage() {
    let twice =
        kll_over_max().inserting_after(0, Operator::Exact).with(1, |scan| scan.inputs.clear());
    assert_rejected!(twice, InvalidPlan::Repeated { .. });
    assert_rejected!(twice.at_ingestion(0..=0).storing(0), InvalidPlan::TwoTimings { .. });
}

#[test]
fn an_ingestion_time_root_must_be_stored() {
    let draft = Draft::from(planned("max(m)", "", &Known::default())).at_ingestion(0..=2);
    assert_rejected!(draft, InvalidPlan::UnstoredRoot(_));
    assert_eq!(draft.storing(2).verdict(), Ok(()));
}

#[test]
fn a_stage_needs_a_timing_that_its_operator_and_its_inputs_allow() {
    assert_rejected!(from_grid().with(2, |chain| chain.timing = None), InvalidPlan::NoTiming(_));
    assert_rejected!(
        from_grid().at_ingestion(2..=4).storing(4),
        InvalidPlan::FixedTiming { fixed: Timing::Query, .. }
    );
    assert_rejected!(from_grid().storing(3), InvalidPlan::StoredAtQueryTime(_));
    assert_rejected!(
        kll_over_max().at_ingestion(2..=2).storing(2),
        InvalidPlan::BeforeItsInput { .. }
    );
}

#[test]
fn stages_must_fit_the_query() {
    assert_rejected!(
        from_grid().with(2, |chain| chain.inputs[0] = StageId(2)),
        InvalidPlan::Dangling(2)
    );
    assert_rejected!(
        from_grid().with(0, |samples| samples.node = NodeId(99)),
        InvalidPlan::Dangling(0)
    );
    assert_rejected!(Draft { stages: Vec::new(), ..from_grid() }, InvalidPlan::WrongRoot);
    assert_rejected!(
        kll_over_max().with(2, |max| max.inputs[0] = StageId(0)),
        InvalidPlan::WrongInputs(_)
    );
    let building = |spec| {
        kll_over_max().with(3, |build| build.operator = Operator::Build(Summary::Sketch(spec)))
    };
    assert_rejected!(building(SketchSpec::UnivMon), InvalidPlan::Unsuitable(_));
    assert_rejected!(
        building(SketchSpec::Kll(crate::sketch::KllSize(1))),
        InvalidPlan::Unsuitable(_)
    );
    assert!(matches!(check("{}"), Err(BadPlan::Unreadable(_))));
}

#[test]
fn a_plan_whose_errors_exceed_its_target_is_not_certified() {
    let loose = Operator::Estimate { error: 0.02, failure: 0.0 };
    assert_rejected!(
        from_grid().with(4, |estimate| estimate.operator = loose),
        InvalidPlan::Uncertified { .. }
    );
    let mut by_value = kll_over_max();
    by_value.target.accuracy = Some(Accuracy::Relative(0.01));
    assert_rejected!(by_value, InvalidPlan::Uncertified { .. });
}

#[test]
fn a_hydra_grid_sized_like_one_per_group_sketch_is_not_certified() {
    let draft = Draft::from(planned("count by (l) (m)", "total:0.01 hydra", &Known::default()));
    let (half, whole) = (Table { rows: 6, columns: 544 }, Table { rows: 5, columns: 272 });
    let hydra = |grid, inner| Operator::Build(Summary::Sketch(SketchSpec::Hydra { grid, inner }));
    assert_eq!(draft.stages[2].operator, hydra(half, half));
    for (grid, inner) in [(whole, whole), (whole, half)] {
        let undersized = draft.clone().with(2, |build| build.operator = hydra(grid, inner));
        assert_rejected!(undersized, InvalidPlan::Uncertified { .. });
    }
}
