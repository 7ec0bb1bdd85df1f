//! Where most columns show the same damage, the others may hide it: bad rows fill the gap beneath
//! their wild cells, or a column of zeros has no cell to measure a gap from.

use super::column::Column;
use super::constants::PLAUSIBLE_MISS;
use super::gap::Gap;
use super::reader::{Reader, Reading, join};
use crate::error::Result;

pub fn find_the_hidden(reader: &Reader, reading: &mut Reading) -> Result<()> {
    let Some(usual) = reading.usual_damage else {
        return Ok(());
    };
    let mut known = vec![[0.0; 2]; reader.table.shape().1];
    for gap in reading.gaps.iter().filter(|gap| gap.is_wild) {
        known[gap.column][usize::from(gap.above)] = gap.beyond;
    }
    let is_short = |j: &usize| (known[*j][0] + known[*j][1]).sqrt() < usual - PLAUSIBLE_MISS / 2.0;
    let mut blocks = reader.blocks();
    blocks.retain(|block| block.clone().any(|j| is_short(&j)));
    let block = |i: usize| {
        let (columns, mut column) = (&blocks[i], Column::default());
        let cells = reader.gather(columns.clone())?;
        let mut found = Reading::default();
        for j in columns.clone().filter(is_short) {
            column.start(0.0, None);
            reader.fill(&mut column, cells.column(j - columns.start));
            found.gaps.extend(column.find_breaks(j, usual, known[j]));
        }
        Ok(found)
    };
    let found = join(reader.exec, blocks.len(), block)?;
    reading.gaps.extend(found.gaps);
    let place = |gap: &Gap| (gap.column, gap.above, gap.beyond as u64);
    reading.gaps.sort_by_key(place);
    Ok(())
}
