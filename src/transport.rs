//! The cheapest way to move one uniform distribution onto another, by successive shortest paths.
//!
//! Each sink has a price, and a source sends only to the sinks at which cost less price is least.
//! Sources are added one by one. When the best sink is full, Dijkstra's search finds the cheapest
//! chain of diversions that ends in a sink with room. SciPy's solvers cannot be interrupted.

use ndarray::ArrayView2;

use crate::error::{Error, Result};
use crate::exec::Exec;
use crate::memory::Reserve;

/// Costs scanned between looks at the clock.
const CELLS_PER_CHECK: usize = 1 << 18;

/// The least mean cost, for finite costs with a row per source. Counts each source as work done.
pub fn least_mean_cost(exec: &Exec, costs: ArrayView2<f64>) -> Result<f64> {
    let (n, m) = costs.dim();
    let usable = |cells: &&[f64]| !cells.is_empty() && cells.iter().all(|x| x.is_finite());
    let Some(costs) = costs.as_slice().filter(usable) else {
        return Err(Error::Invalid("expected finite costs in C order".into()));
    };
    let _room = Reserve::of::<[usize; 16]>(n + m)?;
    // Every source holds `m` units and every sink takes `n`, so that all flows are whole.
    let mut plan = Plan {
        exec,
        costs,
        prices: vec![0.0; m],
        room: vec![n; m],
        inflows: vec![Vec::new(); m],
        reached: vec![(0, 0); n],
        searches: 0,
        unchecked: 0,
    };
    for source in 0..n {
        let mut left = m;
        while left > 0 {
            left -= plan.send(source, left)?;
        }
        exec.advance(1);
    }
    let cost_into = |(sink, flows): (usize, &Vec<Flow>)| -> f64 {
        let cost = |flow: &Flow| flow.units as f64 * costs[flow.source * m + sink];
        flows.iter().map(cost).sum()
    };
    Ok(plan.inflows.iter().enumerate().map(cost_into).sum::<f64>() / (n * m) as f64)
}

#[derive(Clone, Copy)]
struct Flow {
    source: usize,
    units: usize,
}

struct Plan<'a> {
    exec: &'a Exec,
    costs: &'a [f64],
    /// These three are per sink.
    prices: Vec<f64>,
    room: Vec<usize>,
    inflows: Vec<Vec<Flow>>,
    /// Per source: the last search that reached it, and through which sink.
    reached: Vec<(usize, usize)>,
    searches: usize,
    unchecked: usize,
}

impl Plan<'_> {
    /// Sends up to `most` units from `start` along the cheapest chain, and returns how many.
    fn send(&mut self, start: usize, most: usize) -> Result<usize> {
        let (end, senders) = self.search(start)?;
        // Each link is a source, the sink that it leaves, and the one that it turns to.
        let (mut chain, mut sink) = (Vec::new(), end);
        while senders[sink] != start {
            let left = self.reached[senders[sink]].1;
            chain.push((senders[sink], left, sink));
            sink = left;
        }
        let mut units = most.min(self.room[end]);
        for &(source, left, _) in &chain {
            units = units.min(self.flow(source, left).units);
        }
        for (source, left, entered) in chain {
            self.flow(source, entered).units += units;
            self.flow(source, left).units -= units;
            self.inflows[left].retain(|flow| flow.units > 0);
        }
        self.flow(start, sink).units += units;
        self.room[end] -= units;
        Ok(units)
    }

    /// The nearest sink with room, and for each sink on the way the source that would send to it.
    /// Lowers the prices of the full sinks that are nearer, which makes that way the cheapest.
    fn search(&mut self, start: usize) -> Result<(usize, Vec<usize>)> {
        let m = self.prices.len();
        self.searches += 1;
        self.reached[start].0 = self.searches;
        let mut open: Vec<_> = (0..m)
            .map(|sink| Open {
                sink,
                distance: self.costs[start * m + sink] - self.prices[sink],
                sender: start,
            })
            .collect();
        let (mut senders, mut closed) = (vec![start; m], Vec::new());
        loop {
            let Open {
                sink,
                distance,
                sender,
            } = open.swap_remove(self.nearest(&open));
            senders[sink] = sender;
            self.unchecked += m * (1 + self.inflows[sink].len());
            if self.unchecked >= CELLS_PER_CHECK {
                self.unchecked = 0;
                self.exec.check()?;
            }
            if self.room[sink] > 0 {
                for (full, nearer) in closed {
                    self.prices[full] -= distance - nearer;
                }
                return Ok((sink, senders));
            }
            closed.push((sink, distance));
            for &Flow { source, .. } in &self.inflows[sink] {
                if self.reached[source].0 == self.searches {
                    continue;
                }
                self.reached[source] = (self.searches, sink);
                let costs = &self.costs[source * m..][..m];
                let base = distance - (costs[sink] - self.prices[sink]);
                for other in &mut open {
                    let distance = base + (costs[other.sink] - self.prices[other.sink]);
                    if distance < other.distance {
                        (other.distance, other.sender) = (distance, source);
                    }
                }
            }
        }
    }

    /// Among ties a sink with room wins, or equal rows would make every search a long one.
    fn nearest(&self, open: &[Open]) -> usize {
        let (mut best, mut least) = (0, f64::INFINITY);
        for (index, &Open { sink, distance, .. }) in open.iter().enumerate() {
            if distance <= least && (distance < least || self.room[sink] > 0) {
                (best, least) = (index, distance);
            }
        }
        best
    }

    fn flow(&mut self, source: usize, sink: usize) -> &mut Flow {
        let flows = &mut self.inflows[sink];
        let index = flows.iter().rposition(|flow| flow.source == source);
        let index = index.unwrap_or_else(|| {
            flows.push(Flow { source, units: 0 });
            flows.len() - 1
        });
        &mut flows[index]
    }
}

/// A sink whose distance may still fall.
struct Open {
    sink: usize,
    distance: f64,
    sender: usize,
}
