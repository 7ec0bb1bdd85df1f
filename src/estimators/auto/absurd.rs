//! The rows that the fence takes.

use std::borrow::Cow;

use crate::error::{Error, Result};
use crate::estimators::fence::{Fence, wholly_wild};
use crate::estimators::fit::Options;
use crate::estimators::prior::Prior;
use crate::exec::Exec;
use crate::rows::{Breach, Rows, Survey};

/// Each round takes rows that are wild as a whole, and they may have hidden others. Cost.
const ROUNDS: usize = 3;

pub struct Absurd<'a> {
    /// Per row: finite, and within the fence.
    pub present: Cow<'a, [bool]>,
    /// The others that are finite and have weight.
    pub rows: Vec<Breach>,
}

impl<'a> Absurd<'a> {
    /// Fails with `Error::Scattered` if no majority would be left, unless wild cells are gone already.
    pub fn find(
        exec: &Exec,
        table: &dyn Rows,
        survey: &'a Survey,
        options: &Options,
    ) -> Result<Self> {
        let mut found = Self {
            present: Cow::Borrowed(&survey.finite),
            rows: Vec::new(),
        };
        let seed = options.seed ^ survey.checksum;
        if options.reference.is_none() {
            let prior = Prior::new(&survey.finite, options.weights);
            found.remove(wholly_wild(exec, table, &prior, seed)?);
        }
        for _ in 0..ROUNDS {
            let prior = Prior::new(&found.present, options.weights);
            if prior.count == 0 {
                return Err(Error::Invalid("X has no finite row".into()));
            }
            let Some(mut fence) = Fence::draw(
                exec,
                table,
                &prior,
                options.reference,
                survey.ranges.as_ref(),
                seed,
            )?
            else {
                break;
            };
            let mut rows = fence.breaches(exec, table, &prior)?;
            let is_last = !keep_the_wholly_wild(&fence, &mut rows);
            let lost: f64 = rows.iter().map(|breach| prior.weight(breach.row)).sum();
            if 2.0 * (prior.usable - lost) <= prior.total {
                if options.cells_are_fenced {
                    break;
                }
                let (rows, columns) = (rows.len() + found.rows.len(), fence.columns());
                return Err(Error::Scattered { rows, columns });
            }
            found.remove(rows);
            if is_last {
                break;
            }
        }
        Ok(found)
    }

    fn remove(&mut self, rows: Vec<Breach>) {
        for breach in &rows {
            self.present.to_mut()[breach.row] = false;
        }
        self.rows.extend(rows);
    }
}

/// Where most columns are damaged, doubtful cells count as wild. If the damage is in a few whole
/// rows, the doubtful cells of other rows are innocent. Tells whether any row was let off.
fn keep_the_wholly_wild(fence: &Fence, rows: &mut Vec<Breach>) -> bool {
    let (columns, before) = (fence.columns(), rows.len());
    let is_whole = |breach: &Breach| 2 * breach.cells as usize > columns;
    let signed = |breach: &Breach| i64::from(breach.cells) * if is_whole(breach) { 1 } else { -1 };
    if fence.is_widespread && rows.iter().map(signed).sum::<i64>() > 0 {
        rows.retain(is_whole);
    }
    rows.len() < before
}
