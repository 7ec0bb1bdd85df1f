//! The shields that judge a group by the others that were proposed with it.

use super::constants::{CLASSES, CLEAR_VALLEY, ROUND_NOISE, SAME};
use super::measure::Contrast;
use super::propose::Group;
use super::shield::Ruling;

/// A rough cut has under this share of its core's valley, and under so many times its rows.
const ROUGH: (f32, u32) = (0.5, 3);

pub fn shield(groups: &[Group], contrasts: &[Contrast], rulings: &mut [Option<Ruling>]) {
    shield_rough_cuts(groups, rulings);
    shield_classes(groups, contrasts, rulings);
}

/// An ordinary group with some of its neighbours may no longer look like what it is.
fn shield_rough_cuts(groups: &[Group], rulings: &mut [Option<Ruling>]) {
    for (j, rough) in groups.iter().enumerate() {
        let is_its_core = |(core, ruling): (&Group, &Option<Ruling>)| {
            *ruling == Some(Ruling::Ordinary)
                && rough.cut.valley.max(CLEAR_VALLEY) < ROUGH.0 * core.cut.valley
                && rough.count() < ROUGH.1 * core.count()
                && core.shared(rough) as f32 > SAME * core.count() as f32
        };
        if rulings[j] != Some(Ruling::Gross) && groups.iter().zip(&*rulings).any(is_its_core) {
            rulings[j] = Some(Ruling::Ordinary);
        }
    }
}

/// Where the body is itself a mix of classes, several of them are proposed, and none is foreign.
fn shield_classes(groups: &[Group], contrasts: &[Contrast], rulings: &mut [Option<Ruling>]) {
    let classes = || (0..groups.len()).filter(|&j| may_be_a_class(&contrasts[j]));
    let mut distinct: Vec<&Group> = Vec::new();
    for group in classes().map(|j| &groups[j]) {
        let is_apart = |other: &&Group| group.is_apart_from(other) && other.is_apart_from(group);
        if distinct.iter().all(is_apart) {
            distinct.push(group);
        }
    }
    if distinct.len() < CLASSES.fewest {
        return;
    }
    for j in classes() {
        if matches!(rulings[j], None | Some(Ruling::Cluster)) {
            rulings[j] = Some(Ruling::Half);
        }
    }
}

/// Narrower than its body, though no crowd, and no farther out than the body's own rows.
fn may_be_a_class(c: &Contrast) -> bool {
    CLASSES.radii.contains(&c.radius())
        && c.over_radius() < CLASSES.distance
        && c.cut.separation > CLASSES.separation
        && c.body.anisotropy > ROUND_NOISE.anisotropy.powi(2)
        && !c.is_told()
}
