//! The same few numbers for every group, however it was found. Most compare the group with what
//! the other rows, the *body*, do anyway.

use ndarray::{Array1, Array2, Axis, s};

use super::constants::{CLEAR_VALLEY, FEW_ROWS, LEADS, SAMPLE_ROWS};
use super::lanes::{above, dot, ln, map, row, row_mut, sums, update};
use super::measures::Measures;
use super::propose::{Group, Lead, Search, largest};
use super::rule::Line;
use super::support::{Carrier, Rows};
use crate::error::Result;
use crate::estimators::fit::Reason;
use crate::linalg::dense::matmul;

/// The principal axes along which the body's shape is read.
const SHAPE_AXES: usize = 6;

pub struct Measured {
    pub group: Group,
    pub measures: Measures,
    /// From the body's mean to the group's, and each row's place along it.
    offset: Array1<f32>,
    places: Vec<f32>,
    origin: f32,
}

/// Per row, the terms whose sums over a body describe it.
pub struct Terms(Array2<f32>);

impl Terms {
    pub fn new(search: &Search) -> Self {
        let (coordinates, radii) = (&search.view.coordinates, &search.view.radii);
        let k = coordinates.nrows();
        let mut terms = Array2::zeros((3 + 2 * k + 2 * k.min(SHAPE_AXES), radii.len()));
        let floor =
            (0.1 * search.view.typical + search.sample.largest_step.powi(2)).max(f32::MIN_POSITIVE);
        let logs = map(radii, radii, |r, _| ln(r / floor + 1.0) / 2.0);
        row_mut(&mut terms, 0).copy_from_slice(radii);
        row_mut(&mut terms, 1).copy_from_slice(&logs);
        update(row_mut(&mut terms, 2), &logs, |_, x| x * x);
        for j in 0..k {
            let y = row(coordinates, j);
            row_mut(&mut terms, 3 + j).copy_from_slice(y);
            update(row_mut(&mut terms, 3 + k + j), y, |_, y| y * y);
            if j < SHAPE_AXES {
                update(row_mut(&mut terms, 3 + 2 * k + 2 * j), y, |_, y| y * y * y);
                update(row_mut(&mut terms, 4 + 2 * k + 2 * j), y, |_, y| {
                    y * y * y * y
                });
            }
        }
        Self(terms)
    }
}

fn log(x: f32, low: f32, high: f32) -> f32 {
    ln(if x > low { x.min(high) } else { low })
}

fn within(x: f32, most: f32) -> f32 {
    if x.is_nan() {
        0.0
    } else {
        x.clamp(-most, most)
    }
}

pub fn measure(search: &Search, terms: &Terms, groups: Vec<Group>) -> Result<Vec<Measured>> {
    let (sample, view) = (search.sample, search.view);
    let (weights, mass, count) = (&sample.weights, view.mass, groups.len());
    if count == 0 {
        return Ok(Vec::new());
    }
    // Each group's weights, and last those of all rows; then each body's.
    let (mut inside, mut outside) = (
        Array2::zeros((count + 1, weights.len())),
        Array2::zeros((count, weights.len())),
    );
    for (j, group) in groups.iter().enumerate() {
        let (own, cut) = (row_mut(&mut inside, j), group.cut.at);
        own.copy_from_slice(weights);
        update(
            own,
            &group.lead.places,
            |w, x| if x > cut { w } else { 0.0 },
        );
        let rest = row_mut(&mut outside, j);
        rest.copy_from_slice(weights);
        update(rest, own, |w, own| w - own);
    }
    row_mut(&mut inside, count).copy_from_slice(weights);
    let sizes = Array1::from_shape_fn(count + 1, |j| sums(row(&inside, j), weights, |w, _| [w])[0]);
    let mut offsets = sample.combine(inside.view())? / sizes.view().insert_axis(Axis(1));
    let mean = offsets.row(count).to_owned();
    offsets.slice_collapse(s![..count, ..]);
    for (mut offset, size) in offsets.rows_mut().into_iter().zip(&sizes) {
        offset.zip_mut_with(&mean, |x, mean| *x = (*x - mean) * mass / (mass - size));
    }
    let (lines, bodies) = (
        sample.project(offsets.view())?,
        matmul(outside.view(), terms.0.t()),
    );

    let (k, d) = (view.basis.nrows(), sample.dimension.max(1) as f32);
    let rows = mass.min(SAMPLE_ROWS.0 as f32);
    let live = above(weights, 0.0, weights);
    let mut measured = Vec::with_capacity(count);
    for (j, group) in groups.into_iter().enumerate() {
        let (own, others, offset) = (row(&inside, j), row(&outside, j), row(&offsets, j));
        let (size, rest, cut) = (sizes[j], mass - sizes[j], group.cut);
        let (share, squared) = (size / mass, dot(offset, offset).max(f32::MIN_POSITIVE));
        let body_mean = &mean - &(&offsets.row(j) * share);
        let body = bodies.row(j).mapv(|sum| sum / rest);
        let from_centre = |point: Array1<f32>| (point - &view.centre).mapv(|x| x * x).sum();
        let step = sample.largest_step.powi(2) / 4.0;
        let trace = (body[0] - from_centre(body_mean.clone()))
            .max(1e-6 * body[0])
            .max(1e-12 * squared)
            + step;
        let own_trace = dot(own, &view.radii) / size - from_centre(&body_mean + &offsets.row(j));

        // Each row is placed on the offset of the other rows, so its own noise is no separation.
        let (origin, length) = (offsets.row(j).dot(&body_mean), squared.sqrt());
        let mut places = map(row(&lines, j), others, |x, _| (x - origin) / length);
        let pulls = map(own, others, |own, other| {
            own / (size - own).max(own).max(1e-9) - other / rest
        });
        let noise = map(&pulls, &view.radii, |pull, radius| pull * radius / length);
        // A row that is most of its group leaves no offset to be placed on.
        update(&mut places, &pulls, |x, pull| {
            x * (1.0
                + if pull < 1.0 || group.rows >= 1.9 {
                    pull.max(0.0)
                } else {
                    0.0
                })
        });
        update(&mut places, &noise, |x, noise| x - noise);
        let resolution = sample.resolution(offset) / length;
        let [body_place, own_place] =
            [(others, rest), (own, size)].map(|(w, total)| dot(&places, w) / total);
        let [second, third, fourth] = sums(&places, others, |x, w| {
            let x = (x - body_place) / length;
            [w * x * x, w * x * x * x, w * x * x * x * x]
        })
        .map(|sum| f64::from(sum / rest));
        let variance = (second as f32 + 1e-12) * squared + resolution.powi(2);
        let variance = variance.max(f32::MIN_POSITIVE);
        let own_variance = sums(&places, own, |x, w| [w * (x - own_place).powi(2)])[0] / size;

        let variances = (0..k).map(|i| (body[3 + k + i] - body[3 + i].powi(2)).max(0.0));
        let widest = variances.clone().fold(variance, f32::max).max(step);
        let edge = trace / d * (1.0 + (d / rest).sqrt()).powi(2);
        // How far the body is from Gaussian along the axes that the group leaves alone.
        let (mut kurtosis, mut axes) = (0.0, 1e-3);
        for (i, variance) in variances.enumerate().take(SHAPE_AXES) {
            let [m1, m2, m3, m4] = [3 + i, 3 + k + i, 3 + 2 * k + 2 * i, 4 + 2 * k + 2 * i]
                .map(|t| f64::from(body[t]));
            let (v, say) = (
                f64::from(variance),
                1.0 - f64::from(view.basis.row(i).dot(&offsets.row(j)).powi(2) / squared),
            );
            if v > 1e-3 * m2 {
                kurtosis += say
                    * f64::from(log(
                        ((m4 - 4.0 * m1 * m3 + 6.0 * m1 * m1 * m2 - 3.0 * m1.powi(4))
                            / (3.0 * v * v)) as f32,
                        0.3,
                        10.0,
                    ))
                    .abs();
                axes += say;
            }
        }
        let distance = (squared - trace / group.rows - trace / rest).max(0.0);
        let carriers = largest(&map(offset, offset, |x, _| x.abs()), LEADS);
        let column = carriers[0];

        let trusted = sample.trusted.clone();
        let (r, hits) = (
            trusted.len() as f32,
            group.lead.places[trusted.clone()]
                .iter()
                .filter(|&&x| x > cut.at)
                .count() as f32,
        );
        let leak = share / 8.0;
        let binomial = hits * ln(leak / share) + (r - hits) * ln((1.0 - leak) / (1.0 - share));
        let gap = own_place - body_place;
        let seen = places[trusted]
            .iter()
            .map(|x| {
                (x - body_place).clamp(-3.0 * variance.sqrt(), gap.max(0.0) + 3.0 * variance.sqrt())
            })
            .sum::<f32>()
            / r.max(1.0);
        let mixed = variance + share * (1.0 - share) * gap * gap;
        let gaussian = r / 2.0 * ((seen - share * gap).powi(2) / mixed - seen * seen / variance);
        let excess = search.expected.map(|expected| ln(size / expected));
        let radius = log((own_trace.max(0.0) / trace).sqrt() + 0.05, 0.05, 20.0);
        let (anisotropy, width) = (
            log(widest / edge, 0.7, 30.0),
            log(cut.width + 0.1, 0.1, 30.0),
        );
        let (roundness, kurtosis) = (
            (1.0 - 2.0 * anisotropy).clamp(0.0, 1.0) * log(d, 1.0, 20.0) / 3.0,
            ln((kurtosis / axes) as f32 + 0.05),
        );
        let (over_widest, lift) = (
            log((distance / widest).sqrt(), 0.3, 100.0),
            log(mixed / widest, 0.3, 30.0),
        );
        let skew = (third / (second * second.sqrt() + 1e-30)) as f32;
        let offset_separation = log(gap / variance.sqrt(), 0.5, 100.0);
        // Halving a Gaussian factor lifts the variance too, at a separation of 2.65, just under e.
        let unlike_a_factor = (8.0 * (offset_separation - 1.0)).clamp(0.0, 1.0);
        // Far beyond the body, one carrying column with cells that the body never has is enough.
        let carries = |&&j: &&usize| {
            j == column || (over_widest > 1.4 && 2.0 * offset[j].abs() > offset[column].abs())
        };
        let some = Rows::new(sample, &live, &group.members);
        let carried = carriers.iter().filter(carries);
        let carried: Vec<_> = carried.map(|&j| some.carrier(j, offset[j])).collect();
        let beyond = |carrier: &Carrier| log(carrier.distance, 1.0, 100.0);
        let stuck = f32::from(carried[0].is_stuck) * beyond(&carried[0]);
        // Rows that have gone may have hidden a flag when the columns were described.
        let mut cut = cut;
        if carried[0].is_flag && cut.discreteness < 0.5 && over_widest < 1.4 {
            (cut.discreteness, cut.separation, cut.valley) = (1.0, 2.0, cut.valley.min(1.0));
        }
        let mean = body_mean.as_slice().expect("contiguous");
        let support = some.support(mean, offset, 1.0 / group.rows + 1.0 / rest);

        let measures = Measures {
            share,
            log_share: log(share, 1e-3, 1.0),
            rows: log(group.rows / mass * rows, 1.0, 50.0),
            few_rows: log(55.0 / rows, 1.0, 20.0),
            few_columns: log(6.0 / d, 1.0, 6.0),
            columns: log(d, 1.0, 1000.0),
            is_far: f32::from(group.lead.reason == Reason::Far),
            is_tight: f32::from(group.lead.reason == Reason::Tight),
            separation: log(cut.separation, 1.0, 100.0),
            valley: cut.valley.min(2.7),
            log_valley: ln(cut.valley + 0.05),
            width,
            far_side: log(cut.far_side, 0.3, 4.0),
            discreteness: cut.discreteness,
            offset_separation,
            offset_width: log((own_variance / variance).sqrt() + 0.1, 0.1, 30.0),
            offset_skew: within(skew, 3.0),
            offset_kurtosis: log((fourth / (3.0 * second * second)) as f32, 0.3, 30.0),
            over_widest,
            over_radius: log((distance / trace).sqrt(), 0.05, 100.0),
            lift,
            tighter: (-radius).max(0.0),
            wider: radius.max(0.0),
            concentration: offset[column].powi(2) / squared,
            ties: carried.iter().fold(1.0, |least, c| c.ties.min(least)),
            beyond_column: carried.iter().map(beyond).fold(0.0, f32::max),
            stuck: stuck * (2.2 - 1.2 * support.moved).clamp(0.0, 1.0) * cut.valley.min(1.0),
            off_grid: support.off_grid.max(0.0),
            off_centre: support.off_centre.max(0.0),
            on_centre: (-support.off_centre).max(0.0),
            outside: support.outside,
            outside_near: support.outside_near,
            moved: support.moved,
            tails: log((body[2] - body[1].powi(2)).max(0.0).sqrt(), 0.02, 2.0),
            kurtosis,
            anisotropy,
            roundness,
            rival: 0.0,
            clustered: 0.0,
            spike: roundness * unlike_a_factor * (lift - 0.1).clamp(0.0, 0.5),
            beyond_gaussian: (-1.5 - kurtosis).clamp(0.0, 1.0)
                * (over_widest - 1.0).clamp(0.0, 0.7),
            budget: search
                .expected
                .map_or(0.0, |expected| expected / sample.total),
            fits_budget: excess.map_or(0.0, |excess| 1.0 / (1.0 + (excess / 0.12).powi(2))),
            over_budget: excess.map_or(0.0, |excess| (excess - 0.1).clamp(0.0, 1.5)),
            untrusted: binomial.clamp(-8.0, 8.0),
            trusted_mean: within(gaussian, 6.0),
        };
        measured.push(Measured {
            group,
            measures,
            offset: &offsets.row(j) / length,
            places,
            origin: origin / length,
        });
    }
    Ok(measured)
}

/// Fills in how each group compares with the groups that lie within its body.
pub fn compare(measured: &mut [Measured]) {
    for j in 0..measured.len() {
        let group = &measured[j].group;
        let (mut deepest, mut covered) = (0.0f32, vec![0u64; group.members.len()]);
        let others = measured.iter().map(|other| &other.group);
        for other in others.filter(|other| 5 * other.shared(group) < other.count()) {
            deepest = deepest.max(other.cut.valley * other.cut.size / (other.cut.size + FEW_ROWS));
            if other.cut.valley > CLEAR_VALLEY.max(group.cut.valley / 3.0) {
                covered
                    .iter_mut()
                    .zip(&other.members)
                    .for_each(|(all, more)| *all |= more);
            }
        }
        let covered =
            covered.iter().map(|word| word.count_ones()).sum::<u32>() as f32 / group.count() as f32;
        let measures = &mut measured[j].measures;
        (measures.rival, measures.clustered) =
            (ln(deepest + 0.05), (covered * measures.share).min(1.0));
    }
}

impl Measured {
    /// A line on which the group's last members show better: Fisher's blend of the place along
    /// its offset and the squared distance from that axis.
    pub fn sharpened(&self, search: &Search) -> Lead {
        let (view, weights) = (search.view, &search.sample.weights);
        let cut = self.group.cut.at;
        let own = map(weights, &self.group.lead.places, |w, x| {
            if x > cut { w } else { 0.0 }
        });
        let others = map(weights, &own, |w, own| w - own);
        let means = |values: &[f32]| {
            [&others, &own]
                .map(|w| sums(values, w, |x, w| [w * x, w]))
                .map(|[sum, size]| sum / size)
        };
        let [along, own_along] = means(&self.places);
        // Moving along the offset changes the distance too, and that part is no news.
        let shift = self.offset.dot(&view.centre) - self.origin;
        let slope = along + own_along - 2.0 * shift;
        let across = map(&view.radii, &self.places, |radius, x| radius - slope * x);
        let [wide, own_wide] = means(&across);
        let spread =
            |values: &[f32], mean: f32| sums(values, &others, |x, w| [w * (x - mean).powi(2)])[0];
        let gains = [
            (own_along - along) / spread(&self.places, along),
            (own_wide - wide) / spread(&across, wide),
        ];
        let helps = gains[1] * (own_wide - wide) > 0.1 * gains[0] * (own_along - along);
        let norm = Some(gains[1] / gains[0])
            .filter(|norm| helps && gains[0] > 0.0 && norm.is_finite())
            .unwrap_or(0.0);
        let factor = 1.0 - norm * slope;
        let line = Line {
            norm,
            direction: Some(&self.offset * factor - &view.centre * (2.0 * norm)),
            constant: norm * view.centre.dot(&view.centre) - factor * self.origin,
            ..Line::default()
        };
        let resolution = search
            .sample
            .resolution(self.offset.as_slice().expect("contiguous"));
        search.lead(
            Reason::Separated,
            line,
            map(&self.places, &across, |x, across| x + norm * across),
            resolution,
        )
    }
}
