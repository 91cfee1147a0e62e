//! What happened between two readings.

use bstr::BString;

use super::reading::{Core, CoreTimes, Reading, TICKS_PER_SECOND, Task, TaskId};

/// The gap between the two clocks that counts as a suspend, in seconds.
const SHORTEST_SUSPEND: f64 = 0.02;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    System,
    Core(u32),
    /// With the time at which it started.
    Task(TaskId, u64),
}

/// What is known of a subject. All but `Megahertz` are percentages: for the system of all its
/// cores, and otherwise of one.
#[derive(Clone, Copy, PartialEq)]
pub enum Figure {
    /// User and system time, and the children's if they are asked for.
    Total,
    User,
    System,
    Children,
    Megahertz,
    /// The total, times the current over the highest frequency.
    Weighted,
}

impl Figure {
    pub const ALL: [Figure; 6] = [
        Figure::Total,
        Figure::User,
        Figure::System,
        Figure::Children,
        Figure::Megahertz,
        Figure::Weighted,
    ];
}

/// By [`Figure`].
pub type Figures = [Option<f64>; Figure::ALL.len()];

#[derive(Clone, Debug)]
pub struct Row {
    pub subject: Subject,
    pub name: BString,
    pub figures: Figures,
    pub is_estimate: bool,
}

impl Row {
    pub fn get(&self, figure: Figure) -> Option<f64> {
        self.figures[figure as usize]
    }

    pub fn total(&self) -> f64 {
        self.get(Figure::Total).unwrap_or(0.0)
    }
}

/// Why an interval says nothing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dropped {
    Suspend,
    CounterRanBackwards,
}

pub struct Interval {
    pub seconds: f64,
    /// In order of subject.
    pub rows: Vec<Row>,
}

/// How much a counter has grown. One that fell has wrapped at 32 bits, if that makes it `most` or less.
fn growth(old: u64, new: u64, most: f64) -> Result<f64, Dropped> {
    let wrapped = Some(f64::from(new.wrapping_sub(old) as u32)).filter(|&it| it <= most);
    new.checked_sub(old).map(|it| it as f64).or(wrapped).ok_or(Dropped::CounterRanBackwards)
}

impl Interval {
    pub fn between(old: &Reading, new: &Reading, with_children: bool) -> Result<Interval, Dropped> {
        let seconds = new.clocks.awake - old.clocks.awake;
        if new.clocks.with_suspends - old.clocks.with_suspends - seconds > SHORTEST_SUSPEND {
            return Err(Dropped::Suspend);
        }
        let mut rows = Vec::new();
        for (&cpu, core) in &new.cores {
            if let Some(before) = old.cores.get(&cpu) {
                rows.extend(core_row(cpu, before, core, seconds)?);
            }
        }
        rows.splice(..0, system_row(&rows));
        for (&id, task) in &new.tasks {
            let before = old.tasks.get(&id).filter(|before| before.start == task.start);
            // One that only now came into sight has no baseline, unless it is also new.
            let is_new = (task.start + 1) as f64 >= old.clocks.with_suspends * TICKS_PER_SECOND;
            if before.is_some() || is_new {
                rows.push(task_row(id, before, task, seconds, with_children)?);
            }
        }
        Ok(Interval { seconds, rows })
    }
}

/// Gives nothing if the core's counters stood still.
fn core_row(cpu: u32, old: &Core, new: &Core, seconds: f64) -> Result<Option<Row>, Dropped> {
    use CoreTimes::{Counted, Estimated};
    let most = 2.0 * (seconds + 1.0);
    let ticks = |old, new| growth(old, new, most * TICKS_PER_SECOND);
    let (busy, all, split) = match (old.times, new.times) {
        (
            Counted { user: u, system: s, idle: i, stolen: t },
            Counted { user, system, idle, stolen },
        ) => {
            let (user, system) = (ticks(u, user)?, ticks(s, system)?);
            (
                user + system,
                user + system + ticks(i, idle)? + ticks(t, stolen)?,
                Some((user, system)),
            )
        }
        (Estimated { clocked: c, idle: i }, Estimated { clocked, idle }) => {
            let idle = growth(i, idle, most * 1e6)? / 1e6 * TICKS_PER_SECOND;
            let clocked = ticks(c, clocked)?;
            ((clocked - idle).max(0.0), clocked, None)
        }
        _ => return Ok(None),
    };
    let share = |ticks: f64| 100.0 * ticks / all;
    let figures = [
        Some(share(busy)),
        split.map(|(user, _)| share(user)),
        split.map(|(_, system)| share(system)),
        None,
        new.frequencies.map(|(current, _)| current as f64 / 1000.0),
        new.frequencies.map(|(current, highest)| share(busy) * current as f64 / highest as f64),
    ];
    let row = Row {
        subject: Subject::Core(cpu),
        name: format!("cpu{cpu}").into(),
        figures,
        is_estimate: split.is_none(),
    };
    Ok((all > 0.0).then_some(row))
}

/// The mean of the cores that were online throughout.
fn system_row(cores: &[Row]) -> Option<Row> {
    let is_estimate = cores.first()?.is_estimate;
    let mean = |figure| {
        Some(cores.iter().map(|core| core.get(figure)).sum::<Option<f64>>()? / cores.len() as f64)
    };
    Some(Row {
        subject: Subject::System,
        name: "system".into(),
        figures: Figure::ALL.map(mean),
        is_estimate,
    })
}

fn task_row(
    id: TaskId,
    old: Option<&Task>,
    new: &Task,
    seconds: f64,
    with_children: bool,
) -> Result<Row, Dropped> {
    /// More than any machine has, and far too few to pass a fall off as a wrap.
    const MOST_CORES: f64 = 1024.0;
    let share = |counter: fn(&Task) -> u64| {
        let most = (seconds + 1.0) * MOST_CORES * TICKS_PER_SECOND;
        Ok(100.0 * growth(old.map_or(0, counter), counter(new), most)? / TICKS_PER_SECOND / seconds)
    };
    let (user, system) = (share(|task| task.user)?, share(|task| task.system)?);
    // Every thread shows its whole process's children.
    let children = (with_children && id.1.is_none())
        .then(|| share(|task| task.reaped_children))
        .transpose()?;
    Ok(Row {
        subject: Subject::Task(id, new.start),
        name: new.name.clone(),
        figures: [
            Some(user + system + children.unwrap_or(0.0)),
            Some(user),
            Some(system),
            children,
            None,
            None,
        ],
        is_estimate: false,
    })
}
