//! Propose, measure, shield and weigh, again and again, until no group is worth removing.

use ndarray::Array2;

use super::constants::{
    BEYOND_DOUBT, CAUTION, CLEAR_VALLEY, CLUSTER, DIP_NATS, DOUBTFUL, FAR_BEYOND, FEW_CARRIERS,
    FEW_ROWS, FEWEST_ROWS, LEADS, LOOKS, MARKS, REFUTING_VALLEY, RULED, SHARPER, SMALL_GROUP, TAIL,
};
use super::histogram::Cut;
use super::measure::{Contrast, Measures, Terms, contrasts};
use super::peers;
use super::propose::{Group, Search, largest};
use super::rule::{Edge, Losses, Rule};
use super::sample::{Projection, Sample};
use super::shield::{Ruling, is_too_close, ruling};
use super::task::Task;
use super::weigh::{Judge, confidence};
use crate::error::Result;
use crate::estimators::fit::Reason;
use crate::linalg::dense::matmul;

/// Sums of weights in single precision are compared with this relative allowance.
const ROUNDING: f32 = 1e-5;
/// Once `eps` is spent, this share of it is still expected, since it is only a bound on one draw.
const LEAST_EXPECTED: f32 = 0.1;
/// Groups that overlap by this share are cuts of one group.
const ONE_GROUP: f32 = 0.6;
/// A valley with this share of the deepest one's depth is as good.
const AS_DEEP: f32 = 0.8;
/// So is a clear one with this many times the evidence.
const SURER: f32 = 2.0;

pub struct Finding {
    pub reason: Reason,
    pub confidence: f32,
    pub rule: Rule,
    /// In the sample.
    pub losses: Losses,
}

#[derive(Default)]
pub struct Verdict {
    pub removed: Vec<Finding>,
    pub doubted: Vec<Finding>,
    pub is_too_close: bool,
    /// Whether rows have gone that were far out in many columns.
    pub has_far_rows: bool,
    /// Whether a group beyond a wide gap is larger than `eps` allows for.
    pub is_over_budget: bool,
    /// The rows that are left, unless they are all equal.
    pub view: Option<Projection>,
}

/// The groups of one look.
#[derive(Default)]
struct Look {
    groups: Vec<Group>,
    contrasts: Vec<Contrast>,
    rulings: Vec<Option<Ruling>>,
    odds: Vec<f32>,
}

/// Takes groups off `sample`.
pub fn search(task: &Task, sample: &mut Sample, judge: &dyn Judge) -> Result<Verdict> {
    let least = (task.least_after_groups() / task.prior.total) as f32 * (1.0 - ROUNDING);
    let (total, eps) = (sample.total, task.eps.map(|eps| eps as f32));
    let least = least.max(0.5 + ROUNDING) * total;
    let (mut verdict, mut basis) = (Verdict::default(), None::<Array2<f32>>);
    let far_rows = task
        .fenced
        .iter()
        .filter(|breach| breach.cells as usize > FEW_CARRIERS);
    verdict.has_far_rows = far_rows.count() > 1;
    let is_told = eps.is_some() || task.reference.is_some();
    let caution = if sample.dimension > 1 {
        CAUTION.0
    } else {
        CAUTION.1
    };
    for look in 0..=LOOKS {
        task.exec.check()?;
        sample.refresh();
        verdict.view = Projection::new(sample, basis.as_ref().map(|basis| basis.view()))?;
        let Some(view) = verdict
            .view
            .take_if(|view| look < LOOKS && view.mass > FEWEST_ROWS)
        else {
            break;
        };
        let left = |eps: f32| (eps * total - (total - view.mass)).max(LEAST_EXPECTED * eps * total);
        let search = Search {
            sample,
            view: &view,
            room: view.mass - total / 2.0,
            suspicion: task.suspicion - if is_told { 0.0 } else { caution },
            after_far_rows: verdict.has_far_rows,
            expected: eps.map(|eps| left(eps).max(0.5)),
        };
        let before = verdict.removed.len();
        Look::new(&search, judge)?.decide(&search, least, &mut verdict);
        if verdict.removed.len() == before {
            verdict.view = Some(view);
            break;
        }
        for finding in &verdict.removed[before..] {
            sample.remove(finding.losses.iter().copied());
        }
        basis = Some(view.basis);
    }
    Ok(verdict)
}

impl Look {
    /// The likeliest groups are proposed again on a sharper line.
    fn new(search: &Search, judge: &dyn Judge) -> Result<Self> {
        let (groups, mut look) = (search.propose()?, Self::default());
        if groups.is_empty() {
            return Ok(look);
        }
        let terms = Terms::new(search);
        look.add(search, &terms, groups, judge)?;
        let is_promising = |&j: &usize| {
            look.odds[j] > SHARPER.least_odds && look.groups[j].cut.valley < SHARPER.widest_valley
        };
        let likeliest = largest(&look.odds, LEADS).into_iter().filter(is_promising);
        let leads = likeliest.map(|j| search.sharpened(&look.groups[j], &look.contrasts[j].offset));
        let mut groups = search.cut(leads.collect(), SHARPER.same);
        groups.retain(|group| look.groups.iter().all(|known| group.adds_to(known)));
        groups.truncate(LEADS);
        if !groups.is_empty() {
            look.add(search, &terms, groups, judge)?;
        }
        #[cfg(feature = "training")]
        look.show(search, judge)?;
        look.put_the_whole_before_its_part();
        look.put_the_clearest_first();
        Ok(look)
    }

    fn add(
        &mut self,
        search: &Search,
        terms: &Terms,
        groups: Vec<Group>,
        judge: &dyn Judge,
    ) -> Result<()> {
        let contrasts = contrasts(search, terms, &groups)?;
        self.rulings.extend(
            contrasts
                .iter()
                .map(|c| ruling(search.sample, c, search.after_far_rows)),
        );
        self.contrasts.extend(contrasts);
        self.groups.extend(groups);
        peers::shield(&self.groups, &self.contrasts, &mut self.rulings);
        self.odds = judge.odds(&self.measures())?;
        let rulings = self.rulings.iter().zip(&self.contrasts);
        for (odds, (ruling, c)) in self.odds.iter_mut().zip(rulings) {
            *odds += search.suspicion;
            *odds = match ruling {
                Some(Ruling::Ordinary) => -RULED,
                Some(Ruling::Half) => odds.min(0.0),
                Some(Ruling::Gross) => RULED + confidence(*odds),
                Some(Ruling::Cluster) => {
                    let nearness = (c.share - SMALL_GROUP) / (CLUSTER.share - SMALL_GROUP);
                    *odds - CLUSTER.odds * nearness
                }
                Some(Ruling::Suspect) => *odds + MARKS.odds,
                None => *odds,
            };
        }
        Ok(())
    }

    fn measures(&self) -> Vec<Measures> {
        let pairs = self.contrasts.iter().zip(&self.groups);
        pairs
            .map(|(c, group)| Measures::of(c, group, &self.groups))
            .collect()
    }

    /// The rule learns only from what is left to it.
    #[cfg(feature = "training")]
    fn show(&self, search: &Search, judge: &dyn Judge) -> Result<()> {
        if !judge.is_observing() || self.rulings.contains(&Some(Ruling::Gross)) {
            return Ok(());
        }
        let (measures, open) = (
            self.measures(),
            (0..self.odds.len()).filter(|&j| {
                matches!(
                    self.rulings[j],
                    None | Some(Ruling::Cluster | Ruling::Suspect)
                )
            }),
        );
        let shown = |j: usize| {
            (
                measures[j],
                Finding::new(search, &self.groups[j], 0.0).losses,
            )
        };
        judge.observe(
            &search.sample.rows,
            &search.sample.weights,
            &open.map(shown).collect::<Vec<_>>(),
        )
    }

    /// One side of a wide group may look even worse than all of it. Taken piece by piece, the group
    /// would take a different part of the body each time.
    fn put_the_whole_before_its_part(&mut self) {
        let likeliest = largest(&self.odds, 1)[0];
        let part = &self.groups[likeliest];
        let is_its_whole = |&j: &usize| {
            let (group, is_gross) = (&self.groups[j], self.rulings[j] == Some(Ruling::Gross));
            let clearer = if is_gross { 1.0 } else { 2.0 };
            self.odds[j] > 0.0
                && group.cut.valley > clearer * part.cut.valley.max(CLEAR_VALLEY)
                && group.shared(part) as f32 > ONE_GROUP * part.count() as f32
        };
        let wholes = (0..self.odds.len()).filter(is_its_whole);
        let clearest = wholes.max_by(|&a, &b| {
            self.groups[a]
                .promise()
                .total_cmp(&self.groups[b].promise())
        });
        self.odds.swap(likeliest, clearest.unwrap_or(likeliest));
    }

    /// Of several cuts that all condemn the likeliest group, one in a deep valley errs least.
    /// The smallest of those goes, since a later look can take more but gives none back.
    fn put_the_clearest_first(&mut self) {
        let (groups, odds) = (&self.groups, &mut self.odds);
        let likeliest = largest(odds, 1)[0];
        let smaller = |&j: &usize| groups[j].count() <= groups[likeliest].count();
        let alike =
            |&j: &usize| odds[j] > BEYOND_DOUBT && groups[j].is_like(&groups[likeliest], ONE_GROUP);
        let clearer = |&a: &usize, &b: &usize| groups[a].promise().total_cmp(&groups[b].promise());
        let cuts = (0..odds.len()).filter(smaller).filter(alike);
        let clearest = cuts.clone().max_by(clearer).unwrap_or(likeliest);
        if groups[clearest].cut.valley < CLEAR_VALLEY / 2.0 {
            // With no valley to go by, whatever a cut leaves of the group will hide in the body.
            let cuts = (0..odds.len())
                .filter(alike)
                .filter(|&j| odds[j] > odds[likeliest] - 1.0);
            let widest = cuts.max_by_key(|&j| groups[j].count()).unwrap_or(likeliest);
            return odds.swap(likeliest, widest);
        }
        let deep = CLEAR_VALLEY.max(AS_DEEP * groups[clearest].cut.valley);
        let dip = SURER * groups[clearest].cut.dip.max(DIP_NATS);
        let is_as_good =
            |cut: Cut| cut.valley > deep || (cut.valley > CLEAR_VALLEY && cut.dip > dip);
        let closest = cuts
            .filter(|&j| is_as_good(groups[j].cut) && groups[j].cut.taper < TAIL.longer_taper)
            .min_by_key(|&j| groups[j].count());
        odds.swap(likeliest, closest.unwrap_or(clearest));
    }

    /// A group distorts the measures of the others, so only small ones go with the likeliest.
    /// At least `least` of the weight stays.
    fn decide(&self, search: &Search, least: f32, verdict: &mut Verdict) {
        let (mut taken, mut mass) = (Vec::<&Group>::new(), search.view.mass);
        verdict.is_too_close |= self.contrasts.iter().any(is_too_close);
        verdict.doubted.clear();
        for j in largest(&self.odds, self.odds.len()) {
            let (group, odds, is_first) = (&self.groups[j], self.odds[j], mass == search.view.mass);
            if confidence(odds) < DOUBTFUL || !taken.iter().all(|other| group.is_apart_from(other))
            {
                continue;
            }
            let is_small = group.cut.size < SMALL_GROUP * mass;
            let goes = odds > 0.0 && (is_first || (odds > BEYOND_DOUBT && is_small));
            if !goes && !is_first {
                continue;
            }
            let finding = Finding::new(search, group, odds);
            let losses = finding.losses.iter();
            let lost: f32 = losses
                .map(|&(i, loss)| search.sample.weights[i] * loss)
                .sum();
            if goes && mass - lost > least {
                mass -= lost;
                let c = &self.contrasts[j];
                verdict.has_far_rows |=
                    c.over_radius() > FAR_BEYOND && c.in_few_columns < TAIL.in_few_columns;
                verdict.removed.push(finding);
            } else {
                verdict.doubted.push(finding);
            }
            // If there was no room for it, there may be for a closer cut.
            taken.extend((!goes || mass < search.view.mass).then_some(group));
        }
        let is_open = |&j: &usize| {
            matches!(
                self.rulings[j],
                None | Some(Ruling::Cluster | Ruling::Suspect | Ruling::Gross)
            )
        };
        let refutes = |j: usize| {
            let cut = self.groups[j].cut;
            cut.valley > REFUTING_VALLEY && search.view.mass - cut.size <= least
        };
        verdict.is_over_budget |= (0..self.groups.len()).filter(is_open).any(refutes);
    }
}

impl Finding {
    fn new(search: &Search, group: &Group, odds: f32) -> Self {
        let (lead, cut) = (&group.lead, &group.cut);
        let overlaps =
            lead.reason == Reason::Separated && cut.valley < CLEAR_VALLEY && cut.size > FEW_ROWS;
        let soft = overlaps.then(|| Edge::soft(&lead.histogram, cut)).flatten();
        let edge = soft.unwrap_or(Edge::sharp(cut.at));
        let rows = (0..lead.places.len()).filter(|&i| search.sample.weights[i] > 0.0);
        let losses = rows
            .map(|i| (i, edge.loss(lead.places[i])))
            .filter(|&(_, loss)| loss > 0.0);
        let mut line = lead.line.clone();
        if !line.axes.is_empty() {
            line.axes = matmul(line.axes.view(), search.view.basis.view());
        }
        Self {
            reason: soft.map_or(lead.reason, |_| Reason::Overlapping),
            confidence: confidence(odds),
            rule: Rule {
                line,
                edge,
                scale: search.sample.scale.clone(),
            },
            losses: losses.collect(),
        }
    }
}
