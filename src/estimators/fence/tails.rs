//! The tails of a long table, of which a sample shows too little. One pass looks up every cell
//! that lies beyond the sample's body, and its column is judged again with them.

use super::column::{Column, Thinned};
use super::constants::{GAP, SETTLED_CELLS, WATCH_MARGIN};
use super::gap::Gap;
use super::reader::{Reader, Reading, Span, join};
use crate::error::Result;
use crate::estimators::prior::Prior;
use crate::rows::{Cell, Limits};

/// Whether the sample holds enough cells beyond this wild gap to speak for the table.
pub fn is_settled(gap: &Gap) -> bool {
    gap.is_wild && gap.beyond >= SETTLED_CELLS
}

/// Just outside each column's body: all of its sample but for settled cells and a few before them.
pub fn watch(reading: &Reading, fence: &Limits) -> Limits {
    let beyond = |span: &Span, edge: f64| edge + WATCH_MARGIN * (edge - span.centre);
    let spans = || reading.spans.iter();
    let mut watch = Limits {
        low: spans().map(|span| beyond(span, span.low)).collect(),
        high: spans().map(|span| beyond(span, span.high)).collect(),
    };
    for side in reading
        .gaps
        .chunk_by(|a, b| (a.column, a.above) == (b.column, b.above))
    {
        let mut settled = 0.0;
        for gap in side {
            settled = if is_settled(gap) { gap.beyond } else { settled };
            if gap.beyond - settled < SETTLED_CELLS {
                let limit = beyond(&reading.spans[gap.column], gap.edge);
                watch.tighten(gap.column, gap.above, limit);
            }
        }
    }
    for j in 0..watch.low.len() {
        watch.tighten(j, false, fence.low[j]);
        watch.tighten(j, true, fence.high[j]);
    }
    watch
}

/// Whether a cell is far enough beyond `watch` to have a gap beneath it.
pub fn may_be_wild(span: &Span, watch: &Limits, column: usize, x: f64) -> bool {
    let limit = if x > span.centre {
        watch.high[column]
    } else {
        watch.low[column]
    };
    x != span.centre && (x - span.centre).abs() >= GAP * (limit - span.centre).abs()
}

/// Whether no cell within `ranges` can be wild.
pub fn are_tame(sample: &Reading, watch: &Limits, ranges: &Limits) -> bool {
    let is_tame = |(j, span): (usize, &Span)| {
        [ranges.low[j], ranges.high[j]]
            .iter()
            .all(|&x| !may_be_wild(span, watch, j, x))
    };
    !sample.gaps.iter().any(|gap| gap.is_wild) && sample.spans.iter().enumerate().all(is_tame)
}

/// The gaps of the columns that are made of the sample inside `watch`, and of `cells` outside it.
pub fn read(
    reader: &Reader,
    prior: &Prior,
    sample: &Reading,
    watch: &Limits,
    cells: &mut Vec<Cell>,
) -> Result<Reading> {
    let mut is_doubtful = vec![false; sample.spans.len()];
    for &Cell { column, value, .. } in &*cells {
        is_doubtful[column] |= may_be_wild(&sample.spans[column], watch, column, value);
    }
    cells.retain(|cell| is_doubtful[cell.column]);
    cells.sort_unstable_by_key(|cell| (cell.column, cell.row));
    let mut blocks = reader.blocks();
    let first_from = |j: usize| cells.partition_point(|cell| cell.column < j);
    blocks.retain(|block| first_from(block.start) < first_from(block.end));
    let rows = prior.count as f64 / reader.rows.len() as f64;
    let weight = prior.usable / reader.weights.iter().sum::<f64>();

    let block = |i: usize| {
        let (columns, mut column) = (&blocks[i], Column::default());
        let body = reader.gather(columns.clone())?;
        let mut reading = Reading::default();
        let ends = [columns.start, columns.end].map(first_from);
        for tail in cells[ends[0]..ends[1]].chunk_by(|a, b| a.column == b.column) {
            let j = tail[0].column;
            let (low, high) = (watch.low[j], watch.high[j]);
            column.start(sample.spans[j].centre, Some(Thinned { low, high, rows }));
            let body = body
                .column(j - columns.start)
                .into_iter()
                .zip(&reader.weights);
            for (&x, draws) in body.filter(|&(&x, _)| !watch.exclude(j, x)) {
                column.push(x, draws * weight, rows);
            }
            tail.iter()
                .for_each(|cell| column.push(cell.value, prior.weight(cell.row), 1.0));
            column.find_gaps(j, reader.allowance(), &mut reading.gaps);
        }
        Ok(reading)
    };
    let mut reading = join(reader.exec, blocks.len(), block)?;
    reading.varying = sample.varying;
    Ok(reading.judged())
}
