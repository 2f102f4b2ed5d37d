//! Selection: the cheapest way through a graph of choices.
//!
//! On a tree, each vertex's best way follows from those of what it needs. A shared vertex breaks
//! that, as its cost is paid once if anyone needs it. Once it is settled which shared vertices are
//! computed at all, the rest is a forest again, so the search is over those subsets only.

use smallvec::SmallVec;

/// Up to this many shared vertices, every subset is tried.
const MOST_ENUMERATED: usize = 8;

/// Each vertex's ways, of which there is at least one. Vertices need only earlier ones, and the
/// last is the root.
pub(super) type Graph = Vec<Vec<Way>>;

#[derive(Clone, Debug)]
pub(super) struct Way {
    pub cost: f64,
    pub needs: SmallVec<[usize; 4]>,
}

#[derive(Debug)]
pub(super) struct Selection {
    /// The way taken at each vertex that is computed.
    pub picks: Vec<Option<usize>>,
    pub cost: f64,
}

impl Selection {
    /// Follows `pick` down from the root.
    fn following(graph: &Graph, pick: impl Fn(usize) -> usize) -> Self {
        let mut selection = Self { picks: vec![None; graph.len()], cost: 0.0 };
        let mut is_needed = vec![false; graph.len()];
        for (vertex, ways) in graph.iter().enumerate().rev() {
            if is_needed[vertex] || vertex + 1 == graph.len() {
                let way = &ways[*selection.picks[vertex].insert(pick(vertex))];
                selection.cost += way.cost;
                way.needs.iter().for_each(|&need| is_needed[need] = true);
            }
        }
        selection
    }

    /// Keeps the cheaper of the two, and tells whether that is `other`.
    fn improve(&mut self, other: Self) -> bool {
        let is_cheaper = other.cost < self.cost;
        if is_cheaper {
            *self = other;
        }
        is_cheaper
    }
}

/// What a vertex costs each one that needs it.
#[derive(Clone, Copy, PartialEq)]
enum Charge {
    Full,
    /// It is shared, and paid for already.
    Nothing,
    /// It is shared, and not to be computed.
    Forbidden,
}

/// Never costlier than taking each vertex's first way.
pub(super) fn cheapest(graph: &Graph) -> Selection {
    let mut best = Selection::following(graph, |_| 0);
    if graph.iter().all(|ways| ways.len() == 1) {
        return best;
    }
    let (mut charges, open) = shared_vertices(graph);
    if open.len() <= MOST_ENUMERATED {
        for forbidden in 0..1_u32 << open.len() {
            for (bit, &vertex) in open.iter().enumerate() {
                charges[vertex] =
                    [Charge::Nothing, Charge::Forbidden][(forbidden >> bit & 1) as usize];
            }
            best.improve(solve_forest(graph, &charges));
        }
    } else {
        best.improve(solve_forest(graph, &charges));
        for &vertex in open.iter().rev() {
            charges[vertex] = Charge::Forbidden;
            if !best.improve(solve_forest(graph, &charges)) {
                charges[vertex] = Charge::Nothing;
            }
        }
    }
    best
}

/// The charges with every shared vertex paid for, and those vertices that it could pay to avoid.
fn shared_vertices(graph: &Graph) -> (Vec<Charge>, Vec<usize>) {
    let mut readers = vec![0_usize; graph.len()];
    let mut is_unavoidable = vec![false; graph.len()];
    let (mut charges, mut open) = (vec![Charge::Full; graph.len()], Vec::new());
    for (vertex, ways) in graph.iter().enumerate().rev() {
        let is_root = vertex + 1 == graph.len();
        if readers[vertex] == 0 && !is_root {
            continue;
        }
        let is_free = ways.iter().any(|way| way.cost == 0.0 && way.needs.is_empty());
        if readers[vertex] > 1 {
            charges[vertex] = Charge::Nothing;
            open.extend((!is_unavoidable[vertex] && !is_free).then_some(vertex));
        }
        for &need in ways.iter().flat_map(|way| &way.needs) {
            readers[need] += 1;
            is_unavoidable[need] |= (is_root || is_unavoidable[vertex])
                && ways.iter().all(|way| way.needs.contains(&need));
        }
    }
    open.reverse();
    (charges, open)
}

fn solve_forest(graph: &Graph, charges: &[Charge]) -> Selection {
    let best = best_ways(graph, charges);
    Selection::following(graph, |vertex| best[vertex].0)
}

/// Each vertex's cheapest way, and what it charges those that need it.
fn best_ways(graph: &Graph, charges: &[Charge]) -> Vec<(usize, f64)> {
    let mut best: Vec<(usize, f64)> = Vec::with_capacity(graph.len());
    for (ways, charge) in graph.iter().zip(charges) {
        let total = |way: &Way| way.cost + way.needs.iter().map(|&need| best[need].1).sum::<f64>();
        let cheapest = ways.iter().map(total).enumerate().min_by(|a, b| a.1.total_cmp(&b.1));
        let (pick, cost) = cheapest.unwrap_or((0, f64::INFINITY));
        let charged = match charge {
            Charge::Full => cost,
            Charge::Nothing if cost.is_finite() => 0.0,
            _ => f64::INFINITY,
        };
        best.push((pick, charged));
    }
    best
}

/// What each vertex would cost at best, with all that it needs, if nothing were shared.
pub(super) fn standalone_costs(graph: &Graph) -> Vec<f64> {
    best_ways(graph, &vec![Charge::Full; graph.len()]).into_iter().map(|(_, cost)| cost).collect()
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    fn random_graph(random: &mut StdRng, vertices: usize) -> Graph {
        let mut ways_of = |vertex: usize| {
            let count = random.random_range(1..=2 + usize::from(vertex.is_multiple_of(4)));
            let way = |_| {
                let needs = if vertex == 0 { 0 } else { random.random_range(0..=3) };
                let cost = f64::from(random.random_range(0..[400, 40, 20, 10][needs]));
                let need = |_| random.random_range(vertex.saturating_sub(6)..vertex);
                Way { cost, needs: (0..needs).map(need).collect() }
            };
            (0..count).map(way).collect()
        };
        (0..vertices).map(&mut ways_of).collect()
    }

    /// Tries every way of every vertex that is needed, given the set of those still to compute.
    fn exhaustive(graph: &Graph, pending: u64) -> f64 {
        let Some(vertex) = pending.checked_ilog2() else { return 0.0 };
        let with = |way: &Way| {
            let pending = way.needs.iter().fold(pending ^ 1 << vertex, |set, need| set | 1 << need);
            way.cost + exhaustive(graph, pending)
        };
        graph[vertex as usize].iter().map(with).fold(f64::INFINITY, f64::min)
    }

    #[test]
    fn the_cost_equals_exhaustive_search_up_to_eight_shared_vertices() {
        let mut random = StdRng::seed_from_u64(1);
        let mut seen = [0; MOST_ENUMERATED + 1];
        for round in 0..3000 {
            let graph = random_graph(&mut random, 2 + round % 14);
            let Some(count) = seen.get_mut(shared_vertices(&graph).1.len()) else { continue };
            *count += 1;
            assert_eq!(
                cheapest(&graph).cost,
                exhaustive(&graph, 1 << (graph.len() - 1)),
                "{graph:?}"
            );
        }
        assert!(seen.iter().all(|&count| count >= 20), "{seen:?}");
    }

    #[test]
    fn past_eight_it_is_never_costlier_than_the_first_ways() {
        let mut random = StdRng::seed_from_u64(2);
        let graphs = (0..200).map(|_| random_graph(&mut random, 60));
        let mut gains = 0;
        for graph in graphs.filter(|graph| shared_vertices(graph).1.len() > MOST_ENUMERATED) {
            let (found, first) = (cheapest(&graph).cost, Selection::following(&graph, |_| 0).cost);
            assert!(found <= first);
            gains += usize::from(found < first);
        }
        assert!(gains > 50, "{gains}");
    }
}
